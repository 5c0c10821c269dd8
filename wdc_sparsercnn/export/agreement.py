"""Holding an exported model against PyTorch."""

import numpy as np
import onnxruntime

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.predictor import Predictor
from wdc_sparsercnn.structures.detections import Detections

CHECKED_SIZES = ((233, 317), (707, 611))  # height and width: odd, and either side of the traced size
_SHIPS, _BEST = 12, 20
_PIXELS, _SCORE = 0.25, 0.005
_LEAST_SHARE = 0.8  # rounding can tip the choice between two faint guesses


def detect_onnx(session: onnxruntime.InferenceSession, pixels: np.ndarray) -> Detections:
    """All that an exported model finds in 8-bit pixels (H, W) or (H, W, 3), with no threshold."""
    return Detections(*session.run(None, {"image": np.atleast_3d(pixels)}))


def _sea_with_ships(height: int, width: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    image = rng.rayleigh(18, (height, width))
    for _ in range(_SHIPS):
        rows, columns = rng.permutation([rng.integers(6, 12), rng.integers(20, 50)])
        top, left = rng.integers(height - rows), rng.integers(width - columns)
        image[top : top + rows, left : left + columns] = rng.uniform(200, 300, (rows, columns))
    return image.clip(max=255).astype(np.uint8)


def has_twin(expected: Detections, found: Detections) -> np.ndarray:
    """For each of the best expected boxes, whether it was found. Near ties may swap, so order is ignored."""
    same_box = np.abs(expected.boxes[:_BEST, None] - found.boxes).max(-1) <= _PIXELS
    same_score = np.abs(expected.scores[:_BEST, None] - found.scores) <= _SCORE
    return (same_box & same_score & (expected.labels[:_BEST, None] == found.labels)).any(1)


def check_agreement(model: bytes, predictor: Predictor, source: object) -> None:
    """Raise InputError unless ONNX Runtime finds the boxes that `predictor` does, at each of the checked sizes."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for height, width in CHECKED_SIZES:
        image = _sea_with_ships(height, width)
        agree = has_twin(predictor.detect_pixels(image, 0), detect_onnx(session, image))
        if agree.sum() < _LEAST_SHARE * len(agree):
            raise InputError(
                f"{source}: on a {width} x {height} image, ONNX Runtime {onnxruntime.__version__} finds only "
                f"{agree.sum()} of PyTorch's {len(agree)} best boxes, so nothing was written"
            )

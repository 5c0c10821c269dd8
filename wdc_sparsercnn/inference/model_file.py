"""The model file: one safetensors file with the weights and all that is needed to use them."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import atomic_write
from wdc_sparsercnn.modeling import ModelSpec

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parents[1] / "weights" / "ssdd.safetensors"
_KEY, BASELINE_KEY = "wdc_sparsercnn", "wdc_sparsercnn_baseline"


@dataclass(frozen=True)
class ModelFile:
    spec: ModelSpec
    class_names: list[str]
    score_threshold: float
    weights: Mapping[str, Tensor]
    screen: bool = False  # whether the empty-sea screen is known to pass all that the model finds

    def save(self, path: Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "spec": dataclasses.asdict(self.spec),
            "class_names": self.class_names,
            "score_threshold": self.score_threshold,
            "screen": self.screen,
        }
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in self.weights.items()}
        with atomic_write(path) as file:
            file.write(safetensors.torch.save(tensors, {_KEY: json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        """Reads only JSON and raw numbers, so no code in the file can run."""
        if not path.is_file():
            raise InputError(f"{path}: there is no such model file")
        metadata: dict[str, str] = {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads((metadata := file.metadata() or {})[_KEY])
                weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if header["format_version"] > FORMAT_VERSION:
                raise ValueError(f"format version {header['format_version']} needs a newer wdc-sparsercnn")
            spec = ModelSpec.from_dict(header["spec"])
            class_names, threshold = list(map(str, header["class_names"])), float(header["score_threshold"])
            model = cls(spec, class_names, threshold, weights, header.get("screen") is True)
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
            if BASELINE_KEY in metadata:
                raise InputError(f"{path} is a baseline, which only the trainer runs. Use its COCO results") from None
            cause = f"it lacks the entry {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path} cannot be read as a model file, such as the model.safetensors that training writes: {cause}"
            ) from None
        if not 0 <= model.score_threshold <= 1:
            raise InputError(f"{path} has the score threshold {model.score_threshold}, which is not from 0 to 1")
        if len(model.class_names) != spec.num_classes:
            raise InputError(f"{path} names {len(model.class_names)} classes for a model of {spec.num_classes}")
        return model


def check_weights(expected: Mapping[str, Tensor], weights: Mapping[str, Tensor], source: object) -> None:
    """Raise InputError unless `weights` has exactly the tensors of the state dict `expected`, all finite."""
    faults = [f"{name} is missing" for name in expected if name not in weights]
    for name, tensor in weights.items():
        if name not in expected:
            faults.append(f"{name} is not in the model")
        elif tensor.shape != expected[name].shape:
            faults.append(f"{name} is {tuple(tensor.shape)} where the model has {tuple(expected[name].shape)}")
        elif not torch.isfinite(tensor).all():
            faults.append(f"{name} is not finite")
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(f"the weights in {source} do not fit the model: {'; '.join(faults[:3])}{more}")

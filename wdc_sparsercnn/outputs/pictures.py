"""Drawing detections on an image."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wdc_sparsercnn.structures.detections import Detections

_COLOURS = ("#ffd400", "#00d5ff", "#ff5ca8", "#7dff5c", "#ff8c1a", "#b48cff")
_TEXT_SIZE = 11
_font = cache(ImageFont.load_default)


def draw_detections(
    pixels: np.ndarray, found: Detections, class_names: Sequence[str], caption: str = ""
) -> Image.Image:
    """An RGB picture with each box and its score.

    Args:
        pixels: (H, W) or (H, W, 3), from 0 to 255.
        found: the boxes, in those pixels.
        class_names: by label. A lone class is not named beside each score.
        caption: text for the lower left corner.
    """
    picture = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    draw, font = ImageDraw.Draw(picture), _font(_TEXT_SIZE)

    def write(x: float, y: float, text: str, colour: str) -> None:
        width = draw.textlength(text, font)
        x = max(0, min(x, picture.width - width))
        draw.rectangle((x, y, x + width + 1, y + _TEXT_SIZE), "black")
        draw.text((x + 1, y - 1), text, colour, font)

    rows = list(zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True))
    for (x1, y1, _, y2), score, label in reversed(rows):
        text = f"{score:.2f}" if len(class_names) == 1 else f"{class_names[label]} {score:.2f}"
        above = y1 - _TEXT_SIZE - 3
        write(x1 - 1, above if above >= 0 else y2 + 2, text, _COLOURS[label % len(_COLOURS)])
    for (x1, y1, x2, y2), _, label in rows:  # after the text, so that none hides a box
        draw.rectangle((x1 - 1, y1 - 1, x2, y2), outline=_COLOURS[label % len(_COLOURS)])
    if caption:
        write(2, picture.height - _TEXT_SIZE - 3, caption, "white")
    return picture


def as_jpeg(picture: Image.Image) -> bytes:
    """With colour at full resolution, so that thin boxes stay sharp."""
    picture.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return file.getvalue()

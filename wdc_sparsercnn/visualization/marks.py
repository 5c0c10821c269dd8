"""What is painted over an image. Kinds of box differ in line as well as colour, so that they survive grey print."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from wdc_sparsercnn.visualization.probe import Heat
from wdc_sparsercnn.visualization.zoom import centres, holds

COLOUR_MAP = "viridis"
_MOST_LABELS = 6  # in one view: more would hide the ships
_LABEL_POINTS = 5.5

Look = dict[str, Any]  # keyword arguments of an artist


@dataclass(frozen=True)
class Style:
    """How one kind of box or point looks, in Matplotlib's terms, and its `label` in the legend."""

    label: str
    colour: str
    line: Any = "-"
    width: float = 0.9
    marker: str = ""
    layer: float = 2  # Matplotlib's zorder


# From Okabe and Ito's palette for colour-blind readers, some of it lightened for a dark sea.
TRUTH = Style("Ground truth", "#2ee6a8")
CROWD = Style("Crowd region, not counted", "#bbbbbb", "-.")
DETECTION = Style("Detection", "#56b4e9")
HIT = Style("Hit", "#56b4e9")
MISS = Style("Miss", "#f0e442", (0, (2.5, 1.2)))
FALSE_ALARM = Style("False alarm", "#ff6a2b", (0, (1, 0.6)), 1.3)


def plain(text: str) -> Look:
    """Arguments that make Matplotlib print a user's text as it is."""
    return {"s": "".join(c if c.isprintable() else "?" for c in text), "parse_math": False, "usetex": False}


class Mark(Protocol):
    """Paints itself on axes that show the window `view` (4,) of an image, and gives its legend's entries."""

    def paint(self, axes: Axes, view: np.ndarray) -> None:
        """Draw on `axes`, in the image's pixels."""

    def legend(self) -> list[Artist]:
        """The handles to show in the legend, each with its label."""


@dataclass(frozen=True, eq=False)
class Boxes:
    """`boxes` (n, 4), with no `labels` or one for each."""

    boxes: np.ndarray
    style: Style
    labels: Sequence[str] = ()

    def paint(self, axes: Axes, view: np.ndarray) -> None:
        corners, style = self.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], self.style
        # The dark line underneath keeps a box visible on a bright quay.
        for colour, line, width in (("#000000a0", "-", 1.7 * style.width), (style.colour, style.line, style.width)):
            look: Look = {"edgecolors": colour, "linestyles": [line], "linewidths": width, "zorder": style.layer}
            axes.add_collection(PolyCollection(list(corners), facecolors="none", **look))
        shown = np.flatnonzero(holds(view, centres(self.boxes)))
        if self.labels and len(shown) <= _MOST_LABELS:
            for index in shown.tolist():
                self._label(axes, view, self.boxes[index], self.labels[index])

    def _label(self, axes: Axes, view: np.ndarray, box: np.ndarray, text: str) -> None:
        point = (view[2] - view[0]) / axes.bbox.width * axes.figure.dpi / 72  # in the image's pixels
        half_width, height = 0.33 * len(text) * _LABEL_POINTS * point, (_LABEL_POINTS + 1.5) * point
        if (box[2:] - box[:2]).max() < 1.2 * height:
            return  # it would dwarf its box; a close-up has it
        x = np.clip(centres(box)[0], view[0] + half_width, view[2] - half_width)
        y = box[1] - height / 2 if box[1] - height > view[1] else min(box[3] + height / 2, view[3] - height / 2)
        tag = {"boxstyle": "square,pad=0.06", "facecolor": self.style.colour, "linewidth": 0}
        look: Look = {
            "size": _LABEL_POINTS,
            "bbox": tag,
            "clip_on": True,
            "zorder": 1.5,
        }  # under the boxes, to hide none
        axes.text(x, y, ha="center", va="center_baseline", **look, **plain(text))

    def legend(self) -> list[Artist]:
        style = self.style
        outline = [withStroke(linewidth=style.width + 0.9, foreground="black")]
        look: Look = {"edgecolor": style.colour, "linestyle": style.line, "linewidth": style.width + 0.2}
        key = Rectangle((0, 0), 1, 1, facecolor="#303030", path_effects=outline, label=style.label, **look)
        return [key] if len(self.boxes) else []


@dataclass(frozen=True, eq=False)
class Points:
    """`points` (..., 2) as x and y."""

    points: np.ndarray
    style: Style
    areas: np.ndarray | float = 22.0  # in square points

    def paint(self, axes: Axes, view: np.ndarray) -> None:
        x, y = self.points.reshape(-1, 2).T
        look: Look = {"color": self.style.colour, "edgecolors": "black", "linewidths": 0.35, "zorder": 3}
        axes.scatter(x, y, np.ravel(self.areas), marker=self.style.marker, **look)

    def legend(self) -> list[Artist]:
        look: Look = {"color": self.style.colour, "markeredgecolor": "black", "markeredgewidth": 0.5, "markersize": 5}
        return [Line2D([], [], linestyle="", marker=self.style.marker, label=self.style.label, **look)]


class Shade:
    """Dims the image, so that points stand out on a white hull."""

    def paint(self, axes: Axes, view: np.ndarray) -> None:
        axes.add_patch(Rectangle((0, 0), 1, 1, transform=axes.transAxes, color="black", alpha=0.35))

    def legend(self) -> list[Artist]:
        return []


@dataclass(frozen=True, eq=False)
class HeatMap:
    """A map whose colours span the values from one of `limits` to the other."""

    heat: Heat
    limits: tuple[float, float]
    opacity: float = 1.0
    smooth: bool = False

    def paint(self, axes: Axes, view: np.ndarray) -> None:
        x1, y1, x2, y2 = self.heat.box
        axes.imshow(
            self.heat.values,
            COLOUR_MAP,
            Normalize(*self.limits),
            extent=(x1, x2, y2, y1),
            alpha=self.opacity,
            interpolation="bilinear" if self.smooth else "nearest",
            aspect="auto",
        )

    def legend(self) -> list[Artist]:
        return []

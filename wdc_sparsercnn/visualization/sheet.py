"""Laying panels out on a page, and saving it. Lengths are in inches, measured from the top left."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from wdc_sparsercnn.imagery.resample import resample, with_channels
from wdc_sparsercnn.visualization.marks import COLOUR_MAP, Boxes, Look, Mark, Style, plain
from wdc_sparsercnn.visualization.subjects import Subject
from wdc_sparsercnn.visualization.zoom import STRIP_HEIGHT, around, whole

_PAGE_WIDTH, _PANEL_WIDTHS, _PANEL_SHAPES = 7.0, (1.35, 3.2), (0.25, 1.5)
_GAP, _LINE, _FONT_POINTS, _DPI = 0.04, 0.135, 8, 300
_CHARACTER = 0.068  # a generous mean width
_MOST_PIXELS_ACROSS = 1200  # more than a panel has dots
_FRAME = Style("Close-up", "white", width=0.4, layer=1.2)


@dataclass(frozen=True, eq=False)
class Panel:
    """One view of an image with its `marks`, a `title` above and a `note` below."""

    title: str
    marks: Sequence[Mark] = ()
    note: str = ""
    view: np.ndarray | None = None  # by default the whole image


@dataclass(frozen=True, eq=False)
class Row:
    """Views of one image, all of one shape. Each panel repeats the `close_ups` below itself."""

    subject: Subject
    label: str
    panels: Sequence[Panel]
    close_ups: Sequence[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class ColourBar:
    """The key to a figure's heat maps."""

    label: str
    ticks: dict[float, str]  # from 0 to 1


def compose(rows: Sequence[Row], columns: int, colour_bar: ColourBar | None = None) -> Figure:
    """A row with more than `columns` panels wraps. Titles that repeat the row above are left out."""
    sheet, above = _Sheet(columns), None
    for row in rows:
        for start in range(0, len(row.panels), columns):
            line = replace(row, panels=row.panels[start : start + columns])
            titles = [panel.title for panel in line.panels]
            sheet.add(line, titled=titles != above)
            above = titles
    marks = [mark for row in rows for panel in row.panels for mark in panel.marks]
    sheet.add_key([*marks, *map(_frames, rows)], colour_bar)
    return sheet.figure


def save_figure(figure: Figure, path: Path) -> None:
    """The file's ending picks the format. Text stays text, in fonts that publishers accept."""
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure.savefig(path, format=path.suffix[1:].lower(), dpi=_DPI, bbox_inches="tight", pad_inches=0.03)


class _Sheet:
    """Draws downwards from the top of a figure one inch square. Saving grows the page to what was drawn."""

    def __init__(self, columns: int) -> None:
        self.width = float(np.clip(_PAGE_WIDTH / columns - _GAP, *_PANEL_WIDTHS))
        self.page_width, self.top = columns * (self.width + _GAP) - _GAP, 0.0
        self.figure = Figure((1, 1), _DPI)
        self.figure.set_layout_engine("none")

    def add(self, row: Row, titled: bool) -> None:
        views = [whole(row.subject.size) if panel.view is None else panel.view for panel in row.panels]
        shape = float(np.clip((views[0][3] - views[0][1]) / (views[0][2] - views[0][0]), *_PANEL_SHAPES))
        height, strip = self.width * shape, self.width * STRIP_HEIGHT * bool(row.close_ups)
        titles = [_wrap(panel.title, self.width) for panel in row.panels]
        self.top += max(map(len, titles)) * _LINE + _GAP if titled else 0
        self._write(-_GAP, self.top + (height + strip) / 2, _wrap(row.label, height + strip), turned=True)
        for column, (panel, view) in enumerate(zip(row.panels, views, strict=True)):
            left = column * (self.width + _GAP)
            if titled:
                self._write(left + self.width / 2, self.top - _GAP / 2, titles[column])
            view = around(view, row.subject.size, 1, 1 / shape)
            main = self._show(row.subject, [*panel.marks, _frames(row)], view, (left, self.top, self.width, height))
            for index, window in enumerate(row.close_ups):
                width = self.width / len(row.close_ups)
                place = (left + index * width, self.top + height, width, strip)
                _letter(self._show(row.subject, panel.marks, window, place), window, index)
                _letter(main, window.clip(np.tile(view[:2], 2), np.tile(view[2:], 2)), index, outside=view)
            self._write(left + self.width / 2, self.top + height + strip + _LINE, [panel.note], points=6.5)
        self.top += height + strip + _GAP + _LINE * any(panel.note for panel in row.panels)

    def add_key(self, marks: Sequence[Mark], bar: ColourBar | None) -> None:
        keys = list({key.get_label(): key for mark in marks for key in mark.legend()}.values())
        if bar is not None:
            axes = self._axes(self.page_width - 1.75, self.top + _GAP, 1.6, 0.07)
            self.figure.colorbar(ScalarMappable(Normalize(0, 1), COLOUR_MAP), axes, orientation="horizontal")
            axes.set_xticks(list(bar.ticks), list(bar.ticks.values()))
            axes.tick_params(labelsize=6.5, length=2, pad=1)
            axes.text(-0.07, 0.4, bar.label, size=7, ha="right", va="center", transform=axes.transAxes)
        if keys:
            anchor = (0 if bar else self.page_width / 2, 1 - self.top)
            self.figure.legend(
                handles=keys,
                loc="upper left" if bar else "upper center",
                bbox_to_anchor=anchor,
                ncols=3 if bar and len(keys) > 4 else 6,
                frameon=False,
                fontsize=7,
                borderaxespad=0,
                handlelength=1.6,
                handletextpad=0.5,
                columnspacing=1.2,
            )

    def _axes(self, left: float, top: float, width: float, height: float) -> Axes:
        return self.figure.add_axes((left, 1 - top - height, width, height))

    def _show(self, subject: Subject, marks: Sequence[Mark], view: np.ndarray, place: tuple[float, ...]) -> Axes:
        axes = self._axes(*place)
        axes.set(xticks=[], yticks=[], xlim=view[[0, 2]], ylim=view[[3, 1]], facecolor="#d9d9d9")
        axes.spines[:].set(color="white", linewidth=0.6)
        x1, y1, x2, y2 = view.clip(0, np.tile(subject.size, 2) - 1).astype(int) + np.array([0, 0, 1, 1])
        shrink = min(1, _MOST_PIXELS_ACROSS / max(x2 - x1, y2 - y1))
        part = with_channels(subject.pixels[y1:y2, x1:x2], 3)
        part = resample(part, max(1, round((x2 - x1) * shrink)), max(1, round((y2 - y1) * shrink)))
        axes.imshow(part, extent=(x1, x2, y2, y1), aspect="auto")
        for mark in marks:
            mark.paint(axes, view)
        return axes

    def _write(self, x: float, y: float, lines: list[str], turned: bool = False, points: float = _FONT_POINTS) -> None:
        """Lines that stand on (x, y), or if `turned` run upwards to its left."""
        for height, line in enumerate(reversed(lines)):
            left, up = (x - height * _LINE, 1 - y) if turned else (x, 1 - y + height * _LINE)
            look: Look = {"rotation": 90 * turned, "rotation_mode": "anchor", "ha": "center", "va": "bottom"}
            self.figure.text(left, up, size=points, **look, **plain(line))


def _frames(row: Row) -> Boxes:
    return Boxes(np.reshape(row.close_ups, (-1, 4)), _FRAME)


def _wrap(text: str, length: float) -> list[str]:
    characters = max(10, int(length / _CHARACTER))
    return [line for part in text.split("\n") for line in textwrap.wrap(part, characters, max_lines=3, placeholder="…")]


def _letter(axes: Axes, window: np.ndarray, index: int, outside: np.ndarray | None = None) -> None:
    """Name a close-up in its own corner, or beside its frame in the view `outside`."""
    look: Look = {"size": 6, "color": "white", "path_effects": [withStroke(linewidth=1.3, foreground="black")]}
    to_left = outside is not None and window[2] > outside[2] - 0.06 * (outside[2] - outside[0])
    x = window[0] if outside is None or to_left else window[2]
    side: Look = {"ha": "right" if to_left else "left", "va": "top", "xytext": (-1.5 if to_left else 1.5, -1)}
    axes.annotate("abc"[index], (x, window[1]), textcoords="offset points", annotation_clip=False, **side, **look)

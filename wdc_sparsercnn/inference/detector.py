"""`Detector`: an image or a whole scene in, ships out."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, overload

import numpy as np

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.geo.land import Land, load_land
from wdc_sparsercnn.imagery.images import as_image, read_image
from wdc_sparsercnn.imagery.opening import (
    LARGEST_CHIP_PIXELS,
    is_scene,
    open_scene,
    scene_from_array,
    scene_from_picture,
)
from wdc_sparsercnn.imagery.scene import Scene
from wdc_sparsercnn.inference.describe import describe_ships, is_beside_water, overview_text
from wdc_sparsercnn.inference.journal import Journal, stamp
from wdc_sparsercnn.inference.options import SHORELINE, SceneOptions
from wdc_sparsercnn.inference.predictor import NeedsTiles, Predictor
from wdc_sparsercnn.inference.search import Search, Tiling
from wdc_sparsercnn.structures.detections import Detections
from wdc_sparsercnn.structures.ships import SceneResult

_REPORT_CROPS, _REPORT_PIXELS = 20_000, 60_000_000  # about 100 MB in all

Source = str | os.PathLike | np.ndarray


class Detector(Predictor):
    """A trained model, ready to use: `Detector.load()("harbour.png").boxes`."""

    @overload
    def __call__(self, image: Source, score_threshold: float | None = None, **options: Any) -> Detections: ...
    @overload
    def __call__(
        self, image: Sequence[Source], score_threshold: float | None = None, **options: Any
    ) -> list[Detections]: ...

    def __call__(
        self, image: Source | Sequence[Source], score_threshold: float | None = None, **options: Any
    ) -> Detections | list[Detections]:
        """Find ships in a file, a Sentinel-1 product, or an array (H, W) or (H, W, C). A list gives a list.

        `options` are the fields of `SceneOptions`, such as `units` and `land`.
        """
        if isinstance(image, list | tuple):
            return [self(one, score_threshold, **options) for one in image]
        settings = SceneOptions(**options)
        with open_input(image, settings) as scene:
            return self.search(scene, self.threshold(score_threshold), settings)

    def survey(self, image: Source, score_threshold: float | None = None, **options: Any) -> SceneResult:
        """Like calling the detector, but each ship comes with its position, time, length and axis."""
        settings, threshold = SceneOptions(**options), self.threshold(score_threshold)
        with open_input(image, settings) as scene:
            return self.describe(scene, self.search(scene, threshold, settings), threshold)

    def search(
        self, scene: Scene, threshold: float, options: SceneOptions, journal: Journal | None = None
    ) -> Detections:
        """Adds what was done to the scene's notes. With a `journal`, it also shows progress."""
        tiling = Tiling.choose(self, options, threshold)
        if scene.picture is not None:
            with suppress(NeedsTiles):
                return self.detect_pixels(scene.picture, threshold, str(scene.path or scene.name))
        land = source.over(scene) if (source := land_of(options)) else None
        found, note = Search(self, scene, tiling, threshold, land).run(journal or Journal(), journal is not None)
        scene.notes += [note, *(land.notes if land else ["Land is not masked, as asked."])]
        if land and (inland := land.inland(found.boxes, partial(is_beside_water, scene))).any():
            scene.notes.append(f"Detections dropped as being on land: {inland.sum():,}.")
            return found.take(~inland)
        return found

    def describe(self, scene: Scene, found: Detections, threshold: float, share: float = 0) -> SceneResult:
        """`share` is this scene's part of the pictures that one report can hold."""
        return SceneResult(
            file=str(scene.path or scene.name),
            width=scene.width,
            height=scene.height,
            georeferenced=scene.georeference is not None,
            score_threshold=threshold,
            ships=describe_ships(scene, found, self.class_names, int(share * _REPORT_CROPS)),
            notes=scene.notes,
            overview=overview_text(scene, int(math.sqrt(share * _REPORT_PIXELS))) if share else "",
        )


def open_input(image: Any, options: SceneOptions) -> Scene:
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        if options.asks_for_scene or is_scene(path, options.units is not None):
            return open_scene(path, band=options.band, units=options.units)
        return scene_from_picture(read_image(path), path)
    array = np.asanyarray(image)
    if options.band is not None:
        raise InputError("a band is chosen only in a file. Of an array, give that band alone")
    has_units = options.units is not None and array.dtype != np.uint8
    if options.asks_for_scene or has_units or math.prod(array.shape[:2]) > LARGEST_CHIP_PIXELS:
        return scene_from_array(array, units=options.units)
    return scene_from_picture(as_image(array))


def land_of(options: SceneOptions) -> Land | None:
    return (
        None if options.land is None else _load_land(os.fspath(options.land), options.land_margin, land_stamp(options))
    )


def land_stamp(options: SceneOptions) -> str:
    """Changes when the user's polygons do."""
    is_file = options.land not in (None, SHORELINE) and (path := Path(options.land or "").expanduser()).is_file()
    return repr(stamp(path)) if is_file else ""


@lru_cache(maxsize=2)
def _load_land(source: str, margin_m: float | None, _stamp: str) -> Land:
    return load_land(source, margin_m)

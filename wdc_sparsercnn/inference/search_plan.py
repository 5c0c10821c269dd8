"""How one scene is searched: in which polarisations, at which scales, and where."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from wdc_sparsercnn.imagery.scene import COARSEST_PIXEL_M, Scene
from wdc_sparsercnn.imagery.zoom_levels import zoomed, zooms_for
from wdc_sparsercnn.inference.aoi import SearchedArea, aoi_window, has_water_in_middle, place_aoi, searched_area
from wdc_sparsercnn.inference.batches import Job
from wdc_sparsercnn.inference.joining import join_searches, lengths
from wdc_sparsercnn.inference.journal import Journal
from wdc_sparsercnn.inference.masking import LandMask
from wdc_sparsercnn.inference.options import SceneOptions, unused_options
from wdc_sparsercnn.inference.predictor import Predictor
from wdc_sparsercnn.inference.search import OUTCOMES, Search
from wdc_sparsercnn.inference.tiles import Tiling
from wdc_sparsercnn.structures.detections import Detections
from wdc_sparsercnn.structures.windows import Window

# Four times the longest ship, which leaves room for a wake. Among coarse pixels even a point's box is long.
_LONGEST_M, _LONGEST_PIXELS = 2000, 16


class Findings(NamedTuple):
    """The ships of one scene, and how it was searched."""

    detections: Detections
    notes: list[str]
    warnings: tuple[str, ...] = ()  # sentences that bear on trust, with the scene's own
    searched: SearchedArea | None = None  # if it is georeferenced, and was measured
    given_pixel_m: float | None = None  # the user's pixel size
    zoom: float = 1.0  # of the most trusted search


class SearchPlan:
    """A `Search` for each polarisation of a scene at each scale, and the steps from their results to its ships.

    Args:
        predictor: the model.
        scene: from `open_scene`.
        threshold: the lowest score to keep.
        options: of these, the ones on scales, tiles, land and the area of interest are read here.
        may_zoom: whether to choose the scales from the pixel size, as opposed to the user's having chosen one.
    """

    def __init__(
        self, predictor: Predictor, scene: Scene, threshold: float, options: SceneOptions, may_zoom: bool
    ) -> None:
        self.scene, self._options, self._aoi, area = scene, options, None, scene.area
        self._mask, self._nothing = LandMask(scene, options), predictor.nothing()
        self._ship_labels = [label for label, name in enumerate(predictor.class_names) if name.lower() == "ship"]
        if options.aoi_shape is not None and scene.georeference:
            self._aoi = place_aoi(options.aoi_shape, scene.georeference, scene.area)
            area = aoi_window(self._aoi, scene.georeference, scene.area)
        self._pixel_size_m = scene.pixel_size_m or options.pixel_size
        self._searches: dict[Fraction, list[Search]] = {}
        self._shortest = zooms_for(self._pixel_size_m if may_zoom else None, area) if area.width else {}
        for zoom in self._shortest:
            layers = [zoomed(layer, zoom) for layer in (scene, *scene.others)]
            part = Window(*(int(edge * zoom) for edge in area))
            tiling = Tiling.choose(predictor, options, threshold, layers[0].area if scene.is_chip else None)
            search = partial(Search, predictor=predictor, area=part, tiling=tiling, threshold=threshold)
            skips = partial(_reasons_to_skip, self._aoi, self._mask, float(zoom))
            self._searches[zoom] = [search(scene=layer, skips=partial(skips, layer)) for layer in layers]
        self._is_one_tile = all(searches[0].tiling.is_whole for searches in self._searches.values())
        self._unused = unused_options(options, scene, is_tiled=not self._is_one_tile, may_zoom=may_zoom)

    def jobs_for_a_batch(self) -> list[Job]:
        """The passes that may be made before `run`, with other inputs'."""
        # What the screen leaves of a later polarisation depends on the ships in the first.
        ready = (searches[:1] if searches[0].tiling.screen else searches for searches in self._searches.values())
        return [job for searches in ready for search in searches for job in search.jobs_for_a_batch()]

    def run(self, journal: Journal | None = None, *, measure: bool = True) -> Findings:
        """Search, join, and drop what lies outside the area of interest or on land.

        Args:
            journal: keeps each finished row of tiles, and gives back those of an interrupted run. With one, progress
                is shown too.
            measure: whether the searched area is wanted. Otherwise it is measured only if it may call for a warning.
        """
        scene, found, outcomes = self.scene, self._nothing, Counter[str]()
        for zoom, searches in self._searches.items():
            here = self._nothing
            for index, search in enumerate(searches):
                search = replace(search, known=here) if index and search.tiling.screen else search
                ships, counts = search.run(journal and journal.valid_while(zoom, index))
                here, outcomes = join_searches(here, ships), outcomes + counts
            if zoom != 1:
                here = here.take(lengths(here) >= self._shortest[zoom]).moved(0, float(1 / zoom))
            found = join_searches(found, here)
        if self._aoi is not None:
            found = found.take(shapely.contains_xy(self._aoi, (found.boxes[:, :2] + found.boxes[:, 2:]) / 2))
        found = self._mask.apply(found) or self._nothing
        if (is_too_long := self._is_too_long(found)).any():
            found = found.take(~is_too_long)
        is_measured = scene.georeference and (measure or self._may_be_dry(found))
        searched = searched_area(scene, self._aoi, self._mask.land) if is_measured else None
        notes = [*self._notes(outcomes), *self._mask.notes]
        notes += [f"Left out as longer than any ship: {is_too_long.sum():,}."] if is_too_long.any() else []
        warnings = [*scene.warnings, *self._unused, *self._mask.warnings, *self._doubts(outcomes, searched, found)]
        warnings += listed.warnings if (listed := self._options.structure_layer) else []
        first_zoom = float(next(iter(self._searches), 1))
        return Findings(found, notes, tuple(dict.fromkeys(warnings)), searched, self._options.pixel_size, first_zoom)

    def _is_too_long(self, found: Detections) -> np.ndarray:
        """(n,) bool. The model knows no metres, so among coarse pixels it takes an island for a ship."""
        if not (pixel_m := self._pixel_size_m):
            return np.zeros(len(found), bool)
        return (lengths(found) > max(_LONGEST_M / pixel_m, _LONGEST_PIXELS)) & np.isin(found.labels, self._ship_labels)

    def _may_be_dry(self, found: Detections) -> bool:
        return not len(found) and (self._aoi is not None or not has_water_in_middle(self.scene, self._mask.land))

    def _notes(self, outcomes: Counter[str]) -> list[str]:
        notes, scene = [], self.scene
        if scene.others:
            names = (layer.polarisation or "an unnamed band" for layer in (scene, *scene.others))
            notes.append(f"It is searched in {' and '.join(names)}.")
        if self._pixel_size_m and self._searches.keys() - {1}:
            sizes = ", ".join(f"{self._pixel_size_m / zoom:.3g} m" for zoom in sorted(self._searches, reverse=True))
            notes.append(f"Its pixels of {self._pixel_size_m:.3g} m are searched at {sizes}. --scale sets one scale.")
        if not (self._is_one_tile and outcomes.keys() <= {"searched", "blank"}):
            tiling = next(iter(self._searches.values()))[0].tiling
            counts = ", ".join(f"{outcomes[key]:,} {text}" for key, text in OUTCOMES.items() if outcomes[key])
            notes.append(f"Tiles of {tiling.size} pixels that overlap by {tiling.overlap}: {counts}.")
        return notes

    def _doubts(self, outcomes: Counter[str], searched: SearchedArea | None, found: Detections) -> list[str]:
        is_dry = self._searches and searched and not searched.water_km2 and not len(found)
        metres = self._pixel_size_m or 0
        doubts = {
            f"Its pixels are {metres:,.0f} m wide, too coarse to show most ships.": metres > COARSEST_PIXEL_M,
            "It is crowded, and may hold more ships than were found.": outcomes["full"],
            "The area of interest lies outside it, so nothing was searched. Longitude comes first.": not self._searches,
            "All that was to be searched is land or has no data.": is_dry,
        }
        return [text for text, is_so in doubts.items() if is_so]


def _reasons_to_skip(
    aoi: shapely.Geometry | None, mask: LandMask, zoom: float, layer: Scene, windows: Sequence[Window]
) -> Iterator[str | None]:
    wanted = [window for window in windows if aoi is None or aoi.intersects(shapely.box(*np.divide(window, zoom)))]
    is_land = mask.covers(layer, zoom, wanted)
    for window in windows:
        yield "outside" if window not in wanted else "land" if next(is_land) else None

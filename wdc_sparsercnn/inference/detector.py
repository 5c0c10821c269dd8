"""`Detector`: the one path from an input to its ships. Open, tile, predict, merge, mask land, describe."""

import os
import warnings
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Self, overload

import torch

from wdc_sparsercnn.errors import InputError, SceneWarning
from wdc_sparsercnn.geo.fixed_structures import flag_structures
from wdc_sparsercnn.imagery.opening import Source, open_scene
from wdc_sparsercnn.imagery.scene import Scene
from wdc_sparsercnn.inference.aoi import sampled_window
from wdc_sparsercnn.inference.batches import open_in_groups, predict_together
from wdc_sparsercnn.inference.describe import describe_ships, footprint_of, middle_time
from wdc_sparsercnn.inference.masking import land_of
from wdc_sparsercnn.inference.model_file import ModelFile
from wdc_sparsercnn.inference.options import SceneOptions
from wdc_sparsercnn.inference.predictor import Predictor, check_threshold
from wdc_sparsercnn.inference.search_plan import Findings, SearchPlan
from wdc_sparsercnn.inference.tiles import Tiling
from wdc_sparsercnn.outputs.illustration import illustrate
from wdc_sparsercnn.runtime import choose_device, choose_precision
from wdc_sparsercnn.structures.detections import Detections
from wdc_sparsercnn.structures.ships import SceneResult
from wdc_sparsercnn.weights import model_path


class Detector:
    """A trained model, ready to use: `Detector.load()("harbour.png").boxes`.

    Attributes:
        predictor: runs the model on one tile.
        may_zoom: whether a scene's scales are chosen from its pixel size.
        spec: the model's architecture and resizing.
        class_names: in the order of the labels.
        score_threshold: the default threshold.
    """

    def __init__(self, predictor: Predictor, *, may_zoom: bool = True) -> None:
        self.predictor, self.spec, self.may_zoom = predictor, predictor.spec, may_zoom
        self.class_names, self.score_threshold = predictor.class_names, predictor.score_threshold

    @classmethod
    def load(
        cls,
        path: str | os.PathLike | None = None,
        device: str | torch.device | None = None,
        *,
        precision: str = "auto",
        scale: float | None = None,
    ) -> Self:
        """Load a model file.

        Args:
            path: a model file, or "small" for the faster of the two shipped models. By default the other.
            device: such as "cpu" or "cuda:1". By default a GPU if there is one.
            precision: "fp32", "bf16", "fp16", or "auto" for the lowest that the hardware computes natively.
            scale: magnify images by this, in place of the model's own resizing and of the scales from the pixel size.
        """
        source, chosen = model_path(path), choose_device(device)
        file = ModelFile.load(source)
        if scale is not None:
            spec = replace(file.spec, min_size=0, scale=scale)
            file = replace(file, spec=spec, screen=file.screen and spec == file.spec)  # it was checked at its own scale
        return cls(Predictor(file, chosen, choose_precision(chosen, precision), source), may_zoom=scale is None)

    @overload
    def __call__(self, image: Source, score_threshold: float | None = None, **options: Any) -> Detections: ...
    @overload
    def __call__(
        self, image: Sequence[Source], score_threshold: float | None = None, **options: Any
    ) -> list[Detections]: ...

    def __call__(
        self, image: Source | Sequence[Source], score_threshold: float | None = None, **options: Any
    ) -> Detections | list[Detections]:
        """Find ships. Whatever bears on trust in the result is issued as a `SceneWarning`.

        Args:
            image: a file, a Sentinel-1 product, or an array (H, W) or (H, W, C) in RGB order. A list gives a list.
            score_threshold: from 0 to 1. By default the model's own.
            options: the fields of `SceneOptions`, such as `units` and `land`.
        """
        if options.get("structures") is not None:
            raise InputError("structures set a flag on each ship, and boxes have none. Call `survey` instead")
        is_list = isinstance(image, list | tuple)
        sources: Any = image if is_list else [image]
        with closing(self.plan(sources, self.threshold(score_threshold), SceneOptions(**options))) as plans:
            found = list(map(partial(_run_and_warn, measure=False), plans))
        return [findings.detections for findings in found] if is_list else found[0].detections

    def survey(self, image: Source, score_threshold: float | None = None, **options: Any) -> SceneResult:
        """Like calling the detector on one image, but each ship comes with its position, time, length and axis."""
        settings, threshold = SceneOptions(**options), self.threshold(score_threshold)
        with closing(self.plan([image], threshold, settings)) as plans:
            findings = _run_and_warn(plan := next(plans))
            result = self.describe(plan.scene, findings, threshold)  # type: ignore[union-attr]
        return flag_structures([result], settings.structure_layer)[0]

    def threshold(self, asked: float | None) -> float:
        """The score threshold that was `asked` for, or the default."""
        return self.score_threshold if asked is None else check_threshold(asked)

    def check(self, options: SceneOptions, threshold: float) -> None:
        """Raise the InputError that `plan` would give for every scene, such as for a faulty land file."""
        Tiling.choose(self.predictor, options, threshold)
        _ = land_of(options), options.aoi_shape, options.structure_layer

    def plan(
        self, sources: Sequence[Source], threshold: float, options: SceneOptions, *, colours: bool = False
    ) -> Generator[SearchPlan | InputError, None, None]:
        """For each of `sources`, a search that is ready to run, or the fault that stops it.

        Inputs are opened ahead in a thread, and small ones pass through the model together. A plan's scene stays open
        until the next plan is asked for. Close the iterator if it is not run to its end.

        Args:
            sources: files, products or arrays.
            threshold: the lowest score to keep.
            options: how each is read and searched.
            colours: whether a scene's `picture` must keep its colours, even if the model takes grey.
        """
        self.check(options, threshold)
        colours = colours or len(self.spec.pixel_mean) > 1

        def open_one(source: Source) -> Scene:
            name, aoi = source if isinstance(source, str | os.PathLike) else "the array", options.aoi_shape
            focus = None if aoi is None else partial(sampled_window, aoi, name)
            return open_scene(
                source, band=options.band, units=options.units, time=options.time, focus=focus, colours=colours
            )

        with closing(open_in_groups(self.predictor, open_one, sources)) as groups:
            for group in groups:
                plans: list[SearchPlan | InputError] = []
                jobs = []
                for scene in group:
                    try:
                        if isinstance(scene, Scene):
                            plan = SearchPlan(self.predictor, scene, threshold, options, self.may_zoom)
                            jobs += plan.jobs_for_a_batch()
                        plans.append(plan if isinstance(scene, Scene) else scene)
                    except InputError as error:
                        plans.append(error)
                if len(jobs) > 1:
                    predict_together(self.predictor, jobs)
                yield from plans

    def describe(self, scene: Scene, findings: Findings, threshold: float, share: float = 0) -> SceneResult:
        """Give each ship its position, time, length and axis.

        Args:
            scene: still open.
            findings: what its plan found in it at `threshold`.
            share: this scene's part, from 0 to 1, of the pictures that one report can hold.
        """
        result = SceneResult(
            file=scene.name,
            width=scene.width,
            height=scene.height,
            georeferenced=scene.georeference is not None,
            score_threshold=threshold,
            ships=describe_ships(scene, findings.detections, self.class_names, findings.given_pixel_m),
            notes=[*findings.warnings, *scene.notes, *findings.notes],
            warnings=list(findings.warnings),
            time=middle_time(scene),
            footprint=footprint_of(scene),
            searched_area=findings.searched and findings.searched.wkt,
            searched_km2=findings.searched and findings.searched.water_km2,
        )
        return illustrate(result, scene, share, findings.zoom)


def _run_and_warn(plan: SearchPlan | InputError, measure: bool = True) -> Findings:
    if isinstance(plan, InputError):
        raise plan
    findings = plan.run(measure=measure)
    for text in findings.warnings:
        warnings.warn(f"{plan.scene.name}: {text}", SceneWarning, stacklevel=3)
    return findings

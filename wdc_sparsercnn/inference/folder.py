"""Running a detector over files and folders, into an output folder."""

import dataclasses
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from wdc_sparsercnn import __version__
from wdc_sparsercnn.data.formats.labels import read_json
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.imagery.raster import reading
from wdc_sparsercnn.inference.detector import Detector, land_of, land_stamp, open_input
from wdc_sparsercnn.inference.inputs import PICTURES_NAME, PROGRESS_NAME, RESULTS_NAME, list_inputs, picture_names
from wdc_sparsercnn.inference.journal import Journal, stamp
from wdc_sparsercnn.inference.options import SceneOptions
from wdc_sparsercnn.inference.search import Tiling
from wdc_sparsercnn.inference.team import Team
from wdc_sparsercnn.outputs.pictures import draw_detections, save_picture
from wdc_sparsercnn.outputs.writers import OUTPUT_NAMES, printable, write_outputs
from wdc_sparsercnn.structures.ships import SceneResult, Ship

ILLUSTRATED_INPUTS = 500  # the report has pictures for this many
_RESULTS_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class _Run:
    detector: Detector
    output: Path
    threshold: float
    options: SceneOptions
    pictures: bool
    caption: str

    def journal(self, inputs: Sequence[Path]) -> Journal:
        """The same command, and no other, finds the same journal."""
        detector = self.detector
        model = stamp(Path(str(detector.source))), detector.spec, detector.dtype, __version__
        search = self.threshold, self.options, land_stamp(self.options), self.pictures
        return Journal(self.output / PROGRESS_NAME).under(model, search, [path.resolve() for path in inputs])

    def survey(self, file: Path, picture: str, share: float, journal: Journal) -> SceneResult:
        with reading(file):
            journal = journal.under(str(file), picture, stamp(file))
        if (saved := journal.read("result")) is not None:
            return SceneResult(**saved | {"ships": [Ship(**ship) for ship in saved["ships"]]})
        with open_input(file, self.options) as scene:
            found = self.detector.search(scene, self.threshold, self.options, journal)
            result = self.detector.describe(scene, found, self.threshold, share * self.pictures)
            if self.pictures:
                pixels = scene.overview if scene.picture is None else scene.picture
                scale = np.tile(np.divide(pixels.shape[1::-1], (scene.width, scene.height)), 2)
                shown = dataclasses.replace(found, boxes=found.boxes * scale)
                drawing = draw_detections(pixels, shown, self.detector.class_names, self.caption)
                save_picture(drawing, self.output / picture)
            if scene.picture is None:  # a chip is done again sooner than it is stored
                journal.write("result", dataclasses.asdict(result))
        return result


def _holds_results(output: Path) -> Path | None:
    """A file that a run would replace. The record of a run in which every input failed is not worth keeping."""
    existing = [output / name for name in (RESULTS_NAME, PICTURES_NAME, *OUTPUT_NAMES) if (output / name).exists()]
    with suppress(ValueError, OSError, KeyError, TypeError):
        if (earlier := read_json(output / RESULTS_NAME))["format_version"] and earlier["images"] == []:
            del existing[0]
    return next(iter(existing), None)


def _entry(result: SceneResult, picture: str | None) -> dict[str, Any]:
    detections = [
        {"box": [round(x, 2) for x in ship.box], "score": round(ship.score, 4), "label": ship.label}
        for ship in result.ships
    ]
    entry = {"file": result.file, "width": result.width, "height": result.height, "detections": detections}
    return entry | ({"picture": picture} if picture else {}) | ({"notes": result.notes} if result.notes else {})


def detect_files(
    detector: Detector,
    inputs: Sequence[Path],
    output: Path,
    *,
    score_threshold: float | None = None,
    options: SceneOptions | None = None,
    pictures: bool = True,
    caption: str = "",
    overwrite: bool = False,
    team: Team | None = None,
) -> dict[str, Any]:
    """Write all outputs, and return the content of `detections.json`. A file that fails is noted and skipped.

    In a team, each process takes a share of the files, and the first one writes and returns all results.
    """
    options, team, threshold = options or SceneOptions(), team or Team(), detector.threshold(score_threshold)
    Tiling.choose(detector, options, threshold)  # so that a fault in the options is reported once, and at once
    land_of(options)
    run = _Run(
        detector=detector, output=output, threshold=threshold, options=options, pictures=pictures, caption=caption
    )
    journal, earlier = run.journal(inputs), _holds_results(output)
    if earlier and not overwrite and not journal.is_begun:
        raise InputError(f"{earlier} exists. Choose another --output, or add --overwrite.")

    errors: list[dict[str, str]] = []

    def report(file: Path, message: str) -> None:
        tqdm.write(f"error: {printable(message)}", sys.stderr)
        errors.append({"file": str(file), "error": message})

    files = list_inputs(inputs, (lambda *_: None) if team.rank else report)
    for file in files:
        if pictures and file.resolve().parent == (output / PICTURES_NAME).resolve():
            raise InputError(f"{file} lies where the pictures go, and could be overwritten. Choose another --output.")
    team.wait()  # until all have looked at the output folder, none may write to it
    journal.begin()
    names, done, complete = picture_names(files), [], False
    try:
        for index in tqdm(range(team.rank, len(files), team.size), unit="image", disable=team.rank > 0):
            share = (index < ILLUSTRATED_INPUTS) / min(len(files), ILLUSTRATED_INPUTS)
            try:
                done.append((index, run.survey(files[index], names[index], share, journal)))
            except InputError as error:
                report(files[index], str(error))
        done, errors, complete = sorted(team.gather(done), key=lambda pair: pair[0]), team.gather(errors), True
    finally:  # what was found before an interruption is kept
        results = {
            "format_version": _RESULTS_VERSION,
            "score_threshold": threshold,
            "complete": complete,
            "images": [_entry(result, names[index] if pictures else None) for index, result in done],
            "errors": errors,
        }
        if team.rank == 0 and (complete or team.size == 1) and (done or not earlier):
            write_text(output / RESULTS_NAME, json.dumps(results, indent=1) + "\n")
            if done:
                write_outputs([result for _, result in done], output)
                journal.remove_others()  # those commands may no longer replace these results unasked
    # After a failure the same command does only what failed.
    if not team.agree(bool(errors and journal.has_entries)):
        journal.remove()
    if earlier and not done and team.rank == 0:
        raise InputError(f"no input could be used, so the earlier results in {output} stay")
    return results

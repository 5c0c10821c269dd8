"""Running a detector over files and folders, into an output folder.

Each input's result and picture go into a journal. The outputs are made from the journal alone, so a run that is
resumed, shared among processes or interrupted again publishes all that was ever finished.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from tqdm import tqdm

from wdc_sparsercnn import __version__
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.detector import Detector
from wdc_sparsercnn.inference.inputs import list_inputs
from wdc_sparsercnn.inference.journal import stamp
from wdc_sparsercnn.inference.messages import tell
from wdc_sparsercnn.inference.options import SceneOptions, land_stamp
from wdc_sparsercnn.inference.progress import Progress, Task
from wdc_sparsercnn.inference.run_outputs import RunOutputs
from wdc_sparsercnn.inference.search_plan import SearchPlan
from wdc_sparsercnn.inference.team import Team
from wdc_sparsercnn.outputs.pictures import as_jpeg, draw_detections
from wdc_sparsercnn.outputs.result_formats import ResultFormats
from wdc_sparsercnn.outputs.results_folder import ResultsFolder, picture_names
from wdc_sparsercnn.user_code import IMPORTED

ILLUSTRATED_INPUTS = 500  # the report has pictures for this many


class _Run:
    def __init__(self, detector: Detector, outputs: RunOutputs, caption: str) -> None:
        self.detector, self.outputs, self.caption, self.folder = detector, outputs, caption, outputs.folder
        predictor, options = detector.predictor, outputs.options
        files = Path(str(predictor.source)), *IMPORTED
        model = list(map(stamp, files)), predictor.spec, predictor.dtype, detector.may_zoom, __version__
        search = outputs.threshold, options, land_stamp(options), outputs.pictures, caption
        aoi = options.aoi_shape and options.aoi_shape.wkb
        self.progress = Progress(self.folder, outputs.threshold, model, search, aoi)
        self.errors: list[dict[str, str]] = []

    def report(self, file: Path, message: str) -> None:
        tell("error", message)
        self.errors.append({"file": str(file), "error": message})

    def plan(self, inputs: Sequence[Path], overwrite: bool) -> tuple[list[Task], list[Task]]:
        """All tasks, and those still to do. Raises InputError if their outputs may not be written."""
        files, tasks = list_inputs(inputs, self.report, lambda file, why: tell("skipped", f"{file}: {why}")), []
        self.outputs.check(files, names := picture_names(files))
        for index, (file, name) in enumerate(zip(files, names, strict=True)):
            share = (self.outputs.pictures and index < ILLUSTRATED_INPUTS) / min(len(files), ILLUSTRATED_INPUTS)
            try:
                tasks.append(Task(file, name, share, self.progress.journal_of(file)))
            except OSError as error:
                self.report(file, f"{file}: {error.strerror}")
        # An unfinished run may do a changed input anew. Finished results are only added to.
        is_finished = (self.folder.earlier() or {}).get("complete")
        if not overwrite and not self.progress.covers_earlier([x for x in tasks if not is_finished or x.is_done]):
            raise InputError(f"{self.folder.path} holds earlier results. Choose another --output, or add --overwrite.")
        return tasks, [task for task in tasks if not task.is_done]

    def survey(self, task: Task, plan: SearchPlan | InputError) -> None:
        if isinstance(plan, InputError):
            raise plan
        scene, findings, options = plan.scene, plan.run(task.journal), self.outputs.options
        result, picture = self.detector.describe(scene, findings, self.outputs.threshold, task.share), b""
        if self.outputs.pictures:
            pixels = scene.overview if scene.picture is None else scene.picture
            shown = findings.detections.moved(0, np.divide(pixels.shape[1::-1], (scene.width, scene.height)))
            flagged = {row for row, ship in enumerate(result.ships) if ship.flag}
            picture = as_jpeg(draw_detections(pixels, shown, self.detector.class_names, self.caption, flagged))
        reading = {"band": options.band, "units": options.units, "focus": scene.focus, "zoom": findings.zoom}
        task.save(replace(result, reading=reading), picture)

    def finish(self, tasks: Sequence[Task]) -> dict[str, Any]:
        failed = {error["file"] for error in self.errors}
        done = [task for task in tasks if str(task.file) not in failed]
        if not done and not self.progress.covers_earlier([]):
            raise InputError(f"no input could be used, so the earlier results in {self.folder.path} stay")
        results = self.outputs.publish(done, self.errors, complete=True)
        if done:
            self.progress.note_published(done)
        if not self.errors:  # otherwise the same command does only what failed
            self.progress.clear()
        return results

    def finish_early(self, tasks: Sequence[Task]) -> None:
        """Publish what is done, unless that would lose anything of the results in the folder."""
        if (done := [task for task in tasks if task.is_done]) and self.progress.covers_earlier(done):
            tried = {str(task.file) for task in done} | {error["file"] for error in self.errors}
            unsearched = [name for task in tasks if (name := str(task.file)) not in tried]
            self.outputs.publish(done, self.errors, complete=False, unsearched=unsearched)
            self.progress.note_published(done)


def _not_shared(output: Path) -> NoReturn:
    raise InputError(f"{output} is not on every machine. All processes must share the --output")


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
    ais: Sequence[Path] = (),
    formats: Sequence[str] = (),
    coco_ids: Path | None = None,
) -> dict[str, Any] | None:
    """Search every input and write all outputs. An input that fails is noted and skipped.

    Args:
        inputs: images, products, and folders of them.
        output: the output folder, which all of a team must share.
        score_threshold: by default the model's own.
        options: how each input is read and searched.
        pictures: whether to draw anything, in `pictures/` and in the report.
        caption: text to write on each picture.
        overwrite: whether earlier results of ours may be replaced.
        team: the processes that share the inputs.
        ais: files of AIS to match the ships with.
        formats, coco_ids: other results to write, as for `ResultFormats`.

    Returns:
        The content of `detections.json`, or None in all but a team's first process.
    """
    options, team, threshold = options or SceneOptions(), team or Team(), detector.threshold(score_threshold)
    detector.check(options, threshold)  # so that a fault in the options is reported once, and at once
    folder, others = ResultsFolder(output), ResultFormats(formats, detector.class_names, coco_ids)
    outputs = RunOutputs(
        folder=folder, threshold=threshold, options=options, pictures=pictures, ais=ais, formats=others
    )
    run = _Run(detector, outputs, caption)
    with ExitStack() as stack:
        team.run_in_first(lambda: stack.enter_context(folder.locked()))
        is_shared = all(team.gather([folder.private.is_dir()]))
        tasks, to_do = team.run_in_first(lambda: run.plan(inputs, overwrite) if is_shared else _not_shared(output))
        own = to_do[team.rank :: team.size]
        files = [task.file for task in own]
        plans = stack.enter_context(closing(detector.plan(files, threshold, options, colours=pictures)))
        try:
            for task, plan in zip(tqdm(own, unit="image", disable=not team.is_first), plans, strict=True):
                try:
                    run.survey(task, plan)
                except InputError as error:
                    run.report(task.file, str(error))
        except KeyboardInterrupt:
            if team.is_first:
                run.finish_early(tasks)
            raise
        run.errors = team.gather(run.errors)
        return run.finish(tasks) if team.is_first else None

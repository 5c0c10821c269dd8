"""From a sweep to its runs: each one's config, checked, and the folder that holds it."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wdc_sparsercnn.data.formats.labels import faults_in, read_json
from wdc_sparsercnn.engine.config import FORM_KEYS, as_it_ran, default_config, flatten, has_only_our_parts, with_values
from wdc_sparsercnn.engine.config_file import read_config, refuse
from wdc_sparsercnn.engine.loader import NoPolygons
from wdc_sparsercnn.engine.preflight import check_model, weights_file
from wdc_sparsercnn.engine.run_data import RunData
from wdc_sparsercnn.engine.run_folder import RunFolder, only_folders_differ
from wdc_sparsercnn.engine.unread_keys import unread_keys
from wdc_sparsercnn.engine.views import scored_sets
from wdc_sparsercnn.engine.weights import take_trained_form
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.experiments.sweep.definition import Row, Sweep
from wdc_sparsercnn.files import unused_path, write_text
from wdc_sparsercnn.user_code import IMPORTED

FORMAT_VERSION = 1
_RECORD_NAME = "sweep_run.json"
_KNOWS_FORM = "knows_form_keys"  # an entry that earlier records lack
_DECLARED = "the images' band or units"  # a fingerprint that only datasets which declare them have
# These change neither the model nor its scores.
_IGNORED_KEYS = ("OUTPUT_DIR", "MODEL.DEVICE", "DATALOADER.NUM_WORKERS", "SOLVER.CHECKPOINT", "TEST.EVAL_PERIOD")
# Keys that name files, which may move, with the fingerprint that shows them to be the same files.
_MOVABLE_KEYS = {
    "DATASETS.TRAIN": "the training images",
    "DATASETS.VAL": "the test images",
    "DATASETS.TEST": "the test images",
    "MODEL.WEIGHTS": "the starting weights",
    "MODEL.RESNETS.IMAGENET_WEIGHTS": "the starting weights",
}


@dataclass(eq=False)
class Run:
    """One row with one seed."""

    row: Row
    cfg: Any
    data: RunData | None  # None only in a dry run that lacks the data
    folder: Path
    record: dict[str, Any]  # the settings and fingerprints, then whether it finished and what the model costs
    changes: list[str] = field(default_factory=list)  # since this row and seed last ran
    failure: str = ""

    @property
    def name(self) -> str:
        """Its row and seed, for messages."""
        return f"{self.row.name}, seed {self.cfg.SEED}"

    @property
    def finished(self) -> bool:
        """Whether its record says that it ran to the end."""
        return self.record["finished"]

    @property
    def state(self) -> str:
        """How far it has come, in words."""
        if self.finished:
            return "finished"
        if self.changes:
            return f"changed, so it runs anew beside the earlier one: {'; '.join(self.changes)}"
        return "to resume" if RunFolder(self.folder).last_checkpoint() else "to run"

    def name_then(self, dataset: str) -> str:
        """The name under which the run scored one of its held-out sets, whose folder may have moved since."""
        settings, datasets = self.record["settings"], self.cfg.DATASETS
        then = settings["DATASETS.VAL"], *settings["DATASETS.TEST"]
        return str(then[[str(name) for name in (datasets.VAL, *datasets.TEST)].index(str(dataset))])

    def save(self, **news: Any) -> None:
        """Add to the record, and write it."""
        self.record |= news
        write_text(self.folder / _RECORD_NAME, json.dumps(self.record, indent=1) + "\n")


def row_config(sweep: Sweep, row: Row | None = None) -> Any:
    """What a row sets wins over the shared overrides, so that it stays what its name says."""
    return _read_row(sweep, row)[0]


def _read_row(sweep: Sweep, row: Row | None) -> tuple[Any, dict[str, str]]:
    overrides = {**sweep.overrides, **(row.overrides if row else {})}
    file = row.config if row and row.config else sweep.config
    return read_config(file, [item for pair in overrides.items() for item in pair], "the overrides")


def plan_runs(sweep: Sweep, output: Path, missing_data: list[str] | None = None) -> list[Run]:
    """Check every row, and list the runs seed by seed, so that an early stop leaves a whole table.

    With a list for `missing_data`, faults of the data are noted there and not raised.
    """
    rows = [row for row in sweep.rows if row.config]
    configs, unread_by_row, old_form = [], [], _old_form(output)
    for row in rows:
        with faults_in(f"{sweep.file}: row {row.name!r}"):
            cfg, unread = _read_row(sweep, row)
            refuse(fault for key, fault in unread.items() if key in row.overrides or key not in sweep.overrides)
            configs.append(cfg)
            unread_by_row.append(unread)
            for key in set(sweep.columns.values()) - dict(flatten(cfg)).keys():
                raise InputError(f"`columns` names {key}, which is no config key")
            if not cfg.DATASETS.TEST:
                raise InputError("DATASETS.TEST names no dataset to score it on")
            with_values(cfg, {key: x for key, x in old_form.items() if key not in {**sweep.overrides, **row.overrides}})
            if cfg.MODEL.WEIGHTS:
                asked = dict(flatten(cfg))
                take_trained_form(cfg, cfg.MODEL.WEIGHTS)
                for key, value in flatten(cfg):
                    if key in row.overrides and value != asked[key]:
                        raise InputError(f"it sets {key} {asked[key]}, but MODEL.WEIGHTS were trained with {value}")
            check_model(cfg)
    with faults_in(sweep.file):  # a shared override needs only one row that reads it
        refuse(unread[key] for key in sweep.overrides if rows and all(key in x for x in unread_by_row))
    runs = []
    datasets: dict[str, tuple[RunData | None, dict[str, str]]] = {}
    for row, cfg in zip(rows, configs, strict=True):
        needs = repr((cfg.DATASETS, cfg.DATALOADER, cfg.MODEL.MASK_ON, scored_sets(cfg)))
        if needs not in datasets:
            datasets[needs] = None, {}
            with faults_in(f"{sweep.file}: row {row.name!r}", missing_data):
                try:
                    data = RunData.load(cfg, training=True)
                except NoPolygons as error:
                    print(f"warning: row {row.name!r} is not run: {error}", file=sys.stderr)
                    del datasets[needs]
                    continue
                datasets[needs] = data, _data_fingerprints(data)
        loaded, fingerprints = datasets[needs]
        if weights := weights_file(cfg):
            fingerprints = fingerprints | {"the starting weights": _digest([weights])}
        if IMPORTED and not has_only_our_parts(cfg):
            fingerprints = fingerprints | {"the imported code": _digest(IMPORTED)}
        runs += [_find_run(row, cfg, seed, loaded, fingerprints, output) for seed in sweep.seeds]
    return sorted(runs, key=lambda run: sweep.seeds.index(run.cfg.SEED))


def _old_form(output: Path) -> dict[str, bool]:
    """A sweep that began before `FORM_KEYS` existed goes on without them, so that its runs stay comparable."""
    if all(_KNOWS_FORM in _read_record(file) for file in output.glob(f"runs/*/*/{_RECORD_NAME}")):
        return {}
    keys = " and ".join(FORM_KEYS.values())
    print(f"warning: {output} was begun without {keys}, so they are off unless the sweep sets them", file=sys.stderr)
    return dict.fromkeys(FORM_KEYS.values(), False)


def _data_fingerprints(data: RunData) -> dict[str, str]:
    """What can change behind a config's back. Test labels are not among it: each table scores afresh."""
    held_out = [record for test in data.held_out.values() for record in test.records]
    declared = [(record.band, record.units) for record in (*data.train, *held_out)]
    return ({_DECLARED: _digest((), declared)} if any(map(any, declared)) else {}) | {
        "the training labels": data.train_fingerprint,
        "the training images": _digest(record.path for record in data.train),
        "the test images": _digest((record.path for record in held_out), [record.image_id for record in held_out]),
    }


def _digest(files: Iterable[Path], facts: object = None) -> str:
    digest = hashlib.sha256(repr(facts).encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _settings(cfg: Any) -> dict[str, Any]:
    return json.loads(json.dumps({key: value for key, value in flatten(cfg) if not key.startswith(_IGNORED_KEYS)}))


def _find_run(row: Row, cfg: Any, seed: int, data: RunData | None, fingerprints: dict[str, str], output: Path) -> Run:
    """Take up the folder that holds this very run, or else name a new one. No earlier run is replaced."""
    cfg = cfg.clone()
    cfg.SEED = seed
    record = {"format_version": FORMAT_VERSION, "finished": False, "fingerprints": fingerprints, _KNOWS_FORM: True}
    record["settings"] = _settings(cfg)
    first = output / "runs" / row.folder_name / f"seed_{seed}"
    folder, differences = unused_path(first), []
    for earlier in (first, *sorted(first.parent.glob(f"{first.name}_*"))):
        if (earlier / _RECORD_NAME).exists():
            saved = _read_record(earlier / _RECORD_NAME)
            differences.append(_differences(saved, record, cfg))
            if not differences[-1]:
                is_scored = saved["finished"] or RunFolder(earlier).model.exists()  # under the names of that time
                folder, record = earlier, saved if is_scored else saved | {"settings": record["settings"]}
                break
    cfg.OUTPUT_DIR = str(folder)
    return Run(row, cfg, data, folder, record, min(differences, key=len, default=[]))


def _read_record(file: Path) -> dict[str, Any]:
    with faults_in(file):
        record = read_json(file)
        if not isinstance(record, dict) or type(record.get("format_version")) is not int:
            raise ValueError("it is not the record of a sweep's run")
        if record["format_version"] > FORMAT_VERSION:
            raise ValueError(f"format version {record['format_version']} needs a newer wdc-sparsercnn")
    return record


def _differences(saved: Mapping[str, Any], wanted: Mapping[str, Any], cfg: Any) -> list[str]:
    before = _settings(default_config()) | as_it_ran(saved["settings"])  # a key added since then had its default
    now, prints = wanted["settings"], wanted["fingerprints"]
    changed = [what for what in prints | {_DECLARED: None} if saved["fingerprints"].get(what) != prints.get(what)]
    moved = [key for key, what in _MOVABLE_KEYS.items() if what in prints and what not in changed]
    differing = [key for key in now if before[key] != now[key]]
    unread = unread_keys(cfg, differing)
    return [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in differing
        if key not in unread and not (key in moved and only_folders_differ(before[key], now[key]))
    ] or [f"{what} changed" for what in changed]

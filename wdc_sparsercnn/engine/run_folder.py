"""`OUTPUT_DIR`: what a run keeps there, written so that it survives a crash at any moment."""

import json
import logging
import pickle
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode

from wdc_sparsercnn.engine.config import add_wdc_config, as_it_ran, flatten
from wdc_sparsercnn.engine.unread_keys import unread_keys
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.outputs.publishing import OutputFolder, written_by_then

logger = logging.getLogger(__name__)
CHECKPOINT_VERSION = 1
_POINTER = "last_checkpoint"  # for Detectron2's tools; we go by the files
# These do not change what is learned, so a resumed run may alter them.
_FREE_KEYS = (
    "OUTPUT_DIR",
    "CUDNN_BENCHMARK",
    "MODEL.DEVICE",
    "MODEL.WEIGHTS",
    "MODEL.RESNETS.IMAGENET_WEIGHTS",
    "MODEL.SPARSE_RCNN.SCORE_THRESHOLD",
    "MODEL.SPARSE_RCNN.SCREEN",
    "DATASETS.TEST",
    "DATALOADER.NUM_WORKERS",
    "SOLVER.CHECKPOINT",
    "SOLVER.ACCUMULATION_STEPS",
    "SOLVER.AMP.",
    "TEST.",
)


def read_tensors(path: Path) -> dict[str, Any]:
    """A `torch.save` file of tensors and plain values. Nothing in it is run."""
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, IndexError, KeyError):
        raise InputError(f"{path} is damaged, or is not a PyTorch file that holds only tensors") from None
    if not isinstance(contents, dict):
        raise InputError(f"{path} holds a {type(contents).__name__}, not named tensors")
    if contents.get("format_version", 0) > CHECKPOINT_VERSION:
        raise InputError(f"{path} has format version {contents['format_version']}: it needs a newer wdc-sparsercnn")
    return contents


class RunFolder(OutputFolder):
    """A run's files, under the rule of `OutputFolder`. Only the main process may change them."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(Path(path), "train")
        self.inference = OutputFolder(self.path / "inference", self.verb)  # --eval-only writes here beside a live run
        self.log = self.path / "log.txt"
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.json"
        self.final_checkpoint = self.path / "model_final.pth"
        self.model = self.path / "model.safetensors"
        self.best_model = self.path / "model_best.safetensors"

    def _numbered(self) -> list[Path]:
        return sorted(self.path.glob("model_" + "[0-9]" * 7 + ".pth"))

    def last_checkpoint(self) -> Path | None:
        """The one to resume from."""
        return self.final_checkpoint if self.final_checkpoint.exists() else next(reversed(self._numbered()), None)

    def check_unused(self) -> None:
        """Raise InputError if a run was begun here."""
        if self.last_checkpoint() or any(x.exists() for x in (self.config, self.metrics, self.model, self.best_model)):
            raise InputError(f"{self.path} already holds a run. Continue it with --resume, or set another OUTPUT_DIR.")

    def check_ours(self, saved_config: str | None, results: Collection[str]) -> None:
        """Raise InputError now if the run would come to replace a file of the user's.

        Args:
            saved_config: that of the checkpoint which the run resumes from, if any.
            results: the names of the files that it will write in `inference`.
        """
        if not self.recorded():
            self._adopt_old_files(saved_config, results)
        config = [] if saved_config else [self.config.name]  # a resumed run can do without it
        self.check([*config, self.metrics.name, self.best_model.name])
        self.inference.check(results)

    def _adopt_old_files(self, saved_config: str | None, results: Collection[str]) -> None:
        """Releases 0.1 and 0.2 kept no record, so a checkpoint or the log must show that they wrote here."""
        log = self.log.read_text(errors="replace") if self.log.exists() else ""
        if "] Results on " in log or saved_config:
            self.inference.adopt(results)
        if saved_config:
            has_config = self.config.is_file() and self.config.read_bytes() == saved_config.encode()
            checkpoints = [file.name for file in (*self._numbered(), self.final_checkpoint, self.best_model)]
            self.adopt([*[self.config.name] * has_config, self.metrics.name, _POINTER, *checkpoints])
        elif ", with the config in " in log:
            self.adopt(written_by_then(self.metrics, self.path, [self.config.name, self.metrics.name]))

    def _may_write(self, name: str) -> bool:
        return not (self.path / name).exists() or bool(self.ours([name]))

    def begin(self, config: str) -> None:
        """Write the run's config, and take `metrics.json` to append to."""
        self.claim_log(self.metrics.name)
        if self._may_write(self.config.name):
            with self.publishing() as stage:
                (stage / self.config.name).write_text(config, "utf-8")
        else:
            logger.info(f"{self.config} is not as this run wrote it, so it stays. Each checkpoint holds the config.")

    def save_checkpoint(self, state: dict[str, Any], *, final: bool, kept: int) -> Path:
        """Write a checkpoint, and delete all of ours but the newest `kept`. Returns its path."""
        path = self.final_checkpoint if final else self.path / f"model_{state['iteration']:07d}.pth"
        older = [file.name for file in reversed(self._numbered()) if file != path]
        try:
            with self.publishing(remove=older[kept - 1 :]) as stage, (stage / path.name).open("wb") as file:
                torch.save({"format_version": CHECKPOINT_VERSION, **state}, file)
                if self._may_write(_POINTER):
                    (stage / _POINTER).write_text(path.name)
        except (OSError, RuntimeError) as error:  # PyTorch reports a full disk as a RuntimeError
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise OSError(f"{path} could not be written: {cause}. {self.describe_last_checkpoint()}") from None
        return path

    def describe_last_checkpoint(self) -> str:
        """A sentence for error messages."""
        last = self.last_checkpoint()
        return f"The last good checkpoint is {last}." if last else "No checkpoint was written yet."

    def read_metrics(self) -> list[dict[str, Any]]:
        """The whole lines of `metrics.json`."""
        entries = []
        for line in self.metrics.read_text().splitlines() if self.metrics.exists() else ():
            with suppress(json.JSONDecodeError):  # a crash may have cut the last line
                entries.append(json.loads(line))
        return entries

    def forget_metrics_from(self, step: int) -> None:
        """Drop the lines that a crashed run wrote after its last checkpoint, since those steps run again."""
        if self.metrics.exists():
            kept = [json.dumps(entry) + "\n" for entry in self.read_metrics() if entry["iteration"] < step]
            write_text(self.metrics, "".join(kept))


def config_changes(cfg: CfgNode, saved_config: str) -> dict[str, str]:
    """Each key that differs from a saved config, described. A key of ours that is newer had its default then."""
    defaults = CfgNode()
    add_wdc_config(defaults)
    saved = dict(flatten(defaults)) | as_it_ran(dict(flatten(yaml.safe_load(saved_config))))
    return {
        key: f"{key} was {saved[key]!r} and is now {value!r}"
        for key, value in flatten(yaml.safe_load(cfg.dump()))
        if saved.get(key, value) != value
    }


def only_folders_differ(before: str | Sequence[str], now: str | Sequence[str]) -> bool:
    """Whether a key's datasets or files may just have moved, as from `old/ships:val` to `new/ships:val`.

    Only their fingerprints can show that they are the same.
    """
    if not (isinstance(before, str) and isinstance(now, str)):
        return len(before) == len(now) and all(map(only_folders_differ, map(str, before), map(str, now)))
    is_whole = bool(before and now) and Path(now).expanduser().exists()
    return before == now or is_whole or (":" in now and before.endswith(now[now.rindex(":") :]))


def check_same_run(cfg: CfgNode, saved_config: str, checkpoint: Path) -> None:
    """Raise InputError if a key that affects learning differs from `saved_config`, which `checkpoint` holds."""
    datasets = yaml.safe_load(saved_config)["DATASETS"]
    moved = [f"DATASETS.{key}" for key in ("TRAIN", "VAL") if only_folders_differ(datasets[key], cfg.DATASETS[key])]
    free = *_FREE_KEYS, *moved
    changed = {key: text for key, text in config_changes(cfg, saved_config).items() if not key.startswith(free)}
    unread = unread_keys(cfg, changed)
    if changes := [text for key, text in changed.items() if key not in unread]:
        raise InputError(
            f"the config no longer fits {checkpoint}: {'; '.join(changes)}. Restore it, or start a new run "
            f"from these weights with MODEL.WEIGHTS {checkpoint} and another OUTPUT_DIR."
        )

"""Training a sweep's runs, each in a process of its own, as many at once as there are devices."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from wdc_sparsercnn.engine.run_folder import RunFolder
from wdc_sparsercnn.engine.trainer import caught_signals
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.experiments.sweep.plan import Run
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.user_code import IMPORTED

_POLL_SECONDS = 0.2


class Slot(NamedTuple):
    """Room for one run."""

    environment: dict[str, str]
    processes: int


def make_slots(device: str, jobs: int | None = None, gpus_per_run: int = 1) -> list[Slot]:
    """By default one run for each group of GPUs, or a single run on the CPU or on a GPU named by its number."""
    groups: list[dict[str, str]] = [{}]
    if device == "cuda":
        count = torch.cuda.device_count()
        if gpus_per_run > count:
            raise InputError(f"--gpus-per-run is {gpus_per_run}, but PyTorch sees {count} GPUs")
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else list(map(str, range(count)))
        starts = range(0, count - gpus_per_run + 1, gpus_per_run)
        groups = [{"CUDA_VISIBLE_DEVICES": ",".join(names[start : start + gpus_per_run])} for start in starts]
    jobs = jobs or len(groups)
    threads = str(max(1, torch.get_num_threads() // jobs))
    shared = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    return [Slot(shared | groups[job % len(groups)], gpus_per_run) for job in range(jobs)]


def train_runs(runs: Sequence[Run], slots: Sequence[Slot], after_each: Callable[[], object]) -> int:
    """Train the runs that have not finished, and note in each how it ended.

    Args:
        slots: one for each run that may go at once.
        after_each: called whenever a run has ended.

    Returns:
        The signal that stopped the sweep, or 0.
    """
    waiting, free = deque(run for run in runs if not run.finished), deque(slots)
    going: dict[subprocess.Popen[bytes], tuple[Run, Slot]] = {}
    with caught_signals() as caught:
        try:
            while (waiting or going) and not caught:
                while waiting and free:
                    run, slot = waiting.popleft(), free.popleft()
                    going[_start(run, slot)] = run, slot
                time.sleep(_POLL_SECONDS)
                for process in [process for process in going if process.poll() is not None and not caught]:
                    run, slot = going.pop(process)
                    free.append(slot)
                    _note_end(run, process.returncode)
                    after_each()
        finally:  # the trainer saves a checkpoint on this signal
            for process in going:
                process.send_signal(signal.SIGTERM)
            for process in going:
                process.wait()
    return max(caught, default=0)


def _console(run: Run) -> Path:
    return run.folder / "console.txt"


def _start(run: Run, slot: Slot) -> "subprocess.Popen[bytes]":
    """The run reads a copy of its config, so that editing a file during the sweep changes nothing."""
    run.save()
    write_text(config := RunFolder(run.folder).private / "requested.yaml", run.cfg.dump())
    print(f"Started {run.name}: {_console(run)}", flush=True)
    arguments = ["train", f"--config-file={config}", "--resume", f"--num-gpus={slot.processes}"]
    arguments += [f"--import={file}" for file in IMPORTED]
    with _console(run).open("ab") as console:
        return subprocess.Popen(
            [sys.executable, "-m", "wdc_sparsercnn", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=subprocess.STDOUT,
            env=os.environ | slot.environment,
        )


def _note_end(run: Run, status: int) -> None:
    if status == 0:
        run.save(finished=True)
        print(f"Finished {run.name}", flush=True)
        return
    last_line = _console(run).read_text(errors="replace").rstrip().rpartition("\n")[2]
    run.failure = last_line.removeprefix("error: ") if status == 1 else f"it ended with status {status}"
    print(f"error: {run.name} failed: {run.failure} (see {_console(run)})", file=sys.stderr, flush=True)

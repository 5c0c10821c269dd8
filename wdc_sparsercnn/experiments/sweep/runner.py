"""Running a sweep from its plan to its tables."""

import sys
from pathlib import Path

from wdc_sparsercnn.engine.run_folder import RunFolder
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.experiments.sweep.cost import measure_costs
from wdc_sparsercnn.experiments.sweep.curves import save_curves
from wdc_sparsercnn.experiments.sweep.definition import Sweep
from wdc_sparsercnn.experiments.sweep.plan import Run, plan_runs
from wdc_sparsercnn.experiments.sweep.scheduler import make_slots, train_runs
from wdc_sparsercnn.experiments.sweep.summary import Summary
from wdc_sparsercnn.experiments.sweep.typeset import csv_table, latex_table, markdown_table
from wdc_sparsercnn.files import write_text
from wdc_sparsercnn.runtime import choose_device

_MARKER = ".sweep"  # says that the tables beside it are ours to replace
_OUTPUT_NAMES = ("results.md", "results.tex", "results.csv", "curves.png")


def describe_sweep(sweep: Sweep, output: Path) -> int:
    """Check the sweep and print its plan. It may be planned on a machine that lacks its data."""
    missing_data: list[str] = []
    runs = plan_runs(sweep, output, missing_data)
    if not missing_data:
        Summary(sweep, runs)
    _print_plan(sweep, runs)
    for fault in missing_data:
        print(f"warning: it cannot start on this machine: {fault}", file=sys.stderr)
    return 0


def run_sweep(sweep: Sweep, output: Path, jobs: int | None = None, gpus_per_run: int = 1) -> int:
    """Returns the exit status: 1 if a run failed, or 128 plus the signal that stopped the sweep."""
    if not (output / _MARKER).exists():
        for name in _OUTPUT_NAMES:
            if (output / name).exists():
                raise InputError(f"{output / name} exists, and no sweep wrote it. Choose another --output.")
    runs = plan_runs(sweep, output)
    summary = Summary(sweep, runs)
    devices = {str(choose_device(run.cfg.MODEL.DEVICE)) for run in runs}
    slots = make_slots(devices.pop() if len(devices) == 1 else "cpu", jobs, gpus_per_run)
    for run in runs:
        if run.cfg.SOLVER.IMS_PER_BATCH % (gpus_per_run * run.cfg.SOLVER.ACCUMULATION_STEPS):
            raise InputError(f"{run.name}: SOLVER.IMS_PER_BATCH does not divide among {gpus_per_run} GPUs")
    with RunFolder(output).lock():
        (output / _MARKER).touch()
        _write_tables(summary, output)  # those of other settings must not outlast a stop
        _print_plan(sweep, runs)
        if stopped_by := train_runs(runs, slots, lambda: _write_tables(summary, output)):
            print("Stopped. The same command continues the sweep.")
            return 128 + stopped_by
        measure_costs(runs)  # last, when nothing else of the sweep is running
        print(f"\n{_write_tables(summary, output)}\nThe tables and curves are in {output}")
    if failed := [run.name for run in runs if run.failure]:
        print(f"error: {len(failed)} of {len(runs)} runs failed: {'; '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _print_plan(sweep: Sweep, runs: list[Run]) -> None:
    print(f"{sweep.title}: {len(runs)} runs, of which {sum(run.finished for run in runs)} finished")
    for run in runs:
        print(f"  {run.name}: {run.cfg.SOLVER.MAX_ITER:,} steps in {run.folder}: {run.state}")
    for row in sweep.rows:
        for key in sorted(row.overrides.keys() & sweep.overrides):
            print(f"  {row.name} keeps its own {key}, {row.overrides[key]}")
    sys.stdout.flush()


def _write_tables(summary: Summary, output: Path) -> str:
    title, lines = summary.sweep.title, summary.lines()
    markdown, latex, table, curves = (output / name for name in _OUTPUT_NAMES)
    write_text(markdown, text := markdown_table(title, lines))
    write_text(latex, latex_table(title, lines))
    write_text(table, csv_table(lines))
    save_curves(title, summary.runs, curves)
    return text

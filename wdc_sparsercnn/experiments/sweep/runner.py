"""Running a sweep from its plan to its tables."""

import sys
from pathlib import Path

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.experiments.sweep.cost import measure_costs
from wdc_sparsercnn.experiments.sweep.curves import learning_curves
from wdc_sparsercnn.experiments.sweep.definition import Sweep
from wdc_sparsercnn.experiments.sweep.plan import Run, plan_runs
from wdc_sparsercnn.experiments.sweep.scheduler import make_slots, train_runs
from wdc_sparsercnn.experiments.sweep.summary import Summary
from wdc_sparsercnn.experiments.sweep.typeset import csv_table, latex_table, markdown_table
from wdc_sparsercnn.outputs.publishing import OutputFolder, written_by_then
from wdc_sparsercnn.runtime import choose_device

_OLD_MARKER = ".sweep"  # with which release 0.2 said that the tables were its own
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
    """Train what is left of a sweep, and write its tables.

    Args:
        output: the sweep's folder.
        jobs: runs at once. By default one for each group of GPUs, or one on a CPU.
        gpus_per_run: the size of such a group.

    Returns:
        The exit status: 1 if a run failed, or 128 plus the signal that stopped the sweep.
    """
    with OutputFolder(output, "sweep").locked() as folder:
        if (output / _OLD_MARKER).exists():
            folder.adopt(written_by_then(output / _OUTPUT_NAMES[-1], output, _OUTPUT_NAMES))
        folder.check(_OUTPUT_NAMES)
        runs = plan_runs(sweep, output)
        summary = Summary(sweep, runs)
        devices = {str(choose_device(run.cfg.MODEL.DEVICE)) for run in runs}
        slots = make_slots(devices.pop() if len(devices) == 1 else "cpu", jobs, gpus_per_run)
        for run in runs:
            if run.cfg.SOLVER.IMS_PER_BATCH % (gpus_per_run * run.cfg.SOLVER.ACCUMULATION_STEPS):
                raise InputError(f"{run.name}: SOLVER.IMS_PER_BATCH does not divide among {gpus_per_run} GPUs")
        _write_tables(summary, folder)  # those of other settings must not outlast a stop
        _print_plan(sweep, runs)
        if stopped_by := train_runs(runs, slots, lambda: _update_tables(summary, folder)):
            print("Stopped. The same command continues the sweep.")
            return 128 + stopped_by
        measure_costs(runs)  # last, when nothing else of the sweep is running
        print(f"\n{_write_tables(summary, folder)}\nThe tables and curves are in {output}")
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


def _write_tables(summary: Summary, folder: OutputFolder) -> str:
    title, lines = summary.sweep.title, summary.lines()
    with folder.publishing() as stage:
        markdown, latex, table, curves = (stage / name for name in _OUTPUT_NAMES)
        markdown.write_bytes((text := markdown_table(title, lines)).encode())
        latex.write_bytes(latex_table(title, lines).encode())
        table.write_bytes(csv_table(lines).encode())
        learning_curves(title, summary.runs).savefig(curves)
    return text


def _update_tables(summary: Summary, folder: OutputFolder) -> None:
    """A table that the user has edited meanwhile stops no training."""
    try:
        _write_tables(summary, folder)
    except InputError as error:
        print(f"warning: the tables are not updated: {error}", file=sys.stderr, flush=True)

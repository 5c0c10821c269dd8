"""The plot of a sweep's learning curves."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from wdc_sparsercnn.engine.run_folder import RunFolder
from wdc_sparsercnn.experiments.sweep.plan import Run

_LINE_STYLES = ("-", "--", ":", "-.")  # one for each round of the ten colours


def learning_curves(title: str, runs: Sequence[Run]) -> Figure:
    """Each row's mean over its finished seeds, in a band from the lowest to the highest."""
    names = list(dict.fromkeys(run.row.name for run in runs))
    figure = Figure(figsize=(10, 4 + 0.25 * -(-len(names) // 3)), dpi=150, layout="constrained")
    loss_axes, ap_axes = figure.subplots(1, 2, sharex=True)
    handles, scored_on = {}, set()
    for index, name in enumerate(names):
        losses: dict[int, list[float]] = defaultdict(list)
        aps: dict[int, list[float]] = defaultdict(list)
        for run in (run for run in runs if run.row.name == name and run.finished):
            scored_on.add(dataset := run.cfg.DATASETS.VAL or run.cfg.DATASETS.TEST[0])
            named_ap = f"{run.name_then(dataset)}/bbox/AP"
            for entry in RunFolder(run.folder).read_metrics():
                for key, points in (
                    ("total_loss", losses),
                    ("bbox/AP", aps),
                    (named_ap, aps),
                ):
                    if key in entry:
                        points[entry["iteration"]].append(entry[key])
        for axes, points, marker in ((ap_axes, aps, "o"), (loss_axes, losses, "")):
            if steps := sorted(points):
                mean, low, high = ([reduce(points[step]) for step in steps] for reduce in (np.mean, min, max))
                colour, style = f"C{index % 10}", _LINE_STYLES[index // 10 % len(_LINE_STYLES)]
                (handles[name],) = axes.plot(steps, mean, color=colour, linestyle=style, marker=marker, markersize=4)
                axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    for axes, label in ((loss_axes, "Training loss"), (ap_axes, f"AP (%) on {', '.join(sorted(map(str, scored_on)))}")):
        axes.set_xlabel("Step")
        axes.set_ylabel(label, parse_math=False)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, parse_math=False)
    legend = figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure

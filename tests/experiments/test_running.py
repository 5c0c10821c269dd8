import csv
import json
import shutil
import signal
import statistics
import threading
import time

import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wdc_sparsercnn import ops
from wdc_sparsercnn.experiments.benchmark.measure import count_flops
from wdc_sparsercnn.experiments.sweep.summary import Line
from wdc_sparsercnn.experiments.sweep.typeset import csv_table, latex_table, markdown_table


def rows_of(folder):
    with (folder / "results.csv").open(newline="") as file:
        return {row["method"]: row for row in csv.DictReader(file)}


def test_a_sweep_carries_on_past_a_failure_skips_what_is_done_and_notices_a_change(sweep, tmp_path, capsys):
    rows = [
        {"name": "Diverges", "overrides": {"SOLVER.BASE_LR": 1e30}},
        {"name": "Sound", "paper": [74.5, 98.7], "overrides": {"MODEL.SPARSE_RCNN.IMAGE_PROPOSALS": False}},
    ]
    assert sweep("--jobs=2", rows=rows) == 1
    assert "Diverges, seed 0 failed" in capsys.readouterr().err
    table = rows_of(tmp_path / "out")
    assert (table["Diverges"]["seeds"], table["Sound"]["seeds"], table["Sound"]["paper_AP"]) == ("0", "1", "74.5")
    assert all(float(table["Sound"][cost]) > 0 for cost in ("parameters", "flops", "seconds"))
    with Image.open(tmp_path / "out/curves.png") as curves:
        assert curves.width == 1500

    assert sweep(rows=rows[1:]) == 0
    assert "Started" not in capsys.readouterr().out
    assert rows_of(tmp_path / "out") == {"Sound": table["Sound"]}
    assert sweep("--dry-run", "SOLVER.MAX_ITER", "5", rows=rows[1:]) == 0
    assert "seed_0_2: changed, so it runs anew beside the earlier one: SOLVER.MAX_ITER was 4" in capsys.readouterr().out


def test_other_peoples_tables_are_not_replaced(sweep, tmp_path):
    (tmp_path / "out/runs").mkdir(parents=True)
    (tmp_path / "out/results.md").write_text("notes")
    assert sweep() == 1
    assert (tmp_path / "out/results.md").read_text() == "notes"


def test_tables_of_release_0_2_are_replaced_and_edited_ones_are_not(sweep, tmp_path, capsys):
    rows, out = [{"name": "None yet", "results": None}], tmp_path / "out"
    assert sweep(rows=rows) == 0
    shutil.rmtree(out / ".wdc")
    (out / ".sweep").touch()
    assert sweep(rows=rows, title="Second") == 0
    (out / "results.tex").write_text("for the paper")
    assert sweep(rows=rows, title="Third") == 1
    assert "results.tex has changed since" in capsys.readouterr().err
    assert (out / "results.tex").read_text() == "for the paper" and "Second" in (out / "results.md").read_text()


def test_a_stopped_sweep_resumes(sweep, tmp_path, capsys):
    run = tmp_path / "out/runs/base/seed_0"

    def stop_at_a_checkpoint():
        deadline = time.monotonic() + 120
        while not any(run.glob("model_0*.pth")) and time.monotonic() < deadline:
            time.sleep(0.02)
        signal.raise_signal(signal.SIGTERM)

    arguments = "SOLVER.MAX_ITER", "30", "SOLVER.CHECKPOINT_PERIOD", "2"
    threading.Thread(target=stop_at_a_checkpoint, daemon=True).start()
    assert sweep(*arguments) == 128 + signal.SIGTERM
    assert "with SOLVER.MAX_ITER 30" in (tmp_path / "out/results.md").read_text()
    assert sweep(*arguments) == 0
    assert "to resume" in capsys.readouterr().out
    assert rows_of(tmp_path / "out")["base"]["seeds"] == "1"


def test_outside_results_are_scored_as_pycocotools_scores_them(sweep, sample_data, tmp_path):
    truth, aps = COCO(next(sample_data.rglob("test.json"))), []
    for shift in (1, 2):
        results = [
            x | {"score": 1 / x["id"], "bbox": [x["bbox"][0] + shift, *x["bbox"][1:]]} for x in truth.anns.values()
        ]
        (tmp_path / f"{shift}.json").write_text(json.dumps(results))
        reference = COCOeval(truth, truth.loadRes(results), "bbox")
        for step in (reference.evaluate, reference.accumulate, reference.summarize):
            step()
        aps.append(100 * reference.stats[0])
    assert sweep(rows=[{"name": "YOLO", "results": ["1.json", "2.json"]}, {"name": "None yet", "results": None}]) == 0
    row = rows_of(tmp_path / "out")["YOLO"]
    assert (float(row["AP"]), float(row["AP_std"])) == pytest.approx((statistics.mean(aps), statistics.stdev(aps)))
    assert "not run" in (tmp_path / "out/results.md").read_text()


def test_names_stay_text_in_every_table():
    scores = [dict.fromkeys(("AP", "AP50", "AP75", "APs", "APm", "APl"), value) for value in (50.0, 52.0)]
    line = Line(
        name=r"=a|b_ & \input{x}<i>", dataset="d", columns={}, scores=scores, planned=2, failed=0, cost={}, paper=()
    )
    assert r"| =a\|b\_ \& \\input{x}\<i\> | 51.0 ± 1.4 |" in markdown_table("t", [line])
    assert r"=a\textbar{}b\_ \& \textbackslash{}input\{x\}" in latex_table("t", [line])
    assert csv_table([line]).splitlines()[1].startswith("'=a|b")


def test_flops_are_twice_the_multiply_adds():
    conv, value = torch.nn.Conv2d(4, 6, 3, padding=1), torch.zeros(1, 5, 7, 2, 16)
    assert count_flops(lambda: conv(torch.zeros(1, 4, 5, 7))) == 2 * 35 * 4 * 6 * 9
    heads = torch.zeros(1, 2, 7, 8)
    assert count_flops(lambda: torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)) == 4 * 2 * 49 * 8
    offset, weight = torch.zeros(1, 5, 7, 2, 9, 2), torch.zeros(1, 5, 7, 2, 9)
    assert count_flops(lambda: ops.deform_aggregate(value, offset, weight, 1)) == 2 * value.numel() * 9 * 4

import io
import shutil

import pytest
import torch
from PIL import Image

from wdc_sparsercnn.cli import main
from wdc_sparsercnn.engine.config import FORM_KEYS
from wdc_sparsercnn.engine.config_file import CONFIG_FOLDER
from wdc_sparsercnn.engine.evaluator import results_file
from wdc_sparsercnn.experiments.sweep.definition import read_sweep
from wdc_sparsercnn.experiments.sweep.plan import plan_runs, row_config
from wdc_sparsercnn.experiments.sweep.scheduler import make_slots
from wdc_sparsercnn.experiments.sweep.summary import Summary
from wdc_sparsercnn.files import write_text

PACKAGED = sorted((CONFIG_FOLDER / "ablations").glob("*.yaml"))


@pytest.mark.parametrize("file", PACKAGED, ids=lambda file: file.stem)
def test_the_rows_of_each_packaged_sweep_load_and_differ(file):
    sweep = read_sweep(file)
    configs = [row_config(sweep, row).dump() for row in sweep.rows if row.config]
    assert len(set(configs)) == len(configs) > 1


def test_a_dry_run_lists_the_grid_and_writes_nothing(sweep, tmp_path, capsys):
    grid = {"MODEL.PEMA.ENABLED": [True, False], "SOLVER.BASE_LR": [0.1, 0.01]}
    assert sweep("--dry-run", "--seeds=3,4", "SOLVER.MAX_ITER", "7", grid=grid) == 0
    printed = capsys.readouterr().out
    assert "8 runs" in printed and "PEMA=False, BASE_LR=0.01, seed 4: 7 steps" in printed
    assert not (tmp_path / "out").exists()


def test_a_shared_override_needs_only_one_row_that_reads_it(sweep):
    assert sweep("--dry-run", "MODEL.WDC.WAVELET", "none", grid={"MODEL.WDC.ENABLED": [True, False]}) == 0


def test_a_row_cannot_ask_for_another_form_than_its_weights_have(sweep, capsys):
    assert sweep("--dry-run", "MODEL.WEIGHTS", "shipped", grid={"MODEL.WDC.STEADY_TAPS": [True, False]}) == 1
    assert "sets MODEL.WDC.STEADY_TAPS True, but MODEL.WEIGHTS were trained with False" in capsys.readouterr().err


def test_a_title_that_the_locale_lacks_is_escaped(sweep, monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert sweep("--dry-run", title="Größe") == 0
    assert rb"Gr\xf6\xdfe: 1 runs" in console.buffer.getvalue()


def test_a_packaged_sweep_is_found_by_name_and_planned_without_its_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    assert main(["sweep", "table3_fast.yaml", "--output", str(tmp_path / "out"), "--dry-run"]) == 0
    assert "cannot start on this machine" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rows": [{"name": "a"}, {"name": "b", "overrides": {"SOLVER.BASE_RL": 1}}]}, "SOLVER.BASE_LR"),
        ({"rows": [{"name": "a"}, {"name": "b", "overrides": {"MODEL.SPARSE_RCNN.NUM_HEADS": 7}}]}, "row 'b'"),
        ({"rows": [{"name": "a"}, {"name": "b", "overrides": {"DATASETS.TEST": "absent:test"}}]}, "absent"),
        ({"rows": [{"name": "a"}, {"name": "b", "results": "absent.json"}]}, "absent.json"),
        ({"rows": [{"name": "a b"}, {"name": "A/b"}]}, "two rows"),
        ({"rows": [{"name": "a", "overides": {}}]}, "no field 'overides'"),
        ({"grid": {"SEED": [1, 2]}}, "--seeds"),
        ({"grid": {"SOLVER.MAX_ITER": list(range(1001))}}, "over 1,000 runs"),
        ({"rows": [{"name": "a", "overrides": {"MODEL.WEIGHTS": "shipped"}}]}, "do not fit"),
        ({"rows": [{"name": "a", "overrides": {"MODEL.RESNETS.IMAGENET_WEIGHTS": "absent.pth"}}]}, "absent.pth"),
        ({"rows": [{"name": "a", "overrides": {"MODEL.FPN.NORM": "GN"}}]}, "nothing reads it"),
        ({"overrides": {"MODEL.FPN.NORM": "GN"}}, "nothing reads it"),
        ({"rows": [{"name": 0.1}]}, "in quotes"),
        ({"seeds": 3}, "a list"),
        ({"seeds": [1, 1]}, "different whole numbers"),
        ({"columns": {"WDC": "MODEL.WDC"}}, "no config key"),
    ],
)
def test_a_fault_in_any_row_stops_the_sweep_before_it_starts(sweep, tmp_path, capsys, fields, message):
    assert sweep(**fields) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("jobs", "gpus_per_run", "expected"),
    [(None, 1, ["4", "5", "7", "9"]), (None, 2, ["4,5", "7,9"]), (None, 3, ["4,5,7"]), (3, 2, ["4,5", "7,9", "4,5"])],
)
def test_runs_are_spread_over_the_visible_gpus(monkeypatch, jobs, gpus_per_run, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7,9")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in make_slots("cuda", jobs, gpus_per_run)] == expected


def test_images_that_changed_in_place_make_a_new_run(sweep, sample_data, tmp_path):
    data = shutil.copytree(sample_data, tmp_path / "data")
    sweep("--dry-run", rows=[{"name": "a", "overrides": {"DATASETS.TRAIN": f"{data}:train"}}])
    (run,) = plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")
    run.save(finished=True)
    Image.new("L", (96, 96)).save(data / "images/train/000001.png")
    (run,) = plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")
    assert (run.finished, run.changes) == (False, ["the training images changed"])


def test_other_declared_units_make_a_new_run(sweep, sample_data, tmp_path):
    data = shutil.copytree(sample_data, tmp_path / "data")
    (data / "conventions.json").write_text('{"units": "amplitude"}')
    sweep("--dry-run", rows=[{"name": "a", "overrides": {"DATASETS.TRAIN": f"{data}:train"}}])
    plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")[0].save(finished=True)
    for text in ('{"units": "intensity"}', "{}"):
        (data / "conventions.json").write_text(text)
        (run,) = plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")
        assert (run.finished, run.changes) == (False, ["the images' band or units changed"])


def test_a_finished_run_is_found_and_scored_after_its_data_moved(sweep, sample_data, tmp_path, capsys):
    sweep("--dry-run")
    (run,) = plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")
    run.save(finished=True)
    write_text(results_file(run.folder / "inference", f"{sample_data}:test"), "[]")
    moved = shutil.copytree(sample_data, tmp_path / "moved")
    assert sweep("DATASETS.TRAIN", f"{moved}:train", "DATASETS.TEST", f"{moved}:test") == 0
    assert "1 runs, of which 1 finished" in capsys.readouterr().out
    assert sweep("--dry-run", "DATASETS.TEST", f"{moved}:train") == 0
    assert "DATASETS.TEST was" in capsys.readouterr().out


def test_table_1_goes_on_without_mask_rcnn_where_there_are_no_polygons(boxes_only_data, tmp_path, capsys):
    data = [
        "DATASETS.TRAIN",
        f"{boxes_only_data}:train",
        "DATASETS.TEST",
        f"{boxes_only_data}:test",
        "MODEL.RESNETS.DEPTH",
        "18",
    ]
    assert main(["sweep", "table1_ssdd.yaml", "--output", str(tmp_path), "--dry-run", *data]) == 0
    printed = capsys.readouterr()
    assert "5 runs" in printed.out and "'Mask R-CNN' is not run" in printed.err


def test_columns_show_what_a_row_really_has(sweep, tmp_path):
    columns = {"PEMA": "MODEL.PEMA.ENABLED", "FPN": "MODEL.FPN.DEFORMABLE", "Wavelet": "MODEL.WDC.WAVELET"}
    named = {"MODEL.SPARSE_RCNN.INTERACTION": "DynamicConv", "MODEL.FPN.LAYER": "plain_conv"}
    rows = [{"name": "a"}, {"name": "b", "overrides": named | {"MODEL.WDC.ENABLED": False}}]
    assert sweep("--dry-run", columns=columns, rows=rows) == 0
    definition = read_sweep(tmp_path / "sweep.yaml")
    lines = Summary(definition, plan_runs(definition, tmp_path / "out")).lines()
    assert [list(line.columns.values()) for line in lines] == [[True, True, "haar"], [False, False, None]]


def test_a_sweep_from_before_the_form_keys_goes_on_as_it_began(sweep, tmp_path):
    sweep("--dry-run", seeds=[0, 1])
    run = plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")[0]
    settings = {key: value for key, value in run.record["settings"].items() if key not in FORM_KEYS.values()}
    run.record = {"format_version": 1, "fingerprints": run.record["fingerprints"], "settings": settings}
    run.save(finished=True)
    runs = plan_runs(read_sweep(tmp_path / "sweep.yaml"), tmp_path / "out")
    assert [(run.finished, run.cfg.MODEL.WDC.FULL_RANK) for run in runs] == [(True, False), (False, False)]

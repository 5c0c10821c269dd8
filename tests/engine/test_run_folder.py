"""A run replaces only its own files, and resumes wherever its data now lies."""

import shutil

import pytest

from wdc_sparsercnn.engine import trainer
from wdc_sparsercnn.engine.run_folder import RunFolder


@pytest.fixture(scope="module")
def stopped_run(train, sample_data, tmp_path_factory):
    """Two of four steps are done, and its data is gone."""
    folder = tmp_path_factory.mktemp("stopped")
    data, save = shutil.copytree(sample_data, folder / "data"), trainer.Trainer._save

    def save_and_stop(self, step):
        save(self, step)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer.Trainer, "_save", save_and_stop)
        assert train(folder / "run", SOLVER__CHECKPOINT_PERIOD=2, **datasets_in(data)) == 130
    shutil.rmtree(data)
    return folder / "run"


@pytest.fixture
def run(stopped_run, tmp_path):
    return shutil.copytree(stopped_run, tmp_path / "run")


@pytest.fixture
def resume(train, run, sample_data):
    return lambda **changes: train(run, "--resume", **datasets_in(sample_data) | changes)


def datasets_in(data):
    return {"DATASETS__TRAIN": f"{data}:train", "DATASETS__VAL": f"{data}:test", "DATASETS__TEST": []}


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json"])
def test_resume_replaces_no_foreign_file(train, tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert train(tmp_path, "--resume") == 1
    assert f"{name} exists, and there is no record" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("has_record", [True, False], ids=["this release", "release 0.2"])
def test_a_run_resumes_after_its_data_moved(resume, run, sample_data, has_record, capsys):
    if not has_record:
        shutil.rmtree(run / ".wdc")
    assert resume(SOLVER__CHECKPOINTS_KEPT=1) == 0
    assert "Resuming from" in capsys.readouterr().out
    assert f"{sample_data}:train" in (run / "config.yaml").read_text()
    assert [file.name for file in run.glob("*.pth")] == [(run / "last_checkpoint").read_text()] == ["model_final.pth"]


def test_other_data_is_not_taken_for_moved_data(resume, sample_data, tmp_path, capsys):
    other = shutil.copytree(sample_data, tmp_path / "other")
    for file in other.rglob("*.json"):
        file.write_text(file.read_text().replace('"bbox": [', '"bbox": [1, 1, 5, 5], "was": ['))
    for key, name, message in [
        ("TRAIN", f"{other}:train", "training data has changed"),
        ("TRAIN", f"{sample_data}:test", "DATASETS.TRAIN was"),
        ("VAL", f"{other}:test", "holds other data"),
        ("VAL", "", "DATASETS.VAL was"),
    ]:
        assert resume(**{f"DATASETS__{key}": name}) == 1
        assert message in capsys.readouterr().err


def test_an_edited_config_and_the_users_checkpoint_stay(resume, run):
    mine = [run / name for name in ("config.yaml", "last_checkpoint", "model_0000000.pth")]
    for file in mine:
        file.write_text("mine")
    assert resume(SOLVER__CHECKPOINTS_KEPT=1) == 0
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert not (run / "model_0000001.pth").exists()


def test_the_model_and_its_results_come_together(resume, run, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "save_model", full_disk)
        assert resume() == 1
    assert not (run / "inference").exists()
    assert resume() == 0
    assert RunFolder(run).ours() >= {"model.safetensors", "model_best.safetensors"}
    assert len(list(run.glob("inference/*/*.json"))) == 3  # the results, the metrics and our record


def test_a_stopped_run_can_be_evaluated_while_locked_and_then_resumed(train, resume, run):
    with RunFolder(run).locked():
        assert train(run, "--eval-only", "--resume") == 0
        assert resume() == 1
    assert resume() == 0

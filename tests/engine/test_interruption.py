"""A run that is stopped in any way ends with the weights of one that was not."""

import json
import os
import resource
import signal
import time

import torch

from wdc_sparsercnn.inference.model_file import ModelFile

LONGER = {"SOLVER__MAX_ITER": 60, "SOLVER__CHECKPOINT_PERIOD": 5, "SOLVER__EMA_DECAY": 0.9}


def wait_for_checkpoint(process):
    assert any("Saved" in line for line in process.stdout)


def test_interrupted_run_equals_the_uninterrupted_one(start_training, train, tmp_path, capsys):
    whole, broken = start_training(tmp_path / "whole", **LONGER), tmp_path / "broken"

    for number in (signal.SIGTERM, signal.SIGINT):
        process = start_training(broken, "--resume", **LONGER)
        wait_for_checkpoint(process)
        os.killpg(process.pid, number)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == 128 + number
        step = int(output.split("Stopped after step ")[1].split(".")[0])
        assert (broken / f"model_{step:07d}.pth").exists()

    process = start_training(broken, "--resume", **LONGER)
    wait_for_checkpoint(process)
    os.killpg(process.pid, signal.SIGSTOP)
    assert train(broken, "--resume", **LONGER) == 1
    assert "in use" in capsys.readouterr().err
    os.killpg(process.pid, signal.SIGCONT)
    while process.poll() is None and not any(broken.glob(".wdc/staged/*.pth")):  # strike in the middle of a write
        time.sleep(0.001)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    process = start_training(broken, "--resume", popen={"preexec_fn": fill_disk}, **LONGER)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 1
    assert "could not be written" in output
    assert "The last good checkpoint is" in output

    for process in (start_training(broken, "--resume", **LONGER), whole):
        output = process.communicate(timeout=240)[0]
        assert process.returncode == 0, output
    expected, actual = (ModelFile.load(tmp_path / name / "model.safetensors").weights for name in ("whole", "broken"))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    steps = [json.loads(line)["iteration"] for line in (broken / "metrics.json").read_text().splitlines()]
    assert steps == sorted(set(steps))
    assert [file.name for file in (broken / ".wdc").iterdir()] == ["train.json"]

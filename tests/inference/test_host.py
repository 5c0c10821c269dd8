"""The library works in whatever process it finds, and leaves that process as it was."""

import copy
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from wdc_sparsercnn import runtime
from wdc_sparsercnn.inference import cpu_layers
from wdc_sparsercnn.inference.fold import fold_for_inference
from wdc_sparsercnn.modeling import ModelSpec, build_backbone
from wdc_sparsercnn.modeling.layers import ConvNorm
from wdc_sparsercnn.modeling.wdc import DeformableConv

HOST = """
import multiprocessing, numpy as np, torch
torch.set_default_dtype(torch.float64)
torch.set_num_threads(2)
from wdc_sparsercnn import Detector

image = np.random.default_rng(0).rayleigh(18, (130, 210)).astype(np.uint8)
image[60:70, 40:76] = 250
detector = Detector.load(device="cpu", precision="fp32")
boxes = detector(image).boxes
print(len(boxes), boxes.dtype, torch.get_default_dtype(), torch.get_num_threads())

def work(anew):
    own = Detector.load(device="cpu", precision="fp32") if anew else detector
    return bool(np.allclose(own(image).boxes, boxes, atol=0.01))

with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    print(pool.map_async(work, [False, True], 1).get(60))

def megabytes_held():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6

before = megabytes_held()
np.ones(300_000_000, np.uint8)
print(megabytes_held() - before < 100)
"""


@pytest.mark.skipif(platform.system() != "Linux", reason="it forks, and reads /proc")
def test_float64_by_default_a_forked_pool_and_memory_that_is_given_back():
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.stdout.splitlines() == ["1 float32 torch.float64 2", "[True, True]", "True"], done.stderr


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class SharesItsKernel(DeformableConv):
    def forward(self, x):
        return super().forward(x) + nn.functional.conv2d(x, self.projection.weight)


def hooked():
    layer = nn.Conv2d(32, 32, 1)
    layer.register_forward_hook(lambda _, inputs, output: -output)
    return layer


def group_normed():
    layer = ConvNorm(nn.Conv2d(32, 32, 1), 32)
    layer.norm = nn.GroupNorm(4, 32)
    return layer


def assert_folding_changes_nothing(model, dtype, tolerance):
    folded, images = copy.deepcopy(model), torch.randn(1, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    fold_for_inference(folded, dtype)
    with torch.no_grad(), runtime.autocast(images.device, dtype):
        (found,) = folded(images)
    (expected,) = model.eval()(images)
    assert (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Doubled(32, 32, 1),
        lambda: ConvNorm(Doubled(32, 32, 1), 32),
        lambda: SharesItsKernel(32, group_channels=32),
        lambda: nn.Conv2d(32, 32, 3, padding=2, dilation=2),
        lambda: nn.Conv2d(32, 32, 3, padding=1, groups=4),
        lambda: nn.Conv2d(32, 32, 3, padding=1, padding_mode="reflect"),
        lambda: nn.Conv2d(32, 32, (1, 3), padding=(0, 1)),
        hooked,
        group_normed,
    ],
)
def test_folding_keeps_what_a_users_layer_does(make):
    model = build_backbone(ModelSpec(depth=18, out_features=("res2",), wdc=False, fpn_channels=32))
    model.outputs[0] = make()
    assert_folding_changes_nothing(model, torch.float32, 1e-4)


def test_bf16_runs_without_pytorchs_private_functions(monkeypatch):
    precision = runtime.choose_precision(torch.device("cpu"))
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported", raising=False)
    monkeypatch.setattr(cpu_layers, "_onednn", object())
    assert runtime.choose_precision(torch.device("cpu")) == precision
    model = build_backbone(ModelSpec(depth=18, out_features=("res2",), fpn_channels=32))
    assert_folding_changes_nothing(model, torch.bfloat16, 0.05)

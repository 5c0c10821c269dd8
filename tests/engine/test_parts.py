"""Parts that are chosen by name: ours, timm's, Detectron2's and a user's."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
import yaml
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, build_model
from PIL import Image

from tests.manual import blocks_of
from wdc_sparsercnn import Detector
from wdc_sparsercnn.cli import main
from wdc_sparsercnn.engine import WDCSparseRCNN, load_config
from wdc_sparsercnn.engine.solver import Solver
from wdc_sparsercnn.engine.weights import load_imagenet_weights
from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.inference.model_file import ModelFile
from wdc_sparsercnn.modeling.timm_network import TimmNetwork
from wdc_sparsercnn.user_code import import_files
from wdc_sparsercnn.weights import SHIPPED_MODEL

REPOSITORY = Path(__file__).parents[2]
TRAIN = blocks_of("docs/extending.md", "bash")[0].commands[0]
PARTS = {key: value for key, value in pairwise(TRAIN) if key.startswith("MODEL.")}
TIMM = {"MODEL.BACKBONE.NAME": "build_timm_fpn_backbone", "MODEL.TIMM.NAME": "test_convnext"}
DETECTRON2_STYLE = """
from detectron2.config import CfgNode
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from torch import nn

def add_config(cfg):
    cfg.MODEL.PATCHES = CfgNode({"GAIN": 1.0, "SPARE": 1})

@BACKBONE_REGISTRY.register()
class Patches(Backbone):
    def __init__(self, cfg, input_shape):
        super().__init__()
        self.conv, self.gain = nn.Conv2d(input_shape.channels, 12, 8, 8), cfg.MODEL.PATCHES.GAIN
        self._out_features, self._out_feature_channels, self._out_feature_strides = ["x"], {"x": 12}, {"x": 8}

    def forward(self, images):
        return {"x": self.conv(images) * self.gain}
"""


@pytest.fixture(scope="module")
def my_run(train, my_parts):
    folder = my_parts.parent / "output/mine"
    assert train(folder, f"--import={my_parts}", **PARTS) == 0
    return folder


@pytest.fixture(scope="module")
def image(sample_data):
    return sorted(sample_data.rglob("test/*.png"))[0]


def assert_detector_gives_the_runs_results(folder, image, results_of):
    """The trainer's own results come from the model as it was trained, with nothing folded or rebuilt."""
    results = results_of(folder)
    expected = sorted((x["score"] for x in results if x["image_id"] == results[0]["image_id"]), reverse=True)
    found = Detector.load(folder / "model.safetensors", "cpu", precision="fp32").predictor.detect_pixels(
        np.asarray(Image.open(image)), 0
    )
    np.testing.assert_allclose(found.scores, expected, rtol=1e-3)
    return found


def test_a_run_with_a_users_parts_uses_them_all(my_run, image, results_of, tmp_path):
    assert "loss_logits" in (my_run / "metrics.json").read_text()
    saved = yaml.safe_load((my_run / "config.yaml").read_text())["MODEL"]
    assert (saved["SHARP"]["GAIN"], saved["WDC"]["ENABLED"]) == (3, False)
    assert_detector_gives_the_runs_results(my_run, image, results_of)
    model, figure = f"--model={my_run / 'model.safetensors'}", f"--output={tmp_path / 'features.png'}"
    assert main(["visualize", "features", str(image), model, figure]) == 0


def test_a_parameter_free_setting_travels_in_the_model_file(my_run, train, my_parts, capsys):
    file = ModelFile.load(my_run / "model.safetensors")
    assert [stage.interaction.gain for stage in file.build().stages] == [3, 3]
    changes = PARTS | {"MODEL.SHARP.GAIN": 2, "MODEL.WEIGHTS": my_run / "model.safetensors"}
    assert train(my_run, "--eval-only", **changes) == 1
    assert "MODEL.SHARP.GAIN is 2.0 but was 3.0" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"MODEL\.SHARP\.RENAMED"):
        replace(file, spec=replace(file.spec, settings={"MODEL.SHARP.RENAMED": 1})).build()


@pytest.mark.parametrize(
    "change",
    [
        {"backbone": "os.system"},
        {"neck_layer": "gone"},
        {"interaction": "Gone"},
        {"backbone": "Gone", "detectron2_keys": {"MODEL.BACKBONE.NAME": "Gone"}},
        {"timm_name": "local-dir:gone", "backbone": "build_timm_fpn_backbone"},
    ],
)
def test_a_part_that_is_not_registered_is_named(finished_run, tmp_path, change):
    file = ModelFile.load(finished_run / "model.safetensors")
    replace(file, spec=replace(file.spec, **change)).save(tmp_path / "mine.safetensors")
    with pytest.raises(InputError, match=f"mine.safetensors: .*'{next(iter(change.values()))}'"):
        Detector.load(tmp_path / "mine.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"roi_size": 32, "fpn_channels": 512, "width": 2048}, "far larger"),
        ({"detectron2_keys": {"MODEL.RESNETS.STEM_OUT_CHANNELS": 10**14}}, "far larger"),
        ({"detectron2_keys": {"MODEL.FPN.NORM": "gone"}}, "cannot be built.*gone"),
        ({"pixel_mean": ["grey"]}, "pixel_mean must be numbers"),
    ],
)
def test_a_damaged_spec_is_refused_before_it_takes_memory(tmp_path, change, message):
    with safetensors.safe_open(SHIPPED_MODEL, "pt") as file:
        header = json.loads(file.metadata()["wdc_sparsercnn"])
    header["spec"] |= change | ({"backbone": "build_resnet_fpn_backbone"} if "detectron2_keys" in change else {})
    safetensors.torch.save_file({}, tmp_path / "mine.safetensors", {"wdc_sparsercnn": json.dumps(header)})
    with pytest.raises(InputError, match=f"mine.safetensors.*{message}"):
        Detector.load(tmp_path / "mine.safetensors")


def test_a_sweeps_runs_and_their_processes_import_the_parts(tiny, my_parts, tmp_path, capsys):
    arguments = tiny(tmp_path, **PARTS, SOLVER__MAX_ITER=1)[2:]
    (tmp_path / "sweep.yaml").write_text("config: ssdd/fast.yaml")
    command = [
        "sweep",
        str(tmp_path / "sweep.yaml"),
        f"--output={tmp_path / 'out'}",
        f"--import={my_parts}",
        *arguments,
    ]
    assert main([*command, "--gpus-per-run=2"]) == 0
    assert "on 2 x cpu" in (tmp_path / "out/runs/base/seed_0/log.txt").read_text()
    my_parts.write_text(my_parts.read_text() + "# edited\n")
    assert main([*command, "--dry-run"]) == 0
    assert "the imported code changed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "no such Python file"), ("x = (", "SyntaxError"), ("\nimport absent", "line 2: ModuleNotFoundError")],
)
def test_a_file_that_cannot_be_imported_is_named(tmp_path, capsys, text, message):
    if text:
        (tmp_path / "bad.py").write_text(text)
    assert main(["export", "--output", str(tmp_path / "a.onnx"), "--import", str(tmp_path / "bad.py")]) == 1
    assert re.search(f"bad.py.*{message}", capsys.readouterr().err)


def test_an_imported_file_hides_no_library(tmp_path):
    (tmp_path / "json.py").write_text("\ufeffimport json\r\nassert json.loads('1')\r\n")
    import_files([tmp_path / "json.py"])
    assert sys.modules["json"] is json


def test_a_timm_backbone_trains_detects_and_exports(train, image, results_of, tmp_path):
    assert train(tmp_path, **TIMM, MODEL__FPN__DEFORMABLE=False, MODEL__SPARSE_RCNN__NUM_STAGES=1) == 0
    assert "backbone.network.model.stem_0.weight" in safetensors.torch.load_file(tmp_path / "model.safetensors")
    assert_detector_gives_the_runs_results(tmp_path, image, results_of)
    assert main(["export", f"--model={tmp_path / 'model.safetensors'}", f"--output={tmp_path / 'a.onnx'}"]) == 0


def test_torchrun_imports_the_parts_and_trains_a_timm_model_with_idle_layers(start_training, my_parts, tmp_path):
    launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    parts = TIMM | {"MODEL.TIMM.NAME": "test_efficientnet", "MODEL.FPN.LAYER": "dilated_conv", "SOLVER.MAX_ITER": 2}
    process = start_training(tmp_path, f"--import={my_parts}", launcher=launcher, **parts)
    status, output = process.finish()
    assert status == 0, output


def test_a_timm_backbone_takes_its_weights_and_the_backbones_learning_rate(tiny_config, tmp_path):
    reference = timm.create_model("test_convnext").eval()
    torch.save(reference.state_dict(), tmp_path / "own.pth")
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "other.pth")
    cfg = tiny_config("ssdd/fast.yaml", **TIMM, MODEL__RESNETS__IMAGENET_WEIGHTS=tmp_path / "own.pth")
    model, grey = build_model(cfg).eval(), torch.randn(1, 1, 64, 96)
    load_imagenet_weights(cfg, model)
    network = model.detector.backbone.bottom_up
    expected = reference.forward_intermediates(grey.expand(-1, 3, -1, -1), [0, 1], intermediates_only=True)
    torch.testing.assert_close(network(grey), expected, atol=1e-4, rtol=1e-4)

    groups = [group for x in Solver(cfg, model, torch.float32).optimizers for group in x.param_groups]
    halved = {x for group in groups if group["lr"] == cfg.SOLVER.BASE_LR / 2 for x in group["params"]}
    assert halved == set(network.parameters())

    cfg.MODEL.RESNETS.IMAGENET_WEIGHTS = str(tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"other\.pth"):
        load_imagenet_weights(cfg, model)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit", "test_mambaout"])
@torch.no_grad()
def test_timm_models_of_any_layout_give_a_pyramids_maps(name):
    network = TimmNetwork(name, in_channels=1, out_features=("res2", "res3", "res4", "res5")).eval()
    images = torch.randn(2, 1, 96, 352)
    maps = network(images)
    sizes = zip(network.out_channels.values(), (4, 8, 16, 32), strict=True)
    assert [x.shape for x in maps] == [(2, channels, 96 // stride, 352 // stride) for channels, stride in sizes]
    if name == "test_vit":  # its second window, which is 160 pixels square
        window = torch.nn.functional.pad(images[1:, :, :, 160:320], (0, 0, 0, 64))
        torch.testing.assert_close(maps[2][1:, :, :, 10:20], network.model(window)[-1][:, :, :6], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {"MODEL.BACKBONE.NAME": "build_resnet_fpn_backbone", "MODEL.FPN.NORM": "GN", "MODEL.FPN.FUSE_TYPE": "avg"},
        {"MODEL.BACKBONE.NAME": "build_resnet_backbone"},
        {"MODEL.BACKBONE.NAME": "Patches", "MODEL.PATCHES.GAIN": 5},
    ],
    ids=["pyramid", "resnet", "a user's"],
)
def test_detectron2s_backbones_train_and_detect_under_our_head(train, image, results_of, tmp_path_factory, changes):
    (file := tmp_path_factory.getbasetemp() / "patches.py").write_text(DETECTRON2_STYLE)
    import_files([file])
    folder = tmp_path_factory.mktemp("run")
    assert train(folder, **changes) == 0
    assert not any(".resnet." in name for name in safetensors.torch.load_file(folder / "model.safetensors"))
    assert_detector_gives_the_runs_results(folder, image, results_of)
    with pytest.raises(InputError, match=r"PATCHES\.SPARE is set to 2, but nothing reads it"):
        load_config(folder / "config.yaml", ["MODEL.PATCHES.SPARE", 2])
    if "MODEL.FPN.NORM" in changes:  # in a program that has not imported Detectron2
        load = f"import wdc_sparsercnn; wdc_sparsercnn.Detector.load({str(folder / 'model.safetensors')!r})"
        subprocess.run([sys.executable, "-c", load], check=True, cwd=REPOSITORY)


@torch.no_grad()
def test_detectron2s_resnet_takes_the_imagenet_weights(tiny_config, tmp_path):
    reference = torchvision.models.resnet50()
    reference(torch.randn(2, 3, 32, 32) + 1)  # gives the norms statistics of their own
    torch.save(reference.eval().state_dict(), tmp_path / "r50.pth")
    changes = {"MODEL__RESNETS__IMAGENET_WEIGHTS": tmp_path / "r50.pth", "MODEL__RESNETS__DEPTH": 50}
    cfg = tiny_config("ssdd/paper.yaml", MODEL__BACKBONE__NAME="build_resnet_backbone", **changes)
    model, images = build_model(cfg).eval(), torch.randn(1, 3, 64, 64)
    load_imagenet_weights(cfg, model)
    expected = torch.nn.Sequential(*list(reference.children())[:6])(images)
    torch.testing.assert_close(model.detector.backbone.bottom_up(images)[-1], expected, atol=1e-3, rtol=1e-3)


def test_a_backbone_in_detectron2s_registry_may_wrap_ours(tiny_config):
    @BACKBONE_REGISTRY.register()
    def wrapper(cfg, input_shape):
        return BACKBONE_REGISTRY.get("build_wdc_resnet_fpn_backbone")(cfg, input_shape)

    configs = tiny_config("ssdd/fast.yaml", MODEL__BACKBONE__NAME="wrapper"), tiny_config("ssdd/fast.yaml")
    wrapped, ours = (
        [(x.shape, x.requires_grad) for x in build_model(c).detector.backbone.parameters()] for c in configs
    )
    assert wrapped == ours


def test_a_config_claims_no_layer_that_its_backbone_lacks():
    for name, has_our_pyramid in (("build_resnet_backbone", True), ("build_resnet_fpn_backbone", False)):
        model = load_config("ssdd/fast.yaml", ["MODEL.BACKBONE.NAME", name]).MODEL
        assert not model.WDC.ENABLED and model.FPN.DEFORMABLE is has_our_pyramid


def test_a_users_backbone_serves_detectron2s_heads(my_parts):
    levels = ["MODEL.RPN.IN_FEATURES", ["p2", "p3", "p4"], "MODEL.ROI_HEADS.IN_FEATURES", ["p2", "p3"]]
    cfg = load_config(
        "baselines/ssdd_faster_rcnn_fast.yaml", ["MODEL.BACKBONE.NAME", "build_small_fpn_backbone", *levels]
    )
    maps = build_model(cfg).backbone(torch.zeros(1, 1, 64, 64, device=cfg.MODEL.DEVICE))
    assert {name: x.shape[1:] for name, x in maps.items()} == {"p2": (64, 16, 16), "p3": (64, 8, 8), "p4": (64, 4, 4)}


def test_a_subclass_is_never_run_as_the_plain_model(train, results_of, tmp_path, capsys):
    @META_ARCH_REGISTRY.register()
    class Louder(WDCSparseRCNN):
        def __init__(self, cfg):
            super().__init__(cfg)
            self.detector.stages[0].interaction.register_forward_hook(lambda _, inputs, output: 2 * output)

    assert train(tmp_path, MODEL__META_ARCHITECTURE="Louder") == 0
    with pytest.raises(InputError, match="trained as Louder"):
        Detector.load(tmp_path / "model.safetensors")
    for file in ("model.safetensors", "model_final.pth"):
        assert train(tmp_path, "--eval-only", MODEL__WEIGHTS=tmp_path / file) == 1
        assert "META_ARCHITECTURE was 'Louder'" in capsys.readouterr().err
    weights = {"MODEL__META_ARCHITECTURE": "Louder", "MODEL__WEIGHTS": tmp_path / "model.safetensors"}
    assert train(tmp_path, "--eval-only", **weights, MODEL__SPARSE_RCNN__ROI_CONTEXT=2) == 1
    assert train(tmp_path, "--eval-only", **weights) == 0
    assert results_of(tmp_path, within="inference_2") == results_of(tmp_path)


@pytest.mark.parametrize("name", ["resnetblur50.bt_in1k", "resnetaa50.a1h_in1k"])
def test_weights_of_a_resnet_that_blurs_are_refused(tiny_config, name):
    cfg = tiny_config("ssdd/fast.yaml", MODEL__RESNETS__IMAGENET_WEIGHTS=name)
    with pytest.raises(InputError, match=f"{name} is not a plain ResNet"):
        load_imagenet_weights(cfg, build_model(cfg))

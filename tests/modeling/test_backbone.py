import pytest
import timm
import torch
import torchvision
from torchvision.models.feature_extraction import create_feature_extractor

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.modeling import ModelSpec, build_backbone, build_resnet
from wdc_sparsercnn.modeling.imagenet import load_imagenet
from wdc_sparsercnn.modeling.wdc import DeformableConv, WaveletDeformableConv


def torchvision_resnet(depth):
    model = torchvision.models.get_model(f"resnet{depth}")
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.3, 0.8)
            layer.running_mean.normal_(std=0.1)
    return model.eval()


def images(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("depth", "settings"),
    [
        (18, {"wdc": False}),
        (18, {"keep_kernel": True}),
        (50, {"full_rank": True, "steady_taps": True}),
        (101, {"wdc": False}),
    ],
)
@torch.no_grad()
def test_pretrained_network_is_reproduced(depth, settings):
    original, resnet = torchvision_resnet(depth), build_resnet(ModelSpec(depth=depth, **settings)).eval()
    load_imagenet(resnet, original.state_dict(), "test")
    x = images(1, 3, 70, 64)
    expected = create_feature_extractor(original, [f"layer{n}" for n in (1, 2, 3, 4)])(x)
    torch.testing.assert_close(resnet(x), list(expected.values()), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_grey_model_sees_what_the_colour_one_sees_in_equal_channels():
    spec = ModelSpec(depth=18, wdc=False, pixel_mean=(0.0,), pixel_std=(1.0,), out_features=("res2",))
    original, resnet, x = torchvision_resnet(18), build_resnet(spec).eval(), images(1, 1, 32, 32)
    load_imagenet(resnet, original.state_dict(), "test")
    expected = create_feature_extractor(original, ["layer1"])(x.expand(-1, 3, -1, -1))["layer1"]
    torch.testing.assert_close(resnet(x)[0], expected, atol=1e-4, rtol=1e-4)


def test_weights_with_layers_that_a_resnet_lacks_are_refused():
    with pytest.raises(InputError, match=r"other\.pth is not a plain ResNet: it has layer1\.0\.se\."):
        load_imagenet(build_resnet(ModelSpec(depth=18)), timm.create_model("seresnet18").state_dict(), "other.pth")


@pytest.mark.parametrize(("ours", "theirs"), [(18, 34), (34, 18), (18, 50)])
def test_weights_of_another_depth_are_refused(ours, theirs):
    with pytest.raises(InputError, match=r"other\.pth"):
        load_imagenet(
            build_resnet(ModelSpec(depth=ours, wdc=False)),
            torchvision_resnet(theirs).state_dict(),
            "other.pth",
        )


@torch.no_grad()
def test_33_wdc_blocks_stay_finite_on_a_wild_input():
    backbone = build_backbone(ModelSpec()).eval()
    assert load_imagenet(backbone.resnet, torchvision_resnet(101).state_dict(), "test") == (71, 33)
    assert sum(isinstance(layer, WaveletDeformableConv) for layer in backbone.modules()) == 33
    for layer in backbone.modules():
        if isinstance(layer, DeformableConv):
            layer.taps.modulation.reset_parameters()
            layer.taps.offset.reset_parameters()
            layer.projection.reset_parameters()
    x = 1000 * images(1, 3, 64, 64)
    assert all(level.isfinite().all() for level in backbone(x))
    with torch.autocast("cpu", torch.bfloat16):
        assert all(level.isfinite().all() for level in backbone(x))


def test_backbone_compiles_as_one_graph_with_equal_gradients():
    backbone, x = (
        build_backbone(ModelSpec(depth=18, out_features=("res2",), fpn_channels=32)),
        images(2, 3, 32, 32),
    )
    compiled = torch.compile(backbone, fullgraph=True, backend="aot_eager")
    eager, traced = (
        torch.autograd.grad(model(x)[0].square().mean(), list(backbone.parameters())) for model in (backbone, compiled)
    )
    torch.testing.assert_close(traced, eager, atol=1e-5, rtol=1e-3)


def test_operators_get_their_inputs_with_no_layout_copy(monkeypatch):
    from wdc_sparsercnn.ops import library

    seen = []
    monkeypatch.setattr(library, "_dense", lambda *tensors: seen.extend(tensors) or [x.contiguous() for x in tensors])
    sum(x.square().sum() for x in build_backbone(ModelSpec(depth=18))(images(2, 3, 64, 64))).backward()
    assert len(seen) > 100
    assert all(tensor.is_contiguous() for tensor in seen)

import pytest
import torch

from wdc_sparsercnn.modeling import ModelSpec, build_detector
from wdc_sparsercnn.modeling.spec import SpecError

SMALL = {"depth": 18, "out_features": ("res2", "res3"), "fpn_channels": 32, "width": 32, "feedforward": 32}


@pytest.mark.parametrize("image_proposals", [False, True])
@pytest.mark.parametrize("pema", [False, True])
@torch.no_grad()
def test_detections_are_sorted_and_inside_their_own_image(pema, image_proposals):
    spec = ModelSpec(**SMALL, num_classes=3, num_proposals=9, num_stages=2, pema=pema, image_proposals=image_proposals)
    model = build_detector(spec).eval()
    boxes, scores, labels = model.detect(*model.collate([torch.rand(3, 40, 70) * 255, torch.rand(3, 65, 33) * 255]))
    assert boxes.shape == (2, 9, 4)
    assert (boxes >= 0).all()
    assert (boxes <= torch.tensor([[70, 40, 70, 40], [33, 65, 33, 65]])[:, None]).all()
    assert (scores.diff() <= 0).all()
    assert set(labels.flatten().tolist()) <= {0, 1, 2}


@pytest.mark.parametrize("seed", range(4))
@torch.no_grad()
def test_untrained_stages_read_from_the_finest_level_too(seed):
    torch.manual_seed(seed)
    model = build_detector(ModelSpec(depth=18, wdc=False, out_features=("res2",)))
    boxes = model(*model.collate([torch.rand(3, 64, 64) * 255])).boxes[:-1] * (1000 / 64)
    assert ((boxes[..., 2:] - boxes[..., :2]).prod(-1).sqrt() < 112).any()


def test_only_the_classifiers_get_the_class_prior():
    model = build_detector(ModelSpec(**SMALL, num_proposals=4, num_stages=2))
    biased = [name for name, parameter in model.named_parameters() if (parameter == -4.59511985).any()]
    assert biased == ["stages.0.classifier.bias", "stages.1.classifier.bias"]


@torch.no_grad()
def test_bf16_keeps_boxes_to_a_fraction_of_a_pixel_at_coordinate_4000():
    spec = ModelSpec(**SMALL, num_proposals=8, num_stages=2, delta_weights=(10.0, 10.0, 5.0, 5.0))
    model = build_detector(spec).eval()
    model.proposals.boxes[:] = torch.tensor([4000.3 / 4032, 0.5, 21.7 / 4032, 0.4])
    inputs = model.collate([torch.rand(3, 32, 4032) * 255])
    exact = model(*inputs).boxes
    with torch.autocast("cpu", torch.bfloat16):
        reduced = model(*inputs).boxes
    assert exact[..., 0].min() > 3950
    assert (reduced - exact).abs().max() < 0.5


@pytest.mark.parametrize(
    "change",
    [
        {"depth": 19},
        {"group_channels": 48},
        {"out_features": ("res2", "res4")},
        {"num_heads": 7},
        {"width": 10**9},
    ],
)
def test_impossible_specs_name_their_field(change):
    with pytest.raises(SpecError, match=next(iter(change))):
        ModelSpec(**change)

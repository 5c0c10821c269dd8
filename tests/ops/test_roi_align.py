import pytest
import torch

from tests.ops.cases import (
    FORMATS,
    NOT_FINITE,
    assert_all_close,
    assert_same_function,
    boxes_and_levels,
    non_contiguous,
    output_and_gradients,
    pyramid,
)
from wdc_sparsercnn import ops
from wdc_sparsercnn.ops import reference

AWKWARD_BOXES = [
    [0, 0, 72, 52],  # the whole image
    [-9.3, -7.1, 11.2, 8.4],  # partly outside
    [61.7, 40.2, 80.1, 66.6],
    [-301, -202, 405, 303],
    [-90, -80, -70, -65],  # wholly outside
    [200, 10, 230, 30],
    [20.5, 17.5, 20.5, 17.5],  # no area
    [10, 5, 10, 45],
    [30.2, 30.1, 30.4, 30.3],  # inside one pixel
]


def pooler(module, boxes, levels, stride=4, size=3, samples=2):
    def pool(*maps):
        device = maps[0].device
        return module.roi_align(maps, boxes.to(device), levels.to(device), stride, size, samples)

    return pool


def check(maps, boxes, levels, device, **settings):
    kernel, oracle = (pooler(module, boxes, levels, **settings) for module in (ops, reference))
    return assert_same_function(kernel, oracle, maps, device)


@pytest.mark.parametrize(("channels", "dtype"), FORMATS)
def test_equals_the_reference(device, channels, dtype):
    check(pyramid(channels=channels, dtype=dtype), *boxes_and_levels(), device)


@pytest.mark.parametrize(("stride", "size", "samples"), [(4, 7, 2), (8, 1, 1), (3, 2, 3)])
def test_settings(device, stride, size, samples):
    check(pyramid(channels=3), *boxes_and_levels(), device, stride=stride, size=size, samples=samples)


@pytest.mark.parametrize("shapes", [[(13, 18)], [(1, 9), (6, 1), (2, 2), (1, 1)]], ids=["one map", "thin maps"])
def test_pyramids(device, shapes):
    check(pyramid(shapes, channels=3), *boxes_and_levels(count=8, levels=len(shapes)), device, stride=16)


def test_awkward_and_inverted_boxes_on_every_level(device):
    boxes = torch.tensor([*AWKWARD_BOXES, [50, 40, 10, 5]]).expand(4, -1, -1)
    levels = torch.arange(4).view(4, 1).expand(boxes.shape[:2])
    check(pyramid(channels=3, batch=4), boxes, levels, device)


def test_far_and_non_finite_boxes_give_zeros(device):
    distances = [*NOT_FINITE, 2.0**40, -3e38]
    boxes, levels = boxes_and_levels(batch=4, count=len(distances))
    for corner in range(4):
        boxes[corner, :, corner] = torch.tensor(distances)
    results = check(pyramid(channels=3, batch=4), boxes, levels, device)
    assert not any(result.any() for result in results)


def test_a_level_outside_the_list_becomes_the_nearest(device):
    maps, (boxes, _) = pyramid(channels=3), boxes_and_levels()
    levels = torch.tensor([[-1, 4, 64, 2**32], [-(2**40), 2**62, 1, 5]])
    kernel, oracle = pooler(ops, boxes, levels), pooler(reference, boxes, levels.clamp(0, 3))
    assert_same_function(kernel, oracle, maps, device)


def test_non_contiguous_inputs(device):
    boxes, levels = boxes_and_levels()
    maps = [non_contiguous(feature) for feature in pyramid(channels=3)]
    check(maps, non_contiguous(boxes), levels.T.contiguous().T, device)


@pytest.mark.parametrize(("batch", "count"), [(2, 0), (0, 4)])
def test_no_boxes(device, batch, count):
    out, *_ = check(pyramid(batch=batch), *boxes_and_levels(batch, count), device)
    assert out.shape == (batch, count, 9, 32)


def test_boxes_get_no_gradient(device):
    boxes, levels = boxes_and_levels()
    maps = [feature.to(device).requires_grad_() for feature in pyramid(channels=3)]
    pooler(ops, boxes.requires_grad_(), levels)(*maps).sum().backward()
    assert boxes.grad is None


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda m, b, v: ([], b, v, 4, 7, 2), id="no maps"),
        pytest.param(lambda m, b, v: ([m[0][0]], b, v, 4, 7, 2), id="no batch axis"),
        pytest.param(lambda m, b, v: ([m[0], m[1][:1]], b, v, 4, 7, 2), id="batch of a map"),
        pytest.param(lambda m, b, v: ([m[0], m[1][..., :3]], b, v, 4, 7, 2), id="channels"),
        pytest.param(lambda m, b, v: ([m[0], m[1][:, :0]], b, v, 4, 7, 2), id="no pixels"),
        pytest.param(lambda m, b, v: (m, b[:1], v[:1], 4, 7, 2), id="batch of the boxes"),
        pytest.param(lambda m, b, v: (m, b[..., :3], v, 4, 7, 2), id="three corners"),
        pytest.param(lambda m, b, v: (m, b, v[:, :2], 4, 7, 2), id="too few levels"),
        pytest.param(lambda m, b, v: (m, b, v.flatten(), 4, 7, 2), id="flat levels"),
        pytest.param(lambda m, b, v: (m, b.to("meta"), v, 4, 7, 2), id="device"),
        pytest.param(lambda m, b, v: (m, b, v, 0, 7, 2), id="stride 0"),
        pytest.param(lambda m, b, v: (m, b, v, 4, 0, 2), id="size 0"),
        pytest.param(lambda m, b, v: (m, b, v, 4, 7, 0), id="samples 0"),
    ],
)
def test_wrong_arguments_are_refused(spoil):
    with pytest.raises(ValueError, match=r"must|needs"):
        ops.roi_align(*spoil(pyramid(), *boxes_and_levels()))


def test_equals_detectron2(device):
    poolers = pytest.importorskip("detectron2.modeling.poolers")
    boxes = torch.cat([boxes_and_levels(count=6)[0], torch.tensor(AWKWARD_BOXES).expand(2, -1, -1)], 1)
    box_lists = [poolers.Boxes(image_boxes) for image_boxes in boxes]
    scales = [1 / 4, 1 / 8, 1 / 16, 1 / 32]
    theirs = poolers.ROIPooler(7, scales, 2, "ROIAlignV2", canonical_box_size=32, canonical_level=4)
    levels = poolers.assign_boxes_to_levels(box_lists, 2, 5, 32, 4).view(2, -1)
    assert levels.unique().tolist() == [0, 1, 2, 3]

    def oracle(*maps):
        pooled = theirs([feature.permute(0, 3, 1, 2) for feature in maps], box_lists)
        return pooled.flatten(2).mT.unflatten(0, (2, -1))

    maps = pyramid(channels=3)
    expected = output_and_gradients(oracle, maps)
    for module in (ops, reference):
        assert_all_close(output_and_gradients(pooler(module, boxes, levels, size=7), maps, device), expected)

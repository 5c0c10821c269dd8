"""The last stage's geometry against shapely, and its crops against their own labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch
from PIL import Image, ImageDraw
from shapely import affinity
from torch import nn

from wdc_sparsercnn.data.augment.ship_crops import ShipCropper
from wdc_sparsercnn.data.records import ImageRecord
from wdc_sparsercnn.inference.fold import fold_for_inference
from wdc_sparsercnn.modeling import LAST_STAGES, CropNet, ModelSpec
from wdc_sparsercnn.modeling.crop_geometry import mask_moments, rectangle_moments, rectangles, trace_outlines
from wdc_sparsercnn.modeling.last_stage import FAINTEST_SCORE, LastStage
from wdc_sparsercnn.modeling.last_stage_loss import hellinger_distance, last_stage_loss, with_earlier_shapes
from wdc_sparsercnn.structures.crops import SIDE, coverage, crop_spans, cut_crops


def random_ship(rng, centre=(0, 0)):
    length = rng.uniform(20, 60)
    hull = shapely.box(-length / 2, -length / rng.uniform(5, 10), length / 2, length / 8)
    return affinity.translate(affinity.rotate(hull, rng.uniform(0, 180)), *np.add(centre, rng.uniform(-2, 2, 2)))


def points_of(polygon):
    return shapely.get_coordinates(polygon)[:-1]


def iou(polygon, points):
    other = shapely.Polygon(np.asarray(points))
    return polygon.intersection(other).area / polygon.union(other).area


@pytest.mark.parametrize("seed", range(5))
def test_coverage_is_each_cells_share_of_the_polygon(seed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)[:: rng.choice([-1, 1])]
    points = rng.uniform(0.1, 0.8, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])  # some overhang
    y, x = np.mgrid[:SIDE, :SIDE]
    exact = shapely.area(shapely.box(x, y, x + 1, y + 1) & shapely.Polygon((points + 0.5) * SIDE))
    assert np.abs(coverage(points) - exact).max() < 0.17  # half of one of a cell's three rows
    assert coverage(points).sum() == pytest.approx(exact.sum(), rel=0.005)


def test_a_crop_of_whole_pixels_is_those_pixels_and_black_off_the_image():
    image = torch.rand(150, 110, generator=torch.Generator().manual_seed(0))
    frame = torch.tensor([[[70.0, 60]], [[2 * SIDE, 0]], [[0, 2 * SIDE]]])
    expected = nn.functional.pad(image, (0, 8))[12:108, 22:118].reshape(SIDE, 2, SIDE, 2).mean((1, 3))
    torch.testing.assert_close(cut_crops(image, *frame)[0, 0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_gives_back_its_rectangle_and_outline(seed):
    ship = random_ship(np.random.default_rng(seed))
    spans = torch.tensor(crop_spans(np.ptp(points_of(ship), axis=0)), dtype=torch.float32)[None]
    logits = torch.tensor(coverage(points_of(ship) / spans.numpy()) * 4 - 2)[None, None] * 3
    frames = rectangles(mask_moments(logits, spans))[:, 0]
    assert iou(ship, frames[0]) > 0.94
    assert iou(ship, trace_outlines(logits, frames, spans)[0]) > 0.92
    sides = frames[0].diff(dim=0).norm(dim=1)
    assert sides[0] > sides[1] and shapely.LinearRing(frames[0]).is_ccw  # clockwise where y points down


def test_the_distance_of_two_rectangles_is_hellingers():
    a, b = (torch.tensor(points_of(random_ship(np.random.default_rng(seed)))) for seed in (1, 2))
    grid = torch.cartesian_prod(*[torch.arange(-80, 80, 0.5, dtype=torch.float64)] * 2)
    normal = torch.distributions.MultivariateNormal
    first, second = (normal(x.mean(0), x.T.cov(correction=0) / 3).log_prob(grid) for x in (a, b))
    expected = (1 - ((first + second) / 2).exp().sum() * 0.25).sqrt()
    assert hellinger_distance(rectangle_moments(a), rectangle_moments(b)) == pytest.approx(expected, abs=1e-3)


def painted(seed, **labels):
    """A record of one white ship on black, and its pixels."""
    ship = random_ship(np.random.default_rng(seed), (70, 50))
    ImageDraw.Draw(fine := Image.new("L", (1280, 880))).polygon((points_of(ship) * 8 - 0.5).ravel().tolist(), 255)
    shapes = {"outlines": ((points_of(ship),),), "corners": points_of(ship)[None], "hulls": points_of(ship)[None]}
    one = np.zeros(1, int)
    kept = {name: value for name, value in shapes.items() if labels.get(name, True)}
    record = ImageRecord(Path("ship.png"), 1, 160, 110, np.array([ship.bounds]), one, one, one > 0, **kept)
    return record, np.asarray(fine.reduce(8))[..., None]


def crops_of(record, pixels, count=12):
    cropper = ShipCropper([record], lambda _: pixels, restyle=lambda x, rng: x, shares=(), turned=0.5)
    return cropper(count, np.random.default_rng(0))[0]


@pytest.mark.parametrize("seed", range(4))
def test_turned_and_mirrored_crops_show_what_their_labels_say(seed):
    crops = crops_of(*painted(seed))
    shown = crops.pixels / 255
    overlap = torch.minimum(shown, crops.masks).sum((2, 3)) / torch.maximum(shown, crops.masks).sum((2, 3))
    assert overlap.min() > 0.8
    torch.testing.assert_close(crops.boxes, torch.cat(crops.rectangles[:, 0].aminmax(dim=1), 1), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("labels", "has_shapes", "has_hulls"),
    [
        ({"outlines": False, "corners": False, "hulls": False}, False, False),
        ({"outlines": False, "hulls": False}, True, False),
        ({"corners": False, "hulls": False}, True, False),
        ({}, True, True),
    ],
)
def test_it_gives_only_the_shapes_that_it_was_taught(labels, has_shapes, has_hulls):
    torch.manual_seed(0)
    stage, (record, pixels) = LastStage(CropNet(ModelSpec())), painted(0, **labels)
    sum(last_stage_loss(stage, crops_of(record, pixels, 2)).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in stage.parameters())
    image, boxes = torch.tensor(pixels[..., 0]).float(), torch.tensor(record.boxes).float().repeat(2, 1)
    with torch.no_grad():
        shapes = stage.eval().refine(image, boxes, torch.tensor([0.9, FAINTEST_SCORE / 2]))
    upright = shapes.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    assert (shapes.corners != upright).flatten(1).any(1).tolist() == [has_shapes, False]
    assert shapes.hulls.isfinite().flatten(1).all(1).tolist() == [has_hulls, False]
    assert torch.equal(shapes.boxes[1], boxes[1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("box", "points", "is_shape"),
    [
        ([40, 40, 60, 50], [[0, 0]] * 4, False),
        ([40, 40, 60, 60], [[40, 40], [50, 50], [60, 60], [50, 50]], False),
        ([159, 109, 160, 110], [[159, 109], [160, 109], [160, 110], [159, 110]], True),
        ([5, 5, 5.002, 90], [[5, 5], [5.002, 5], [5.002, 90], [5, 90]], False),
        ([0, 0, 3e4, 3e4], [[0.5, 0], [3e4, 3e4 - 0.5], [3e4 - 0.5, 3e4], [0, 0.5]], True),
    ],
)
def test_degenerate_labels_give_finite_gradients_and_no_empty_shape(box, points, is_shape, dtype):
    (record, pixels), points = painted(0), np.array(points, float)
    record = replace(record, boxes=np.array([box], float), outlines=((points,),), corners=None, hulls=points[None])
    stage, crops = LastStage(nn.Conv2d(6, 7, 1)), crops_of(record, pixels, 4)
    assert (crops.is_known == is_shape).all()
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        loss = sum(last_stage_loss(stage, crops).values())
    loss.backward()
    assert loss.isfinite() and all(parameter.grad.isfinite().all() for parameter in stage.parameters())


@pytest.mark.parametrize("name", ["CropNet", "NarrowCropNet"])
def test_each_network_gives_the_same_maps_once_it_is_folded(name):
    torch.manual_seed(0)
    network, crops = LAST_STAGES.get(name)(ModelSpec()).eval(), torch.randn(3, 6, SIDE, SIDE)
    with torch.no_grad():
        expected = network(crops)
        fold_for_inference(network, torch.float32)
        assert expected.shape == (3, 7, SIDE, SIDE)
        torch.testing.assert_close(network(crops), expected, atol=1e-4, rtol=1e-4)


def test_a_stage_stands_in_for_missing_labels_as_it_was():
    stage, crops = LastStage(CropNet(ModelSpec())), crops_of(*painted(0, hulls=False), 2)
    earlier = {name: x.clone() for name, x in stage.state_dict().items()} | {"labels_seen": torch.tensor([1, 0, 1])}
    hulls = stage.eval()(crops.pixels, crops.sizes)[0][:, 2].sigmoid()
    nn.init.zeros_(stage.train().network.maps.weight)
    filled = with_earlier_shapes(stage, earlier, crops)
    torch.testing.assert_close(filled.masks, torch.cat([crops.masks[:, :2], hulls[:, None]], 1))
    assert filled.is_known.all() and torch.equal(filled.rectangles[:, 0], crops.rectangles[:, 0])
    assert stage.training and not stage.network.maps.weight.any()

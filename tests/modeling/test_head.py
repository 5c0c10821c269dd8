import pytest
import torch
import torch.nn.functional as F
import torchvision
from detectron2.modeling.box_regression import Box2BoxTransform
from torch import nn

from wdc_sparsercnn.engine.stock import StockPooler
from wdc_sparsercnn.modeling import ModelSpec
from wdc_sparsercnn.modeling.dynamic_conv import DynamicConv
from wdc_sparsercnn.modeling.head import SelfAttention
from wdc_sparsercnn.modeling.pema import PositionEncodedAttention
from wdc_sparsercnn.modeling.pooler import Pooler
from wdc_sparsercnn.modeling.proposals import DenseGuesses, ImageProposals, LearnedProposals
from wdc_sparsercnn.structures.boxes import apply_deltas, generalized_iou, iou

SIZES = torch.tensor([[200.0, 100.0], [150.0, 300.0]])


def random_boxes(*shape, extent=100):
    return (torch.rand(*shape, 2, 2) * extent).sort(-2).values.flatten(-2)


def pema(channels=32, bin_embedding=False, centred_position=False):
    options = {"bin_embedding": bin_embedding, "centred_position": centred_position}
    return PositionEncodedAttention(
        ModelSpec(width=32, fpn_channels=channels, group_channels=1, num_heads=4, **options)
    )


@pytest.mark.parametrize("bin_embedding", [False, True])
def test_pema_is_multihead_attention_over_each_roi(bin_embedding):
    layer, oracle = pema(16, bin_embedding), nn.MultiheadAttention(32, 4, kdim=16, vdim=16, batch_first=True)
    oracle.q_proj_weight, oracle.k_proj_weight = layer.query.weight, layer.key.weight
    oracle.v_proj_weight, oracle.out_proj = layer.value.weight, layer.output
    oracle.in_proj_bias.data = torch.cat([layer.query.bias, torch.randn(32), layer.value.bias])  # any key bias
    queries, rois, boxes = torch.randn(2, 3, 32), torch.randn(2, 3, 49, 16), random_boxes(2, 3)
    result = layer(queries, rois, boxes, SIZES)
    for image, (width, height) in enumerate(SIZES.tolist()):
        for index, (x1, y1, x2, y2) in enumerate(boxes[image].tolist()):
            vector = [
                x1 / width,
                y1 / height,
                x2 / width,
                y2 / height,
                (x2 - x1) * (y2 - y1) / (width * height),
            ]
            keys = rois[image, index] + F.relu(F.layer_norm(layer.position[0](torch.tensor(vector)), (16,)))
            keys, bias = (keys + layer.bins.weight, layer.bin_bias[:, None]) if bin_embedding else (keys, None)
            expected = oracle(queries[image, index, None], keys, keys, attn_mask=bias)[0][0]
            torch.testing.assert_close(result[image, index], expected, atol=1e-5, rtol=1e-4)


def test_centred_position_ignores_where_the_box_lies_and_the_images_size():
    layer, boxes = pema(centred_position=True), random_boxes(2, 5)
    moved = layer.encode_position(boxes + 500, SIZES * 7)
    torch.testing.assert_close(layer.encode_position(boxes, SIZES), moved, atol=1e-4, rtol=1e-4)


def test_self_attention_is_pytorchs():
    layer, oracle, x = (
        SelfAttention(32, 4, False),
        nn.MultiheadAttention(32, 4, batch_first=True),
        torch.randn(2, 5, 32),
    )
    oracle.in_proj_weight, oracle.in_proj_bias, oracle.out_proj = (
        layer.qkv.weight,
        layer.qkv.bias,
        layer.output,
    )
    torch.testing.assert_close(layer(x, random_boxes(2, 5)), oracle(x, x, x)[0])


def test_dynamic_conv_is_two_convolutions_written_by_the_proposal():
    layer, query, roi = (
        DynamicConv(ModelSpec(width=8, fpn_channels=6, group_channels=1, dynamic_channels=3, roi_size=2)),
        torch.randn(8),
        torch.randn(4, 6),
    )
    kernels = layer.kernels(query)
    x = F.relu(F.layer_norm(F.conv1d(roi.T, kernels[:18].view(6, 3).T[..., None]).T, (3,)))
    x = F.relu(F.layer_norm(F.conv1d(x.T, kernels[18:].view(3, 6).T[..., None]).T, (6,)))
    torch.testing.assert_close(layer(query[None, None], roi[None, None], None, None)[0, 0], layer.output(x.flatten()))


def test_pooler_picks_detectron2s_levels():
    maps = [torch.randn(2, 32, 1024 // stride, 1024 // stride) for stride in (4, 8, 16, 32)]
    exact = torch.tensor([[0.0, 0, side, side] for side in (0, 111.9, 112, 224, 448, 896)]).expand(2, -1, -1)
    boxes = torch.cat([random_boxes(2, 40, extent=1024), exact], 1)
    ours = Pooler(stride=4, size=7, samples=2)(maps, boxes)
    torch.testing.assert_close(ours, StockPooler(ModelSpec())(maps, boxes), atol=2e-4, rtol=1e-4)


def test_box_geometry_equals_torchvision_and_detectron2():
    a, b, deltas = random_boxes(50), random_boxes(30), 5 * torch.randn(50, 4)
    torch.testing.assert_close(iou(a[:, None], b), torchvision.ops.box_iou(a, b))
    torch.testing.assert_close(generalized_iou(a[:, None], b), torchvision.ops.generalized_box_iou(a, b))
    expected = Box2BoxTransform((2, 2, 1, 1), scale_clamp=8.740336742730447).apply_deltas(deltas, a)
    torch.testing.assert_close(apply_deltas(a, deltas, (2, 2, 1, 1)), expected, atol=1e-3, rtol=1e-4)


def test_learned_proposals_start_as_each_whole_image():
    boxes = LearnedProposals(count=3, width=8)([], SIZES, None)[1]
    assert boxes.tolist() == [[[0, 0, 200, 100]] * 3, [[0, 0, 150, 300]] * 3]


def test_image_proposals_pass_over_repeats_and_padding():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [0, 0, 10, 11], [20, 0, 30, 10], [90, 0, 99, 9]]])
    centres = torch.tensor([[4.0, 4], [12, 4], [20, 4], [92, 4]])
    dense = DenseGuesses(torch.tensor([[3.0, 2, 1, 9]]), boxes, centres, 8)
    proposals = ImageProposals(count=2, train_count=2, width=8, channels=8, level=0, stride=8)
    chosen, is_filler = proposals._choose(dense, torch.tensor([[40.0, 40]]), 4)
    assert chosen[:, :2].tolist() == [[0, 2]]
    assert is_filler.tolist() == [[False, False, True, True]]

import itertools
import math

import pytest
import torch
from torchvision.ops import generalized_box_iou_loss, sigmoid_focal_loss

from wdc_sparsercnn.modeling import LossSpec
from wdc_sparsercnn.modeling.loss import detection_loss
from wdc_sparsercnn.modeling.matcher import Targets
from wdc_sparsercnn.modeling.proposals import DenseGuesses
from wdc_sparsercnn.modeling.sparse_rcnn import Predictions

CPU, SIZE = torch.device("cpu"), torch.tensor([[100.0, 50.0]])
ONE_SHIP = Targets.pad([torch.tensor([[10.0, 10, 30, 20]])], [torch.tensor([0])], CPU)
# The first box is far away. The second is the ship moved right by half its length: IoU and GIoU are 1/3.
TWO_GUESSES = Predictions(torch.zeros(1, 1, 2, 1), torch.tensor([[[[60.0, 30, 90, 40], [20, 10, 40, 20]]]]), None)


def as_floats(losses):
    return {name: loss.item() for name, loss in losses.items()}


def test_a_case_worked_by_hand():
    focal = (0.25 + 0.75) * 0.5**2 * math.log(2)
    expected = {"loss_class": 2 * focal, "loss_l1": 5 * (0.1 + 0.1), "loss_giou": 2 * (1 - 1 / 3)}
    assert as_floats(detection_loss(TWO_GUESSES, ONE_SHIP, SIZE, 1, LossSpec())) == pytest.approx(expected)


def test_iou_scores_are_best_at_the_iou():
    logits = torch.tensor([0.0, math.log(1 / 2)]).view(1, 1, 2, 1).requires_grad_()  # a score of 1/3
    predictions = TWO_GUESSES._replace(logits=logits)
    detection_loss(predictions, ONE_SHIP, SIZE, 1, LossSpec(iou_scores=True))["loss_class"].backward()
    assert logits.grad[0, 0, 0] > 0
    assert logits.grad[0, 0, 1].item() == pytest.approx(0, abs=1e-6)


def test_dense_loss_worked_by_hand():
    centres = torch.tensor([[20.0, 12], [20, 20], [60, 12]])  # two cells at the ship's centre, and one far off
    dense = DenseGuesses(torch.zeros(1, 3), torch.tensor([20.0, 10, 40, 20]).expand(1, 3, 4), centres, 8)
    losses = as_floats(detection_loss(TWO_GUESSES._replace(dense=dense), ONE_SHIP, SIZE, 1, LossSpec()))
    assert losses["loss_proposal_box"] == pytest.approx(2 * (1 - 1 / 3))
    assert losses["loss_proposal_score"] == pytest.approx(math.log(2) * (1 + 0.5**2 / 2))


def loss_under(pairs, logits, boxes, truth, labels, size):
    proposals, objects = (list(column) for column in zip(*pairs, strict=True)) if pairs else ([], [])
    classes = torch.zeros_like(logits)
    classes[proposals, labels[objects]] = 1
    l1 = ((boxes[proposals] - truth[objects]) / size.repeat(2)).abs().sum()
    giou = generalized_box_iou_loss(boxes[proposals], truth[objects], "sum")
    return 2 * sigmoid_focal_loss(logits, classes, reduction="sum") + 5 * l1 + 2 * giou


@pytest.mark.parametrize("counts", [(2, 0), (0, 0), (3, 1), (5, 4)])
def test_loss_is_the_least_over_all_matchings(counts):
    def boxes(*shape):
        return (torch.rand(*shape, 2, 2) * 100).sort(-2).values.flatten(-2)

    sizes = torch.tensor([[100.0, 120], [300, 100]])
    predictions = Predictions(torch.randn(2, 2, 4, 3), boxes(2, 2, 4), None)
    truth, labels = [boxes(count) for count in counts], [torch.randint(3, (count,)) for count in counts]
    expected = 0
    for stage, (image, count) in itertools.product(range(2), enumerate(counts)):
        matchings = (
            list(zip(proposals, objects, strict=True))
            for proposals in itertools.combinations(range(4), min(count, 4))
            for objects in itertools.permutations(range(count), min(count, 4))
        )
        guesses = predictions.logits[stage, image], predictions.boxes[stage, image]
        expected += min(loss_under(pairs, *guesses, truth[image], labels[image], sizes[image]) for pairs in matchings)
    losses = detection_loss(predictions, Targets.pad(truth, labels, CPU), sizes, 7, LossSpec())
    torch.testing.assert_close(sum(losses.values()), expected / 7)


def test_a_small_boat_is_scored_as_if_it_had_a_margin():
    boat = Targets.pad([torch.tensor([[10.0, 10, 14, 12]])], [torch.tensor([0])], CPU)
    guess = Predictions(torch.zeros(1, 1, 1, 1), torch.tensor([[[[12.0, 10, 16, 12]]]]), None)
    losses = [detection_loss(guess, boat, SIZE, 1, LossSpec(small_box=x))["loss_giou"].item() for x in (0, 4, 10)]
    assert losses == pytest.approx([2 * (1 - 2 / 6), 2 * (1 - 2 / 6), 2 * (1 - 8 / 12)])

import pytest

from wdc_sparsercnn.evaluation import evaluate
from wdc_sparsercnn.evaluation.plot import precision_recall_figure


def test_the_curves_average_to_the_reported_figures(random_case, truth_of):
    dataset, results = random_case(2, score_decimals=3)
    evaluation = evaluate(truth_of(dataset), results, score_threshold=0.9)
    metrics = evaluation.metrics
    *curves, best, given = precision_recall_figure(evaluation).axes[0].lines
    means = [curve.get_ydata().mean() for curve in curves]
    assert means == pytest.approx([metrics["AP50"], metrics["AP75"], metrics["AP"]])
    assert best.get_xydata().tolist() == [[metrics["best_F1_recall"], metrics["best_F1_precision"]]]
    assert given.get_xydata().tolist() == [[metrics["recall"], metrics["precision"]]]


@pytest.mark.parametrize(("ships", "curves"), [(0, 0), (2, 3)])
def test_empty_results_are_drawn(ships, curves, row_of_ships):
    truth, _ = row_of_ships(ships)
    assert len(precision_recall_figure(evaluate(truth, [])).axes[0].lines) == curves

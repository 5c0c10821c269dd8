import dataclasses

import numpy as np
import pytest

from wdc_sparsercnn.evaluation import evaluate
from wdc_sparsercnn.evaluation.bootstrap import bootstrap_intervals, weighted_scorer


@pytest.mark.parametrize("seed", range(8))
def test_a_resample_equals_matching_the_drawn_images_afresh(seed, random_case, truth_of):
    dataset, results = random_case(seed, score_decimals=12)
    truth = truth_of(dataset)
    records = sorted(truth.records, key=lambda record: record.image_id)
    drawn = np.random.default_rng(seed).integers(len(records), size=len(records))
    copies = [dataclasses.replace(records[index], image_id=new) for new, index in enumerate(drawn)]
    copied_results = [
        result | {"image_id": new}
        for new, index in enumerate(drawn)
        for result in results
        if result["image_id"] == records[index].image_id
    ]
    afresh = evaluate(dataclasses.replace(truth, records=copies), copied_results).metrics
    weighted = weighted_scorer(evaluate(truth, results).matching)(np.bincount(drawn, minlength=len(records)))
    assert len(weighted) == 6
    assert weighted == pytest.approx({name: afresh[name] for name in weighted}, abs=1e-9)


def test_the_interval_of_a_coin_toss_is_the_binomial_one(truth_of):
    ships = [{"id": i, "image_id": i, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1} for i in range(100)]
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 20, "height": 20} for i in range(100)]
    truth = truth_of({"images": images, "categories": [{"id": 1, "name": "ship"}], "annotations": ships})
    intervals = bootstrap_intervals(evaluate(truth, ships[:50]).matching, 500)
    assert (intervals["AP_low"], intervals["AP_high"]) == pytest.approx((40.5, 60.5), abs=1.5)
    assert intervals["APl_low"] is intervals["APl_high"] is None


def test_the_seed_decides_the_interval(random_case, truth_of):
    dataset, results = random_case(0, score_decimals=2)
    matching = evaluate(truth_of(dataset), results).matching
    first, again, other = (bootstrap_intervals(matching, 10, seed) for seed in (1, 1, 2))
    assert first == again != other

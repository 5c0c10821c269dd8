import copy
import json
import re

import numpy as np
import pytest

from wdc_sparsercnn.errors import InputError
from wdc_sparsercnn.evaluation import evaluate, matching
from wdc_sparsercnn.evaluation.results import read_results

GOOD = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10], "score": 0.5}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (GOOD | {"image_id": 2}, "image_id 2 is not in the ground truth, whose ids are 1"),
        (GOOD | {"image_id": "1.jpg"}, "image_id '1.jpg' is not in"),
        (GOOD | {"image_id": [1]}, "image_id [1] is not in"),
        (GOOD | {"category_id": 0}, "category_id 0 is not in the ground truth, whose ids are 1"),
        (GOOD | {"category_id": True}, "category_id True is not in"),
        (GOOD | {"bbox": [0, 0, -1, 10]}, "negative size"),
        (GOOD | {"bbox": [0, 0, 1, -10]}, "negative size"),
        (GOOD | {"bbox": [0, float("nan"), 1, 1]}, "not [0, nan, 1, 1]"),
        (GOOD | {"bbox": [0, 0, 10**400, 1]}, "four finite numbers"),
        (GOOD | {"bbox": [0, 0, 1, 1, 45]}, "four finite numbers"),
        (GOOD | {"bbox": ["0", 0, 1, 1]}, "four finite numbers"),
        (GOOD | {"bbox": None}, "four finite numbers"),
        (GOOD | {"score": float("nan")}, "score must be a finite number"),
        (GOOD | {"score": float("-inf")}, "not -inf"),
        (GOOD | {"score": "0.5"}, "not '0.5'"),
        ({key: GOOD[key] for key in ("image_id", "category_id", "bbox")}, "'score' is missing"),
        ([1, 0, 0, 10, 10, 0.5, 1], "expected an object"),
    ],
)
def test_a_bad_entry_is_named(entry, cause, row_of_ships):
    truth, _ = row_of_ships(1)
    with pytest.raises(InputError, match=rf"^found\.json: entry 2 of 3: .*{re.escape(cause)}"):
        evaluate(truth, [GOOD, entry, GOOD], "found.json")


def test_other_spellings_of_values_are_scored_and_left_unchanged(row_of_ships):
    truth, _ = row_of_ships(1)
    results = [
        GOOD | {"image_id": np.int64(1), "category_id": 1.0, "score": np.float32(0.25), "area": 1e6},
        GOOD | {"image_id": "1", "bbox": (5, 5, 0, 0)},
    ]
    before = copy.deepcopy(results)
    assert evaluate(truth, results).metrics["APs"] == pytest.approx(50)
    assert results == before


def test_too_many_pairs_in_one_image_are_refused(row_of_ships, monkeypatch):
    monkeypatch.setattr(matching, "MAX_PAIRS", 101 * 3)
    truth, _ = row_of_ships(101)
    assert evaluate(truth, [GOOD] * 3).metrics["best_F1_precision_uncapped"] == pytest.approx(100 / 3)
    with pytest.raises(InputError, match="image 1 has 4 detections for 101 ships"):
        evaluate(truth, [GOOD] * 4)


@pytest.mark.parametrize(
    ("content", "scores"),
    [
        ([GOOD], [0.5]),
        ({"annotations": [GOOD]}, [0.5]),
        ({"annotations": [{"id": 1}, {"id": 2}]}, [1, 1]),
        ({"annotations": [GOOD, {"id": 2}]}, [0.5, None]),
        ([{"id": 1}], [None]),
    ],
)
def test_only_an_annotation_file_with_no_scores_is_given_them(content, scores, tmp_path):
    path = tmp_path / "found.json"
    path.write_text(json.dumps(content), encoding="utf-8-sig")
    assert [entry.get("score") for entry in read_results(path)] == scores


@pytest.mark.parametrize("text", ["", '[{"image_id": 1', "null", json.dumps(GOOD), "[" * 100_000], ids=len)
def test_a_file_that_holds_no_results_is_named(text, tmp_path):
    (tmp_path / "found.json").write_text(text)
    with pytest.raises(InputError, match=r"found\.json"):
        read_results(tmp_path / "found.json")

import pytest

from wdc_sparsercnn.data.datasets import load_dataset
from wdc_sparsercnn.data.formats.coco import read_coco

TRIANGLE, POINTS = [1, 2, 9, 2, 5, 8.5], [[1, 2], [9, 2], [5, 8.5]]
LABELS = {"a": [("ship", 1, 2, 9, 8.5)]}


@pytest.mark.parametrize(
    ("segmentation", "expected"),
    [
        ([TRIANGLE], [POINTS]),
        ([TRIANGLE, [3, 3, 4, 4], TRIANGLE], [POINTS, POINTS]),
        (TRIANGLE, [POINTS]),
        ([POINTS], [POINTS]),
        ([list(map(str, TRIANGLE))], [POINTS]),
        (None, []),
        ([], []),
        ([[]], []),
        ({"size": [32, 64], "counts": [5, 3, 2040]}, []),
        ([[*TRIANGLE, 7]], []),
        ([[*TRIANGLE, 7, None]], []),
        ([[*TRIANGLE, 7, "x"]], []),
        ([[*TRIANGLE, 7, {}]], []),
        ([[*TRIANGLE, 7, 10**400]], []),
    ],
    ids=lambda value: str(value)[:40],
)
def test_coco_polygons_are_read_and_never_cost_the_box(write, segmentation, expected):
    path = write.coco("a.json", LABELS, edit=lambda file: file["annotations"][0].update(segmentation=segmentation))
    (record,) = read_coco(path).records
    assert record.boxes.tolist() == [[1, 2, 9, 8.5]]
    assert [polygon.tolist() for polygon in record.outlines[0]] == expected


def test_a_yolo_polygon_is_an_outline_and_a_box_is_none(write):
    write.images("images", LABELS)
    write.text("labels/a.txt", "0 .5 .5 .25 .25\n0 .25 .5 .75 .5 .5 1\n")
    (record,) = load_dataset(str(write.root)).records
    assert [[polygon.tolist() for polygon in outline] for outline in record.outlines] == [
        [],
        [[[16, 16], [48, 16], [32, 32]]],
    ]

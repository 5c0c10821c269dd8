import numpy as np
import pytest

from wdc_sparsercnn.visualization.zoom import STRIP_HEIGHT, around, close_ups


def contains(window, box):
    return (window[:2] <= box[:2] + 1e-9).all() and (box[2:] <= window[2:] + 1e-9).all()


def test_a_window_holds_its_box_keeps_its_shape_and_stays_in_the_image():
    rng = np.random.default_rng(0)
    for _ in range(500):
        size, aspect = rng.integers(10, 600, 2), rng.uniform(0.5, 3)
        box = np.sort(rng.uniform(-0.1, 1.1, (2, 2)) * size, 0).ravel()
        window, image = around(box, size, rng.uniform(1, 3), aspect), np.array([0, 0, *size])
        extent = window[2:] - window[:2]
        assert contains(window, box)
        assert extent[0] / extent[1] == pytest.approx(aspect)
        assert contains(image, window) == (contains(image, box) and (extent <= size).all())


def test_close_ups_fill_their_strip_and_show_the_first_boxes():
    rng = np.random.default_rng(1)
    for count in rng.integers(1, 8, 200):
        first = rng.uniform(0, 370, (count, 2))
        boxes = np.hstack([first, first + rng.uniform(0, 30, (count, 2))])
        windows = close_ups(boxes, (500, 400))
        assert all(any(contains(window, box) for window in windows) for box in boxes[:3])
        assert all(contains(np.array([0, 0, 500, 400]), window) for window in windows)
        assert sum((x2 - x1) / (y2 - y1) for x1, y1, x2, y2 in windows) == pytest.approx(1 / STRIP_HEIGHT)


def test_large_ships_need_no_close_up_unless_a_pixel_is_chosen():
    large = np.array([[10.0, 10, 200, 90]])
    assert close_ups(large, (500, 400)) == []
    (window,) = close_ups(large, (500, 400), (300, 200))
    assert (window[:2] + window[2:]) / 2 == pytest.approx((300, 200), abs=0.5)

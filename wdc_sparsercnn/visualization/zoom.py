"""Choosing the parts of an image to magnify. A window is x1, y1, x2, y2, like a box. A size is width, height."""

import numpy as np

from wdc_sparsercnn.visualization.subjects import Point

MOST_CLOSE_UPS = 3
STRIP_HEIGHT = 1 / 3  # of the close-ups under a panel, as a share of its width
_SMALL = 0.08  # a box's longer side, as a share of the image's
_MARGIN = 2.0  # a close-up's height over its box's longer side
_LEAST_HEIGHT = 24  # pixels


def whole(size: tuple[int, int]) -> np.ndarray:
    """The window (4,) over all of an image."""
    return np.array([0, 0, *size], float)


def around(box: np.ndarray, size: tuple[int, int], margin: float, aspect: float = 1.0) -> np.ndarray:
    """A window (4,) that holds `box` (4,). It stays inside the image as far as it can.

    Args:
        size: the image's.
        margin: the window's extent over the box's.
        aspect: the window's width over its height.
    """
    width, height = box[2:] - box[:2]
    extent = max(margin * height, margin * width / aspect, _LEAST_HEIGHT) * np.array([aspect, 1])
    spare = size - extent
    first = ((box[:2] + box[2:] - extent) / 2).clip(np.minimum(spare, 0), np.maximum(spare, 0))
    first = first.clip(box[2:] - extent, box[:2])
    return np.concatenate([first, first + extent])


def square_at(point: Point | np.ndarray, size: tuple[int, int], side: float) -> np.ndarray:
    """A window (4,) of `side` pixels around `point`, in an image of `size`."""
    pixel = np.floor(point).clip(0, np.subtract(size, 1))
    return around(np.concatenate([pixel, pixel + 1]), size, side)


def bounds(points: np.ndarray) -> np.ndarray:
    """The box around points (..., 2) or boxes (..., 4)."""
    corners = points.reshape(-1, 2)
    return np.concatenate([corners.min(0), corners.max(0)])


def holds(windows: np.ndarray, points: np.ndarray | Point) -> np.ndarray:
    """Whether `windows` (..., 4) hold `points` (..., 2). The two broadcast against each other."""
    return ((windows[..., :2] <= points) & (points <= windows[..., 2:])).all(-1)


def centres(boxes: np.ndarray) -> np.ndarray:
    """Boxes (..., 4) to points (..., 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def close_ups(boxes: np.ndarray, size: tuple[int, int], point: Point | None = None) -> list[np.ndarray]:
    """Windows from left to right: on `point`, or else on the first `boxes` (n, 4) that are too small to see well."""
    longest_small = _SMALL * max(size)
    if point is not None:
        boxes = np.tile(point, (1, 2))
    sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    small = boxes[(sides < longest_small) & holds(whole(size), centres(boxes))]
    for count in range(1, MOST_CLOSE_UPS + 1):  # the fewer, the wider each is
        windows: list[np.ndarray] = []
        hidden = small
        while len(hidden) and len(windows) < count:
            least = square_at(centres(hidden[0]), size, longest_small)  # a tiny ship needs its neighbours
            square = bounds(np.stack([around(hidden[0], size, _MARGIN), least]))
            windows.append(around(square, size, 1, 1 / STRIP_HEIGHT / count))
            rest = hidden[1:]
            hidden = rest[~(holds(windows[-1], rest[:, :2]) & holds(windows[-1], rest[:, 2:]))]
        if not len(hidden):
            break
    windows = [around(window, size, 1, 1 / STRIP_HEIGHT / len(windows)) for window in windows]
    return sorted(windows, key=lambda window: window[0])

"""Classes and boxes.

A label array has one row per object: x1, y1, x2, y2 in pixels, then a class index. The
indices refer to `CLASSES`, then to a network's additional classes: see `get_global_classes`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CLASSES = ("insulator", "broken", "flashover", "missing")
DEFECTS = CLASSES[1:]
INSULATOR = 0
IGNORED = -1
"""The class of a region that is excluded from the loss."""

Image = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]


class Sample(NamedTuple):
    """An RGB image at the network's scale, with its labels."""

    image: Image
    labels: Floats
    unlabelled_classes: frozenset[int] = frozenset()


def get_centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:4]) / 2


def get_sizes(boxes: Floats) -> Floats:
    return boxes[..., 2:4] - boxes[..., :2]


def estimate_thickness(string: Floats) -> float:
    """The tiled pass's estimate of a string's thickness. A slanted string's box overstates it."""
    width, height = get_sizes(string)
    return float(min(width, height, np.hypot(width, height) / 4))


def filter_strings(labels: Floats) -> Floats:
    return np.compress(labels[:, 4] == INSULATOR, labels, axis=0)


def filter_defects(labels: Floats) -> Floats:
    return np.compress(labels[:, 4] > INSULATOR, labels, axis=0)


def get_global_classes(names: Sequence[str]) -> tuple[str, ...]:
    """The class of each label index: `CLASSES`, then the additional ones in `names`."""
    return tuple(dict.fromkeys([*CLASSES, *names]))


def get_global_indices(names: Sequence[str]) -> list[int]:
    """The label index of each output of a network with the classes `names`."""
    return [get_global_classes(names).index(name) for name in names]


def to_output_classes(labels: Floats, names: tuple[str, ...]) -> Floats:
    """Keep the rows of the classes `names` and ignored regions, with indices into `names`."""
    output_indices = {index: output for output, index in enumerate(get_global_indices(names))}
    output_indices[IGNORED] = IGNORED
    kept_rows = [row for row in labels if int(row[4]) in output_indices]
    rows = [(*row[:4], output_indices[int(row[4])]) for row in kept_rows]
    return np.array(rows, np.float32).reshape(-1, 5)


def to_global_classes(detections: Floats, names: tuple[str, ...]) -> Floats:
    """The inverse of `to_output_classes`, for detections of a network with the classes `names`."""
    renumbered = detections.copy()
    global_indices = np.array(get_global_indices(names))
    renumbered[:, 4] = global_indices[detections[:, 4].astype(int)]
    return renumbered

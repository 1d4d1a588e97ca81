"""Search for the score thresholds that find the most defects within the false alarm limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pylonwatch_train.labels import Floats

CANDIDATES = np.arange(10, 101) / 100
# The search is exhaustive over this many classes at a time.
MAX_JOINT_CLASSES = 3
# The recall, as a fraction, that one false box in every image is worth.
FALSE_BOX_COST = 0.3
# Of equally good thresholds the lowest is chosen, since a miss costs more than a false alarm.
TIE_BREAK_COST = 1e-6


class AlarmLimit(NamedTuple):
    top_scores: Floats
    """Healthy images x classes: the highest score of each class in each image."""
    max_fraction: float


class ScoreTable(NamedTuple):
    """The detections on one data set."""

    image_count: int
    defect_scores: Floats
    """Labelled defects x classes: the highest score of each class's boxes on each defect."""
    false_box_scores: Floats
    """Boxes on no defect x classes: each box's score, in the column of its class."""
    alarm_limits: list[AlarmLimit]


def search_thresholds(tables: Sequence[ScoreTable], min_thresholds: Sequence[float]) -> list[float]:
    """Maximise the data sets' summed recall, less the cost of false boxes, under every limit.

    Each data set keeps its own limits: pooled, an easy one would hide another's false alarms.
    """
    thresholds = np.full(len(min_thresholds), np.inf)
    for start in range(0, len(thresholds), MAX_JOINT_CLASSES):
        block = list(range(start, min(start + MAX_JOINT_CLASSES, len(thresholds))))
        grid = np.stack(np.meshgrid(*[CANDIDATES] * len(block), indexing="ij"), axis=-1)
        utility = -TIE_BREAK_COST * grid.sum(axis=-1)
        is_allowed = (grid >= np.array(min_thresholds)[block]).all(axis=-1)
        for table in tables:
            detected_count = _count_passing(table.defect_scores, thresholds, block)
            false_count = _count_passing(table.false_box_scores, thresholds, block)
            utility += detected_count / max(1, len(table.defect_scores))
            utility -= FALSE_BOX_COST * false_count / table.image_count
            for top_scores, max_fraction in table.alarm_limits:
                alarm_count = _count_passing(top_scores, thresholds, block)
                is_allowed &= alarm_count <= max_fraction * len(top_scores)
        best = np.unravel_index(np.where(is_allowed, utility, -np.inf).argmax(), utility.shape)
        thresholds[block] = grid[best] if is_allowed.any() else CANDIDATES[-1]
    return [float(threshold) for threshold in thresholds]


def _count_passing(scores: Floats, thresholds: Floats, block: list[int]) -> Floats:
    """The rows in which any class reaches its threshold, for each candidate of the `block` classes.

    `thresholds` gives those of the other classes, and is infinite for `block`.
    """
    undecided = scores[(scores < thresholds).all(axis=1)][:, block]
    # A score fails every candidate from this index on.
    first_failed = np.searchsorted(CANDIDATES, undecided, side="right")
    failing_counts = np.zeros([len(CANDIDATES) + 1] * len(block))
    np.add.at(failing_counts, tuple(first_failed.T), 1)
    for axis in range(len(block)):
        failing_counts = failing_counts.cumsum(axis)
    passing_counts: Floats = len(scores) - failing_counts[(slice(-1),) * len(block)]
    return passing_counts

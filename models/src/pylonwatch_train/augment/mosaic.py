"""Mosaic augmentation: tile several samples into one image."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from pylonwatch_train.labels import Sample

# As a fraction of a cell.
MAX_SEAM_OFFSET = 0.2


def build_mosaic(
    draw_sample: Callable[[tuple[int, int]], Sample],
    size: tuple[int, int],
    grid: tuple[int, int],
    rng: Generator,
) -> Sample:
    """`draw_sample` takes a cell's size. Seams are random, so that no network can learn them."""
    width, height = size
    column_count, row_count = grid
    image = np.empty((height, width, 3), np.uint8)
    labels = []
    unlabelled_classes: frozenset[int] = frozenset()
    for left, right in pairwise(_draw_seams(width, column_count, rng)):
        for top, bottom in pairwise(_draw_seams(height, row_count, rng)):
            cell = draw_sample((right - left, bottom - top))
            image[top:bottom, left:right] = cell.image
            labels.append(cell.labels + np.array([left, top, left, top, 0], np.float32))
            unlabelled_classes |= cell.unlabelled_classes
    return Sample(image, np.concatenate(labels), unlabelled_classes)


def _draw_seams(length: int, cell_count: int, rng: Generator) -> list[int]:
    inner_positions = np.arange(1, cell_count) + rng.uniform(
        -MAX_SEAM_OFFSET, MAX_SEAM_OFFSET, cell_count - 1
    )
    return [0, *(int(position * length / cell_count) for position in inner_positions), length]

"""Hard-negative mining: find a network's false positives on its own training images."""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import box_iou

from pylonwatch_train.data.crops import CropSampler, Target
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.labels import filter_defects, get_sizes, to_global_classes
from pylonwatch_train.networks.detector import Detector
from pylonwatch_train.recipes import Recipe
from pylonwatch_train.training.inference import detect_windows

MIN_FALSE_POSITIVE_SCORE = 0.15


def mine_hard_negatives(
    network: Detector, data_sets: Sequence[DataSet], recipe: Recipe, window_count: int, seed: int
) -> list[Target]:
    """Defect detections that overlap no labelled defect, in `window_count` random windows."""
    if recipe.tile_scale is None:
        return []
    sampler = CropSampler(data_sets, recipe.tile_scale, np.random.default_rng(seed))
    windows = [
        sampler.draw_search_window(recipe.batch_spec.window_size) for _ in range(window_count)
    ]
    detections = detect_windows(network, windows, recipe.nms_iou)
    targets = []
    for (image, _), rows in zip(windows, detections, strict=True):
        rows = filter_defects(to_global_classes(rows, recipe.names))
        is_labelled = ~np.isin(rows[:, 4], list(image.unlabelled_classes))
        has_area = get_sizes(rows).min(axis=1) > 1
        rows = rows[is_labelled & has_area & (rows[:, 5] > MIN_FALSE_POSITIVE_SCORE)]
        labelled_boxes = torch.from_numpy(filter_defects(image.labels)[:, :4])
        is_overlapping = box_iou(torch.from_numpy(rows[:, :4]), labelled_boxes).any(dim=1).numpy()
        targets += [(image, row) for row in rows[~is_overlapping]]
    return targets

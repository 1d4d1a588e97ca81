"""Add a network's string detections to the training images that have no string labels."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from pylonwatch_train.augment.geometry import build_letterbox, warp_affine
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import CLASSES, IGNORED, INSULATOR, filter_strings, get_sizes
from pylonwatch_train.training.inference import detect_windows
from pylonwatch_train.weights import Checkpoint

# A detection with a score between these is an ignored region: neither a label nor background.
MIN_IGNORED_SCORE, MIN_LABEL_SCORE = 0.15, 0.45
SHEET_CELL, SHEET_GRID = (256, 192), (6, 5)
BOX_COLOURS = {INSULATOR: (0, 255, 0), IGNORED: (255, 160, 0)}


def add_pseudo_labels(labeller: Checkpoint, data_sets: Sequence[DataSet]) -> list[LabelledImage]:
    """Change the training images in place, and return those that were changed."""
    recipe = labeller.recipe
    if recipe.names[0] != CLASSES[INSULATOR]:
        raise InputError(f"--pseudo-labeller is a '{recipe.name}' network, which finds no strings")
    images = [
        image
        for data_set in data_sets
        for image in data_set.training
        if INSULATOR in image.unlabelled_classes and not len(filter_strings(image.labels))
    ]
    windows = [(image, build_letterbox(image, recipe.frame_size)) for image in images]
    detections = detect_windows(labeller.network, windows, recipe.nms_iou)
    for image, rows in zip(images, detections, strict=True):
        rows = filter_strings(rows)
        rows[:, :4] = rows[:, :4].clip(0, np.tile(image.size, 2))
        rows = rows[(rows[:, 5] >= MIN_IGNORED_SCORE) & (get_sizes(rows).min(axis=1) > 1)]
        rows[rows[:, 5] < MIN_LABEL_SCORE, 4] = IGNORED
        image.labels = np.concatenate([image.labels, rows[:, :5]])
        image.unlabelled_classes -= {INSULATOR}
    return images


def write_contact_sheet(images: Sequence[LabelledImage], path: Path) -> None:
    """Draw a random sample of `images`, with string labels in green and ignored ones in orange."""
    width, height = SHEET_CELL
    column_count, row_count = SHEET_GRID
    cells = np.zeros((row_count * column_count, height, width, 3), np.uint8)
    for cell, index in zip(cells, np.random.default_rng(0).permutation(len(images)), strict=False):
        sample = warp_affine(images[index], build_letterbox(images[index], SHEET_CELL))
        cell[:] = sample.image
        for left, top, right, bottom, class_index in sample.labels.astype(int).tolist():
            if class_index in BOX_COLOURS:
                cv2.rectangle(cell, (left, top), (right, bottom), BOX_COLOURS[class_index])
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(cells, row_count)])
    cv2.imwrite(str(path), cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))

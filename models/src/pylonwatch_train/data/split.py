"""Load the training and validation images of each data set."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.yolo_dataset import UNLABELLED_SPLIT, YoloDataset
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import Floats, get_global_classes

EXTRA_TRAINING_SPLITS = ("train-without-strings", UNLABELLED_SPLIT)
VALIDATION_FRACTION = 0.125
IMAGES_PER_SCENE = 3


@dataclass(frozen=True)
class DataSet:
    name: str
    training: list[LabelledImage]
    validation: list[LabelledImage]
    sampling_weight: float = 1.0
    """The relative frequency with which training samples this data set."""


def load_data_sets(
    locations: Sequence[Path],
    class_names: Sequence[str] = (),
    sampling_weights: Sequence[float] = (),
    cache_directory: Path | None = None,
    validation_only: bool = False,
) -> list[DataSet]:
    """Label indices refer to `CLASSES`, then `class_names`, then the data sets' own."""
    if sampling_weights and len(sampling_weights) != len(locations):
        raise InputError(
            f"--shares has {len(sampling_weights)} values; "
            f"expected one number for each of the {len(locations)} data sets"
        )
    sources = [YoloDataset(location) for location in locations]
    global_classes = get_global_classes([*class_names, *list_class_names(locations)])
    data_sets = []
    for source, sampling_weight in zip(
        sources, sampling_weights or [1.0] * len(sources), strict=True
    ):
        read_split = partial(
            source.read_split, global_classes=global_classes, cache_directory=cache_directory
        )
        if has_validation_split(source):
            validation = read_split("val")
            training = (
                read_split("train") if source.has_split("train") and not validation_only else []
            )
        else:
            images = read_split("train")
            if len(images) < 2:
                raise InputError(
                    f"{source.file} has 1 training image; a validation split needs at least 2"
                )
            training, validation = split_train_val(images)
        for split in EXTRA_TRAINING_SPLITS:
            if source.has_split(split) and not validation_only:
                training += read_split(split)
        data_sets.append(DataSet(source.name, training, validation, sampling_weight))
    return data_sets


def list_class_names(locations: Sequence[Path]) -> tuple[str, ...]:
    names = (name for location in locations for name in YoloDataset(location).class_names)
    return tuple(dict.fromkeys(names))


def has_validation_split(source: YoloDataset) -> bool:
    """False where `val` is absent, or names the training or test images, as it often does."""
    if not source.has_split("val"):
        return False
    for entry in source.get_entries("val"):
        components = re.split(r"[\\/.]", entry.lower())
        if "test" in components[-2:]:
            return False
    paths = set(source.list_images("val"))
    other_splits = filter(source.has_split, ("train", "test"))
    return all(paths.isdisjoint(source.list_images(split)) for split in other_splits)


def split_train_val(images: list[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Split into training and validation images, deterministically."""
    groups = group_by_scene(images)
    held_out: list[LabelledImage] = []
    for index in np.random.default_rng(0).permutation(len(groups))[:-1]:
        if len(held_out) < VALIDATION_FRACTION * len(images):
            held_out += groups[index]
    training = [image for image in images if image not in held_out]
    validation = [image for image in images if image in held_out]
    return training, validation


def group_by_scene(images: list[LabelledImage]) -> list[list[LabelledImage]]:
    """File names are sequential, so split the sorted list at the largest colour differences."""
    histograms = map(_compute_colour_histogram, images)
    differences = [np.abs(first - second).sum() for first, second in pairwise(histograms)]
    change_count = int(np.count_nonzero(differences))
    boundary_count = max(1, min(len(images) // IMAGES_PER_SCENE, change_count))
    boundaries = np.argsort(differences, kind="stable")[-boundary_count:] + 1
    return [images[start:end] for start, end in pairwise([0, *sorted(boundaries), len(images)])]


def _compute_colour_histogram(image: LabelledImage) -> Floats:
    thumbnail = cv2.resize(image.image, (64, 64), interpolation=cv2.INTER_NEAREST)
    histogram = cv2.calcHist([thumbnail], [0, 1, 2], None, [8] * 3, [0, 256] * 3)
    return np.sqrt(histogram, dtype=np.float32)

"""Choose a model's defect thresholds from the detections of `pylonwatch` on validation images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from pylonwatch_train.data import split
from pylonwatch_train.errors import InputError
from pylonwatch_train.evaluation.alarm_rates import DetectionSets, detect_sets
from pylonwatch_train.evaluation.binary import DetectorCli
from pylonwatch_train.evaluation.thresholds import AlarmLimit, ScoreTable, search_thresholds
from pylonwatch_train.labels import CLASSES, INSULATOR, Floats, filter_defects, get_global_classes
from pylonwatch_train.metrics import match_defects
from pylonwatch_train.onnx_tools import files
from pylonwatch_train.recipes import OBJECT_STEM

# The largest fractions of healthy images that may be flagged. There is no safety margin, since a
# missed defect costs more than a false alarm.
IMAGE_ALARM_LIMIT, CROP_ALARM_LIMIT = 0.03, 0.05
# With fewer crops the limit allows no alarm, and one loose defect label would set a threshold.
MIN_CROP_COUNT = 20
# No threshold is lower.
MIN_LISTED_SCORE = 0.1


def calibrate_thresholds(
    binary: Path, directory: Path, locations: Sequence[Path], names: Sequence[str] | None = None
) -> dict[str, float]:
    """Set the thresholds of `names`, by default every defect class, and return them.

    The threshold of a class without validation labels can only rise.
    """
    if not any((directory / f"{stem}.onnx").exists() for stem in ("inspector", "model")):
        raise InputError(f"{directory} contains neither inspector.onnx nor model.onnx")
    models = {path: files.read(path) for path in sorted(directory.glob("*.onnx"))}
    current_thresholds: dict[str, float] = {}
    for model in models.values():
        current_thresholds = files.metadata(model, "thresholds") | current_thresholds
    if names is None:
        names = [name for name in current_thresholds if name != CLASSES[INSULATOR]]

    global_classes = get_global_classes([*current_thresholds, *split.list_class_names(locations)])
    indices = [global_classes.index(name) for name in names]
    object_model = models.get(directory / f"{OBJECT_STEM}.onnx")
    object_names = files.metadata(object_model, "names") if object_model else []
    # The tiled pass takes most of the time, and does not affect the object detector's classes.
    has_tiled_pass = not set(names) <= set(object_names)
    detector = DetectorCli(binary, str(directory), global_classes, has_tiled_pass)
    tables, labelled_indices = [], set()
    for data_set in split.load_data_sets(locations, global_classes, validation_only=True):
        labels = [image.labels for image in data_set.validation]
        labelled_indices |= {int(row[4]) for rows in labels for row in rows}
        # Among a few dozen unflipped crops, one score would decide a threshold.
        detections = detect_sets(detector, data_set.validation, MIN_LISTED_SCORE, flipped=True)
        tables.append(build_score_table(labels, detections, indices))
    min_thresholds = [
        MIN_LISTED_SCORE if index in labelled_indices else current_thresholds[name]
        for name, index in zip(names, indices, strict=True)
    ]
    new_thresholds = dict(zip(names, search_thresholds(tables, min_thresholds), strict=True))

    for path, model in models.items():
        model_thresholds = files.metadata(model, "thresholds")
        if model_thresholds.keys() & new_thresholds.keys():
            thresholds = {
                name: new_thresholds.get(name, threshold)
                for name, threshold in model_thresholds.items()
            }
            provenance = files.metadata(model, "provenance")
            provenance["thresholds_from"] = "validation photos"
            files.update_metadata(model, {"thresholds": thresholds, "provenance": provenance})
            onnx.save(model, path)
    return new_thresholds


def build_score_table(
    labels: Sequence[Floats], detections: DetectionSets, class_indices: Sequence[int]
) -> ScoreTable:
    """`labels` has the label rows of each image. The table has a column for each class index."""

    def to_class_columns(rows: Floats) -> Floats:
        """Boxes x classes, with each score in its class's column."""
        scores: Floats = rows[:, 5:6] * (rows[:, 4:5] == np.array(class_indices))
        return scores

    def get_top_scores(images: Sequence[Floats]) -> Floats:
        top_scores = [to_class_columns(rows).max(axis=0, initial=0) for rows in images]
        return np.array(top_scores).reshape(-1, len(class_indices))

    defect_scores, false_box_scores = [], []
    for image_labels, rows in zip(labels, detections.images, strict=True):
        boxes = filter_defects(rows)
        is_match = match_defects(filter_defects(image_labels), boxes)
        defect_scores.append(get_top_scores([boxes[on_defect] for on_defect in is_match]))
        false_box_scores.append(to_class_columns(boxes[~is_match.any(axis=0)]))
    limits = [AlarmLimit(get_top_scores(detections.healthy_images), IMAGE_ALARM_LIMIT)]
    if len(detections.healthy_crops) >= MIN_CROP_COUNT:
        limits.append(AlarmLimit(get_top_scores(detections.healthy_crops), CROP_ALARM_LIMIT))
    return ScoreTable(len(labels), np.vstack(defect_scores), np.vstack(false_box_scores), limits)

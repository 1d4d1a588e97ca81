"""The model card's figures: accuracy and alarm rates on the test splits, as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np
from scipy.stats import binomtest

from pylonwatch_train.data.split import has_validation_split
from pylonwatch_train.data.yolo_dataset import YoloDataset
from pylonwatch_train.evaluation.alarm_rates import detect_sets
from pylonwatch_train.evaluation.binary import AP_MIN_CONFIDENCE, DetectorCli
from pylonwatch_train.labels import (
    CLASSES,
    INSULATOR,
    Floats,
    filter_defects,
    filter_strings,
    get_global_classes,
)
from pylonwatch_train.metrics import compute_curves, match_defects


def generate_report(
    detector: DetectorCli, locations: Sequence[Path], split: str | None
) -> Iterator[str]:
    """Without `split`, each data set's `test` is scored, or else its `val`."""
    yield "| Data | Measure | Result |\n|---|---|---|"
    for location in locations:
        source = YoloDataset(location)
        global_classes = get_global_classes(source.class_names)
        detector = replace(detector, global_classes=global_classes)
        scored_split = split or ("test" if source.has_split("test") else "val")
        images = source.read_split(scored_split, global_classes)
        name = source.name
        if scored_split == "val" and has_validation_split(source):
            name += " (validation split, on which thresholds are chosen)"
        detections = detector.detect([image.path for image in images], AP_MIN_CONFIDENCE)
        summaries = compute_curves([image.labels for image in images], detections, global_classes)
        string_summary = summaries.pop(CLASSES[INSULATOR], None)
        if string_summary:
            yield f"| {name} | string AP50 | {string_summary.ap50:.1f} |"
        if summaries:
            mean_ap = mean(summary.ap50 for summary in summaries.values())
            class_aps = ", ".join(
                f"{class_name} {summary.ap50:.1f}" for class_name, summary in summaries.items()
            )
            yield f"| {name} | defect mAP50 | {mean_ap:.1f} ({class_aps}) |"

        detection_sets = detect_sets(detector, images, confidence=None)
        counts = [
            count_tp_fp(image.labels, rows)
            for image, rows in zip(images, detection_sets.images, strict=True)
        ]
        true_count, false_count = np.sum(counts, axis=0)
        if defect_count := sum(len(filter_defects(image.labels)) for image in images):
            yield f"| {name} | defects, found | {format_proportion(true_count, defect_count)} |"
        yield f"| {name} | false defect boxes | {false_count} in {len(images)} photos |"

        crops_with_string = [
            rows for rows in detection_sets.healthy_crops if len(filter_strings(rows))
        ]
        detections_by_set = {
            "photos with a defect": detection_sets.defective_images,
            "healthy photos": detection_sets.healthy_images,
            "defect-free crops": detection_sets.healthy_crops,
            "defect-free crops whose string was found": crops_with_string,
        }
        for set_name, rows_by_image in detections_by_set.items():
            if rows_by_image:
                yield f"| {name} | {set_name}, flagged | {format_alarm_rate(rows_by_image)} |"


def count_tp_fp(labels: Floats, detections: Floats) -> tuple[int, int]:
    """The labelled defects that a box of any defect class matches, and the unmatched boxes."""
    is_match = match_defects(filter_defects(labels), filter_defects(detections))
    return int(is_match.any(axis=1).sum()), int((~is_match.any(axis=0)).sum())


def format_alarm_rate(rows_by_image: Sequence[Floats]) -> str:
    alarm_count = sum(len(filter_defects(rows)) > 0 for rows in rows_by_image)
    return format_proportion(alarm_count, len(rows_by_image))


def format_proportion(count: int, total: int) -> str:
    """`count` out of `total`, with its 95% Wilson interval."""
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count} of {total}: {count / total:.1%} ({low:.1%} to {high:.1%})"

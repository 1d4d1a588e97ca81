"""Average precision and thresholds, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_iou

from pylonwatch_train.labels import CLASSES, INSULATOR, Floats, get_sizes

FALLBACK_THRESHOLD = 0.25
# Sufficient to identify the disc; annotators disagree on a defect's extent.
DEFECT_MATCH_IOU = 0.25
# F1 is flat and noisy near its peak, so every threshold that gives this fraction of it is accepted.
MIN_F1_FRACTION = 0.95
# Lower-scoring boxes barely reduce F1 on still images, but in video their tracks compete for the
# tiled pass, and far fewer healthy towers pass inspection.
MIN_STRING_THRESHOLD = 0.2


class CurveSummary(NamedTuple):
    """The metrics of one class's precision-recall curve at IoU 0.5."""

    ap50: float
    """In percent."""
    min_threshold: float
    max_threshold: float
    """The range of score thresholds whose F1 is near the maximum."""

    def choose_threshold(self, class_name: str) -> float:
        """The range's low end for strings, as a missed one hides its defects; else its midpoint."""
        if class_name == CLASSES[INSULATOR]:
            threshold = min(max(self.min_threshold, MIN_STRING_THRESHOLD), self.max_threshold)
        else:
            threshold = (self.min_threshold + self.max_threshold) / 2
        return max(0.01, round(threshold, 2))


def compute_curves(
    labels: Sequence[Floats], detections: Sequence[Floats], names: Sequence[str]
) -> dict[str, CurveSummary]:
    """A summary for each labelled class. Detections are label rows followed by a score."""
    class_indices = sorted({int(row[4]) for rows in labels for row in rows if row[4] >= 0})
    if not class_indices:
        return {}
    with contextlib.redirect_stdout(io.StringIO()):
        coco_labels = _build_coco(labels, class_indices)
        coco_detections = _build_coco(detections, class_indices)
        evaluation = COCOeval(coco_labels, coco_detections, "bbox")
        evaluation.params.iouThrs = np.array([0.5])
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    precisions = evaluation.eval["precision"][0, :, :, 0, -1].T
    scores = evaluation.eval["scores"][0, :, :, 0, -1].T
    summaries = {}
    for index, precision, class_scores in zip(class_indices, precisions, scores, strict=True):
        ap50 = 100 * float(precision.mean())
        summaries[names[index]] = CurveSummary(
            ap50, *_find_threshold_range(precision, class_scores)
        )
    return summaries


def match_defects(labels: Floats, detections: Floats) -> NDArray[np.bool_]:
    """Labels x detections: whether the two boxes mark the same defect, whatever their classes."""
    ious = box_iou(torch.from_numpy(labels[:, :4]), torch.from_numpy(detections[:, :4]))
    return np.asarray(ious >= DEFECT_MATCH_IOU)


def _find_threshold_range(precision: Floats, scores: Floats) -> tuple[float, float]:
    recall = np.linspace(0, 1, len(precision))
    f1 = 2 * precision * recall / (precision + recall + 1e-9)
    if not f1.any():
        return FALLBACK_THRESHOLD, FALLBACK_THRESHOLD
    near_best_scores = scores[f1 >= MIN_F1_FRACTION * f1.max()]
    return float(near_best_scores.min()), float(near_best_scores.max())


def _build_coco(rows_by_image: Sequence[Floats], class_indices: list[int]) -> COCO:
    annotations = [(image_id, row) for image_id, rows in enumerate(rows_by_image) for row in rows]
    dataset: Any = {
        "images": [{"id": image_id} for image_id in range(len(rows_by_image))],
        "categories": [{"id": index} for index in class_indices],
        "annotations": [
            {
                "id": annotation_id,
                "image_id": image_id,
                "category_id": int(row[4]),
                "bbox": [*row[:2].tolist(), *get_sizes(row).tolist()],
                "area": float(get_sizes(row).prod()),
                "iscrowd": 0,
                "score": float(row[-1]),
            }
            for annotation_id, (image_id, row) in enumerate(annotations, start=1)
        ],
    }
    coco = COCO()
    coco.dataset = dataset
    coco.createIndex()
    return coco

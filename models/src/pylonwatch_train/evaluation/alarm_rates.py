"""Sets of images that should, or should not, raise an alarm."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.evaluation.binary import DetectorCli
from pylonwatch_train.labels import (
    Floats,
    Image,
    estimate_thickness,
    filter_defects,
    filter_strings,
    get_sizes,
)

# In string thicknesses.
MIN_SEGMENT_LENGTH, DEFECT_MARGIN, SIDE_MARGIN = 1.0, 0.1, 0.5


class DetectionSets(NamedTuple):
    """The detections of `pylonwatch` on each image of each set."""

    images: list[Floats]
    defective_images: list[Floats]
    healthy_images: list[Floats]
    healthy_crops: list[Floats]


def detect_sets(
    detector: DetectorCli,
    images: Sequence[LabelledImage],
    confidence: float | None,
    flipped: bool = False,
) -> DetectionSets:
    """With `flipped`, each crop is evaluated in all four of its flips."""
    detections = detector.detect([image.path for image in images], confidence)
    results = list(zip(images, detections, strict=True))
    defective = {image for image in images if len(filter_defects(image.labels))}
    crops = [
        crop for image in images if image in defective for crop in extract_healthy_crops(image)
    ]
    if flipped:
        crops = [
            crop[::row_step, ::column_step]
            for crop in crops
            for row_step in (1, -1)
            for column_step in (1, -1)
        ]
    return DetectionSets(
        detections,
        [rows for image, rows in results if image in defective],
        [rows for image, rows in results if image not in defective],
        detector.detect_pixels(crops, confidence),
    )


def _to_pixel_slice(start: float, end: float) -> slice:
    return slice(max(0, round(start)), max(0, round(end)))


def extract_healthy_crops(image: LabelledImage) -> Iterator[Image]:
    """Every segment of a string that has no labelled defect, with some of its background."""
    defects = filter_defects(image.labels)
    for string in filter_strings(image.labels):
        thickness = estimate_thickness(string)
        long_axis = int(get_sizes(string).argmax())
        short_axis = 1 - long_axis
        side_start = string[short_axis] - SIDE_MARGIN * thickness
        side_end = string[short_axis + 2] + SIDE_MARGIN * thickness
        is_near = (defects[:, short_axis + 2] > side_start) & (defects[:, short_axis] < side_end)
        defect_spans = defects[is_near][:, [long_axis, long_axis + 2]]
        excluded_spans = defect_spans + np.array([-1, 1]) * DEFECT_MARGIN * thickness
        start, string_end = string[long_axis], string[long_axis + 2]
        spans = sorted([*excluded_spans.tolist(), [string_end, string_end]])
        for excluded_start, excluded_end in spans:
            end = min(excluded_start, string_end)
            if end - start >= MIN_SEGMENT_LENGTH * thickness:
                slices = {
                    long_axis: _to_pixel_slice(start, end),
                    short_axis: _to_pixel_slice(side_start, side_end),
                }
                yield image.image[slices[1], slices[0]]
            start = max(start, excluded_end)

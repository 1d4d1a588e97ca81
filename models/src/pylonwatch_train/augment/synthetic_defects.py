"""Synthesise missing discs on real strings, since only the glass data sets contain real ones."""

from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from pylonwatch_train.augment.copy_paste import overlaps_labels
from pylonwatch_train.data.axis import Axis
from pylonwatch_train.labels import CLASSES, Floats, Image, Sample

MISSING = CLASSES.index("missing")
# In radii.
CAP_RADIUS_RANGE = (0.25, 0.4)
# The minimum ratio of a string's contrast with the background on a disc to that between discs.
MIN_GAP_CONTRAST_RATIO = 2.0


def remove_disc(sample: Sample, axis: Axis, rng: Generator) -> Sample:
    """Cover one shell with the background beside it, and leave its cap.

    Returns `sample` unchanged if no gap is visible, or the new box is out of bounds or on a label.
    """
    pitch = float(np.hypot(*axis.pitch)) / axis.radius
    gap_offset = _find_gap(sample.image, axis, pitch)
    if gap_offset is None:
        return sample
    along, across = _get_axis_coordinates(sample.image, axis)
    axial_distance = np.abs(along - gap_offset - pitch / 2)
    cap_radius = rng.uniform(*CAP_RADIUS_RANGE)
    radial_distance = np.abs(across)
    source_distance = np.where(
        radial_distance < cap_radius, radial_distance, radial_distance + 1.4 - cap_radius
    )
    points = _to_image_coordinates(axis, along, np.copysign(source_distance, across))
    filled = cv2.remap(sample.image, *points, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    edge_distance = np.minimum(pitch / 2 - axial_distance, (1.5 - radial_distance) / 3)
    opacity = _to_opacity(edge_distance * axis.radius / 2)
    image = cast(Image, cv2.blendLinear(filled, sample.image, opacity, 1 - opacity))
    label_mask = (axial_distance / (0.75 * pitch)) ** 4 + (across / 0.9) ** 4 < 1
    return _add_label(sample, image, label_mask)


def _find_gap(image: Image, axis: Axis, pitch: float) -> float | None:
    """The offset at which the background is visible between two discs, in radii along the axis."""
    offsets = np.linspace(-pitch, 0, 12, endpoint=False)
    across = np.array([-1.35, -0.8, -0.65, 0.65, 0.8, 1.35])[:, None]
    points = _to_image_coordinates(axis, np.concatenate([offsets, offsets + pitch]), across)
    rows = cv2.remap(image, *points, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    background = np.median(rows[[0, 0, 5, 5]], axis=1, keepdims=True)
    contrast = np.abs(rows[1:5] - background).mean(axis=(0, 2)).reshape(2, -1)
    gap_index = int(contrast.max(axis=0).argmin())
    is_visible = contrast.max(axis=1).min() > MIN_GAP_CONTRAST_RATIO * (
        contrast[:, gap_index].max() + 2
    )
    return float(offsets[gap_index]) if is_visible else None


def _get_axis_coordinates(image: Image, axis: Axis) -> tuple[Floats, Floats]:
    """Each pixel's offset along and across the axis, in radii."""
    cos, sin = axis.pitch / np.hypot(*axis.pitch) / axis.radius
    x = np.arange(image.shape[1]) - axis.centre[0]
    y = np.arange(image.shape[0])[:, None] - axis.centre[1]
    return (x * cos + y * sin).astype(np.float32), (y * cos - x * sin).astype(np.float32)


def _to_image_coordinates(axis: Axis, along: Floats, across: Floats) -> tuple[Floats, Floats]:
    """The inverse of `_get_axis_coordinates`."""
    cos, sin = axis.pitch / np.hypot(*axis.pitch) * axis.radius
    x = axis.centre[0] + along * cos - across * sin
    y = axis.centre[1] + along * sin + across * cos
    return x.astype(np.float32), y.astype(np.float32)


def _to_opacity(edge_distance_pixels: Floats) -> Floats:
    return (edge_distance_pixels + 0.5).clip(0, 1).astype(np.float32)


def _add_label(sample: Sample, image: Image, mask: np.ndarray) -> Sample:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    box = np.array([x, y, x + width, y + height], np.float32)
    is_in_bounds = width and (box[:2] > 0).all() and (box[2:] < mask.shape[::-1]).all()
    if not is_in_bounds or overlaps_labels(box, sample.labels):
        return sample
    labels = np.vstack([sample.labels, [*box, MISSING]], dtype=np.float32)
    return sample._replace(image=image, labels=labels)

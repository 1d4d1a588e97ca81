"""Blend a patch of one string into another."""

import cv2
import numpy as np

from pylonwatch_train.labels import Floats, Sample

# The ratio of a patch's side to its defect's. The margin is blended into the target.
PATCH_MARGIN = 1.5
COLOUR_MATCH_FRACTION = 0.8


def paste_patch(target: Sample, patch: Sample, centre: Floats) -> Sample:
    """Return `target` with `patch` at `centre`; unchanged if out of bounds or over a label."""
    height, width = patch.image.shape[:2]
    x, y = (int(value) for value in centre - (width / 2, height / 2))
    corners = np.array([x, y, x + width, y + height], np.float32)
    region = target.image[max(y, 0) : y + height, max(x, 0) : x + width]
    if (
        min(x, y) < 0
        or region.shape != patch.image.shape
        or overlaps_labels(corners, target.labels)
    ):
        return target

    normalised_x = np.linspace(-1, 1, width)
    normalised_y = np.linspace(-1, 1, height)[:, None]
    radius = np.cbrt(np.abs(normalised_x) ** 3 + np.abs(normalised_y) ** 3)
    opacity = ((1 - radius) / (1 - 1 / PATCH_MARGIN)).clip(0, 1).astype(np.float32)
    border_mask = (opacity < 0.5).astype(np.uint8)
    tint = (
        np.subtract(cv2.mean(region, border_mask), cv2.mean(patch.image, border_mask))[:3]
        * COLOUR_MATCH_FRACTION
    )
    # Bare porcelain is white whatever the glaze, so bright pixels keep their colour.
    tint_weight = 1 - (patch.image.min(axis=2, keepdims=True) / 255) ** 2
    tinted = (patch.image + tint * tint_weight).clip(0, 255).astype(np.uint8)

    image = target.image.copy()
    blended = cv2.blendLinear(tinted, region, opacity, 1 - opacity)
    image[y : y + height, x : x + width] = blended
    shifted_labels = patch.labels + np.array([x, y, x, y, 0], np.float32)
    return target._replace(image=image, labels=np.concatenate([target.labels, shifted_labels]))


def overlaps_labels(corners: Floats, labels: Floats) -> bool:
    top_left = np.maximum(labels[:, :2], corners[:2])
    bottom_right = np.minimum(labels[:, 2:4], corners[2:])
    is_overlapping = (bottom_right - top_left > 0).all(axis=1)
    return bool(is_overlapping.any())

"""Crop a scaled and rotated window from an image, and transform its boxes to match."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator

from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.labels import (
    IGNORED,
    INSULATOR,
    Floats,
    Image,
    Sample,
    get_centres,
    get_sizes,
)

PADDING_GREY = (114, 114, 114)
# The fraction of a box's area that must be in the window for it to remain a label.
MIN_VISIBLE_STRING_FRACTION, MIN_VISIBLE_DEFECT_FRACTION = 0.25, 0.55
# A less visible box becomes an ignored region above this fraction, and is dropped otherwise.
MIN_VISIBLE_IGNORED_FRACTION = 0.05
MIN_BOX_SIDE = 2
# Objects seldom fill their box's corners, so a rotated box is fitted to a rounded outline.
# An ellipse's exponent is 2 and a rectangle's is 1.
OUTLINE_EXPONENT = 1.7
# In pixels: the standard deviation of `elastic_deform`'s displacement, and its knot spacing.
ELASTIC_SIGMA, ELASTIC_KNOT_SPACING = 2.0, 48


@dataclass(frozen=True)
class AffineCrop:
    """A window of `size` (width, height) that is centred on the source image's point `centre`."""

    centre: Floats
    size: tuple[int, int]
    scale: float
    degrees: float = 0.0
    mirrored: bool = False
    stretch: float = 1.0
    shear: float = 0.0
    aliased: bool = False
    """Use nearest-neighbour sampling, which aliases as the full-frame pass does on large frames."""

    def get_matrix(self) -> Floats:
        """The affine map from image to window, with pixel corners at integer coordinates."""
        radians = np.radians(self.degrees)
        cos, sin = np.cos(radians), np.sin(radians)
        rotation = np.array([[cos, -sin], [sin, cos]])
        shear = np.array([[1, self.shear], [self.shear, 1]])
        stretch = np.diag([-self.stretch if self.mirrored else self.stretch, 1 / self.stretch])
        linear = self.scale * rotation @ shear @ stretch
        translation = np.array(self.size) / 2 - linear @ self.centre
        return np.column_stack([linear, translation]).astype(np.float32)


def build_letterbox(image: LabelledImage, size: tuple[int, int]) -> AffineCrop:
    """The centred letterbox that `pylonwatch` uses."""
    scale = float((np.array(size) / image.size).min())
    return AffineCrop(image.size / 2, size, scale)


def warp_affine(image: LabelledImage, window: AffineCrop, labels: Floats | None = None) -> Sample:
    """The window's pixels, with `labels` (by default all the image's) in its coordinates."""
    labels = image.labels if labels is None else labels
    source = image.image if window.aliased else image.get_pyramid_level(window.scale)
    matrix = window.get_matrix()
    linear = matrix[:, :2] * image.size / source.shape[1::-1]
    # OpenCV puts pixel centres, not corners, at integer coordinates.
    translation = matrix[:, 2] + linear.sum(axis=1) / 2 - 0.5
    opencv_matrix = np.column_stack([linear, translation])
    interpolation = cv2.INTER_NEAREST if window.aliased else cv2.INTER_LINEAR
    pixels = cv2.warpAffine(
        source, opencv_matrix, window.size, flags=interpolation, borderValue=PADDING_GREY
    )
    labels = clip_boxes(transform_boxes(labels, matrix), window.size)
    return Sample(cast(Image, pixels), labels, image.unlabelled_classes)


def transform_boxes(labels: Floats, matrix: Floats) -> Floats:
    box_centres = get_centres(labels) @ matrix[:, :2].T + matrix[:, 2]
    half_extents = np.abs(matrix[:, :2]) * get_sizes(labels)[:, None] / 2
    half_sizes = np.linalg.norm(half_extents, OUTLINE_EXPONENT, axis=2)
    return np.column_stack(
        [box_centres - half_sizes, box_centres + half_sizes, labels[:, 4]]
    ).astype(np.float32)


def clip_boxes(labels: Floats, size: tuple[int, int]) -> Floats:
    """Clip boxes to the window. A barely visible box is ignored, not treated as background."""
    clipped = labels.copy()
    clipped[:, :4] = labels[:, :4].clip(0, size * 2)
    visible_fraction = get_sizes(clipped).prod(axis=1) / get_sizes(labels).prod(axis=1)
    is_string = labels[:, 4] == INSULATOR
    min_fraction = np.where(is_string, MIN_VISIBLE_STRING_FRACTION, MIN_VISIBLE_DEFECT_FRACTION)
    is_too_small = get_sizes(clipped).min(axis=1) < MIN_BOX_SIDE
    clipped[(visible_fraction < min_fraction) | is_too_small, 4] = IGNORED
    return np.compress(visible_fraction > MIN_VISIBLE_IGNORED_FRACTION, clipped, axis=0)


def elastic_deform(sample: Sample, rng: Generator) -> Sample:
    """Apply a smooth random displacement field, which varies the outline of each defect."""
    height, width = sample.image.shape[:2]
    knot_shape = (2 + height // ELASTIC_KNOT_SPACING, 2 + width // ELASTIC_KNOT_SPACING, 2)
    knots = rng.normal(0, ELASTIC_SIGMA, knot_shape)
    field = cv2.resize(knots.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    x = field[..., 0] + np.arange(width, dtype=np.float32)
    y = field[..., 1] + np.arange(height, dtype=np.float32)[:, None]
    image = cv2.remap(sample.image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    labels = sample.labels.copy()
    for row in labels:
        left, top, right, bottom = row[:4].astype(int).clip(0, (width - 1, height - 1) * 2)
        box_field = field[top : bottom + 1, left : right + 1]
        edges = box_field[:, 0, 0], box_field[0, :, 1], box_field[:, -1, 0], box_field[-1, :, 1]
        row[:4] -= [edge.mean() for edge in edges]
    return sample._replace(image=cast(Image, image), labels=labels)

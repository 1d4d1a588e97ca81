"""Draw training windows at the scale of the full-frame pass."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pylonwatch_train.augment.geometry import AffineCrop, build_letterbox, warp_affine
from pylonwatch_train.augment.mosaic import build_mosaic
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.labels import (
    IGNORED,
    INSULATOR,
    Floats,
    Sample,
    estimate_thickness,
    filter_strings,
    get_sizes,
)

NEAR_ZOOM_RANGE, FAR_ZOOM_RANGE = (0.7, 1.9), (0.25, 0.8)
MOSAIC_PROBABILITY = 0.25
BACKGROUND_PROBABILITY = 0.04
ALIASING_PROBABILITY = 0.5
# In input pixels: downscaling stops when an image's median string has this thickness.
MIN_STRING_THICKNESS = 3
# In input pixels. A smaller defect is left to the tiled pass.
MIN_DEFECT_SIDE = 9
# Only a box this elongated gives its string's direction, and so stays tight under any rotation.
MIN_ELONGATED_ASPECT = 3.5


class FrameSampler:
    def __init__(
        self, data_sets: Sequence[DataSet], input_size: tuple[int, int], rng: Generator
    ) -> None:
        self._images = [image for data_set in data_sets for image in data_set.training]
        weights = [
            data_set.sampling_weight * len(data_set.training) ** -1.0
            for data_set in data_sets
            for _ in data_set.training
        ]
        self._probabilities = np.array(weights) / sum(weights)
        self._input_size = input_size
        self._rng = rng

    def draw(self, size: tuple[int, int]) -> Sample:
        random_value = self._rng.random()
        if random_value < MOSAIC_PROBABILITY:
            # Real data sets contain few strings that are small in the frame.
            return build_mosaic(
                lambda cell_size: self._draw_window(cell_size, FAR_ZOOM_RANGE),
                size,
                (2, 2),
                self._rng,
            )
        if random_value < MOSAIC_PROBABILITY + BACKGROUND_PROBABILITY:
            return self._draw_background(size)
        return self._draw_window(size, NEAR_ZOOM_RANGE)

    def _draw_image(self) -> LabelledImage:
        return self._images[self._rng.choice(len(self._images), p=self._probabilities)]

    def _draw_window(self, size: tuple[int, int], zoom_range: tuple[float, float]) -> Sample:
        rng = self._rng
        image = self._draw_image()
        zoom = np.exp(rng.uniform(*np.log(zoom_range)))
        scale = build_letterbox(image, self._input_size).scale * zoom
        strings = filter_strings(image.labels)
        if len(strings):
            median_thickness = np.median([estimate_thickness(row) for row in strings])
            scale = max(scale, MIN_STRING_THICKNESS / median_thickness)
        max_offset = np.abs(image.size - np.array(size) / scale) / 2 + 0.08 * image.size
        window = AffineCrop(
            image.size / 2 + max_offset * rng.triangular(-1, 0, 1, 2),
            size,
            scale,
            self._draw_rotation_degrees(strings),
            mirrored=rng.random() < 0.5,
            stretch=np.exp(rng.uniform(-0.1, 0.1)),
            aliased=scale < 0.5 and rng.random() < ALIASING_PROBABILITY,
        )
        sample = warp_affine(image, window)
        is_unresolved = get_sizes(sample.labels).mean(axis=1) < MIN_DEFECT_SIDE
        sample.labels[is_unresolved & (sample.labels[:, 4] > INSULATOR), 4] = IGNORED
        return sample

    def _draw_rotation_degrees(self, strings: Floats) -> float:
        extents = get_sizes(strings)
        is_elongated = (extents.max(axis=1) > MIN_ELONGATED_ASPECT * extents.min(axis=1)).all()
        if is_elongated and self._rng.random() < 0.3:
            return self._rng.uniform(0, 360)
        return float(self._rng.choice([0, 90, 180, 270], p=[0.6, 0.12, 0.16, 0.12]))

    def _draw_background(self, size: tuple[int, int]) -> Sample:
        """The widest border strip of an image that contains no label, scaled to fill the window."""
        image = self._draw_image()
        boxes = image.labels
        if not len(boxes):
            return warp_affine(image, build_letterbox(image, size))
        top_left_margins = boxes[:, :2].min(axis=0)
        bottom_right_margins = image.size - boxes[:, 2:4].max(axis=0)
        margins = np.concatenate([top_left_margins, bottom_right_margins])
        side = int(margins.argmax())
        axis = side % 2
        extent = image.size
        extent[axis] = max(margins[side], extent[axis] / 4)
        centre = image.size / 2
        centre[axis] = extent[axis] / 2 if side < 2 else image.size[axis] - extent[axis] / 2
        scale = float((np.array(size) / extent).max())
        return warp_affine(image, AffineCrop(centre, size, scale))

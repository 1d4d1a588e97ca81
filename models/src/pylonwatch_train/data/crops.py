"""Draw training crops at the scales of the tiled pass, labelled with their defects."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pylonwatch_train.augment.copy_paste import PATCH_MARGIN, paste_patch
from pylonwatch_train.augment.geometry import AffineCrop, elastic_deform, warp_affine
from pylonwatch_train.augment.photometric import simulate_distance
from pylonwatch_train.augment.synthetic_defects import remove_disc
from pylonwatch_train.data.axis import Axis, find_axis
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.data.tile_scale import MAX_SCALE, TileScale
from pylonwatch_train.labels import (
    INSULATOR,
    Floats,
    Sample,
    estimate_thickness,
    filter_defects,
    filter_strings,
    get_centres,
    get_sizes,
)

HARD_NEGATIVE_PROBABILITY = 0.1
BACKGROUND_PROBABILITY = 0.1
# Of the remaining crops. It falls in proportion for a data set with under `FULL_DEFECT_COUNT`.
DEFECT_PROBABILITY, FULL_DEFECT_COUNT = 0.55, 60
# Of the crops that are centred on a string.
DISC_REMOVAL_PROBABILITY, PASTE_PROBABILITY = 0.15, 0.15
ELASTIC_PROBABILITY = 0.3
DISTANCE_PROBABILITY = 0.3
FREE_ROTATION_PROBABILITY = 0.2
# Factors on the coarse and fine scales, which bound the sampled scale.
MIN_COARSE_FACTOR, MIN_FINE_FACTOR, MAX_FINE_FACTOR = 0.75, 0.5, 1.3
# The window's side where no string gives a scale, as a fraction of the image's longer side.
BACKGROUND_WINDOW_FRACTIONS = (0.15, 1.1)
# A crop shows its target defect at this many pixels or more, and within this fraction of a tile.
MIN_DEFECT_SIDE, MAX_DEFECT_FRACTION = 14, 0.8
# In source pixels. On a thinner string, a defect is not resolved.
MIN_STRING_THICKNESS = 18
# `simulate_distance` leaves each defect at least this many pixels.
MIN_DEGRADED_DEFECT_SIDE = 16
MIN_DEGRADED_SCALE = 0.25

Target = tuple[LabelledImage, Floats]
"""An image, and a label row that marks a region of it."""


def filter_inspectable(labels: Floats) -> Floats:
    """The labels, without the strings that are too thin to show a defect."""
    is_kept = [
        row[4] != INSULATOR or estimate_thickness(row) >= MIN_STRING_THICKNESS for row in labels
    ]
    return np.compress(is_kept, labels, axis=0)


class _TargetPool:
    """Labelled objects, weighted so that no crowded image or frequent class dominates."""

    def __init__(self, groups: Sequence[tuple[LabelledImage, Floats]]) -> None:
        self.targets = [(image, row) for image, rows in groups for row in rows]
        class_counts = Counter(row[4] for _, row in self.targets)
        weights = [(len(rows) * class_counts[row[4]]) ** -0.5 for _, rows in groups for row in rows]
        self._cumulative_weights = np.cumsum(weights)

    def draw(self, rng: Generator) -> Target:
        position = rng.random() * self._cumulative_weights[-1]
        return self.targets[int(self._cumulative_weights.searchsorted(position))]


class _DataSetPools:
    def __init__(self, images: Sequence[LabelledImage]) -> None:
        self.images = images
        self.defects = _TargetPool([(image, filter_defects(image.labels)) for image in images])
        self.strings = _TargetPool(
            [(image, filter_inspectable(filter_strings(image.labels))) for image in images]
        )
        defect_fraction = min(1, len(self.defects.targets) / FULL_DEFECT_COUNT)
        self.defect_probability = DEFECT_PROBABILITY * defect_fraction


class CropSampler:
    def __init__(
        self,
        data_sets: Sequence[DataSet],
        tile_scale: TileScale,
        rng: Generator,
        hard_negatives: Sequence[Target] = (),
    ) -> None:
        data_sets = [data_set for data_set in data_sets if data_set.training]
        self._pools = [_DataSetPools(data_set.training) for data_set in data_sets]
        sampling_weights = np.array([data_set.sampling_weight for data_set in data_sets])
        self._probabilities = sampling_weights / sampling_weights.sum()
        self._hard_negatives = hard_negatives
        self._axes: dict[tuple[LabelledImage, bytes], Axis | None] = {}
        self._tile_scale = tile_scale
        self._rng = rng

    def draw(self, size: tuple[int, int]) -> Sample:
        rng = self._rng
        sample = self._draw_undistorted(size)
        if rng.random() < ELASTIC_PROBABILITY:
            sample = elastic_deform(sample, rng)
        if rng.random() < DISTANCE_PROBABILITY:
            smallest_side = (
                get_sizes(filter_defects(sample.labels)).mean(axis=1).min(initial=np.inf)
            )
            scale = max(
                rng.uniform(MIN_DEGRADED_SCALE, 0.6), MIN_DEGRADED_DEFECT_SIDE / smallest_side
            )
            if scale < 1:
                sample = sample._replace(image=simulate_distance(sample.image, scale, rng))
        return sample

    def draw_search_window(self, size: tuple[int, int]) -> tuple[LabelledImage, AffineCrop]:
        """A window on a string or the background, without regard to the labelled defects."""
        pools = self._draw_pools()
        if not pools.strings.targets or self._rng.random() < 2 * BACKGROUND_PROBABILITY:
            return self._draw_background_window(pools, size)
        image, string = pools.strings.draw(self._rng)
        scale = self._draw_scale(image, string)
        return image, self._draw_window(self._draw_diagonal_point(string), size, scale)

    def _draw_undistorted(self, size: tuple[int, int]) -> Sample:
        rng = self._rng
        pools = self._draw_pools()
        if self._hard_negatives and rng.random() < HARD_NEGATIVE_PROBABILITY:
            target = self._hard_negatives[int(rng.integers(len(self._hard_negatives)))]
            return self._draw_defect_crop(target, size)
        if rng.random() >= BACKGROUND_PROBABILITY:
            if rng.random() < pools.defect_probability:
                return self._draw_defect_crop(pools.defects.draw(rng), size)
            if pools.strings.targets:
                return self._draw_string_crop(pools, size)
        return _crop_defects(*self._draw_background_window(pools, size))

    def _draw_pools(self) -> _DataSetPools:
        return self._pools[self._rng.choice(len(self._pools), p=self._probabilities)]

    def _draw_background_window(
        self, pools: _DataSetPools, size: tuple[int, int]
    ) -> tuple[LabelledImage, AffineCrop]:
        image = pools.images[int(self._rng.integers(len(pools.images)))]
        point = self._rng.triangular(0, 0.5, 1, 2) * image.size
        return image, self._draw_window(point, size, self._draw_scale(image, None))

    def _draw_defect_crop(self, target: Target, size: tuple[int, int]) -> Sample:
        image, defect = target
        scale = self._draw_scale(image, image.find_string(defect))
        min_scale = min(MIN_DEFECT_SIDE / get_sizes(defect).mean(), MAX_SCALE)
        max_scale = MAX_DEFECT_FRACTION * min(size) / get_sizes(defect).max()
        scale = min(max(scale, min_scale), max_scale)
        return _crop_defects(image, self._draw_window(get_centres(defect), size, scale))

    def _draw_string_crop(self, pools: _DataSetPools, size: tuple[int, int]) -> Sample:
        rng = self._rng
        image, string = pools.strings.draw(rng)
        scale = self._draw_scale(image, string)
        if rng.random() < DISC_REMOVAL_PROBABILITY and (axis := self._get_axis(image, string)):
            pitch_count = rng.uniform(-axis.half_length, axis.half_length)
            window = self._draw_window(axis.centre + pitch_count * axis.pitch, size, scale)
            sample = _crop_defects(image, window)
            return remove_disc(sample, axis.apply_affine(window.get_matrix(), pitch_count), rng)
        if rng.random() < PASTE_PROBABILITY and pools.defects.targets:
            point = self._draw_axis_point(string)
            window = self._draw_window(point, size, scale)
            sample = _crop_defects(image, window)
            patch = self._draw_patch(pools, estimate_thickness(string) * scale, min(size))
            return (
                paste_patch(sample, patch, window.get_matrix() @ np.append(point, 1))
                if patch
                else sample
            )
        window = self._draw_window(self._draw_diagonal_point(string), size, scale)
        return _crop_defects(image, window)

    def _get_axis(self, image: LabelledImage, string: Floats) -> Axis | None:
        key = (image, string.tobytes())
        if key not in self._axes:
            self._axes[key] = find_axis(image, string)
        return self._axes[key]

    def _draw_scale(self, image: LabelledImage, string: Floats | None) -> float:
        """Log-uniform over the scales at which the tiled pass can show `string`."""
        if string is None:
            bounds = (
                self._tile_scale.side / image.size.max() / np.array(BACKGROUND_WINDOW_FRACTIONS)
            )
        else:
            scales = self._tile_scale.get_scales(string)
            min_scale = min(MIN_COARSE_FACTOR * scales[0], MIN_FINE_FACTOR * scales[-1])
            bounds = np.array([min_scale, MAX_FINE_FACTOR * scales[-1]])
        return float(np.exp(self._rng.uniform(*np.log(np.sort(bounds)))))

    def _draw_window(self, point: Floats, size: tuple[int, int], scale: float) -> AffineCrop:
        """A random window that contains `point`, offset from its centre."""
        rng = self._rng
        # Boxes stay exact only under quarter turns; other angles give loose labels.
        is_free_rotation = rng.random() < FREE_ROTATION_PROBABILITY
        tilt_degrees = rng.uniform(0, 90) if is_free_rotation else rng.normal(0, 4)
        return AffineCrop(
            point + rng.uniform(-0.3, 0.3, 2) * min(size) / scale,
            size,
            scale,
            degrees=90.0 * rng.integers(4) + tilt_degrees,
            mirrored=rng.random() < 0.5,
            stretch=np.exp(rng.uniform(-0.18, 0.18)),
            shear=rng.triangular(-0.08, 0, 0.08),
        )

    def _draw_diagonal_point(self, string: Floats) -> Floats:
        """A point on one of the box's diagonals, since a slanted string follows one of them."""
        offset: Floats = self._rng.uniform(-0.45, 0.45) * self._rng.choice([-1, 1], 2)
        return get_centres(string) + get_sizes(string) * offset

    def _draw_axis_point(self, string: Floats) -> Floats:
        """A point that is on the string: the squarer its box, the nearer the centre."""
        extent = get_sizes(string)
        max_offset: Floats = np.clip(extent / extent.min() / 8 - 0.1, 0.08, 0.4)
        return get_centres(string) + extent * self._rng.uniform(-max_offset, max_offset)

    def _draw_patch(self, pools: _DataSetPools, thickness: float, max_side: int) -> Sample | None:
        """A defect for a string of `thickness`, or a healthy patch, so seams are uninformative."""
        rng = self._rng
        image, defect = pools.defects.draw(rng)
        string = image.find_string(defect)
        if string is None:
            return None
        centre = self._draw_axis_point(string) if rng.random() < 0.4 else get_centres(defect)
        scale = thickness / estimate_thickness(string) * rng.uniform(0.7, 1.2)
        quarter_turns = int(rng.integers(4))
        width, height = (
            np.roll(get_sizes(defect) * scale * PATCH_MARGIN, quarter_turns).astype(int) + 4
        )
        if max(width, height) > max_side / 2:
            return None
        window = AffineCrop(
            centre, (width, height), scale, 90.0 * quarter_turns, rng.random() < 0.5
        )
        return _crop_defects(image, window)


def _crop_defects(image: LabelledImage, window: AffineCrop) -> Sample:
    sample = warp_affine(image, window, filter_defects(image.labels))
    return sample._replace(unlabelled_classes=sample.unlabelled_classes | {INSULATOR})

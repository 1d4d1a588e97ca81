"""Find a string's axis, pitch and radius from the periodicity of its discs."""

from typing import NamedTuple

import cv2
import numpy as np

from pylonwatch_train.augment.geometry import AffineCrop, warp_affine
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.labels import Floats, Image, estimate_thickness, get_centres, get_sizes

# In pixels of the rescaled crop, in which the string's box is `CROP_THICKNESS` thick.
CROP_THICKNESS = 48
MIN_PITCH, MAX_PITCH = 5, 40
# As a fraction of the autocorrelation at zero shift.
MIN_PERIODICITY = 0.26
# A pixel row is on the string if its autocorrelation exceeds this fraction of the highest row's.
MIN_ROW_CORRELATION_FRACTION = 0.15


class Axis(NamedTuple):
    centre: Floats
    pitch: Floats
    """The vector from one disc to the next."""
    radius: float
    half_length: float
    """In pitches: a lower bound on the string's extent on each side of `centre`."""

    def apply_affine(self, matrix: Floats, pitch_count: float) -> "Axis":
        """Move `centre` by `pitch_count` pitches, then transform the axis by `matrix`."""
        centre = matrix @ np.append(self.centre + pitch_count * self.pitch, 1)
        linear = matrix[:, :2]
        scale = float(np.sqrt(abs(np.linalg.det(linear))))
        return Axis(centre, linear @ self.pitch, self.radius * scale, self.half_length)


def find_axis(image: LabelledImage, string: Floats) -> Axis | None:
    """None if the discs are not clearly periodic."""
    scale = CROP_THICKNESS / estimate_thickness(string)
    width, height = (get_sizes(string) * scale).astype(int)
    box_crop = warp_affine(image, AffineCrop(get_centres(string), (width, height), scale)).image
    period = _find_period(_apply_band_pass(box_crop))
    if period is None:
        return None

    pitch = float(np.hypot(*period))
    direction = np.abs(period) / pitch
    lengths_to_edges = np.array([width, height]) / (direction + 1e-3)
    length = 0.7 * float(lengths_to_edges.min())
    if length < 2 * pitch:
        return None

    degrees = -float(np.degrees(np.arctan2(period[1], period[0])))
    aligned_window = AffineCrop(
        get_centres(string), (int(length), 2 * CROP_THICKNESS), scale, degrees
    )
    aligned_crop = warp_affine(image, aligned_window).image
    rows = _find_periodic_rows(_apply_band_pass(aligned_crop), round(pitch))
    if len(rows) < CROP_THICKNESS / 4 or rows[0] == 0 or rows[-1] == 2 * CROP_THICKNESS - 1:
        return None

    normal = np.array([-period[1], period[0]]) / pitch
    lateral_offset = (rows[0] + rows[-1] + 1) / 2 - CROP_THICKNESS
    centre = get_centres(string) + normal * lateral_offset / scale
    radius = float(rows[-1] + 1 - rows[0]) / 2
    return Axis(centre, period / scale, radius / scale, length / pitch / 2)


def _apply_band_pass(image: Image) -> Floats:
    pixels = image.astype(np.float32)
    return np.subtract(cv2.GaussianBlur(pixels, (0, 0), 1), cv2.GaussianBlur(pixels, (0, 0), 4))


def _find_period(filtered: Floats) -> Floats | None:
    """The shift that maximises the autocorrelation less the autocorrelation at half the shift."""
    shape = tuple(side + MAX_PITCH for side in filtered.shape[:2])
    spectrum = np.fft.rfft2(filtered, shape, axes=(0, 1))
    power = np.square(np.abs(spectrum)).sum(axis=2)
    autocorrelation = np.fft.irfft2(power, shape)
    y, x = np.mgrid[:MAX_PITCH, -MAX_PITCH:MAX_PITCH]
    at_half_shift = autocorrelation[y // 2, x // 2].clip(min=0)
    is_long_enough = np.hypot(x, y) >= MIN_PITCH
    periodicity = (autocorrelation[y, x] - at_half_shift) * is_long_enough
    best_index = periodicity.argmax()
    if periodicity.flat[best_index] <= MIN_PERIODICITY * autocorrelation[0, 0]:
        return None
    return np.array([x.flat[best_index], y.flat[best_index]], np.float32)


def _find_periodic_rows(filtered: Floats, pitch: int) -> list[int]:
    filtered = filtered - filtered.mean(axis=1, keepdims=True)
    autocorrelation = (filtered[:, pitch:] * filtered[:, :-pitch]).sum(axis=(1, 2))
    is_periodic = autocorrelation > MIN_ROW_CORRELATION_FRACTION * autocorrelation.max()
    return [int(row) for row in np.flatnonzero(is_periodic)]

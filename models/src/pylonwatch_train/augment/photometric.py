"""Colour, weather and camera augmentations. None of them changes a box."""

from collections.abc import Callable
from typing import cast

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.random import Generator

from pylonwatch_train.labels import Image

LEVELS = np.linspace(0, 1, 256)[:, None]
GREY_AXIS = np.full(3, 3**-0.5)
LUMA = np.array([[0.299, 0.587, 0.114]] * 3)


def jitter_colour(image: MatLike, rng: Generator) -> MatLike:
    """Rotate the hue, sometimes by any angle, since glazes and glass can have any colour."""
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.25 else rng.normal(0, 0.15)
    hue_matrix = cv2.Rodrigues(GREY_AXIS * angle)[0]
    saturation = rng.uniform(0, 0.5) if rng.random() < 0.12 else rng.uniform(0.6, 1.4)
    saturation_matrix = saturation * np.eye(3) + (1 - saturation) * LUMA
    return cv2.transform(image, saturation_matrix @ hue_matrix)


def adjust_exposure(image: MatLike, rng: Generator) -> MatLike:
    gain = np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.035, 3))
    gamma = np.exp(rng.normal(0, 0.25))
    curve = gain * LEVELS**gamma + rng.normal(0, 0.03)
    lookup_table = (255 * curve.clip(0, 1)).astype(np.uint8)
    return cv2.LUT(image, lookup_table[None])


def add_fog(image: MatLike, rng: Generator) -> MatLike:
    density = rng.uniform(0.1, 0.5)
    return cv2.convertScaleAbs(image, alpha=1 - density, beta=density * rng.uniform(160, 240))


def add_rain(image: MatLike, rng: Generator) -> MatLike:
    streak_vector = rng.uniform(6, 18) * np.array([rng.normal(0, 0.3), 1])
    return _add_streaks(image, rng, streak_vector, width=1)


def add_snow(image: MatLike, rng: Generator) -> MatLike:
    return _add_streaks(image, rng, rng.normal(0, 1, 2), width=2)


def _add_streaks(image: MatLike, rng: Generator, streak_vector: MatLike, width: int) -> MatLike:
    row_count, column_count = image.shape[:2]
    streak_count = 1 + int(row_count * column_count * rng.uniform(0.0005, 0.003))
    starts = rng.random((streak_count, 2)) * (column_count, row_count)
    streaks = list(np.stack([starts, starts + streak_vector], axis=1).astype(np.int32))
    overlay = cv2.polylines(image.copy(), streaks, False, (235, 235, 240), width, cv2.LINE_AA)
    opacity = rng.uniform(0.25, 0.7)
    return cv2.addWeighted(overlay, opacity, image, 1 - opacity, 0)


def downsample_blur(image: MatLike, rng: Generator) -> MatLike:
    """Reduce the resolution, to imitate a distant string that the tiled pass enlarges."""
    factor = rng.uniform(0.45, 0.9)
    small = cv2.resize(image, None, fx=factor, fy=factor)
    return cv2.resize(small, image.shape[1::-1])


def motion_blur(image: MatLike, rng: Generator) -> MatLike:
    x, y = (int(step) for step in rng.permutation([rng.integers(1, 3), rng.integers(-2, 3)]))
    kernel = cv2.line(np.zeros((5, 5), np.float32), (2 - x, 2 - y), (2 + x, 2 + y), (1,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def sharpen_image(image: MatLike, rng: Generator) -> MatLike:
    amount = rng.uniform(0.3, 1.2)
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 0), -amount, 0)


def add_noise(image: MatLike, rng: Generator) -> MatLike:
    amplitude = int(rng.integers(3, 14))
    noise = rng.integers(0, 2 * amplitude + 1, image.shape, np.uint8)
    return cv2.addWeighted(image, 1, noise, 1, -amplitude)


def compress_jpeg(image: MatLike, rng: Generator) -> MatLike:
    quality = int(rng.integers(30, 90))
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cast(MatLike, cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def simulate_distance(image: Image, scale: float, rng: Generator) -> Image:
    """Imitate a distant string in a video frame: shrink by `scale`, blur, compress, enlarge."""
    height, width = image.shape[:2]
    size = (max(1, round(scale * width)), max(1, round(scale * height)))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (3, 3), rng.uniform(0.3, 0.9))
    for augmentation in (add_noise, sharpen_image):
        if rng.random() < 0.3:
            small = augmentation(small, rng)
    return cast(Image, cv2.resize(compress_jpeg(small, rng), (width, height)))


AUGMENTATION_PROBABILITIES: dict[Callable[[MatLike, Generator], MatLike], float] = {
    jitter_colour: 0.8,
    adjust_exposure: 0.9,
    add_fog: 0.1,
    add_rain: 0.03,
    add_snow: 0.03,
    downsample_blur: 0.1,
    motion_blur: 0.06,
    sharpen_image: 0.15,
    add_noise: 0.1,
    compress_jpeg: 0.2,
}


def apply_photometric(image: Image, rng: Generator) -> Image:
    for augmentation, probability in AUGMENTATION_PROBABILITIES.items():
        if rng.random() < probability:
            image = cast(Image, augmentation(image, rng))
    return image

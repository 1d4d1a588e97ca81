"""Decode images once into a memory-mapped file, so that a data set may be larger than RAM."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, cast

import cv2
import numpy as np

from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import Image

# Pyramid levels are stored down to this longer side, in pixels.
MIN_LEVEL_SIDE = 200
# Bounds the decoded images that wait to be written.
DECODE_BATCH_SIZE = 64

Pyramid = list[Image]
"""An RGB image, then copies of half the size, a quarter, and so on."""
PyramidShapes = list[list[tuple[int, ...]]]


def load_pyramids(paths: Sequence[Path], cache_directory: Path | None) -> list[Pyramid]:
    """Without `cache_directory`, the file is temporary and is deleted when the process exits."""
    if cache_directory is None:
        with tempfile.TemporaryFile() as file:
            return _map_pyramids(file, _write_pyramids(paths, file))

    pixel_path = cache_directory / f"{_compute_cache_key(paths)}.rgb"
    index_path = pixel_path.with_suffix(".json")
    if not (index_path.exists() and pixel_path.exists()):
        cache_directory.mkdir(parents=True, exist_ok=True)
        # Concurrent runs may build the same entry, so both files appear by rename.
        with tempfile.TemporaryDirectory(dir=cache_directory) as staging_directory:
            staged_pixels = Path(staging_directory, "rgb")
            staged_index = Path(staging_directory, "json")
            with staged_pixels.open("wb") as file:
                shapes = _write_pyramids(paths, file)
            staged_index.write_text(json.dumps(shapes))
            staged_pixels.replace(pixel_path)
            staged_index.replace(index_path)
    with pixel_path.open("rb") as file:
        return _map_pyramids(file, json.loads(index_path.read_text()))


def halve_image(image: Image) -> Image:
    size = (max(1, image.shape[1] // 2), max(1, image.shape[0] // 2))
    return cast(Image, cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def _compute_cache_key(paths: Sequence[Path]) -> str:
    versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(json.dumps(versions).encode()).hexdigest()[:24]


def _decode_pyramid(path: Path) -> Pyramid:
    image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) if path.is_file() else None
    if image is None:
        raise InputError(f"cannot read {path} as an image")
    pyramid = [cast(Image, image)]
    while max(pyramid[-1].shape[:2]) >= 2 * MIN_LEVEL_SIDE:
        pyramid.append(halve_image(pyramid[-1]))
    return pyramid


def _write_pyramids(paths: Sequence[Path], file: IO[bytes]) -> PyramidShapes:
    shapes = []
    with ThreadPoolExecutor() as decoders:
        for start in range(0, len(paths), DECODE_BATCH_SIZE):
            for pyramid in decoders.map(_decode_pyramid, paths[start : start + DECODE_BATCH_SIZE]):
                file.writelines(level.data for level in pyramid)
                shapes.append([level.shape for level in pyramid])
    file.flush()
    return shapes


def _map_pyramids(file: IO[bytes], shapes: PyramidShapes) -> list[Pyramid]:
    pixels = np.memmap(file, np.uint8, "r")
    pyramids = []
    offset = 0
    for level_shapes in shapes:
        pyramid: Pyramid = []
        for shape in level_shapes:
            pyramid.append(np.ndarray(shape, np.uint8, pixels, offset))
            offset += pyramid[-1].size
        pyramids.append(pyramid)
    return pyramids

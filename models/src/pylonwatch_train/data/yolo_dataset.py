"""Read a data set in YOLO format: a data.yaml, an images directory and a labels directory."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pylonwatch_train.data.image_cache import load_pyramids
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import INSULATOR, Floats, filter_strings

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
# Labelling tools allow a box to extend slightly beyond the image border.
COORDINATE_TOLERANCE = 0.05
UNLABELLED_SPLIT = "unlabelled"


class YoloDataset:
    """`location` is a data.yaml, or its directory."""

    def __init__(self, location: Path) -> None:
        self.file = location / "data.yaml" if location.is_dir() else location
        self.name = self.file.parent.resolve().name
        self._config = _read_config(self.file)
        self._names_by_id = _parse_class_names(self.file, self._config.get("names"))
        self.class_names = tuple(dict.fromkeys(self._names_by_id.values()))

    def has_split(self, split: str) -> bool:
        return bool(self._config.get(split))

    def get_entries(self, split: str) -> list[str]:
        """The directories or list files that data.yaml gives for `split`."""
        if not self.has_split(split):
            raise InputError(f"{self.file} has no '{split}' entry")
        entries = self._config[split]
        return [str(entry) for entry in (entries if isinstance(entries, list) else [entries])]

    def list_images(self, split: str) -> list[Path]:
        root = self.file.parent / str(self._config.get("path") or "")
        entries = self.get_entries(split)
        return sorted(
            {path for entry in entries for path in _list_image_paths(self.file, root, entry)}
        )

    def read_split(
        self, split: str, global_classes: Sequence[str], cache_directory: Path | None = None
    ) -> list[LabelledImage]:
        """Label indices refer to `global_classes`, which must include `class_names`."""
        paths = self.list_images(split)
        indices = {key: global_classes.index(name) for key, name in self._names_by_id.items()}
        labels = [_read_labels(_get_label_path(path), indices) for path in paths]
        unlabelled = set(range(len(global_classes)))
        if split != UNLABELLED_SPLIT:
            if split == "train" and not any(map(len, labels)):
                raise InputError(
                    f"{self.file}: no image in '{split}' has a label; expected files like "
                    f"{_get_label_path(paths[0])}"
                )
            unlabelled -= set(indices.values())
            if not any(len(filter_strings(rows)) for rows in labels):
                unlabelled.add(INSULATOR)
        images = []
        pyramids = load_pyramids(paths, cache_directory)
        for path, rows, (image, *reductions) in zip(paths, labels, pyramids, strict=True):
            rows[:, :4] *= image.shape[1::-1] * 2
            images.append(LabelledImage(path, image, rows, frozenset(unlabelled), reductions))
        return images


def _read_text(file: Path) -> str:
    try:
        content = file.read_bytes()
        # UTF-8, or UTF-16 as Windows tools write it. The byte order mark is removed.
        return content.decode(json.detect_encoding(content))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {file}: {error}") from error


def _read_config(file: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(_read_text(file))
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(config, dict):
        raise InputError(f"{file} must be a YAML map with 'train' and 'names'")
    return config


def _parse_class_names(file: Path, names: object) -> dict[str, str]:
    """Map each class id, as text, to its name in lower case."""
    if not isinstance(names, list | dict) or not names:
        raise InputError(f"{file} needs 'names', a list or map of class names; got {names!r}")
    ids_and_names = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(class_id): str(name).strip().lower() for class_id, name in ids_and_names}


def _list_image_paths(file: Path, root: Path, entry: str) -> list[Path]:
    entry = entry.replace("\\", "/")
    source = root / entry
    if not source.exists():
        # Some exporters write ../train/images for a directory that is next to data.yaml.
        source = file.parent / entry.removeprefix("../")
    if source.is_dir():
        non_hidden_paths = source.rglob("[!.]*")
        paths = [path for path in non_hidden_paths if path.suffix.lower() in IMAGE_SUFFIXES]
    elif source.is_file():
        rows = (row.strip().replace("\\", "/") for row in _read_text(source).splitlines())
        paths = [source.parent / row for row in rows if row]
    else:
        raise InputError(f"{file}: {root / entry} does not exist")
    if not paths:
        raise InputError(f"{file}: {source} contains no images")
    return [path.absolute() for path in paths]


def _get_label_path(image_path: Path) -> Path:
    """Replace the last `images` directory with `labels`; without one, use the image's directory."""
    parts = list(image_path.parts)
    if "images" in parts:
        last_index = len(parts) - 1 - parts[::-1].index("images")
        parts[last_index] = "labels"
    return Path(*parts).with_suffix(".txt")


def _read_labels(expected_path: Path, indices_by_id: dict[str, int]) -> Floats:
    """An image without a label file contains no objects."""
    file = expected_path if expected_path.exists() else expected_path.with_suffix(".TXT")
    lines = _read_text(file).splitlines() if file.exists() else []
    rows = []
    for line_number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                rows.append(_parse_row(line, indices_by_id))
        except ValueError as error:
            raise InputError(f"{file}, line {line_number}: {error}") from error
    return np.array(list(dict.fromkeys(rows)), np.float32).reshape(-1, 5)


def _parse_row(line: str, indices_by_id: dict[str, int]) -> tuple[float, ...]:
    fields = line.split()
    if len(fields) != 5:
        raise ValueError(f"expected 5 values (class, x, y, width, height), got {len(fields)}")
    class_number, x, y, width, height = map(float, fields)
    class_id = f"{class_number:g}"
    if class_id not in indices_by_id:
        raise ValueError(f"class {fields[0]} is not in 'names'")
    max_value = 1 + COORDINATE_TOLERANCE
    if not all(math.isfinite(value) and 0 <= value <= max_value for value in (x, y, width, height)):
        raise ValueError(
            "coordinates must be fractions of the image size, from 0 to 1; "
            f"got x={x:g}, y={y:g}, width={width:g}, height={height:g}"
        )
    x1, y1, x2, y2 = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
    if x2 <= x1 or y2 <= y1:
        raise ValueError(
            f"the box has no area: x={x:g}, y={y:g}, width={width:g}, height={height:g}"
        )
    return x1, y1, x2, y2, indices_by_id[class_id]

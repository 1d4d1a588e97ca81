"""Run `pylonwatch detect` and parse its output."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import CLASSES, Floats, Image

AP_MIN_CONFIDENCE = 0.001


@dataclass(frozen=True)
class DetectorCli:
    binary: Path
    model: str | None
    """A model name or directory; None for the built-in model."""
    global_classes: Sequence[str] = CLASSES
    """The classes that detections are numbered by. Those of other classes are dropped."""
    has_tiled_pass: bool = True

    def detect(self, image_paths: Sequence[Path], confidence: float | None = None) -> list[Floats]:
        """For each image, rows of corners, class and score."""
        if not image_paths:
            return []
        command = [str(self.binary), "detect", "--json"]
        command += ["--model", self.model] if self.model else []
        command += ["--conf", str(confidence)] if confidence else []
        command += [] if self.has_tiled_pass else ["--no-close-look"]
        try:
            process = subprocess.run(
                [*command, *image_paths], capture_output=True, text=True, check=False
            )
        except OSError as error:
            raise InputError(f"cannot run {self.binary}: {error.strerror}") from error
        if process.returncode:
            raise InputError(f"{self.binary} detect failed: {process.stderr.strip()}")
        try:
            records = map(json.loads, process.stdout.splitlines())
            frames = {Path(record["source"]): record for record in records}
            return [self._parse_rows(frames[path]["detections"]) for path in image_paths]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.binary} did not print a result for every image") from error

    def detect_pixels(self, images: Sequence[Image], confidence: float | None) -> list[Floats]:
        with TemporaryDirectory() as directory:
            paths = [Path(directory, f"{index}.png") for index in range(len(images))]
            for path, image in zip(paths, images, strict=True):
                cv2.imwrite(str(path), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
            return self.detect(paths, confidence)

    def _parse_rows(self, detections: list[dict[str, Any]]) -> Floats:
        rows = [
            (*detection["box"], self.global_classes.index(detection["class"]), detection["score"])
            for detection in detections
            if detection["class"] in self.global_classes
        ]
        return np.array(rows, np.float32).reshape(-1, 6)

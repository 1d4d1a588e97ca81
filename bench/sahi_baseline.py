"""SAHI sliced inference with an ONNX model exported by pylonwatch-train."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

ScoredBox = tuple[float, list[float]]
"""A score, and the box as [left, top, right, bottom]."""
NMS_IOU = 0.3
LETTERBOX_GRAY = 114


class SahiDetector(DetectionModel):  # type: ignore[misc]
    def __init__(self, model_path: Path, slice_size_px: int, min_score: float) -> None:
        self.slice_size_px = slice_size_px
        super().__init__(model_path=str(model_path), confidence_threshold=min_score, device="cpu")

    def detect_in_images(self, image_paths: list[Path]) -> dict[Path, list[ScoredBox]]:
        return {image_path: self.detect_in_image(image_path) for image_path in image_paths}

    def detect_in_image(self, image_path: Path) -> list[ScoredBox]:
        result = get_sliced_prediction(
            str(image_path),
            self,
            self.slice_size_px,
            self.slice_size_px,
            postprocess_class_agnostic=True,
            force_postprocess_type=True,
            verbose=0,
        )
        return [(prediction.score.value, prediction.bbox.to_xyxy()) for prediction in result.object_prediction_list]

    def load_model(self) -> None:
        self.model = onnxruntime.InferenceSession(self.model_path)

    def perform_inference(self, image: Any) -> None:
        (model_input,) = self.model.get_inputs()
        height, width = model_input.shape[2:]
        scale = min(height / image.shape[0], width / image.shape[1])
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        padded = np.full((height, width, 3), LETTERBOX_GRAY, np.uint8)
        padded[: resized.shape[0], : resized.shape[1]] = resized
        outputs = self.model.run(None, {model_input.name: cv2.dnn.blobFromImage(padded, 1 / 255)})
        # Each row is the center, the size, and one score per class.
        rows = outputs[0][0].T
        rows = rows[rows[:, 4:].max(axis=1) >= self.confidence_threshold]
        boxes = np.c_[rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]] / scale
        scores = rows[:, 4:].max(axis=1)
        kept_indices = cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), self.confidence_threshold, NMS_IOU)
        self._original_predictions = [
            (float(scores[index]), np.r_[boxes[index, :2], boxes[index, :2] + boxes[index, 2:]])
            for index in kept_indices
        ]

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any = None, full_shape_list: Any = None
    ) -> None:
        shift = np.ravel(shift_amount_list).tolist()
        shape = np.ravel(full_shape_list).tolist()
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(box.clip(0).tolist(), 0, "defect", score=score, shift_amount=shift, full_shape=shape)
                for score, box in self._original_predictions
            ]
        ]

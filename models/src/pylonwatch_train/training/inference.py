"""Run a network in PyTorch on windows of labelled images."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torchvision.ops import batched_nms

from pylonwatch_train.augment.geometry import AffineCrop, transform_boxes, warp_affine
from pylonwatch_train.data.batches import to_image_tensor
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.labels import Floats, Image
from pylonwatch_train.networks.detector import Detector

MIN_SCORE = 0.005
MAX_CANDIDATES = 200
BATCH_SIZES = {"cpu": 4, "cuda": 64}


@torch.no_grad()
def detect_images(network: Detector, images: Sequence[Image], nms_iou: float) -> list[Floats]:
    """Rows of corners, class and score for each of `images`, which all have one size."""
    device = next(network.parameters()).device
    batch_size = BATCH_SIZES[device.type]
    detections = []
    for start in range(0, len(images), batch_size):
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            predictions = network(to_image_tensor(images[start : start + batch_size], device))
        scores, classes = predictions.logits.sigmoid().max(dim=1, keepdim=True)
        candidates = torch.cat([predictions.get_corners(), classes, scores], dim=1)
        top_indices = scores.topk(min(MAX_CANDIDATES, scores.shape[2])).indices
        for rows in candidates.take_along_dim(top_indices, dim=2).mT.cpu():
            rows = rows[rows[:, 5] > MIN_SCORE]
            kept_indices = batched_nms(rows[:, :4], rows[:, 5], rows[:, 4], nms_iou)
            detections.append(rows[kept_indices].numpy())
    return detections


def detect_windows(
    network: Detector, windows: Sequence[tuple[LabelledImage, AffineCrop]], nms_iou: float
) -> list[Floats]:
    """As `detect_images`, with the boxes in the pixels of each window's source image."""
    batch_size = max(BATCH_SIZES.values())
    detections = []
    for start in range(0, len(windows), batch_size):
        batch = windows[start : start + batch_size]
        crops = [warp_affine(image, window).image for image, window in batch]
        for (_, window), rows in zip(batch, detect_images(network, crops, nms_iou), strict=True):
            inverse = np.asarray(cv2.invertAffineTransform(window.get_matrix()), np.float32)
            detections.append(np.column_stack([transform_boxes(rows, inverse), rows[:, 5]]))
    return detections

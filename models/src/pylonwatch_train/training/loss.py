"""The detection loss, with task-aligned assignment (TOOD, Feng et al. 2021)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pylonwatch_train.labels import IGNORED
from pylonwatch_train.networks.detector import Predictions
from pylonwatch_train.training.iou import ciou_loss, compute_iou, siou_loss

CELLS_PER_OBJECT = 10
SCORE_EXPONENT, IOU_EXPONENT = 0.5, 4
BOX_WEIGHT, DFL_WEIGHT = 2.5, 0.5
BOX_LOSSES = {"ciou": ciou_loss, "siou": siou_loss}


class Assignment(NamedTuple):
    """For each cell of each image."""

    labels: Tensor
    """The object that the cell should predict."""
    quality: Tensor
    """The score that it should give that object; 0 for background."""
    ignored: Tensor


@torch.no_grad()
def assign_targets(
    boxes: Tensor, scores: Tensor, predictions: Predictions, labels: Tensor
) -> Assignment:
    """Assign each object the cells inside it whose scores and boxes align best with it."""
    target_boxes = labels[:, :, None, :4]
    classes = labels[..., 4].long()
    target_centres = (target_boxes[..., :2] + target_boxes[..., 2:]) / 2
    half_sizes = (target_boxes[..., 2:] - target_boxes[..., :2]) / 2
    # An object thinner than a cell is still assigned its nearest cells.
    max_offsets = half_sizes.clamp(min=predictions.strides.min() / 2) * (half_sizes > 0)
    is_inside = ((predictions.points.T - target_centres).abs() <= max_offsets).all(dim=-1)
    is_ignored = (classes == IGNORED)[..., None]

    ious = compute_iou(boxes[:, None], target_boxes) * (is_inside & ~is_ignored)
    class_scores = scores.take_along_dim(classes.clamp(min=0)[..., None], dim=1)
    alignment = class_scores**SCORE_EXPONENT * ious**IOU_EXPONENT
    top_count = min(CELLS_PER_OBJECT, alignment.shape[-1])
    min_alignment = alignment.topk(top_count).values[..., -1:]
    ious = ious * (alignment >= min_alignment)
    object_indices = ious.argmax(dim=1, keepdim=True)
    is_assigned = torch.zeros_like(ious).scatter(1, object_indices, 1.0)
    alignment = alignment * is_assigned * (ious > 0)

    max_alignment = alignment.amax(dim=-1, keepdim=True).clamp(
        min=torch.finfo(alignment.dtype).tiny
    )
    quality = (alignment / max_alignment * ious.amax(dim=-1, keepdim=True)).amax(dim=1)
    ignored = (is_inside & is_ignored).any(dim=1) & (quality == 0)
    return Assignment(labels.take_along_dim(object_indices.mT, dim=1), quality, ignored)


def compute_detection_loss(
    predictions: Predictions, labels: Tensor, class_mask: Tensor, box_loss: str
) -> Tensor:
    """`class_mask` says for each image and class whether it is labelled."""
    boxes = predictions.get_corners().mT
    logits = predictions.logits
    assignment = assign_targets(boxes, logits.sigmoid(), predictions, labels)
    classes = assignment.labels[..., 4].long().clamp(min=0)
    target_scores = torch.zeros_like(logits).scatter(
        1, classes[:, None], assignment.quality[:, None]
    )
    # A labelled object counts even where other objects of its class may be unlabelled.
    is_supervised = ~assignment.ignored[:, None] & class_mask[..., None]
    score_weights = (is_supervised | (target_scores > 0)).float()
    score_loss = functional.binary_cross_entropy_with_logits(
        logits, target_scores, score_weights, reduction="sum"
    )

    # A fixed count of cells, most with no weight, keeps every shape static for `CudaGraphRunner`.
    cell_count = min(CELLS_PER_OBJECT * labels.shape[1], boxes.shape[1])
    weights, cell_indices = assignment.quality.topk(cell_count)

    def gather_cells(values: Tensor) -> Tensor:
        return values.take_along_dim(cell_indices[..., None], dim=1).flatten(0, 1)

    weights = weights.flatten()
    target_boxes = gather_cells(assignment.labels)[:, :4]
    box_losses = BOX_WEIGHT * BOX_LOSSES[box_loss](gather_cells(boxes), target_boxes)
    if predictions.bins is not None:
        points = gather_cells(predictions.points.T[None])
        distances = torch.cat([points - target_boxes[:, :2], target_boxes[:, 2:] - points], dim=1)
        target_bins = distances / gather_cells(predictions.strides[None, :, None])
        bins = gather_cells(predictions.bins.flatten(1, 2).mT).unflatten(1, (-1, 4))
        box_losses = box_losses + DFL_WEIGHT * _compute_distribution_focal_loss(bins, target_bins)
    loss: Tensor = (score_loss + (box_losses * weights).sum()) / weights.sum().clamp(min=1)
    return loss


def _compute_distribution_focal_loss(bins: Tensor, target_bins: Tensor) -> Tensor:
    """Distribution focal loss (Li et al. 2020): the target is split between two adjacent bins."""
    bin_count = bins.shape[1]
    bin_indices = torch.arange(bin_count, device=bins.device)[:, None]
    offsets = target_bins.clamp(0, bin_count - 1)[:, None] - bin_indices
    bin_weights = (1 - offsets.abs()).clamp(min=0)
    return -(bin_weights * bins.log_softmax(dim=1)).sum(dim=1).mean(dim=1)

"""Box overlap measures, for corner boxes along the last axis."""

import torch
from torch import Tensor

EPSILON = 1e-7
SIOU_SHAPE_EXPONENT = 4


def compute_iou(a: Tensor, b: Tensor) -> Tensor:
    intersection_size = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(
        a[..., :2], b[..., :2]
    )
    intersection = _get_area(intersection_size.clamp(min=0))
    return intersection / (
        _get_area(_get_size(a)) + _get_area(_get_size(b)) - intersection + EPSILON
    )


def ciou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """CIoU (Zheng et al. 2020). Torchvision's uses boolean masks, which synchronises with a GPU."""
    iou_loss = 1 - compute_iou(predicted, target)
    offset, enclosing_size = _get_offset_and_enclosing_size(predicted, target)
    distance_cost = offset.square().sum(-1) / (enclosing_size.square().sum(-1) + EPSILON)
    predicted_angle = _get_aspect_angle(predicted)
    target_angle = _get_aspect_angle(target)
    shape_cost = (2 / torch.pi * (predicted_angle - target_angle)).square()
    shape_weight = (shape_cost / (iou_loss + shape_cost + EPSILON)).detach()
    loss: Tensor = iou_loss + distance_cost + shape_cost * shape_weight
    return loss


def siou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """SIoU (Gevorgyan 2022): one minus IoU, plus angle-weighted distance and shape costs."""
    offset, enclosing_size = _get_offset_and_enclosing_size(predicted, target)
    # The paper's 1 - 2 sin^2(angle - pi/4) is sin(2 angle), which needs no arcsine.
    angle_cost = 2 * _get_area(offset.abs()) / (offset.square().sum(-1) + EPSILON)
    normalised_offset = offset / (enclosing_size + EPSILON)
    distance_cost = 1 - torch.exp((angle_cost[..., None] - 2) * normalised_offset.square())
    predicted_size, target_size = _get_size(predicted), _get_size(target)
    max_size = torch.maximum(predicted_size, target_size)
    size_error = (predicted_size - target_size).abs() / (max_size + EPSILON)
    shape_cost = (1 - torch.exp(-size_error)) ** SIOU_SHAPE_EXPONENT
    return 1 - compute_iou(predicted, target) + (distance_cost.sum(-1) + shape_cost.sum(-1)) / 2


def _get_offset_and_enclosing_size(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The offset between two boxes' centres, and the size of their smallest enclosing box."""
    enclosing_size = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    return (b[..., :2] + b[..., 2:] - a[..., :2] - a[..., 2:]) / 2, enclosing_size


def _get_aspect_angle(boxes: Tensor) -> Tensor:
    width, height = (_get_size(boxes) + EPSILON).unbind(-1)
    return torch.atan2(width, height)


def _get_size(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def _get_area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]

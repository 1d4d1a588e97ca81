"""Grad-CAM (Selvaraju et al. 2017): the image regions that raise a network's detection scores."""

from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pylonwatch_train.augment.geometry import AffineCrop, build_letterbox, warp_affine
from pylonwatch_train.data.batches import to_image_tensor
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import Floats, Image
from pylonwatch_train.weights import Checkpoint

# The explained cells are those that score at least this fraction of the best one.
MIN_SCORE_FRACTION = 0.5
OVERLAY_OPACITY = 0.5


def compute_heat_map(
    checkpoint: Checkpoint, image: LabelledImage, class_name: str | None
) -> tuple[Floats, float]:
    """A map from 0 to 1 at the image's size, and the best score of `class_name` or any class."""
    names = checkpoint.recipe.names
    network = checkpoint.network
    if class_name is not None and class_name not in names:
        raise InputError(f"--class is '{class_name}'; this network has {', '.join(names)}")
    window = build_letterbox(image, checkpoint.recipe.input_size)
    pixels = to_image_tensor([warp_affine(image, window).image], torch.device("cpu"))

    # The inputs of the score layers are the last feature maps: one for each level.
    activations: list[Tensor] = []
    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs: activations.append(inputs[0]))
        for layer in network.get_score_layers()
    ]
    logits = network(pixels.requires_grad_()).logits[0]
    for hook in hooks:
        hook.remove()
    if class_name is not None:
        logits = logits[names.index(class_name)]
    scores = logits.detach().sigmoid()
    target = logits[scores >= MIN_SCORE_FRACTION * scores.max()].sum()

    heat = torch.zeros(1, 1, *pixels.shape[2:])
    gradients = torch.autograd.grad(target, activations)
    for activation, gradient in zip(activations, gradients, strict=True):
        channel_weights = gradient.mean(dim=(2, 3), keepdim=True)
        level = (channel_weights * activation.detach()).sum(dim=1, keepdim=True)
        # A score layer's bias is far below zero, so the background's sum need not be negative.
        level = (level - level.median()).relu() * level.numel()
        heat += functional.interpolate(level, heat.shape[2:], mode="bilinear")
    heat /= heat.max().clamp(min=torch.finfo(heat.dtype).tiny)
    return _map_to_image(heat[0, 0].numpy(), window, image), float(scores.max())


def draw_heat_map(image: Image, heat: Floats) -> Image:
    """RGB: red where `heat` is 1, and blue where it is 0."""
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_JET)[..., ::-1]
    return cast(Image, cv2.addWeighted(colours, OVERLAY_OPACITY, image, 1 - OVERLAY_OPACITY, 0))


def _map_to_image(heat: Floats, window: AffineCrop, image: LabelledImage) -> Floats:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    height, width = image.image.shape[:2]
    return cast(Floats, cv2.warpAffine(heat, window.get_matrix(), (width, height), flags=flags))

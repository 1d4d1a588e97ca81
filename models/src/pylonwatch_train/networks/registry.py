"""Build a recipe's network, and measure its size."""

from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from pylonwatch_train.errors import InputError
from pylonwatch_train.networks import transformer
from pylonwatch_train.networks.detector import Detector
from pylonwatch_train.networks.mobilenet_fpn import MobileNetFpn
from pylonwatch_train.networks.reviewer import Reviewer
from pylonwatch_train.networks.yolo import build_yolo
from pylonwatch_train.recipes import Recipe

PAPER_INPUT_SIZE = (640, 640)


def build_network(recipe: Recipe, pretrained: bool = False) -> Detector:
    """With `pretrained`, a network that has a pretrained backbone downloads its weights."""
    class_count = len(recipe.names)
    if recipe.yolo_blocks is not None:
        return build_yolo(recipe.yolo_blocks, class_count)
    match recipe.name:
        case "scout" | "objects":
            return MobileNetFpn(class_count, base_distance=32, max_shift=8, pretrained=pretrained)
        case "inspector":
            return MobileNetFpn(class_count, base_distance=12, max_shift=0, pretrained=pretrained)
        case "reviewer":
            return Reviewer(class_count, pretrained)
        case "teacher" | "objects-transformer":
            return transformer.TransformerDetector(
                class_count, transformer.SMALL_BACKBONE, pretrained
            )
        case "large-teacher":
            return transformer.TransformerDetector(
                class_count, transformer.BASE_BACKBONE, pretrained
            )
    raise InputError(f"recipe '{recipe.name}' has no network")


class NetworkSize(NamedTuple):
    million_parameters: float
    gflops: float


def measure_size(recipe: Recipe, input_size: tuple[int, int]) -> NetworkSize:
    """FLOPs are two for each multiply-add in convolutions and matrix products."""
    network = build_network(recipe).eval().to("meta")
    with FlopCounterMode(display=False) as counter:
        network(torch.empty(1, 3, *input_size[::-1], device="meta"))
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    return NetworkSize(parameter_count / 1e6, counter.get_total_flops() / 1e9)

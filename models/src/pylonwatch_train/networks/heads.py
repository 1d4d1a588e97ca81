"""Heads: each converts the neck's levels into a map of distance bins and a map of class logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pylonwatch_train.networks.detector import ScoreLayer, conv
from pylonwatch_train.networks.rml_blocks import PConv

BIN_COUNT = 16
WIDTH = 64
NORM_GROUP_COUNT = 16


def _build_tower(in_channels: int, width: int, output_layer: nn.Module) -> nn.Module:
    return nn.Sequential(conv(in_channels, width, 3), conv(width, width, 3), output_layer)


class DecoupledHead(nn.Module):
    """YOLOv8's head: a box tower and a class tower for every level."""

    def __init__(self, widths: Sequence[int], class_count: int) -> None:
        super().__init__()
        finest_width = widths[0]
        self.boxes = nn.ModuleList(
            _build_tower(width, WIDTH, nn.Conv2d(WIDTH, 4 * BIN_COUNT, 1)) for width in widths
        )
        self.scores = nn.ModuleList(
            _build_tower(width, finest_width, ScoreLayer(finest_width, class_count))
            for width in widths
        )

    def forward(self, levels: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        towers = zip(levels, self.boxes, self.scores, strict=True)
        return [(boxes(level), scores(level)) for level, boxes, scores in towers]


def _build_group_norm_conv(in_channels: int, kernel_size: int) -> nn.Module:
    layer = nn.Conv2d(in_channels, WIDTH, kernel_size, padding=kernel_size // 2, bias=False)
    return nn.Sequential(layer, nn.GroupNorm(NORM_GROUP_COUNT, WIDTH), nn.SiLU())


class LMSHead(nn.Module):
    """RML-YOLO's head: one tower for all levels, with a learnt box scale for each."""

    def __init__(self, widths: Sequence[int], class_count: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(
            nn.Sequential(PConv(width), _build_group_norm_conv(width, 1)) for width in widths
        )
        self.shared = nn.Sequential(
            _build_group_norm_conv(WIDTH, 3), _build_group_norm_conv(WIDTH, 3)
        )
        self.boxes = nn.Conv2d(WIDTH, 4 * BIN_COUNT, 1)
        self.scores = ScoreLayer(WIDTH, class_count)
        self.scales = nn.ParameterList(torch.ones(1) for _ in widths)

    def forward(self, levels: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        maps = [
            self.shared(entry(level)) for entry, level in zip(self.entries, levels, strict=True)
        ]
        return [
            (self.boxes(features) * scale, self.scores(features))
            for features, scale in zip(maps, self.scales, strict=True)
        ]

"""The interface between every detector, the loss and the exporter."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

# Initial scores near 1% prevent the background loss from dominating the first steps.
PRIOR_LOGIT = -math.log(99)


class Predictions(NamedTuple):
    """One prediction per grid cell, with all levels' cells along the last axis."""

    distances: Tensor
    """Batch x 4 x cells: pixels from the cell's centre to the left, top, right and bottom."""
    logits: Tensor
    """Batch x classes x cells."""
    points: Tensor
    """2 x cells: each cell's centre in pixels."""
    strides: Tensor
    bins: Tensor | None = None
    """Batch x bins x 4 x cells, where distances are predicted as distributions."""
    features: tuple[Tensor, ...] = ()
    """For distillation: the backbone's maps at strides 16 and 32, and the neck's at stride 8."""

    def get_corners(self) -> Tensor:
        left_top, right_bottom = self.distances.chunk(2, dim=1)
        return torch.cat([self.points - left_top, self.points + right_bottom], dim=1)


class Detector(nn.Module):
    stem: nn.Module

    def get_early_layers(self) -> list[nn.Module]:
        """The layers down to stride 4, whose large maps make them the slowest to train."""
        return [self.stem]

    def get_lr_factors(self) -> dict[nn.Parameter, float]:
        """The learning rate multiplier of each parameter that has a reduced rate."""
        return {}

    def get_score_layers(self) -> list[nn.Module]:
        """The convolutions that give the class logits."""
        return [layer for layer in self.modules() if isinstance(layer, ScoreLayer)]

    def fix_input_size(self, input_size: tuple[int, int]) -> None:
        """Precompute what depends only on the input's width and height, for export."""

    def forward(self, images: Tensor) -> Predictions:
        """Predict from RGB images whose values run from 0 to 1."""
        raise NotImplementedError


def build_grid(maps: Sequence[Tensor], strides: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The centre and the stride of every cell of the given feature maps."""
    cells = []
    for level, stride in zip(maps, strides, strict=True):
        rows = torch.arange(int(level.shape[2]), device=level.device) + 0.5
        columns = torch.arange(int(level.shape[3]), device=level.device) + 0.5
        x, y = torch.meshgrid(columns, rows, indexing="xy")
        cells.append(torch.stack([x, y, torch.ones_like(x)]).flatten(1) * stride)
    all_cells = torch.cat(cells, dim=1)
    return all_cells[:2], all_cells[2]


def conv(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: type[nn.Module] = nn.SiLU,
) -> nn.Sequential:
    """Convolution, batch norm and activation."""
    return nn.Sequential(
        nn.Conv2d(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            kernel_size // 2,
            groups=groups,
            bias=False,
        ),
        nn.BatchNorm2d(out_channels),
        activation(),
    )


relu_conv = partial(conv, activation=nn.ReLU)


class ScoreLayer(nn.Conv2d):
    def __init__(self, input_width: int, class_count: int) -> None:
        super().__init__(input_width, class_count, 1)
        assert self.bias is not None
        nn.init.constant_(self.bias, PRIOR_LOGIT)

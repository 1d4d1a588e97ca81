"""The blocks of YOLOv8, on which Insu-YOLO and RML-YOLO are based."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pylonwatch_train.networks.detector import conv

Layer = Callable[[int, int], nn.Module]
"""Creates a layer from its input and output widths."""


def downsample_conv(in_channels: int, out_channels: int) -> nn.Module:
    return conv(in_channels, out_channels, 3, 2)


class C2f(nn.Module):
    """A chain of bottlenecks on half the channels, whose outputs are all concatenated."""

    def __init__(
        self, in_channels: int, out_channels: int, depth: int = 1, residual: bool = False
    ) -> None:
        super().__init__()
        half_channels = out_channels // 2
        self.entry = conv(in_channels, out_channels)
        self.chain = nn.ModuleList(
            nn.Sequential(
                conv(half_channels, half_channels, 3), conv(half_channels, half_channels, 3)
            )
            for _ in range(depth)
        )
        self.exit = conv(out_channels + depth * half_channels, out_channels)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        branches = [self.entry(x)]
        features = branches[0][:, branches[0].shape[1] // 2 :]
        for bottleneck in self.chain:
            features = features + bottleneck(features) if self.residual else bottleneck(features)
            branches.append(features)
        output: Tensor = self.exit(torch.cat(branches, dim=1))
        return output


class SpatialPyramidPooling(nn.Module):
    """The input concatenated with three chained 5x5 max-pools of it: four times the channels."""

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for _ in range(3):
            maps.append(nn.functional.max_pool2d(maps[-1], 5, 1, 2))
        return torch.cat(maps, dim=1)


def sppf(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        conv(in_channels, in_channels // 2),
        SpatialPyramidPooling(),
        conv(2 * in_channels, out_channels),
    )

"""The blocks that Insu-YOLO adds to YOLOv8."""

import torch
from torch import Tensor, nn

from pylonwatch_train.networks.blocks import SpatialPyramidPooling
from pylonwatch_train.networks.detector import conv, relu_conv


class GSConv(nn.Module):
    """A stride-2 convolution that derives half of its channels depthwise from the other half."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        half_channels = out_channels // 2
        self.dense = conv(in_channels, half_channels, 3, 2)
        self.cheap = conv(half_channels, half_channels, 5, groups=half_channels)

    def forward(self, x: Tensor) -> Tensor:
        dense = self.dense(x)
        concatenated = torch.cat([dense, self.cheap(dense)], dim=1)
        return torch.cat([concatenated[:, 0::2], concatenated[:, 1::2]], dim=1)


class Carafe(nn.Module):
    """Doubles the resolution, with a predicted 5x5 kernel for each output pixel.

    Static slices and one matrix product replace `unfold`, which exports as slow gathers.
    """

    KERNEL_SIZE = 5

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernels = nn.Sequential(
            nn.Conv2d(width, 64, 1), nn.Conv2d(64, 4 * self.KERNEL_SIZE**2, 3, padding=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        batch_size, width, row_count, column_count = x.shape
        tap_count = self.KERNEL_SIZE**2
        shifts = range(self.KERNEL_SIZE)
        kernel_logits = self.kernels(x).permute(0, 2, 3, 1).reshape(-1, tap_count, 4)
        kernels = kernel_logits.transpose(1, 2).softmax(dim=-1)
        padded = nn.functional.pad(x, [self.KERNEL_SIZE // 2] * 4).permute(0, 2, 3, 1)
        shifted = [
            padded[:, i : i + row_count, j : j + column_count] for i in shifts for j in shifts
        ]
        upsampled: Tensor = kernels @ torch.cat(shifted, dim=3).reshape(-1, tap_count, width)
        upsampled = upsampled.reshape(batch_size * row_count, column_count, 2, 2 * width).transpose(
            1, 2
        )
        return upsampled.reshape(batch_size, 2 * row_count, 2 * column_count, width).permute(
            0, 3, 1, 2
        )


class SimCSPSPPF(nn.Module):
    """The hidden width equals the output's: half of it matches neither of the paper's sizes."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.pooled = nn.Sequential(
            relu_conv(in_channels, out_channels),
            relu_conv(out_channels, out_channels, 3),
            relu_conv(out_channels, out_channels),
            SpatialPyramidPooling(),
            relu_conv(4 * out_channels, out_channels),
            relu_conv(out_channels, out_channels, 3),
        )
        self.shortcut = relu_conv(in_channels, out_channels)
        self.exit = relu_conv(2 * out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.exit(torch.cat([self.shortcut(x), self.pooled(x)], dim=1))
        return output

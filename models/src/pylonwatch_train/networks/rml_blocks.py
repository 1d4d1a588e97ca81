"""The blocks that RML-YOLO adds to YOLOv8."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train.networks.detector import conv, relu_conv


class RFCAConv(nn.Module):
    """A stride-2 3x3 convolution with coordinate attention over each receptive field.

    The paper spreads the nine taps over a map three times as large and convolves it at stride 3.
    Leaving them as channels gives the same result from a 1x1 convolution, with no large reshape.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        hidden_channels = max(8, in_channels // 32)
        self.taps = relu_conv(in_channels, 9 * in_channels, 3, 2, groups=in_channels)
        self.squeeze = conv(in_channels, hidden_channels, activation=nn.Hardswish)
        self.row_gate = nn.Conv2d(hidden_channels, in_channels, 1)
        self.column_gate = nn.Conv2d(hidden_channels, in_channels, 1)
        self.exit = conv(9 * in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        taps = self.taps(x)
        batch_size, width, row_count, column_count = taps.shape
        row_means = taps.mean(dim=3).reshape(batch_size, -1, 3, 3, row_count).mean(dim=3)
        column_means = taps.mean(dim=2).reshape(batch_size, -1, 3, 3, column_count).mean(dim=2)
        squeezed = self.squeeze(torch.cat([row_means, column_means], dim=3))
        row_gate = self.row_gate(squeezed[..., :row_count]).sigmoid()
        column_gate = self.column_gate(squeezed[..., row_count:]).sigmoid()
        row_gate = torch.cat([row_gate] * 3, dim=3).reshape(batch_size, width, row_count, 1)
        column_gate = torch.cat([column_gate] * 3, dim=2).reshape(
            batch_size, width, 1, column_count
        )
        output: Tensor = self.exit(taps * row_gate * column_gate)
        return output


class TSFF(nn.Module):
    """Fuses a level with the finer and the coarser one, to 1.5 times the level's width."""

    def __init__(self, finer: int, middle: int, coarser: int) -> None:
        super().__init__()
        self.width = 3 * middle // 2
        self.strided = conv(finer // 2, middle // 4, 3, 2)
        self.pooled = nn.Sequential(nn.MaxPool2d(3, 2, 1), conv(finer // 2, middle // 4))
        self.level = conv(middle, middle // 2)
        self.raised = conv(coarser, middle // 2)
        self.contexts = nn.ModuleList(
            nn.Conv2d(
                self.width, self.width, kernel_size, padding=kernel_size // 2, groups=self.width
            )
            for kernel_size in (5, 7, 9, 11)
        )
        self.exit = conv(self.width, self.width)

    def forward(self, finer: Tensor, middle: Tensor, coarser: Tensor) -> Tensor:
        smoothed = functional.avg_pool2d(finer, 2, 1)
        half_channels = smoothed.shape[1] // 2
        # A 1x1 convolution commutes with nearest upsampling, and is cheaper before it.
        upsampled = functional.interpolate(self.raised(coarser), scale_factor=2.0)
        downsampled = [
            self.strided(smoothed[:, :half_channels]),
            self.pooled(smoothed[:, half_channels:]),
        ]
        fused = torch.cat([*downsampled, self.level(middle), upsampled], dim=1)
        output: Tensor = fused + self.exit(fused + self._convolve_contexts(fused))
        return output

    def _convolve_contexts(self, fused: Tensor) -> Tensor:
        """The sum of four convolutions is one convolution by the sum of their filters."""
        layers: list[Any] = list(self.contexts)
        largest_layer = layers[-1]
        padded = [
            functional.pad(layer.weight, [largest_layer.padding[0] - layer.padding[0]] * 4)
            for layer in layers
        ]
        # The exporter loses a padded tensor's shape, and needs a filter's.
        filters = torch.stack(padded).sum(dim=0).reshape(self.width, 1, *largest_layer.kernel_size)
        output: Tensor = largest_layer._conv_forward(
            fused, filters, sum(layer.bias for layer in layers)
        )
        return output


class PConv(nn.Module):
    """Convolves the first quarter of the channels and passes the rest through."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.part = width // 4
        self.conv = nn.Conv2d(self.part, self.part, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.conv(x[:, : self.part]), x[:, self.part :]], dim=1)

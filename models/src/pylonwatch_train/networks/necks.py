"""Necks: each takes the backbone's five levels, finest first, and returns the head's levels."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pylonwatch_train.networks.blocks import C2f, Layer, downsample_conv
from pylonwatch_train.networks.rml_blocks import TSFF


def build_nearest_upsample(_width: int) -> nn.Module:
    return nn.Upsample(scale_factor=2.0)


class _LevelFusion(nn.Module):
    """Resamples a neighbouring level and merges it with this one."""

    def __init__(self, resample: nn.Module, neighbour_width: int, width: int) -> None:
        super().__init__()
        self.resample = resample
        self.merge = C2f(neighbour_width + width, width)

    def forward(self, neighbour: Tensor, level: Tensor) -> Tensor:
        output: Tensor = self.merge(torch.cat([self.resample(neighbour), level], dim=1))
        return output


class PathAggregation(nn.Module):
    """A top-down pass and a bottom-up pass over the levels of the given widths."""

    def __init__(
        self,
        widths: Sequence[int],
        upsample: Callable[[int], nn.Module] = build_nearest_upsample,
        downsample: Layer = downsample_conv,
    ) -> None:
        super().__init__()
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(
            _LevelFusion(upsample(coarse), coarse, fine) for fine, coarse in pairs
        )
        self.up = nn.ModuleList(
            _LevelFusion(downsample(fine, fine), fine, coarse) for fine, coarse in pairs
        )

    def forward(self, backbone_levels: list[Tensor]) -> list[Tensor]:
        levels = backbone_levels[-len(self.up) - 1 :]
        for index in reversed(range(len(self.down))):
            levels[index] = self.down[index](levels[index + 1], levels[index])
        for index, fusion in enumerate(self.up):
            levels[index + 1] = fusion(levels[index], levels[index + 1])
        return levels


class MSFENet(nn.Module):
    """RML-YOLO's neck: TSFF from stride 16 down to 4 and back up, then a concatenation at 32."""

    FUSED_LEVELS = (3, 2, 1, 2, 3)
    # The paper gives no widths; this one fits its parameter count.
    TOP_WIDTH = 192

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        fusions = [TSFF(*widths[level - 1 : level + 2]) for level in self.FUSED_LEVELS]
        self.fusions = nn.ModuleList(fusions)
        self.merges = nn.ModuleList(
            C2f(fusion.width, widths[level])
            for fusion, level in zip(fusions, self.FUSED_LEVELS, strict=True)
        )
        self.lower = downsample_conv(widths[3], widths[3])
        self.top = C2f(widths[3] + widths[4], self.TOP_WIDTH)
        self.widths = (*widths[1:4], self.TOP_WIDTH)

    def forward(self, backbone_levels: list[Tensor]) -> list[Tensor]:
        levels = list(backbone_levels)
        for level, fuse, merge in zip(self.FUSED_LEVELS, self.fusions, self.merges, strict=True):
            levels[level] = merge(fuse(*levels[level - 1 : level + 2]))
        top_input = torch.cat([self.lower(levels[3]), levels[4]], dim=1)
        return [*levels[1:4], self.top(top_input)]

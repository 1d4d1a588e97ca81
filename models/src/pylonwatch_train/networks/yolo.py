"""The YOLOv8n architecture, with replaceable blocks for Insu-YOLO and RML-YOLO."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pylonwatch_train.networks.blocks import C2f, Layer, downsample_conv, sppf
from pylonwatch_train.networks.detector import Detector, Predictions, build_grid
from pylonwatch_train.networks.heads import BIN_COUNT, DecoupledHead, LMSHead
from pylonwatch_train.networks.insu_blocks import Carafe, GSConv, SimCSPSPPF
from pylonwatch_train.networks.necks import MSFENet, PathAggregation, build_nearest_upsample
from pylonwatch_train.networks.rml_blocks import RFCAConv
from pylonwatch_train.recipes import YoloBlock

WIDTHS = (16, 32, 64, 128, 256)
STRIDES = (2, 4, 8, 16, 32)
DEPTHS = (1, 2, 2, 1)


class Yolo(Detector):
    def __init__(
        self,
        neck: nn.Module,
        head: nn.Module,
        downsample: Layer = downsample_conv,
        pyramid: Layer = sppf,
    ) -> None:
        super().__init__()
        self.stem = downsample_conv(3, WIDTHS[0])
        self.stages = nn.ModuleList(
            nn.Sequential(downsample(in_channels, width), C2f(width, width, depth, residual=True))
            for (in_channels, width), depth in zip(pairwise(WIDTHS), DEPTHS, strict=True)
        )
        self.pyramid = pyramid(WIDTHS[-1], WIDTHS[-1])
        self.neck = neck
        self.head = head

    def get_early_layers(self) -> list[nn.Module]:
        return [self.stem, self.stages[0]]

    def forward(self, images: Tensor) -> Predictions:
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        levels[-1] = self.pyramid(levels[-1])
        merged = self.neck(levels)
        box_maps, score_maps = zip(*self.head(merged), strict=True)

        points, strides = build_grid(score_maps, STRIDES[-len(score_maps) :])
        bin_indices = torch.arange(BIN_COUNT, device=images.device, dtype=images.dtype)[
            :, None, None
        ]
        # The bias to short distances makes initial boxes small, so that they match small defects.
        bins = _flatten_levels(box_maps).unflatten(1, (BIN_COUNT, 4)) - bin_indices / 2
        distances = (bins.softmax(dim=1) * bin_indices).sum(dim=1) * strides
        features = (levels[-2], levels[-1], merged[-3])
        return Predictions(distances, _flatten_levels(score_maps), points, strides, bins, features)


def build_yolo(blocks: frozenset[YoloBlock], class_count: int) -> Yolo:
    """YOLOv8n, with each of `blocks` in place of the part that it replaces."""
    neck_downsample: Layer = GSConv if "gsconv" in blocks else downsample_conv
    backbone_downsample: Layer = RFCAConv if "rfcaconv" in blocks else neck_downsample
    pyramid: Layer = SimCSPSPPF if "simcspsppf" in blocks else sppf
    neck: nn.Module
    widths: tuple[int, ...]
    if "msfenet" in blocks:
        neck = MSFENet(WIDTHS)
        widths = neck.widths
    else:
        widths = WIDTHS[1:] if "stride4" in blocks else WIDTHS[2:]
        upsample = Carafe if "carafe" in blocks else build_nearest_upsample
        neck = PathAggregation(widths, upsample, neck_downsample)
    head_class = LMSHead if "lmshead" in blocks else DecoupledHead
    return Yolo(neck, head_class(widths, class_count), backbone_downsample, pyramid)


def _flatten_levels(maps: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([level.flatten(2) for level in maps], dim=2).float()

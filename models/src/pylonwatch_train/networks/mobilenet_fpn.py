"""The default model's network: a pretrained MobileNetV4 with a feature pyramid network."""

from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train.networks.backbone import create_backbone
from pylonwatch_train.networks.detector import relu_conv
from pylonwatch_train.networks.single_scale_head import SingleScaleDetector

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
# Channels of the backbone's stages at strides 8, 16 and 32.
STAGE_WIDTHS = (64, 96, 128)
WIDTH = 64
DROP_PATH_RATE = 0.05


def _build_separable_conv(width: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        relu_conv(width, width, kernel_size, groups=width), relu_conv(width, width)
    )


class MobileNetFpn(SingleScaleDetector):
    def __init__(
        self, class_count: int, base_distance: float, max_shift: float, pretrained: bool
    ) -> None:
        super().__init__(WIDTH, class_count, base_distance, max_shift)
        mobilenet = create_backbone(BACKBONE, pretrained, drop_path_rate=DROP_PATH_RATE)
        self.stem = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, mobilenet.blocks[0])
        self.stages = nn.ModuleList(mobilenet.blocks[1 : 1 + len(STAGE_WIDTHS)])
        self.laterals = nn.ModuleList(relu_conv(width, WIDTH) for width in STAGE_WIDTHS)
        self.mixers = nn.ModuleList(_build_separable_conv(WIDTH, 5) for _ in STAGE_WIDTHS)
        self.tower = _build_separable_conv(WIDTH, 3)

    def extract_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.stem(images)
        maps, levels = [], []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            maps.append(features)
            levels.append(lateral(features))
        merged = levels.pop()
        for mixer in self.mixers:
            merged = merged + mixer(merged)
            if levels:
                merged = levels.pop() + functional.interpolate(merged, scale_factor=2.0)
        return maps[1], maps[2], self.tower(merged)

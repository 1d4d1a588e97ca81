"""An optional third stage that rescores likely defects: a small ConvNeXt."""

from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train.networks.backbone import create_backbone
from pylonwatch_train.networks.detector import relu_conv
from pylonwatch_train.networks.single_scale_head import SingleScaleDetector

BACKBONE = "convnext_atto.d2_in1k"
# Channels of the backbone's stages at strides 4, 8 and 16.
STAGE_WIDTHS = (40, 80, 160)
WIDTH = 64
DROP_PATH_RATE = 0.15
# A higher learning rate would overwrite pretrained features that few defects cannot restore.
BACKBONE_LR_FACTOR = 0.3


class Reviewer(SingleScaleDetector):
    def __init__(self, class_count: int, pretrained: bool) -> None:
        super().__init__(WIDTH, class_count, base_distance=12, max_shift=0)
        convnext = create_backbone(BACKBONE, pretrained, drop_path_rate=DROP_PATH_RATE)
        self.stem = convnext.stem
        self.stages = nn.ModuleList(convnext.stages[: len(STAGE_WIDTHS)])
        fine, middle, coarse = STAGE_WIDTHS
        self.laterals = nn.ModuleList(
            [relu_conv(fine, WIDTH, 3, 2), relu_conv(middle, WIDTH), relu_conv(coarse, WIDTH)]
        )
        self.tower = relu_conv(WIDTH, WIDTH, 3)

    def get_early_layers(self) -> list[nn.Module]:
        return [self.stem, self.stages[0]]

    def get_lr_factors(self) -> dict[nn.Parameter, float]:
        pretrained = [*self.stem.parameters(), *self.stages.parameters()]
        return dict.fromkeys(pretrained, BACKBONE_LR_FACTOR)

    def extract_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.stem(images)
        levels = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            levels.append(lateral(features))
        fine, middle, coarse = levels
        merged = fine + middle + functional.interpolate(coarse, scale_factor=2.0)
        return features, functional.avg_pool2d(features, 2), self.tower(merged)

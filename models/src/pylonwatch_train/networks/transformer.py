"""A DINOv2 transformer as a detector, which generalises to unseen lines from few images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train.networks.backbone import create_backbone
from pylonwatch_train.networks.detector import conv
from pylonwatch_train.networks.single_scale_head import STRIDE, SingleScaleDetector

SMALL_BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
BASE_BACKBONE = "vit_base_patch14_reg4_dinov2.lvd142m"
TOKENS_PER_32_PIXELS = 2
FEATURE_BLOCK_INDICES = (5, 8, 11)
WIDTH = 128
DROP_PATH_RATE = 0.15
# Higher learning rates would overwrite pretrained features, which are most general in early blocks.
LAST_BLOCK_LR_FACTOR, LR_DECAY_PER_BLOCK = 0.08, 0.85


class TransformerDetector(SingleScaleDetector):
    # Without class 0, or the box of a string would distort those of the defects on it.
    voting_classes = slice(1, None)

    def __init__(self, class_count: int, backbone_name: str, pretrained: bool) -> None:
        super().__init__(WIDTH, class_count, base_distance=20, max_shift=0)
        self.transformer = create_backbone(
            backbone_name, pretrained, dynamic_img_size=True, drop_path_rate=DROP_PATH_RATE
        )
        self.transformer.requires_grad_(False).blocks.requires_grad_(True)
        self.narrow = conv(len(FEATURE_BLOCK_INDICES) * self.transformer.embed_dim, WIDTH)
        self.tower = nn.Sequential(conv(WIDTH, WIDTH, 3), conv(WIDTH, WIDTH, 3))

    def get_early_layers(self) -> list[nn.Module]:
        return list(self.transformer.blocks[: FEATURE_BLOCK_INDICES[0]])

    def get_lr_factors(self) -> dict[nn.Parameter, float]:
        return {
            parameter: LAST_BLOCK_LR_FACTOR * LR_DECAY_PER_BLOCK**depth
            for depth, block in enumerate(reversed(self.transformer.blocks))
            for parameter in block.parameters()
        }

    def fix_input_size(self, input_size: tuple[int, int]) -> None:
        """Resample the position embedding once: TensorRT has no antialiased bicubic resize."""
        self.transformer.set_input_size(tuple(self._get_backbone_sides(input_size[::-1])))
        self.transformer.dynamic_img_size = False
        self.transformer.patch_embed.flatten = True

    def _get_backbone_sides(self, sides: Sequence[int]) -> list[int]:
        patch_side = self.transformer.patch_embed.patch_size[0]
        return [side // 32 * TOKENS_PER_32_PIXELS * patch_side for side in sides]

    def extract_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sides = images.shape[2:]
        patch_side = self.transformer.patch_embed.patch_size[0]
        resized_images = _resize_bilinear(images, self._get_backbone_sides(sides))
        tokens = self.transformer.forward_intermediates(
            resized_images,
            list(FEATURE_BLOCK_INDICES),
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        row_count = resized_images.shape[2] // patch_side
        maps = [block.unflatten(1, (row_count, -1)).permute(0, 3, 1, 2) for block in tokens]
        projected = self.narrow(torch.cat(maps, dim=1))
        merged = _resize_bilinear(projected, [side // STRIDE for side in sides])
        return (
            _resize_bilinear(maps[-2], [side // 16 for side in sides]),
            functional.avg_pool2d(maps[-1], TOKENS_PER_32_PIXELS),
            self.tower(merged),
        )


def _resize_bilinear(maps: Tensor, size: list[int]) -> Tensor:
    resized: Tensor = functional.interpolate(maps, size, mode="bilinear")
    return resized

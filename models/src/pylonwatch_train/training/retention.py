"""Learning without forgetting (Li and Hoiem 2016): match the outputs of the original weights."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train import weights
from pylonwatch_train.networks.detector import Predictions
from pylonwatch_train.training.distillation import SOFT_LABEL_WEIGHT, compute_soft_label_loss

FEATURE_WEIGHT = 3.0


class RetentionLoss(nn.Module):
    """`file` contains the original weights, whose classes must come first in the new network."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.original = weights.load(file).network.requires_grad_(False)

    def forward(self, images: Tensor, predictions: Predictions, class_mask: Tensor) -> Tensor:
        """The original's outputs replace the labels of the classes that `class_mask` omits."""
        with torch.no_grad():
            original = self.original(images)
        class_count = original.logits.shape[1]
        is_retained = ~class_mask[:, :class_count, None]
        soft_label_loss = compute_soft_label_loss(
            predictions._replace(logits=predictions.logits[:, :class_count]), original, is_retained
        )
        # Matching the backbone's features preserves objects that the new images do not contain.
        backbone_levels = zip(predictions.features[:2], original.features[:2], strict=True)
        drifts = [functional.mse_loss(new, old) / old.var() for new, old in backbone_levels]
        return SOFT_LABEL_WEIGHT * soft_label_loss + FEATURE_WEIGHT * torch.stack(drifts).sum()


def freeze_batch_norm(network: nn.Module) -> None:
    """Statistics of the new images alone would shift every output on the old ones."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()

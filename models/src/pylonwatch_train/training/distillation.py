"""Knowledge distillation: match a student's features and outputs to a trained teacher's."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train import weights
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import CLASSES
from pylonwatch_train.networks.detector import Detector, Predictions
from pylonwatch_train.networks.transformer import TransformerDetector
from pylonwatch_train.recipes import Recipe
from pylonwatch_train.training.iou import ciou_loss
from pylonwatch_train.training.loss import BOX_WEIGHT

FEATURE_WEIGHT, SOFT_LABEL_WEIGHT = 3.0, 2.0
DUMMY_INPUT_SHAPE = (1, 3, 64, 64)


class DistillationLoss(nn.Module):
    """A teacher, and a learnt projection from each of the student's maps to the teacher's."""

    def __init__(self, file: Path, student: Detector, recipe: Recipe) -> None:
        super().__init__()
        checkpoint = weights.load(file)
        if not isinstance(checkpoint.network, TransformerDetector):
            raise InputError(f"{file} was trained as '{checkpoint.recipe.name}', not as 'teacher'")
        self.teacher = checkpoint.network.requires_grad_(False)
        student_widths = _get_feature_widths(student)
        teacher_widths = _get_feature_widths(self.teacher)
        self.projections = nn.ModuleList(
            nn.Conv2d(student_width, teacher_width, 1)
            for student_width, teacher_width in zip(student_widths, teacher_widths, strict=True)
        )
        self._has_mixup = recipe.batch_spec.mixup
        # Both list the built-in classes first, and only those are distilled.
        common_names = [name for name in recipe.names if name in CLASSES]
        first_index = CLASSES.index(common_names[0])
        self._classes = slice(first_index, first_index + len(common_names))

    def append_mixup(self, images: Tensor) -> Tensor:
        """`images`, then mixup blends of them, which the student cannot have memorised."""
        if not self._has_mixup:
            return images
        blend_weights = torch.rand(len(images), 1, 1, 1, device=images.device) / 2
        blends = images.flip(2).lerp(images.roll(1, dims=0).flip(3), blend_weights)
        return torch.cat([images, blends])

    def forward(self, images: Tensor, student_output: Predictions) -> Tensor:
        # The teacher is slower than the student, and half a batch distils features nearly as well.
        batch_slice = slice(None, None, 1 if self._has_mixup else 2)
        with torch.no_grad():
            teacher_output = self.teacher(images[batch_slice])
        feature_losses = [
            functional.mse_loss(
                projection(student_map[batch_slice]), _standardise_features(teacher_map)
            )
            for projection, student_map, teacher_map in zip(
                self.projections, student_output.features, teacher_output.features, strict=True
            )
        ]
        loss = FEATURE_WEIGHT * torch.stack(feature_losses).sum()
        if not self._has_mixup:
            return loss
        teacher_logits = teacher_output.logits[:, self._classes]
        student_logits = student_output.logits[:, : teacher_logits.shape[1]]
        soft_label_loss = compute_soft_label_loss(
            student_output._replace(logits=student_logits),
            teacher_output._replace(logits=teacher_logits),
        )
        return loss + SOFT_LABEL_WEIGHT * soft_label_loss


def compute_soft_label_loss(
    student: Predictions, teacher: Predictions, class_weights: Tensor | None = None
) -> Tensor:
    """The teacher's scores and boxes as labels, cell by cell. Both have the same classes."""
    scores = teacher.logits.sigmoid()
    weights = torch.ones_like(scores) if class_weights is None else class_weights.float()
    score_loss = functional.binary_cross_entropy_with_logits(
        student.logits, scores, weights, reduction="sum"
    )
    confidence = (scores * weights).amax(dim=1)
    box_losses = ciou_loss(student.get_corners().mT, teacher.get_corners().mT)
    box_losses = box_losses * confidence.square()
    return (score_loss + BOX_WEIGHT * box_losses.sum()) / confidence.sum().clamp(min=1)


def _standardise_features(features: Tensor) -> Tensor:
    """Zero mean and unit variance for each channel, so that none dominates the loss."""
    return functional.batch_norm(features.float(), None, None, training=True)


@torch.no_grad()
def _get_feature_widths(network: Detector) -> list[int]:
    was_training = network.training
    features = network.eval()(torch.zeros(DUMMY_INPUT_SHAPE)).features
    network.train(was_training)
    return [level.shape[1] for level in features]

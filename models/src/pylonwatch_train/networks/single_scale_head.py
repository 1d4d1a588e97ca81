"""The head of the default model and its teacher: one box for each cell at stride 8."""

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from pylonwatch_train.networks.detector import Detector, Predictions, ScoreLayer, build_grid

STRIDE = 8
MAX_LOG_DISTANCE = 5.0


class SingleScaleDetector(Detector):
    """In pixels: `base_distance` is half a typical box side; `max_shift` bounds `shift_boxes`."""

    mean: Tensor
    gain: Tensor
    voting_classes = slice(None)
    """The classes whose scores weight `vote_boxes`."""

    def __init__(
        self, width: int, class_count: int, base_distance: float, max_shift: float
    ) -> None:
        super().__init__()
        self.scores = ScoreLayer(width, class_count)
        self.distances = nn.Conv2d(width, 4, 1)
        nn.init.normal_(self.distances.weight, std=0.01)
        self.reach = base_distance
        self.overhang = max_shift
        statistics = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])
        mean, deviation = statistics[..., None, None]
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("gain", 1 / deviation, persistent=False)

    def extract_features(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As in `Predictions`, from images that are normalised with ImageNet's statistics."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Predictions:
        features = self.extract_features((images - self.mean) * self.gain)
        merged = features[-1]
        log_distances = self.distances(merged).float()
        logits = self.scores(merged).float()
        distances = log_distances.clamp(max=MAX_LOG_DISTANCE).exp() * self.reach
        if self.overhang:
            distances = shift_boxes(distances, self.overhang)
        points, strides = build_grid([merged], [STRIDE])
        if not self.training:
            distances = vote_boxes(distances, logits[:, self.voting_classes], points)
        return Predictions(distances.flatten(2), logits.flatten(2), points, strides, None, features)


def shift_boxes(distances: Tensor, max_shift: float) -> Tensor:
    """Shift each box towards its farther side, so that it can fit a thin string between cells."""
    left_top, right_bottom = distances[:, :2], distances[:, 2:]
    shift = max_shift * (right_bottom - left_top) / (right_bottom + left_top)
    return torch.cat([left_top - shift, right_bottom + shift], dim=1)


def vote_boxes(distances: Tensor, logits: Tensor, points: Tensor) -> Tensor:
    """Replace each cell's box with the more accurate score-weighted mean over its 3x3 cells."""
    # The minimum weight is a normal number in half precision, so the division is safe there.
    weights = logits.amax(dim=1, keepdim=True).sigmoid().square() + 1e-3
    origins = torch.cat([-points, points]).reshape(1, 4, *distances.shape[2:])
    edges = functional.avg_pool2d((origins + distances) * weights, 3, 1, 1)
    return edges / functional.avg_pool2d(weights, 3, 1, 1) - origins

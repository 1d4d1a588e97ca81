import numpy as np
import pytest
import torch
from synthetic_data import draw_synthetic_image

from pylonwatch_train.data.split import DataSet
from pylonwatch_train.labels import IGNORED, INSULATOR, get_centres
from pylonwatch_train.networks.detector import Detector, Predictions, build_grid
from pylonwatch_train.networks.single_scale_head import vote_boxes
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.training.mining import mine_hard_negatives
from pylonwatch_train.training.pseudo_labels import add_pseudo_labels
from pylonwatch_train.weights import Checkpoint


class WhiteCellDetector(Detector):
    """Classifies every white cell as `broken`."""

    def __init__(self):
        super().__init__()
        self.distance = torch.nn.Parameter(torch.tensor(4.0))

    def forward(self, images):
        white = torch.nn.functional.avg_pool2d(images.amin(dim=1, keepdim=True), 8)
        logits = torch.cat([white, 0 * white, 0 * white], dim=1).flatten(2) * 200 - 190
        return Predictions(
            self.distance.expand(len(images), 4, logits.shape[2]), logits, *build_grid([white], [8])
        )


@pytest.mark.parametrize("labelled", [True, False])
def test_only_unlabelled_detections_are_mined(labelled):
    image = draw_synthetic_image(0)
    white_box = image.labels[1]
    image.labels = image.labels[: 1 + labelled]
    data_sets = [DataSet("synthetic", [image] * 4, [])]
    hard_negatives = mine_hard_negatives(
        WhiteCellDetector(), data_sets, RECIPES["inspector"], 8, seed=0
    )
    assert bool(hard_negatives) != labelled
    assert all(
        np.abs(get_centres(box) - get_centres(white_box)).max() < 8 for _, box in hard_negatives
    )


def test_box_voting_propagates_high_score_box_to_neighbours():
    distances, logits = torch.full((1, 4, 3, 3), 10.0), torch.full((1, 1, 3, 3), -20.0)
    logits[..., 1, 1] = 20
    points, strides = build_grid([logits], [8])
    voted = Predictions(vote_boxes(distances, logits, points).flatten(2), logits, points, strides)
    torch.testing.assert_close(
        voted.get_corners()[0].T, torch.tensor([[2.0, 2, 22, 22]] * 9), atol=0.1, rtol=0
    )


class FixedScoreDetector(Detector):
    """Predicts one box at the centre of the input."""

    def __init__(self, score):
        super().__init__()
        self.logit = torch.nn.Parameter(torch.tensor(score).logit())

    def forward(self, images):
        centre = torch.tensor([[images.shape[3] / 2], [images.shape[2] / 2]])
        logits = self.logit.expand(len(images), 1, 1)
        return Predictions(torch.full((len(images), 4, 1), 30.0), logits, centre, torch.ones(1))


@pytest.mark.parametrize(
    ("score", "expected_classes"), [(0.9, [INSULATOR]), (0.3, [IGNORED]), (0.05, [])]
)
def test_pseudo_labels_are_added_by_score_and_only_where_strings_are_unlabelled(
    score, expected_classes
):
    labelled, unlabelled = draw_synthetic_image(0), draw_synthetic_image(1)
    unlabelled.labels, unlabelled.unlabelled_classes = unlabelled.labels[1:], frozenset({INSULATOR})
    labeller = Checkpoint(RECIPES["scout"], FixedScoreDetector(score), [])
    add_pseudo_labels(labeller, [DataSet("synthetic", [labelled, unlabelled], [])])
    assert unlabelled.labels[1:].tolist() == [
        pytest.approx([54, 38, 74, 58, class_index]) for class_index in expected_classes
    ]
    np.testing.assert_array_equal(labelled.labels, draw_synthetic_image(0).labels)

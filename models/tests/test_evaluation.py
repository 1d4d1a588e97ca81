from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from synthetic_data import write_data_set

from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.evaluation.alarm_rates import (
    DetectionSets,
    detect_sets,
    extract_healthy_crops,
)
from pylonwatch_train.evaluation.binary import DetectorCli
from pylonwatch_train.evaluation.calibration import build_score_table
from pylonwatch_train.evaluation.grad_cam import compute_heat_map
from pylonwatch_train.evaluation.report import count_tp_fp, format_alarm_rate, generate_report
from pylonwatch_train.evaluation.thresholds import (
    CANDIDATES,
    AlarmLimit,
    ScoreTable,
    search_thresholds,
)
from pylonwatch_train.labels import CLASSES
from pylonwatch_train.metrics import CurveSummary, compute_curves
from pylonwatch_train.networks.detector import Detector, Predictions, ScoreLayer, build_grid
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.weights import Checkpoint


def make_detections(*classes_and_scores):
    return np.array([(0, 0, 9, 9, *pair) for pair in classes_and_scores], np.float32).reshape(-1, 6)


def test_ap_and_threshold():
    labels = [make_detections((0, 1))[:, :5]] * 2 + [make_detections()[:, :5]] * 4
    detections = [make_detections((0, score)) for score in (0.9, 0.5, 0.7, 0.2, 0.2, 0.2)]
    (summary,) = compute_curves(labels, detections, ["object"]).values()
    assert summary.ap50 == pytest.approx(100 * (51 + 50 * 2 / 3) / 101)
    assert summary.choose_threshold("broken") == 0.5


@pytest.mark.parametrize(
    ("threshold_range", "expected"), [((0.4, 0.7), 0.4), ((0.11, 0.54), 0.2), ((0.05, 0.12), 0.12)]
)
def test_string_threshold_is_tracking_minimum_clamped_to_f1_range(threshold_range, expected):
    assert CurveSummary(90, *threshold_range).choose_threshold("insulator") == expected


def test_alarm_rate_counts_defects_only():
    rows_by_image = [make_detections((0, 0.9), (2, 0.5))] + [make_detections((0, 0.9))] * 9
    assert format_alarm_rate(rows_by_image) == "1 of 10: 10.0% (1.8% to 40.4%)"


def test_count_tp_fp_counts_each_defect_once_and_ignores_strings():
    labels = np.array([[0, 0, 99, 99, 0], [0, 0, 9, 9, 1], [50, 50, 59, 59, 3]], np.float32)
    false_positive = np.array([[20, 20, 29, 29, 3, 0.9]], np.float32)
    assert count_tp_fp(
        labels, np.vstack([make_detections((1, 0.9), (2, 0.5), (0, 0.9)), false_positive])
    ) == (1, 1)
    assert count_tp_fp(labels, make_detections()) == (0, 0)


def choose_thresholds(*data_sets):
    """Each data set is its labels and its `DetectionSets`."""
    tables = [build_score_table(labels, sets, [1, 2, 3]) for labels, sets in data_sets]
    return search_thresholds(tables, [0.3] * 3)


@pytest.mark.parametrize(("crop_count", "expected"), [(40, 0.3), (20, 0.36)])
def test_thresholds_rise_only_as_far_as_the_alarm_limit_needs(crop_count, expected):
    labels, true_positive = make_detections((2, 1))[:, :5], make_detections((2, 0.8))
    crops = [
        make_detections((1, 0.355)),
        make_detections((2, 0.9)),
        *[make_detections()] * (crop_count - 2),
    ]
    thresholds = choose_thresholds(([labels], DetectionSets([true_positive], [], [], crops)))
    assert thresholds == [expected, 0.3, 0.3]


@pytest.mark.parametrize("set_name", ["healthy_images", "healthy_crops"])
def test_alarm_limits_apply_to_each_data_set_separately(set_name):
    labels, empty = [make_detections()[:, :5]], DetectionSets([make_detections()], [], [], [])
    easy = empty._replace(**{set_name: [make_detections()] * 100})
    hard = empty._replace(**{set_name: [make_detections((1, 0.355)), *[make_detections()] * 9] * 2})
    assert choose_thresholds((labels, easy), (labels, hard)) == [0.36, 0.3, 0.3]


def test_too_few_crops_do_not_set_a_threshold():
    crops = [make_detections((1, 0.9))] * 12
    sets = DetectionSets([make_detections()], [], [], crops)
    assert choose_thresholds(([make_detections()[:, :5]], sets)) == [0.3] * 3


@pytest.mark.parametrize("seed", range(3))
def test_threshold_search_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    defects, healthy = rng.random((30, 2)), rng.random((40, 2)) ** 4
    table = ScoreTable(10, defects, np.zeros((0, 2)), [AlarmLimit(healthy, 0.1)])

    def count_passing(scores, thresholds):
        return (scores >= thresholds).any(axis=1).sum()

    allowed = [
        thresholds
        for thresholds in product(CANDIDATES, repeat=2)
        if count_passing(healthy, thresholds) <= 4
    ]
    chosen = tuple(search_thresholds([table], [0, 0]))
    assert chosen in allowed
    assert count_passing(defects, chosen) == max(
        count_passing(defects, thresholds) for thresholds in allowed
    )


def test_more_than_three_classes_share_one_alarm_limit():
    healthy = np.vstack([0.5 * np.eye(5), np.zeros((15, 5))])
    table = ScoreTable(5, 0.4 * np.eye(5), np.zeros((0, 5)), [AlarmLimit(healthy, 0.2)])
    assert sorted(search_thresholds([table], [0.1] * 5)) == [0.1] * 4 + [0.51]


class ColourDetector(Detector):
    """Scores `broken` by a cell's red level, and `flashover` by its green level."""

    def __init__(self):
        super().__init__()
        self.scores = ScoreLayer(3, 3)
        self.scores.weight.data = 8 * torch.eye(3)[..., None, None]

    def forward(self, images):
        logits = self.scores(torch.nn.functional.avg_pool2d(images, 8))
        return Predictions(logits, logits.flatten(2), *build_grid([logits], [8]))


@pytest.mark.parametrize(("class_name", "expected_x"), [("broken", 100), ("flashover", 500)])
def test_heat_map_peaks_on_the_region_that_raises_the_class(class_name, expected_x):
    pixels = np.zeros((320, 640, 3), np.uint8)
    pixels[140:180, 80:120, 0] = pixels[140:180, 480:520, 1] = 255
    checkpoint = Checkpoint(RECIPES["inspector"], ColourDetector(), [])
    heat, score = compute_heat_map(
        checkpoint, LabelledImage(Path(), pixels, make_detections()), class_name
    )
    assert heat.shape == pixels.shape[:2]
    assert np.argwhere(heat > 0.9).mean(axis=0) == pytest.approx([160, expected_x], abs=8)
    assert score > 0.9


@pytest.mark.parametrize("upright", [False, True])
def test_healthy_crops_exclude_defects(upright):
    image = np.zeros((100, 300, 3), np.uint8)
    image[45:55, 100:110] = image[45:55, 120:130] = 255
    labels = np.array([[10, 40, 290, 60, 0], [120, 45, 130, 55, 2], [100, 45, 110, 55, 1]], "f")
    if upright:
        image, labels = image.swapaxes(0, 1), labels[:, [1, 0, 3, 2, 4]]
    crops = list(extract_healthy_crops(LabelledImage(Path(), image, labels)))
    assert [sorted(crop.shape[:2]) for crop in crops] == [[40, 88], [40, 158]]
    assert not any(crop.any() for crop in crops)


@pytest.mark.parametrize(("flipped", "expected_count"), [(False, 1), (True, 4)])
def test_flipped_detection_sets_contain_four_flips_of_each_crop(flipped, expected_count):
    pixels = np.random.default_rng(0).integers(256, size=(60, 100, 3), dtype=np.uint8)
    image = LabelledImage(Path(), pixels, np.array([[10, 20, 90, 40, 0], [80, 25, 90, 35, 1]], "f"))
    mock_detector = SimpleNamespace(
        detect=lambda paths, _: paths, detect_pixels=lambda crops, _: crops
    )
    crops = detect_sets(mock_detector, [image], None, flipped).healthy_crops
    assert len(crops) == len({crop.tobytes() for crop in crops}) == expected_count
    assert len({crop.sum() for crop in crops}) == 1


@pytest.mark.parametrize(
    ("test_entry", "image_count", "is_marked"),
    [("", 3, True), ("test: held/images/train", 6, False)],
)
def test_report_prefers_the_test_split_and_marks_a_validation_split(
    tmp_path, test_entry, image_count, is_marked
):
    for name, count in (("train", 2), ("val", 3), ("held", 6)):
        write_data_set(tmp_path / name, count)
    (tmp_path / "data.yaml").write_text(
        f"train: train/images/train\nval: val/images/train\n{test_entry}\nnames: {list(CLASSES)}"
    )

    class StringOnlyDetector(DetectorCli):
        def detect(self, images, confidence=None):
            return [np.array([[0, 0, 1, 1, 0, 0.5]], np.float32) for _ in images]

    report = "\n".join(generate_report(StringOnlyDetector(Path(), None), [tmp_path], None))
    assert f"0 in {image_count} photos" in report
    assert ("validation split" in report) == is_marked

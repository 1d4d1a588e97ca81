from pathlib import Path

import cv2
import numpy as np
import pytest

from pylonwatch_train.augment.geometry import AffineCrop, warp_affine
from pylonwatch_train.augment.synthetic_defects import MISSING, remove_disc
from pylonwatch_train.data.axis import find_axis
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.labels import Sample, get_centres

PITCH, RADIUS = 24, 24
NO_LABELS = np.zeros((0, 5), np.float32)


def draw_rotated_string(degrees):
    """Red discs on black, with the axis that `find_axis` estimates."""
    image = np.zeros((320, 320, 3), np.uint8)
    for disc_index in range(-4, 5):
        cv2.ellipse(image, (160 + PITCH * disc_index, 160), (7, RADIUS), 0, 0, 360, (200, 0, 0), -1)
    horizontal = LabelledImage(Path(), image, NO_LABELS)
    image = warp_affine(horizontal, AffineCrop(horizontal.size / 2, (224, 224), 1, degrees)).image
    x, y, width, height = cv2.boundingRect((image[..., 0] > 150).astype(np.uint8))
    box = np.array([x, y, x + width, y + height, 0], np.float32)
    return Sample(image, NO_LABELS), find_axis(LabelledImage(Path(), image, box[None]), box)


@pytest.mark.parametrize("degrees", [0, 30, 90, 135])
def test_find_axis_estimates_pitch_radius_and_centre(degrees):
    _, axis = draw_rotated_string(degrees)
    direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    assert abs(axis.pitch @ direction) == pytest.approx(PITCH, abs=1.5)
    assert axis.radius == pytest.approx(RADIUS, abs=4)
    np.testing.assert_allclose(axis.centre, 112, atol=2)


def test_noise_has_no_axis():
    image = np.random.default_rng(0).integers(0, 255, (100, 300, 3), np.uint8)
    box = np.array([10, 20, 290, 80, 0], np.float32)
    assert find_axis(LabelledImage(Path(), image, box[None]), box) is None


def test_remove_disc_removes_and_labels_one_disc():
    sample, axis = draw_rotated_string(0)
    damaged = remove_disc(sample, axis, np.random.default_rng(0))
    (label,) = damaged.labels
    has_disc = damaged.image[112 - 18, 16::PITCH, 0] > 150
    assert label[4] == MISSING
    assert has_disc.sum() == 8
    assert get_centres(label)[0] == pytest.approx(16 + PITCH * has_disc.argmin(), abs=PITCH / 3)
    assert remove_disc(damaged, axis, np.random.default_rng(0)) is damaged, (
        "overlaps the first label"
    )

from pathlib import Path

import cv2
import numpy as np
import pytest
from synthetic_data import DEFECT_COLOURS, draw_synthetic_image

from pylonwatch_train.augment import photometric
from pylonwatch_train.augment.copy_paste import paste_patch
from pylonwatch_train.augment.geometry import (
    AffineCrop,
    build_letterbox,
    clip_boxes,
    elastic_deform,
    warp_affine,
)
from pylonwatch_train.data.crops import CropSampler, filter_inspectable
from pylonwatch_train.data.frames import FrameSampler
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.data.tile_scale import TileScale
from pylonwatch_train.labels import IGNORED, Sample, filter_defects, get_centres


def find_bright_box(image):
    x, y, width, height = cv2.boundingRect((image[..., 0] > 185).astype(np.uint8))
    return [x, y, x + width, y + height]


@pytest.mark.parametrize("degrees", [0, 30, 90, 225])
@pytest.mark.parametrize("scale", [0.2, 1.5])
@pytest.mark.parametrize("mirrored", [False, True])
def test_warp_affine_transforms_boxes_with_pixels(degrees, scale, mirrored):
    pixels = np.full((301, 403, 3), 114, np.uint8)
    cv2.ellipse(pixels, (240, 120), (40, 20), 0, 0, 360, (255, 255, 255), -1)
    image = LabelledImage(Path(), pixels, np.array([[*find_bright_box(pixels), 1]], np.float32))
    sample = warp_affine(
        image, AffineCrop(image.size / 2, (320, 288), scale, degrees, mirrored, stretch=1.1)
    )
    tolerance = 0.6 if degrees % 90 == 0 else 0.6 + 2.5 * scale
    np.testing.assert_allclose(
        sample.labels[0, :4], find_bright_box(sample.image), atol=tolerance + 0.6
    )


@pytest.mark.parametrize("seed", range(4))
def test_elastic_deform_transforms_boxes_with_pixels(seed):
    image = cv2.circle(np.zeros((96, 96, 3), np.uint8), (40, 50), 12, (255, 255, 255), -1)
    labels = np.array([[*find_bright_box(image), 1]], np.float32)
    deformed = elastic_deform(Sample(image, labels), np.random.default_rng(seed))
    np.testing.assert_allclose(deformed.labels[0, :4], find_bright_box(deformed.image), atol=1.5)


def test_letterbox_pads_with_grey():
    image = draw_synthetic_image(0)
    window = build_letterbox(image, (192, 96))
    sample = warp_affine(image, window)
    np.testing.assert_array_equal(sample.image[:, 32:160], image.image)
    assert (sample.image[:, :32] == 114).all()


def test_clipped_boxes_are_kept_ignored_or_dropped():
    labels = np.array([[x, 0, x + 20, 20, 1] for x in (-4, -15, -30)], np.float32)
    assert clip_boxes(labels, (50, 50)).tolist() == [[0, 0, 16, 20, 1], [0, 0, 5, 20, IGNORED]]


def test_paste_patch_adds_the_patch_label():
    target = Sample(np.zeros((64, 64, 3), np.uint8), np.zeros((0, 5), np.float32))
    patch = Sample(np.zeros((18, 18, 3), np.uint8), np.array([[4, 5, 14, 13, 2]], np.float32))
    patch.image[5:13, 4:14] = 255
    pasted = paste_patch(target, patch, np.array([40, 20]))
    assert pasted.labels.tolist() == [[*find_bright_box(pasted.image), 2]]
    assert paste_patch(pasted, patch, np.array([44, 22])) is pasted, "overlaps the first patch"
    assert paste_patch(target, patch, np.array([60, 2])) is target, "out of bounds"


@pytest.mark.parametrize(
    ("sampler_class", "scale"), [(CropSampler, TileScale(128, 32)), (FrameSampler, (256, 192))]
)
def test_sampled_labels_are_centred_on_defect_pixels(sampler_class, scale, monkeypatch):
    # Synthetic defects have colours of their own.
    monkeypatch.setattr(CropSampler, "_get_axis", lambda *_: None)
    data_set = DataSet("synthetic", [draw_synthetic_image(seed) for seed in range(60)], [])
    sampler = sampler_class([data_set], scale, np.random.default_rng(0))
    errors = []
    for sample in (sampler.draw((160, 128)) for _ in range(150)):
        for defect in filter_defects(sample.labels):
            x, y = get_centres(defect).astype(int)
            errors.append(np.abs(sample.image[y, x] - np.array(DEFECT_COLOURS[defect[4]])).max())
    assert len(errors) > 80
    assert np.mean(np.array(errors) < 100) > 0.97


@pytest.mark.parametrize("augmentation", photometric.AUGMENTATION_PROBABILITIES)
def test_photometric_augmentation_returns_a_modified_copy(augmentation):
    image = draw_synthetic_image(0).image
    augmented = augmentation(image, np.random.default_rng(1))
    np.testing.assert_array_equal(image, draw_synthetic_image(0).image)
    assert (augmented.shape, augmented.dtype) == (image.shape, image.dtype)
    assert 0 < cv2.absdiff(augmented, image).mean() < 80


def test_filter_inspectable_drops_thin_strings():
    labels = np.array([[0, 0, 90, 10, 0], [0, 0, 90, 20, 0], [0, 0, 5, 5, 1]], np.float32)
    np.testing.assert_array_equal(filter_inspectable(labels), labels[1:])


@pytest.mark.parametrize(
    ("box_size", "expected"),
    [
        ((100, 1000), [1.28]),
        ((600, 800), [0.32, 0.64]),
        ((30, 40), [3.0]),
    ],
    ids=["upright", "squat or slanted", "small"],
)
def test_only_an_ambiguous_box_has_a_coarse_scale(box_size, expected):
    assert TileScale(320, 128).get_scales(np.array([0, 0, *box_size])) == pytest.approx(expected)


def test_simulated_distance_removes_detail_and_keeps_the_size():
    image = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
    distant = photometric.simulate_distance(image, 0.25, np.random.default_rng(0))
    assert distant.shape == image.shape
    assert distant.std() < image.std() / 3

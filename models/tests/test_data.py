import codecs
import shutil
from pathlib import Path

import numpy as np
import pytest
from synthetic_data import draw_synthetic_image, write_data_set

from pylonwatch_train.data import split
from pylonwatch_train.data.batches import BatchDataset
from pylonwatch_train.data.labelled_image import LabelledImage
from pylonwatch_train.data.yolo_dataset import YoloDataset
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import CLASSES
from pylonwatch_train.recipes import RECIPES


def read_split(location, split_name):
    return YoloDataset(location).read_split(split_name, CLASSES)


def assert_matches_synthetic_images(data_directory):
    images = read_split(data_directory, "train")
    assert len(images) == 9
    for seed, image in enumerate(images):
        np.testing.assert_array_equal(image.image, draw_synthetic_image(seed).image)
        np.testing.assert_allclose(image.labels, draw_synthetic_image(seed).labels, atol=0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows(data_directory, encoding):
    for file in [data_directory / "data.yaml", *data_directory.glob("labels/train/*")]:
        text = file.read_text().replace("/", "\\").replace("\n", " \r\n\r\n")
        file.write_bytes(codecs.encode(text, encoding))
    for file in list(data_directory.glob("*/train/*")):
        file.rename(file.with_suffix(file.suffix.upper()))
    assert_matches_synthetic_images(data_directory)


def test_class_names_can_be_a_reordered_map(data_directory):
    names = "{3: Insulator, 2: broken, 1: flashover, 0: missing}"
    (data_directory / "data.yaml").write_text(f"train: [images/train]\nnames: {names}")
    for file in data_directory.glob("labels/train/*"):
        rows = file.read_text().splitlines()
        file.write_text("\n".join(f"{3 - int(row[0])}{row[1:]}" for row in rows))
    assert_matches_synthetic_images(data_directory / "data.yaml")


@pytest.mark.parametrize(
    "entry", ["train: list.txt", "path: images\ntrain: train", "train: ../images/train"]
)
def test_split_entry_accepts_list_file_and_relative_paths(data_directory, entry):
    (data_directory / "list.txt").write_text(
        "".join(f"./images/train/0{index}.png\n" for index in range(9))
    )
    (data_directory / "images/train/._00.png").write_text("a macOS resource fork")
    (data_directory / "data.yaml").write_text(
        f"{entry}\nnames: [insulator, broken, flashover, missing]"
    )
    assert_matches_synthetic_images(data_directory)


def test_image_without_label_file_is_background(data_directory):
    (data_directory / "labels/train/00.txt").unlink()
    assert read_split(data_directory, "train")[0].labels.shape == (0, 5)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("data.yaml", "train: [", "not valid YAML"),
        ("data.yaml", "", "must be a YAML map"),
        ("data.yaml", "train: images/train", "needs 'names'"),
        ("data.yaml", "names: [broken]", "no 'train' entry"),
        ("data.yaml", "train: gone\nnames: [broken]", "gone does not exist"),
        ("data.yaml", "train: labels\nnames: [broken]", "contains no images"),
        ("images/train/00.png", "text", "00.png as an image"),
        ("labels/train/00.txt", "\n0 .5 .5 .2", "00.txt, line 2: expected 5 values"),
        ("labels/train/00.txt", "7 .5 .5 .2 .2", "class 7 is not in 'names'"),
        ("labels/train/00.txt", "0 50 50 20 20", "fractions"),
        ("labels/train/00.txt", "0 nan .5 .2 .2", "fractions"),
        ("labels/train/00.txt", "0 .5 .5 0 .2", "no area"),
        ("labels/train/00.txt", "0 0,5 .5 .2 .2", "line 1: .*0,5"),
    ],
)
def test_invalid_data_raises_input_error(data_directory, file, content, message):
    (data_directory / file).write_text(content)
    with pytest.raises(InputError, match=message):
        read_split(data_directory, "train")


def test_missing_labels_error_names_the_expected_path(data_directory):
    shutil.rmtree(data_directory / "labels")
    with pytest.raises(InputError, match=r"expected files like .*labels/train/00\.txt"):
        read_split(data_directory, "train")


def test_validation_split_does_not_divide_scenes():
    scenes = [draw_synthetic_image(seed) for seed in range(12)]
    images = [
        LabelledImage(Path(f"{index // 4}"), scenes[index // 4].image, scenes[0].labels)
        for index in range(48)
    ]
    training, validation = split.split_train_val(images)
    assert 6 <= len(validation) <= 12
    assert len(training) + len(validation) == 48
    assert not {image.path for image in training} & {image.path for image in validation}


@pytest.mark.parametrize(
    ("val_entry", "expected_count"),
    [("other/images/train", 9), ("images/train", 0), ("images/test", 0), ("test/images", 0)],
)
def test_val_is_used_unless_it_names_training_or_test_images(
    data_directory, val_entry, expected_count
):
    other = write_data_set(data_directory / "other")
    for directory in ("images/test", "test/images"):
        shutil.copytree(other / "images/train", data_directory / directory)
    (data_directory / "data.yaml").write_text(
        f"train: images/train\nval: {val_entry}\nnames: {list(CLASSES)}"
    )
    (data_set,) = split.load_data_sets([data_directory])
    separate_images = [
        image
        for image in data_set.validation
        if image.path.parent != data_directory / "images/train"
    ]
    assert len(separate_images) == expected_count
    assert len(data_set.training) + len(data_set.validation) == 9 + expected_count


def test_new_classes_follow_the_built_in_ones_and_unlisted_ones_are_masked(data_directory):
    (data_directory / "data.yaml").write_text(
        "train: images/train\nnames: [insulator, Nest, kite, missing]"
    )
    (data_set,) = split.load_data_sets([data_directory], class_names=["kite"])
    images = sorted(data_set.training + data_set.validation, key=lambda image: image.path)
    assert [image.labels[1, 4] for image in images[:3]] == [5, 4, 3]
    assert {image.unlabelled_classes for image in images} == {frozenset({1, 2})}


@pytest.mark.parametrize(
    ("split_name", "expected_mask"),
    [("train-without-strings", [False, True, True, True]), ("unlabelled", [False] * 4)],
)
def test_batches_mask_the_classes_that_a_split_does_not_label(
    data_directory, split_name, expected_mask
):
    for file in (write_data_set(data_directory / "extra") / "labels/train").iterdir():
        file.write_text(file.read_text().splitlines()[1])
    with (data_directory / "data.yaml").open("a") as file:
        file.write(f"{split_name}: extra/images/train\n")
    (data_set,) = split.load_data_sets([data_directory])
    extra = [image for image in data_set.training if "extra" in image.path.parts]
    assert len(extra) == 9
    batch = next(iter(BatchDataset([split.DataSet("extra", extra, [])], RECIPES["teacher"], 0)))
    assert batch.class_mask.tolist() == [expected_mask] * 4


def test_the_cache_is_reused_until_an_image_changes(data_directory, tmp_path):
    def read_first_image():
        return YoloDataset(data_directory).read_split("train", CLASSES, tmp_path / "cache")[0].image

    for _ in range(2):
        np.testing.assert_array_equal(read_first_image(), draw_synthetic_image(0).image)
    assert len(list(tmp_path.glob("cache/*.rgb"))) == 1
    shutil.copyfile(data_directory / "images/train/01.png", data_directory / "images/train/00.png")
    np.testing.assert_array_equal(read_first_image(), draw_synthetic_image(1).image)

import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from synthetic_data import SHIPPED_DIRECTORY, draw_synthetic_image

from pylonwatch_train import weights
from pylonwatch_train.cli import main
from pylonwatch_train.data.batches import to_image_tensor
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import CLASSES
from pylonwatch_train.onnx_tools import files
from pylonwatch_train.training import model_directory
from pylonwatch_train.training.retention import RetentionLoss

MODEL_DIRECTORY = SHIPPED_DIRECTORY / "fast"
IMAGES = to_image_tensor([draw_synthetic_image(0).image], torch.device("cpu"))


@pytest.fixture
def mock_binary(tmp_path):
    """A mock of `pylonwatch detect --json` that detects a nest in the corner of every image."""
    path = tmp_path / "pylonwatch"
    detections = json.dumps([{"class": "nest", "score": 0.555, "box": [0, 0, 2, 2]}])
    path.write_text(
        f"#!{sys.executable}\nimport json, sys\n"
        "for source in filter(lambda name: name.endswith('.png'), sys.argv):\n"
        f"    print(json.dumps(dict(source=source, detections={detections})))\n"
    )
    path.chmod(0o755)
    return path


def test_added_classes_leave_the_old_outputs_unchanged(tmp_path):
    original = weights.load(SHIPPED_DIRECTORY / "insu-yolo/model.safetensors")
    weights.save(weights.add_classes(original, ["missing", "nest"]), tmp_path / "extended")
    extended = weights.load(tmp_path / "extended")
    assert extended.recipe.names == (*CLASSES, "nest")
    logits = extended.network(IMAGES).logits
    torch.testing.assert_close(logits[:, :4], original.network(IMAGES).logits)


def test_new_class_is_assigned_to_inspector_only_if_on_strings():
    image = draw_synthetic_image(0)
    string = image.labels[0]
    image.labels = np.array([string, [*string[:4], 4], [120, 90, 128, 96, 5]], np.float32)
    data_sets = [DataSet("synthetic", [image], [])]
    checkpoints = model_directory.load_checkpoints(MODEL_DIRECTORY)
    stages = model_directory.plan_stages(checkpoints, data_sets, [*CLASSES, "rust", "nest"])
    assert {stage.file.stem: stage.labelled_names for stage in stages} == {
        "scout": ["insulator"],
        "inspector": ["rust"],
        "reviewer": ["rust"],
        "objects": ["nest"],
    }
    assert model_directory.divide_minutes(stages, 60) == [10, 20, 10, 20]


@pytest.mark.parametrize(
    ("model", "source_stem", "recipe_name"),
    [("fast", "scout", "objects"), ("accurate", "inspector", "objects-transformer")],
)
def test_object_network_starts_from_the_shipped_backbone(model, source_stem, recipe_name):
    image = draw_synthetic_image(0)
    image.labels = np.array([image.labels[0], [120, 90, 128, 96, 4]], np.float32)
    checkpoints = model_directory.load_checkpoints(SHIPPED_DIRECTORY / model)
    data_sets = [DataSet("synthetic", [image], [])]
    stage = model_directory.plan_stages(checkpoints, data_sets, [*CLASSES, "nest"])[-1]

    assert stage.checkpoint.recipe.name == recipe_name
    assert stage.checkpoint.recipe.exported_names == ("nest",)
    source = checkpoints[SHIPPED_DIRECTORY / model / f"{source_stem}.safetensors"].network
    network = stage.checkpoint.network
    torch.testing.assert_close(network(IMAGES).logits[:, 0], source(IMAGES).logits[:, 0])
    # The new class must not inherit the output of a defect class.
    assert network.scores.bias[1].sigmoid().item() == pytest.approx(0.01)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_retention_loss_applies_only_to_unlabelled_classes(is_labelled):
    retention = RetentionLoss(MODEL_DIRECTORY / "scout.safetensors")
    predictions = retention.original(IMAGES)
    shifted = predictions._replace(logits=predictions.logits + 3)
    class_mask = torch.tensor([[is_labelled]])
    before, after = (retention(IMAGES, output, class_mask) for output in (predictions, shifted))
    assert (after > before) != is_labelled


def test_one_command_trains_calibrates_and_exports_a_new_class(
    data_directory, mock_binary, tmp_path
):
    (data_directory / "data.yaml").write_text("train: images/train\nnames: [nest]")
    for file in data_directory.glob("labels/train/*"):
        file.write_text("0 0.5 0.5 0.9 0.9" if file.stem != "00" else "")
    output_directory = tmp_path / "tuned"
    options = (
        f"--data {data_directory} --minutes 0.01 --reports 1 --binary {mock_binary} --threads 1"
    )
    main(f"fine-tune {MODEL_DIRECTORY} {options} --out {output_directory}".split())

    for file in MODEL_DIRECTORY.iterdir():
        assert (output_directory / file.name).read_bytes() == file.read_bytes()
    thresholds = files.metadata(files.read(output_directory / "objects.onnx"), "thresholds")
    # Just above the mock's false boxes.
    assert thresholds == {"nest": 0.56}


def test_a_directory_without_a_full_frame_network_is_refused(tmp_path):
    for file in MODEL_DIRECTORY.glob("inspector.*"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    with pytest.raises(InputError, match="neither scout"):
        model_directory.load_checkpoints(tmp_path)


@pytest.mark.parametrize("metadata", ["{", "[]", '{"recipe": "scout"}'])
def test_weights_with_damaged_metadata_are_refused(tmp_path, metadata):
    save_file(
        load_file(MODEL_DIRECTORY / "scout.safetensors"),
        tmp_path / "weights",
        {"pylonwatch": metadata},
    )
    with pytest.raises(InputError, match="does not contain the weights"):
        weights.load(tmp_path / "weights")

from dataclasses import replace

import numpy as np
import pytest
import torch
from synthetic_data import CONVOLUTIONAL_RECIPES, SHIPPED_DIRECTORY

from pylonwatch_train import weights
from pylonwatch_train.networks.registry import build_network
from pylonwatch_train.onnx_tools import check, files, precision
from pylonwatch_train.onnx_tools.export import export
from pylonwatch_train.onnx_tools.runtime import Session
from pylonwatch_train.recipes import RECIPES


def assert_onnx_matches_network(file, network, names, tolerance=0.01):
    model = files.read(file)
    session = Session(file)
    assert check.find_tensorrt_errors(model) == []
    assert not {"Gather", "Shape"} & {node.op_type for node in model.graph.node}
    assert [model.graph.input[0].name, model.graph.output[0].name] == ["images", "output0"]
    assert files.metadata(model, "names") == list(files.metadata(model, "thresholds")) == [*names]

    images = torch.rand(1, 3, *session.input_size[::-1])
    with torch.no_grad():
        predictions = network.eval()(images)
    box_centres, box_sizes, scores = np.split(session.run(images.numpy()), [2, 4], axis=1)
    corners = np.concatenate([box_centres - box_sizes / 2, box_centres + box_sizes / 2], axis=1)
    np.testing.assert_allclose(
        corners, predictions.get_corners(), atol=10 * tolerance, rtol=tolerance / 10
    )
    expected_scores = predictions.logits[:, -len(names) :].sigmoid()
    np.testing.assert_allclose(scores, expected_scores, atol=1e-6, rtol=tolerance)


@pytest.mark.parametrize("name", [*CONVOLUTIONAL_RECIPES, "teacher"])
def test_onnx_matches_pytorch(name, tmp_path, monkeypatch):
    recipe = RECIPES[name]
    # An untrained network amplifies rounding errors, which could mask an export error.
    monkeypatch.setattr(precision, "to_fp16", lambda _: None)
    network = build_network(recipe)
    # Without real statistics, an untrained network's output hardly depends on its input.
    torch.optim.swa_utils.update_bn([torch.rand(4, 3, 96, 128)], network)
    checkpoint = weights.Checkpoint(replace(recipe, input_size=(128, 96)), network, [])
    file = export(checkpoint, {}, tmp_path)
    assert_onnx_matches_network(file, network, recipe.exported_names)


@pytest.mark.parametrize(
    "model_path",
    sorted(SHIPPED_DIRECTORY.glob("*/*.onnx")),
    ids=lambda file: f"{file.parent.name}/{file.stem}",
)
def test_shipped_graphs_match_their_weights(model_path):
    checkpoint = weights.load(model_path.with_suffix(".safetensors"))
    assert_onnx_matches_network(
        model_path, checkpoint.network, checkpoint.recipe.exported_names, tolerance=0.1
    )

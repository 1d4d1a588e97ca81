"""Write a network as the ONNX model that `pylonwatch` loads."""

import io
import warnings
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import onnx
import torch
from onnxscript.optimizer import fold_constants, optimize
from torch import Tensor, nn

from pylonwatch_train import weights
from pylonwatch_train.data.tile_scale import STRING_ASPECT
from pylonwatch_train.metrics import FALLBACK_THRESHOLD
from pylonwatch_train.networks.detector import Detector
from pylonwatch_train.networks.layer_norm import decompose_layer_norms
from pylonwatch_train.onnx_tools import check, files, precision
from pylonwatch_train.recipes import Recipe


class DecodedDetector(nn.Module):
    """Batch x (4 + classes) x cells: each box's centre and size, then class probabilities."""

    def __init__(self, network: Detector, class_count: int) -> None:
        """Only the last `class_count` classes are output."""
        super().__init__()
        self.network = network
        self.class_count = class_count

    def forward(self, images: Tensor) -> Tensor:
        predictions = self.network(images)
        left_top, right_bottom = predictions.distances[:, :2], predictions.distances[:, 2:]
        box_centres = predictions.points + (right_bottom - left_top) / 2
        scores = predictions.logits[:, -self.class_count :].sigmoid()
        return torch.cat([box_centres, left_top + right_bottom, scores], dim=1)


def export(checkpoint: weights.Checkpoint, thresholds: dict[str, float], directory: Path) -> Path:
    """Write the ONNX model and its weights into `directory`, and return the ONNX file's path."""
    recipe = checkpoint.recipe
    model = _trace_network(checkpoint.network, recipe)
    precision.to_fp16(model)
    metadata = {
        "names": recipe.exported_names,
        "layout": "v8",
        "thresholds": {
            name: thresholds.get(name, FALLBACK_THRESHOLD) for name in recipe.exported_names
        },
        "nms_iou": recipe.nms_iou,
        "string_thickness": recipe.string_thickness,
        "string_aspect": STRING_ASPECT if recipe.string_thickness else None,
        "provenance": {
            "recipe": recipe.name,
            "kit": version("pylonwatch-train"),
            "training": checkpoint.history,
            "thresholds_from": "validation views",
        },
    }
    files.update_metadata(
        model, {key: value for key, value in metadata.items() if value is not None}
    )
    check.require_tensorrt_support(model)

    directory.mkdir(parents=True, exist_ok=True)
    file = directory / f"{recipe.file_stem}.onnx"
    onnx.save(model, file)
    weights.save(checkpoint, file.with_suffix(".safetensors"))
    return file


def _trace_network(network: Detector, recipe: Recipe) -> onnx.ModelProto:
    network = deepcopy(network).cpu()
    network.fix_input_size(recipe.input_size)
    decompose_layer_norms(network)
    buffer = io.BytesIO()
    # The dynamo exporter needs opset 18. Tracing warns that shapes become constants, as intended.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            DecodedDetector(network, len(recipe.exported_names)).eval(),
            (torch.zeros(1, 3, *recipe.input_size[::-1]),),
            buffer,  # type: ignore[arg-type]
            input_names=[files.INPUT_NAME],
            output_names=[files.OUTPUT_NAME],
            opset_version=check.MAX_OPSET,
            dynamo=False,
        )
    model = optimize(onnx.load_from_string(buffer.getvalue()))
    # By default a ConstantOfShape is kept, and the shapes after it stay unknown.
    fold_constants(model, should_fold=lambda node: node.op_type == "ConstantOfShape" or None)
    model.graph.ClearField("value_info")
    model = optimize(model)
    model.ir_version = check.MAX_IR_VERSION
    return model

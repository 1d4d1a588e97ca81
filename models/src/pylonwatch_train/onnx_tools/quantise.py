"""Static INT8 quantisation in the one form that TensorRT accepts: symmetric QDQ, float biases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from pylonwatch_train.data.batches import to_image_tensor
from pylonwatch_train.data.crops import CropSampler
from pylonwatch_train.data.frames import FrameSampler
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import Floats
from pylonwatch_train.onnx_tools import check, files, precision
from pylonwatch_train.onnx_tools.runtime import Session
from pylonwatch_train.recipes import RECIPES

CALIBRATION_SAMPLE_COUNT = 64


class _CalibrationReader:
    def __init__(self, inputs: list[Floats]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, Floats] | None:
        return next(({files.INPUT_NAME: images} for images in self._inputs), None)


def quantise_model(source: Path, data_sets: Sequence[DataSet], destination: Path) -> float:
    """Write an INT8 copy, and return the mean absolute change of an input's top score."""
    model = files.read(source)
    provenance = files.metadata(model, "provenance")
    if provenance.get("precision") == "int8":
        raise InputError(f"{source} is already quantised")
    if destination.resolve() == source.resolve():
        raise InputError(f"the INT8 model would overwrite {source}; choose another --out")
    inputs = _draw_inputs(provenance["recipe"], data_sets, 2 * CALIBRATION_SAMPLE_COUNT)
    destination.parent.mkdir(parents=True, exist_ok=True)
    precision.to_fp32(model)
    quantization.quantize_static(
        model,
        destination,
        _CalibrationReader(inputs[:CALIBRATION_SAMPLE_COUNT]),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=["Conv"],
        nodes_to_exclude=_find_output_convolutions(model.graph),
        per_channel=True,
        activation_type=quantization.QuantType.QInt8,
        weight_type=quantization.QuantType.QInt8,
        extra_options={"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False},
    )
    quantised = files.read(destination)
    files.update_metadata(quantised, {"provenance": provenance | {"precision": "int8"}})
    check.require_tensorrt_support(quantised)
    onnx.save(quantised, destination)

    float_scores = _compute_top_scores(source, inputs[CALIBRATION_SAMPLE_COUNT:])
    int8_scores = _compute_top_scores(destination, inputs[CALIBRATION_SAMPLE_COUNT:])
    return float(np.abs(int8_scores - float_scores).mean())


def _compute_top_scores(model_path: Path, inputs: list[Floats]) -> Floats:
    session = Session(model_path)
    return np.array([session.run(images)[0, 4:].max() for images in inputs])


def _draw_inputs(recipe_name: str, data_sets: Sequence[DataSet], input_count: int) -> list[Floats]:
    recipe = RECIPES[recipe_name]
    rng = np.random.default_rng(0)
    samplers: list[FrameSampler | CropSampler] = []
    if recipe.batch_spec.frame_count:
        samplers.append(FrameSampler(data_sets, recipe.input_size, rng))
    if recipe.tile_scale:
        samplers.append(CropSampler(data_sets, recipe.tile_scale, rng))
    images = (
        samplers[index % len(samplers)].draw(recipe.input_size).image
        for index in range(input_count)
    )
    return [to_image_tensor([image], torch.device("cpu")).contiguous().numpy() for image in images]


def _find_output_convolutions(graph: onnx.GraphProto) -> list[str]:
    """These stay float, like the decoding after them, or low scores round to zero."""
    downstream_tensors = {output.name for output in graph.output}
    node_names = []
    for node in reversed(graph.node):
        if downstream_tensors.intersection(node.output):
            if node.op_type == "Conv":
                node_names.append(node.name)
            else:
                downstream_tensors.update(node.input)
    return node_names

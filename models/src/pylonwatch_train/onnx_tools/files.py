"""Read and write ONNX files and their metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from pylonwatch_train.errors import InputError

INPUT_NAME, OUTPUT_NAME = "images", "output0"


def read(file: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(file)
    except Exception as error:  # Protobuf's decode errors share no base with OSError.
        raise InputError(f"cannot read {file} as an ONNX model: {error}") from error
    if not model.graph.node:
        raise InputError(f"{file} contains no ONNX graph")
    return model


def metadata(model: onnx.ModelProto, key: str) -> Any:
    for entry in model.metadata_props:
        if entry.key == key:
            try:
                return json.loads(entry.value)
            except json.JSONDecodeError:
                break
    raise InputError(f"metadata '{key}' is missing or not JSON; export with pylonwatch-train")


def update_metadata(model: onnx.ModelProto, values: Mapping[str, object]) -> None:
    """Strings are stored verbatim, and everything else as JSON."""
    existing = {entry.key: entry.value for entry in model.metadata_props}
    updates = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()
    }
    onnx.helper.set_model_props(model, existing | updates)


def get_input_size(model: onnx.ModelProto) -> tuple[int, int]:
    *_, height, width = model.graph.input[0].type.tensor_type.shape.dim
    return width.dim_value, height.dim_value

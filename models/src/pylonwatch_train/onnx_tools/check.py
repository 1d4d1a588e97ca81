"""Find what TensorRT 8.5 to 10, as shipped in JetPack 5 to 7, would reject in an ONNX model."""

from collections.abc import Iterator

import onnx
from onnx import TensorProto, numpy_helper

from pylonwatch_train.errors import InputError

MAX_OPSET, MAX_IR_VERSION = 17, 8
MAX_RANK = 8
TOP_K_LIMIT = 3840
QDQ_OPERATORS = {"QuantizeLinear", "DequantizeLinear"}
END_TO_END_OPERATORS = {"TopK", "NonMaxSuppression"}
UNSUPPORTED_OPERATORS = {
    "Col2Im",
    "ConvInteger",
    "DynamicQuantizeLinear",
    "GroupNormalization",
    "LayerNormalization",
    "MatMulInteger",
    "QLinearConv",
    "QLinearMatMul",
}
STANDARD_DOMAINS = ("", "ai.onnx")

Constants = dict[str, TensorProto]


def find_tensorrt_errors(model: onnx.ModelProto) -> list[str]:
    """A message for each distinct incompatibility; empty if TensorRT supports `model`."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constant_nodes = [node for node in graph.node if node.op_type == "Constant"]
    constants |= {node.output[0]: node.attribute[0].t for node in constant_nodes}
    errors = [*_find_version_errors(model), *_find_shape_errors(model), *_find_uint8_errors(graph)]
    for node in graph.node:
        errors += _find_operator_errors(node, constants)
    operators = {node.op_type for node in graph.node}
    if operators & QDQ_OPERATORS and operators & END_TO_END_OPERATORS:
        errors.append("INT8 with an end-to-end head (TopK or NMS) does not build on JetPack 6")
    return list(dict.fromkeys(errors))


def require_tensorrt_support(model: onnx.ModelProto) -> None:
    if errors := find_tensorrt_errors(model):
        raise InputError(f"TensorRT would reject the model: {'; '.join(errors)}")


def _find_version_errors(model: onnx.ModelProto) -> Iterator[str]:
    for opset in model.opset_import:
        if opset.domain in STANDARD_DOMAINS and opset.version > MAX_OPSET:
            yield f"opset {opset.version} is above {MAX_OPSET}"
    if model.ir_version > MAX_IR_VERSION:
        yield f"IR version {model.ir_version} is above {MAX_IR_VERSION}"


def _find_shape_errors(model: onnx.ModelProto) -> Iterator[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    for value in (*graph.input, *graph.output):
        tensor = value.type.tensor_type
        if not tensor.HasField("shape") or any(dim.dim_value <= 0 for dim in tensor.shape.dim):
            yield f"'{value.name}' has a dynamic shape"
    for value in (*graph.input, *graph.value_info, *graph.output):
        if len(value.type.tensor_type.shape.dim) > MAX_RANK:
            yield f"'{value.name}' has more than {MAX_RANK} dimensions"


def _find_uint8_errors(graph: onnx.GraphProto) -> Iterator[str]:
    uint8_inputs = {
        value.name for value in graph.input if value.type.tensor_type.elem_type == TensorProto.UINT8
    }
    for node in graph.node:
        if node.op_type != "Cast" and uint8_inputs.intersection(node.input):
            yield f"a uint8 input reaches {node.op_type} before its Cast"


def _find_operator_errors(node: onnx.NodeProto, constants: Constants) -> Iterator[str]:
    attributes = {
        attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute
    }
    if node.op_type in UNSUPPORTED_OPERATORS or node.domain not in STANDARD_DOMAINS:
        yield f"operator {node.op_type} is not supported"
    elif node.op_type == "Resize":
        if attributes.get("mode") == b"cubic" or attributes.get("antialias"):
            yield "Resize must be nearest or linear, without antialiasing"
    elif node.op_type == "TopK":
        k = constants.get(node.input[-1])
        if k is None or numpy_helper.to_array(k).max() >= TOP_K_LIMIT:
            yield f"TopK needs a constant K below {TOP_K_LIMIT}"
    elif node.op_type in QDQ_OPERATORS:
        yield from _find_quantisation_errors(node, constants)


def _find_quantisation_errors(node: onnx.NodeProto, constants: Constants) -> Iterator[str]:
    source = constants.get(node.input[0])
    has_zero_point = len(node.input) > 2 and bool(node.input[2])
    zero_point = constants.get(node.input[2]) if has_zero_point else None
    if source is not None and source.data_type == TensorProto.INT32:
        yield "an int32 bias is quantised; biases must stay float"
    elif zero_point is None:
        # Without a zero point, QuantizeLinear produces uint8.
        if has_zero_point or node.op_type == "QuantizeLinear":
            yield "quantisation needs a constant int8 zero point"
    else:
        if zero_point.data_type != TensorProto.INT8:
            yield "quantised tensors must be int8"
        if numpy_helper.to_array(zero_point).any():
            yield "a zero point is not 0"

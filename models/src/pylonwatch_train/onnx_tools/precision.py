"""Store a model's filters in half precision. Runtimes cast them to float32 once, at load time."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FP16_SUFFIX = ".half"
WEIGHTED_OPERATORS = ("Conv", "Gemm", "MatMul")


def to_fp16(model: onnx.ModelProto) -> None:
    """Biases and the grid's coordinates stay float32: they are small, and need the precision."""
    graph = model.graph
    filter_names = {node.input[1] for node in graph.node if node.op_type in WEIGHTED_OPERATORS}
    for tensor in graph.initializer:
        name = tensor.name
        values = numpy_helper.to_array(tensor)
        if name in filter_names and np.abs(values).max() <= np.finfo(np.float16).max:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + FP16_SUFFIX))
            cast_node = helper.make_node("Cast", [name + FP16_SUFFIX], [name], to=TensorProto.FLOAT)
            graph.node.insert(0, cast_node)


def to_fp32(model: onnx.ModelProto) -> None:
    """Undo `to_fp16`, for tools that expect a convolution's filter to be a constant."""
    graph = model.graph
    for node in [node for node in graph.node if node.op_type == "Cast"]:
        if node.input[0] == node.output[0] + FP16_SUFFIX:
            tensor = next(
                initializer
                for initializer in graph.initializer
                if initializer.name == node.input[0]
            )
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, node.output[0]))
            graph.node.remove(node)

"""Builds an ONNX detector with predictable output: one `insulator` box around all blue pixels, and one `missing`
box around all red pixels."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CLASS_NAMES = "{0: 'insulator', 1: 'missing'}"
INPUT_SIZE_PX = 320
RED_CHANNEL = 0
GREEN_CHANNEL = 1
BLUE_CHANNEL = 2
# A pixel belongs to a box if its channel exceeds green by this much, on a scale of 0 to 1.
MIN_COLOR_EXCESS = 0.41
# The number of output rows in each layout, as in an Ultralytics export at this input size.
ROW_COUNTS = {"v5": 6300, "v8": 2100, "end2end": 300, "nms": 300}
LAYOUT_METADATA = {"end2end": {"end2end": "True"}, "nms": {"end2end": "False", "args": "{'half': False, 'nms': True}"}}


class GraphBuilder:
    def __init__(self):
        self.nodes = []
        self.constants = []

    def add_node(self, operator, *inputs, **attributes):
        """Returns the name of the node's output. A string input is a tensor name; any other becomes a constant."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def _add_constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _select_column_run(add_node, mask, run_index):
    """Clears `mask` except in the `run_index`-th run of adjacent non-empty columns, counted from the left."""
    profile = add_node("ReduceMax", mask, axes=[1], keepdims=1)
    previous_profile = add_node("Pad", profile, [0, 0, 1, 0, 0, -1])
    run_numbers = add_node("CumSum", add_node("Relu", add_node("Sub", profile, previous_profile)), 2)
    is_selected = add_node("Equal", run_numbers, float(run_index + 1))
    return add_node("Mul", mask, add_node("Cast", is_selected, to=TensorProto.FLOAT))


def _detect_color(add_node, image, channel, run_index=None):
    """Returns the four box edges and the score, each of shape [1]. The score is the mean excess over green."""
    color = add_node("Gather", image, channel, axis=1)
    green = add_node("Gather", image, GREEN_CHANNEL, axis=1)
    excess = add_node("Sub", color, green)
    mask = add_node("Cast", add_node("Greater", excess, MIN_COLOR_EXCESS), to=TensorProto.FLOAT)
    if run_index is not None:
        mask = _select_column_run(add_node, mask, run_index)

    def find_edge(reduced_axis, is_last):
        profile = add_node("ReduceMax", mask, axes=[reduced_axis], keepdims=0)
        index = add_node("ArgMax", profile, axis=1, keepdims=0, select_last_index=int(is_last))
        return add_node("Add", add_node("Cast", index, to=TensorProto.FLOAT), float(is_last))

    excess_sum = add_node("ReduceSum", add_node("Mul", excess, mask), [1, 2], keepdims=0)
    pixel_count = add_node("ReduceSum", mask, [1, 2], keepdims=0)
    score = add_node("Div", excess_sum, add_node("Add", pixel_count, 1e-6))
    left = find_edge(1, is_last=False)
    top = find_edge(2, is_last=False)
    right = find_edge(1, is_last=True)
    bottom = find_edge(2, is_last=True)
    return [left, top, right, bottom], score


def _make_output_row(add_node, layout, edges, score, class_index):
    if layout in ("end2end", "nms"):
        return [*edges, score, [float(class_index)]]
    left, top, right, bottom = edges
    center_x = add_node("Mul", add_node("Add", left, right), 0.5)
    center_y = add_node("Mul", add_node("Add", top, bottom), 0.5)
    box = [center_x, center_y, add_node("Sub", right, left), add_node("Sub", bottom, top)]
    one_hot = [[float(index == class_index)] for index in range(2)]
    if layout == "v5":
        return [*box, score, *one_hot]
    return [*box, *(add_node("Mul", score, weight) for weight in one_hot)]


def _add_detector(add_node, image, layout, max_string_count):
    """Returns the output tensor in `layout` for a float NCHW `image`."""
    rows = []
    for run_index in range(max_string_count) if max_string_count else [None]:
        rows.append(_make_output_row(add_node, layout, *_detect_color(add_node, image, BLUE_CHANNEL, run_index), 0))
    rows.append(_make_output_row(add_node, layout, *_detect_color(add_node, image, RED_CHANNEL), 1))
    if layout in ("v5", "v8"):
        # These layouts are before non-maximum suppression, so each box gets a duplicate.
        rows *= 2
    values = add_node("Concat", *(value for row in rows for value in row), axis=0)
    table = add_node("Reshape", values, [1, len(rows), -1])
    output = add_node("Pad", table, [0, 0, 0, 0, ROW_COUNTS[layout] - len(rows), 0])
    if layout == "v8":
        output = add_node("Transpose", output, perm=[0, 2, 1])
    return output


def save_stub_model(
    path,
    layout="v8",
    input_type="FLOAT",
    dynamic=False,
    channels_last=False,
    postprocess=None,
    max_string_count=None,
    **metadata,
):
    """Writes the model and returns `path`.

    `layout` is a key of ROW_COUNTS. `postprocess(add_node, output)` appends nodes and returns the new output.
    With `max_string_count`, up to that many strings that are side by side get separate boxes.
    `metadata` overrides the ONNX metadata; a value of None omits that key.
    """
    builder = GraphBuilder()
    add_node = builder.add_node
    image = add_node("Cast", "images", to=TensorProto.FLOAT)
    if channels_last:
        image = add_node("Transpose", image, perm=[0, 3, 1, 2])
    if input_type == "UINT8":
        image = add_node("Div", image, 255.0)
    output = _add_detector(add_node, image, layout, max_string_count)
    if postprocess:
        output = postprocess(add_node, output)
    output_type = TensorProto.FLOAT16 if input_type == "FLOAT16" else TensorProto.FLOAT
    output = add_node("Cast", output, to=output_type)

    batch_size = "batch" if dynamic else 1
    image_shape = ["height", "width"] if dynamic else [INPUT_SIZE_PX, INPUT_SIZE_PX]
    input_shape = [batch_size, *image_shape, 3] if channels_last else [batch_size, 3, *image_shape]
    inputs = [helper.make_tensor_value_info("images", getattr(TensorProto, input_type), input_shape)]
    outputs = [helper.make_tensor_value_info(output, output_type, None)]
    graph = helper.make_graph(builder.nodes, "stub", inputs, outputs, builder.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    defaults = {"names": CLASS_NAMES, "imgsz": f"[{INPUT_SIZE_PX}, {INPUT_SIZE_PX}]"}
    metadata = defaults | LAYOUT_METADATA.get(layout, {}) | metadata
    helper.set_model_props(model, {key: value for key, value in metadata.items() if value is not None})
    onnx.save(model, path)
    return path


# The functions below are for `postprocess`, with the v8 layout: four box values, the string score, the defect score.


def scale_defect_score(factor):
    """Returns a `postprocess` function that multiplies the defect score by `factor`."""
    return lambda add_node, output: add_node("Mul", output, [[[1.0]] * 5 + [[factor]]])


def add_latency(add_node, output):
    """Adds a few hundred milliseconds of matrix multiplication without changing the output."""
    zero = add_node("Mul", add_node("ReduceMean", output, keepdims=0), 0.0)
    matrix = add_node("Expand", zero, [1200, 1200])
    for _ in range(15):
        matrix = add_node("MatMul", matrix, matrix)
    return add_node("Add", output, add_node("ReduceMax", matrix, keepdims=0))


def replace_with_nan(add_node, output):
    return add_node("Sqrt", add_node("Sub", output, 1e4))


def hang_on_defect(add_node, output):
    """Loops indefinitely if the image contains a defect, to simulate a GPU hang."""
    defect_score = add_node("ReduceMax", add_node("Gather", output, 5, axis=1), keepdims=0)
    has_defect = add_node("Cast", add_node("Greater", defect_score, 0.5), to=TensorProto.INT64)
    iteration_count = add_node("Mul", has_defect, 1 << 60)
    types = {"iteration": TensorProto.INT64, "condition": TensorProto.BOOL, "value": TensorProto.FLOAT}
    carried_names = ("condition", "value")
    inputs = [helper.make_tensor_value_info(name, element_type, []) for name, element_type in types.items()]
    outputs = [helper.make_tensor_value_info(f"next_{name}", types[name], []) for name in carried_names]
    nodes = [helper.make_node("Identity", [name], [f"next_{name}"]) for name in carried_names]
    loop_body = helper.make_graph(nodes, "loop_body", inputs, outputs)
    return add_node("Add", output, add_node("Loop", iteration_count, "", 0.0, body=loop_body))

import onnx
import pytest

from pylonwatch_train.onnx_tools.check import find_tensorrt_errors

QDQ = "q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero)"
INT8 = "float scale = {0.1}, int8 zero = {0}"
TOP_K = "top, where = TopK(x, k)"


def parse_model(body, constants="", input_type="float[1,3,8,8]", opset=17, ir=8):
    return onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: ["" : {opset}]>'
        f"tiny ({input_type} x) => (float[1,3,8,8] y) <{constants}> {{ {body} }}"
    )


SUPPORTED_MODELS = {
    "float": parse_model("y = Relu(x)"),
    "symmetric int8": parse_model(QDQ, INT8),
    "float end-to-end": parse_model(f"{TOP_K} y = Relu(x)", "int64[1] k = {4}"),
    "uint8 cast first": parse_model(
        "f = Cast<to=1>(x) y = Transpose(f)", input_type="uint8[8,8,3,1]"
    ),
}
UNSUPPORTED_MODELS = {
    "opset 18": parse_model("y = Relu(x)", opset=18),
    "IR version 10": parse_model("y = Relu(x)", ir=10),
    "dynamic shape": parse_model("y = Relu(x)", input_type="float[N,3,8,8]"),
    "end-to-end": parse_model(f"{TOP_K} {QDQ}", f"{INT8}, int64[1] k = {{4}}"),
    "before its Cast": parse_model(
        "t = Transpose(x) y = Cast<to=1>(t)", input_type="uint8[8,8,3,1]"
    ),
    "zero point is not 0": parse_model(QDQ, "float scale = {0.1}, int8 zero = {3}"),
    "must be int8": parse_model(QDQ, "float scale = {0.1}, uint8 zero = {0}"),
    "constant int8 zero point": parse_model(QDQ.replace(", zero", ""), "float scale = {0.1}"),
    "int32 bias": parse_model(
        "b = DequantizeLinear(bias, scale) y = Add(x, b)", "float scale = {0.1}, int32 bias = {1}"
    ),
    "DynamicQuantizeLinear": parse_model("q, s, z = DynamicQuantizeLinear(x) y = Cast<to=1>(q)"),
    "LayerNormalization": parse_model("y = LayerNormalization(x, gain)", "float[1] gain = {1}"),
    "nearest or linear": parse_model(
        'y = Resize<mode="cubic">(x, , s)', "float[4] s = {1, 1, 1, 1}"
    ),
    "constant K": parse_model(f"{TOP_K} y = Relu(x)", "int64[1] k = {4000}"),
}


@pytest.mark.parametrize("name", SUPPORTED_MODELS)
def test_supported_models_have_no_errors(name):
    assert find_tensorrt_errors(SUPPORTED_MODELS[name]) == []


@pytest.mark.parametrize("message", UNSUPPORTED_MODELS)
def test_unsupported_model_reports_one_matching_error(message):
    (error,) = find_tensorrt_errors(UNSUPPORTED_MODELS[message])
    assert message in error

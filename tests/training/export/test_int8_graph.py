import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_training.export.int8_graph import write_int8

DIMENSION = 64


def measure_int8_error(directory, graph_body, outlier_scale):
    """Return int8's relative error when one channel of input `x` is scaled by `outlier_scale`."""
    rng = np.random.default_rng(0)
    channel_scales = np.float32([outlier_scale] + [1] * (DIMENSION - 1))
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> '
        f"g (float[n, {DIMENSION}] x) => (float[n, {DIMENSION}] y)"
        f"{{ {graph_body} }}"
    )
    for name in "vw":
        matrix = rng.standard_normal((DIMENSION, DIMENSION), np.float32) / channel_scales[:, None]
        model.graph.initializer.append(from_array(matrix, name))
    fp32_path, int8_path = directory / "exact.onnx", directory / "small.onnx"
    onnx.save(model, fp32_path)
    calibration_inputs, test_inputs = (
        rng.standard_normal((2, 100, DIMENSION), np.float32) * channel_scales
    )
    write_int8(fp32_path, int8_path, [{"x": calibration_inputs}])
    expected = OnnxGraph(fp32_path)(x=test_inputs)
    actual = OnnxGraph(int8_path)(x=test_inputs)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "graph_body", ["y = MatMul(x, w)", "a = MatMul(x, v)  b = MatMul(x, w)  y = Add(a, b)"]
)
def test_an_outlier_channel_does_not_reduce_the_precision_of_the_others(tmp_path, graph_body):
    assert measure_int8_error(tmp_path, graph_body, outlier_scale=30) < 0.06


def test_weights_that_two_layers_share_are_not_rescaled_for_one(tmp_path):
    graph_body = "a = MatMul(x, w)  y = MatMul(a, w)"
    assert measure_int8_error(tmp_path, graph_body, outlier_scale=6) < 0.06

"""Converts an int8 graph back to floats, because CUDA has no fast kernels for its operators.

A model stores the classifier and the verifier in int8 only, at a quarter of the size of fp32.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array
from onnxruntime.transformers.onnx_model import OnnxModel

_QUANTIZED_SUFFIX = "_quantized"
# For each operator: its float equivalent, and the indices of the inputs that the latter takes.
_FLOAT_OPERATORS = {
    "MatMulInteger": ("MatMul", (0, 1)),
    "QAttention": ("Attention", (0, 1, 2, 5)),
    "QEmbedLayerNormalization": ("EmbedLayerNormalization", range(8)),
}


def load_float_model(path: Path) -> onnx.ModelProto:
    """Load the graph at `path`, and undo ONNX Runtime's `quantize_dynamic` if it was applied."""
    model = onnx.load(path)
    graph = model.graph
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    consumers = {name: node for node in graph.node for name in node.input}

    def get_float_input(name: str) -> str:
        float_name = name.removesuffix(_QUANTIZED_SUFFIX)
        if name != float_name and name in initializers:
            values, zero_point, scale = (
                to_array(initializers[float_name + suffix]).astype(np.float32)
                for suffix in (_QUANTIZED_SUFFIX, "_zero_point", "_scale")
            )
            graph.initializer.append(from_array((values - zero_point) * scale, float_name))
            del initializers[name]
        return float_name

    quantized_nodes = [node for node in graph.node if node.op_type in _FLOAT_OPERATORS]
    for node in quantized_nodes:
        if node.op_type == "MatMulInteger":
            # The integer product is cast to float and then rescaled. The float product is final.
            rescaling = consumers[consumers[node.output[0]].output[0]]
            node.output[0], rescaling.output[0] = rescaling.output[0], f"{node.output[0]}_unused"
        node.op_type, input_indices = _FLOAT_OPERATORS[node.op_type]
        node.input[:] = [get_float_input(node.input[index]) for index in input_indices]
    if quantized_nodes:
        OnnxModel(model).prune_graph()
    return model

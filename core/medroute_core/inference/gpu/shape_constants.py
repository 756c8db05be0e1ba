"""Turns the tensors that depend only on the input shape, such as position ids, into inputs.

ONNX Runtime computes them on the CPU and copies them to the GPU in every run, and it refuses to
capture a CUDA graph that has such a copy. For a fixed shape they are constants.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_empty_tensor_value_info, make_tensor_value_info
from onnxruntime.transformers.onnx_model import OnnxModel

from medroute_core.inference.gpu.session import SessionDevice, create_session

type Shape = tuple[int, int]
"""A batch size and a sequence length."""

# These operators read every input but the first from host memory, so no copy is needed.
_HOST_ARGUMENT_OPERATORS = {"Expand", "Pad", "Reshape", "Slice", "Split", "Tile"}


def extract_shape_constants(
    model: onnx.ModelProto, shapes: Sequence[Shape], device: SessionDevice
) -> Mapping[Shape, Mapping[str, NDArray[Any]]]:
    """Modify `model` in place, and return the values of its new inputs for each of `shapes`."""
    graph = model.graph
    OnnxModel(model).topological_sort()
    operands = _find_shape_operands(graph)
    names = sorted({node.input[index] for node, index in operands})
    if not names:
        return {shape: {} for shape in shapes}

    graph.output.extend(map(make_empty_tensor_value_info, names))
    session = create_session(model, device)
    del graph.output[-len(names) :]
    input_names = [f"{name}_constant" for name in names]
    constants_by_shape = {}
    for shape in shapes:
        inputs = {node.name: np.ones(shape, np.int64) for node in graph.input}
        constants_by_shape[shape] = dict(zip(input_names, session.run(names, inputs), strict=True))

    for node, index in operands:
        node.input[index] += "_constant"
    for name, value in constants_by_shape[shapes[0]].items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(make_tensor_value_info(name, element_type, [None] * value.ndim))
    OnnxModel(model).prune_graph()
    return constants_by_shape


def _find_shape_operands(graph: onnx.GraphProto) -> list[tuple[onnx.NodeProto, int]]:
    """Return each node and input index at which a shape-derived tensor meets the data."""
    data_tensors, shape_tensors = {node.name for node in graph.input}, set[str]()
    operands = []
    for node in graph.node:
        if node.op_type != "Shape" and data_tensors.intersection(node.input):
            data_tensors.update(filter(None, node.output))
            device_inputs = (
                node.input[:1] if node.op_type in _HOST_ARGUMENT_OPERATORS else node.input
            )
            operands += [
                (node, index) for index, name in enumerate(device_inputs) if name in shape_tensors
            ]
        elif node.op_type == "Shape" or shape_tensors.intersection(node.input):
            shape_tensors.update(node.output)
    return operands

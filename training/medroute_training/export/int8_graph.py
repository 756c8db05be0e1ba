"""Quantize an encoder's ONNX graph to int8."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_empty_tensor_value_info, make_node
from onnx.numpy_helper import from_array, to_array
from onnxruntime.quantization import quantize_dynamic

from medroute_core.inference.onnx_graph import open_session
from medroute_core.system.arrays import FloatArray, IntArray
from medroute_core.system.parallel import get_cpu_count

type InputFeeds = Iterable[Mapping[str, IntArray]]

_MATMUL_OPERATORS = ["MatMul", "Attention"]
_OUTLIER_RATIO = 4
"""An input is smoothed if a channel's peak exceeds the median peak by more than this factor."""


def write_int8(source_path: Path, output_path: Path, calibration_feeds: InputFeeds) -> None:
    """Write an int8 copy of the graph at `source_path` to `output_path`, in the same directory.

    `calibration_feeds` are representative inputs, on which the activations are measured.
    """
    channel_peaks = _measure_channel_peaks(source_path, output_path, calibration_feeds)
    remove_graph(output_path)  # ONNX appends to an existing external data file.
    model = onnx.load(source_path)
    smoothed_nodes = _smooth_outlier_channels(model.graph, channel_peaks)
    nodes = [part for node in smoothed_nodes for part in _unfuse_skip_layer_norm(node)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    previous_disable_level = logging.root.manager.disable
    logging.disable(max(logging.WARNING, previous_disable_level))
    try:
        quantize_dynamic(
            model,
            output_path,
            op_types_to_quantize=[*_MATMUL_OPERATORS, "Gather", "EmbedLayerNormalization"],
            use_external_data_format=True,  # Memory-mapped, so all workers share one copy.
            per_channel=True,
            reduce_range=True,  # 7-bit weights can't saturate on a CPU that lacks VNNI.
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    finally:
        logging.disable(previous_disable_level)
    for weights_path in output_path.parent.glob(f"{output_path.name}.*"):
        shutil.copymode(output_path, weights_path)  # ONNX makes it readable by its owner only.


def remove_graph(graph_path: Path) -> None:
    """Delete the graph file and its external data files."""
    for path in graph_path.parent.glob(f"{graph_path.name}*"):
        path.unlink()


def _find_unshared_weights(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Return the weight matrices that only one matrix product reads, which can be rescaled."""
    use_counts = Counter(name for node in graph.node for name in node.input)
    operand_names = {node.input[1] for node in graph.node if node.op_type in _MATMUL_OPERATORS}
    return {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == 2 and tensor.name in operand_names and use_counts[tensor.name] == 1
    }


def _measure_channel_peaks(
    source_path: Path, temporary_path: Path, calibration_feeds: InputFeeds
) -> dict[str, FloatArray]:
    """Return the peak magnitude per channel of each tensor that an unshared weight multiplies."""
    model = onnx.load(source_path, load_external_data=False)
    weights = _find_unshared_weights(model.graph)
    names = list({node.input[0] for node in model.graph.node if weights.keys() & node.input[1:2]})
    model.graph.output.extend(map(make_empty_tensor_value_info, names))
    onnx.save(model, temporary_path)
    session = open_session(temporary_path, get_cpu_count())
    channel_peaks: dict[str, FloatArray] = {}
    for feed in calibration_feeds:
        for name, activations in zip(names, session.run(names, feed), strict=False):
            magnitudes = np.abs(activations).reshape(-1, activations.shape[-1]).max(axis=0)
            channel_peaks[name] = np.maximum(channel_peaks.get(name, 0), magnitudes)
    return channel_peaks


def _smooth_outlier_channels(
    graph: onnx.GraphProto, channel_peaks: Mapping[str, FloatArray]
) -> Iterator[onnx.NodeProto]:
    """Scale outlier channels down and their weights up, as in SmoothQuant (Xiao et al., 2023).

    All channels of an input share one int8 scale, so a few outliers cost the others precision.
    """
    weights = _find_unshared_weights(graph)
    peak_ratios = {
        name: peaks / np.maximum(np.median(peaks), 1e-6) for name, peaks in channel_peaks.items()
    }
    smoothed_inputs = set()
    for node in graph.node:
        has_unshared_weight = bool(weights.keys() & node.input[1:2])
        if has_unshared_weight and peak_ratios[name := node.input[0]].max() > _OUTLIER_RATIO:
            factors = np.sqrt(peak_ratios[name].clip(1), dtype=np.float32)
            matrix = weights[node.input[1]]
            matrix.CopyFrom(from_array(to_array(matrix) * factors[:, None], matrix.name))
            node.input[0] = f"{name}_even"
            if name not in smoothed_inputs:
                smoothed_inputs.add(name)
                graph.initializer.append(from_array(1 / factors, f"{name}_factors"))
                yield make_node("Mul", [name, f"{name}_factors"], node.input[:1])
        yield node


def _unfuse_skip_layer_norm(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """Split SkipLayerNormalization into Add and LayerNormalization, which is 3x faster on a CPU."""
    if node.op_type != "SkipLayerNormalization" or any(node.output[1:]) or len(node.input) < 4:
        yield node
        return
    total, skip, scale, shift, *bias = node.input
    for index, addend in enumerate([*bias, skip]):
        yield make_node("Add", [total, addend], [total := f"{node.output[0]}_sum{index}"])
    epsilon = onnx.helper.get_node_attr_value(node, "epsilon")
    yield make_node("LayerNormalization", [total, scale, shift], node.output[:1], epsilon=epsilon)

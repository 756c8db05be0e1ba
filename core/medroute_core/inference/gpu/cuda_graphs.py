"""An fp16 network over fixed input shapes, each captured once as a CUDA graph and replayed."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import OrtValue, RunOptions
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST
from onnxruntime.transformers.onnx_model import OnnxModel

from medroute_core.inference.gpu.dequantization import load_float_model
from medroute_core.inference.gpu.session import SessionDevice, create_session
from medroute_core.inference.gpu.shape_constants import Shape, extract_shape_constants
from medroute_core.inference.gpu.thread import Batcher, run_on_gpu_thread
from medroute_core.inference.tokenization import TextTokenizer, TokenIdRows, batch_by_length
from medroute_core.system.arrays import FloatArray, normalize_rows

log = logging.getLogger(__name__)

_SEQUENCE_LENGTHS = (32, 64, 128)
_BATCH_SIZES = (1, 4, 16, 64)
_MAX_BATCH_TOKENS = 8192
# The squares of a long text's summed vectors overflow in fp16.
_POOLING_OPERATORS = ["ReduceSum", "ReduceL2", "Clip", "Div"]
_MIN_FP16_COSINE = 0.999

type RunNetwork = Callable[[TokenIdRows], FloatArray]
"""Returns one output row for each row of token ids."""


def capture_cuda_graphs(
    path: Path,
    tokenizer: TextTokenizer,
    run_fp32: RunNetwork,
    probe_text: str,
    device: SessionDevice = "cuda",
) -> RunNetwork | None:
    """Return the fp16 equivalent of `run_fp32`, or None if capture fails or it is inaccurate.

    Accuracy is measured on `probe_text` in every captured shape.
    """
    probe_ids = tokenizer.tokenize_text(probe_text * 50).ids
    output_width = run_fp32([probe_ids]).shape[1]
    try:
        model = _convert_to_fp16(path)
        graph_set = run_on_gpu_thread(
            lambda: _CapturedGraphSet(model, tokenizer, output_width, device)
        )
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        log.warning("%s: CUDA graph capture failed; falling back to slower fp32 (%s)", path, error)
        return None
    batcher = Batcher(graph_set.run_rows)
    for batch_size, sequence_length in graph_set.shapes:
        rows = [probe_ids[: sequence_length - index % 7] for index in range(batch_size)]
        actual, expected = normalize_rows(np.stack(batcher(rows))), normalize_rows(run_fp32(rows))
        cosines = np.sum(actual * expected, axis=1)
        if not (cosines >= _MIN_FP16_COSINE).all():
            log.warning(
                "%s: the fp16 probe's cosine is %.4f, below %s; falling back to fp32.",
                path,
                cosines.min(),
                _MIN_FP16_COSINE,
            )
            return None
    return lambda rows: np.stack(batcher(rows))


def _convert_to_fp16(path: Path) -> onnx.ModelProto:
    converter = OnnxModel(load_float_model(path))
    converter.convert_float_to_float16(
        keep_io_types=True, op_block_list=[*DEFAULT_OP_BLOCK_LIST, *_POOLING_OPERATORS]
    )
    model: onnx.ModelProto = converter.model
    return model


class _CapturedGraphSet:
    def __init__(
        self,
        model: onnx.ModelProto,
        tokenizer: TextTokenizer,
        output_width: int,
        device: SessionDevice,
    ) -> None:
        self._tokenizer = tokenizer
        max_tokens = tokenizer.spec.max_tokens
        lengths = sorted({min(length, max_tokens) for length in (*_SEQUENCE_LENGTHS, max_tokens)})
        self.shapes = [
            (batch_size, length)
            for length in lengths
            for batch_size in _BATCH_SIZES
            if batch_size * length <= _MAX_BATCH_TOKENS
        ]
        # The largest shape allocates first, so that the others reuse its memory.
        self.shapes.sort(key=lambda shape: (shape[0] * shape[1], shape[1]), reverse=True)
        constants_by_shape = extract_shape_constants(model, self.shapes, device)
        session = create_session(model, device, use_cuda_graphs=True)
        self._graphs = [
            _CapturedGraph(
                session, graph_id, shape, constants_by_shape[shape], output_width, device
            )
            for graph_id, shape in enumerate(self.shapes, 1)
        ]

    def run_rows(self, rows: TokenIdRows) -> list[FloatArray]:
        output_by_index: dict[int, FloatArray] = {}
        for batch in batch_by_length(rows, _MAX_BATCH_TOKENS):
            while batch:
                graph = self._select_graph(len(batch), len(rows[batch[-1]]))
                batch, indices = batch[: -graph.batch_size], batch[-graph.batch_size :]
                batch_rows = [rows[index] for index in indices]
                batch_rows += batch_rows[:1] * (graph.batch_size - len(indices))
                outputs = graph(self._tokenizer.pad_rows(batch_rows, graph.sequence_length))
                output_by_index.update(zip(indices, outputs, strict=False))
        return [output_by_index[index] for index in range(len(rows))]

    def _select_graph(self, row_count: int, sequence_length: int) -> _CapturedGraph:
        """Return the smallest graph that fits `row_count` rows, or else the one that fits most."""

        def get_sort_key(graph: _CapturedGraph) -> tuple[int, int, int]:
            return graph.sequence_length, -min(graph.batch_size, row_count), graph.batch_size

        candidates = (graph for graph in self._graphs if graph.sequence_length >= sequence_length)
        return min(candidates, key=get_sort_key)


class _CapturedGraph:
    """A CUDA graph reads and writes fixed addresses, so each instance owns its buffers."""

    def __init__(
        self,
        session: Any,
        graph_id: int,
        shape: Shape,
        constants: Mapping[str, NDArray[Any]],
        output_width: int,
        device: SessionDevice,
    ) -> None:
        self.batch_size, self.sequence_length = shape
        self._session = session
        self._binding, self._options = session.io_binding(), RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", str(graph_id))
        self._inputs = {
            node.name: OrtValue.ortvalue_from_numpy(
                constants.get(node.name, np.ones(shape, np.int64)), device
            )
            for node in session.get_inputs()
        }
        outputs = np.zeros((self.batch_size, output_width), np.float32)
        self._output = OrtValue.ortvalue_from_numpy(outputs, device)
        for name, buffer in self._inputs.items():
            self._binding.bind_ortvalue_input(name, buffer)
        self._binding.bind_ortvalue_output(session.get_outputs()[0].name, self._output)
        session.run_with_iobinding(self._binding, self._options)

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> FloatArray:
        for name in inputs.keys() & self._inputs.keys():
            self._inputs[name].update_inplace(inputs[name])
        self._session.run_with_iobinding(self._binding, self._options)
        # On the CPU, `numpy` returns a view of the buffer, which the next run overwrites.
        return np.array(self._output.numpy())

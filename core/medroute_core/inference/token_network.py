"""Loads an int8 network that maps each row of token ids to a row of outputs, on either device."""

from pathlib import Path

import numpy as np

from medroute_core.inference.encoder import PROBE_TEXT, EncodeTokens
from medroute_core.inference.gpu.graph import open_gpu_graph
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.tokenization import TextTokenizer, TokenIdRows
from medroute_core.schemas.device import Device
from medroute_core.system.arrays import FloatArray


def load_token_network(path: Path, tokenizer: TextTokenizer, device: Device) -> EncodeTokens:
    if gpu_graph := open_gpu_graph(path, device):
        # Imported lazily, because it requires the gpu extra.
        from medroute_core.inference.gpu.cuda_graphs import capture_cuda_graphs

        def run_fp32(rows: TokenIdRows) -> FloatArray:
            return gpu_graph(**tokenizer.pad_rows(rows))

        return capture_cuda_graphs(path, tokenizer, run_fp32, PROBE_TEXT) or run_fp32
    graph = OnnxGraph(path, multithreaded=True)
    # In int8, a row's output would depend on the other rows of its batch.
    return lambda rows: np.vstack([graph(**tokenizer.pad_rows([row])) for row in rows])

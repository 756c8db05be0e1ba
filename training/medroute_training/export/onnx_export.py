"""Export PyTorch modules to ONNX, with a parity check of each graph against its module."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor, nn

from medroute_core.errors import ModelError
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.tokenization import TextTokenizer
from medroute_core.schemas.model_manifest import ENCODER_FILE, TOKENIZER_FILE
from medroute_core.system.arrays import IntArray
from medroute_training.encoder.torch_encoder import TorchEncoder

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
_TOKEN_AXES = ("texts", "tokens")
type TensorInputs = Mapping[str, Tensor]

TRACE_TEXTS = ["My knee hurts", "Can I take 400 mg of ibuprofen after a run?"]
PARITY_TEXTS = ["头疼怎么办？", "Why?", "My son has had a rash and a fever for three days. " * 100]


def export_graph(
    module: nn.Module,
    path: Path,
    dynamic_axes: Mapping[str, Sequence[str]],
    trace_inputs: TensorInputs,
    parity_inputs: TensorInputs,
) -> None:
    """Trace `module` on `trace_inputs`, and check it on `parity_inputs`, which have other shapes.

    `dynamic_axes` names the leading variable-length axes of each input.
    """
    module.cpu().eval()
    with warnings.catch_warnings():
        # ONNX Runtime fuses attention only in graphs from the tracing exporter. That exporter
        # warns that a dimension may be traced as a constant, which the parity check detects.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(trace_inputs.values()),
            path,
            input_names=list(trace_inputs),
            output_names=["output"],
            dynamic_axes={name: dict(enumerate(axes)) for name, axes in dynamic_axes.items()},
            opset_version=17,
            dynamo=False,
        )
    if not _has_output_parity(module, path, parity_inputs):
        raise ModelError(
            f"{path.name}: ONNX and PyTorch give different results for this encoder "
            f"(tolerance={TOLERANCE})"
        )


def export_encoder(encoder: TorchEncoder, output_directory: Path) -> None:
    export_transformer(
        encoder.network, encoder, output_directory, *_tokenize_samples(encoder.tokenizer)
    )


def export_token_network(network: nn.Module, tokenizer: TextTokenizer, path: Path) -> None:
    """Export a `network` that takes token ids and has no attention to fuse."""
    trace_inputs, parity_inputs = map(_convert_to_tensors, _tokenize_samples(tokenizer))
    dynamic_axes = dict.fromkeys(trace_inputs, _TOKEN_AXES)
    export_graph(network, path, dynamic_axes, trace_inputs, parity_inputs)


def _tokenize_samples(tokenizer: TextTokenizer) -> list[dict[str, IntArray]]:
    return [
        tokenizer.pad_rows([tokenizer.tokenize_text(text).ids for text in texts])
        for texts in (TRACE_TEXTS, PARITY_TEXTS)
    ]


def _convert_to_tensors(arrays: Mapping[str, IntArray]) -> TensorInputs:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def export_transformer(
    network: nn.Module,
    encoder: TorchEncoder,
    output_directory: Path,
    trace_arrays: Mapping[str, IntArray],
    parity_arrays: Mapping[str, IntArray],
) -> None:
    """Export `network`, which wraps the transformer of `encoder`, and the tokenizer."""
    log.info("Exporting to ONNX")
    output_directory.mkdir(exist_ok=True)
    encoder.tokenizer.backend.save(str(output_directory / TOKENIZER_FILE))
    path = output_directory / ENCODER_FILE
    trace_inputs, parity_inputs = map(_convert_to_tensors, (trace_arrays, parity_arrays))
    dynamic_axes = dict.fromkeys(trace_inputs, _TOKEN_AXES)
    export_graph(network, path, dynamic_axes, trace_inputs, parity_inputs)

    fused_path = path.with_suffix(".fused")
    config = encoder.network.transformer.config
    options = FusionOptions("bert")
    # This fusion fails on a graph with two transformers, whose output is twice as wide.
    options.enable_embed_layer_norm = encoder.spec.width == config.hidden_size
    fused_model = optimize_model(
        str(path), "bert", config.num_attention_heads, config.hidden_size, options, opt_level=0
    )
    fused_model.save_model_to_file(str(fused_path))
    del fused_model  # Free its weights before the parity check loads another copy.
    # Fusion matches patterns, and can corrupt an architecture that only resembles BERT.
    if _has_output_parity(network, fused_path, parity_inputs):
        fused_path.replace(path)
    else:
        fused_path.unlink()
        log.warning("The fused graph failed the parity check; using the slower unfused graph.")


def _has_output_parity(module: nn.Module, graph_path: Path, inputs: TensorInputs) -> bool:
    with torch.no_grad():
        expected = module(**inputs).numpy()
    try:
        actual = OnnxGraph(graph_path)(**{name: tensor.numpy() for name, tensor in inputs.items()})
    except Exception:  # ONNX Runtime's errors share no narrower base class.
        return False
    return actual.shape == expected.shape and np.allclose(actual, expected, TOLERANCE, TOLERANCE)

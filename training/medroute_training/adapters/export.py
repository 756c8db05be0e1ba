"""Merges an adapter into its public model, and exports the result as an int8 graph."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from peft import PeftModel
from platformdirs import user_cache_path
from safetensors.torch import load_file

from medroute_core.inference.encoder import PROBE_TEXT
from medroute_core.schemas.model_manifest import (
    CLASSIFIER_DIRECTORY,
    ENCODER_FILE,
    GATE_DIRECTORY,
    INT8_ENCODER_FILE,
    MATCHING_DIRECTORY,
    TOKENIZER_FILE,
    VERIFIERS_DIRECTORY,
    ClassifierSpec,
    EncoderSpec,
    VerifierSpec,
)
from medroute_core.system.atomic_write import write_directory_atomically
from medroute_core.system.locks import DirectoryLock
from medroute_core.text.language import Language
from medroute_training.adapters.classifier_network import ClassifierNetwork
from medroute_training.adapters.gate import WEIGHTS_FILE, GateEnsemble, create_members
from medroute_training.adapters.registry import (
    CLASSIFIER_FLAGS,
    ENGLISH_CLASSIFIER,
    ENGLISH_GATE,
    MAX_TOKENS,
    MULTILINGUAL_CLASSIFIER,
    URGENT_REASONS,
    VERIFIERS,
    Adapter,
)
from medroute_training.adapters.verifier_network import VerifierNetwork
from medroute_training.data.language import detect_language, measure_language_fractions
from medroute_training.encoder.torch_encoder import TorchEncoder, load_pretrained
from medroute_training.export.int8_graph import write_int8
from medroute_training.export.onnx_export import (
    PARITY_TEXTS,
    TRACE_TEXTS,
    export_encoder,
    export_graph,
    export_token_network,
)

log = logging.getLogger(__name__)

_MIN_LANGUAGE_FRACTION = 0.05
_SPEC_FILE = "spec.json"
_CALIBRATION_TEXTS = [PROBE_TEXT, *TRACE_TEXTS, "孩子发烧两天了，可以吃布洛芬吗？", PARITY_TEXTS[0]]


def export_classifier(questions: Sequence[str], model_directory: Path) -> ClassifierSpec:
    """Add the classifier for the language of `questions` to `model_directory`."""
    is_english = detect_language(questions) == "english"
    adapter = ENGLISH_CLASSIFIER if is_english else MULTILINGUAL_CLASSIFIER
    output_directory = model_directory / CLASSIFIER_DIRECTORY
    encoder_spec = _copy_cached_export(adapter, _write_classifier, output_directory)
    if is_english:
        _copy_cached_export(ENGLISH_GATE, _write_gate, output_directory / GATE_DIRECTORY, "gate.py")
    return ClassifierSpec(
        encoder=encoder_spec,
        is_multilingual=not is_english,
        thresholds=dict(zip(CLASSIFIER_FLAGS, adapter.thresholds, strict=True)),
        urgent_reasons=URGENT_REASONS,
        gate_threshold=ENGLISH_GATE.threshold if is_english else None,
    )


def export_verifiers(
    questions: Sequence[str], model_directory: Path
) -> dict[Language, VerifierSpec]:
    """Add a verifier for each supported language of `questions` to `model_directory`."""
    directory = model_directory / MATCHING_DIRECTORY / VERIFIERS_DIRECTORY
    fractions = measure_language_fractions(questions)
    return {
        language: VerifierSpec(
            encoder=_copy_cached_export(adapter, _write_verifier, directory / language),
            threshold=adapter.threshold,
        )
        for language, adapter in VERIFIERS.items()
        if fractions.get(language, 0) >= _MIN_LANGUAGE_FRACTION
    }


def _copy_cached_export(
    adapter: Adapter,
    write_export: Callable[[Adapter, Path], EncoderSpec],
    output_directory: Path,
    code_pattern: str = "*_network.py",
) -> EncoderSpec:
    """An export is the same for every forum, so it is cached by its weights and its code."""
    digest = hashlib.sha256(version("medroute").encode())
    for path in sorted([*adapter.directory.iterdir(), *Path(__file__).parent.glob(code_pattern)]):
        digest.update(path.read_bytes())
    cache_directory = user_cache_path("medroute", ensure_exists=True)
    export_directory = cache_directory / f"{adapter.name}-{digest.hexdigest()[:16]}"
    with DirectoryLock.acquire_exclusive(cache_directory):
        if not export_directory.exists():
            log.info("Exporting %s from %s, which is needed once", adapter.name, adapter.base_model)
            for outdated_directory in cache_directory.glob(f"*{adapter.name}-*"):
                shutil.rmtree(outdated_directory)
            with write_directory_atomically(export_directory) as staging_directory:
                spec = write_export(adapter, staging_directory)
                (staging_directory / ENCODER_FILE).unlink()
                (staging_directory / _SPEC_FILE).write_text(spec.model_dump_json())
        shutil.copytree(export_directory, output_directory, ignore=lambda *_: [_SPEC_FILE])
        return EncoderSpec.model_validate_json((export_directory / _SPEC_FILE).read_bytes())


def _merge_adapter(network: Any, adapter: Adapter) -> Any:
    return PeftModel.from_pretrained(network, adapter.directory).merge_and_unload().float().eval()


def _write_classifier(adapter: Adapter, directory: Path) -> EncoderSpec:
    encoder = TorchEncoder(adapter.base_model, MAX_TOKENS)
    label_count = len(CLASSIFIER_FLAGS) + len(URGENT_REASONS)
    network = ClassifierNetwork(encoder.network.transformer.cpu(), label_count)
    encoder.network = _merge_adapter(network, adapter)
    export_encoder(encoder, directory)
    _quantize_graph(encoder, directory)
    return encoder.spec


def _write_gate(adapter: Adapter, directory: Path) -> EncoderSpec:
    encoder = TorchEncoder(adapter.base_model, MAX_TOKENS)
    word_embeddings = encoder.network.transformer.get_input_embeddings().weight.cpu()
    members: Any = create_members(word_embeddings.shape[1])
    members.load_state_dict(load_file(adapter.directory / WEIGHTS_FILE))
    network = GateEnsemble(list(members), word_embeddings)
    export_token_network(network, encoder.tokenizer, directory / ENCODER_FILE)
    _quantize_graph(encoder, directory)
    return encoder.spec


def _quantize_graph(encoder: TorchEncoder, directory: Path) -> None:
    rows = (encoder.tokenizer.tokenize_text(text).ids for text in _CALIBRATION_TEXTS)
    feeds = (encoder.tokenizer.pad_rows([row]) for row in rows)
    write_int8(directory / ENCODER_FILE, directory / INT8_ENCODER_FILE, feeds)


def _write_verifier(adapter: Adapter, directory: Path) -> EncoderSpec:
    tokenizer, model = load_pretrained(
        adapter.base_model, transformers.AutoModelForSequenceClassification
    )
    network = VerifierNetwork(_merge_adapter(model, adapter), MAX_TOKENS)
    tokenizer.backend_tokenizer.save(str(directory / TOKENIZER_FILE))
    feeds = [
        {"input_ids": np.array([tokenizer(text, other_text)["input_ids"]])}
        for text in _CALIBRATION_TEXTS
        for other_text in (text, TRACE_TEXTS[0])
    ]
    trace_inputs, parity_inputs = (
        {"input_ids": torch.from_numpy(feed["input_ids"])} for feed in feeds[:2]
    )
    axes = {"input_ids": ("pairs", "tokens")}
    export_graph(network, directory / ENCODER_FILE, axes, trace_inputs, parity_inputs)
    write_int8(directory / ENCODER_FILE, directory / INT8_ENCODER_FILE, feeds)
    return EncoderSpec(
        name=adapter.base_model,
        width=model.config.hidden_size,
        max_tokens=MAX_TOKENS,
        padding_id=tokenizer.pad_token_id,
        unknown_id=tokenizer.unk_token_id,
    )

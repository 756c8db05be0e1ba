"""Write an int8 copy of an exported encoder for the CPU, unless it loses too much quality."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from medroute_core.inference.encoder import MIN_INT8_COSINE, PROBE_TEXT, OnnxEncoder
from medroute_core.schemas.model_manifest import ENCODER_FILE, INT8_ENCODER_FILE, EncoderSpec
from medroute_core.system.arrays import sample_evenly
from medroute_training.export.int8_graph import remove_graph, write_int8

log = logging.getLogger(__name__)

MAX_QUALITY_LOSS = 0.005
_MAX_CALIBRATION_TEXTS = 100


def quantize_encoder(
    directory: Path,
    spec: EncoderSpec,
    texts: Sequence[str],
    measure_quality: Callable[[OnnxEncoder], float] | None,
) -> EncoderSpec:
    """Return `spec` with `int8_probe` set, or unchanged if the int8 graph is rejected.

    `texts` are questions from the forum. `measure_quality` returns a held-out metric, such as
    MRR, of which only the difference between two encoders is used.
    """
    log.info("Quantizing to int8")
    fp32_encoder, int8_path = OnnxEncoder(directory, spec, "cpu"), directory / INT8_ENCODER_FILE
    sample = [PROBE_TEXT, *sample_evenly(texts, _MAX_CALIBRATION_TEXTS)]
    tokenizer = fp32_encoder.tokenizer
    calibration_feeds = (tokenizer.pad_rows([tokenizer.tokenize_text(text).ids]) for text in sample)
    write_int8(directory / ENCODER_FILE, int8_path, calibration_feeds)
    # Loading the int8 graph requires a probe vector, so the fp32 one is used provisionally.
    int8_encoder = OnnxEncoder(directory, _add_probe_vector(spec, fp32_encoder), "cpu")
    cosines = np.sum(fp32_encoder.encode_texts(sample) * int8_encoder.encode_texts(sample), axis=1)
    if int8_encoder.precision != "int8" or cosines.mean() < MIN_INT8_COSINE:
        reason = f"the cosine of int8 and fp32 vectors is below {MIN_INT8_COSINE}"
    elif measure_quality and (
        (loss := measure_quality(fp32_encoder) - measure_quality(int8_encoder)) > MAX_QUALITY_LOSS
    ):
        reason = f"int8 loses {loss:.3f} on the valid split (limit {MAX_QUALITY_LOSS})"
    else:
        return _add_probe_vector(spec, int8_encoder)
    log.warning("Keeping this encoder in fp32, which is slower: %s.", reason)
    remove_graph(int8_path)
    return spec


def _add_probe_vector(spec: EncoderSpec, encoder: OnnxEncoder) -> EncoderSpec:
    vector = encoder.encode_text(PROBE_TEXT).vector
    return spec.model_copy(update={"int8_probe": vector.astype(float).round(5).tolist()})

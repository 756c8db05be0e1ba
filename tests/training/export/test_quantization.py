import shutil

import numpy as np
import pytest

from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.schemas.model_manifest import INT8_ENCODER_FILE, ModelManifest
from medroute_training.export.quantization import quantize_encoder
from support import read_sample_rows

TEXTS = [row["question"] for row in read_sample_rows()[1][:30]] + ["Why?", "a cough " * 300]


def read_fp32_spec(model_directory):
    spec = ModelManifest.read_manifest(model_directory).routing.encoder
    return spec.model_copy(update={"int8_probe": None})


@pytest.fixture(scope="module")
def quantized_encoder(model, tmp_path_factory):
    directory = shutil.copytree(model / "routing", tmp_path_factory.mktemp("int8") / "routing")
    fp32_spec = read_fp32_spec(model)
    return directory, fp32_spec, quantize_encoder(directory, fp32_spec, TEXTS, lambda _: 0.5)


def test_int8_is_close_to_fp32_and_independent_of_batch_and_thread_count(quantized_encoder):
    directory, fp32_spec, spec = quantized_encoder
    int8_encoder = OnnxEncoder(directory, spec, "cpu")
    assert int8_encoder.precision == "int8"
    vectors = int8_encoder.encode_texts(TEXTS)
    fp32_vectors = OnnxEncoder(directory, fp32_spec, "cpu").encode_texts(TEXTS)
    assert np.sum(vectors * fp32_vectors, axis=1).mean() > 0.98
    np.testing.assert_array_equal(
        [int8_encoder.encode_text(text).vector for text in TEXTS], vectors
    )


def test_an_int8_probe_mismatch_falls_back_to_fp32(quantized_encoder):
    directory, _, spec = quantized_encoder
    mismatched_spec = spec.model_copy(update={"int8_probe": spec.int8_probe[::-1]})
    assert OnnxEncoder(directory, mismatched_spec, "cpu").precision == "fp32"


@pytest.mark.parametrize(("quality_loss", "expects_int8"), [(0.004, True), (0.006, False)])
def test_int8_is_used_only_if_its_quality_loss_is_within_the_limit(
    tiny_model, tmp_path, quality_loss, expects_int8
):
    directory = shutil.copytree(tiny_model / "routing", tmp_path / "routing")
    fp32_spec = read_fp32_spec(tiny_model)
    spec = quantize_encoder(
        directory,
        fp32_spec,
        TEXTS,
        lambda encoder: 1 - quality_loss * (encoder.precision == "int8"),
    )
    assert bool(spec.int8_probe) == (directory / INT8_ENCODER_FILE).exists() == expects_int8

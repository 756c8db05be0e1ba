"""The GPU code path. Everything except CUDA graph capture is also tested on a CPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import medroute
from medroute_core.errors import SetupError
from medroute_core.inference.encoder import PROBE_TEXT, OnnxEncoder
from medroute_core.inference.gpu.cuda_graphs import capture_cuda_graphs
from medroute_core.inference.gpu.dequantization import load_float_model
from medroute_core.inference.gpu.graph import CUDA_PROVIDER
from medroute_core.inference.gpu.search import GpuVectorIndex
from medroute_core.inference.gpu.session import create_empty_session, create_session
from medroute_core.inference.gpu.thread import Batcher
from medroute_core.inference.onnx_graph import run_session
from medroute_core.inference.token_network import load_token_network
from medroute_core.inference.tokenization import TextTokenizer, load_tokenizer
from medroute_core.inference.vector_index import VectorIndex
from medroute_core.schemas.model_manifest import ENCODER_FILE, INT8_ENCODER_FILE, ModelManifest
from medroute_core.system.arrays import normalize_rows
from support import read_sample_rows, wait_until

TEXTS = [row["question"] for row in read_sample_rows()[1][:90]] + ["Why?", "a cough " * 300]

on_both_devices = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def load_fp32_encoder(model):
    spec = ModelManifest.read_manifest(model).routing.encoder
    return OnnxEncoder(model / "routing", spec.model_copy(update={"int8_probe": None}), "cpu")


@on_both_devices
def test_fp16_with_fixed_shapes_matches_fp32_in_any_batch(tiny_model, device):
    fp32_encoder = load_fp32_encoder(tiny_model)
    path = tiny_model / "routing" / ENCODER_FILE
    encode_fp16 = capture_cuda_graphs(
        path, fp32_encoder.tokenizer, fp32_encoder.encode_tokens, PROBE_TEXT, device
    )
    rows = [fp32_encoder.tokenizer.tokenize_text(text).ids for text in TEXTS]
    with ThreadPoolExecutor(8) as pool:
        concurrent_vectors = np.concatenate(list(pool.map(lambda row: encode_fp16([row]), rows)))
    for vectors in (encode_fp16(rows), concurrent_vectors):
        np.testing.assert_allclose(vectors, fp32_encoder.encode_texts(TEXTS), atol=0.003)


def test_fp16_is_rejected_if_its_vectors_differ_from_fp32(tiny_model):
    fp32_encoder, path = load_fp32_encoder(tiny_model), tiny_model / "routing" / ENCODER_FILE

    def encode_negated(rows):
        return -fp32_encoder.encode_tokens(rows)

    assert (
        capture_cuda_graphs(path, fp32_encoder.tokenizer, encode_negated, PROBE_TEXT, "cpu") is None
    )


def test_queued_items_form_one_batch_and_an_error_fails_only_its_batch():
    batches, release_event = [], threading.Event()

    def compute_reciprocals(numbers):
        batches.append(numbers)
        release_event.wait()
        return [1 / number for number in numbers]

    batcher = Batcher(compute_reciprocals)
    with ThreadPoolExecutor(4) as pool:
        failing_future = pool.submit(batcher, [0])
        wait_until(lambda: batches)
        queued_futures = [pool.submit(batcher, [number]) for number in (1, 2, 4)]
        wait_until(lambda: len(batcher._pending) == 3)
        release_event.set()
    assert isinstance(failing_future.exception(), ZeroDivisionError)
    assert [future.result() for future in queued_futures] == [[1], [0.5], [0.25]]
    assert list(map(len, batches)) == [1, 3]


@on_both_devices
@pytest.mark.parametrize("allowed_fraction", [1, 0.5, 0.01])
def test_gpu_search_finds_the_nearest_rows_that_the_mask_allows(allowed_fraction, device):
    rng = np.random.default_rng(0)
    vectors = normalize_rows(rng.normal(size=(2000, 16)))
    index = VectorIndex.from_vectors(vectors)
    gpu_index = GpuVectorIndex(index, device)
    candidate_mask = rng.random(2000) < allowed_fraction
    for query in normalize_rows(rng.normal(size=(10, 16))):
        rows = gpu_index.search_nearest(query, 10, candidate_mask)
        expected = index.search_nearest(query, 10, candidate_mask)
        assert candidate_mask[rows].all()
        assert vectors[rows] @ query == pytest.approx(vectors[expected] @ query, abs=0.002)


@on_both_devices
def test_the_dequantized_classifier_in_fp16_matches_int8(tiny_model, device):
    directory, spec = tiny_model / "classifier", ModelManifest.read_manifest(tiny_model).classifier
    path = directory / INT8_ENCODER_FILE
    tokenizer = TextTokenizer(
        load_tokenizer(directory), spec.encoder.model_copy(update={"max_tokens": 12})
    )
    float_model = load_float_model(path)
    assert not any("Quantize" in node.op_type for node in float_model.graph.node)
    session = create_session(float_model, device)
    run_fp16 = capture_cuda_graphs(
        path, tokenizer, lambda rows: run_session(session, tokenizer.pad_rows(rows)), "Ow ", device
    )
    rows = [tokenizer.tokenize_text(text).ids for text in TEXTS[-16:]]
    differences = run_fp16(rows) - load_token_network(path, tokenizer, "cpu")(rows)
    assert np.abs(differences).mean() < 0.15


def test_a_cuda_session_is_refused_instead_of_moving_to_the_cpu():
    if CUDA_PROVIDER in onnxruntime.get_available_providers():
        pytest.skip("requires an ONNX Runtime without CUDA")
    with pytest.warns(UserWarning, match="not in available"), pytest.raises(SetupError):
        create_empty_session()


@pytest.mark.gpu
def test_an_error_on_the_gpu_does_not_move_the_session_to_the_cpu():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        graph (int64[1] shape) => (float[n] output) { output = ConstantOfShape(shape) }
    """)
    session = create_session(model, "cuda")
    with pytest.raises(Exception, match=r"(?i)alloc"):
        session.run(None, {"shape": np.array([2**42])})
    assert CUDA_PROVIDER in session.get_providers()
    assert session.run(None, {"shape": np.array([2])})[0].tolist() == [0, 0]


@pytest.mark.gpu
def test_gpu_verdicts_and_urgency_match_the_cpu(home, caplog):
    gpu_engine, cpu_engine = medroute.Engine(home, "cuda"), medroute.Engine(home, "cpu")
    assert "falling back" not in caplog.text

    def get_outcome(engine, text):
        response = engine.similar(text, 1)
        return response.urgent, [(m.consultation_id, m.verdict) for m in response.matches]

    queries = [f"{text} Can you advise?" for text in TEXTS[:40]] + ["My father is not breathing"]
    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(lambda text: get_outcome(gpu_engine, text), queries))
    expected = [get_outcome(cpu_engine, text) for text in queries]
    assert np.mean([a == b for a, b in zip(outcomes, expected, strict=True)]) >= 0.9
    assert outcomes[-1][0]
    assert any(verdict == "duplicate" for _, matches in outcomes for _, verdict in matches)


@pytest.mark.gpu
def test_gpu_scores_match_cpu_fp32_scores_under_concurrent_requests(home, model, monkeypatch):
    spec = load_fp32_encoder(model).spec
    assert OnnxEncoder(model / "routing", spec, "cuda").precision == "fp16"
    monkeypatch.setattr(OnnxEncoder, "_load_int8", lambda *_: None)
    gpu_engine, cpu_engine = medroute.Engine(home, "cuda"), medroute.Engine(home, "cpu")

    def get_scores(engine, text):
        return {doctor.doctor_id: doctor.score for doctor in engine.recommend(text, 100).doctors}

    with ThreadPoolExecutor(16) as pool:
        concurrent_scores = list(pool.map(lambda text: get_scores(gpu_engine, text), TEXTS))
    for text, actual in zip(TEXTS, concurrent_scores, strict=True):
        assert actual == pytest.approx(get_scores(cpu_engine, text), abs=0.01)
        assert actual == pytest.approx(get_scores(gpu_engine, text), abs=0.001)

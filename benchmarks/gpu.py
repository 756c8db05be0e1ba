"""Time each network on a GPU, and the service on a forum of the doctor paper's size.

    python benchmarks/gpu.py WORK [--model MODEL] [--workers 4 16]

Without --model, the encoders have the size of BERT-base and random weights, and the routing
encoder is compared with PyTorch. The model and the index are cached in WORK. Requires the gpu and
train extras, and wrk.
"""

import argparse
import shutil
import time
from collections.abc import Callable, Sequence
from itertools import batched, pairwise
from pathlib import Path
from statistics import mean, median

import numpy as np
import torch
import transformers
from load_generation import (
    ROUTES,
    generate_load,
    make_medroute_config,
    run_server,
    wait_until_idle,
)
from synthetic import PAPER_CONSULTATION_COUNT, PAPER_DOCTOR_COUNT, SyntheticForum
from tokenizers.pre_tokenizers import BertPreTokenizer

import medroute
from medroute.commands.demo import SAMPLE_DIRECTORY
from medroute_core.datasets.forum import ForumDataset
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.inference.gpu.search import GpuVectorIndex
from medroute_core.inference.vector_index import VectorIndex
from medroute_core.matching.verifier import Verifier
from medroute_core.schemas.model_manifest import (
    MATCHING_DIRECTORY,
    ROUTING_DIRECTORY,
    VERIFIERS_DIRECTORY,
    ModelManifest,
)
from medroute_core.screening.classifier import TextClassifier
from medroute_core.system.parallel import get_cpu_count, limit_to_one_thread
from medroute_index.snapshots.manifest import QUESTION_INDEX_FILE

_BATCH_SIZE = 256


def write_random_bert(output_directory: Path, texts: list[str], layer_count: int) -> Path:
    words = {word for word, _ in BertPreTokenizer().pre_tokenize_str(" ".join(texts).lower())}
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(output_directory)
    config = transformers.BertConfig(num_hidden_layers=layer_count)
    transformers.BertModel(config).save_pretrained(output_directory)
    return output_directory


def prepare_index(args: argparse.Namespace, questions: list[str]) -> Path:
    """Train and index whatever `args.work` lacks, and return the model directory."""
    model_directory, export_directory = args.model or args.work / "model", args.work / "export"
    if not model_directory.exists():
        bert_directory = write_random_bert(args.work / "bert", questions, args.layers)
        ignore_pairs = shutil.ignore_patterns("pairs.*")
        shutil.copytree(SAMPLE_DIRECTORY, export_directory, ignore=ignore_pairs, dirs_exist_ok=True)
        medroute.train(export_directory, model_directory, encoder=bert_directory, home=args.work)
    if not medroute.list_snapshots(home=args.work):
        shutil.rmtree(export_directory, ignore_errors=True)
        forum = SyntheticForum([SAMPLE_DIRECTORY], PAPER_DOCTOR_COUNT)
        consultations = map(forum.make_consultation, range(args.consultations))
        forum.write_export(export_directory, consultations)
        started_at = time.perf_counter()
        medroute.build_index(export_directory, model_directory, home=args.work, device=args.device)
        print(f"First build: {time.perf_counter() - started_at:.0f} s")
    return model_directory


def measure_median_ms[Item](function: Callable[[Item], object], items: Sequence[Item]) -> float:
    """Return the median latency of `function` over `items`, after one warm-up pass."""
    latencies = []
    for item in [*items, *items]:
        started_at = time.perf_counter()
        function(item)
        latencies.append(time.perf_counter() - started_at)
    return 1000 * median(latencies[len(items) :])


def measure_encoder(model_directory: Path, questions: list[str], device: str) -> None:
    spec = ModelManifest.read_manifest(model_directory).routing.encoder
    encoder = OnnxEncoder(model_directory / ROUTING_DIRECTORY, spec, device)
    rows = [encoder.tokenizer.tokenize_text(text).ids for text in questions]
    onnx_ms = measure_median_ms(lambda token_ids: encoder.encode_tokens([token_ids]), rows)
    batches = list(batched(rows * _BATCH_SIZE, _BATCH_SIZE, strict=True))[:20]
    rate = 1000 * _BATCH_SIZE / measure_median_ms(encoder.encode_tokens, batches)
    print(
        f"Encoder in {encoder.precision}, {mean(map(len, rows)):.0f} tokens: {onnx_ms:.2f} ms for "
        f"one question, {rate:.0f} questions/s in batches of {_BATCH_SIZE}"
    )
    torch_model = transformers.AutoModel.from_pretrained(spec.name).half().to(device)

    @torch.inference_mode()
    def encode_with_torch(token_ids: list[int]) -> object:
        return torch_model(torch.tensor([token_ids], device=device))[0].mean(dim=1).cpu()

    print(f"PyTorch eager in fp16: {measure_median_ms(encode_with_torch, rows):.2f} ms")


def compare_devices(model_directory: Path, home: Path, questions: list[str], device: str) -> None:
    """Print the latency of the classifier, the verifier and search, on `device` and on one core."""
    manifest = ModelManifest.read_manifest(model_directory)
    verifier_directory = model_directory / MATCHING_DIRECTORY / VERIFIERS_DIRECTORY / "english"
    pairs = list(pairwise(questions[:51]))
    cpu_index = VectorIndex.from_file(next(home.glob(f"snapshots/*/{QUESTION_INDEX_FILE}")))
    vectors = cpu_index.get_vectors(np.arange(100))

    def print_latencies(device_name: str, index: VectorIndex) -> None:
        classifier = TextClassifier(model_directory, manifest.classifier, device_name)
        verifier = Verifier(verifier_directory, manifest.matching.verifiers["english"], device_name)
        chunk_lists = list(map(classifier.tokenize_text, questions))
        classifier_ms = measure_median_ms(classifier.compute_logits, chunk_lists)
        verifier_ms = measure_median_ms(lambda pair: verifier.score_entailment(*pair), pairs)
        search_ms = measure_median_ms(lambda vector: index.search_nearest(vector, 10), vectors)
        print(
            f"{device_name}: classifier {classifier_ms:.2f} ms, search {search_ms:.2f} ms, "
            f"verifier {verifier_ms:.1f} ms ({1000 / verifier_ms:.0f} entailments/s)"
        )

    with limit_to_one_thread():
        print_latencies(device, GpuVectorIndex(cpu_index, device))
        print_latencies("cpu", cpu_index)


def measure_service(args: argparse.Namespace, questions: list[str], worker_count: int) -> None:
    config, bodies = make_medroute_config(args.work), [{"query": text} for text in questions]
    config.command += ["--device", args.device, "--workers", worker_count]
    with run_server(config) as (process, port, _):
        for route in ROUTES:
            for connection_count in (1, 16 * worker_count):
                wait_until_idle(process)
                url = f"http://127.0.0.1:{port}{route}"
                result = generate_load(url, bodies, connection_count, args.seconds)
                print(
                    f"{route}, {worker_count} workers, {connection_count} connections: "
                    f"{result.requests_per_second:.0f}/s, p50 {result.p50_ms:.1f} ms, "
                    f"p99 {result.p99_ms:.1f} ms, {result.failure_count} failed",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path, help="an English model")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--consultations", type=int, default=PAPER_CONSULTATION_COUNT)
    parser.add_argument("--workers", type=int, nargs="*", default=[get_cpu_count()])
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    sample = ForumDataset(SAMPLE_DIRECTORY)
    questions = [consultation.question for consultation in sample.iter_consultations()]
    model_directory = prepare_index(args, questions)
    measure_encoder(model_directory, questions, args.device)
    compare_devices(model_directory, args.work, questions, args.device)
    if ModelManifest.read_manifest(model_directory).routing.has_query_encoder:
        print("/recommend uses the static query encoder, which runs on the CPU")
    for worker_count in args.workers:
        measure_service(args, questions, worker_count)


if __name__ == "__main__":
    main()

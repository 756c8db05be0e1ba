"""Build and serve at the doctor paper's size, with long dialogues, and at ten times that size.

python benchmarks/scale.py DATA... --model MODEL --short PAIRS --work DIRECTORY

Encoding time is linear in the number of texts and would take hours here. These builds therefore
replace each text's vector with a weighted sum of two real question vectors, selected by the
text's CRC-32. Queries use the real encoder.
"""

import argparse
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch
from zlib import crc32

import numpy as np
from load_generation import (
    ROUTES,
    generate_load,
    make_medroute_config,
    measure_memory_mb,
    run_server,
    wait_until_idle,
)
from synthetic import PAPER_CONSULTATION_COUNT, PAPER_DOCTOR_COUNT, SyntheticForum

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.inference.vector_index import VectorIndex
from medroute_core.schemas.model_manifest import MATCHING_DIRECTORY, ModelManifest
from medroute_core.system.arrays import normalize_rows, sample_evenly

SCENARIOS = {"paper": (1, 0), "dialogues": (1, 20), "tenfold": (10, 0)}
"""Each value is (multiple of the paper's size, turns per dialogue)."""
_MAX_REAL_VECTORS = 8000


def synthesize_vectors(real_vectors: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    row_count = len(real_vectors)
    first, second = real_vectors[seeds % row_count], real_vectors[seeds // row_count % row_count]
    return normalize_rows(first + 0.5 * second)


def measure_build(
    export_directory: Path, model_directory: Path, home: Path, real_vectors: np.ndarray
) -> str:
    def iter_synthetic_vectors(encoder: OnnxEncoder, texts: list[str]) -> enumerate:
        checksums = np.array([crc32(text.encode()) for text in texts])
        # A matching encoder that was trained on pairs is twice as wide as the routing encoder.
        return enumerate(synthesize_vectors(real_vectors[:, : encoder.spec.width], checksums))

    initial_cpu_seconds = time.process_time()
    with patch.object(OnnxEncoder, "_iter_vectors", iter_synthetic_vectors):
        medroute.build_index(export_directory, model_directory, home=home)
    cpu_seconds = time.process_time() - initial_cpu_seconds
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"build: CPU time {cpu_seconds:.0f} s, peak memory {peak_gb:.1f} GB"


def measure_recall(real_vectors: np.ndarray, query_vectors: np.ndarray, row_count: int) -> float:
    """Return recall@10 against exact search, in an index of `row_count` synthetic vectors."""
    seed_chunks = np.array_split(np.random.default_rng(0).integers(2**32, size=row_count), 20)
    vectors = np.concatenate([synthesize_vectors(real_vectors, seeds) for seeds in seed_chunks])
    index = VectorIndex.from_vectors(vectors)
    exact_rows = np.argpartition(-(query_vectors @ vectors.T), 10)[:, :10]
    hits = [
        np.isin(index.search_nearest(query_vector, 10), expected_rows)
        for query_vector, expected_rows in zip(query_vectors, exact_rows, strict=True)
    ]
    return float(np.mean(hits))


def measure_service(home: Path, queries: list[str]) -> str:
    bodies, started_at = [{"query": text} for text in queries], time.perf_counter()
    with run_server(make_medroute_config(home)) as (process, port, _):
        summaries = [f"startup {time.perf_counter() - started_at:.1f} s"]
        for route in ROUTES:
            url = f"http://127.0.0.1:{port}{route}"
            wait_until_idle(process)
            throughput = generate_load(url, bodies, 32, 10).requests_per_second
            wait_until_idle(process)
            p50_ms = generate_load(url, bodies, 1, 5).p50_ms
            summaries.append(f"{route} p50 {p50_ms:.1f} ms, {throughput:.0f}/s")
        return "; ".join([*summaries, f"{measure_memory_mb(process):.0f} MB"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--short", type=Path, required=True, help="an export with pairs")
    parser.add_argument("--work", type=Path, required=True, help="existing snapshots are reused")
    parser.add_argument("--sizes", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    args = parser.parse_args()
    spec = ModelManifest.read_manifest(args.model).matching.encoder
    encoder = OnnxEncoder(args.model / MATCHING_DIRECTORY, spec, "auto")
    queries = sorted({pair.question_2 for pair in ForumDataset(args.short).read_pairs()})
    questions = {
        consultation.question
        for path in args.data
        for consultation in ForumDataset(path).iter_consultations()
    }
    real_vectors = encoder.encode_texts(sample_evenly(sorted(questions), _MAX_REAL_VECTORS), None)
    query_vectors = encoder.encode_texts(queries[::10], None)

    for scenario in args.sizes:
        scale_factor, turn_count = SCENARIOS[scenario]
        export_directory, home = args.work / "export", args.work / scenario
        row_count = scale_factor * PAPER_CONSULTATION_COUNT
        if not medroute.list_snapshots(home=home):
            forum = SyntheticForum(args.data, scale_factor * PAPER_DOCTOR_COUNT, turn_count)
            forum.write_export(export_directory, map(forum.make_consultation, range(row_count)))
            # ru_maxrss is per process, so each build runs in a new one.
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                arguments = export_directory, args.model, home, real_vectors
                print(scenario, executor.submit(measure_build, *arguments).result())
            shutil.rmtree(export_directory)
        recall = measure_recall(real_vectors, query_vectors, row_count)
        print(scenario, f"recall@10 {recall:.3f};", measure_service(home, queries), flush=True)


if __name__ == "__main__":
    main()

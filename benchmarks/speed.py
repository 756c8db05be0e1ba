"""Measure medroute and other servers with wrk, one at a time, on the same questions and cores.

python benchmarks/speed.py --home HOME --short PAIRS --long DATA [--peers VENV] [--chart SVG]

VENV is a separate virtual environment with the packages in benchmarks/peers.txt.
"""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from chart import Measurement, write_chart
from load_generation import (
    BENCHMARK_DIRECTORY,
    ServerConfig,
    create_argument_parser,
    generate_load,
    make_medroute_config,
    measure_memory_mb,
    read_questions,
    run_server,
    wait_until_idle,
)

import medroute
from medroute_core.system.parallel import get_cpu_count
from medroute_index.query.loaded_snapshot import LoadedSnapshot
from medroute_index.workspace import Workspace

ENCODER_NAME = "all-MiniLM-L6-v2"
_SENTENCE_TRANSFORMERS_SCRIPT = f"""
import json, sys, time
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer("sentence-transformers/{ENCODER_NAME}", device="cpu")
texts = json.load(sys.stdin)
encoder.encode(texts[:32])
started_at = time.perf_counter()
encoder.encode(texts)
print(time.perf_counter() - started_at)
"""


def iter_server_configs(home: Path, peer_venv: Path | None) -> Iterator[ServerConfig]:
    yield make_medroute_config(home)
    if peer_venv is None:
        return
    infinity_arguments = (
        f"v2 --model-id Xenova/{ENCODER_NAME} --engine optimum --device cpu "
        "--no-bettertransformer --host 127.0.0.1 --log-level error"
    )
    yield ServerConfig(
        "Infinity, ONNX int8",
        [peer_venv / "bin/infinity_emb", *infinity_arguments.split()],
        routes=("/embeddings",),
        text_field="input",
        env={"DO_NOT_TRACK": "1", "INFINITY_ONNX_DISABLE_OPTIMIZE": "true"},
    )
    snapshots = medroute.list_snapshots(home=home)
    active_snapshot = next(snapshot for snapshot in snapshots if snapshot.status == "active")
    command = [peer_venv / "bin/uvicorn", "baseline_service:app", "--app-dir", BENCHMARK_DIRECTORY]
    for worker_count in {1, get_cpu_count()}:
        yield ServerConfig(
            f"Baseline, {worker_count} workers",
            [*command, "--no-access-log", "--workers", worker_count],
            env={
                "ENCODER": f"sentence-transformers/{ENCODER_NAME}",
                "DOCTOR_COUNT": str(active_snapshot.doctors),
                "QUESTION_COUNT": str(active_snapshot.questions),
                "OMP_NUM_THREADS": str(get_cpu_count() // worker_count),
            },
        )


def measure_server(
    config: ServerConfig, questions_by_length: dict[str, list[str]], seconds: int
) -> Iterator[Measurement]:
    started_at = time.perf_counter()
    with run_server(config) as (process, port, _):
        print(f"{config.name}: port open after {time.perf_counter() - started_at:.1f} s")
        for route in config.routes:
            for length, texts in questions_by_length.items():
                url = f"http://127.0.0.1:{port}{route}"
                bodies, results = [{config.text_field: text} for text in texts], []
                for connection_count, duration in ((4, 1), (1, seconds // 2), (32, seconds)):
                    wait_until_idle(process)
                    results.append(generate_load(url, bodies, connection_count, duration))
                _warm_up, sequential, concurrent = results
                throughput = concurrent.requests_per_second
                print(
                    f"  {route:19} {length:5}  1 connection: p50 {sequential.p50_ms:6.1f} ms; "
                    f"32 connections: {throughput:5.0f}/s, p99 {concurrent.p99_ms:5.0f} ms; "
                    f"{sequential.failure_count + concurrent.failure_count} failed",
                    flush=True,
                )
                yield Measurement(config.name, route, length, sequential.p50_ms, throughput)
        print(f"  {measure_memory_mb(process):.0f} MB (PSS)")


def measure_encoding(home: Path, peer_venv: Path | None, texts: list[str]) -> None:
    workspace = Workspace.from_directory(home)
    with workspace.repository.open_snapshot(workspace.require_active_snapshot()) as snapshot:
        encoder = LoadedSnapshot(snapshot, workspace.settings).recommender.model.encoder
        started_at = time.perf_counter()
        encoder.encode_texts(texts, None)
        print(f"Bulk encoding: medroute {len(texts) / (time.perf_counter() - started_at):.0f}/s")
    if peer_venv:
        command = [peer_venv / "bin/python", "-c", _SENTENCE_TRANSFORMERS_SCRIPT]
        seconds = float(subprocess.check_output(command, input=json.dumps(texts), text=True))
        print(f"Bulk encoding: sentence-transformers {len(texts) / seconds:.0f}/s")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    questions_by_length = read_questions(args.short, args.long)
    measurements = [
        measurement
        for config in iter_server_configs(args.home, args.peers)
        for measurement in measure_server(config, questions_by_length, args.seconds)
    ]
    measure_encoding(args.home, args.peers, questions_by_length["short"][::3])
    if args.chart:
        write_chart(measurements, args.chart)


if __name__ == "__main__":
    main()

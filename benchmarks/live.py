"""Measure query latency before and after adding live consultations, in a copy of the store.

python benchmarks/live.py --home HOME --short PAIRS --long DATA [--count 20000]

The added consultations reuse 500 encoded ones, with distinct ids and fingerprints.
"""

import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from load_generation import (
    create_argument_parser,
    generate_load,
    make_medroute_config,
    read_questions,
    run_server,
    wait_until_idle,
)

import medroute
from medroute_core.system.arrays import sample_evenly
from medroute_index.operations.live_consultations import NewConsultation, put_consultation
from medroute_index.store.tables import LIVE_CONSULTATIONS, LIVE_VECTORS, EmbeddingKey
from medroute_index.workspace import Workspace

_REQUESTS = {
    "/recommend": ("/recommend", {}),
    "suggest": ("/similar-questions", {"mode": "suggest"}),
}


def add_consultations(home: Path, questions: list[str], count: int) -> None:
    state_cache = Workspace.from_directory(home).state_cache
    with medroute.Engine(home) as engine:
        context = engine._context
        for index, question in enumerate(questions):
            body = NewConsultation(question=question, answer="Rest is best.", doctor_id="d0")
            put_consultation(state_cache, context, f"live{index}", body)
        doctor_ids, model = list(context.directory.doctors), context.manifest.model
    state, updates = state_cache.state, []
    for index in range(len(questions), count):
        source_id = f"live{index % len(questions)}"
        fields = {
            "wording": secrets.token_bytes(16),
            "doctor_id": doctor_ids[index % len(doctor_ids)],
        }
        consultation = state[LIVE_CONSULTATIONS][source_id].model_copy(update=fields)
        vectors = state[LIVE_VECTORS][str(EmbeddingKey(model, source_id))]
        updates.append(LIVE_CONSULTATIONS.make_update(f"live{index}", consultation))
        updates.append(LIVE_VECTORS.make_update(str(EmbeddingKey(model, f"live{index}")), vectors))
    state_cache.update_state(lambda _: updates)


def print_latencies(label: str, home: Path, queries: list[str]) -> None:
    with run_server(make_medroute_config(home)) as (process, port, _):
        for name, (route, fields) in _REQUESTS.items():
            bodies = [{"query": query, **fields} for query in queries]
            for seconds in (2, 5):  # The first run warms up the caches.
                wait_until_idle(process)
                result = generate_load(f"http://127.0.0.1:{port}{route}", bodies, 1, seconds)
            print(f"{label}: {name} p50 {result.p50_ms:.1f} ms, {result.failure_count} failed")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    args = parser.parse_args()
    questions = read_questions(args.short, args.long)["short"]
    with TemporaryDirectory() as directory:
        home = Path(directory)
        shutil.copy(args.home / "store.sqlite", home)
        (home / "snapshots").symlink_to((args.home / "snapshots").absolute())
        print_latencies("No live consultations", home, questions[::2])
        add_consultations(home, sample_evenly(questions[1::2], 500), args.count)
        print_latencies(f"{args.count} live consultations", home, questions[::2])


if __name__ == "__main__":
    main()

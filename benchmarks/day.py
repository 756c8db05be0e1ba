"""Replay a day of cases against a service, with concurrent clients.

python benchmarks/day.py DATA --model MODEL [--split test] [--clients 8] [--capacity N] [--close]

The index has the earlier splits, and each question of the split becomes a case. Cases stay open, so
the load accumulates. With --close, each is answered and published as a live consultation.
"""

import argparse
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from load_generation import ServerConfig, run_server

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_consultations
from medroute_core.schemas.api import MAX_QUERY_CHARACTERS


class TimedClient(httpx.Client):
    def __init__(self, port: int) -> None:
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        self.seconds_by_route: dict[str, list[float]] = defaultdict(list)

    def call_route(self, method: str, route: str, key: int, **body: object) -> dict:
        response = self.request(method, route.format(id=key), json=body).raise_for_status()
        self.seconds_by_route[f"{method} {route}"].append(response.elapsed.total_seconds())
        return response.json()


def replay_case(client: TimedClient, key: int, query: str, *, close: bool) -> str | None:
    case = client.call_route("PUT", "/cases/{id}", key, query=query, assign=True)
    if close and (doctor_id := case["doctor_id"]):
        client.call_route("PATCH", "/cases/{id}", key, outcome="answered")
        fields = {"question": query, "answer": "This usually settles.", "doctor_id": doctor_id}
        client.call_route("PUT", "/consultations/new-{id}", key, **fields)
    return case["doctor_id"]


def print_distribution(label: str, doctors: list, expected: list[set], departments: dict) -> None:
    pairs = [
        (doctor, true_ids) for doctor, true_ids in zip(doctors, expected, strict=True) if doctor
    ]
    ((_, busiest_count),) = Counter(doctor for doctor, _ in pairs).most_common(1)
    summary = (
        f"{label}: {len(pairs)} cases, the busiest doctor has {busiest_count / len(pairs):.1%}"
    )
    if any(departments.values()):
        hits = sum(departments[doctor] in map(departments.get, ids) for doctor, ids in pairs)
        summary += f", {hits / len(pairs):.1%} are in the right department"
    print(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--capacity", default="")
    parser.add_argument("--close", action="store_true")
    args = parser.parse_args()
    forum, doctors_by_query = ForumDataset(args.data), defaultdict(set)
    for split, consultation in split_consultations(forum):
        if split == args.split:
            query = consultation.question[:MAX_QUERY_CHARACTERS]
            doctors_by_query[query].add(consultation.doctor_id)
    with TemporaryDirectory() as home:
        splits = ["train", "valid"] if args.split == "test" else ["train"]
        medroute.build_index(args.data, args.model, splits=splits, home=home)
        with medroute.Engine(home) as engine:
            top_ids = [
                engine.recommend(query, 1).doctors[0].doctor_id for query in doctors_by_query
            ]
        command = [sys.executable, "-m", "medroute", "serve", "--home", home]
        config = ServerConfig("medroute", command, env={"MEDROUTE_DEFAULT_CAPACITY": args.capacity})
        with (
            run_server(config) as (_, port, _),
            TimedClient(port) as client,
            ThreadPoolExecutor(args.clients) as pool,
        ):
            start_time = time.perf_counter()
            replay = partial(replay_case, client, close=args.close)
            assigned_ids = list(pool.map(replay, range(len(top_ids)), doctors_by_query))
            print(f"{len(top_ids) / (time.perf_counter() - start_time):.0f} cases/s")
            for route, seconds in client.seconds_by_route.items():
                print(f"{route}: p50 {1000 * median(seconds):.0f} ms")
            roster = client.get("/doctors").json()["doctors"]
    print(f"The highest load is {max(doctor['assigned_cases'] for doctor in roster)}")
    departments = {doctor.doctor_id: doctor.department for doctor in forum.read_doctors()}
    top_ids = [assigned and top for assigned, top in zip(assigned_ids, top_ids, strict=True)]
    for label, doctors in (("First of /recommend", top_ids), ("Assigned", assigned_ids)):
        print_distribution(label, doctors, list(doctors_by_query.values()), departments)


if __name__ == "__main__":
    main()

"""Measure the service under overload, under mixed query costs, and under sustained load.

python benchmarks/endurance.py --home HOME --short PAIRS --long DATA [--minutes 10]

HOME needs two snapshots: halfway through the sustained load, the active one is rolled back and
then activated again.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles

import psutil
from load_generation import (
    ROUTES,
    create_argument_parser,
    generate_load,
    make_medroute_config,
    measure_memory_mb,
    read_questions,
    run_server,
    wait_until_idle,
)

import medroute

type Workload = tuple[str, list[dict]]
"""A URL and the request bodies to POST to it."""

_OVERLOAD_FACTOR = 5
_OVERLOAD_SECONDS = 20
_MEAN_DELAY_MS = 1000
_RETRYING_CLIENT_COUNT = 1000


def measure_overload(process: psutil.Popen, log_path: Path, workload: Workload) -> None:
    peak_rate = generate_load(*workload, 32, 10).requests_per_second
    wait_until_idle(process)
    log_offset = len(log_path.read_text().splitlines())
    # About `peak_rate` connections are waiting for a response at any time, hence the + 1.
    connection_count = int((_OVERLOAD_FACTOR + 1) * peak_rate)
    result = generate_load(*workload, connection_count, _OVERLOAD_SECONDS, _MEAN_DELAY_MS)
    wait_until_idle(process)
    log_lines = log_path.read_text().splitlines()[log_offset:]
    accepted_latencies_ms = [json.loads(line).get("ms", 0) for line in log_lines]
    offered_rate = result.requests_per_second + result.failure_count / _OVERLOAD_SECONDS
    print(
        f"Offered load {offered_rate / peak_rate:.1f} times the peak of {peak_rate:.0f}/s: "
        f"throughput {result.requests_per_second / peak_rate:.0%} of the peak, "
        f"p99 {quantiles(accepted_latencies_ms, n=100)[-1]:.0f} ms"
    )

    result = generate_load(*workload, _RETRYING_CLIENT_COUNT, _OVERLOAD_SECONDS)
    print(
        f"{_RETRYING_CLIENT_COUNT} clients that retry without delay: "
        f"throughput {result.requests_per_second / peak_rate:.0%} of the peak"
    )


def measure_contention(workload: Workload, expensive_workloads: list[Workload]) -> None:
    """Print the latency of `workload` while each of `expensive_workloads` has 32 connections."""
    with ThreadPoolExecutor(len(expensive_workloads)) as executor:
        futures = [executor.submit(generate_load, *other, 32, 12) for other in expensive_workloads]
        time.sleep(1)
        result = generate_load(*workload, 1, 10)
        print(
            f"With {32 * len(futures)} connections of expensive queries: "
            f"p50 {result.p50_ms:.0f} ms, p99 {result.p99_ms:.0f} ms"
        )
        for future in futures:
            future.result()


def measure_sustained_load(
    process: psutil.Popen, home: Path, workloads: list[Workload], minutes: int
) -> None:
    """Print memory use for each minute, across two snapshot switches."""
    active_version = medroute.list_snapshots(home=home)[0].version
    with ThreadPoolExecutor(len(workloads)) as executor:
        futures = [
            executor.submit(generate_load, *workload, 4, 60 * minutes) for workload in workloads
        ]
        for minute in range(minutes):
            if minute == minutes // 2:
                medroute.rollback(home=home)
            elif minute == minutes // 2 + 1:
                medroute.rollback(active_version, home=home)
            samples_mb, deadline = [], time.monotonic() + 60
            while time.monotonic() < deadline:
                samples_mb.append(measure_memory_mb(process))
                time.sleep(0.25)
            last_mb, peak_mb = samples_mb[-1], max(samples_mb)
            print(f"Minute {minute + 1}: {last_mb:.0f} MB, peak {peak_mb:.0f} MB", flush=True)
        print(f"{sum(future.result().failure_count for future in futures)} requests failed")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    args = parser.parse_args()
    questions_by_length = read_questions(args.short, args.long)
    short_bodies = [{"query": text} for text in questions_by_length["short"]]
    long_bodies = [{"query": text} for text in questions_by_length["long"]]
    with run_server(make_medroute_config(args.home)) as (process, port, log_path):
        recommend_url, similar_url = (f"http://127.0.0.1:{port}{route}" for route in ROUTES)
        short_workload, long_workload = (recommend_url, short_bodies), (recommend_url, long_bodies)
        measure_overload(process, log_path, short_workload)
        wait_until_idle(process)
        measure_contention(short_workload, [long_workload, (similar_url, short_bodies)])
        wait_until_idle(process)
        workloads = [short_workload, long_workload, (similar_url, short_bodies + long_bodies)]
        measure_sustained_load(process, args.home, workloads, args.minutes)


if __name__ == "__main__":
    main()

"""Start a server process, generate HTTP load with wrk, and measure the process."""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import psutil

from medroute_core.datasets.forum import ForumDataset

BENCHMARK_DIRECTORY = Path(__file__).parent
ROUTES = ("/recommend", "/similar-questions")


@dataclass
class ServerConfig:
    name: str
    command: list[object]
    routes: tuple[str, ...] = ROUTES
    text_field: str = "query"
    env: dict[str, str] = field(default_factory=dict)


class LoadResult(NamedTuple):
    """The JSON object that load.lua prints. `requests_per_second` excludes error responses."""

    requests_per_second: float
    p50_ms: float
    p99_ms: float
    failure_count: int


def make_medroute_config(home: Path) -> ServerConfig:
    return ServerConfig("medroute", [sys.executable, "-m", "medroute", "serve", "--home", home])


def read_questions(pairs_directory: Path, forum_directory: Path) -> dict[str, list[str]]:
    """Return the "short" questions of the pairs and the "long" questions of the forum."""
    pairs = ForumDataset(pairs_directory).read_pairs()
    pair_questions = {text for pair in pairs for text in (pair.question_1, pair.question_2)}
    consultations = ForumDataset(forum_directory).iter_consultations()
    forum_questions = {consultation.question for consultation in consultations}
    questions_by_length = {
        "short": sorted(pair_questions),
        "long": sorted(text for text in forum_questions if 400 < len(text) < 10_000),
    }
    for length, texts in questions_by_length.items():
        mean_word_count = mean(len(text.split()) for text in texts)
        print(f"{len(texts)} {length} questions, mean length {mean_word_count:.0f} words")
    return questions_by_length


def create_argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument(
        "--home", type=Path, required=True, help="with a snapshot, and no key of your own"
    )
    parser.add_argument("--short", type=Path, required=True, help="an export with pairs")
    parser.add_argument("--long", type=Path, required=True, help="an export with consultations")
    return parser


@contextmanager
def run_server(config: ServerConfig) -> Iterator[tuple[psutil.Popen, int, Path]]:
    """Yield the server's process, port and log path once the port accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with NamedTemporaryFile() as log_file:
        log_path = Path(log_file.name)
        process = psutil.Popen(
            [*map(str, config.command), "--port", str(port)],
            env=os.environ | config.env,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
        try:
            while not _is_port_open(port):
                if process.poll() is not None:
                    raise SystemExit(f"{config.name} exited at startup:\n{log_path.read_text()}")
                time.sleep(0.02)
            yield process, port, log_path
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def generate_load(
    url: str, bodies: list[dict], connection_count: int, seconds: int, mean_delay_ms: int = 0
) -> LoadResult:
    """POST `bodies` in random order. A connection waits `mean_delay_ms` between its requests."""
    with NamedTemporaryFile("w") as body_file:
        body_file.writelines(f"{json.dumps(body)}\n" for body in random.sample(bodies, len(bodies)))
        body_file.flush()
        command = f"wrk -t1 -c{connection_count} -d{seconds} --timeout 30 {url} -s".split()
        output = subprocess.check_output(
            [*command, BENCHMARK_DIRECTORY / "load.lua", "--", body_file.name],
            env=os.environ | {"MEAN_DELAY_MS": str(mean_delay_ms)},
            text=True,
        )
    return LoadResult(**json.loads(output.splitlines()[-1]))


def wait_until_idle(process: psutil.Popen) -> None:
    """Wait until `process` has started its workers and drained the previous run's requests."""
    while True:
        previous_cpu_seconds = _measure_cpu_seconds(process)
        time.sleep(0.3)
        if _measure_cpu_seconds(process) - previous_cpu_seconds < 0.05:
            return


def measure_memory_mb(process: psutil.Popen) -> float:
    """Return the total PSS of `process` and its descendants."""
    return sum(member.memory_full_info().pss for member in _list_process_tree(process)) / 2**20


def _measure_cpu_seconds(process: psutil.Popen) -> float:
    return sum(sum(member.cpu_times()[:2]) for member in _list_process_tree(process))


def _list_process_tree(process: psutil.Popen) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _is_port_open(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0

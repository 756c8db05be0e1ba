"""Builds small forum exports, and runs the CLI and the service in subprocesses."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

import medroute
from medroute.commands.demo import SAMPLE_DIRECTORY
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import StoreError
from medroute_index.operations.keys import generate_key
from medroute_index.settings import Settings
from medroute_index.store.api_keys import are_keys_mandatory
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import KEYS
from medroute_index.workspace import Workspace

MIGRAINE_QUERY = (
    "I get a throbbing headache on one side with nausea, and light hurts my eyes. Is it a migraine?"
)
HEADACHE_DOCTOR_ID = "d13"
PATIENT_TEXT_SENTINEL = "zq7-patient-marker"

_SERVICE_ENVIRONMENT = {"MEDROUTE_DRAIN_SECONDS": "0", "MEDROUTE_WORKERS": "1"}
# Repeats `filterwarnings` of pyproject.toml, which applies only to the pytest process.
_WARNING_FILTER_CODE = """
import warnings
warnings.filterwarnings("error", category=DeprecationWarning, module="medroute.*")
"""
_LAUNCH_CODE = """
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *args: (
    None if name in {hidden_packages} else find_spec(name, *args)
)
from medroute.main import main
main()
"""


def write_forum(directory: Path, **tables):
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        lines = "".join(f"{json.dumps(row)}\n" for row in rows)
        (directory / f"{name}.jsonl").write_text(lines or "\n", encoding="utf-8")
    return directory


def read_sample_rows():
    """Return the sample forum's doctors and consultations as mutable rows for `write_forum`."""
    forum = ForumDataset(SAMPLE_DIRECTORY)
    return (
        [doctor.model_dump(mode="json") for doctor in forum.read_doctors()],
        [consultation.model_dump(mode="json") for consultation in forum.iter_consultations()],
    )


def write_random_encoder(directory, architecture="bert", width=32):
    """Write a one-layer encoder with random weights and the sample forum's vocabulary."""
    import torch
    import transformers
    from tokenizers.pre_tokenizers import BertPreTokenizer

    consultations = ForumDataset(SAMPLE_DIRECTORY).iter_consultations()
    corpus = " ".join(f"{row.question} {row.full_answer}" for row in consultations)
    words = sorted({word for word, _ in BertPreTokenizer().pre_tokenize_str(corpus.lower())})
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *words]
    size_options = {"intermediate_size": width, "max_position_embeddings": 66}
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokens),
        hidden_size=width,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=1,
        **({"d_inner": width, "d_head": width // 2} if architecture == "xlnet" else size_options),
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    return directory


def create_random_deberta(vocabulary_size):
    """A tiny NLI model with the architecture of the verifiers."""
    import torch
    import transformers

    config = transformers.DebertaV2Config(
        vocab_size=vocabulary_size,
        hidden_size=16,
        intermediate_size=16,
        pooler_hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.4,
        relative_attention=True,
        position_buckets=16,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
        type_vocab_size=0,
        id2label=dict(enumerate(["contradiction", "entailment", "neutral"])),
        label2id={"contradiction": 0, "entailment": 1, "neutral": 2},
    )
    torch.manual_seed(0)
    return transformers.DebertaV2ForSequenceClassification(config).eval()


def make_sentinel_consultation(consultation_id, **fields):
    """Return a consultation row with `PATIENT_TEXT_SENTINEL` in each text field."""
    return {
        "consultation_id": consultation_id,
        "question": f"{MIGRAINE_QUERY} {PATIENT_TEXT_SENTINEL}",
        "answer": f"Rest in the dark, {PATIENT_TEXT_SENTINEL}",
        "turns": [{"role": "doctor", "text": f"I see, {PATIENT_TEXT_SENTINEL}"}],
        "doctor_id": HEADACHE_DOCTOR_ID,
        **fields,
    }


class Deployment:
    """A home and a mutable export: the sample's doctors and one in `every` consultations."""

    def __init__(self, directory, model, every=4):
        self.home, self.data, self.model = directory / "home", directory / "data", model
        self.doctors, consultations = read_sample_rows()
        self.consultations = consultations[::every]

    def write_export(self):
        return write_forum(self.data, doctors=self.doctors, consultations=self.consultations)

    def build_index(self, **options):
        options = {"model": self.model, "home": self.home, **options}
        return medroute.build_index(self.write_export(), **options)

    def get_build_arguments(self):
        return "index", "build", self.write_export(), "--model", self.model, "--home", self.home

    def start_service(self, *args, **options):
        log_path = self.home.with_name(f"{secrets.token_hex(4)}.log")
        return run_service(log_path, "serve", "--home", self.home, *args, **options)

    def get_snapshot_statuses(self):
        summaries = medroute.list_snapshots(home=self.home)
        return {summary.version: summary.status for summary in summaries}

    def list_snapshot_directories(self):
        return {path.name for path in (self.home / "snapshots").iterdir()}


def build_command_line(*args, without=(), prelude=""):
    """Return a CLI invocation that runs `prelude` first and hides the packages in `without`."""
    code = _WARNING_FILTER_CODE + prelude + _LAUNCH_CODE.format(hidden_packages=list(without))
    return [sys.executable, "-c", code, *map(str, args)]


def run_cli(*args, env=None, prefix=(), **options):
    environment = {**os.environ, **(env or {})}
    command_line = [*prefix, *build_command_line(*args, **options)]
    return subprocess.run(command_line, capture_output=True, text=True, env=environment)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {seconds} s"
        time.sleep(0.05)
    return result


class ServiceClient(httpx.Client):
    """An HTTP client, with the service's process and the path of its log."""

    process: subprocess.Popen
    log: Path

    def recommend_doctors(self, query=MIGRAINE_QUERY, **fields):
        return self.post("/recommend", json={"query": query, **fields}).raise_for_status().json()

    def get_recommended_ids(self, query=MIGRAINE_QUERY, **fields):
        doctors = self.recommend_doctors(query, top_k=100, **fields)["doctors"]
        return [doctor["doctor_id"] for doctor in doctors]

    def get_index_version(self):
        return self.get("/info").raise_for_status().json()["index_version"]

    def get_roster(self):
        return {doctor["doctor_id"]: doctor for doctor in self.get("/doctors").json()["doctors"]}

    def get_metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").raise_for_status().text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def _add_initial_key(home, env):
    settings = Settings.from_overrides(
        home=home,
        redis_url=env.get("MEDROUTE_REDIS_URL"),
    )
    token, key = generate_key("admin", "test", is_initial=True)
    with suppress(StoreError):
        state_cache = StateCache(Workspace(settings).store)
        state = state_cache.refresh_state()
        if state.identity and not are_keys_mandatory(state):
            state_cache.update_state(lambda _: [KEYS.make_update(key.id, key)])
            return token
    return None


def make_auth_header(key):
    return {"Authorization": f"Bearer {key}"}


@contextmanager
def run_service(log_path: Path, *args, key=None, env=None, prefix=(), **options):
    """Run the server command in `args` on an ephemeral port, and yield a `ServiceClient`.

    The client sends `key`, or no key if it is empty. By default it has the admin role until keys
    become mandatory, like a user who has the key that the first `serve` printed.
    """
    if key is None and args[0] == "serve":
        key = _add_initial_key(args[args.index("--home") + 1], env or {})
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            [*prefix, *build_command_line(*args, "--port", 0, **options)],
            stdout=log_file,
            stderr=log_file,
            env={**os.environ, **_SERVICE_ENVIRONMENT, **(env or {})},
        )

    def find_listening_address():
        assert process.poll() is None, log_path.read_text()
        return re.search(r"http://(?:127\.0\.0\.1|0\.0\.0\.0):(\d+)", log_path.read_text())

    try:
        url = f"http://127.0.0.1:{wait_until(find_listening_address, 400)[1]}"
        headers = make_auth_header(key) if key else {}
        with ServiceClient(base_url=url, headers=headers, timeout=60, trust_env=False) as service:
            service.process, service.log = process, log_path
            assert service.get("/readyz").status_code == 200
            yield service
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


@contextmanager
def generate_load(*services):
    """Query both endpoints in a loop, yield the growing response list, and fail on any error."""
    responses, stop_event = [], threading.Event()

    def send_requests(service, path):
        while not stop_event.wait(0.05):
            response = service.post(path, json={"query": MIGRAINE_QUERY})
            responses.append(response.raise_for_status().json())

    paths = ("/recommend", "/similar-questions")
    jobs = [(service, path) for service in services for path in paths]
    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(send_requests, *job) for job in jobs]
        try:
            yield responses
        finally:
            stop_event.set()
    for future in futures:
        future.result()
    assert responses


def find_files_containing(text, directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def flip_byte(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))

"""Check the Docker files and run their commands as host processes, without a Docker engine."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import onnxruntime
import pytest

from servers import find_free_ports, require_program
from support import MIGRAINE_QUERY, make_auth_header, wait_until

ROOT = Path(__file__).parents[1]


def run_compose_config(**variables):
    command = [
        require_program("docker-compose"),
        "--env-file",
        os.devnull,
        "--profile",
        "*",
        "config",
    ]
    return subprocess.run(
        [*command, "--format", "json"], cwd=ROOT, env=variables, capture_output=True, text=True
    )


def read_stage_instructions(target):
    """Return the instructions of Dockerfile stage `target`, preceded by those of its bases."""
    text = (ROOT / "docker" / "Dockerfile").read_text()
    stage = re.search(rf"^FROM (\S+) AS {re.escape(target)}\n(.*?)(?=^FROM|\Z)", text, re.M | re.S)
    return read_stage_instructions(stage[1]) + stage[2] if stage else ""


def get_last_instruction(name, target):
    return re.findall(rf"^{name} (.*)", read_stage_instructions(target), re.M)[-1]


def test_redis_has_no_default_password_and_ports_are_published_on_loopback_only():
    assert "set REDIS_PASSWORD" in run_compose_config().stderr
    services = json.loads(run_compose_config(REDIS_PASSWORD="x").stdout)["services"]
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert set(ports) == {"service", "service-gpu"}
    assert {port["host_ip"] for published in ports.values() for port in published} == {"127.0.0.1"}


@pytest.mark.parametrize("target", ["cpu", "gpu", "train"])
def test_no_image_runs_as_root_and_only_the_train_image_has_torch(target):
    assert get_last_instruction("USER", target) == "10001"
    packages_stage = re.search(r"--from=(\S+)", get_last_instruction("COPY", target))[1]
    assert ("train" in get_last_instruction("RUN", packages_stage)) == (target == "train")


class HostProcessStack(ExitStack):
    """Runs Compose services on the host: volumes map to directories, addresses to loopback."""

    def __init__(self, volumes_directory, export_directory):
        super().__init__()
        self.volumes_directory, self.export_directory = volumes_directory, export_directory
        self.redis_port, self.port = find_free_ports(2)

    def start_service(self, name, *arguments, build_at="02:00", **options):
        config = run_compose_config(
            REDIS_PASSWORD="test-password", EXPORT=str(self.export_directory), BUILD_AT=build_at
        )
        service = json.loads(config.stdout)["services"][name]
        target = service.get("build", {}).get("target", "none")
        host_paths = {
            volume["target"]: str(self.volumes_directory / volume["source"])
            for volume in service["volumes"]
        }

        def translate_to_host(text):
            pattern = "|".join(f"^{path}" for path in host_paths)
            text = re.sub(pattern, lambda match: host_paths[match[0]], str(text))
            return text.replace("redis:6379", f"127.0.0.1:{self.redis_port}")

        image_env = dict(
            re.findall(r"^ENV (MEDROUTE\w+)=(.*)", read_stage_instructions(target), re.M)
        )
        container_env = {**image_env, **service["environment"]}
        variables = {key: translate_to_host(value) for key, value in container_env.items()}
        search_paths = [Path(sys.executable).parent, ROOT / "docker", os.environ["PATH"]]
        self.env = {**os.environ, **variables, "PATH": os.pathsep.join(map(str, search_paths))}
        self.env |= {"MEDROUTE_PORT": str(self.port), "MEDROUTE_DRAIN_SECONDS": "0"}
        if name == "redis":
            entrypoint = []
            arguments = [*service["command"], "--bind", "127.0.0.1", "--port", self.redis_port]
        else:
            entrypoint = service.get("entrypoint") or json.loads(
                get_last_instruction("ENTRYPOINT", target)
            )
        command = [*entrypoint, *(arguments or service.get("command") or ())]
        Path(host_paths["/data"]).mkdir(parents=True, exist_ok=True)
        process = subprocess.Popen(
            [translate_to_host(part) for part in command],
            cwd=host_paths["/data"],
            env=self.env,
            start_new_session=True,
            **options,
        )
        self.callback(self._kill_process_group, process)
        return process

    def run_service(self, name, *arguments, expected_status=0):
        process = self.start_service(
            name, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        stdout, stderr = process.communicate()
        assert process.returncode == expected_status, stderr
        return stderr if expected_status else stdout

    @staticmethod
    def _kill_process_group(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_the_documented_first_start_succeeds(deployment, tmp_path, tiny_encoder):
    require_program("redis-server")
    with HostProcessStack(tmp_path / "volumes", deployment.write_export()) as stack:
        stack.start_service("redis", stdout=subprocess.DEVNULL)
        ping_command = ["redis-cli", "-p", str(stack.redis_port), "ping"]
        wait_until(
            lambda: (
                b"PONG" in subprocess.run(ping_command, env=stack.env, capture_output=True).stdout
            )
        )
        key = stack.run_service("medroute", "keys", "create", "--role", "admin").strip()
        stack.run_service("train", "--no-verifier", "--encoder", tiny_encoder())
        stack.run_service("medroute", "index", "build", "/export", "--model", "/models/current")
        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            assert "CUDA is not available" in stack.run_service("service-gpu", expected_status=1)

        health_command = json.loads(
            get_last_instruction("HEALTHCHECK", "cpu").partition(" CMD ")[2]
        )

        def is_healthy():
            return not subprocess.run(health_command, env=stack.env, capture_output=True).returncode

        assert not is_healthy()
        stack.start_service("service")
        wait_until(is_healthy)
        url = f"http://127.0.0.1:{stack.port}"
        with httpx.Client(base_url=url, headers=make_auth_header(key), trust_env=False) as client:
            response = client.post("/recommend", json={"query": MIGRAINE_QUERY})
            initial_version = response.json()["index_version"]
            build_time = datetime.now(UTC) + timedelta(seconds=6)
            stack.start_service("nightly", build_at=f"{build_time:%H:%M:%S}")
            wait_until(lambda: client.get("/info").json()["index_version"] != initial_version)

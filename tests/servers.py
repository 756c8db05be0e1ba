"""Runs Redis and S3 servers for the tests, on the loopback interface."""

import json
import os
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest
import redis
import s3fs

from support import wait_until

# Without credentials, the S3 client would request them from the EC2 instance metadata service.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def require_program(name):
    """Return the path of executable `name`. If it is missing, fail in CI and skip elsewhere."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def find_free_ports(count):
    with ExitStack() as stack:
        address = ("127.0.0.1", 0)
        listeners = [stack.enter_context(socket.create_server(address)) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class RedisServer:
    def __init__(self, directory):
        self.folder, self.password = directory, secrets.token_hex(8)
        (self.port,) = find_free_ports(1)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        self.folder.mkdir(exist_ok=True)
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass {self.password}"
        persistence_options = "--appendonly yes --appendfsync always"
        self.process = subprocess.Popen(
            [require_program("redis-server"), *options.split(), *persistence_options.split()],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
        )
        wait_until(self._is_ready)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_rewriting(self):
        status = self.client.info("persistence")
        return any(status[key] for key in status if key.endswith(("_in_progress", "_scheduled")))

    def _is_ready(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


@contextmanager
def run_s3_server(directory):
    """Run SeaweedFS with one bucket, `forum`, and yield the client's environment variables."""
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    components = ("s3", "master", "volume", "filer")
    port_names = [
        f"{component}.port{suffix}" for component in components for suffix in ("", ".grpc")
    ]
    ports = dict(zip(port_names, find_free_ports(len(port_names)), strict=True))
    options = (
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 "
        "-s3.config=s3.json -s3.port.iceberg=0 -master.volumeSizeLimitMB=256 -volume.max=30 "
        "-master.electionTimeout=1s"
    )
    port_options = [f"-{name}={port}" for name, port in ports.items()]
    command_line = [require_program("weed"), *options.split(), *port_options]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    filesystem = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=endpoint)

    def try_create_bucket():
        assert process.poll() is None, (directory / "log").read_text()
        with suppress(Exception):
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            filesystem.mkdirs("forum", exist_ok=True)
            filesystem.pipe_file("forum/ready", b"." * 10_000)
            return True

    with (directory / "log").open("w") as log_file:
        process = subprocess.Popen(command_line, cwd=directory, stdout=log_file, stderr=log_file)
    try:
        wait_until(try_create_bucket, 120)
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
    finally:
        process.kill()
        process.wait()

"""Builds that are killed or run out of disk space while a service is under load."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import medroute
from support import (
    PATIENT_TEXT_SENTINEL,
    find_files_containing,
    generate_load,
    make_sentinel_consultation,
    run_cli,
    wait_until,
)

# Sends SIGKILL to its own process at the `occurrence`-th audit event that matches `pattern`.
KILL_PRELUDE = """
import itertools, os, re, signal, sys
match_counter = itertools.count(1)
def kill_on_match(event, arguments):
    if re.search({pattern!r}, f"{{event}} {{arguments}}") and next(match_counter) == {occurrence}:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill_on_match)
"""
STAGES = {
    "copying the model": (r"copyfile.*matching", 2),
    "reading the export": (r"open.*consultations\.jsonl", 1),
    "encoding": (r"open.*matching-cpu-\w+\.bin', 'a", 1),
    "writing the index": (r"open.*questions\.faiss', 'w", 1),
    "writing the texts": (r"open.*/\.\d[^/]*/texts/.*'w", 1),
    "checking": (r"open.*/\.\d[^/]*/texts/.*'r", 3),
    "renaming": (r"os\.rename.*snapshots", 1),
    "publishing": (r"open.*/snapshots', None", 1),
    "pruning": (r"rmtree.*/snapshots/\d[^/]*'", 1),
    "compacting the vectors": (r"os\.rename.*vectors", 1),
}


def kill_build_at_stage(deployment, stage):
    pattern, occurrence = STAGES[stage]
    prelude = KILL_PRELUDE.format(pattern=pattern, occurrence=occurrence)
    result = run_cli(*deployment.get_build_arguments(), prelude=prelude)
    assert result.returncode == -signal.SIGKILL, (stage, result.stderr)


def test_a_build_killed_at_any_stage_leaves_the_active_snapshot_intact(deployment):
    for _ in range(3):
        active = deployment.build_index()
    with deployment.start_service() as service, generate_load(service):
        for stage_index, stage in enumerate(STAGES):
            deployment.consultations[0]["question"] = f"My knee hurts {'and hurts ' * stage_index}"
            kill_build_at_stage(deployment, stage)
            is_published = stage in ("pruning", "compacting the vectors")
            status = deployment.get_snapshot_statuses().get(active.version)
            assert (status == "active") != is_published, stage
            assert not any(medroute.verify_snapshots(home=deployment.home).values()), stage
            active = deployment.build_index()
            wait_until(lambda version=active.version: service.get_index_version() == version)
            directory_names = deployment.list_snapshot_directories()
            assert not [name for name in directory_names if name.startswith(".")], stage
    assert len(list((deployment.home / "vectors").iterdir())) == 2


def test_a_killed_build_resumes_and_equals_a_fresh_build(deployment, tmp_path):
    kill_build_at_stage(deployment, "encoding")
    resumed = run_cli(*deployment.get_build_arguments())
    encoded_count = int(re.search(r"(\d+) texts were new", resumed.stderr)[1])
    assert encoded_count == len(deployment.consultations)
    fresh = deployment.build_index(home=tmp_path / "fresh")
    assert medroute.Engine(deployment.home).snapshot.checksums == fresh.checksums


@pytest.mark.parametrize("stage", ["encoding", "checking", "publishing"])
def test_erasure_applies_to_the_leftover_files_of_a_killed_build(deployment, stage):
    deployment.build_index()
    deployment.consultations.append(make_sentinel_consultation("private"))
    kill_build_at_stage(deployment, stage)
    leftover_files = find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)
    assert bool(leftover_files) == (stage != "encoding")
    medroute.erase("private", home=deployment.home)
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)


@pytest.fixture
def tmpfs_home(deployment):
    """Mount a 80 MB tmpfs on the home, in a new mount namespace.

    Yield the command prefix that enters the namespace, and the mount's path from outside it.
    """
    deployment.home.mkdir()
    script = 'mount -t tmpfs -o size=80m tmpfs "$0" && echo mounted && exec cat'
    command_line = ["sh", "-c", 'exec unshare -rm sh -c "$0" "$1"', script, deployment.home]
    with subprocess.Popen(
        command_line, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as namespace_process:
        if not namespace_process.stdout.readline():
            pytest.skip("unprivileged users cannot mount a tmpfs on this system")
        prefix = ["nsenter", "-t", str(namespace_process.pid), "-U", "-m", "--preserve-credentials"]
        yield prefix, Path(f"/proc/{namespace_process.pid}/root{deployment.home}")


def test_a_full_disk_leaves_the_active_snapshot_intact(deployment, tmpfs_home):
    prefix, mount_path = tmpfs_home
    assert run_cli(*deployment.get_build_arguments(), prefix=prefix).returncode == 0
    (active_directory,) = (mount_path / "snapshots").iterdir()
    snapshot_bytes = sum(path.stat().st_size for path in active_directory.rglob("*"))
    with deployment.start_service(prefix=prefix) as service, generate_load(service):
        for free_fraction in (0.95, 0.6, 0.2, 0):
            (mount_path / "filler").write_bytes(b"")
            filler_bytes = shutil.disk_usage(mount_path).free - int(free_fraction * snapshot_bytes)
            (mount_path / "filler").write_bytes(bytes(filler_bytes))
            result = run_cli(*deployment.get_build_arguments(), prefix=prefix)
            assert result.returncode == 1
            assert re.fullmatch(r"Error: .*disk is full", result.stderr.splitlines()[-1])
            assert list((mount_path / "snapshots").iterdir()) == [active_directory]
        assert service.patch("/doctors/d13", json={"available": False}).status_code == 503
        assert run_cli("index", "verify", "--home", deployment.home, prefix=prefix).returncode == 0
        assert service.get_index_version() == active_directory.name

        (mount_path / "filler").unlink()
        assert run_cli(*deployment.get_build_arguments(), prefix=prefix).returncode == 0
        wait_until(lambda: service.get_index_version() != active_directory.name)

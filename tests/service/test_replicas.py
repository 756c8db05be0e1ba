"""Two replicas with separate homes, a real Redis, and a real S3 server or a shared directory."""

import secrets
import shutil
from contextlib import ExitStack

import fsspec
import pytest

import medroute
from support import (
    PATIENT_TEXT_SENTINEL,
    find_files_containing,
    generate_load,
    make_auth_header,
    make_sentinel_consultation,
    run_cli,
    run_service,
    wait_until,
)


class Cluster(ExitStack):
    def __init__(self, deployment, redis, url):
        super().__init__()
        self.deployment, self.redis, self.url = deployment, redis, url
        self.directory = deployment.home.parent
        self.filesystem, self.root = fsspec.url_to_fs(url, use_listings_cache=False)
        deployment.consultations += [make_sentinel_consultation("private")]
        self.key = medroute.create_key("admin", home=deployment.home)
        deployment.build_index()

    def start_replica(self, name):
        log_path, home = self.directory / f"{name}.log", self.directory / name
        return self.enter_context(run_service(log_path, "serve", "--home", home, key=self.key))

    def find_remote_files_containing(self, text):
        return [
            path
            for path, content in self.filesystem.cat(self.filesystem.find(self.root)).items()
            if text.encode() in content
        ]

    def list_remote_versions(self):
        return {
            path.removeprefix(self.root).split("/")[1] for path in self.filesystem.find(self.root)
        }


@pytest.fixture
def cluster(request, deployment, redis_server, monkeypatch, tmp_path):
    environment, url = {}, str(tmp_path / "shared")
    if getattr(request, "param", "s3") == "s3":
        environment, url = request.getfixturevalue("s3"), f"s3://forum/{secrets.token_hex(4)}"
    environment = {
        **environment,
        "MEDROUTE_REDIS_URL": redis_server.url,
        "MEDROUTE_SNAPSHOTS_URL": url,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with Cluster(deployment, redis_server, url) as running_cluster:
        yield running_cluster


with_each_remote_storage = pytest.mark.parametrize("cluster", ["s3", "directory"], indirect=True)


def wait_until_serving(version, *replicas):
    wait_until(lambda: {replica.get_index_version() for replica in replicas} == {version})


@with_each_remote_storage
def test_switches_and_rollbacks_reach_both_replicas_with_no_failed_request(cluster):
    deployment, (replica_a, replica_b) = cluster.deployment, map(cluster.start_replica, "ab")
    with generate_load(replica_a, replica_b):
        for step in range(6):
            if step % 3 == 1:
                active_snapshot = medroute.rollback(home=deployment.home)
            else:
                active_snapshot = deployment.build_index()
            wait_until_serving(active_snapshot.version, replica_a, replica_b)
    operator_home = cluster.directory / "operator"
    wait_until(lambda: len(medroute.list_snapshots(home=operator_home)[0].replicas) == 2)
    assert cluster.list_remote_versions() == set(deployment.get_snapshot_statuses())
    assert set(medroute.verify_snapshots(home=operator_home).values()) == {None}


@with_each_remote_storage
def test_changes_at_one_replica_propagate_to_the_other_and_to_remote_storage(cluster):
    cluster.deployment.build_index()
    replica_a, replica_b = map(cluster.start_replica, "ab")
    staff_key = medroute.create_key("staff", home=cluster.deployment.home)
    wait_until(lambda: replica_b.get("/info", headers=make_auth_header(staff_key)).is_success)
    assert len(cluster.find_remote_files_containing(PATIENT_TEXT_SENTINEL)) == 2

    replica_a.put("/doctors/new", json={"profile": "Knee pain"})
    replica_a.patch("/doctors/d01", json={"available": False})
    replica_a.delete("/consultations/private")
    medroute.revoke_key(staff_key, home=cluster.deployment.home)
    wait_until(
        lambda: replica_b.get("/info", headers=make_auth_header(staff_key)).status_code == 401
    )
    wait_until(lambda: replica_b.get("/consultations/private").status_code == 404)
    wait_until(
        lambda: replica_a.recommend_doctors(top_k=100) == replica_b.recommend_doctors(top_k=100)
    )
    assert {"new", "d01"} & set(replica_b.get_recommended_ids()) == {"new"}
    embedding_key = f"embeddings/{replica_a.get('/info').json()['model']}/new"
    assert embedding_key.encode() in cluster.redis.client.hkeys("{medroute}:entries")

    wait_until(lambda: not cluster.find_remote_files_containing(PATIENT_TEXT_SENTINEL))
    homes = [cluster.directory / name for name in "ab"]
    wait_until(
        lambda: not any(find_files_containing(PATIENT_TEXT_SENTINEL, home) for home in homes)
    )
    assert cluster.start_replica("late").get_index_version() == replica_a.get_index_version()


def test_a_corrupt_local_copy_is_downloaded_again_and_a_corrupt_remote_is_not_served(cluster):
    replica = cluster.start_replica("a")
    replica.process.kill()
    version = next(iter(cluster.deployment.get_snapshot_statuses()))
    (cluster.directory / "a" / "snapshots" / version / "questions.faiss").write_bytes(b"corrupt")
    assert cluster.start_replica("a").get_index_version() == version

    corrupt_version = cluster.deployment.build_index().version
    cluster.filesystem.pipe_file(f"{cluster.root}/{corrupt_version}/questions.faiss", b"corrupt")
    assert cluster.start_replica("b").get_index_version() == version
    errors_by_version = medroute.verify_snapshots(home=cluster.deployment.home)
    assert f"{cluster.url}/{corrupt_version}/questions.faiss" in errors_by_version[corrupt_version]


def test_no_query_fails_and_no_write_is_lost_while_redis_is_killed(cluster):
    replica_a, replica_b = map(cluster.start_replica, "ab")
    with generate_load(replica_a, replica_b) as responses:
        for attempt in range(1, 4):
            replica_a.put(f"/doctors/{attempt}", json={"profile": "Knee pain"}).raise_for_status()
            cluster.redis.kill()
            rejection = replica_b.patch("/doctors/d01", json={"available": False})
            assert (rejection.status_code, rejection.headers["retry-after"]) == (503, "1")
            wait_until(lambda: replica_a.get_metric("medroute_task_failing", task="store"))
            response_count = len(responses)
            wait_until(lambda response_count=response_count: len(responses) > response_count + 20)
            assert replica_a.get("/readyz").is_success
            cluster.redis.start()
            replica_b.patch("/doctors/d01", json={"open_cases": attempt}).raise_for_status()
            wait_until(
                lambda attempt=attempt: replica_a.get_roster()["d01"]["open_cases"] == attempt
            )
    assert {"1", "2", "3", "d01"} <= set(cluster.start_replica("late").get_recommended_ids())
    assert cluster.redis.password not in replica_a.log.read_text()


@pytest.mark.parametrize("has_other_store", [False, True])
def test_an_empty_or_foreign_redis_grants_no_access_and_reverts_no_update(
    cluster, has_other_store, monkeypatch
):
    deployment, backup_path = cluster.deployment, cluster.directory / "backup.json"
    replica_a, replica_b = map(cluster.start_replica, "ab")
    revoked_key = medroute.create_key("admin", home=deployment.home)
    medroute.backup_store(backup_path, home=deployment.home)
    medroute.revoke_key(revoked_key, home=deployment.home)
    replica_a.delete("/consultations/private")
    replica_a.patch("/doctors/d01", json={"available": False})
    wait_until(lambda: "d01" not in replica_b.get_recommended_ids())

    def assert_state_preserved(replica):
        assert replica.get("/consultations/private").status_code == 404
        assert "d01" not in replica.get_recommended_ids()
        for headers in ({"Authorization": ""}, *map(make_auth_header, invalid_keys)):
            assert replica.get("/info", headers=headers).status_code == 401

    with generate_load(replica_a, replica_b):
        invalid_keys = [revoked_key]
        cluster.redis.kill()
        shutil.rmtree(cluster.redis.folder)
        cluster.redis.start()
        if has_other_store:
            with monkeypatch.context() as patch:
                patch.delenv("MEDROUTE_SNAPSHOTS_URL")
                invalid_keys.append(medroute.create_key("admin", home=cluster.directory / "other"))
        for replica in (replica_a, replica_b):
            wait_until(
                lambda log_path=replica.log: "medroute store restore" in log_path.read_text()
            )
            assert_state_preserved(replica)
            assert replica.patch("/doctors/d02", json={"available": False}).status_code == 503
        for arguments in (
            deployment.get_build_arguments(),
            ("serve", "--port", 0),
            ("keys", "create", "--role", "admin"),
        ):
            result = run_cli(*arguments, "--home", cluster.directory / "empty-home")
            assert result.returncode == 1
            assert "medroute store restore" in result.stderr

        cluster.redis.client.flushall()
        medroute.restore_store(backup_path, home=cluster.directory / "empty-home")
        medroute.confirm_restore(home=deployment.home)
        # The replicas write back the updates that were made after the backup.
        wait_until(lambda: medroute.list_keys(home=deployment.home)[1].revoked_at)
        wait_until_serving(deployment.build_index().version, replica_a, replica_b)
    for replica in (replica_a, replica_b, cluster.start_replica("late")):
        assert_state_preserved(replica)


def test_replicas_write_back_the_updates_that_a_stale_redis_has_lost(cluster):
    replica, stale_copy = cluster.start_replica("a"), cluster.directory / "old"
    cluster.redis.kill()
    shutil.copytree(cluster.redis.folder, stale_copy)
    cluster.redis.start()
    replica.delete("/doctors/d01").raise_for_status()
    cluster.redis.kill()
    shutil.rmtree(cluster.redis.folder)
    stale_copy.rename(cluster.redis.folder)
    cluster.redis.start()
    wait_until(lambda: "entries that the store had lost" in replica.log.read_text())
    assert "d01" not in cluster.start_replica("late").get_recommended_ids()

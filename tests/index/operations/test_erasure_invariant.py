"""No order of operations serves an erased consultation, or accepts a revoked key."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import medroute
from medroute_core.errors import SnapshotError
from medroute_index.store.api_keys import find_key
from medroute_index.workspace import Workspace
from support import Deployment, find_files_containing, make_sentinel_consultation

SECRETS = ["zq7-alpha", "zq7-bravo", "zq7-charlie", "zq7-delta"]


class SqliteFiles:
    def __init__(self, home):
        self.path = home / "store.sqlite"

    def copy_store(self):
        return self.path.read_bytes()

    def replace_store(self, content):
        self.path.unlink()
        if content:
            self.path.write_bytes(content)


class RedisDump:
    def __init__(self, client):
        self.client = client
        client.flushall()

    def copy_store(self):
        return {key: self.client.dump(key) for key in self.client.scan_iter()}

    def replace_store(self, content):
        self.client.flushall()
        for key, dump in (content or {}).items():
            self.client.restore(key, 0, dump)


class HomeMachine(RuleBasedStateMachine):
    """Each rule opens the home anew, like a process after a restart."""

    def __init__(self, model, open_store):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.deployment = Deployment(self.directory, model, every=20)
        self.deployment.consultations += [
            make_sentinel_consultation(secret, question=f"Is {secret} a migraine?")
            for secret in SECRETS
        ]
        self.home, self.erased_ids, self.is_revoked = self.deployment.home, set(), False
        self.store = open_store(self.home)
        self.build_index()
        self.key = medroute.create_key("admin", home=self.home)
        self.back_up_store()

    @rule()
    def build_index(self):
        self.deployment.build_index(force=True)

    @rule(secret=st.sampled_from(SECRETS))
    def erase_consultation(self, secret):
        medroute.erase(secret, home=self.home)
        self.erased_ids.add(secret)

    @precondition(lambda self: not self.is_revoked)
    @rule()
    def revoke_key(self):
        self.is_revoked = bool(medroute.revoke_key(self.key, home=self.home))

    @rule(restore_removed=st.booleans())
    def roll_back(self, restore_removed):
        with suppress(SnapshotError):
            medroute.rollback(restore_removed=restore_removed, home=self.home)

    @rule()
    def back_up_store(self):
        medroute.backup_store(self.directory / "backup.json", home=self.home)
        self.store_copy = self.store.copy_store()

    @rule(is_store_lost=st.booleans())
    def restore_backup(self, is_store_lost):
        if is_store_lost:
            self.store.replace_store(None)
        medroute.restore_store(self.directory / "backup.json", confirm=True, home=self.home)

    @rule()
    def put_back_older_store_and_build(self):
        self.store.replace_store(self.store_copy)
        self.build_index()

    @rule()
    def check_served_data(self):
        state = Workspace.from_directory(self.home).state_cache.state
        assert (find_key(state, self.key) is None) == self.is_revoked
        with medroute.Engine(self.home) as engine:
            for secret in SECRETS:
                matches = engine.similar(f"Is {secret} a migraine?", mode="suggest").matches
                is_served = secret in [match.consultation_id for match in matches]
                assert is_served == (secret not in self.erased_ids)
        for secret in self.erased_ids:
            texts = (self.home / "snapshots").glob("*/texts")
            assert not any(find_files_containing(secret, directory) for directory in texts)

    def teardown(self):
        try:
            self.check_served_data()
        finally:
            shutil.rmtree(self.directory)


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_what_was_erased_or_revoked_never_returns(backend, request, monkeypatch):
    model = next((Path(__file__).parents[2] / "formats/1/home").glob("snapshots/*/model"))
    open_store = SqliteFiles
    if backend == "redis":
        server = request.getfixturevalue("redis_server")
        monkeypatch.setenv("MEDROUTE_REDIS_URL", server.url)
        open_store = lambda _: RedisDump(server.client)  # noqa: E731
    run_state_machine_as_test(
        lambda: HomeMachine(model, open_store),
        settings=settings(settings.default, max_examples=6, stateful_step_count=12),
    )

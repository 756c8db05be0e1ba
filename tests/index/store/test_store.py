"""Contract tests that both store backends, SQLite and Redis, must pass."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from medroute_core.errors import SetupError, StoreError
from medroute_index.store.interface import HEADER_ENTRY, PAGE_SIZE
from medroute_index.store.redis_store import RedisStore
from medroute_index.store.sqlite_store import SqliteStore
from medroute_index.store.state_cache import StateCache
from medroute_index.store.tables import AVAILABILITIES, Availability
from servers import find_free_ports


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "redis":
        return RedisStore(request.getfixturevalue("redis_server").url)
    return SqliteStore(tmp_path / "home" / "store.sqlite")


def test_reading_an_empty_store_returns_no_entries_and_creates_no_file(store, tmp_path):
    assert (store.read_changes(0).revision, store.read_changes(0).entries) == (0, {})
    assert not store.compare_and_set({"a": b"1"}, {HEADER_ENTRY: b"h"})
    assert not (tmp_path / "home").exists()


def test_read_changes_returns_the_header_and_the_entries_written_since_a_revision(store):
    store.compare_and_set({HEADER_ENTRY: b"h", "a": b"1", "b": b"1"}, {})
    first = store.read_changes(0)
    store.compare_and_set({"b": b"2", "c": b"2"}, {})
    second = store.read_changes(first.revision)
    assert second.entries == {HEADER_ENTRY: b"h", "b": b"2", "c": b"2"}
    assert second.run_id == first.run_id
    assert store.read_changes(second.revision).entries == {HEADER_ENTRY: b"h"}


@pytest.mark.parametrize("expected", [{"a": None}, {"a": b"0"}, {"a": b"1", "z": b"1"}])
def test_compare_and_set_is_atomic(store, expected):
    store.compare_and_set({"a": b"1"}, {"a": None})
    assert not store.compare_and_set({"a": b"2", "b": b"2"}, expected)
    assert store.read_changes(0).entries == {"a": b"1"}
    assert store.compare_and_set({"a": b"2", "b": b"2"}, {"a": b"1", "b": None})


def test_a_write_of_20000_entries_round_trips(store):
    entries = {f"entry/{index}": b"x" * 100 for index in range(20_000)}
    assert store.compare_and_set(entries, dict.fromkeys(entries))
    assert store.read_changes(0).entries == entries


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.lists(st.tuples(st.text(max_size=3), st.none() | st.integers(0, 9)), max_size=6))
def test_state_caches_agree_with_a_reference_dictionary(store, updates):
    writer, reader = StateCache(store), StateCache(store)
    prefix, expected = secrets.token_hex(4), {}
    for key, open_cases in updates:
        expected[prefix + key] = None if open_cases is None else Availability(open_cases=open_cases)
        writer.update_state(
            lambda _, key=prefix + key: [AVAILABILITIES.make_update(key, expected[key])]
        )
        reader.refresh_state()
    for state in (writer.state, reader.state, StateCache(store).refresh_state()):
        assert {key: state[AVAILABILITIES].get(key) for key in expected} == expected


def test_no_update_is_lost_between_concurrent_writers(store):
    def increment_open_cases(state):
        open_cases = state[AVAILABILITIES].get("d", Availability()).open_cases
        return [AVAILABILITIES.make_update("d", Availability(open_cases=open_cases + 1))]

    def run_writer(_):
        state_cache = StateCache(store)
        for _ in range(10):
            # Errors propagate: a race for the first write must not be reported as a store mismatch.
            state_cache.update_state(increment_open_cases)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_writer, range(4)))
    assert StateCache(store).refresh_state()[AVAILABILITIES]["d"].open_cases == 40


def test_a_store_with_a_newer_format_is_rejected(store):
    store.compare_and_set({HEADER_ENTRY: b'{"format": 2}'}, {})
    with pytest.raises(StoreError, match="needs a newer medroute"):
        StateCache(store).refresh_state()


def test_a_corrupt_sqlite_file_raises_store_error(tmp_path):
    (tmp_path / "store").write_text("not a database, but long enough to look like one" * 9)
    with pytest.raises(StoreError, match="not a database"):
        SqliteStore(tmp_path / "store").read_changes(0)


def test_no_error_message_contains_the_redis_password(redis_server):
    with pytest.raises(SetupError) as url_error:
        RedisStore(redis_server.url.replace("@", "/x@"))
    with pytest.raises(StoreError) as authentication_error:
        RedisStore(redis_server.url.replace("@", "x@")).read_changes(0)
    assert redis_server.password not in f"{url_error.value}{authentication_error.value}"


def list_store_files(tmp_path):
    return [path for path in tmp_path.rglob("*") if path.is_file()]


def test_after_a_purge_no_file_has_a_deleted_value(store, tmp_path):
    rng = random.Random(0)
    entries = {
        f"feedback/{rng.random()}": f"<{index}>".encode() * rng.randint(5, 60)
        for index in range(900)
    }
    for page in batched(entries.items(), 9, strict=False):
        store.compare_and_set(dict(page), {})
    for deleted_names in batched(list(entries)[::2], 225, strict=False):  # Two quick erasures.
        store.compare_and_set(dict.fromkeys(deleted_names, b"null"), {})
        store.purge_deleted_data()
    content = b"".join(path.read_bytes() for path in list_store_files(tmp_path))
    assert b"<1>" in content
    assert [index for index in range(0, 900, 2) if f"<{index}>".encode() in content] == []


def set_open_cases(state_cache, doctor_id, count=1):
    update = AVAILABILITIES.make_update(doctor_id, Availability(open_cases=count))
    state_cache.update_state(lambda _: [update])


def test_an_evicted_revisions_key_is_rebuilt_for_new_and_running_processes(redis_server):
    running, writer = (StateCache(RedisStore(redis_server.url)) for _ in range(2))
    set_open_cases(running, "a")
    set_open_cases(writer, "b")
    redis_server.client.delete("{medroute}:revisions")
    new = StateCache(RedisStore(redis_server.url))
    assert new.refresh_state()[AVAILABILITIES].keys() == {"a", "b"}
    set_open_cases(running, "b", 2)
    assert writer.refresh_state()[AVAILABILITIES]["b"].open_cases == 2


def test_a_paged_read_includes_the_writes_between_its_pages(redis_server, monkeypatch):
    store, writer = (RedisStore(redis_server.url) for _ in range(2))
    entries = {f"entry/{index:05}": b"old" for index in range(2 * PAGE_SIZE + 5)}
    writer.compare_and_set(entries, {})
    pending_names = [f"entry/{index:05}" for index in (7, PAGE_SIZE - 1)]

    def read_page_then_write(*arguments, read_page=store._read_page):
        page = read_page(*arguments)
        if pending_names:
            entries[name := pending_names.pop()] = b"new"
            writer.compare_and_set({name: b"new"}, {})
        return page

    monkeypatch.setattr(store, "_read_page", read_page_then_write)
    assert store.read_changes(0).entries == entries


def test_a_write_that_a_demoted_primary_refuses_drops_the_connections(redis_server):
    store = RedisStore(redis_server.url)
    store.compare_and_set({"a": b"1"}, {})
    connection_id = store._redis.client_id()
    redis_server.client.replicaof("127.0.0.1", *find_free_ports(1))
    with pytest.raises(StoreError, match="read only"):
        store.compare_and_set({"a": b"2"}, {})
    assert store._redis.client_id() != connection_id

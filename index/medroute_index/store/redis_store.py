"""The multi-machine store: a hash of entries in Redis, and a sorted set of revisions."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import batched, chain
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from medroute_core.errors import SetupError, StoreError
from medroute_index.store.interface import HEADER_ENTRY, PAGE_SIZE, ChangeSet, Store

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2
_REWRITE_TIMEOUT_SECONDS = 120
_STATUS_BY_REWRITE_COMMAND = {
    "BGREWRITEAOF": "aof_last_bgrewrite_status",
    "BGSAVE": "rdb_last_bgsave_status",
}
_REWRITE_ACTIVITY_FIELDS = (
    "aof_rewrite_in_progress",
    "aof_rewrite_scheduled",
    "rdb_bgsave_in_progress",
)
_KEYS = ("{medroute}:entries", "{medroute}:revisions")
_REVISION_SCRIPT = """
    local revision = tonumber(redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2] or 0)
"""
# ARGV: the header's name, the page size, and the revision and name of the last entry read.
# A write moves its entry to the end of the order, so the pages add up to the final state.
_READ_PAGE_SCRIPT = f"""
    if redis.call('HLEN', KEYS[1]) > redis.call('ZCARD', KEYS[2]) then return false end
    {_REVISION_SCRIPT}
    local start = redis.call('ZCOUNT', KEYS[2], '-inf', ARGV[3])
    if ARGV[4] ~= '' then
        if tonumber(redis.call('ZSCORE', KEYS[2], ARGV[4]) or -1) == tonumber(ARGV[3]) then
            start = redis.call('ZRANK', KEYS[2], ARGV[4]) + 1
        else
            start = redis.call('ZCOUNT', KEYS[2], '-inf', '(' .. ARGV[3])
        end
    end
    local names = redis.call('ZRANGE', KEYS[2], start, start + ARGV[2] - 1)
    local last_revision = #names > 0 and tonumber(redis.call('ZSCORE', KEYS[2], names[#names])) or 0
    names[#names + 1] = ARGV[1]
    return {{revision, last_revision, names, redis.call('HMGET', KEYS[1], unpack(names))}}
"""
# ARGV: a minimum revision, then the names of the entries.
_REINDEX_SCRIPT = f"""
    {_REVISION_SCRIPT}
    for i = 2, #ARGV do redis.call('ZADD', KEYS[2], math.max(revision + 1, ARGV[1]), ARGV[i]) end
"""
# ARGV: the number of arguments that describe expected entries, then (name, content) pairs:
# first the expected entries, then the entries to write.
_COMPARE_AND_SET_SCRIPT = f"""
    {_REVISION_SCRIPT}
    local expected = tonumber(ARGV[1])
    for i = 2, expected, 2 do
        if (redis.call('HGET', KEYS[1], ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
    end
    for i = expected + 2, #ARGV, 2 do
        redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
        redis.call('ZADD', KEYS[2], revision + 1, ARGV[i])
    end
    return 1
"""


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),  # The caller decides whether to retry.
            )
        except ValueError:  # Its message may quote the password.
            raise SetupError(
                "MEDROUTE_REDIS_URL: expected redis://:PASSWORD@HOST:6379/0; "
                "a password with / ? or # in it needs percent-encoding"
            ) from None
        options = self._redis.get_connection_kwargs()
        address = options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}"
        self.name = f"redis://{address}/{options.get('db', 0)}"
        self._run_id: str | None = None

    def read_changes(self, since_revision: int) -> ChangeSet:
        entries: dict[str, bytes] = {}
        cursor, initial_run_id = (since_revision, b""), None
        with self._translate_errors():
            while True:
                run_id, page = self._read_page(*cursor)
                if run_id != (initial_run_id := initial_run_id or run_id):
                    raise StoreError(f"store {self.name}: restarted during a read")
                if page is None:
                    self._rebuild_revisions()
                    continue
                revision, last_revision, names, contents = page
                pairs = zip(names, contents, strict=True)
                entries |= {name.decode(): entry for name, entry in pairs if entry}
                if len(names) <= PAGE_SIZE:  # The last name is the header's.
                    return ChangeSet(run_id, revision, entries)
                cursor = last_revision, names[-2]

    def compare_and_set(
        self, entries: Mapping[str, bytes], expected: Mapping[str, bytes | None]
    ) -> bool:
        expected_pairs = [(name, content or b"") for name, content in expected.items()]
        arguments: Any = chain([2 * len(expected_pairs)], *expected_pairs, *entries.items())
        with self._translate_errors():
            return bool(self._redis.eval(_COMPARE_AND_SET_SCRIPT, len(_KEYS), *_KEYS, *arguments))

    def purge_deleted_data(self) -> None:
        """Return once both of Redis's files have been rewritten from its current data."""
        deadline = time.monotonic() + _REWRITE_TIMEOUT_SECONDS
        with self._translate_errors():
            for command, status_name in _STATUS_BY_REWRITE_COMMAND.items():
                if not self._start_rewrite(command, deadline):
                    continue
                if self._wait_until_idle(deadline)[status_name] != "ok":
                    raise StoreError(f"store {self.name}: {command} failed; see Redis's log")

    def _read_page(self, revision: int, last_name: bytes) -> tuple[str, Any]:
        # One connection, so that run_id and the entries come from the same server process.
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.info("server")
        arguments: Any = HEADER_ENTRY, PAGE_SIZE, revision, last_name
        pipeline.eval(_READ_PAGE_SCRIPT, len(_KEYS), *_KEYS, *arguments)
        server_info, page = pipeline.execute()
        if server_info["run_id"] != self._run_id:
            self._run_id = server_info["run_id"]
            self._check_durability()
        return str(server_info["run_id"]), page

    def _rebuild_revisions(self) -> None:
        """Revisions resume from the clock, above the lost ones, so that every cache rereads."""
        log.warning("%s lost %s; set maxmemory-policy to noeviction.", self.name, _KEYS[1])
        names = (name for name, _ in self._redis.hscan_iter(_KEYS[0], count=PAGE_SIZE))
        for page in batched(names, PAGE_SIZE, strict=False):
            min_revision = str(time.time_ns() // 10**6)
            self._redis.eval(_REINDEX_SCRIPT, len(_KEYS), *_KEYS, min_revision, *page)

    def _start_rewrite(self, command: str, deadline: float) -> bool:
        """Wait for any earlier rewrite, which has the old data. Return False if it is forbidden."""
        while True:
            self._wait_until_idle(deadline)
            try:
                self._redis.execute_command(command)  # type: ignore[no-untyped-call]
            except redis.ResponseError as error:
                if "in progress" in str(error) or "child process" in str(error):
                    continue
                log.warning("%s refuses %s, so its files keep erased text.", self.name, command)
                return False
            return True

    def _wait_until_idle(self, deadline: float) -> Any:
        while time.monotonic() < deadline:
            status: Any = self._redis.info("persistence")
            if not any(map(status.get, _REWRITE_ACTIVITY_FIELDS)):
                return status
            time.sleep(0.02)
        raise StoreError(f"store {self.name}: a rewrite took over {_REWRITE_TIMEOUT_SECONDS} s")

    def _check_durability(self) -> None:
        persistence: Any = self._redis.info("persistence")
        if not persistence.get("aof_enabled"):
            log.warning(
                "%s has appendonly off: if it restarts while no replica runs, writes are lost.",
                self.name,
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            if isinstance(error, redis.ReadOnlyError):
                # After a failover, only a new connection reaches the new primary.
                self._redis.connection_pool.disconnect()
            raise StoreError(f"store {self.name}: {error}") from error

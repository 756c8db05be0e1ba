"""Queries the index in process, without the service."""

import threading
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from medroute_core.errors import SnapshotError
from medroute_core.schemas.api import (
    Recommendation,
    RecommendRequest,
    SimilarQuestions,
    SimilarRequest,
)
from medroute_core.schemas.device import Device
from medroute_index.query.context import QueryContext
from medroute_index.settings import Settings
from medroute_index.workspace import Workspace

_REFRESH_INTERVAL_SECONDS = 0.5


class Engine:
    """Queries the snapshot that is active at construction, with the store's live changes.

    Thread-safe. The snapshot is locked against pruning until `close()`, the end of a `with`
    block, or garbage collection of the engine.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        device: Device | None = None,
        urgent_signs: str | Path | None = None,
    ) -> None:
        settings = Settings.from_overrides(home=home, device=device, urgent_signs=urgent_signs)
        workspace = Workspace(settings)
        self._state_cache = workspace.state_cache
        self._lock = threading.Lock()
        self._refreshed_at = time.monotonic()
        snapshot = workspace.repository.open_snapshot(workspace.require_active_snapshot())
        self._finalizer = weakref.finalize(self, snapshot.close)
        try:
            self._context = QueryContext.from_snapshot(snapshot, self._state_cache.state, settings)
        except BaseException:
            self.close()
            raise
        self.snapshot = self._context.manifest
        self.device = self._context.loaded.device

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Unlock the snapshot, so that it can be pruned. Later queries raise an error."""
        self._finalizer()

    def recommend(
        self,
        query: str,
        top_k: int = 5,
        department: str | None = None,
        exclude_doctor_ids: Sequence[str] = (),
    ) -> Recommendation:
        """Return the `top_k` eligible doctors for `query`, by descending score."""
        request = RecommendRequest.from_fields(
            query=query, top_k=top_k, department=department, exclude_doctor_ids=exclude_doctor_ids
        )
        return self._refresh_context().recommend_doctors(request)

    def similar(
        self,
        query: str,
        top_k: int = 5,
        *,
        category: str | None = None,
        exclude_consultation_ids: Sequence[str] = (),
        mode: Literal["verify", "suggest"] = "verify",
    ) -> SimilarQuestions:
        """Return the `top_k` answered questions most similar to `query`, with their answers."""
        context = self._refresh_context()
        request = SimilarRequest.from_fields(
            query=query,
            top_k=top_k,
            category=category,
            exclude_consultation_ids=exclude_consultation_ids,
            mode=mode,
        )
        return context.find_similar(request)

    def _refresh_context(self) -> QueryContext:
        """Return the context, reading the store at most once per `_REFRESH_INTERVAL_SECONDS`."""
        if not self._finalizer.alive:
            raise SnapshotError("this Engine is closed; create a new one")
        with self._lock:
            if (now := time.monotonic()) - self._refreshed_at > _REFRESH_INTERVAL_SECONDS:
                self._context = self._context.with_state(self._state_cache.refresh_state())
                self._refreshed_at = now
            return self._context

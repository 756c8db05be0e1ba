"""The build pipeline: read, encode, validate, publish and clean up."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import astuple, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from medroute_core.datasets.answer_fit import AnswerFit
from medroute_core.datasets.column_mapping import ColumnMapping
from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.problems import RowProblem, count_rows
from medroute_core.datasets.splits import split_consultations
from medroute_core.datasets.spreadsheets import write_csv
from medroute_core.errors import BuildRefusedError, DataError, ModelError, SnapshotError
from medroute_core.privacy.masker import Masker
from medroute_core.routing.histories import collect_histories
from medroute_core.schemas.device import Device
from medroute_core.schemas.records import Consultation, Split
from medroute_index.building import quality, validation
from medroute_index.building.archive_writer import ArchiveWriter
from medroute_index.building.build_lock import hold_build_lock, record_build_outcome
from medroute_index.building.indexing import Indexer, copy_model
from medroute_index.building.live_handover import iter_handover_updates, store_live_vectors
from medroute_index.building.mask_cache import MaskCache
from medroute_index.building.publishing import (
    clean_up_after_build,
    publish_snapshot,
)
from medroute_index.query.context import QueryContext
from medroute_index.settings import Settings
from medroute_index.snapshots.catalogue import Catalogue
from medroute_index.snapshots.local_storage import erase_texts
from medroute_index.snapshots.manifest import (
    CATALOGUE_FILE,
    MODEL_DIRECTORY,
    SnapshotManifest,
    compute_checksums,
    generate_version,
)
from medroute_index.snapshots.removals import find_removals
from medroute_index.snapshots.snapshot import Snapshot, write_exported_doctors
from medroute_index.store.doctors import merge_doctors
from medroute_index.store.erasures import load_erasure_filter, make_erasure_update
from medroute_index.store.tables import DOCTORS, REMOVALS, RecordUpdate, StoreState
from medroute_index.workspace import Workspace

log = logging.getLogger(__name__)

SKIPPED_ROWS_FILE = "skipped-rows.csv"
_MIN_FREE_BYTES = 2**20


def build_index(
    data: str | Path,
    model: str | Path | None = None,
    *,
    splits: Collection[str] | None = None,
    force: bool = False,
    dry_run: bool = False,
    ray: str | None = None,
    columns: str | Path | None = None,
    encoding: str | None = None,
    home: str | Path | None = None,
    device: Device | None = None,
) -> SnapshotManifest:
    """Index the export in `data`, and make the result the active snapshot if it passes the checks.

    With no `model`, that of the active snapshot is used. With `dry_run`, every check runs, and
    nothing is published.
    """
    if splits is not None and not (splits and set(splits) <= set(get_args(Split))):
        raise DataError("splits must be one or more of train, valid and test")
    workspace = Workspace(Settings.from_overrides(home=home, device=device))
    with (
        hold_build_lock(workspace),
        nullcontext() if dry_run else record_build_outcome(workspace),
        ExitStack() as lock_stack,
    ):
        workspace.require_no_restore_gap()
        column_mapping = ColumnMapping.from_export(Path(data), columns, encoding)
        build = _Build(workspace, Path(data), column_mapping, lock_stack, force=force)
        model_directory = Path(model) if model else None
        local_storage = workspace.repository.local_storage
        with (
            local_storage.create_temporary_directory(build.version)
            if dry_run
            else local_storage.stage_snapshot(build.version, lock_stack) as directory,
            _translate_disk_errors(directory),
        ):
            indexer, manifest = build.write_snapshot(directory, model_directory, splits, ray)
            context = build.validate_snapshot(directory, manifest)
        if dry_run:
            return manifest
        try:
            store_live_vectors(workspace.state_cache, context)
            make_updates = build.prepare_state_updates(local_storage.directory / build.version)
            publish_snapshot(workspace, manifest, build.state.publications, make_updates)
        finally:
            lock_stack.close()  # Unlock the old and the new snapshot before pruning.
            clean_up_after_build(workspace, indexer, manifest.version)
    return manifest


class _Build:
    """One build. The active snapshot that it opens stays locked until `lock_stack` closes."""

    def __init__(
        self,
        workspace: Workspace,
        data_directory: Path,
        column_mapping: ColumnMapping,
        lock_stack: ExitStack,
        *,
        force: bool,
    ) -> None:
        self._workspace, self._force = workspace, force
        self.state = workspace.state_cache.refresh_state()
        settings = workspace.settings
        self._masker = Masker(enabled=settings.mask, own_contacts=settings.own_contacts)
        self._answer_fit = AnswerFit()
        self._questions: list[str] = []
        self._built_at = datetime.now(UTC)
        self.version = generate_version(self._built_at)
        self._active_context: QueryContext | None = None
        previous_ids: set[str] = set()
        if active_version := self.state.publications.active:
            try:
                snapshot = workspace.repository.open_snapshot(active_version)
                lock_stack.enter_context(snapshot)
                self._active_context = QueryContext.from_snapshot(snapshot, self.state, settings)
                previous_ids = {doctor.doctor_id for doctor in snapshot.exported_doctors}
            except (SnapshotError, ModelError) as error:
                log.warning("Comparing only sizes with the active snapshot: %s", error)
        self.state = workspace.state_cache.state  # Opening a snapshot can recover erasures.
        erasure_filter = load_erasure_filter(self.state)
        self._dataset = ForumDataset(data_directory, erasure_filter, column_mapping)
        with self._report_invalid_rows():
            self._exported_doctors = self._dataset.read_doctors()
        self._delisted_ids = previous_ids - {doctor.doctor_id for doctor in self._exported_doctors}

    def write_snapshot(
        self,
        directory: Path,
        model_directory: Path | None,
        splits: Collection[str] | None,
        ray_address: str | None,
    ) -> tuple[Indexer, SnapshotManifest]:
        model_directory = model_directory or self._get_active_model_directory()
        model_manifest, model_digest = copy_model(model_directory, directory)
        doctors = merge_doctors(self._exported_doctors, self.state)
        listed_doctors = [doctors[key] for key in doctors if key not in self._delisted_ids]
        routing, matching = model_manifest.routing, model_manifest.matching
        mask_cache = MaskCache(self._workspace.mask_cache_path, self._masker)
        with ArchiveWriter(directory, mask_cache.mask_texts) as archive:
            log.info("Reading the export")
            with self._report_invalid_rows():
                consultations = self._archive_consultations(archive, splits)
                histories = collect_histories(listed_doctors, consultations)
            mask_cache.write_used_entries()
            if hidden_row_count := self._dataset.hidden_row_count:
                log.info("Left out %d deleted, hidden or private rows", hidden_row_count)
            size = validation.SnapshotSize(
                _get_indexable_count(len(histories), routing, "recommend doctors"),
                _get_indexable_count(len(archive.questions), matching, "find similar questions"),
                archive.consultation_count,
            )
            if not size.doctors and not size.questions:
                raise DataError(
                    f"{self._dataset.directory}: has no doctors or answers that the model can index"
                )
            self._enforce_checks(list(self._find_failures_before_encoding(size, model_digest)))

            log.info("Encoding uncached texts")
            indexer = Indexer(
                directory,
                model_digest,
                self._workspace.vector_cache_directory,
                self._workspace.settings.device,
                ray_address,
            )
            if routing and histories:
                indexer.index_doctors(histories, routing)
            if matching and archive.questions:
                indexer.index_questions(archive.questions, matching)
            miss_count = sum(cache.miss_count for cache in indexer.caches)

            log.info("Writing the snapshot (%d texts were new)", miss_count)
            write_exported_doctors(directory, self._exported_doctors)
            archive.write_catalogue()
            manifest = SnapshotManifest(
                format=SnapshotManifest.FORMAT,
                version=self.version,
                built_at=self._built_at,
                model=model_digest,
                **vars(size),
                skipped_rows=count_rows(self._dataset.problems),
                newest_consultation=archive.newest_asked_at,
                export=self._dataset.content_digest,
                hidden_rows=hidden_row_count,
                store=self.state.identity or "",
                masker=self._masker,
                checksums=compute_checksums(directory),
            )
            manifest.write_manifest(directory)
            archive.write_texts()
        self._questions = archive.questions
        return indexer, manifest

    def validate_snapshot(self, directory: Path, manifest: SnapshotManifest) -> QueryContext:
        """Run the checks that query the snapshot, and add its measured quality to `manifest`."""
        log.info("Validating the snapshot")
        state = self._workspace.state_cache.refresh_state()
        erasure_filter = load_erasure_filter(state)
        erase_texts(directory, erasure_filter)
        with Snapshot(directory, erasure_filter) as snapshot:
            context = QueryContext.from_snapshot(snapshot, state, self._workspace.settings)
            validation.run_smoke_test(context, self._questions)
            if self._active_context:
                baseline = self._active_context.with_state(state)
                failures = list(quality.find_quality_regressions(baseline, context))
                if baseline.manifest.model != manifest.model and not failures:
                    log.info("Comparing the new model's decisions with the active model's")
                    failures += quality.find_rate_shifts(baseline, context)
                self._enforce_checks(failures)
            manifest.quality.update(quality.measure_quality(context))
        if (rate := self._answer_fit.rate) is not None:
            manifest.quality["answer_fit"] = round(rate, 3)
        manifest.write_manifest(directory)
        return context

    def prepare_state_updates(
        self, directory: Path
    ) -> Callable[[StoreState], Iterator[RecordUpdate]]:
        """Return the updates that are written together with the publication of `directory`."""
        removals_by_version = {}
        for version in self.state.publications.versions:
            with suppress(SnapshotError):
                removals_by_version[version] = find_removals(directory.parent / version, directory)
        catalogue = Catalogue(directory / CATALOGUE_FILE)
        initial_erasures = load_erasure_filter(self.state).by_id

        def make_updates(state: StoreState) -> Iterator[RecordUpdate]:
            for version, removals in removals_by_version.items():
                yield REMOVALS.make_update(version, removals)
            for doctor_id in self._delisted_ids & state[DOCTORS].keys():
                if state[DOCTORS][doctor_id].active:
                    yield DOCTORS.make_update(doctor_id, None)
            for key, erasure in self._dataset.erasure_filter.by_id.items():
                if erasure != initial_erasures[key]:
                    yield make_erasure_update(
                        state, key, erasure.fingerprints, every_copy=erasure.every_copy
                    )
            yield from iter_handover_updates(
                state, catalogue, self._dataset.hidden_ids, self._built_at
            )

        return make_updates

    @contextmanager
    def _report_invalid_rows(self) -> Iterator[None]:
        path = self._workspace.directory / SKIPPED_ROWS_FILE
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            if problems := self._dataset.problems:
                header = [field.name for field in fields(RowProblem)]
                write_csv(path, [header, *map(astuple, problems)])
                log.warning("Invalid rows: %d, listed in %s", count_rows(problems), path)

    def _get_active_model_directory(self) -> Path:
        if self._active_context is None:
            raise ModelError("there is no active snapshot to take the model from; give --model")
        return self._active_context.loaded.snapshot.directory / MODEL_DIRECTORY

    def _archive_consultations(
        self, archive: ArchiveWriter, splits: Collection[str] | None
    ) -> Iterator[Consultation]:
        consultations = self._dataset.iter_consultations()
        if splits is not None:
            rows = split_consultations(self._dataset)
            consultations = (consultation for split, consultation in rows if split in splits)
        for consultation in consultations:
            archive.add_consultation(consultation)
            self._answer_fit.add_consultation(consultation)
            yield consultation

    def _find_failures_before_encoding(
        self, size: validation.SnapshotSize, model_digest: str
    ) -> Iterator[str]:
        publications = self.state.publications
        if model_digest in publications.rolled_back_models:
            yield "this model was rolled back (omit --model to keep the active model)"
        if self._dataset.content_digest in publications.rolled_back_exports:
            yield "this export was rolled back, and has not changed since"
        active_quality = self._active_context.manifest.quality if self._active_context else {}
        if failure := self._answer_fit.find_failure(active_quality.get("answer_fit")):
            yield failure
        if publication := publications.active_publication:
            context = self._active_context
            active_size = validation.SnapshotSize.from_publication(publication, context)
            yield from validation.find_size_regressions(active_size, size)

    def _enforce_checks(self, failures: list[str]) -> None:
        if failures and not self._force:
            raise BuildRefusedError(
                f"not published: {'; '.join(failures)}. If that is intended, pass --force"
            )
        for failure in failures:
            log.warning("Forced, although %s", failure)


def _get_indexable_count(count: int, spec: object, capability: str) -> int:
    if count and spec is None:
        log.warning("The model can't %s: train it on this export for that.", capability)
    return count if spec else 0


@contextmanager
def _translate_disk_errors(directory: Path) -> Iterator[None]:
    """Report a full disk as one `SnapshotError`, since each library raises a different error."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        with suppress(OSError):
            if shutil.disk_usage(directory).free < _MIN_FREE_BYTES:
                raise SnapshotError(f"{directory.parent}: the disk is full") from error
        if isinstance(error, sqlite3.Error):
            raise SnapshotError(f"{directory}: {error}") from error
        raise

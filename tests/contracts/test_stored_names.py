"""Names and orders in stored files. Most of them load a default, silently, when renamed."""

import json
import sqlite3
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import medroute
from medroute_core.matching.similarity import SimilarityModel
from medroute_core.privacy.masker import Masker
from medroute_core.routing.roster import PRIOR_SIGNALS, Roster
from medroute_core.schemas.model_manifest import (
    Calibration,
    ClassifierSpec,
    EncoderSpec,
    MatchingSpec,
    ModelManifest,
    PairScorerSpec,
    RoutingSpec,
    Triage,
    VerifierSpec,
    Weights,
)
from medroute_core.schemas.records import Turn
from medroute_index.building.indexing import copy_model
from medroute_index.snapshots.archive import ArchivedConsultation
from medroute_index.snapshots.manifest import SnapshotManifest
from medroute_index.store.api_keys import find_key
from medroute_index.store.redis_store import RedisStore
from medroute_index.store.serialization import Header
from medroute_index.store.tables import TABLES, ApiKey, StoreState

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
RELEASED_HOME = FORMATS_DIRECTORY / "1" / "home"
(RELEASED_SNAPSHOT,) = RELEASED_HOME.glob("snapshots/*")


def read_schema(path):
    """Return the columns of each table and index in the SQLite file at `path`."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        return {
            name: [row[1:] for row in connection.execute(f"PRAGMA {kind}_info({name})")]
            for kind, name in connection.execute("SELECT type, name FROM sqlite_master").fetchall()
        }


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file()}


def test_a_released_model_keeps_its_digest(tmp_path):
    assert copy_model(RELEASED_SNAPSHOT / "model", tmp_path)[1] == "06a3f2b2e36c4c93"


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (ModelManifest, "format preset seed routing matching metrics classifier"),
        (EncoderSpec, "name width max_tokens padding_id unknown_id prompt int8_probe"),
        (
            Weights,
            "head centroid department words department_words activity novelty distinctness balance",
        ),
        (Calibration, "slope intercept"),
        (Triage, "topic_weights topic_bias least_similarity"),
        (
            RoutingSpec,
            "encoder stop_words retrieval_weights weights weights_without_head calibration triage "
            "has_query_encoder",
        ),
        (
            MatchingSpec,
            "encoder cross_encoder has_tuned_half baseline_cosine pair_scorer verifiers",
        ),
        (PairScorerSpec, "weights intercept"),
        (VerifierSpec, "encoder threshold"),
        (ClassifierSpec, "encoder is_multilingual thresholds urgent_reasons gate_threshold"),
        (
            SnapshotManifest,
            "version built_at model doctors questions consultations skipped_rows "
            "newest_consultation export format store masker checksums quality hidden_rows",
        ),
        (Masker, "enabled own_contacts"),
        (ArchivedConsultation, "consultation_id question answer turns doctor_id asked_at"),
        (Turn, "role text"),
        (Header, "format identity filled_at"),
    ],
)
def test_field_names_and_their_order_are_stable(schema, expected):
    assert list(schema.model_fields) == expected.split()


def test_roster_array_names_are_stable():
    expected = """doctors embeddings centroids membership department_names department_centroids
        activity novelty distinctness terms idf doctor_terms department_terms history_starts
        history_ids history_codes history_scales"""
    assert [field.name for field in fields(Roster)] == expected.split()
    assert PRIOR_SIGNALS == ("activity", "novelty", "distinctness", "balance")


def test_store_table_and_field_names_are_stable():
    assert {name: " ".join(table.record_type.model_fields) for name, table in TABLES.items()} == {
        "publications": "active kept rolled_back rolled_back_models rolled_back_exports",
        "last_build": "outcome at reason",
        "doctors": "doctor_id profile department name active",
        "duties": "away away_until capacity open_cases",
        "embeddings": "text vector",
        "erasures": "erased_at wording every_copy other_wordings",
        "keys": "id name role sha256 created_at revoked_at is_initial",
        "replicas": "version device at",
        "feedback": "kind recorded_at query asked doctor_id consultation_id question "
        "matched masked",
        "verdicts": "same",
        "retirements": "retired_at",
        "removals": "doctor_ids consultation_ids",
        "build_lease": "builder renewed_at",
        "last_backup": "at",
        "restore_gap": "at",
        "consultations": "question answer doctor_id category asked_at written_at wording "
        "text_key is_self_contained is_mask_certain exported_at",
        "consultation_vectors": "text_key matching routing",
        "open_cases": "created_at query fingerprints vector vector_space department "
        "urgent_reason needs_triage verdict consultation_id doctor_id "
        "assigned_at first_assigned_at passed_doctor_ids outcome closed_at",
        "closed_cases": "created_at query fingerprints vector vector_space department "
        "urgent_reason needs_triage verdict consultation_id doctor_id "
        "assigned_at first_assigned_at passed_doctor_ids outcome closed_at",
        "case_erasures": "at",
        "assignments": "at",
    }


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("routing/encoder.onnx", ["input_ids", "attention_mask"]),
        ("routing/attention.onnx", ["profiles", "dialogues", "present"]),
        ("routing/head.onnx", ["questions", "doctors"]),
        ("matching/encoder.onnx", ["input_ids", "attention_mask"]),
        ("matching/verifiers/english/encoder.int8.onnx", ["input_ids"]),
        ("classifier/encoder.int8.onnx", ["input_ids", "attention_mask"]),
        ("classifier/gate/encoder.int8.onnx", ["input_ids", "attention_mask"]),
    ],
)
def test_onnx_input_names_are_stable(model, graph, expected):
    assert [node.name for node in onnx.load(model / graph).graph.input] == expected


def test_pair_scorer_column_order_is_stable():
    encoder = SimpleNamespace(spec=SimpleNamespace(width=4))
    spec = MatchingSpec.model_construct(has_tuned_half=True, baseline_cosine=0.2)
    model = SimilarityModel(spec, encoder)
    vectors = np.array([[1, 0, 1, 0], [0.6, 0.8, 0.8, 0.6]])
    pair = model.prepare_questions(["头痛", "头痛怎么办"], vectors)
    assert model.compute_features([pair])[0] == pytest.approx([0.5, 0.8, 1, 0.25])


def test_a_new_home_has_the_file_names_and_schemas_of_the_newest_fixture(deployment):
    (stored_snapshot,) = (FORMATS_DIRECTORY / "2" / "home").glob("snapshots/*")
    deployment.model = stored_snapshot / "model"
    snapshot_directory = deployment.home / "snapshots" / deployment.build_index().version
    assert list_files(snapshot_directory) == list_files(stored_snapshot)
    assert read_schema(snapshot_directory / "catalogue.sqlite") == read_schema(
        stored_snapshot / "catalogue.sqlite"
    )
    assert read_schema(deployment.home / "store.sqlite") == read_schema(
        RELEASED_HOME / "store.sqlite"
    )
    medroute.backup_store(deployment.home / "backup.json", home=deployment.home)
    assert list(json.loads((deployment.home / "backup.json").read_text())) == ["sha256", "entries"]


def test_redis_key_names_are_stable(redis_server):
    RedisStore(redis_server.url).compare_and_set({"duties/d1": b"1"}, {})
    assert redis_server.client.hgetall("{medroute}:entries") == {b"duties/d1": b"1"}
    assert redis_server.client.zscore("{medroute}:revisions", "duties/d1") == 1


def test_api_key_prefix_and_hash_are_stable():
    key = ApiKey(
        id="0123456789ab",
        name="",
        role="staff",
        sha256="8dc6a5289fe4dc97a7bce3de3d018fcac8ce8563c707d91b39a044bb0ee48194",
        created_at="2027-01-01T00:00Z",
    )
    state = StoreState("identity", {"keys": {key.id: key}})
    assert find_key(state, "medroute_0123456789ab_secret") == key

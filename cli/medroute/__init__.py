"""medroute's Python API. Names are imported lazily, so PyTorch loads only for training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from medroute.extras import require_extra, translate_import_errors
from medroute_core.errors import MedrouteError

if TYPE_CHECKING:
    from medroute_index.building.build import build_index
    from medroute_index.building.nightly import run_nightly
    from medroute_index.cases.report import create_report
    from medroute_index.operations.backup import backup_store, confirm_restore, restore_store
    from medroute_index.operations.erase import erase
    from medroute_index.operations.feedback_export import erase_feedback, export_feedback
    from medroute_index.operations.history import list_snapshots, rollback, verify_snapshots
    from medroute_index.operations.keys import create_key, list_keys, revoke_key
    from medroute_index.query.engine import Engine
    from medroute_service.server import serve
    from medroute_training.data.check import check
    from medroute_training.evaluation.evaluate import evaluate
    from medroute_training.train import train

__all__ = [
    "Engine",
    "MedrouteError",
    "backup_store",
    "build_index",
    "check",
    "confirm_restore",
    "create_key",
    "create_report",
    "erase",
    "erase_feedback",
    "evaluate",
    "export_feedback",
    "list_keys",
    "list_snapshots",
    "restore_store",
    "revoke_key",
    "rollback",
    "run_nightly",
    "serve",
    "train",
    "verify_snapshots",
]

_MODULES = {
    "Engine": "medroute_index.query.engine",
    "build_index": "medroute_index.building.build",
    "run_nightly": "medroute_index.building.nightly",
    "create_report": "medroute_index.cases.report",
    "erase": "medroute_index.operations.erase",
    **dict.fromkeys(
        ["list_snapshots", "rollback", "verify_snapshots"], "medroute_index.operations.history"
    ),
    **dict.fromkeys(
        ["backup_store", "confirm_restore", "restore_store"], "medroute_index.operations.backup"
    ),
    **dict.fromkeys(["create_key", "list_keys", "revoke_key"], "medroute_index.operations.keys"),
    **dict.fromkeys(
        ["erase_feedback", "export_feedback"], "medroute_index.operations.feedback_export"
    ),
    "check": "medroute_training.data.check",
    "evaluate": "medroute_training.evaluation.evaluate",
    "serve": "medroute_service.server",
    "train": "medroute_training.train",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'medroute' has no attribute {name!r}")
        if name in ("train", "evaluate"):
            require_extra(name)
        with translate_import_errors():
            return getattr(import_module(_MODULES[name]), name)

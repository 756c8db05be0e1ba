"""Reports a missing optional package with the command that installs it."""

from collections.abc import Generator
from contextlib import contextmanager
from importlib.util import find_spec

from medroute_core.errors import SetupError

_PACKAGES_BY_EXTRA = {
    "cpu": ("faiss", "onnxruntime"),
    "evaluate": ("matplotlib", "sklearn"),
    "ray": ("ray",),
    "train": (
        "accelerate",
        "drug_named_entity_recognition",
        "onnx",
        "peft",
        "torch",
        "transformers",
    ),
}


@contextmanager
def translate_import_errors() -> Generator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        for extra, packages in _PACKAGES_BY_EXTRA.items():
            if package in packages:
                raise _make_setup_error(package, extra) from None
        raise


def require_extra(extra: str) -> None:
    """Fail early, naming `extra` rather than a subset whose import would fail first."""
    for package in _PACKAGES_BY_EXTRA[extra]:
        if find_spec(package) is None:
            raise _make_setup_error(package, extra)


def _make_setup_error(package: str, extra: str) -> SetupError:
    if extra != "cpu" and find_spec("onnxruntime") is None:
        extra = f"cpu,{extra}"
    return SetupError(
        f"{package} is not installed; in medroute's source directory, run: "
        f'pip install ".[{extra}]"'
    )

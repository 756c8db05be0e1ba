import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import medroute
import medroute_training  # noqa: F401  (Sets the OpenMP wait policy before PyTorch loads.)
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.system.locks import DirectoryLock
from servers import RedisServer, run_s3_server
from support import Deployment, read_sample_rows, run_service, write_forum, write_random_encoder

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")

for variable in [name for name in os.environ if name.startswith("MEDROUTE_")]:
    del os.environ[variable]


@pytest.fixture(scope="session", autouse=True)
def _isolated_default_home(tmp_path_factory):
    os.environ["MEDROUTE_HOME"] = str(tmp_path_factory.mktemp("default-home"))


def pytest_addoption(parser):
    parser.addoption(
        "--model-cache", type=Path, help="Reuse the trained test models in this directory."
    )


@pytest.fixture(scope="session")
def shared_directory(pytestconfig, tmp_path_factory, worker_id):
    """A directory that the xdist workers share, so that each model is trained once."""
    base_directory = tmp_path_factory.getbasetemp()
    default = base_directory.parent if worker_id.startswith("gw") else base_directory
    return pytestconfig.getoption("--model-cache") or default


@pytest.fixture(scope="session")
def demo_home(shared_directory):
    """The home of one `medroute demo` run, whose model and snapshot the other tests reuse."""
    (directory := shared_directory / "demo").mkdir(parents=True, exist_ok=True)
    with DirectoryLock.acquire_exclusive(directory):
        if not (directory / "first.log").exists():
            with run_service(directory / "first.log", "demo", "--home", directory):
                pass
    return directory


@pytest.fixture(scope="session")
def home(demo_home):
    return next(demo_home.glob("demo-*"))


@pytest.fixture(scope="session")
def model(home):
    return home / "model"


@pytest.fixture(scope="session")
def engine(home):
    return medroute.Engine(home)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return lambda architecture="bert": write_random_encoder(
        tmp_path_factory.mktemp(architecture), architecture
    )


@pytest.fixture(scope="session")
def tiny_model(shared_directory):
    """A model with a random encoder, for tests that build often and do not measure quality."""
    (directory := shared_directory / "tiny").mkdir(parents=True, exist_ok=True)
    with DirectoryLock.acquire_exclusive(directory):
        if not (directory / "model").exists():
            doctors, consultations = read_sample_rows()
            export = write_forum(directory / "data", doctors=doctors, consultations=consultations)
            encoder = write_random_encoder(directory / "encoder")
            medroute.train(export, directory / "model", verifier=False, encoder=encoder)
    return directory / "model"


@pytest.fixture
def other_model(tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "other-model")
    ModelManifest.read_manifest(directory).model_copy(update={"seed": 1}).write_manifest(directory)
    return directory


@pytest.fixture
def deployment(tmp_path, tiny_model):
    return Deployment(tmp_path, tiny_model)


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The environment variables that connect a process to a running S3 server."""
    with run_s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment

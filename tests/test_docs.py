"""Run the examples in the docs verbatim, and check their relative links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import medroute
from medroute_core.datasets.column_mapping import ColumnMapping
from medroute_core.datasets.forum import ForumDataset
from servers import require_program
from support import SAMPLE_DIRECTORY, run_service

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SKIP_REASONS = {
    "scripts/": "it creates the environment that this test runs in",
    "data fetch": "it downloads; tests/cli/test_data.py runs it against a local server",
    "docker compose": "tests/test_containers.py runs its commands without a Docker engine",
    "MEDROUTE_REDIS_URL=": "it needs other hosts; see tests/service/test_replicas.py",
    "--ray": "see tests/index/building/test_ray_encoding.py",
    "--multi_gpu": "it needs GPUs",
    "--paper-table": "it is slow; see tests/training/evaluation/test_evaluate.py",
    "benchmarks/": "they need public data, and take hours",
    "uv pip compile": "it modifies the repository",
}
# `train` uses a tiny encoder, `serve` stops once it is ready, and `curl` calls the test service.
SHELL_WRAPPERS = r"""
set -e
medroute() {
    case $1 in
    train) command medroute "$@" --encoder "$ENCODER" --no-verifier ;;
    serve)
        command medroute "$@" --port 0 2> serve.log &
        until grep -qs Serving serve.log; do kill -0 $!; sleep 0.1; done
        kill $! && wait $! ;;
    *) command medroute "$@" ;;
    esac
}
curl() { command curl --fail --noproxy '*' "${@/localhost:8000/$ADDRESS}"; }
"""


def extract_code_blocks(page, language):
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    return [block for block in blocks if not any(marker in block for marker in SKIP_REASONS)]


def run_command(command, working_directory, **variables):
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {
        **os.environ,
        "PATH": search_path,
        "MEDROUTE_HOME": str(working_directory / "home"),
        **variables,
    }
    result = subprocess.run(command, cwd=working_directory, env=env, capture_output=True, text=True)
    assert result.returncode == 0, f"{command[-1]}\n{result.stdout}\n{result.stderr}"


@pytest.fixture
def working_directory(tmp_path):
    shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "export")
    (tmp_path / "new-questions.csv").write_text("question\nMy knee hurts\n")
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code_blocks(page, "sh")], ids=lambda page: page.stem
)
def test_the_shell_examples_succeed(page, working_directory, tiny_model, tiny_encoder):
    script = "".join(extract_code_blocks(page, "sh"))
    variables = {"ENCODER": str(tiny_encoder()), "MEDROUTE_DRAIN_SECONDS": "0"}
    command = ["bash", "-c", SHELL_WRAPPERS + script]
    home = working_directory / "home"
    medroute.build_index(working_directory / "export", tiny_model, home=home)
    if "medroute train" not in script:
        shutil.copytree(tiny_model, working_directory / "model")
    if "curl" not in script:
        return run_command(command, working_directory, **variables)
    require_program("curl")
    key = medroute.create_key("staff", home=home) if "$KEY" in script else ""
    with run_service(working_directory / "log", "serve", "--home", home) as service:
        address = service.base_url.netloc.decode()
        return run_command(command, working_directory, ADDRESS=address, KEY=key, **variables)


def test_the_python_example_succeeds(working_directory, tiny_encoder):
    (example,) = [block for page in PAGES for block in extract_code_blocks(page, "python")]
    prelude = f"medroute.train = functools.partial(medroute.train, encoder={str(tiny_encoder())!r})"
    script = f"import functools, medroute\n{prelude}\n{example}"
    run_command([sys.executable, "-c", script], working_directory)


def test_the_columns_toml_example_maps_an_export(tmp_path):
    example, *other_examples = extract_code_blocks(ROOT / "docs" / "data.md", "toml")
    (tmp_path / "columns.toml").write_text(example)
    (tmp_path / "posts.csv").write_text(
        "Post No,Title,Body,Created\n1,头痛,三天,01/02/2026", "gb18030"
    )
    (consultation,) = ForumDataset(tmp_path).iter_consultations()
    assert (consultation.question, consultation.asked_at.month) == ("头痛\n三天", 2)
    for example in other_examples:
        (tmp_path / "columns.toml").write_text(example)
        mapping = ColumnMapping.from_export(tmp_path)
        assert mapping.posts.is_specified or mapping.consultations.is_specified


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_relative_link_and_anchor_resolves(page):
    for path, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs

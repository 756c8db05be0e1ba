import json
import os
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import typer

import medroute
from medroute.commands.options import Home, Host, Port
from medroute.extras import require_extra

SAMPLE_DIRECTORY = Path(medroute.__file__).parent / "sample"
_EXAMPLE_QUERY = "I keep getting a pounding headache on one side and bright light makes it worse"


def run_demo(host: Host = None, port: Port = None, home: Home = None) -> None:
    """Train on a small fictional forum, index it and serve it."""
    from medroute_index.settings import Settings

    settings = Settings.from_overrides(host=host, port=port, home=home)
    # Use a separate, local workspace, so that the demo never replaces a real forum's index.
    for variable_name in ("MEDROUTE_REDIS_URL", "MEDROUTE_SNAPSHOTS_URL"):
        os.environ.pop(variable_name, None)
    demo_home = settings.home / f"demo-{version('medroute')}"
    model_directory = demo_home / "model"
    if not model_directory.exists():
        require_extra("train")
        from medroute_service.server import bind_socket

        bind_socket(settings).close()  # Detect a port conflict before training.
        print("Training on the fictional sample forum. This is needed only once.", flush=True)
        # Train in a subprocess, so that the server does not retain PyTorch or its memory.
        command = [sys.executable, "-m", "medroute", "train", str(SAMPLE_DIRECTORY)]
        command += ["--out", str(model_directory), "--home", str(demo_home)]
        if exit_code := subprocess.call(command):
            raise typer.Exit(exit_code)
    if not medroute.list_snapshots(home=demo_home):
        medroute.build_index(SAMPLE_DIRECTORY, model_directory, home=demo_home)
    from medroute.sample_cases import add_sample_cases
    from medroute_service.server import run_server

    demo_settings = Settings.from_overrides(host=host, port=port, home=demo_home)
    add_sample_cases(SAMPLE_DIRECTORY / "cases.csv", demo_settings)
    run_server(demo_settings, "admin", lambda url: _print_examples(url, demo_home))


def _print_examples(url: str, home: Path) -> None:
    body = shlex.quote(json.dumps({"query": _EXAMPLE_QUERY, "top_k": 3}))
    command = shlex.join([sys.executable, "-m", "medroute", "similar", "--home", str(home)])
    print(
        "\nReady. The doctors and their answers are fictional. In another terminal, try:\n\n"
        f"  curl {url}/recommend -H 'Content-Type: application/json' -d {body}\n\n"
        f"  {command} 'My baby has a fever'\n\n"
        f"The console is at {url}, and the API at {url}/docs. Ctrl+C stops the demo.",
        flush=True,
    )

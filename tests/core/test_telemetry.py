import os
import subprocess
import sys

import pytest

VARIABLES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "RAY_USAGE_STATS_ENABLED")


@pytest.mark.parametrize("package", ["medroute", "medroute_training"])
def test_inference_writes_no_telemetry_file(package, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    code = f"""
import {package}, onnxruntime
from medroute_core.privacy.masker import Masker
Masker().mask_text("My knee hurts")
"""
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []

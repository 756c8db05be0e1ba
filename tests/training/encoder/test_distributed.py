import subprocess
import sys

import numpy as np
import pytest

import medroute
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.schemas.model_manifest import ModelManifest
from servers import find_free_ports
from support import SAMPLE_DIRECTORY, read_sample_rows

# Compares one step's gradients with those of a copy that bypasses `run_data_parallel`.
GRADIENT_SCRIPT = """
import copy, sys, torch
from medroute_training.encoder.distributed import average_gradients, get_process_state
from medroute_training.encoder.torch_encoder import TorchEncoder

encoder = TorchEncoder(sys.argv[1], 64)
encoder._use_bfloat16 = False
encoder.network.transformer.get_input_embeddings().sparse = True
reference = copy.deepcopy(encoder.network)
texts = ["my knee hurts", "a rash", "a bad cough"]
rows = [encoder.tokenizer.tokenize_text(text).ids for text in texts]
padded = encoder.tokenizer.pad_rows(rows, 8)
inputs = {name: torch.from_numpy(array) for name, array in padded.items()}
for vectors in (encoder.embed_tokens(rows), reference(**inputs)):
    (100 * vectors @ vectors.T).logsumexp(dim=1).sum().backward()
average_gradients(encoder.network.parameters())
assert get_process_state().num_processes == 2
for parameter, reference_parameter in zip(encoder.network.parameters(), reference.parameters()):
    if reference_parameter.grad is not None:
        actual, expected = parameter.grad.to_dense(), reference_parameter.grad.to_dense()
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
"""


def run_in_two_processes(*arguments):
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-port {find_free_ports(1)[0]}"
    command = [
        sys.executable,
        *launcher.split(),
        "--master-addr",
        "127.0.0.1",
        *map(str, arguments),
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


def test_two_processes_compute_the_same_gradients_as_one(tmp_path, tiny_encoder):
    (tmp_path / "step.py").write_text(GRADIENT_SCRIPT)
    run_in_two_processes(tmp_path / "step.py", tiny_encoder())


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_two_processes_train_one_model(tmp_path, tiny_encoder, preset):
    encoder, distributed_model = tiny_encoder(), tmp_path / "distributed"
    options = ["--out", distributed_model, "--encoder", encoder, "--preset", preset]
    result = run_in_two_processes(
        "-m", "medroute", "train", SAMPLE_DIRECTORY, "--no-verifier", *options
    )
    assert result.stdout.count("Wrote") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["distributed"]
    spec = ModelManifest.read_manifest(distributed_model).routing.encoder
    if preset == "fast":  # With "paper", rounding errors can change the early-stopping epoch.
        reference_model = tmp_path / "reference"
        medroute.train(SAMPLE_DIRECTORY, reference_model, verifier=False, encoder=encoder)
        texts = [row["question"] for row in read_sample_rows()[1]]
        expected, actual = (
            OnnxEncoder(model / "routing", spec, "cpu").encode_texts(texts)
            for model in (reference_model, distributed_model)
        )
        assert np.sum(expected * actual, axis=1).min() > 0.99

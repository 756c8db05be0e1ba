import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch.nn.functional import normalize

from medroute_core.errors import ModelError
from medroute_core.inference.encoder import OnnxEncoder
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.export.onnx_export import export_encoder

TEXTS = ["rash", "My knee hurts when I climb the stairs", "a cough " * 40]
PROMPT = "my question: "
MAX_TOKENS = 20


def write_modules(directory, **configs):
    """Declare a transformer, followed by a module of each type in `configs`."""
    modules = [{"type": "sentence_transformers.models.Transformer", "path": ""}]
    files = {
        "sentence_bert_config.json": {"max_seq_length": MAX_TOKENS},
        "config_sentence_transformers.json": {"prompts": {"query": PROMPT, "document": "text: "}},
        "modules.json": modules,
    }
    for name, config in configs.items():
        modules.append({"type": f"sentence_transformers.models.{name}", "path": name})
        (directory / name).mkdir()
        files[f"{name}/config.json"] = config
    for name, content in files.items():
        (directory / name).write_text(json.dumps(content))


def compute_token_states(directory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModel.from_pretrained(directory).requires_grad_(False)
    options = {"truncation": True, "max_length": MAX_TOKENS, "return_tensors": "pt"}
    return [model(**tokenizer(PROMPT + text, **options))[0][0] for text in TEXTS]


def compute_position_weighted_mean(states):
    return torch.arange(1.0, len(states) + 1) @ states / sum(range(len(states) + 1))


@pytest.mark.parametrize(
    ("pooling_config", "pool_states"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda s: s[4:].mean(0)),
        (
            {"pooling_mode": ["max", "lasttoken", "weightedmean", "mean_sqrt_len_tokens"]},
            lambda s: torch.cat(
                [s.amax(0), s[-1], compute_position_weighted_mean(s), s.sum(0) / len(s) ** 0.5]
            ),
        ),
    ],
)
def test_an_export_has_the_declared_pooling_dense_layer_prompt_and_length(
    tiny_encoder, tmp_path, pooling_config, pool_states
):
    directory = tiny_encoder()
    pooled = torch.stack(list(map(pool_states, compute_token_states(directory))))
    dense = torch.nn.Linear(pooled.shape[1], 24).requires_grad_(False)
    dense_config = {
        "in_features": dense.in_features,
        "out_features": 24,
        "activation_function": "torch.nn.modules.activation.Tanh",
    }
    write_modules(directory, Pooling=pooling_config, Dense=dense_config, Normalize={})
    save_file(dense.state_dict(prefix="linear."), directory / "Dense" / "model.safetensors")

    original = TorchEncoder(str(directory), 256, use_declared_length=True)
    export_encoder(original, tmp_path)
    exported = OnnxEncoder(tmp_path, original.spec, "cpu")
    expected = normalize(dense(pooled).tanh())
    np.testing.assert_allclose(exported.encode_texts(TEXTS), expected, atol=1e-4)
    # The tolerance allows for PyTorch running in bfloat16.
    np.testing.assert_allclose(original.encode_texts(TEXTS), expected, atol=0.02)
    assert [exported.encode_text(text).truncated for text in TEXTS] == [False, False, True]
    assert not exported.encode_text("ꙮ").readable


@pytest.mark.parametrize(
    ("configs", "message"),
    [({"LSTM": {}}, "LSTM"), ({"Pooling": {"pooling_mode": "median"}}, "median")],
)
def test_an_unsupported_module_is_rejected_by_name(tiny_encoder, configs, message):
    write_modules(directory := tiny_encoder(), **configs)
    with pytest.raises(ModelError, match=message):
        TorchEncoder(str(directory), 256)

"""Reads what a sentence-transformers model declares: pooling, dense layers, prompt and length."""

import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import nn
from transformers.utils.hub import cached_file

from medroute_core.errors import ModelError
from medroute_training.encoder.pooling import POOLING_FUNCTIONS, UnitNormalization

_MODE_BY_LEGACY_KEY = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = {
    activation.__name__: activation
    for activation in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid, nn.SiLU)
}


@dataclass
class SentenceConfig:
    """The defaults apply to a plain Hugging Face model, which has no `modules.json`."""

    pooling_modes: list[str] = field(default_factory=lambda: ["mean"])
    pools_prompt: bool = True
    output_layers: list[nn.Module] = field(default_factory=list)
    prompt: str = ""
    """The query prompt. Every text gets it, because questions are compared with questions."""
    max_tokens: int | None = None

    @classmethod
    def from_pretrained(cls, pretrained: str) -> Self:
        config = cls()
        try:
            if modules := _read_json(pretrained, "modules.json"):
                for module in modules:
                    config._add_module(pretrained, module["type"], PurePosixPath(module["path"]))
                model_config = _read_json(pretrained, "config_sentence_transformers.json")
                prompts = model_config.get("prompts") or {}
                default_prompt = prompts.get(model_config.get("default_prompt_name"), "")
                config.prompt = prompts.get("query") or default_prompt
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise ModelError(
                f"can't load the encoder {pretrained}: its sentence-transformers files are "
                f"invalid or unsupported ({error})"
            ) from error
        return config

    def _add_module(self, pretrained: str, module_type: str, directory: PurePosixPath) -> None:
        match module_type.rpartition(".")[2]:
            case "Transformer":
                config = _read_json(pretrained, str(directory / "sentence_bert_config.json"))
                self.max_tokens = config.get("max_seq_length")
            case "Pooling":
                config = _read_json(pretrained, str(directory / "config.json"))
                legacy_modes = [
                    mode for key, mode in _MODE_BY_LEGACY_KEY.items() if config.get(key)
                ]
                modes = config.get("pooling_mode") or legacy_modes
                self.pooling_modes = [modes] if isinstance(modes, str) else modes
                if not self.pooling_modes or set(self.pooling_modes) - set(POOLING_FUNCTIONS):
                    raise ValueError(f"pooling_mode={modes}")
                self.pools_prompt = config.get("include_prompt", True)
            case "Dense":
                self.output_layers += _load_dense_layers(pretrained, directory)
            case "Normalize":
                self.output_layers.append(UnitNormalization())
            case _:
                raise ValueError(f"module type {module_type}")


def _load_dense_layers(pretrained: str, directory: PurePosixPath) -> list[nn.Module]:
    config = _read_json(pretrained, str(directory / "config.json"))
    if config.get("use_residual"):
        raise ValueError("use_residual=True")
    linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    if path := _find_file(pretrained, str(directory / "model.safetensors")):
        weights = load_file(path)
    elif path := _find_file(pretrained, str(directory / "pytorch_model.bin")):
        weights = torch.load(path, "cpu", weights_only=True)
    else:
        raise ValueError(f"{directory} has no weights")
    nn.ModuleDict({"linear": linear}).load_state_dict(weights)
    return [linear, _ACTIVATIONS[config.get("activation_function", "Tanh").rpartition(".")[2]]()]


def _find_file(pretrained: str, file_name: str) -> str | None:
    return cached_file(pretrained, file_name, _raise_exceptions_for_missing_entries=False)


def _read_json(pretrained: str, file_name: str) -> Any:
    """Return an empty dict if the model has no such file."""
    path = _find_file(pretrained, file_name)
    return json.loads(Path(path).read_bytes()) if path else {}

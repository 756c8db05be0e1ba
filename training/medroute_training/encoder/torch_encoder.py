"""A Hugging Face encoder with its declared pooling, for training."""

from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars
from tokenizers import Tokenizer, normalizers
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.utils.checkpoint import checkpoint

from medroute_core.errors import ModelError
from medroute_core.inference.encoder import Encoder
from medroute_core.inference.tokenization import TokenIdRows, batch_by_length
from medroute_core.schemas.model_manifest import EncoderSpec
from medroute_core.system.arrays import FloatArray, IntArray
from medroute_training.encoder.distributed import get_training_device, run_data_parallel
from medroute_training.encoder.pooling import POOLING_FUNCTIONS
from medroute_training.encoder.sentence_config import SentenceConfig

_MAX_TOKENS_PER_PASS = 6144
# oneDNN compiles and caches kernels for each input shape, so fewer shapes save time and memory.
PADDING_MULTIPLE = 8


class PooledTransformer(nn.Module):
    def __init__(self, transformer: Any, config: SentenceConfig, unpooled_count: int) -> None:
        """Pooling excludes the first `unpooled_count` tokens, which hold the prompt."""
        super().__init__()
        self.transformer = transformer
        self.output_layers = nn.Sequential(*config.output_layers)
        self._pooling_modes, self._unpooled_count = config.pooling_modes, unpooled_count
        self._accepts_segment_ids = "token_type_ids" in signature(transformer.forward).parameters

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, segments: Tensor | None = None
    ) -> Tensor:
        segment_inputs = {"token_type_ids": segments} if self._accepts_segment_ids else {}
        hidden_states = self.transformer(
            input_ids=input_ids, attention_mask=attention_mask, **segment_inputs
        )[0]
        mask = attention_mask[..., None].float()
        if self._unpooled_count:
            mask = mask * (mask.cumsum(dim=1) > self._unpooled_count)
        states = hidden_states.float()
        pooled = torch.cat(
            [POOLING_FUNCTIONS[mode](states, mask) for mode in self._pooling_modes], 1
        )
        return normalize(self.output_layers(pooled).float(), dim=-1)


class TorchEncoder(Encoder):
    """Dropout is disabled because it is slow on a CPU; training applies token dropout instead."""

    def __init__(
        self, pretrained: str, max_tokens: int, *, use_declared_length: bool = False
    ) -> None:
        """With `use_declared_length`, the model's own maximum length can lower `max_tokens`."""
        tokenizer, transformer = load_pretrained(pretrained)
        config = SentenceConfig.from_pretrained(pretrained)
        if use_declared_length:
            max_tokens = min(max_tokens, config.max_tokens or tokenizer.model_max_length)
        max_positions = getattr(transformer.config, "max_position_embeddings", -1)
        if max_positions > 0:
            # The RoBERTa family reserves two positions.
            max_tokens = min(max_tokens, max_positions - 2)
        dense_widths = [
            layer.out_features for layer in config.output_layers if isinstance(layer, nn.Linear)
        ]
        pooled_width = transformer.config.hidden_size * len(config.pooling_modes)
        spec = EncoderSpec(
            name=pretrained,
            width=dense_widths[-1] if dense_widths else pooled_width,
            max_tokens=max_tokens,
            padding_id=tokenizer.pad_token_id or 0,
            unknown_id=tokenizer.unk_token_id,
            prompt=config.prompt,
        )
        super().__init__(_add_normalizers(tokenizer.backend_tokenizer, spec.unknown_id), spec)
        self.device = get_training_device()
        unpooled_count = 0
        if config.prompt and not config.pools_prompt:
            prompt_ids = self.tokenizer.tokenize_text("").ids
            unpooled_count = len(prompt_ids) - (prompt_ids[-1] in tokenizer.all_special_ids)
        network = PooledTransformer(transformer, config, unpooled_count)
        self.network: Any = network.to(self.device).eval()
        self._use_bfloat16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.device.type == "cuda"
            else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        )

    def embed_tokens(self, rows: TokenIdRows) -> Tensor:
        """Return vectors with gradients. A large batch is checkpointed to save memory."""
        batches = list(batch_by_length(rows, _MAX_TOKENS_PER_PASS))
        if len(batches) == 1:
            return self._run_forward_pass(rows)
        batch_vectors = [
            checkpoint(
                self._run_forward_pass, [rows[index] for index in batch], use_reentrant=False
            )
            for batch in batches
        ]
        order = torch.tensor([index for batch in batches for index in batch], device=self.device)
        return torch.cat(batch_vectors)[order.argsort()]

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        return self.embed_tokens([self.tokenizer.tokenize_text(text).ids for text in texts])

    def encode_tokens(self, rows: TokenIdRows) -> FloatArray:
        with torch.no_grad():
            return self._run_forward_pass(rows).cpu().numpy()

    def _run_forward_pass(self, rows: TokenIdRows) -> Tensor:
        return self.run_network(self.network, self.tokenizer.pad_rows(rows, PADDING_MULTIPLE))

    def run_network(self, network: nn.Module, arrays: Mapping[str, IntArray]) -> Tensor:
        """Run `network`, which wraps this encoder's transformer, on its device and precision."""
        inputs = {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._use_bfloat16):
            return run_data_parallel(network, inputs)


def load_pretrained(pretrained: str, model_class: Any = transformers.AutoModel) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    enable_progress_bars()  # The call above also disables the progress bars of downloads.
    try:
        # ONNX Runtime can fuse eager attention, which is also faster on a CPU.
        transformer = model_class.from_pretrained(
            pretrained,
            attn_implementation="eager",
            dtype=torch.float32,
            trust_remote_code=False,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained, trust_remote_code=False)
    except Exception as error:  # The hub, the network and the file formats share no error type.
        reason = (
            "the directory does not contain a Hugging Face model and its tokenizer"
            if Path(pretrained).is_dir()
            else "it is not a directory, and the download failed (check the name and the network)"
        )
        raise ModelError(f"can't load the encoder {pretrained}: {reason}") from error
    if transformer.config.is_encoder_decoder or not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"{pretrained} is not a BERT-like encoder with a fast tokenizer")
    return tokenizer, transformer


def _add_normalizers(tokenizer: Tokenizer, unknown_id: int | None) -> Tokenizer:
    """Prepend NFKC normalization, and lowercasing if the vocabulary has no uppercase letters."""
    normalizer_steps: list[Any] = [normalizers.NFKC()]
    if unknown_id in tokenizer.encode("CT", add_special_tokens=False).ids:
        normalizer_steps.append(normalizers.Lowercase())
    if tokenizer.normalizer is not None:
        normalizer_steps.append(tokenizer.normalizer)
    tokenizer.normalizer = normalizers.Sequence(normalizer_steps)
    return tokenizer

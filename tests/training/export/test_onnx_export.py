from collections import Counter

import numpy as np
import onnx
import pytest
import torch
from torch.nn.functional import normalize

from medroute_core.errors import ModelError
from medroute_core.inference.cross_encoder import OnnxCrossEncoder
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.export.onnx_export import export_encoder, export_graph
from medroute_training.matching.cross_encoder import TorchCrossEncoder
from medroute_training.routing.attention import MultiHeadAttention
from medroute_training.routing.heads import MatchingHead, PaperHead
from medroute_training.routing.ranker import Ranker

TEXTS = ["rash", "My knee hurts when I climb the stairs", "a cough " * 200, "[SEP] fever"]


def make_unit_vectors(*shape):
    return normalize(torch.randn(*shape, 16), dim=-1)


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "mpnet", "xlnet"])
def test_an_exported_encoder_matches_pytorch_alone_and_in_a_batch(
    tiny_encoder, tmp_path, architecture
):
    original = TorchEncoder(str(tiny_encoder(architecture)), 256)
    export_encoder(original, tmp_path)
    exported = OnnxEncoder(tmp_path, original.spec, "cpu")
    inputs = original.tokenizer.pad_rows(
        [original.tokenizer.tokenize_text(text).ids for text in TEXTS]
    )
    with torch.no_grad():
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        expected = original.network(**tensors)
    np.testing.assert_allclose(exported.encode_texts(TEXTS), expected, atol=1e-4)
    unbatched_vectors = [exported.encode_text(text).vector for text in TEXTS]
    np.testing.assert_allclose(unbatched_vectors, expected, atol=1e-4)


@pytest.mark.parametrize(("component", "layer_count"), [("routing", 6), ("matching", 12)])
def test_the_default_encoders_attention_is_fused(model, component, layer_count):
    operators = Counter(
        node.op_type for node in onnx.load(model / component / "encoder.onnx").graph.node
    )
    assert (operators["Attention"], operators["Softmax"]) == (layer_count, 0)


@pytest.mark.parametrize("head_name", ["paper", "default"])
def test_exported_attention_and_head_match_pytorch(tmp_path, head_name):
    torch.manual_seed(0)
    matching_head = MatchingHead.from_vectors(make_unit_vectors(30), torch.arange(30) % 3)
    torch.nn.init.normal_(matching_head.logit.weight)
    ranker = Ranker(
        MultiHeadAttention(16), PaperHead(16) if head_name == "paper" else matching_head
    )
    ranker.export_onnx(tmp_path, 16)

    doctor_inputs = {
        "profiles": make_unit_vectors(9),
        "dialogues": make_unit_vectors(9, 4),
        "present": torch.rand(9, 4) < 0.5,
    }
    doctor_inputs["profiles"][0] = 0
    question = make_unit_vectors(1)
    arrays = {name: tensor.numpy() for name, tensor in doctor_inputs.items()}
    embeddings = OnnxGraph(tmp_path / "attention.onnx")(**arrays)
    logits = OnnxGraph(tmp_path / "head.onnx")(questions=question.numpy(), doctors=embeddings[None])
    expected = ranker.head(question, ranker(**doctor_inputs)[None]).detach()
    np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "xlnet"])
def test_an_exported_cross_encoder_matches_pytorch(tiny_encoder, tmp_path, architecture):
    original = TorchCrossEncoder(TorchEncoder(str(tiny_encoder(architecture)), 60))
    original.export_onnx(tmp_path)
    pairs = [(text, TEXTS[1]) for text in TEXTS]
    logits, truncated = OnnxCrossEncoder(tmp_path, original.encoder.spec, "cpu").score_pairs(pairs)
    # The tolerance allows for PyTorch running in bfloat16.
    np.testing.assert_allclose(logits, original.score_pairs(pairs)[0], atol=0.05)
    assert truncated.tolist() == [False, False, True, False]


def test_an_export_that_hardcodes_a_dynamic_dimension_is_rejected(tmp_path):
    class ConstantBatchSize(torch.nn.Module):
        def forward(self, x):
            return x * int(x.shape[0])

    with pytest.raises(ModelError, match="different results"):
        export_graph(
            ConstantBatchSize(),
            tmp_path / "g.onnx",
            {"x": ["n"]},
            {"x": make_unit_vectors(2)},
            {"x": make_unit_vectors(3)},
        )

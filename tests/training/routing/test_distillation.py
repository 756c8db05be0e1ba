import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import medroute
from medroute.commands.demo import SAMPLE_DIRECTORY
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import ModelError
from medroute_core.inference.static_encoder import StaticEncoder
from medroute_core.routing.model import RoutingModel
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.routing import stages
from medroute_training.routing.distillation import StaticNetwork
from support import MIGRAINE_QUERY


@pytest.fixture(scope="module")
def teacher(tiny_encoder):
    return TorchEncoder(str(tiny_encoder()), 64)


@given(st.lists(st.lists(st.integers(0, 19), min_size=1, max_size=30), min_size=1, max_size=4))
def test_the_static_encoder_matches_its_pytorch_network(teacher, token_rows):
    torch.manual_seed(0)
    network = StaticNetwork(torch.randn(20, 16), torch.arange(10), 32)
    for layer in (network.residuals, network.importance, network.projection):
        torch.nn.init.normal_(layer.weight, std=0.2)
    encoder = StaticEncoder(teacher.tokenizer.backend, teacher.spec, network.export_weights())
    inputs = map(torch.from_numpy, teacher.tokenizer.pad_rows(token_rows).values())
    expected = network(*inputs).detach()
    np.testing.assert_allclose(encoder.encode_tokens(token_rows), expected, atol=0.01)


@pytest.mark.parametrize(("max_loss", "expects_student"), [(1, True), (-1, False)])
def test_queries_use_the_distilled_encoder_only_if_its_loss_is_within_the_limit(
    tiny_encoder, tmp_path, monkeypatch, max_loss, expects_student
):
    monkeypatch.setattr(stages, "MIN_DISTILLATION_QUESTIONS", 0)
    monkeypatch.setattr(stages, "MAX_QUALITY_LOSS", max_loss)
    model_directory, home = tmp_path / "model", tmp_path / "home"
    manifest = medroute.train(
        SAMPLE_DIRECTORY, model_directory, verifier=False, encoder=tiny_encoder()
    )
    model = RoutingModel(model_directory, manifest.routing, "cpu")
    student_directory = model_directory / "routing" / "query_encoder"
    assert isinstance(model.query_encoder, StaticEncoder) == expects_student
    assert student_directory.exists() == expects_student
    if not expects_student:
        return

    dataset = RoutingDataset.from_dataset(ForumDataset(SAMPLE_DIRECTORY), ())
    texts = [question.text for question in dataset.valid]
    cosines = model.query_encoder.encode_texts(texts) @ model.encoder.encode_texts(texts).T
    assert np.mean(cosines.argmax(axis=1) == np.arange(len(texts))) > 0.8

    medroute.build_index(SAMPLE_DIRECTORY, model_directory, home=home)
    with medroute.Engine(home) as engine:
        monkeypatch.setattr(type(model.encoder), "encode_tokens", None)
        assert engine.recommend(MIGRAINE_QUERY).doctors[0].evidence

    (student_directory / "token_codes.npy").write_bytes(b"")
    with pytest.raises(ModelError, match="query_encoder: missing or corrupt"):
        RoutingModel(model_directory, manifest.routing, "cpu")

import pytest
import torch

from medroute_training.adapters.verifier_network import VerifierNetwork, compute_entailment_log_odds
from support import create_random_deberta


@pytest.mark.parametrize("length", [1, 7, 40])
def test_the_network_matches_the_hugging_face_model(length):
    model = create_random_deberta(vocabulary_size=50)
    input_ids = torch.randint(1, 50, (1, length))
    with torch.no_grad():
        expected = compute_entailment_log_odds(model(input_ids).logits, model.config)
        assert VerifierNetwork(model, 40)(input_ids) == pytest.approx(expected, abs=0.05)

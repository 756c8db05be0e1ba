import csv

import numpy as np
import pytest

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.matching.model import MatchingModel
from medroute_core.matching.similarity import predict_probabilities
from medroute_core.schemas.records import Consultation, Pair
from medroute_index.snapshots.manifest import compute_checksums
from medroute_training.matching.answers import build_answer_pairs, iter_answered_consultations
from medroute_training.matching.scorer import fit_pair_scorer
from support import MIGRAINE_QUERY, SAMPLE_DIRECTORY, read_sample_rows, write_forum


def test_negatives_come_from_the_same_category_and_labelled_questions_are_excluded():
    rows = [
        ("skin 1", "a1", "skin"),
        ("skin 1", "a2", "skin"),
        ("skin 2", "a3", "skin"),
        ("skin 3", "a4", "skin"),
        ("eyes 1", "a5", "eyes"),
    ]
    consultations = [
        Consultation(consultation_id=answer, question=question, answer=answer, category=category)
        for question, answer, category in rows
    ]
    labelled = [Pair(question_1="other", question_2="Hello, SKIN 3?", label=True, split="test")]
    negatives = {"skin 1": {"a3"}, "skin 2": {"a1", "a2"}, "eyes 1": {"a1", "a2", "a3"}}
    for seed in range(10):
        pairs = build_answer_pairs(consultations, labelled, np.random.default_rng(seed))
        assert [pair.question_2 for pair in pairs if pair.label] == ["a1", "a2", "a3", "a5"]
        assert all(
            pair.question_2 in negatives[pair.question_1] for pair in pairs if not pair.label
        )
        assert len(pairs) == 8


@pytest.mark.parametrize("assign_splits", [True, False])
def test_the_first_stage_never_reads_the_test_split(tmp_path, assign_splits):
    rows = [
        {"consultation_id": split, "question": f"{split}?", "answer": "Rest", "split": split}
        for split in ("train", "valid", "test")
    ]
    consultations = iter_answered_consultations(
        ForumDataset(write_forum(tmp_path, consultations=rows)), assign_splits=assign_splits
    )
    assert [row.consultation_id for row in consultations] == ["train", "valid"]


@pytest.mark.parametrize("architecture", ["bert", "xlnet"])
def test_the_papers_cross_encoder_learns_from_answers_then_pairs_and_is_served(
    tiny_encoder, tmp_path, architecture
):
    options = {"preset": "paper", "encoder": tiny_encoder(architecture)}
    medroute.train(SAMPLE_DIRECTORY / "pairs.csv", tmp_path / "once", verifier=False, **options)
    manifest = medroute.train(
        SAMPLE_DIRECTORY / "pairs.csv",
        tmp_path / "twice",
        verifier=False,
        qa=[SAMPLE_DIRECTORY],
        **options,
    )
    assert manifest.matching.cross_encoder
    once, twice = (compute_checksums(tmp_path / name / "matching") for name in ("once", "twice"))
    assert once["cross/encoder.onnx"] != twice["cross/encoder.onnx"]

    data = write_forum(tmp_path / "data", consultations=read_sample_rows()[1])
    medroute.build_index(data, tmp_path / "twice", home=tmp_path)
    matches = medroute.Engine(tmp_path).similar(MIGRAINE_QUERY).matches
    assert matches[0].question == MIGRAINE_QUERY
    model = MatchingModel(tmp_path / "twice", manifest.matching, "cpu")
    pairs = model.prepare_pairs(ForumDataset(SAMPLE_DIRECTORY).read_pairs()[:5])
    assert len(set(model.compute_features(pairs)[:, 1])) == 5


def test_the_test_pairs_do_not_affect_the_model(tiny_encoder, tmp_path):
    def compute_model_checksums(name, flip):
        pairs = [pair.model_dump() for pair in ForumDataset(SAMPLE_DIRECTORY).read_pairs()]
        for index, pair in enumerate(pairs):
            pair["split"] = ["train", "train", "valid", "test"][index // 2 % 4]
            pair["label"] ^= flip and pair["split"] == "test"
        data = write_forum(tmp_path / name, pairs=pairs)
        medroute.train(data, data / "model", verifier=False, encoder=encoder)
        return compute_checksums(data / "model")

    encoder = tiny_encoder()
    assert compute_model_checksums("plain", False) == compute_model_checksums("flipped", True)


def test_fine_tuning_on_pairs_does_not_change_retrieval(tiny_encoder, tmp_path):
    consultations, encoder = read_sample_rows()[1], tiny_encoder()
    data_directory = write_forum(tmp_path / "data", consultations=consultations)
    texts = [consultation["question"] for consultation in consultations[:20]]

    def load_model(name, **options):
        manifest = medroute.train(
            data_directory, tmp_path / name, encoder=encoder, verifier=False, **options
        )
        fp32_encoder = manifest.matching.encoder.model_copy(update={"int8_probe": None})
        spec = manifest.matching.model_copy(update={"encoder": fp32_encoder})
        return MatchingModel(tmp_path / name, spec, "cpu")

    def compute_search_scores(model):
        queries = [model.get_search_vector(model.encode_query(text)) for text in texts]
        scores = np.stack(queries) @ model.encode_texts(texts).T
        return scores / scores.max()

    pretrained = load_model("pretrained")
    tuned = load_model("tuned", pairs=SAMPLE_DIRECTORY / "pairs.csv")
    assert compute_search_scores(tuned) == pytest.approx(
        compute_search_scores(pretrained), abs=1e-4
    )
    assert not np.allclose(*np.hsplit(tuned.encode_texts(texts), 2), atol=1e-3)


def test_the_pair_scorer_learns_from_many_pairs_and_stays_near_the_default_with_few():
    rng = np.random.default_rng(0)
    features = rng.uniform(0.3, 1, (2000, 4))
    labels = features[:, 1] > 0.6
    scorer = fit_pair_scorer(features, labels)
    assert np.mean((predict_probabilities(features, scorer) > 0.5) == labels) > 0.97
    assert fit_pair_scorer(features[:4], ~labels[:4]).weights[0] > 4


def test_without_a_verifier_a_rewording_is_only_likely(deployment):
    deployment.consultations.append(
        {"consultation_id": "flu", "question": "How long does a cold last?", "answer": "A week."}
    )
    deployment.build_index()
    engine = medroute.Engine(deployment.home)
    assert engine.similar("How long does a cold last?").matches[0].verdict == "duplicate"
    match = engine.similar("How long does a cold usually last?").matches[0]
    assert (match.verdict, match.cautions) == ("likely", ["unverified"])


def test_pairs_that_every_seed_gets_wrong_are_listed(model, tmp_path):
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["question_1", "question_2", "label", "split"],
                [MIGRAINE_QUERY, "How do I treat a wart?", 1, "test"],
                [MIGRAINE_QUERY, "Why is my knee swollen?", 0, "test"],
            ]
        )
    results = medroute.evaluate(tmp_path / "pairs.csv", model, other_seeds=[model]).pairs
    assert results.accuracy.value == 0.5
    assert [(pair.question_2, pair.models) for pair in results.consistently_wrong] == [
        ("How do I treat a wart?", 2)
    ]

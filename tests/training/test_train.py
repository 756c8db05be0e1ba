import pytest

import medroute
from medroute_core.errors import DataError, ModelError
from medroute_index.snapshots.manifest import compute_checksums
from medroute_training.data.language import detect_language
from support import SAMPLE_DIRECTORY, read_sample_rows, write_forum

ENGLISH_TEXTS = ["My daughter has had a high fever since Monday, what should I do?"] * 10
CHINESE_TEXTS = ["孩子从周一开始发高烧，请问应该怎么办？"] * 10
SPANISH_TEXTS = ["Mi hija tiene fiebre alta desde el lunes, ¿qué debo hacer?"] * 10


@pytest.fixture(scope="module")
def encoder(tiny_encoder):
    return tiny_encoder()


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (ENGLISH_TEXTS, "english"),
        (CHINESE_TEXTS, "chinese"),
        (SPANISH_TEXTS, "other"),
        (ENGLISH_TEXTS + CHINESE_TEXTS[:2], "other"),
    ],
)
def test_a_language_is_detected_only_if_the_forum_is_monolingual(texts, language):
    assert detect_language(texts) == language


def test_an_encoder_that_cannot_tokenize_the_forum_is_rejected(tmp_path, encoder):
    rows = [{"consultation_id": 1, "question": CHINESE_TEXTS[0], "answer": "多喝水"}]
    with pytest.raises(ModelError, match="can't read 100%"):
        medroute.train(
            write_forum(tmp_path, consultations=rows),
            tmp_path / "m",
            verifier=False,
            encoder=encoder,
        )


def test_the_model_depends_on_the_seed_and_not_on_the_test_split(tmp_path, encoder):
    doctors, rows = read_sample_rows()
    rows = [
        {**row, "split": ["train", "train", "valid", "test"][i % 4]} for i, row in enumerate(rows)
    ]
    changed_rows = [
        {**row, "question": "my rash", "doctor_id": "d01"} if row["split"] == "test" else row
        for row in rows
    ]

    def train_and_checksum(name, rows, seed):
        data_directory = write_forum(tmp_path / name, doctors=doctors, consultations=rows)
        medroute.train(
            data_directory, data_directory / "model", verifier=False, encoder=encoder, seed=seed
        )
        return compute_checksums(data_directory / "model")

    baseline = train_and_checksum("baseline", rows, 1)
    assert train_and_checksum("changed", changed_rows, 1) == baseline
    reseeded = train_and_checksum("reseeded", rows, 2)
    assert reseeded["routing/encoder.onnx"] != baseline["routing/encoder.onnx"]


def test_overwrite_is_required_to_replace_a_model_and_never_deletes_other_files(tmp_path, encoder):
    def train_model(**options):
        return medroute.train(
            SAMPLE_DIRECTORY / "pairs.csv",
            tmp_path / "model",
            verifier=False,
            encoder=encoder,
            **options,
        )

    train_model()
    with pytest.raises(ModelError, match="--overwrite"):
        train_model()
    assert train_model(seed=5, overwrite=True).seed == 5
    assert [path.name for path in tmp_path.iterdir()] == ["model"]

    (tmp_path / "model" / "notes.txt").write_text("mine")
    with pytest.raises(ModelError, match="files other than a model"):
        train_model(overwrite=True)


@pytest.mark.parametrize(
    ("has_doctors", "has_answers"), [(True, False), (False, True)], ids=["routing", "similar"]
)
def test_only_the_components_that_have_training_data_are_trained(
    tmp_path, encoder, has_doctors, has_answers
):
    doctors, rows = read_sample_rows()
    if not has_answers:
        rows = [{**row, "answer": "", "turns": []} for row in rows]
    data_directory = write_forum(
        tmp_path / "data", doctors=doctors * has_doctors, consultations=rows
    )
    medroute.train(data_directory, tmp_path / "model", verifier=False, encoder=encoder)
    medroute.build_index(data_directory, tmp_path / "model", home=tmp_path)
    engine = medroute.Engine(tmp_path)
    assert bool(engine.recommend("my rash").doctors) == has_doctors
    assert bool(engine.similar(rows[0]["question"]).matches) == has_answers


def test_a_forum_with_no_profiles_or_departments_trains(tmp_path, encoder):
    doctors, rows = read_sample_rows()
    doctors = [{"doctor_id": doctor["doctor_id"]} for doctor in doctors[:2]]
    data_directory = write_forum(tmp_path / "data", doctors=doctors, consultations=rows)
    medroute.train(data_directory, tmp_path / "model", verifier=False, encoder=encoder)
    medroute.build_index(data_directory, tmp_path / "model", home=tmp_path)
    scores = [doctor.score for doctor in medroute.Engine(tmp_path).recommend("my rash").doctors]
    assert len(scores) == 2
    assert all(0 <= score <= 1 for score in scores)


def test_insufficient_training_data_raises_a_data_error(tmp_path):
    write_forum(tmp_path, consultations=[{"consultation_id": 1, "question": "A cough"}])
    with pytest.raises(DataError, match="too little to train on"):
        medroute.train(tmp_path, tmp_path / "model")


def test_the_paper_preset_tunes_the_encoder_twice_unless_it_is_frozen(tmp_path, encoder):
    def train_and_checksum(name, **options):
        manifest = medroute.train(
            SAMPLE_DIRECTORY,
            tmp_path / name,
            verifier=False,
            preset="paper",
            encoder=encoder,
            **options,
        )
        assert manifest.routing.weights.model_dump(exclude_defaults=True) == {"head": 1}
        return compute_checksums(tmp_path / name)

    tuned, frozen = train_and_checksum("tuned"), train_and_checksum("frozen", freeze_encoder=True)
    assert tuned["routing/encoder.onnx"] != frozen["routing/encoder.onnx"]

    # Without pairs, the matching component uses the pretrained encoder unchanged.
    pairless_directory = write_forum(tmp_path / "no-pairs", consultations=read_sample_rows()[1])
    medroute.train(
        pairless_directory,
        pairless_directory / "model",
        verifier=False,
        preset="paper",
        encoder=encoder,
    )
    pretrained_checksum = compute_checksums(pairless_directory / "model")["matching/encoder.onnx"]
    assert frozen["routing/encoder.onnx"] != pretrained_checksum

    medroute.build_index(SAMPLE_DIRECTORY, tmp_path / "tuned", home=tmp_path)
    assert len(medroute.Engine(tmp_path).recommend("my rash").doctors) == 5

import pytest

from medroute_core.errors import SetupError
from medroute_core.screening.urgent_signs import UrgentSigns


@pytest.mark.parametrize(
    ("question", "urgent"),
    [
        ("I have CHEST PAIN when I walk", True),
        ("There is a tightness in my chest", True),
        ("I keep having suicidal thoughts", True),
        ("I can’t  breathe lying down", True),
        ("这两天胸口很疼", True),
        ("我不想活了", True),
        ("A long story. " * 600 + "Now I want to die.", True),
        ("I have acne on my chest. My knee hurts.", False),
        ("I moved to Manchester and my back hurts", False),
        ("膝盖疼怎么办", False),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_default_signs_match_within_one_sentence(question, urgent):
    assert UrgentSigns.from_file().matches_text(question) == urgent


def test_a_list_saved_on_windows_is_read_as_literal_words(tmp_path):
    path = tmp_path / "signs.txt"
    path.write_bytes("\ufeffSnake ＋ bite | bit  # outdoors\r\n\r\n  # a note\r\n(a.c\r\n".encode())
    signs = UrgentSigns.from_file(path)
    assert signs.matches_text("A snake bit me")
    assert signs.matches_text("(a.c")
    assert not signs.matches_text("(abc and chest pain outdoors")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"fever\nchest +\n", "line 2"),
        (b"# nothing\n", "lists no urgent sign"),
        ("胸痛".encode("gb18030"), "not UTF-8"),
        ("chest pain".encode("utf-16"), "not UTF-8"),
        (b"chest pain, suicide\n", "line 1"),
        (None, "can't read"),
    ],
)
def test_an_unusable_list_is_rejected(tmp_path, content, expected_message):
    if content:
        (tmp_path / "signs.txt").write_bytes(content)
    with pytest.raises(SetupError, match=expected_message):
        UrgentSigns.from_file(tmp_path / "signs.txt")

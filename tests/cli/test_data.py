from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from medroute.public_pairs import MQP, fetch_pairs
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import DataError
from support import MIGRAINE_QUERY, run_cli

PAIRS_CSV = b'1,"A cough, and a fever?",Flu?,1\r\n4,A wart?,A mole?,0\r\n7,"Two\nlines",One,1\r\n'


@pytest.fixture
def url(tmp_path):
    (tmp_path / "mqp.csv").write_bytes(PAIRS_CSV)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mqp.csv"
        server.shutdown()


def test_fetched_pairs_have_splits_and_a_credit_file(url, tmp_path):
    dataset = replace(MQP, url=url, checksum=sha256(PAIRS_CSV).hexdigest())
    output_directory = fetch_pairs(dataset, tmp_path / "out").parent
    pairs = ForumDataset(output_directory).read_pairs()
    assert [(pair.question_1, pair.label, pair.split) for pair in pairs] == [
        ("A cough, and a fever?", True, "test"),
        ("A wart?", False, "valid"),
        ("Two\nlines", True, "train"),
    ]
    assert "Curai" in (output_directory / "CREDIT.txt").read_text()
    with pytest.raises(DataError, match="already exists"):
        fetch_pairs(dataset, output_directory)


@pytest.mark.parametrize(
    ("url_suffix", "expected_message"), [("", "checksum"), (".missing", "404")]
)
def test_a_failed_download_writes_no_file(url, tmp_path, url_suffix, expected_message):
    result = run_cli("data", "fetch", "mqp", "--url", url + url_suffix, "--out", tmp_path / "out")
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_urgent_signs_can_be_printed_edited_and_used(home, tmp_path):
    signs_path = tmp_path / "signs.txt"
    default_signs = run_cli("data", "urgent-signs").stdout
    signs_path.write_text(default_signs + "throbbing headache\n", encoding="utf-8")
    arguments = "similar", MIGRAINE_QUERY, "--home", home
    assert "Urgent" not in run_cli(*arguments).stdout
    assert "Urgent: listed sign" in run_cli(*arguments, "--urgent-signs", signs_path).stdout

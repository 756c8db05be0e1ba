"""Downloads public question pairs and converts them to a table for `train`."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from medroute_core.errors import DataError
from medroute_core.system.atomic_write import is_absent_or_empty, write_directory_atomically

_MAX_DOWNLOAD_BYTES = 10_000_000
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class PublicDataset:
    """A CSV file of author, question, question and label, with no header."""

    url: str
    checksum: str
    credit: str
    split_by_author: Mapping[str, str]
    """The held-out authors and their splits. No author appears in two splits."""


MQP = PublicDataset(
    url=(
        "https://raw.githubusercontent.com/curai/medical-question-pair-dataset/"
        "6c7f7fd7a53cedc6fec105c0c6cb78f2e9a82cd1/mqp.csv"
    ),
    checksum="94ecd609a9ca9350e1cff2438aa55a034762f01c1a68732aaae3e4be7b03cf57",
    credit=(
        "Medical Question Pairs, written and labelled by Curai's doctors:\n"
        "https://github.com/curai/medical-question-pair-dataset\n"
        "The authors state no licence, so check that your use is allowed."
    ),
    split_by_author={"1": "test", "2": "test", "3": "test", "4": "valid"},
)


def fetch_pairs(source: PublicDataset, output_directory: Path, url: str | None = None) -> Path:
    if not is_absent_or_empty(output_directory):
        raise DataError(f"{output_directory}: already exists; choose another --out")
    url = url or source.url
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, ValueError, HTTPException) as error:
        raise DataError(f"can't download {url}: {error}") from None
    if sha256(content).hexdigest() != source.checksum:
        raise DataError(
            f"{url}: the checksum differs from that of the authors' file; nothing was saved"
        )

    with write_directory_atomically(output_directory) as staging_directory:
        (staging_directory / "CREDIT.txt").write_text(f"{source.credit}\n", encoding="utf-8")
        with (staging_directory / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["question_1", "question_2", "label", "split"])
            for author, *pair in csv.reader(io.StringIO(content.decode(), newline="")):
                writer.writerow([*pair, source.split_by_author.get(author, "train")])
    return output_directory / "pairs.csv"

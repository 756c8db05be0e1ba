"""Measure masking: recall on labelled text, and the real texts that it changes.

python benchmarks/masking.py [DATA...] [--labelled FILE] [--half test] [--show]

FILE is Presidio's synthetic set, as a CSV of `text` and `identifiers` (a JSON list of `type` and
`value`). Of FILE and each DATA, half is for development and half for the reported figures.
"""

import argparse
import csv
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

from medroute_core.datasets.forum import ForumDataset
from medroute_core.privacy.masker import Masker
from medroute_core.text.word_lists import read_word_list

type Identifier = tuple[str, str, int, int]
"""A category, a text, and the start and end of the identifier in it."""

_TEST_SENTENCES_PATH = Path(__file__).parents[1] / "pretraining" / "data" / "names_test.txt"
_LABELLED_TYPES = ("PERSON", "STREET_ADDRESS", "PHONE_NUMBER", "EMAIL_ADDRESS")


def get_half(key: str) -> str:
    return "test" if crc32(key.encode()) % 2 else "development"


def iter_written_identifiers() -> Iterator[Identifier]:
    for line in read_word_list(_TEST_SENTENCES_PATH):
        text = re.sub("[{}<>]", "", line)
        language = "Chinese" if re.search("[\u4e00-\u9fff]", line) else "English"
        for name, address in re.findall("{(.+?)}|<(.+?)>", line):
            start = text.index(name or address)
            category = f"Model-written, {language} {'names' if name else 'addresses'}"
            yield category, text, start, start + len(name or address)


def iter_labelled_identifiers(path: Path, half: str) -> Iterator[Identifier]:
    """The set repeats its templates, so the halves are split by template."""
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            text = template = row["text"]
            identifiers = json.loads(row["identifiers"])
            for identifier in identifiers:
                template = template.replace(identifier["value"], "")
            for identifier in identifiers if get_half(template.lower()) == half else ():
                if identifier["type"] in _LABELLED_TYPES:
                    start = text.index(identifier["value"])
                    yield identifier["type"], text, start, start + len(identifier["value"])


def print_recall(identifiers: list[Identifier], *, show_misses: bool) -> None:
    coverages = defaultdict(list)
    for category, text, start, end in identifiers:
        (spans,) = Masker().find_spans([text])
        offsets = [offset for offset in range(start, end) if text[offset].isalnum()]
        masked = [any(span.start <= offset < span.end for span in spans) for offset in offsets]
        coverages[category].append(sum(masked) / len(masked))
        if show_misses and not all(masked):
            print(f"  {text[start:end]!r} in {Masker().mask_text(text)[:150]!r}")
    for category, values in coverages.items():
        entirely = sum(value == 1 for value in values) / len(values)
        partly = sum(0 < value < 1 for value in values) / len(values)
        print(f"{category}: of {len(values)}, {entirely:.1%} masked entirely, {partly:.1%} partly")


def print_changed_texts(directory: Path, half: str, *, show_excerpts: bool) -> None:
    texts = {
        text
        for consultation in ForumDataset(directory).iter_consultations()
        if get_half(consultation.question) == half
        for text in (consultation.question, consultation.full_answer)
        if text
    }
    start_time = time.process_time()
    spans_by_text = {text: Masker().find_spans([text])[0] for text in sorted(texts)}
    milliseconds = 1000 * (time.process_time() - start_time) / len(texts)
    changed_count = sum(map(bool, spans_by_text.values()))
    print(
        f"{directory.name}: {changed_count} of {len(texts)} texts changed "
        f"({changed_count / len(texts):.2%}), {milliseconds:.2f} ms each"
    )
    for text, spans in spans_by_text.items() if show_excerpts else ():
        for start, end, kind in spans[:1]:
            before, after = text[max(0, start - 25) : start], text[end : end + 20]
            print(f"  {kind}: {f'{before}«{text[start:end]}»{after}'!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="*")
    parser.add_argument("--labelled", type=Path)
    parser.add_argument("--half", choices=["development", "test"], default="test")
    parser.add_argument("--show", action="store_true", help="print the missed and changed texts")
    args = parser.parse_args()
    identifiers = list(iter_written_identifiers()) if args.half == "test" else []
    if args.labelled:
        identifiers += iter_labelled_identifiers(args.labelled, args.half)
    print_recall(identifiers, show_misses=args.show)
    for directory in args.data:
        print_changed_texts(directory, args.half, show_excerpts=args.show)


if __name__ == "__main__":
    main()

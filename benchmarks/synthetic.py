"""A synthetic forum of any size, generated from real questions and answers."""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from medroute_core.datasets.forum import ForumDataset

PAPER_DOCTOR_COUNT = 359
PAPER_CONSULTATION_COUNT = 120_000
_DEPARTMENT_COUNT = 14
_FIRST_ASKED_AT = datetime(2020, 1, 1, tzinfo=UTC)


class SyntheticForum:
    """Prefixes real questions with a random age and duration, so that their texts differ.

    All variants of one real question are assigned to the same 3 doctors.
    """

    def __init__(
        self, export_paths: Sequence[Path], doctor_count: int, turn_count: int = 0
    ) -> None:
        answer_by_question = {
            consultation.question: consultation.answer
            for path in export_paths
            for consultation in ForumDataset(path).iter_consultations()
            if consultation.answer
        }
        self._source_rows = list(answer_by_question.items())
        self._doctor_count, self._turn_count = doctor_count, turn_count

    def iter_doctors(self) -> Iterator[dict]:
        for index in range(self._doctor_count):
            questions = (question for question, _ in self._source_rows[index :: self._doctor_count])
            yield {
                "doctor_id": f"d{index}",
                "department": f"Department {index % _DEPARTMENT_COUNT}",
                "profile": " ".join(islice(questions, 4)),
            }

    def make_consultation(self, index: int, revision: int = 0) -> dict:
        """Return row `index`, deterministically. Each `revision` has other text and the same id."""
        rng = random.Random(f"{index} {revision}")
        source_index = rng.randrange(len(self._source_rows))
        question, answer = self._source_rows[source_index]
        roles = [("doctor", "patient")[turn_index % 2] for turn_index in range(self._turn_count)]
        return {
            "consultation_id": f"c{index}",
            "question": f"I am {rng.randint(16, 90)}, {rng.randint(2, 60)} days now. {question}",
            "answer": answer,
            "turns": [
                {"role": role, "text": rng.choice(self._source_rows)[1][:200]} for role in roles
            ],
            "doctor_id": f"d{(source_index + rng.randrange(3)) % self._doctor_count}",
            "asked_at": (_FIRST_ASKED_AT + timedelta(minutes=2 * index)).isoformat(),
        }

    def write_export(self, output_directory: Path, consultations: Iterable[dict]) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, rows in {"doctors": self.iter_doctors(), "consultations": consultations}.items():
            with (output_directory / f"{name}.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(f"{json.dumps(row)}\n" for row in rows)

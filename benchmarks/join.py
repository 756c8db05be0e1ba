"""Measure the time and peak memory of joining a synthetic table of posts.

Usage: python benchmarks/join.py POST_COUNT
"""

import csv
import html
import resource
import sys
import tempfile
import time
from pathlib import Path

from medroute.commands.demo import SAMPLE_DIRECTORY
from medroute_core.datasets.forum import ForumDataset

AUTHORS = ("asker", "doctor", "member", "asker")


def write_export(directory: Path, post_count: int) -> None:
    """Interleave the threads, so that no thread is complete before the file's last quarter."""
    sample = list(ForumDataset(SAMPLE_DIRECTORY).iter_consultations())
    (directory / "doctors.csv").write_bytes((SAMPLE_DIRECTORY / "doctors.csv").read_bytes())
    (directory / "columns.toml").write_text('[posts]\nfile = "posts.csv"')
    with (directory / "posts.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["post_id", "thread_id", "author_id", "posted_at", "body", "deleted_at"])
        for post_id in range(post_count):
            position, thread_id = divmod(post_id, post_count // len(AUTHORS))
            row, author = sample[thread_id % len(sample)], AUTHORS[position % len(AUTHORS)]
            body = f"<p>{html.escape(row.question)}</p><p>{html.escape(row.answer) * 2}</p>"
            author_id = row.doctor_id if author == "doctor" else f"{author}{thread_id}"
            deleted_at = "2026-06-01" if post_id % 49 == 0 else ""
            writer.writerow([post_id, thread_id, author_id, 1.7e9 + post_id, body, deleted_at])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        write_export(Path(directory), int(sys.argv[1]))
        file_megabytes = (Path(directory) / "posts.csv").stat().st_size / 1e6
        start_time = time.process_time()
        consultation_count = sum(1 for _ in ForumDataset(Path(directory)).iter_consultations())
        print(
            f"{file_megabytes:.0f} MB of posts, {consultation_count} consultations, "
            f"{time.process_time() - start_time:.0f} CPU seconds, "
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
        )

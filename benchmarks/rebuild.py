"""Time a full build, then an incremental build with 1% of the consultations new or changed.

python benchmarks/rebuild.py DATA... --model MODEL --work DIRECTORY

A synthetic forum of the doctor paper's size is generated from the questions and answers of DATA.
The export is left in DIRECTORY/export, and its snapshots in DIRECTORY/home.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from synthetic import PAPER_CONSULTATION_COUNT, PAPER_DOCTOR_COUNT, SyntheticForum


def time_build(export_directory: Path, model_directory: Path, home: Path) -> float:
    started_at = time.perf_counter()
    arguments = ["index", "build", export_directory, "--model", model_directory, "--home", home]
    process = subprocess.Popen([sys.executable, "-m", "medroute", *arguments])
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        raise SystemExit(f"index build exited with code {os.waitstatus_to_exitcode(wait_status)}")
    seconds = time.perf_counter() - started_at
    print(f"{seconds:.0f} s, peak memory {usage.ru_maxrss / 2**20:.1f} GB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="a directory to create")
    parser.add_argument("--consultations", type=int, default=PAPER_CONSULTATION_COUNT)
    args = parser.parse_args()
    args.work.mkdir(parents=True)
    forum, row_count = SyntheticForum(args.data, PAPER_DOCTOR_COUNT), args.consultations
    export_directory, home = args.work / "export", args.work / "home"

    forum.write_export(export_directory, map(forum.make_consultation, range(row_count)))
    full_seconds = time_build(export_directory, args.model, home)
    # 0.5% of the rows are rewritten, and 0.5% are added.
    updated_rows = (
        forum.make_consultation(index, revision=int(index % 200 == 0))
        for index in range(row_count + row_count // 200)
    )
    forum.write_export(export_directory, updated_rows)
    incremental_seconds = time_build(export_directory, args.model, home)
    print(f"Incremental build: {incremental_seconds / full_seconds:.1%} of the full build's time")


if __name__ == "__main__":
    main()

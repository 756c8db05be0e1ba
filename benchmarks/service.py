"""Send a forum's test questions to a running service, sequentially on one connection.

medroute index build DATA --model MODEL --splits train,valid && medroute serve &
python benchmarks/service.py DATA [--url URL] [--off-topic TABLE]
"""

import argparse
import csv
import json
import time
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from statistics import mean, median
from urllib.parse import urlsplit

from medroute_core.datasets.forum import ForumDataset
from medroute_training.data.evaluation_set import EvaluationSet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--off-topic", type=Path, help="a CSV file; its first column is sent")
    args = parser.parse_args()
    connection = HTTPConnection(urlsplit(args.url).netloc)

    def post_json(route: str, **body: object) -> tuple[dict, float]:
        """Return the response body and the latency in seconds."""
        started_at = time.perf_counter()
        connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        content, seconds = response.read(), time.perf_counter() - started_at
        if response.status != 200:
            raise SystemExit(f"POST {route} returned {response.status}: {content.decode()}")
        return json.loads(content), seconds

    test_set = EvaluationSet.from_dataset(ForumDataset(args.data), ["train", "valid"], "test")
    print(f"{len(test_set.questions)} test questions")
    for route in ("/recommend", "/similar-questions"):
        latencies = [post_json(route, query=question.text)[1] for question in test_set.questions]
        print(f"{route}: p50 {1000 * median(latencies):.1f} ms")

    reciprocal_ranks = []
    for question in test_set.questions:
        relevant_ids = {test_set.histories[row].doctor.doctor_id for row in question.doctors}
        doctors = post_json("/recommend", query=question.text, top_k=100)[0]["doctors"]
        is_relevant = [doctor["doctor_id"] in relevant_ids for doctor in doctors]
        reciprocal_ranks.append(1 / (is_relevant.index(True) + 1) if any(is_relevant) else 0)
    print(f"MRR@100: {mean(reciprocal_ranks):.4f}")

    if args.off_topic:
        with args.off_topic.open(encoding="utf-8", newline="") as file:
            texts = [row[0] for row in islice(csv.reader(file), 1, 1001)]
        triage_count = sum(post_json("/recommend", query=text)[0]["needs_triage"] for text in texts)
        print(f"Off-topic texts with needs_triage: {triage_count} of {len(texts)}")


if __name__ == "__main__":
    main()

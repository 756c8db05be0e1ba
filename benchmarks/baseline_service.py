"""Baseline for both query routes: FastAPI, sentence-transformers, FAISS and an MLP.

It is for timing only. Its vectors and MLP weights are random, and it has no evidence, lexical
signals, cautions, API keys or metrics.
"""

import os

import faiss
import numpy as np
import torch
from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer

encoder = SentenceTransformer(os.environ["ENCODER"], device="cpu")
dimension = len(encoder.encode("Any text"))
head = torch.nn.Sequential(
    torch.nn.Linear(2 * dimension, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)
)
app = FastAPI()


def build_random_index(row_count: int) -> faiss.IndexFlatIP:
    index = faiss.IndexFlatIP(dimension)
    index.add(np.random.default_rng(0).standard_normal((row_count, dimension), dtype=np.float32))
    return index


doctor_index = build_random_index(int(os.environ["DOCTOR_COUNT"]))
question_index = build_random_index(int(os.environ["QUESTION_COUNT"]))


class QueryRequest(BaseModel):
    query: str
    top_k: int = 5


@app.post("/recommend")
def recommend_doctors(request: QueryRequest) -> dict:
    vector = encoder.encode([request.query], normalize_embeddings=True)
    rows = doctor_index.search(vector, 100)[1][0]
    pairs = np.hstack([vector.repeat(len(rows), 0), doctor_index.reconstruct_batch(rows)])
    with torch.inference_mode():
        top_scores = head(torch.from_numpy(pairs))[:, 0].sigmoid().topk(request.top_k)
    ranking = zip(rows[top_scores.indices].tolist(), top_scores.values.tolist(), strict=True)
    return {"doctors": [{"doctor_id": str(row), "score": score} for row, score in ranking]}


@app.post("/similar-questions")
def find_similar_questions(request: QueryRequest) -> dict:
    vector = encoder.encode([request.query], normalize_embeddings=True)
    scores, rows = question_index.search(vector, 10)
    matches = zip(rows[0, : request.top_k].tolist(), scores[0].tolist(), strict=False)
    return {"matches": [{"consultation_id": str(row), "score": score} for row, score in matches]}

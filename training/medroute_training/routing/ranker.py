"""A pooling layer and a head, trained together and exported as separate graphs."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from medroute_core.schemas.model_manifest import ATTENTION_FILE, HEAD_FILE
from medroute_training.export.onnx_export import export_graph
from medroute_training.routing.attention import Pooling
from medroute_training.routing.heads import Head


class Ranker(nn.Module):
    def __init__(self, pooling: Pooling, head: Head) -> None:
        super().__init__()
        self.pooling = pooling
        self.head = head

    def forward(self, profiles: Tensor, dialogues: Tensor, present: Tensor) -> Tensor:
        """Return the doctor embeddings, projected for the head."""
        return self.head.project_doctors(self.pooling(profiles, dialogues, present))

    def export_onnx(self, output_directory: Path, dimension: int) -> None:
        def sample_vectors(*shape: int) -> Tensor:
            return normalize(torch.randn(*shape, dimension), dim=-1)

        def make_pooling_inputs(doctor_count: int, slot_count: int) -> dict[str, Tensor]:
            present = torch.arange(slot_count) < torch.arange(doctor_count)[:, None]
            dialogues = sample_vectors(doctor_count, slot_count)
            profiles = sample_vectors(doctor_count)
            return {"profiles": profiles, "dialogues": dialogues, "present": present}

        def make_head_inputs(question_count: int, candidate_count: int) -> dict[str, Tensor]:
            return {
                "questions": sample_vectors(question_count),
                "doctors": sample_vectors(question_count, candidate_count),
            }

        slot_axes = ["doctors", "slots"]
        export_graph(
            self,
            output_directory / ATTENTION_FILE,
            dynamic_axes={"profiles": ["doctors"], "dialogues": slot_axes, "present": slot_axes},
            trace_inputs=make_pooling_inputs(2, 3),
            parity_inputs=make_pooling_inputs(5, 7),
        )
        export_graph(
            self.head,
            output_directory / HEAD_FILE,
            dynamic_axes={"questions": ["questions"], "doctors": ["questions", "candidates"]},
            trace_inputs=make_head_inputs(2, 3),
            parity_inputs=make_head_inputs(1, 7),
        )

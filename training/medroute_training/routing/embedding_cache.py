"""The vectors of a forum's texts, as tensors for training a ranker."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from medroute_core.routing.roster_building import VectorsByText
from medroute_core.text.normalization import hash_question
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.distributed import get_training_device
from medroute_training.encoder.torch_encoder import TorchEncoder

_REENCODED_DOCTORS_PER_STEP = 2
_REENCODED_DIALOGUES_PER_DOCTOR = 3


class EmbeddingCache:
    def __init__(self, dataset: RoutingDataset, vectors: VectorsByText) -> None:
        self.dataset = dataset
        self.device = get_training_device()
        # Dialogue 0 is padding, and has the question index -1.
        self._dialogue_texts = ["", *chain(*dataset.dialogues)]
        dialogue_counts = torch.tensor([len(texts) for texts in dataset.dialogues])
        index_rows = torch.arange(1, len(self._dialogue_texts)).split(dialogue_counts.tolist())
        self._dialogue_indices = pad_sequence(list(index_rows), batch_first=True).to(self.device)
        index_by_hash = {
            hash_question(question.text): index for index, question in enumerate(dataset.train)
        }
        question_indices = [
            index_by_hash[hash_question(entry.question)]
            for history in dataset.recent_histories
            for entry in history.consultations
        ]
        self._question_by_dialogue = torch.tensor([-1, *question_indices], device=self.device)
        self.owners = torch.arange(len(dialogue_counts)).repeat_interleave(dialogue_counts)
        self.update_vectors(vectors)

    def update_vectors(self, vectors: VectorsByText) -> None:
        def stack_vectors(texts: Iterable[str]) -> Tensor:
            return torch.from_numpy(np.stack([vectors[text] for text in texts])).to(self.device)

        self.profiles = stack_vectors(self.dataset.profiles)
        self.dialogues = stack_vectors(self._dialogue_texts)
        self.train = stack_vectors(question.text for question in self.dataset.train)
        self.valid = stack_vectors(question.text for question in self.dataset.valid)

    def get_doctor_inputs(
        self,
        doctor_rows: Tensor,
        masked_questions: Tensor | None = None,
        encoder: TorchEncoder | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the ranker inputs `profiles`, `dialogues` and `present` for `doctor_rows`.

        The dialogues of `masked_questions`, which are indices of training questions, are masked.
        With an `encoder`, a sample of the texts is re-encoded, so that it receives gradients.
        """
        dialogue_indices = self._dialogue_indices[doctor_rows]
        present = dialogue_indices > 0
        if masked_questions is not None:
            present &= ~torch.isin(self._question_by_dialogue[dialogue_indices], masked_questions)
        profiles, dialogues = self.profiles[doctor_rows], self.dialogues[dialogue_indices]
        if encoder is not None:
            for row in torch.randperm(len(doctor_rows))[:_REENCODED_DOCTORS_PER_STEP].tolist():
                if profile := self.dataset.profiles[int(doctor_rows[row])]:
                    profiles[row] = encoder.embed_texts([profile])[0]
                slots = present[row].nonzero()[:, 0]
                sampled_slots = slots[torch.randperm(len(slots))[:_REENCODED_DIALOGUES_PER_DOCTOR]]
                sampled_indices = dialogue_indices[row, sampled_slots].tolist()
                if texts := [self._dialogue_texts[index] for index in sampled_indices]:
                    dialogues[row, sampled_slots] = encoder.embed_texts(texts)
        return profiles, dialogues, present

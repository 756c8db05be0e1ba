"""Train a ranker on sampled negatives, with early stopping on the validation loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from medroute_core.routing.signals import CANDIDATE_COUNT
from medroute_core.system.progress import track_progress
from medroute_training.data.evaluation_set import RoutedQuestion, build_relevance_mask
from medroute_training.encoder.distributed import average_gradients
from medroute_training.encoder.early_stopping import EarlyStopping
from medroute_training.encoder.optimizer import EncoderOptimizer
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.routing.attention import Pooling
from medroute_training.routing.embedding_cache import EmbeddingCache
from medroute_training.routing.ranker import Ranker

POSITIVE_WEIGHT = 5.0
_ENCODER_LEARNING_RATE = 2e-5
_SAMPLING_CHUNK_SIZE = 1024


def compute_weighted_bce(logits: Tensor) -> Tensor:
    """Compute equation 6 of the paper. Column 0 of `logits` is the positive doctor."""
    labels = torch.zeros_like(logits)
    labels[:, 0] = 1
    weight = logits.new_tensor(POSITIVE_WEIGHT)
    return binary_cross_entropy_with_logits(logits, labels, pos_weight=weight)


def compute_softmax_loss(logits: Tensor) -> Tensor:
    return -logits.log_softmax(dim=1)[:, 0].mean()


@dataclass(frozen=True)
class TrainingConfig:
    compute_loss: Callable[[Tensor], Tensor]
    negative_count: int
    use_hard_negatives: bool
    """Sample negatives from the retrieval candidates instead of from all doctors."""
    questions_per_step: int
    learning_rate: float
    max_epochs: int
    max_epochs_without_improvement: int


# The paper's batch of 256 question-doctor pairs is 23 questions with 11 doctors each.
PAPER_CONFIG = TrainingConfig(
    compute_loss=compute_weighted_bce,
    negative_count=10,
    use_hard_negatives=False,
    questions_per_step=23,
    learning_rate=0.008,
    max_epochs=50,
    max_epochs_without_improvement=3,
)
DEFAULT_CONFIG = TrainingConfig(
    compute_loss=compute_softmax_loss,
    negative_count=31,
    use_hard_negatives=True,
    questions_per_step=128,
    learning_rate=1e-4,
    max_epochs=10,
    max_epochs_without_improvement=1,
)


def train_ranker(
    ranker: Ranker,
    cache: EmbeddingCache,
    config: TrainingConfig,
    encoder: TorchEncoder | None = None,
    description: str = "Training the head",
) -> None:
    """Train `ranker`, and `encoder` if given. Both end with the weights of the best epoch."""
    dataset = cache.dataset
    ranker.to(cache.device)
    optimizer = torch.optim.Adam(ranker.parameters(), config.learning_rate, fused=True)
    encoder_optimizer = EncoderOptimizer(encoder, _ENCODER_LEARNING_RATE) if encoder else None
    trained_modules = nn.ModuleList([ranker, encoder.network] if encoder else [ranker])
    early_stopping = EarlyStopping(trained_modules, config.max_epochs_without_improvement)
    valid_indices, valid_doctor_rows = _sample_examples(dataset.valid, cache.valid, cache, config)

    for epoch in range(1, config.max_epochs + 1):
        ranker.train()
        train_indices, doctor_rows = _sample_examples(dataset.train, cache.train, cache, config)
        # A step masks its questions' dialogues, so a batch must be a small fraction of the forum.
        batch_size = min(config.questions_per_step, max(1, len(train_indices) // 16))
        batches = torch.randperm(len(train_indices)).split(batch_size)
        for batch in track_progress(batches, f"{description}, epoch {epoch}"):
            question_indices = train_indices[batch]
            texts = [dataset.train[index].text for index in question_indices.tolist()]
            questions = encoder.embed_texts(texts) if encoder else cache.train[question_indices]
            unique_rows, inverse_indices = doctor_rows[batch].unique(return_inverse=True)
            embeddings = ranker(*cache.get_doctor_inputs(unique_rows, question_indices, encoder))
            loss = config.compute_loss(ranker.head(questions, embeddings[inverse_indices]))
            if encoder_optimizer:
                encoder_optimizer.update_weights(loss)
            else:
                loss.backward()
            # Without averaging, rounding errors would make the processes' weights diverge.
            average_gradients(ranker.parameters())
            optimizer.step()
            optimizer.zero_grad()

        if encoder:
            cache.update_vectors(dataset.encode_texts(encoder))
        valid_logits = score_doctors(ranker, cache, cache.valid[valid_indices], valid_doctor_rows)
        if early_stopping.should_stop(float(config.compute_loss(valid_logits))):
            break
    early_stopping.restore_best_weights()


@torch.no_grad()
def score_doctors(
    ranker: Ranker, cache: EmbeddingCache, question_vectors: Tensor, doctor_rows: Tensor
) -> Tensor:
    """Return the logits of each of `question_vectors` for its row of `doctor_rows`."""
    embeddings = _embed_all_doctors(ranker.eval(), cache)
    chunks = zip(question_vectors.split(32), doctor_rows.split(32), strict=True)
    return torch.cat([ranker.head(questions, embeddings[rows]) for questions, rows in chunks])


def _embed_all_doctors(pooling: nn.Module, cache: EmbeddingCache) -> Tensor:
    rows = torch.arange(len(cache.profiles), device=cache.device)
    return torch.cat([pooling(*cache.get_doctor_inputs(chunk)) for chunk in rows.split(256)])


def _sample_examples(
    questions: Sequence[RoutedQuestion],
    question_vectors: Tensor,
    cache: EmbeddingCache,
    config: TrainingConfig,
) -> tuple[Tensor, Tensor]:
    """Return, for each answer, the question index and the doctor rows: positive, then negatives."""
    centroids = normalize(_embed_all_doctors(Pooling("both"), cache))
    # A doctor with no history is never a positive, so as a negative would only be penalized.
    has_history = torch.tensor(list(map(bool, cache.dataset.dialogues)), device=cache.device)
    question_indices, doctor_rows = [], []
    for start in range(0, len(questions), _SAMPLING_CHUNK_SIZE):
        chunk = slice(start, start + _SAMPLING_CHUNK_SIZE)
        relevance_mask = build_relevance_mask(questions[chunk], len(centroids))
        positive_mask = torch.from_numpy(relevance_mask).to(cache.device)
        chunk_indices, positives = positive_mask.nonzero(as_tuple=True)
        negative_mask = ~positive_mask & has_history
        if config.use_hard_negatives and len(centroids) > CANDIDATE_COUNT:
            cosines = question_vectors[chunk] @ centroids.T
            negative_mask &= cosines >= cosines.topk(CANDIDATE_COUNT).values[:, -1:]
        sampling_weights = negative_mask[chunk_indices] + 1e-20
        negatives = sampling_weights.multinomial(config.negative_count, replacement=True)
        question_indices.append(start + chunk_indices)
        doctor_rows.append(torch.cat([positives[:, None], negatives], dim=1))
    return torch.cat(question_indices), torch.cat(doctor_rows)

"""Evaluates held-out pairs by querying an archive, through the code that serves."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from medroute_core.inference.vector_index import VectorIndex
from medroute_core.matching.model import MatchingModel
from medroute_core.matching.similarity import predict_probabilities
from medroute_core.matching.verdicts import NEIGHBOUR_COUNT
from medroute_core.privacy.masker import Masker
from medroute_core.schemas.api import Match, SimilarRequest
from medroute_core.schemas.records import Consultation, Pair
from medroute_core.screening.screener import Screener
from medroute_core.system.arrays import BoolArray
from medroute_core.system.parallel import map_in_parallel
from medroute_core.system.progress import track_progress
from medroute_index.building.archive_writer import ArchiveWriter
from medroute_index.query.matcher import Matcher
from medroute_index.query.retrieval import Retriever
from medroute_index.snapshots.archive import Archive
from medroute_training.evaluation.metrics import estimate_mean
from medroute_training.evaluation.results import Estimate, PairResults, WrongPair
from medroute_training.matching.duplicate_groups import DuplicateGroups, is_rewording

# The paper's definition of a consistent error: wrong in 4 of 5 models.
_CONSISTENT_ERROR_FRACTION = 0.8
_GENERAL_ANSWER = "This is common, and it usually improves within a few weeks."


def evaluate_pairs(
    pairs: Sequence[Pair],
    groups: DuplicateGroups,
    model: MatchingModel,
    screener: Screener,
    other_seeds: Sequence[MatchingModel],
) -> PairResults:
    labels = np.array([pair.label for pair in pairs])
    errors = np.array([find_misclassified_pairs(each, pairs) for each in (model, *other_seeds)])
    verdicts, top_hits, false_duplicates = [], [], []
    with _build_archive(groups.archive, model, screener) as (matcher, archive):

        def query_archive(pair: Pair) -> tuple[list[Match], list[Match] | None]:
            """Return the matches, and for a rewording also those without its duplicates."""
            query = pair.question_2
            request = SimilarRequest.model_construct(query=query, top_k=NEIGHBOUR_COUNT)
            (masked_query,) = Masker().mask_texts([query])
            cautions = screener.screen_query(masked_query.text).cautions

            def find_matches(mask: BoolArray) -> list[Match]:
                retriever = Retriever(archive.with_searchable_mask(mask))
                return matcher.find_matches(request, masked_query, cautions, retriever).matches

            mask = ~groups.get_self_mask(query) | groups.get_self_mask(pair.question_1)
            others = find_matches(~groups.get_group_mask(query)) if is_rewording(pair) else None
            return find_matches(mask), others

        outcomes = track_progress(map_in_parallel(query_archive, pairs), "Querying", len(pairs))
        for pair, (matches, other_matches) in zip(pairs, outcomes, strict=True):
            verdict_by_index = {int(match.consultation_id): match.verdict for match in matches}
            verdicts.append(verdict_by_index.get(groups.get_index(pair.question_1)))
            if other_matches is not None:
                group_mask = groups.get_group_mask(pair.question_2)
                top_hits.append(any(group_mask[int(top.consultation_id)] for top in matches[:1]))
                false_duplicates.append(any(match.duplicate for match in other_matches))

    is_duplicate = np.array([verdict == "duplicate" for verdict in verdicts])
    is_likely = np.array([verdict in ("duplicate", "likely") for verdict in verdicts])
    results = PairResults(
        pairs=len(pairs),
        archive=len(groups.archive),
        accuracy=estimate_mean((~errors[0]).astype(float)),
        precision=_estimate_rate(labels[is_duplicate]),
        recall=_estimate_rate(is_duplicate[labels]),
        likely_precision=_estimate_rate(labels[is_likely]),
        likely_recall=_estimate_rate(is_likely[labels]),
        recall_at_1=_estimate_rate(np.array(top_hits)),
        false_duplicates=_estimate_rate(np.array(false_duplicates)),
    )
    if other_seeds:
        results.consistently_wrong = [
            WrongPair(**pair.model_dump(exclude={"split"}), models=error_count)
            for pair, error_count in zip(pairs, errors.sum(axis=0).tolist(), strict=True)
            if error_count >= _CONSISTENT_ERROR_FRACTION * len(errors)
        ]
    return results


def find_misclassified_pairs(model: MatchingModel, pairs: Sequence[Pair]) -> BoolArray:
    features = model.compute_features(model.prepare_pairs(pairs))
    predictions = predict_probabilities(features, model.spec.pair_scorer) > 0.5
    return np.not_equal(predictions, [pair.label for pair in pairs])


@contextmanager
def _build_archive(
    questions: Sequence[str], model: MatchingModel, screener: Screener
) -> Generator[tuple[Matcher, Archive]]:
    """Each consultation's id is the index of its question."""
    with (
        TemporaryDirectory() as directory,
        ArchiveWriter(Path(directory), Masker().mask_texts) as writer,
    ):
        for index, question in enumerate(questions):
            writer.add_consultation(
                Consultation(consultation_id=str(index), question=question, answer=_GENERAL_ANSWER)
            )
        writer.write_catalogue()
        writer.write_texts()
        vectors = model.encode_texts(writer.questions, "Encoding the archive")
        matcher = Matcher(model, VectorIndex.from_vectors(vectors), screener)
        yield matcher, Archive(Path(directory), len(writer.questions))


def _estimate_rate(outcomes: BoolArray) -> Estimate | None:
    return estimate_mean(outcomes.astype(float)) if len(outcomes) else None

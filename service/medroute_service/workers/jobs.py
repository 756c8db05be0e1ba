"""Queries as picklable jobs, which can be sent to a worker process."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from medroute_core.schemas.api import RecommendRequest, SimilarRequest
from medroute_core.system.parallel import limit_to_one_thread
from medroute_core.system.timing import collect_stage_timings
from medroute_index.cases.intake import Assessment, assess_question
from medroute_index.cases.schemas import NewCase
from medroute_index.query.context import QueryContext

type Job[Value] = Callable[[QueryContext], JobOutput[Value]]


class JobOutput[Value](NamedTuple):
    value: Value
    decisions: tuple[tuple[str, str], ...] = ()
    """The name and the value of each decision, for the metrics."""


class JobResult[Value](NamedTuple):
    output: JobOutput[Value]
    stage_seconds: dict[str, float]


def execute_job[Value](
    job: Job[Value], context: QueryContext, *, use_all_cpus: bool = False
) -> JobResult[Value]:
    thread_limit = nullcontext() if use_all_cpus else limit_to_one_thread()
    with thread_limit, collect_stage_timings() as stage_seconds:
        return JobResult(job(context), stage_seconds)


def recommend_doctors(request: RecommendRequest, context: QueryContext) -> JobOutput[str]:
    result = context.recommend_doctors(request)
    decisions = _list_flags(urgent=result.urgent, triage=result.needs_triage)
    return JobOutput(result.model_dump_json(), decisions)


def find_similar(
    request: SimilarRequest, context: QueryContext, *, include_text: bool
) -> JobOutput[str]:
    result = context.find_similar(request)
    response_json = (result if include_text else result.redact_text()).model_dump_json()
    if request.mode == "suggest":  # One question gives a request for each keystroke.
        return JobOutput(response_json)
    verdict = result.matches[0].verdict if result.matches else "none"
    return JobOutput(response_json, (("verdict", verdict), *_list_flags(urgent=result.urgent)))


def assess_case(new_case: NewCase, context: QueryContext) -> JobOutput[Assessment]:
    case = (assessment := assess_question(new_case, context)).case
    flags = _list_flags(urgent=case.urgent_reason is not None, triage=case.needs_triage)
    return JobOutput(assessment, (("verdict", case.verdict or "none"), *flags))


def check_liveness(_: QueryContext) -> JobOutput[None]:
    return JobOutput(None)


def _list_flags(**flags: bool) -> tuple[tuple[str, str], ...]:
    return tuple((name, "true" if value else "false") for name, value in flags.items())

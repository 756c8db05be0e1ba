"""Routes that add, read, retire and erase consultations."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from medroute_core.schemas.records import RequestId
from medroute_core.text.normalization import normalize_text
from medroute_index.operations import live_consultations
from medroute_index.operations.erase import Erased, record_erasure
from medroute_index.operations.retirement import set_retired
from medroute_index.query.context import QueryContext
from medroute_index.snapshots.archive import ArchivedConsultation
from medroute_index.store.erasures import add_id_aliases
from medroute_index.store.tables import RETIREMENTS
from medroute_service.middleware.authentication import require_role
from medroute_service.problems import describe_error_responses
from medroute_service.replica import Replica

_CONSULTATION_PATH = "/consultations/{consultation_id:path}"
_MAX_OTHER_ANSWERS = 50


class ErasureOptions(BaseModel):
    # A misspelled option must fail, and not erase less than intended.
    model_config = ConfigDict(extra="forbid")

    every_copy: bool = Field(default=False, description="Also erase every copy of its question.")


class Standing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    retired: bool = Field(
        strict=True, description="The answer is outdated, and is excluded from matches."
    )


class Consultation(ArchivedConsultation):
    retired: bool
    other_answers: list[ArchivedConsultation] = Field(
        default=[], description="Up to 50 other answers to the same question."
    )


class Stored(BaseModel):
    consultation_id: str


class RetiredOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    search: str = Field(default="", max_length=200, description="In the id, question or answer.")
    offset: int = Field(default=0, ge=0)
    limit: int | None = Field(default=None, ge=1, description="By default, all.")


class Retired(BaseModel):
    consultation_ids: list[str] = Field(description="The most recently retired first.")
    total: int = Field(description="The number on all pages.")


def _read_consultation(context: QueryContext, consultation_id: str) -> Consultation:
    return Consultation(
        **dict(context.get_consultation(consultation_id)),
        retired=consultation_id in add_id_aliases(context.state[RETIREMENTS]),
        other_answers=context.list_other_answers(consultation_id, _MAX_OTHER_ANSWERS),
    )


def _list_retired(context: QueryContext, options: RetiredOptions) -> Retired:
    retirements, search = add_id_aliases(context.state[RETIREMENTS]), normalize_text(options.search)
    keys = sorted(retirements, key=lambda key: retirements[key].retired_at, reverse=True)
    ids = [
        record.consultation_id
        for record in filter(None, map(context.find_consultation, keys))
        if search in normalize_text(f"{record.consultation_id} {record.question} {record.answer}")
    ]
    return Retired(consultation_ids=ids[options.offset :][: options.limit], total=len(ids))


def create_consultation_router(replica: Replica) -> APIRouter:
    router = APIRouter(tags=["consultations"], responses=describe_error_responses(401, 403, 422))

    @router.get(
        _CONSULTATION_PATH,
        dependencies=require_role("staff"),
        responses=describe_error_responses(404),
    )
    def get_consultation(consultation_id: RequestId) -> Consultation:
        """A consultation's question, answer and dialogue."""
        with replica.acquire_context() as context:
            return _read_consultation(context, consultation_id)

    @router.patch(
        _CONSULTATION_PATH,
        dependencies=require_role("staff"),
        responses=describe_error_responses(400, 404, 413, 503),
    )
    def patch_consultation(consultation_id: RequestId, body: Standing) -> Consultation:
        """Retire an outdated answer, or reinstate it."""
        with replica.acquire_context() as context:
            context.get_consultation(consultation_id)  # Raises NotFoundError for an unknown id.
        set_retired(replica.state_cache, consultation_id, retired=body.retired)
        replica.refresh_context()
        with replica.acquire_context() as context:
            return _read_consultation(context, consultation_id)

    @router.get("/retired", dependencies=require_role("staff"))
    def list_retired(options: Annotated[RetiredOptions, Query()]) -> Retired:
        """The consultations of the index whose answers are retired."""
        with replica.acquire_context() as context:
            return _list_retired(context, options)

    @router.put(
        _CONSULTATION_PATH,
        dependencies=require_role("backend"),
        responses={201: {"model": Stored}, **describe_error_responses(400, 409, 413, 503)},
    )
    def put_consultation(
        consultation_id: RequestId, body: live_consultations.NewConsultation, response: Response
    ) -> Stored:
        """Add or replace an answered consultation, until an export contains its id."""
        with replica.acquire_context() as context:
            is_new = live_consultations.put_consultation(
                replica.state_cache, context, consultation_id, body
            )
        replica.refresh_context()
        response.status_code = 201 if is_new else 200
        return Stored(consultation_id=consultation_id)

    @router.delete(
        _CONSULTATION_PATH,
        dependencies=require_role("admin"),
        responses=describe_error_responses(503),
    )
    def erase_consultation(
        consultation_id: RequestId, options: Annotated[ErasureOptions, Query()]
    ) -> Erased:
        """Erase a consultation permanently, even if later exports contain it."""
        erased = record_erasure(replica.workspace, consultation_id, every_copy=options.every_copy)
        replica.refresh_context()
        return erased

    return router

"""Request and response models, shared by the HTTP API, the CLI and the Python API."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from medroute_core.errors import QueryError, get_validation_message
from medroute_core.schemas.records import NOT_BLANK, NOT_BLANK_SCHEMA, RequestId
from medroute_core.text.markup import to_plain_text
from medroute_core.text.markup.media import replace_data_uris

MAX_QUERY_CHARACTERS = 10_000
MAX_TOP_K = 100
MAX_EXCLUDED = 1000

_MAX_REPORTED_ERRORS = 5
_EXAMPLE_QUERY = "I get a pounding headache on one side and bright light makes it worse"
_MATCH_ORDER_DESCRIPTION = "Duplicates first, then the most alike."


def _remove_non_text(query: object) -> object:
    """Inline media must not count toward the limit, and Pydantic rejects a lone surrogate."""
    if not isinstance(query, str):
        return query
    return replace_data_uris(query.encode(errors="ignore").decode())


Query = Annotated[
    str,
    Field(max_length=MAX_QUERY_CHARACTERS),
    BeforeValidator(_remove_non_text),
    AfterValidator(to_plain_text),
    NOT_BLANK,
    NOT_BLANK_SCHEMA,
]
"""Converted to plain text like the posts of an export, so that identical posts compare equal."""
Name = Annotated[str, Field(max_length=200)]
Truncated = Annotated[bool, Field(description="The encoder read only the start of the question.")]
IndexVersion = Annotated[
    str, Field(description="The snapshot that answered.", examples=["20270102T020000Z-5c1f09ab"])
]
UrgentReason = Literal[
    "self_harm",
    "violence",
    "poisoning",
    "cardiac",
    "breathing",
    "neurological",
    "bleeding",
    "injury",
    "allergy",
    "infection",
    "pregnancy",
    "acute_illness",
    "listed_sign",
]
Urgent = Annotated[
    bool,
    Field(
        description="The query may describe an emergency. False does not rule one out.",
        examples=[False],
    ),
]
OptionalUrgentReason = Annotated[
    UrgentReason | None, Field(description="The kind of emergency, if urgent.", examples=[None])
]
Unreadable = Annotated[
    bool,
    Field(description="The model can't read the query's language.", examples=[False]),
]


def describe_validation_errors(
    errors: Iterable[Mapping[str, Any]], allowed_fields: Iterable[str]
) -> str:
    """Summarize Pydantic's `errors` without quoting request values or unknown field names."""
    messages = []
    for error in errors:
        location = ".".join(str(part) for part in error["loc"] if part not in ("body", "path"))
        if error["type"] == "extra_forbidden":
            names = ", ".join(allowed_fields)
            messages.append(f"the request has an unknown field; the allowed ones are {names}")
        elif error["type"].startswith("union_tag"):
            messages.append("kind: must be same, different or chosen")
        elif error["type"] == "json_invalid":
            messages.append("the body is not valid JSON")
        elif not location and error["type"] == "value_error":
            messages.append(get_validation_message(error))
        elif not location:
            messages.append(
                "the body must be a JSON object, sent as Content-Type: application/json"
            )
        else:
            messages.append(f"{location}: {get_validation_message(error)}")
    return "; ".join(list(dict.fromkeys(messages))[:_MAX_REPORTED_ERRORS])


class QueryRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    query: Query
    top_k: int = Field(default=5, ge=1, le=MAX_TOP_K, strict=True)

    @classmethod
    def from_fields(cls, **fields: object) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise QueryError(describe_validation_errors(error.errors(), cls.model_fields)) from None


class SimilarRequest(QueryRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"query": _EXAMPLE_QUERY, "top_k": 3}]}
    )

    category: Name | None = Field(default=None, description="Only this category's consultations.")
    exclude_consultation_ids: list[RequestId] = Field(default=[], max_length=MAX_EXCLUDED)
    mode: Literal["verify", "suggest"] = Field(
        default="verify",
        description="suggest is for text that is being typed: it is fast, completes the last "
        "word, and gives no duplicate.",
    )


class RecommendRequest(QueryRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"query": _EXAMPLE_QUERY, "top_k": 3}]}
    )

    department: Name | None = Field(default=None, description="Only this department's doctors.")
    exclude_doctor_ids: list[Name] = Field(default=[], max_length=MAX_EXCLUDED)


class Evidence(BaseModel):
    consultation_id: str = Field(examples=["c042"])
    similarity: float = Field(description="Cosine of the two questions.", examples=[0.83])


class RecommendedDoctor(BaseModel):
    doctor_id: str = Field(examples=["d13"])
    name: str | None = Field(examples=["Dr. Alder (fictional)"])
    department: str | None = Field(examples=["Neurology"])
    score: float = Field(
        description="The chance that this doctor would be one to answer, going by the history.",
        examples=[0.71],
    )
    evidence: list[Evidence] = Field(description="The doctor's nearest past consultations.")


class Recommendation(BaseModel):
    doctors: list[RecommendedDoctor] = Field(description="The best first.")
    needs_triage: bool = Field(
        description="No eligible doctor is a good fit, or the query is unreadable.",
        examples=[False],
    )
    urgent: Urgent
    urgent_reason: OptionalUrgentReason
    unreadable: Unreadable
    truncated: Truncated = Field(examples=[False])
    index_version: IndexVersion


MatchVerdict = Literal["duplicate", "likely", "related"]
Caution = Literal[
    "amount",
    "duration",
    "age",
    "drug",
    "detail",
    "too_long",
    "unverified",
    "marked_different",
    "masked_detail",
    "bare_topic",
    "unseen",
    "later_facts",
    "personal_answer",
    "emergency_referral",
]


class Differences(BaseModel):
    query: list[str] = Field(description="Words that the match lacks.", examples=[["bright light"]])
    match: list[str] = Field(description="Words that the query lacks.", examples=[["nausea"]])


class Marked(BaseModel):
    id: str
    kind: Literal["same", "different"]


class MatchWithoutText(BaseModel):
    consultation_id: str = Field(examples=["c042"])
    doctor_id: str | None = Field(examples=["d13"])
    asked_at: datetime | None
    score: float = Field(description="From 0 to 1; higher is more alike.", examples=[0.88])
    verdict: MatchVerdict = Field(
        description="duplicate: the answer can be reused. likely: a person should confirm it. "
        "related: the same topic.",
        examples=["likely"],
    )
    duplicate: bool = Field(description="The verdict is duplicate.", examples=[False])
    cautions: list[Caution] = Field(
        description="Why it is no duplicate, whatever its score.", examples=[["detail"]]
    )
    answer_count: int = Field(
        description="The number of answers to this question, including this one.", examples=[1]
    )


class Match(MatchWithoutText):
    question: str = Field(examples=["Is a one-sided headache with nausea a migraine?"])
    answer: str = Field(examples=["That pattern is typical of migraine."])
    differences: Differences
    feedback: Marked | None = Field(default=None, description="What staff made of this pair.")


class SimilarWithoutText(BaseModel):
    """What a backend key is told."""

    matches: Sequence[MatchWithoutText] = Field(description=_MATCH_ORDER_DESCRIPTION)
    needs_doctor: bool = Field(
        description="No match is a duplicate, or the query is urgent or unreadable."
    )
    urgent: Urgent
    urgent_reason: OptionalUrgentReason
    unreadable: Unreadable
    truncated: Truncated = Field(examples=[False])
    index_version: IndexVersion


class SimilarQuestions(SimilarWithoutText):
    matches: list[Match] = Field(description=_MATCH_ORDER_DESCRIPTION)

    def redact_text(self) -> SimilarWithoutText:
        return SimilarWithoutText.model_validate(self.model_dump())

"""Converts the posts of one thread to a consultation for each doctor who replied."""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC
from typing import Any

from medroute_core.datasets.threads.records import Entry
from medroute_core.schemas.records import Consultation, Turn
from medroute_core.text.normalization import is_blank

_SORT_KEYS: list[Callable[[Entry], Any]] = [
    lambda post: post.position,
    lambda post: post.posted_at and post.posted_at.replace(tzinfo=post.posted_at.tzinfo or UTC),
    lambda post: int(post.post_id) if post.post_id and post.post_id.isdecimal() else None,
]


class UnusableThreadError(Exception):
    pass


def sort_posts(posts: list[Entry]) -> list[Entry]:
    """Sort by the keys that every post has, and then by row."""
    keys = [key for key in _SORT_KEYS if all(key(post) is not None for post in posts)]
    return sorted(posts, key=lambda post: [key(post) for key in keys])


def find_question(thread: Entry | None, posts: list[Entry]) -> Entry:
    """Merge `thread` with the first of `posts`, after verifying that it is not a reply."""
    first_post = posts[0]
    author_ids = {first_post.author_id, thread and thread.author_id} - {None}
    if (first_post.position or 0) > 1 or len(author_ids) > 1:
        raise UnusableThreadError("is in a thread whose first post is missing")
    get_time = _SORT_KEYS[1]
    times = list(filter(None, map(get_time, posts)))
    if first_post.position is None and times != sorted(times):
        raise UnusableThreadError("is in a thread whose order is unclear, as a post has no date")
    if not thread:
        return first_post
    thread_fields = "author_id title posted_at category category_id split accepted_post_id".split()
    source_text = first_post.source_text or first_post.body
    return first_post._replace(
        **{field: value for field in thread_fields if (value := getattr(thread, field))},
        source_text="\n".join(filter(None, [thread.source_text or thread.title, source_text])),
    )


def make_consultation_id(thread_id: str, doctor_id: str | None) -> str:
    return f"{thread_id}-{doctor_id}" if doctor_id else thread_id


def iter_consultations(
    question: Entry, replies: list[Entry], doctor_ids: Mapping[str, str]
) -> Iterator[Consultation]:
    """Yield a consultation for each doctor in `replies`, or one without an answer.

    `doctor_ids` maps each doctor's author id to their doctor id.
    """
    has_title = question.title and not question.body.startswith(question.title)
    text = f"{question.title}\n{question.body}".strip() if has_title else question.body
    if is_blank(text):
        raise UnusableThreadError("is in a thread whose question has no text")
    asker_id = question.author_id
    replies = [
        reply
        for reply in replies
        if reply.body and reply.author_id
        if reply.author_id == asker_id or reply.author_id in doctor_ids
    ]
    responder_ids = dict.fromkeys(
        reply.author_id for reply in replies if reply.author_id != asker_id
    )
    for responder_id in responder_ids or [None]:
        doctor_id = responder_id and doctor_ids[responder_id]
        dialogue = [reply for reply in replies if reply.author_id in (asker_id, responder_id)]
        answers = [reply for reply in dialogue if reply.author_id != asker_id]
        accepted_answers = [
            answer
            for answer in answers
            if answer.accepted or (answer.post_id and answer.post_id == question.accepted_post_id)
        ]
        is_single_answer = len(dialogue) == len(answers) == 1
        shown_answers = answers if is_single_answer else accepted_answers
        yield Consultation(
            consultation_id=make_consultation_id(question.thread_id, doctor_id),
            post_id=question.thread_id,
            question=text,
            source_question=None if question.source_text == text else question.source_text,
            doctor_id=doctor_id,
            answer="\n".join(answer.body for answer in shown_answers),
            turns=tuple(
                Turn(role="patient" if reply.author_id == asker_id else "doctor", text=reply.body)
                for reply in ([] if is_single_answer else dialogue)
            ),
            accepted=bool(accepted_answers),
            category=question.category,
            asked_at=question.posted_at,
            split=question.split,
        )

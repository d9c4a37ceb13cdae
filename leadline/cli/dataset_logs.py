"""The questions that `leadline dataset draft` takes from a log or from a monitor."""

from collections import Counter
from pathlib import Path

import typer

from leadline.client import open_client
from leadline.errors import InputError
from rag_eval.drafting.logs import Asked, distinct_questions
from rag_eval.errors import DataError
from rag_eval.reading import read_answers, read_questions
from rag_eval.records import Answer

_FROM_A_MONITOR = 5000
_SHARED = {"id", "question", "tags", "history", "vars", "conversation_id"}


def logged_questions(log: Path | None, fields: dict[str, str], monitor: str | None, url: str | None) -> list[Asked]:
    """Read them, and say how many there are."""
    logged = _from_file(log, fields) if log else _from_monitor(monitor or "", url)
    skipped = Counter[str]()
    asked = distinct_questions(logged, skipped)
    left_out = "".join(f" Left out {count:,}: {reason}." for reason, count in skipped.most_common())
    if not asked:
        raise InputError(f"{log or monitor}: none of its {len(logged):,} answers has a question.{left_out}")
    typer.echo(f"Read {len(logged):,} questions, {len(asked):,} of them distinct.{left_out}", err=True)
    return asked


def _from_file(log: Path, fields: dict[str, str]) -> list[Answer]:
    try:
        return read_answers(log, fields)
    except DataError:
        # It holds no replies, or it has a fault that reading it as questions names as well.
        return [
            Answer(answer="", **each.model_dump(include=_SHARED))
            for each in read_questions(log, None, fields).questions
        ]


def _from_monitor(monitor: str, url: str | None) -> list[Answer]:
    with open_client(url) as client:
        latest = client.answers(monitor, limit=_FROM_A_MONITOR)
    return [view.answer for view in reversed(latest) if view.answer]

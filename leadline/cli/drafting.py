"""The parts of `leadline dataset draft`: the questions from a log or a monitor, the model, and the closing report."""

import shlex
from collections import Counter
from pathlib import Path

import typer

from leadline.client import Client
from leadline.config.endpoints import ModelEndpoint, find_endpoint
from leadline.config.settings import load_settings
from leadline.core.shapes import parse
from leadline.errors import InputError
from leadline.extras import require_extra
from leadline.models import open_model
from leadline.models.base import Model, ModelError, Request
from leadline.models.replies import complete_with_room
from rag_eval.drafting.drafter import KNOWN, Author, Drafter, quotas
from rag_eval.drafting.labeller import Asked, distinct_questions
from rag_eval.drafting.prompts import Call
from rag_eval.errors import DataError
from rag_eval.reading.answers import read_answers
from rag_eval.reading.questions import read_questions
from rag_eval.records import Answer
from ruler.prompt import Prompt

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
    with Client(url or None) as client:
        latest = client.answers(monitor, limit=_FROM_A_MONITOR)
    return [view.answer for view in reversed(latest) if view.answer]


def open_author_model(model: str | None, local: str | None) -> tuple[Model, int]:
    """Return the model, and how many requests it takes at once."""
    if bool(model) == bool(local):
        raise InputError("give either --model (a name in endpoints.yaml, or a URL) or --local (a Hugging Face model)")
    if model and "/" not in model and ":" not in model:
        endpoint = find_endpoint(load_settings().endpoints, model, ModelEndpoint)
    else:
        endpoint = parse(
            ModelEndpoint, {"url": model} if model else {"local": local}, "--model" if model else "--local"
        )
    if endpoint.local:
        require_extra("judge")
    opened = open_model(endpoint)
    opened.describe()
    return opened, 1 if endpoint.local else endpoint.concurrency


def ask_author(model: Model, told: set[str], call: Call) -> str | None:
    """Ask the model. A failed request costs one question, and each kind is told once; a server's fault ends it."""
    prompt = Prompt([{"role": "user", "content": call.text}])
    schema = call.schema if model.describe().can_schema else None
    try:
        request = Request(prompt, call.max_tokens, call.temperature, seed=call.seed, schema=schema)
        reply = complete_with_room(model.complete, model.describe(), request)
        if reply.cut_off_thinking:
            raise ModelError("bad_reply", "the model was still reasoning at its limit; raise its thinking_tokens")
    except ModelError as error:
        if error.kind in ("unavailable", "unauthorised", "stopped"):
            raise InputError(f"the model stopped answering: {error}") from None
        if error.kind not in told:
            typer.echo(f"A request failed: {error}", err=True)
            told.add(error.kind)
        return None
    return reply.text


def report_draft(drafter: Author, written: int, wanted: int, out: Path, corpus: Path) -> None:
    kept = Counter(question.type for question in drafter.kept[:written])
    for reason, count in drafter.dropped.most_common():
        typer.echo(f"dropped {count:,}: {reason}")
    is_written = isinstance(drafter, Drafter)
    if is_written:
        typer.echo(", ".join(f"{kind} {kept[kind]} of {count}" for kind, count in quotas(wanted).items()))
    elif kept:
        typer.echo(", ".join(f"{kind} {count}" for kind, count in kept.most_common()))
    if known := sum(KNOWN in question.tags for question in drafter.kept[:written]):
        typer.echo(f"The model answered {known:,} with no documents. They are kept, and tagged {KNOWN}.")
    if written < wanted:
        typer.echo(f"The draft is {wanted - written:,} short. A stronger model or more documents may give more.")
    if not written:
        typer.echo("No question was kept, so no file was written.")
        return
    tag = "model-written" if is_written else "model-labelled"
    typer.echo(f"Wrote {written:,} of {wanted:,} questions to {out}, tagged {tag}. Review them, then run:")
    typer.echo("  " + shlex.join(["leadline", "dataset", "import", str(out), "--corpus", str(corpus), "--out", "set"]))

"""`leadline dataset show`: how a file is read, before any figure rests on it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from leadline.cli.reading import Fields, Marker, checked_marker, one_line, parse_fields

_WIDTH = 105
_CONTEXTS_SHOWN = 3


def show(
    file: Annotated[Path, typer.Argument(help="Questions, recorded answers, or both in one file.")],
    field: Fields = None,
    marker: Marker = None,
    rows: Annotated[int, typer.Option(min=0, help="How many rows to show.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the rows in full.")] = False,
) -> None:
    """Show the format found, where each field came from, what was ignored, and the first rows as understood."""
    from rag_eval.reading.inspecting import inspect_file

    found = inspect_file(file, parse_fields(field), checked_marker(marker), rows)
    typer.echo(json.dumps(found, indent=2) if as_json else "\n".join(_lines(file, found)))


def _lines(file: Path, found: dict[str, Any]) -> Iterator[str]:
    yield f"{file} is read as {found['format']}."
    for name, origin in found["origins"].items():
        yield f"  {name:<16} from {one_line(origin)}"
    yield f"  {'ignored':<16} {one_line(', '.join(found['ignored']), 600) or 'nothing'}"
    yield ""
    yield ", ".join(f"{noun.replace('_', ' ')} {count:,}" for noun, count in found["counts"].items()).capitalize()
    yield from (f"note: {one_line(note, 900)}" for note in found["notes"])
    for row in found["rows"]:
        yield ""
        yield one_line(row["id"])
        yield from (f"  {label:<10} {one_line(text, _WIDTH)}" for label, text in _parts(row) if text)


def _parts(row: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    question, answer = row.get("question", {}), row.get("answer", {})
    history = question.get("history") or answer.get("history")
    yield "history", history and f"{len(history)} earlier messages, the last: {history[-1]['content']}"
    yield "question", question.get("question")
    yield "reference", question.get("answer")
    yield from (("span", span["text"]) for span in question.get("spans", [])[:_CONTEXTS_SHOWN])
    yield "answer", answer.get("answer")
    contexts = answer.get("contexts", [])
    for context in contexts[:_CONTEXTS_SHOWN]:
        name = one_line(f"[{context['id']}] {context.get('document') or ''}", 60)
        yield "context", f"{name}: {context.get('text', '(no text)')}"
    yield "", f"and {len(contexts) - _CONTEXTS_SHOWN} more" * (len(contexts) > _CONTEXTS_SHOWN)
    yield "citations", ", ".join(f"[{each.get('context', 'a quote')}] {each['outcome']}" for each in row["citations"])
    yield "", "It declines to answer." * row["abstained"]

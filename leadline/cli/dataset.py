"""`leadline dataset`: draft, show, import and check a set of questions."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leadline.cli.output import AsJson, echo_json
from leadline.cli.reading import Fields, Marker, checked_marker, one_line, parse_fields
from leadline.errors import InputError
from leadline.extras import has_extra

if TYPE_CHECKING:
    from rag_eval.drafting.drafter import Author
    from rag_eval.reading.questions import QuestionSet
app = typer.Typer(help="Draft, show, import and check a set of questions.", no_args_is_help=True)
_Questions = Annotated[Path, typer.Argument(help="Questions as JSONL, JSON, CSV, TSV, xlsx, Parquet or text.")]
_Corpus = Annotated[
    Path | None,
    typer.Option(
        help="The documents. Default: those in the file, or corpus/, corpora/, docs/ or documents/ beside it."
    ),
]
_MOST_SHOWN, _MOST_DRAFTED = 50, 5000
_WIDTH = 105
_CONTEXTS_SHOWN = 3


@app.command("import")
def import_set(
    file: _Questions,
    out: Annotated[Path, typer.Option(help="The folder for questions.jsonl and corpus/.")],
    corpus: _Corpus = None,
    as_json: AsJson = False,
    field: Fields = None,
) -> None:
    """Write a clean set, with offsets verified and repaired. Exits 1 if some fault could not be repaired."""
    from rag_eval.reading.checking import check_set, read_set, repair_set, write_set

    loaded = read_set(file, corpus, parse_fields(field))
    repaired = repair_set(loaded.questions, loaded.corpus)
    write_set(repaired.questions, loaded.corpus, out)
    report = check_set(repaired.questions, loaded.corpus)
    counts = _count([len(question.spans) for question in repaired.questions], len(loaded.corpus))
    findings = {"repairs": repaired.repairs, "faults": repaired.faults + report.faults, "warnings": report.warnings}
    summed_up = [
        f"{len(others) + 1:,} spans, such as {first}" if others else first
        for first, *others in repaired.by_cause.values()
    ]
    _finish(f"Wrote to {out}", counts, {"notes": _notes(loaded), **findings}, as_json, {"repairs": summed_up})


@app.command()
def check(questions: _Questions, corpus: _Corpus = None, as_json: AsJson = False, field: Fields = None) -> None:
    """Prove each span against its document, and warn if the set is too easy. Exits 1 on a fault."""
    from rag_eval.reading.checking import check_set, read_set

    loaded = read_set(questions, corpus, parse_fields(field))
    report = check_set(loaded.questions, loaded.corpus)
    counts = _count([len(question.spans) for question in loaded.questions], len(loaded.corpus))
    findings = {"notes": _notes(loaded), "faults": report.faults, "warnings": report.warnings}
    _finish("Checked", counts, findings, as_json, {})


@app.command()
def draft(
    corpus: Annotated[Path, typer.Argument(help="A folder of documents, or one.")],
    model: Annotated[str | None, typer.Option(help="A name in endpoints.yaml, or a server's URL.")] = None,
    local: Annotated[str | None, typer.Option(help="Instead, a Hugging Face model to run here.")] = None,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("draft.csv"),
    questions: Annotated[
        str | None,
        typer.Option(
            metavar="N|FILE", help="How many to write; or a log of users' questions, to pick from and answer."
        ),
    ] = None,
    monitor: Annotated[str | None, typer.Option(help="Instead of a log, the id of a monitor.")] = None,
    url: Annotated[str | None, typer.Option(help="The monitor's service. Default: LEADLINE_URL.")] = None,
    count: Annotated[int, typer.Option(min=1, max=_MOST_DRAFTED, help="How many questions are wanted.")] = 50,
    field: Fields = None,
    seed: Annotated[int, typer.Option(min=0)] = 42,
    keywords_only: Annotated[
        bool, typer.Option("--keywords-only", help="Retrieve by BM25 alone, and load no embedder.")
    ] = False,
) -> None:
    """Have a model write questions, or answer users' own, for review in a spreadsheet. Exits 1 if it falls short."""
    from leadline.cli.drafting import ask_author, logged_questions, open_author_model, report_draft
    from rag_eval.drafting.drafter import Drafter
    from rag_eval.drafting.labeller import Labeller
    from rag_eval.drafting.sheet import Sheet
    from rag_eval.reading.corpus import read_corpus

    log, count = _log_or_count(questions, count, monitor)
    sheet, documents = Sheet(out), read_corpus(corpus)
    asked = logged_questions(log, parse_fields(field), monitor, url) if log or monitor else []
    if not keywords_only and not has_extra("embeddings"):
        typer.echo("Passages are searched by keywords alone, as the `embeddings` extra is not installed.", err=True)
        keywords_only = True
    opened, at_once = open_author_model(model, local)
    ask = partial(ask_author, opened, set())
    author: Author
    if asked:
        author, count = Labeller(documents, ask, seed, keywords_only=keywords_only), min(count, len(asked))
        tries = author.label(asked, count)
    else:
        author = Drafter(documents, ask, seed, keywords_only=keywords_only)
        tries = author.draft(count, at_once)
    written, told = 0, Counter[str]()
    try:
        for drafted in tries:
            if drafted:
                sheet.add(drafted.question, drafted.near_miss, drafted.logged)
                written += 1
            why = "".join(f" Dropped one: {reason}." for reason in author.dropped - told)
            told = author.dropped.copy()
            typer.echo(f"Kept {written} of {count}.{why}", err=True)
    finally:
        report_draft(author, written, count, out, corpus)
    if written < count:
        raise typer.Exit(1)


def _log_or_count(questions: str | None, count: int, monitor: str | None) -> tuple[Path | None, int]:
    if questions is None:
        return None, count
    if re.fullmatch(r"[+-]?[0-9]{1,9}", questions.strip()):
        if not 0 < int(questions) <= _MOST_DRAFTED:
            raise InputError(f"--questions: give a number from 1 to {_MOST_DRAFTED:,}, or a file of questions")
        return None, int(questions)
    if monitor:
        raise InputError("the questions come from one place: keep either --questions FILE or --monitor")
    return Path(questions), count


def _count(spans_by_question: list[int], documents: int) -> dict[str, int]:
    return {"questions": len(spans_by_question), "spans": sum(spans_by_question), "documents": documents}


def _notes(loaded: "QuestionSet") -> list[str]:
    return [loaded.layout.line(), *loaded.notes] if loaded.layout else loaded.notes


def _finish(
    done: str, counts: dict[str, int], findings: dict[str, list[str]], as_json: bool, summed_up: dict[str, list[str]]
) -> None:
    if as_json:
        echo_json(counts | findings)
    else:
        for kind, messages in (findings | summed_up).items():
            for message in messages[:_MOST_SHOWN]:
                typer.echo(f"{kind.removesuffix('s')}: {message}")
            if len(messages) > _MOST_SHOWN:
                typer.echo(f"{len(messages) - _MOST_SHOWN:,} more {kind} are listed by --json.")
        found = {kind: len(messages) for kind, messages in findings.items() if kind != "notes"}
        typer.echo(f"{done}: {_phrase(counts)}. {_phrase(found)}.")
    if findings["faults"]:
        raise typer.Exit(1)


def _phrase(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {noun.removesuffix('s') if count == 1 else noun}" for noun, count in counts.items())


@app.command()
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
    yield "", "It is a refusal." * row["abstained"]

"""`leadline dataset`: import and check a set of questions."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Import and check a set of questions.", no_args_is_help=True)

_Questions = Annotated[Path, typer.Argument(help="Questions as JSONL, JSON, CSV, TSV or xlsx.")]
_Corpus = Annotated[
    Path | None,
    typer.Option(
        help="The documents. Default: those in the file, or corpus/, corpora/, docs/ or documents/ beside it."
    ),
]
_Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


@app.command("import")
def import_set(
    file: _Questions,
    out: Annotated[Path, typer.Option(help="The folder for questions.jsonl and corpus/.")],
    corpus: _Corpus = None,
    as_json: _Json = False,
) -> None:
    """Write a clean set, with offsets verified and repaired. Exits 1 if some fault could not be repaired."""
    from rag_eval.datasets import check_set
    from rag_eval.datasets.importing import read_set, repair_set, write_set

    loaded = read_set(file, corpus)
    repaired = repair_set(loaded.questions, loaded.corpus)
    write_set(repaired.questions, loaded.corpus, out)
    report = check_set(repaired.questions, loaded.corpus)
    counts = _count([len(question.spans) for question in repaired.questions], len(loaded.corpus))
    findings = {"repairs": repaired.repairs, "faults": repaired.faults + report.faults, "warnings": report.warnings}
    _finish(f"Wrote to {out}", counts, {"notes": loaded.notes, **findings}, as_json)


@app.command()
def check(questions: _Questions, corpus: _Corpus = None, as_json: _Json = False) -> None:
    """Prove each span against its document, and warn if the set is too easy. Exits 1 on a fault."""
    from rag_eval.datasets import check_set
    from rag_eval.datasets.importing import read_set

    loaded = read_set(questions, corpus)
    report = check_set(loaded.questions, loaded.corpus)
    counts = _count([len(question.spans) for question in loaded.questions], len(loaded.corpus))
    _finish("Checked", counts, {"notes": loaded.notes, "faults": report.faults, "warnings": report.warnings}, as_json)


def _count(spans_by_question: list[int], documents: int) -> dict[str, int]:
    return {"questions": len(spans_by_question), "spans": sum(spans_by_question), "documents": documents}


def _finish(done: str, counts: dict[str, int], findings: dict[str, list[str]], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(counts | findings, indent=2))
    else:
        for kind, messages in findings.items():
            for message in messages:
                typer.echo(f"{kind.removesuffix('s')}: {message}")
        found = {kind: len(messages) for kind, messages in findings.items() if kind != "notes"}
        typer.echo(f"{done}: {_phrase(counts)}. {_phrase(found)}.")
    if findings["faults"]:
        raise typer.Exit(1)


def _phrase(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {noun.removesuffix('s') if count == 1 else noun}" for noun, count in counts.items())

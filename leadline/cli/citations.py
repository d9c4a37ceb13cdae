"""`leadline citations`: check recorded answers' citations, with no model and no database."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leadline.cli.output import echo_json
from leadline.cli.reading import Fields, Marker, Refusals, checked_marker, one_line, parse_fields

if TYPE_CHECKING:
    from leadline.core.stats import Figure
    from rag_eval.citations.report import CheckedCitation, CitationReport
    from rag_eval.records import Answer

_MOST_SHOWN = 50


def citations(
    answers: Annotated[Path, typer.Argument(help="A file of recorded answers with their contexts.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every citation's outcome.")] = False,
    quotes_are_citations: Annotated[
        bool, typer.Option("--quotes-are-citations", help="Count words in ordinary quotation marks as citations.")
    ] = False,
    field: Fields = None,
    marker: Marker = None,
    refusal: Refusals = None,
) -> None:
    """Check every citation against the contexts that were retrieved.

    Exits with 1 if any is a miss, and with 2 if the citations seem to have been misread.
    """
    from leadline.core.stats import Figure
    from rag_eval.citations.plausibility import FROM_MARKERS, misreading
    from rag_eval.citations.style import Style
    from rag_eval.metrics import Case
    from rag_eval.reading.answers import read_answer_set
    from rag_eval.score import score

    style, loaded = Style(checked_marker(marker), refusal or []), read_answer_set(answers, parse_fields(field))
    cases = (Case.unlabelled(style.apply(answer), quotes_are_citations) for answer in loaded.answers)
    checked = [(scored.answer, scored.citations) for scored in score(cases, [])]
    reports = [report for _, report in checked]
    doubt = misreading(reports)
    figures = {name: Figure() if doubt and name in FROM_MARKERS else each for name, each in _figures(reports).items()}
    notes = loaded.layout.warnings(["contexts"])
    if unchecked := sum(report.unchecked for report in reports):
        notes.append(f"{unchecked:,} citations and quoted strings are past the limits on one answer, and are unchecked")
    if as_json:
        result: dict[str, Any] = {name: figure.model_dump() for name, figure in figures.items()}
        result |= {"read": loaded.layout.line(), "notes": notes, "unmeasured": doubt}
        result |= {"outcomes": _outcomes(reports), "answers": [_row(*pair) for pair in checked]}
        echo_json(result)
    else:
        said = [one_line(line, 900) for line in (loaded.layout.line(), *(f"note: {note}" for note in notes))]
        found = [one_line(f"The citations are unmeasured: {doubt}.", 900)] if doubt else _summary(reports, figures)
        typer.echo("\n".join([*_misses([] if doubt else checked), *said, *found]))
    if doubt:
        raise typer.Exit(2)
    if any(report.misses or report.unchecked for report in reports):
        raise typer.Exit(1)


def _figures(reports: "list[CitationReport]") -> "dict[str, Figure]":
    from leadline.core.stats import mean, ratio

    figures = {"uncited_rate": mean(float(report.uncited) for report in reports if not report.abstained)}
    ratios = [report.ratios() for report in reports]
    for name in ratios[0] if ratios else ["citation_miss_rate"]:
        figures[name] = ratio([each[name][0] for each in ratios], [each[name][1] for each in ratios])
    figures["abstention_rate"] = mean(float(report.abstained) for report in reports)
    return {"citation_miss_rate": figures["citation_miss_rate"]} | figures


def _outcomes(reports: "list[CitationReport]") -> dict[str, int]:
    return dict(Counter(citation.outcome for report in reports for citation in report.citations).most_common())


def _row(answer: "Answer", report: "CitationReport") -> dict[str, Any]:
    return {
        "id": answer.id,
        "citations": len(report.citations),
        "misses": report.misses,
        "checkable": report.checkable,
        "unchecked": report.unchecked,
        "abstained": report.abstained,
        "uncited": report.uncited,
        "details": [citation.model_dump() for citation in report.citations],
        "prose_quotes": [quote.model_dump() for quote in report.prose_quotes],
    }


def _misses(checked: "list[tuple[Answer, CitationReport]]") -> Iterator[str]:
    misses = [(answer, citation) for answer, report in checked for citation in report.citations if citation.is_miss]
    for answer, citation in misses[:_MOST_SHOWN]:
        yield from _miss(answer, citation)
        yield ""
    if len(misses) > _MOST_SHOWN:
        yield f"{len(misses) - _MOST_SHOWN:,} more misses are listed by --json.\n"


def _miss(answer: "Answer", citation: "CheckedCitation") -> Iterator[str]:
    cited = f"[{one_line(citation.context)}]" if citation.context else "no context"
    if citation.outcome == "dangling":
        ids = one_line(", ".join(context.id for context in answer.contexts)) or "none"
        yield f"{one_line(answer.id)}: cites {cited}, which was not retrieved (context ids: {ids})"
    else:
        yield f"{one_line(answer.id)}: a quote is in none of the contexts (it cites {cited})"
    if citation.quote:
        yield f"  quoted   {one_line(citation.quote)}"
    elif citation.answer_start is not None:
        yield f"  answer   {one_line(answer.answer[citation.answer_start : citation.answer_end])}"
    if near := citation.nearest:
        yield f"  nearest  {one_line(near.text)}  ([{one_line(near.context)}] {near.start}-{near.end})"


def _summary(reports: "list[CitationReport]", figures: "dict[str, Figure]") -> Iterator[str]:
    outcomes = _outcomes(reports)
    counts = ", ".join(f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in outcomes.items())
    yield f"Answers: {len(reports):,}. Citations: {counts or 'none'}."
    for name, figure in figures.items():
        if figure.value is not None:
            interval = f"95% interval {figure.low:.1%} to {figure.high:.1%}"
            yield f"  {name:<22} {figure.value:6.1%}  ({interval}, n={figure.n:,})"
        elif name == "citation_miss_rate":
            yield f"  {name:<22} not measured: no citation could be checked"
    if "uncheckable" in outcomes:
        yield "Uncheckable citations are in no rate. To check them, record each answer's contexts with their text."
    if figures["citation_miss_rate"].n and not figures["quote_miss_rate"].n:
        yield "No quote was verified: a pointer that resolves does not show that its source supports the sentence."
    if "prose_quote_miss_rate" in figures and figures["prose_quote_miss_rate"].n:
        yield "Words in ordinary quotation marks are counted apart. If they are citations, add --quotes-are-citations."

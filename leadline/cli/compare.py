"""`leadline compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from leadline.cli.output import AsJson, echo_json
from leadline.cli.service_parts import open_service
from leadline.errors import InputError

if TYPE_CHECKING:
    from sqlmodel import Session

    from leadline.results.shapes import Comparison

_JOB = "A job's id or name, a pinned name or a result file."


def compare(
    a: Annotated[str, typer.Argument(help=_JOB)],
    b: Annotated[str | None, typer.Argument(help="Another. A job with variants needs none.")] = None,
    more: Annotated[list[str] | None, typer.Argument(help="Further ones.")] = None,
    as_json: AsJson = False,
    metric: Annotated[str | None, typer.Option(help="What quality means. Default: correctness, if scored.")] = None,
    margin: Annotated[float, typer.Option(help="The most quality to give up for a cheaper one.")] = 0.03,
    cheapest: Annotated[str | None, typer.Option(help="cost, tokens, context or latency.")] = None,
) -> None:
    """Compare jobs by quality and price, and recommend one. Of two, show how B differs from A."""
    from leadline.core.sections import Section
    from leadline.core.shapes import parse
    from leadline.engine.variants.weighing import weigh
    from leadline.reports.outline import comparison_outline
    from leadline.reports.terminal import open_console, print_sections
    from leadline.reports.variants import variant_sections
    from leadline.variants.spec import Recommend

    wanted = parse(Recommend, {"metric": metric, "margin": margin, "cheapest": cheapest})
    references = [a, *([b] if b is not None else []), *(more or ())]
    with open_service().db.read() as session:
        choice = weigh(session, references, wanted, files=True)
        is_pair = len(references) == len(choice.variants) == 2
        comparison = _change(session, *references) if is_pair else None
    warnings = [*(comparison.warnings if comparison else ()), *choice.warnings]
    if as_json:
        data = (comparison.model_dump(mode="json") if comparison else {}) | choice.model_dump(mode="json")
        echo_json(data | {"warnings": warnings})
        return
    sections = [
        *(comparison_outline(comparison) if comparison else ()),
        *variant_sections(choice.variants, choice.recommendation),
        Section("Warnings", notes=warnings),
        Section("Recommendation", notes=[choice.recommendation.reason]),
    ]
    print_sections(open_console(), [section for section in sections if section.table or section.notes])


def _change(session: "Session", a: str, b: str) -> "Comparison":
    from leadline.engine.jobs.baselines import find_scores
    from leadline.results.scores import compare as compare_scores

    (label, before), (_, after) = (find_scores(session, each, files=True, by_name=True) for each in (a, b))
    comparison = compare_scores(before, after, label)
    figures = [figure for row in comparison.ruler for figure in row.tasks.values()]
    figures += comparison.rag.metrics.values() if comparison.rag else ()
    figures += [change.score for changes in comparison.series.values() for change in changes]
    if all(figure.value is None for figure in figures):
        raise InputError(f"no RULER task and length, no question and no suite has a score in both {a} and {b}")
    return comparison

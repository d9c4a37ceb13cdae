"""Turns suites' figures into their checks and their sections of a report."""

from collections.abc import Iterator

from leadline.core.results import Coverage
from leadline.core.sections import Cell, Section, Table, listing, show_number
from leadline.evaluations.base.evaluation import Notes, Part
from leadline.evaluations.suites.shapes import SuitePlan, SuiteResult, SuiteSample
from leadline.gate.checks import Criterion

_SCALE = "0 to 1, with 95% intervals"
_SCALES = (
    "A category may be harder than RULER at any length. To see how much of a gap is due to the length, add a "
    "variant with a shorter context_length."
)


def suite_criteria(part: Part[list[SuitePlan], SuiteSample], results: list[SuiteResult]) -> Iterator[Criterion]:
    """Yield a check for each suite that has a `min_score`, and for any unmeasured one, which must not look sound."""
    for plan, result in zip(part.plan, results, strict=True):
        coverage = Coverage(scored=result.scored, planned=result.planned)
        if plan.min_score is not None or not coverage.enough or result.score.value is None:
            held = (plan.title, result.score, coverage, "one of its data sets has no scored sample", _advice(result))
            yield Criterion(plan.name, "suite", "target", "at_least", plan.min_score or 0, *held)


def suite_notes(part: Part[list[SuitePlan], SuiteSample], _: list[SuiteResult]) -> Notes:
    return Notes(not_gated=[plan.name for plan in part.plan if plan.min_score is None])


def _advice(suite: SuiteResult) -> str:
    groups = [
        (figure.high, figure.value, f"{dimension} '{value}'")
        for dimension, figures in suite.breakdowns.items()
        for value, figure in figures.items()
        if figure.high is not None and figure.value is not None and len(figures) > 1
    ]
    if not groups:
        return f"Read the wrong answers among the samples of {suite.title}."
    _, value, group = min(groups)
    return f"Read the wrong answers in {suite.title}, starting with {group}, at {show_number(value, 'suite')}."


def suite_sections(suites: list[SuiteResult]) -> Iterator[Section]:
    yield from _beside_ruler(suites)
    for suite in suites:
        its = {"axis": "suite", "task": suite.name}
        cells = {"all samples": Cell(suite.score, "suite", its, suite.name)}
        for dimension, row in suite.breakdowns.items():
            for value, figure in row.items():
                group = None if dimension == "measure" else f"{dimension}:{value}"
                cells[f"{dimension}: {value}"] = Cell(figure, "suite", its | {"group": group})
        title = f"{suite.title}, {suite.scored:,} of {suite.planned:,} samples scored"
        yield Section(title, listing("score", cells), suite.labels, _SCALE, "list")


def _beside_ruler(suites: list[SuiteResult]) -> Iterator[Section]:
    rows: Table = [
        [
            suite.title,
            Cell(suite.score, "suite", {"axis": "suite", "task": suite.name}),
            *(Cell(figure, "suite") for figure in (ruler.score, ruler.gap)),
            ruler.title,
            "RULER flatters" if ruler.flatters else "",
        ]
        for suite in suites
        if (ruler := suite.ruler)
    ]
    if rows:
        notes = [_SCALES] * any(row[-1] for row in rows)
        yield Section("HELMET beside RULER", [["", "score", "RULER", "gap", "against", ""], *rows], notes, _SCALE)

"""The one view of a result: what a report says, and in what order. The terminal, Markdown and HTML only set it."""

from collections.abc import Iterator

from leadline.core.results import WORDS, Coverage, worst_first
from leadline.core.sections import Section, Table, show_amount
from leadline.core.shapes import show_length
from leadline.engine.jobs.shapes import JobView
from leadline.evaluations import EVALUATIONS, AnyEvaluation
from leadline.reports.conclusion import alarming
from leadline.reports.variants import variant_sections
from leadline.results.shapes import Comparison, JobUsage

COLOURS = {
    **dict.fromkeys(("ship", WORDS["pass"]), "bold green"),
    **dict.fromkeys(("fix", WORDS["fail"], "failed"), "bold red"),
    **dict.fromkeys(("inconclusive", WORDS["unclear"], WORDS["unmeasured"]), "bold yellow"),
}
_SPENT = {
    "prompt_tokens": "prompt tokens",
    "cached_tokens": "prompt tokens that were cached",
    "completion_tokens": "output tokens",
    "judge_tokens": "judge tokens",
    "cost": "cost",
    "seconds": "seconds",
    "reused_replies": "replies reused at no cost",
    "shared_replies": "replies shared between variants",
}


def outline(job: JobView) -> list[Section]:
    """List the evidence. The verdict itself goes first or last, as suits the medium."""
    sections = [
        *variant_sections(job.variants, job.recommendation),
        *(section for sections in evidence(job).values() for section in sections),
        *(comparison_outline(job.comparison) if job.comparison else ()),
        Section("Problems", notes=[f"{p.count} × {p.kind}: {p.message}" for p in job.problems]),
        coverage(job),
        Section("Warnings", notes=job.warnings),
        Section("Not checked", notes=job.not_tested),
        spending(job.usage),
    ]
    return [section for section in sections if section.table or section.notes]


def decision(job: JobView) -> list[Section]:
    checks: Table = [[check.name, check.word, check.finding or check.message] for check in worst_first(job.checks)]
    sections = [
        Section(checks_title(job), [["check", "outcome", ""], *checks] if checks else []),
        Section("What to do", notes=job.advice),
    ]
    return [section for section in sections if section.table or section.notes]


def leader(job: JobView) -> str | None:
    """Name the variant whose checks a job shows: the one that it recommends, or else the best."""
    made = job.recommendation
    return (made.variant or made.best or job.variants[0].name) if made else None


def checks_title(job: JobView) -> str:
    return f"Checks of {leader(job)}" if job.recommendation else "Checks"


def headline(job: JobView) -> tuple[str, str]:
    """Give the verdict, or the status while there is none, and why."""
    return job.verdict or job.status, job.summary or job.error or ""


def evidence(job: JobView) -> dict[str, list[Section]]:
    """Return the sections of each evaluation that the job has, by its name."""
    return {name: sections for name, each in EVALUATIONS.items() if (sections := sections_of(job, each))}


def sections_of(job: JobView, evaluation: AnyEvaluation) -> list[Section]:
    """Return an evaluation's sections, in which each figure knows its check."""
    result = evaluation.part_of(job)
    sections, checks = list(evaluation.sections(result)) if result else [], {check.name: check for check in job.checks}
    alarms = alarming(job)
    for cell in (cell for section in sections for cell in section.cells):
        cell.check, cell.is_alarming = checks.get(cell.name), cell.name in alarms
    return sections


def comparison_outline(comparison: Comparison, title: str | None = None) -> Iterator[Section]:
    for name, evaluation in EVALUATIONS.items():
        if change := comparison.change_in(name):
            yield from evaluation.baselines.sections(title or f"Change from {comparison.baseline}", change)


def coverage(job: JobView) -> Section:
    """List the figures that lack some of their samples."""
    every = {f"RULER at {show_length(at.length)}": at.coverage for at in job.ruler.lengths} if job.ruler else {}
    every |= job.rag.coverage if job.rag else {}
    swept = job.rag.sweep.lengths if job.rag and job.rag.sweep else []
    counted = {f"the sweep at {show_length(at.length)}": (at.scored, at.planned) for at in swept}
    counted |= {suite.title: (suite.scored, suite.planned) for suite in job.suites}
    every |= {name: Coverage(scored=scored, planned=planned) for name, (scored, planned) in counted.items()}
    rows: Table = [
        [name, f"{each.scored:,} of {each.planned:,}", "" if each.enough else "too few"]
        for name, each in every.items()
        if each.scored < each.planned
    ]
    return Section("Figures that lack samples", [["", "scored", ""], *rows] if rows else [])


def spending(usage: JobUsage) -> Section:
    amounts = usage.model_dump(include=set(_SPENT))
    rows: Table = [[words, show_amount(amounts[name])] for name, words in _SPENT.items() if amounts[name]]
    return Section("What the job spent", [["", "in all"], *rows] if rows else [])


def printable(text: str) -> str:
    """Make one line, with nothing in it that a terminal or an XML parser would act on."""
    return "".join(char if char.isprintable() else " " for char in text)

"""What a text report says, and in what order. The terminal and Markdown differ only in how they set it."""

from collections.abc import Iterator

from leadline.core.results import WORDS, worst_first
from leadline.core.sections import Section
from leadline.engine.jobs.shapes import JobView
from leadline.evaluations import EVALUATIONS, AnyEvaluation
from leadline.reports.variants import variant_sections
from leadline.results.shapes import Comparison, JobUsage

COLOURS = {
    **dict.fromkeys(("ship", WORDS["pass"]), "bold green"),
    **dict.fromkeys(("fix", WORDS["fail"], "failed"), "bold red"),
    **dict.fromkeys(("inconclusive", WORDS["unclear"], WORDS["unmeasured"]), "bold yellow"),
}


def outline(job: JobView) -> list[Section]:
    """List the evidence. The verdict itself goes first or last, as suits the medium."""
    sections = [
        *variant_sections(job.variants, job.recommendation),
        *(section for evaluation in EVALUATIONS.values() for section in sections_of(job, evaluation)),
        *(comparison_outline(job.comparison) if job.comparison else ()),
        Section("Problems", notes=[f"{p.count} × {p.kind}: {p.message}" for p in job.problems]),
        Section("Warnings", notes=job.warnings),
        Section("Not checked", notes=job.not_tested),
        Section("Usage", notes=_usage(job.usage)),
    ]
    return [section for section in sections if section.table or section.notes]


def decision(job: JobView) -> list[Section]:
    checks = [[check.name, check.word, check.finding or check.message] for check in worst_first(job.checks)]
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


def sections_of(job: JobView, evaluation: AnyEvaluation) -> list[Section]:
    result = evaluation.part_of(job)
    return list(evaluation.sections(result)) if result else []


def comparison_outline(comparison: Comparison) -> Iterator[Section]:
    for name, evaluation in EVALUATIONS.items():
        if change := comparison.change_in(name):
            yield from evaluation.baselines.sections(f"Change from {comparison.baseline}", change)


def _usage(usage: JobUsage) -> list[str]:
    words = {
        "prompt_tokens": "{:,} prompt tokens",
        "cached_tokens": "{:,} of them cached",
        "completion_tokens": "{:,} output tokens",
        "judge_tokens": "{:,} judge tokens",
        "cost": "cost {:,.4g}",
        "seconds": "{:,.0f} s",
    }
    parts = [form.format(value) for name, form in words.items() if (value := getattr(usage, name)) is not None]
    parts += [f"{usage.reused_replies:,} replies reused at no cost"] if usage.reused_replies else []
    parts += [f"{usage.shared_replies:,} replies shared between variants"] if usage.shared_replies else []
    return [", ".join(parts) + "."] if parts else []


def printable(text: str) -> str:
    """Make one line, with nothing in it that a terminal or an XML parser would act on."""
    return "".join(char if char.isprintable() else " " for char in text)

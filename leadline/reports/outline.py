"""The one view of a result: what a report says, and in what order. The terminal, Markdown and HTML only set it."""

from collections.abc import Iterable, Iterator

from leadline.core.results import Check, Coverage, worst_first
from leadline.core.sections import Section, Table, show_amount
from leadline.core.shapes import show_length
from leadline.engine.jobs.shapes import JobView
from leadline.evaluations import EVALUATIONS, AnyEvaluation
from leadline.gate.thresholds import AMOUNTS, is_change, metric_of
from leadline.reports.variants import variant_sections
from leadline.results.shapes import Comparison, JobUsage
from rag_eval.metrics import metric_named

STAGES = {
    "ruler": "RULER samples",
    "answer": "Answers",
    "score": "Scoring",
    "sweep": "Sweep",
    "suite": "Suites",
    "suite_reply": "Suites' replies",
}
"""What the progress of a running job is counted in, by the kind of unit."""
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
_AXES = {"ruler": "the use of long contexts", "suite": "reading real documents"}
_TOPICS = {
    **{key: "speed" if key.startswith("latency") else "cost" for key in AMOUNTS},
    **dict.fromkeys(("failure_rate", "rag_coverage"), "the quality of answers"),
    "regressions": "answers that it used to get right",
    **dict.fromkeys(("domain_effective_length", "sweep_drop", "sweep_coverage"), _AXES["ruler"]),
}
_UNFINISHED = "the job did not run to its end"
_NO_CHECK = "the job has no check that could show it fit to ship"
_ABOUT_THE_JOB = {"budget": _UNFINISHED, "left_early": _UNFINISHED, "no_check": _NO_CHECK}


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


def conclusion(job: JobView) -> str:
    """Say in one sentence whether to release, and on account of what."""
    if made := job.recommendation:
        return f"Ready to ship as {made.variant}." if job.verdict == "ship" else "No variant can be recommended."
    if job.verdict == "ship":
        return "Ready to ship."
    if job.verdict == "fix":
        failed = [check for check in job.checks if check.outcome == "fail"]
        short = _topics(check for check in failed if not is_change(check.name))
        worse = [topic for topic in _topics(failed) if topic not in short]
        reasons = [f"it falls short on {_listed(short)}"] if short else []
        reasons += [f"it is worse than its baseline on {_listed(worse)}"] if worse else []
        return f"Not ready to ship: {', and '.join(reasons)}."
    if about := [check.name for check in job.checks if check.is_about_the_job]:
        reasons = [_ABOUT_THE_JOB[name] for name in about if name in _ABOUT_THE_JOB]
        return f"No decision yet: {reasons[0] if reasons else 'the job is too small to ship on'}."
    lacking, thin = (_topics(c for c in job.checks if c.outcome == outcome) for outcome in ("unmeasured", "unclear"))
    reasons = [f"there is not enough evidence on {_listed(thin)}"] if thin else []
    reasons += [f"{_listed(lacking)} could not be measured"] if lacking else []
    return f"No decision yet: {', and '.join(reasons)}." if reasons else ""


def first_step(job: JobView) -> str:
    """Say what to do first about a release that is blocked."""
    return f"What to do: {job.advice[0]}" if job.advice and job.verdict != "ship" else ""


def alarming(job: JobView) -> list[str]:
    """Name the metrics that are past their usual threshold, and that no check looks at."""
    figures, checked = job.rag.metrics if job.rag else {}, {check.name for check in job.checks}
    if "uncited_rate" in job.not_gated:
        # To cite nothing is no fault in a system that need not cite.
        checked |= {"uncited_rate", "citation_recall"}
    return [
        name for name, each in figures.items() if name not in checked and metric_named(name).is_alarming(each.value)
    ]


def _topics(checks: Iterable[Check]) -> list[str]:
    return list(dict.fromkeys(map(topic_of, checks)))


def topic_of(check: Check) -> str:
    return (
        _AXES.get(check.axis) or _TOPICS.get(check.name.partition("[")[0]) or metric_named(metric_of(check.name)).topic
    )


def _listed(topics: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(topics[:-1]), topics[-1]]))

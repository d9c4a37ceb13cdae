"""A verdict for someone who does not know the checks by name."""

from collections.abc import Iterable

from leadline.core.results import Check
from leadline.engine.jobs.shapes import JobView
from leadline.gate.thresholds import AMOUNTS, is_change, metric_of
from rag_eval.metrics import metric_named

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

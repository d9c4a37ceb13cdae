"""Picks the failing samples that a report shows, and says in a line what is wrong with one."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest

from sqlmodel import Session, col, func, select

from leadline.core.results import Check, worst_first
from leadline.engine.jobs.samples import view_samples
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.engine.jobs.views import get_job
from leadline.evaluations import EVALUATIONS
from leadline.gate.thresholds import metric_of
from leadline.reports.outline import leader
from leadline.reports.sheets import flat_row
from leadline.store.tables import Sample
from rag_eval.citations.report import CitationReport
from rag_eval.metrics import metric_named
from rag_eval.records import Step

_CANDIDATES, _LONGEST_EXPECTED = 30, 40


def holder_of(job: JobView) -> str:
    """Name the job whose samples stand behind this one's checks: itself, or its leading variant."""
    return next((each.job_id for each in job.variants if each.name == leader(job) and each.job_id), job.id)


def pick_failing(session: Session, job: JobView, axis: str, most: int) -> tuple[list[SampleView], int]:
    """Pick a few of each cause or task, so that one common fault does not hide the others, and count them all."""
    holder = get_job(session, holder_of(job))
    group = func.coalesce(col(Sample.facts)["cause"].as_string(), col(Sample.task))
    nearest = func.abs(func.coalesce(col(Sample.length), 0) - (job.context_length or 0))
    failed = select(Sample.key, group, col(Sample.facts)["question_id"].as_string()).where(
        Sample.job_id == holder.id, Sample.axis == axis, ~col(Sample.passed)
    )
    groups: dict[str | None, list[str]] = {}
    named, worse, ranks = _named_by_findings(job), _worse(job), {}
    in_order = failed.order_by(nearest, col(Sample.score).nulls_last(), col(Sample.position))
    for key, name, asked in session.exec(in_order):
        groups.setdefault(name, []).append(key)
        ranks[key] = asked not in worse, asked not in named
    keys = sorted(filter(None, chain.from_iterable(zip_longest(*groups.values()))), key=ranks.__getitem__)
    return view_samples(session, holder, keys[:most], passages=True), len(keys)


def stored_candidates(session: Session, job: JobView) -> list[SampleView]:
    return [sample for axis in EVALUATIONS for sample in pick_failing(session, job, axis, _CANDIDATES)[0]]


def choose_examples(job: JobView, samples: Sequence[SampleView], count: int = 3) -> list[SampleView]:
    """Choose one for each check that does not pass, and one of each cause or task before a second of any.

    Against a baseline they are answers that got worse, if any did. Those that a finding names come first.
    """
    left = [sample for sample in samples if sample.passed is False and sample.variant in (None, leader(job))]
    named, worse = _named_by_findings(job), _worse(job)
    if any(_id(sample) in worse for sample in left):
        left = [sample for sample in left if sample.axis != "rag" or _id(sample) in worse]
    left.sort(key=lambda sample: named.index(_id(sample)) if _id(sample) in named else len(named))
    wanting = [check for check in worst_first(job.checks) if check.outcome != "pass"]
    chosen: list[SampleView] = []
    while left and wanting and len(chosen) < count:
        kinds = {_kind(sample) for sample in chosen}
        unshown = [check for check in wanting if not any(_shows(sample, check) for sample in chosen)]
        best = max(left, key=lambda sample: _merit(sample, unshown, wanting, _kind(sample) not in kinds))
        chosen.append(best)
        left.remove(best)
    return chosen


def describe(job: JobView, sample: SampleView) -> tuple[str, str]:
    """Say which sample it is, what changed in its passages since the baseline, and what went wrong."""
    row, facts = flat_row(sample), sample.facts
    cause = (facts.get("cause") or ", ".join(facts.get("failed_checks", ()))).replace("_", " ")
    asked = row["question"] or sample.detail.get("asked")
    title = f"{row['id'] or sample.key}{f' ({cause})' if cause else ''}{f': {asked}' if asked else ''}"
    expected = ", ".join(str(row["expected"]).splitlines())
    expected = expected if len(expected) <= _LONGEST_EXPECTED else expected[: _LONGEST_EXPECTED - 1] + "…"
    reply = f'Expected "{expected}", got "{row["reply"]}"' if expected else f'It said "{row["reply"]}"'
    changed = job.comparison.rag.passages.get(_id(sample)) if job.comparison and job.comparison.rag else None
    return title, " ".join(filter(None, (changed, next(_faults(sample), reply))))


def _id(sample: SampleView) -> str:
    return str(sample.facts.get("question_id", ""))


def _worse(job: JobView) -> set[str]:
    return {move.id for move in job.comparison.rag.worse} if job.comparison and job.comparison.rag else set()


def _named_by_findings(job: JobView) -> list[str]:
    return [name for finding in job.findings for name in finding.examples]


def _faults(sample: SampleView) -> Iterator[str]:
    if not (scored := sample.scored):
        return
    cause, reply, report = sample.facts.get("cause"), scored.answer.answer, scored.citations
    if scored.answer.passages_only:
        gold, found = (
            ", ".join(names) for names in (scored.strata.get("document", ()), sample.facts.get("sources", ()))
        )
        yield f"The gold is in {gold or 'no named document'}; the passages came from {found or 'none'}."
    elif scored.scores.get("right_abstention_rate") == 0:
        yield f'It should have refused, and said "{reply}"'
    elif cause == "cited_wrongly":
        yield from _citation_faults(report, reply)
    elif cause == "not_retrieved" and scored.answer.steps:
        yield _searches(scored.answer.steps, scored.missed_gold)
    elif cause == "incomplete":
        yield "It leaves out: " + "; ".join(f'"{fact}"' for fact in scored.missing)
    elif cause == "unsupported":
        yield from (f'No context says: "{claim}"' for claim in scored.unsupported)
    elif not cause:
        yield from filter(None, map(scored.reasons.get, sample.facts.get("failed_checks", ())))


def _citation_faults(report: CitationReport, reply: str) -> Iterator[str]:
    for each in report.citations:
        if each.is_miss and each.quote:
            yield f'This quote is in no context: "{each.quote}"'
        elif each.is_miss:
            yield f"It cites [{each.context}], which was not retrieved."
        elif each.outcome == "wrong_source":
            yield f'This quote is not from [{each.context}]: "{each.quote}"'
    if report.uncited:
        yield f'It cites nothing: "{reply}"'


def _searches(steps: Sequence[Step], missed_gold: Mapping[int, list[int]]) -> str:
    """Say whether any of an agent's searches found what the model lacked, and what was searched for."""
    finders = [steps[at] for found in missed_gold.values() for at in found]
    queries = ", ".join(f'"{step.query}"' + " (failed)" * bool(step.error) for step in finders or steps if step.query)
    outcome = "A search found the gold passage, but it was dropped" if finders else "No search found the gold passage"
    return f"{outcome}. Queries: {queries or 'not recorded'}"


def _kind(sample: SampleView) -> tuple[str | None, str | None]:
    return sample.facts.get("cause"), sample.task


def _merit(sample: SampleView, unshown: Sequence[Check], wanting: Sequence[Check], is_new: bool) -> list[bool]:
    bears = any(_shows(sample, check) for check in wanting)
    return [*(_shows(sample, check) for check in unshown), bears, is_new]


def _shows(sample: SampleView, check: Check) -> bool:
    """Tell whether a failing sample is one of those that pull a check down."""
    if sample.axis != "rag" or check.axis != "rag":
        return sample.axis == check.axis or (sample.axis == "sweep" and check.name == "domain_effective_length")
    name, facts = metric_of(check.name), sample.facts
    if name in facts.get("ratios", {}):
        return bool(facts["ratios"][name][0]) and facts.get("cause") == "cited_wrongly"
    perfect = int(metric_named(name).better == "higher")
    return bool(facts.get("scores", {}).get(name, perfect) != perfect)

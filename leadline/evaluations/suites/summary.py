"""A suite's figures. The samples that share a question are one cluster."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from leadline.core import stats
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Part, Spent
from leadline.evaluations.base.series import Entry, Series
from leadline.evaluations.suites.shapes import MEASURE, SuitePlan, SuiteResult, SuiteSample
from leadline.store.blobs import digest


def summarise_suites(part: Part[list[SuitePlan], SuiteSample]) -> list[SuiteResult]:
    return [_summarise(plan, part.samples) for plan in part.plan]


def suite_series(part: Part[list[SuitePlan], SuiteSample]) -> Iterator[Series]:
    for plan in part.plan:
        entries, seen = [], Counter[str]()
        for each in sorted((each for each in part.samples if each.suite == plan.name), key=lambda each: each.index):
            # A question may be asked at several depths, always in the same order.
            question = digest([each.part, each.question_id, each.question])
            seen[question] += 1
            entries.append(Entry(f"{question}:{seen[question]}", each.score, each.question_id, each.part))
        yield Series(title=plan.title, check=f"{plan.name}_drop", method=plan.method, entries=entries)


def spent_on_suites(part: Part[list[SuitePlan], SuiteSample]) -> Spent:
    return Spent([sample.usage for sample in part.samples], [sample.judge_usage for sample in part.samples])


def _summarise(plan: SuitePlan, samples: Iterable[SuiteSample]) -> SuiteResult:
    facts = [fact for fact in samples if fact.suite == plan.name]
    score, breakdowns = _figure(facts), {}
    for dimension in dict.fromkeys(dimension for fact in facts for dimension in fact.groups):
        groups = stats.grouped((fact.groups[dimension], fact) for fact in facts if dimension in fact.groups)
        breakdowns[dimension] = {value: _figure(groups[value]) for value in sorted(groups, key=_natural_order)}
    for name in dict.fromkeys(name for fact in facts for name in fact.measures):
        rescored = [fact.model_copy(update={"score": fact.measures.get(name)}) for fact in facts]
        breakdowns.setdefault(MEASURE, {})[name] = _figure(rescored)
    return SuiteResult(
        name=plan.name,
        title=plan.title,
        score=score,
        scored=score.n,
        planned=len(facts),
        breakdowns=breakdowns,
        labels=plan.labels,
        method=plan.method,
        length=plan.data_length or plan.method.get("length"),
    )


def _figure(facts: Sequence[SuiteSample]) -> Figure:
    return stats.stratified(
        [
            stats.clustered((f.question_id, f.score) for f in facts if f.part == part and f.score is not None)
            for part in sorted({fact.part for fact in facts})
        ]
    )


def _natural_order(value: str) -> tuple[int, str]:
    """Sort 8k before 16k, and T2 before T10."""
    digits = "".join(filter(str.isdecimal, value.partition(" ")[0]))
    return len(digits), value

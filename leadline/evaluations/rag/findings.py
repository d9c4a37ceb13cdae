"""Says why a job's answers fail, with counts and examples. Where the answers show no reason, it says nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from leadline.evaluations.base.evaluation import Part, Shortfalls
from leadline.evaluations.rag.shapes import RagChange, RagPlan, RagSample
from leadline.extras import has_extra
from leadline.gate.thresholds import is_change, metric_of
from rag_eval.causes import KINDS, kind_of_failure
from rag_eval.findings import CHANCE, Finding, Outcome, find_gatherings, find_kinds, find_topics, finding_of, such_as
from rag_eval.judges.local.languages import ENGLISH, is_english, language_of
from rag_eval.metrics import METRICS
from rag_eval.metrics.steps import TOOLS_FAILED
from rag_eval.retrieval.locate import find_documents

_Part = Part[RagPlan, RagSample]
_Found = tuple[Finding, list[Outcome]]
_OF_ANY_FAILURE = ("regressions", "failure_rate")
_LEAST_SHARE, _NEARLY_ALL, _MOST_NAMED = 0.2, 0.8, 3
# Failures that gather in one place are easier to act on, so they go before up to twice as many that do not.
_WEIGHT_OF_A_PLACE = 2


def explain(part: _Part, change: RagChange | None, short: Shortfalls) -> list[Finding]:
    """Return the findings, the strongest first.

    Where a check against the baseline is missed, only the answers that got worse are explained.
    """
    samples = [each for each in part.samples if not each.problem]
    whole = "the {:,} failed answers"
    if change and any(map(is_change, short.missed)):
        worse = {move.id for move in change.worse} | change.lost.keys()
        samples = [each for each in samples if each.question_id in worse or not _has_failed(each)]
        whole = "the {:,} answers that got worse"
    if not any(map(_has_failed, samples)):
        return []
    outcomes, by_id = _outcomes(samples), {each.question_id: each for each in samples if _has_failed(each)}
    found = list(_never_retrieved(part, outcomes))
    found += find_gatherings(_without(outcomes, found))
    failed = [each for each in outcomes if each.failed and _checks_on([by_id[each.id]], short)]
    found += find_kinds(
        _without(failed, found), whole.format(sum(each.failed for each in outcomes)), _LEAST_SHARE * len(failed)
    )
    for finding, members in found:
        own = [by_id[each.id] for each in members]
        finding.checks = _checks_on(own, short)
        finding.message = " ".join([finding.message, *_particulars(part, finding.kind, own)])
    return sorted((each for each, _ in found), key=_strength, reverse=True)


def _strength(finding: Finding) -> tuple[bool, int]:
    return bool(finding.checks), finding.count * (_WEIGHT_OF_A_PLACE if finding.where else 1)


def _has_failed(sample: RagSample) -> bool:
    return bool(sample.cause) or _had_no_tool(sample)


def _had_no_tool(sample: RagSample) -> bool:
    return any(failure.kind == TOOLS_FAILED.kind for failure in sample.failures.values())


def _outcomes(samples: Sequence[RagSample]) -> list[Outcome]:
    outcomes, knows_languages = [], has_extra("judge")
    for sample, strata in zip(samples, find_topics([each.question for each in samples]), strict=True):
        strata += [f"{dimension}:{value}" for dimension, values in sample.strata.items() for value in values]
        if knows_languages:
            strata.append(f"language:{ENGLISH if is_english(sample.question) else language_of(sample.question)}")
        kind = "tool_failed" if _had_no_tool(sample) else kind_of_failure(sample.cause, sample.gap, sample.scores)
        outcomes.append(Outcome(sample.question_id, sample.cluster, _has_failed(sample), strata, kind))
    return outcomes


def _without(outcomes: Sequence[Outcome], found: Sequence[_Found]) -> list[Outcome]:
    explained = {each.id for _, members in found for each in members}
    return [each for each in outcomes if each.id not in explained]


def _checks_on(samples: Sequence[RagSample], short: Shortfalls) -> list[str]:
    """Name the checks that these failed answers pull down. One whose metric names its own fix needs no finding."""

    def is_explained(name: str) -> bool:
        metric = METRICS.get(name)
        return name in _OF_ANY_FAILURE or bool(
            metric and not metric.advice and any(each.falls_short_on(metric) for each in samples)
        )

    unscored = {name for each in samples if _had_no_tool(each) for name in each.failures}
    missed = [check for check in short.missed if is_explained(metric_of(check))]
    return missed + [check for check in short.unmeasured if metric_of(check) in unscored]


def _never_retrieved(part: _Part, outcomes: Sequence[Outcome]) -> Iterator[_Found]:
    """Find the documents that hold gold and that no question retrieved, where chance does not explain that."""
    samples = [each for each in part.samples if each.sources]
    gold = {each.question_id: each.strata.get("document", []) for each in samples}
    documents = {name: "" for names in gold.values() for name in names}
    earlier = {key: each.sources for key, each in (part.baseline.scores if part.baseline else {}).items()}
    # With no corpus, a passage may name its document by a URL or a longer path.
    sources = {name for names in (*earlier.values(), *(each.sources for each in samples)) for name in names}
    known = {name: [name] if part.plan.corpus_id else find_documents(name, documents) for name in sources}
    now: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        now[sample.question_id].update(name for source in sample.sources for name in known[source])
    before = {key: [name for source in earlier.get(key, ()) for name in known[source]] for key in now}
    seen = Counter(name for names in now.values() for name in names if name in documents)
    unseen = documents.keys() - seen.keys()
    # Most documents also turn up for questions that are not about them, so it tells against one that never does.
    astray = {name for key, names in now.items() for name in names if name in documents and name not in gold[key]}
    bar = CHANCE / max(len(documents), 1)
    lost = _too_often_missed(before, now, unseen, bar)
    gone = sorted(lost | _too_often_missed(gold, now, unseen, bar / (1 - len(astray) / (len(documents) + 1))))
    if len(astray) >= _NEARLY_ALL * len(seen) > 0 and _are_too_many(len(unseen), seen):
        gone = sorted(unseen)
    members = [each for each in outcomes if each.failed and set(gold.get(each.id, ())).intersection(gone)]
    if members:
        named = ", ".join(gone[:_MOST_NAMED]) + f" and {len(gone) - _MOST_NAMED:,} more" * (len(gone) > _MOST_NAMED)
        message = (
            f"{named} {'is' if len(gone) == 1 else 'are'} {'no longer' if lost else 'never'} retrieved for any "
            f"question, and {len(members):,} failed answers have their gold there{such_as([e.id for e in members])}. "
        )
        where = [f"document:{name}" for name in gone]
        yield finding_of(members, message + KINDS["never_retrieved"].fix, "never_retrieved", where), members


def _too_often_missed(
    expected: Mapping[str, Sequence[str]], retrieved: Mapping[str, set[str]], unseen: set[str], bar: float
) -> set[str]:
    """Name the unseen documents that were expected for more questions than other documents' misses could explain."""
    wanted = Counter(name for names in expected.values() for name in names)
    missed = sum(name not in retrieved[key] for key, names in expected.items() for name in names)
    total, found = wanted.total(), set()
    for name in sorted(unseen, key=lambda name: (-wanted[name], name)):
        missed, total = missed - wanted[name], total - wanted[name]
        if not wanted[name] or missed == total or ((missed + 1) / (total + 2)) ** wanted[name] > bar:
            break
        found.add(name)
    return found


def _are_too_many(unseen: int, seen: Counter[str]) -> bool:
    """Tell whether more documents are unseen than bad luck explains, though each may have only a question or two.

    Bad luck leaves about as many unseen as it leaves seen just once, and their number is then a Poisson count.
    """
    usual = 1 + sum(times == 1 for times in seen.values())
    return 1 - sum(math.exp(n * math.log(usual) - usual - math.lgamma(n + 1)) for n in range(unseen)) <= CHANCE


def _particulars(part: _Part, kind: str | None, samples: Sequence[RagSample]) -> Iterator[str]:
    """Add the figures that say how far to move a setting."""
    samples = [each for each in samples if each.passages]
    if kind not in ("ranked_low", "split") or not samples:
        return
    count = median(each.passages or 0 for each in samples)
    size = median((each.context_characters or 0) / (each.passages or 1) for each in samples)
    scores = part.baseline.scores if part.baseline else {}
    earlier = [scores[each.question_id].passages for each in samples if each.question_id in scores]
    before = median(filter(None, earlier)) if any(earlier) else count
    was = f", where the baseline had {before:,.0f}" * (before != count)
    yield f"They had {count:,.0f} passage{'s' * (count != 1)} of about {size:,.0f} characters{was}."
    if ranks := sorted(each.deep_rank for each in samples if each.deep_rank):
        enough = ranks[len(ranks) // 2]
        yield f"A `top_k` of {enough} would reach the gold for {sum(rank <= enough for rank in ranks):,} of them."

"""Compares a job's answers with its baseline's, question by question, and tests those that newly fail."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from leadline.core import stats
from leadline.core.results import Coverage, Method
from leadline.core.stats import Figure, sign_test
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.rag.baseline import EVERY_METRIC, QuestionScores, pair_scores
from leadline.evaluations.rag.shapes import QuestionChange, RagChange, RagPlan, RagSample
from leadline.gate.checks import Criterion
from rag_eval.metrics import JOB_METRICS, Metric, metric_named

# The least change by which a single question is listed as better or worse.
_NOTICEABLE = 0.01
_BY_WORDS = [metric.name for metric in JOB_METRICS if metric.by_words]
_KNOWN_REFUSALS = ("right_abstention_rate", "wrong_abstention_rate")
_Pairs = Mapping[str, tuple[QuestionScores, QuestionScores]]
# How often chance alone may hold a release, and fail it. Six answers against none do the first, and seven the second.
_HOLDS, _FAILS = 0.025, 0.008
_MOST_NAMED = 5
_PASS_MARKS: dict[str, float] = {
    "correctness": 0.5,
    "right_abstention_rate": 1,
    "wrong_abstention_rate": 0,
    "faithfulness": 1,
    "answer_relevance": 0.5,
    "span_recall": 0.5,
    "citation_miss_rate": 0,
    "wrong_source_rate": 0,
    "uncited_rate": 0,
}
"""The score with which one answer passes. Of an answer that changes in several ways, the first change here counts."""


def compare_rag(before: Brief, after: Brief, warnings: list[str]) -> RagChange:
    by_words = [name for name in _BY_WORDS if not _judged_alike(before.method, after.method, name)]
    old, new = (_scored_alike(side, by_words) for side in (before, after))
    judged = sum(by_meaning(side.method, "correctness") for side in (before, after))
    if judged and "correctness" in by_words:
        how = "by word match" if judged == 1 else "with an earlier release's judge"
        warnings.append(f"One job scored correctness {how}, so both are compared by word match.")
    pairs = pair_scores(old, new)
    both = {key: (old[earlier].beside(new[key]), new[key]) for key, earlier in pairs.items()}
    if labelled := sum(bool(b.unlabelled.keys() - a.unlabelled.keys()) for a, b in both.values()):
        warnings.append(f"For {labelled:,} of the questions, a person's label is compared with a judge's score.")
    left = old.keys() - pairs.values()
    metrics = _shared_metrics(list(old.values()), list(new.values()))
    watched = [name for name in sorted(metrics) if name in after.gated or is_usually_gated(metric_named(name))]
    # A metric that follows from another would list the same answers again.
    watched = [name for name in watched if not metric_named(name).follows]
    moves, lost = sorted(_moves(both, watched), key=lambda move: move.gain), _lost(both, watched)
    values = {metric: own for metric in sorted(metrics) if (own := _values(metric, both.values()))}
    with_labels = _with_labels(values, [(old[earlier], new[key]) for key, earlier in pairs.items()])
    warnings += [
        f"People's labels moved the baseline's {name} from {values[name][0]:.3f} to {value:.3f}, and the candidate "
        "lacks them. A label corrects the judge and changes nothing in the system, so the change leaves them out."
        for name, value in with_labels.items()
        if not metric_named(name).follows
    ]
    return RagChange(
        values=values,
        with_labels=with_labels,
        paired=len(pairs),
        changed=[key for key in new if key not in pairs and key in left],
        added=[key for key in new if key not in pairs and key not in left],
        removed=[key for key in old if key in left and (key not in new or key in pairs)],
        metrics={metric: _metric_change(metric, list(both.values())) for metric in sorted(metrics)},
        coverage={metric: _pair_coverage(metric, both.values()) for metric in sorted(metrics)},
        worse=[move for move in moves if move.gain < 0],
        better=[move for move in reversed(moves) if move.gain > 0],
        lost=lost,
        passages={move.id: told for move in moves if move.gain < 0 and (told := _passages_change(*both[move.id]))},
        earlier_ids={key: pairs[key] for key in (*(move.id for move in moves), *lost) if pairs[key] != key},
        by_words=[name for name in by_words if name in metrics],
    )


def _passages_change(before: QuestionScores, after: QuestionScores) -> str | None:
    if before.passages is None or after.passages is None:
        return None
    if before.passages_hash == after.passages_hash:
        return "Its passages are the same."
    old, new = (f"rank {round(1 / mrr)}" if (mrr := side.scores.get("mrr")) else "none" for side in (before, after))
    changes = [f"the gold went from {old} to {new}"] * (old != new)
    changes += [f"{before.passages} became {after.passages}"] * (before.passages != after.passages)
    for word, ours, theirs in (("lost", before, after), ("gained", after, before)):
        if names := [name for name in ours.sources if name not in theirs.sources]:
            changes.append(f"{word} {names[0]}" + f" and {len(names) - 1} more" * (len(names) > 1))
    return f"Its passages changed: {'; '.join(changes) or 'other text from the same documents'}."


def by_meaning(method: Method | None, metric: str) -> bool:
    return metric in (method or {}).get("by_meaning", ())


def _judged_alike(before: Method | None, after: Method | None, metric: str) -> bool:
    """Tell whether both jobs scored the metric by meaning, and in the same release's way."""
    old, new = (dict((method or {}).get("by_meaning", {})).get(metric) for method in (before, after))
    return old is not None and old == new


def _scored_alike(job: Brief, by_words: Sequence[str]) -> dict[str, QuestionScores]:
    """Swap what this job scored by meaning, and the other by words, for its own word match. Relevance keeps none."""
    swapped = [name for name in by_words if by_meaning(job.method, name)]

    def alike(question: QuestionScores) -> QuestionScores:
        scores = {name: score for name, score in question.scores.items() if name not in swapped}
        scores |= {"correctness": scores["word_match"]} if "correctness" in swapped and "word_match" in scores else {}
        unscored = [name for name in question.unscored if name not in swapped]
        unlabelled = {name: score for name, score in question.unlabelled.items() if name not in swapped}
        return question.model_copy(update={"scores": scores, "unscored": unscored, "unlabelled": unlabelled})

    return {key: alike(question) for key, question in job.scores.items()} if swapped else dict(job.scores)


def _shared_metrics(old: Sequence[QuestionScores], new: Sequence[QuestionScores]) -> set[str]:
    """Name the metrics of both, with any that a job tried and never scored, whose check is then unmeasured."""
    named = [{metric for q in side for metric in (*q.scores, *q.ratios, *q.unscored)} for side in (old, new)]
    # A job with no answers at all does not tell which metrics it tried.
    telling = [metrics for metrics in named if metrics != {EVERY_METRIC}]
    return set.intersection(*telling) - {EVERY_METRIC} if telling else set()


def _metric_change(metric: str, pairs: Sequence[tuple[QuestionScores, QuestionScores]]) -> Figure:
    """The turns of a conversation are one cluster."""
    keyed = [(b.conversation or place, a, b) for place, (a, b) in enumerate(pairs)]
    counted = [(key, a.ratios[metric], b.ratios[metric]) for key, a, b in keyed if metric in a.ratios.keys() & b.ratios]
    if counted:
        return stats.difference(_pooled((key, new) for key, _, new in counted), _pooled(c[:2] for c in counted))
    scored = [(key, a.scores, b.scores) for key, a, b in keyed if metric in a.scores and metric in b.scores]
    if metric == "abstention_rate":
        # To begin refusing what ought to be refused is no rise in refusals.
        scored = [(key, a, b) for key, a, b in scored if "right_abstention_rate" not in b]
    return stats.paired([stats.clustered((key, b[metric] - a[metric]) for key, a, b in scored)])


def _values(metric: str, pairs: Iterable[tuple[QuestionScores, QuestionScores]]) -> tuple[float, float] | None:
    """Return each job's value over the questions on which both have one."""

    def count(side: QuestionScores) -> tuple[float, int]:
        return side.ratios.get(metric) or (side.scores.get(metric, 0), metric in side.scores)

    counts = [both for old, new in pairs if (both := (count(old), count(new)))[0][1] and both[1][1]]
    values = [sum(hits for hits, _ in side) / sum(total for _, total in side) for side in zip(*counts, strict=True)]
    return (values[0], values[1]) if values else None


def _with_labels(
    values: Mapping[str, tuple[float, float]], pairs: Sequence[tuple[QuestionScores, QuestionScores]]
) -> dict[str, float]:
    """Return the baseline's own value wherever labels that it alone has make it differ from the one compared."""
    names = {name for old, new in pairs for name in old.unlabelled.keys() - new.unlabelled.keys()} & values.keys()
    return {name: own[0] for name in sorted(names) if (own := _values(name, pairs)) and own[0] != values[name][0]}


def _pooled(counts: Iterable[tuple[str | int, tuple[int, int]]]) -> Figure:
    hits: Counter[str | int] = Counter()
    totals: Counter[str | int] = Counter()
    for key, (hit, total) in counts:
        hits[key] += hit
        totals[key] += total
    return stats.ratio((hits[key] for key in totals), totals.values())


def _pair_coverage(metric: str, pairs: Iterable[tuple[QuestionScores, QuestionScores]]) -> Coverage:
    scored = lost = 0
    for pair in pairs:
        if all(metric in side.scores or metric in side.ratios for side in pair):
            scored += 1
        elif any(side.lacks(metric) for side in pair):
            lost += 1
    return Coverage(scored=scored, planned=scored + lost)


def by_question(moves: Iterable[QuestionChange]) -> dict[str, list[QuestionChange]]:
    grouped: dict[str, list[QuestionChange]] = {}
    for move in moves:
        grouped.setdefault(move.id, []).append(move)
    return grouped


def is_usually_gated(metric: Metric) -> bool:
    return metric.target is not None or metric.drop is not None or metric.firm_drop


def _moves(pairs: _Pairs, watched: Sequence[str]) -> Iterator[QuestionChange]:
    for key, (a, b) in pairs.items():
        for metric in watched:
            before, after = _value(a, metric), _value(b, metric)
            if before is not None and after is not None and abs(after - before) >= _NOTICEABLE:
                yield QuestionChange(id=key, question=b.question, metric=metric, before=before, after=after)


def _value(question: QuestionScores, metric: str) -> float | None:
    # Where a question is known to be answerable or not, a metric of its own says whether a refusal is good.
    if metric == "abstention_rate" and not question.scores.keys().isdisjoint(_KNOWN_REFUSALS):
        return None
    hits, total = question.ratios.get(metric, (0, 0))
    return hits / total if total else question.scores.get(metric)


def _lost(pairs: _Pairs, watched: Sequence[str]) -> dict[str, str]:
    return {
        key: b.question
        for key, (a, b) in pairs.items()
        if b.unscored and any(b.lacks(metric) and not a.lacks(metric) for metric in (EVERY_METRIC, *watched))
    }


def regressions(part: Part[RagPlan, RagSample], change: RagChange, unchecked: Collection[str]) -> Criterion:
    """Hold the answers that newly fail to the user's limit, or to what chance allows beside those newly passing."""
    turned, limit = _turned(part, change, unchecked), part.job.gate.regressions
    failing = [move for move in turned if move.gain < 0]
    count, subject, may_fail = len(failing), "The number of answers that newly fail", True
    if not isinstance(limit, int):
        cluster_of, net = {sample.question_id: sample.cluster for sample in part.samples}, Counter[str]()
        for move in turned:
            net[cluster_of.get(move.id, move.id)] += 1 if move.gain > 0 else -1
        count, passing = sum(each < 0 for each in net.values()), sum(each > 0 for each in net.values())
        limit = bisect_left(range(2 * passing + 20), True, key=lambda worse: sign_test(worse, passing) <= _HOLDS) - 1
        unit = "conversations" if len(net) < len(turned) else "answers"
        subject = f"With {passing:,} that newly pass, the number of {unit} that newly fail"
        is_by_words = any(move.metric in change.by_words for move in failing)
        may_fail = sign_test(count, passing) <= _FAILS and not is_by_words
    named = ", ".join(move.id for move in failing[:_MOST_NAMED]) + (" and others" if len(failing) > _MOST_NAMED else "")
    figure = Figure(value=count, low=count, high=count, n=change.paired)
    return replace(
        Criterion("regressions", "rag", "target", "at_most", limit, subject, figure, None),
        advice=f"Read the answers that newly fail: {named}." if may_fail else None,
        to_decide=f"Read {named}. If they will do, make this job the baseline, or set `gate.regressions` to a number.",
        show="{:,.0f}".format,
        may_fail=may_fail,
    )


def _turned(part: Part[RagPlan, RagSample], change: RagChange, unchecked: Collection[str]) -> list[QuestionChange]:
    """Give, for each answer that newly fails or newly passes, the change that made it so."""
    gate, own = part.job.gate, {check.name: check.min or 1 for check in part.plan.checks}
    marks = {name: mark for name, mark in _PASS_MARKS.items() if gate.threshold(name) is not None} | own
    if "correctness" in change.metrics:
        # A refusal is a wrong answer already, and a right answer may rest on another passage than the gold one.
        unchecked = {*unchecked, "wrong_abstention_rate", "span_recall"}
    turned: dict[str, QuestionChange] = {}
    for name in (name for name in marks if name not in unchecked):
        sign = 1 if metric_named(name).better == "higher" else -1
        for move in (move for move in (*change.worse, *change.better) if move.metric == name):
            passed, passes = (sign * score >= sign * marks[name] for score in (move.before, move.after))
            # One more unsupported claim is a new fault, also in an answer that had another.
            if passed != passes or name == "faithfulness":
                turned.setdefault(move.id, move)
    return list(turned.values())

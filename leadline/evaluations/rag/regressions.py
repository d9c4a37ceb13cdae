"""The `regressions` check: the answers that newly fail, against those that newly pass."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from leadline.core.stats import Figure, sign_test
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.rag.shapes import QuestionChange, RagChange, RagPlan, RagSample
from leadline.gate.checks import Criterion
from rag_eval.metrics import metric_named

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

"""The RAG checks: one for each metric and amount, for its change from the baseline, and for any stratum."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.shapes import suggest
from leadline.core.stats import Figure, sign_test
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.rag.baseline import renewed_baseline
from leadline.evaluations.rag.compare import compare_rag, is_usually_gated, question_scores
from leadline.evaluations.rag.shapes import QuestionChange, RagChange, RagPlan, RagResult, RagSample
from leadline.evaluations.rag.summary import (
    amount_of,
    count_audited,
    coverage_of,
    figure_of,
    is_vouched,
    judged_first,
    judges_error,
    unchecked,
)
from leadline.gate.checks import MOST_QUESTIONS_ADVISED, Criterion, Size, check, unless_few_pair
from leadline.gate.thresholds import AMOUNTS, in_stratum
from rag_eval.findings import such_as
from rag_eval.metrics import JOB_METRICS, Metric, metric_named

_Part = Part[RagPlan, RagSample]
_BY_WORDS = (
    "Add `correctness` to `rag.metrics`, for any baseline too, so that a judge reads the answers: a word match misses "
    "those that are put differently."
)
_MAY_BE_REFUSALS = (
    "With no judge, a refusal that is not recognised counts as an uncited answer. List your system's refusals under "
    "`rag.refusals`, or add `answer_relevance` to `rag.metrics` so that a judge reads the answers."
)
# If more answers than this are uncited, it is a fault whether or not they are refusals.
_MOST_UNSEEN_REFUSALS = 0.5
# A judge whose error is not known may flag many faithful answers: RAGAS flags 38% of those in MTRAG.
_UNFAITHFUL_BY_ANY_JUDGE = 0.5
_IN_THE_INPUT = ("misread", "no_context_text", "unplaced_contexts", "language_unread", "language_differs")
_OF_SUBSTANCE = ("faithfulness", "correctness", "completeness", "span_recall")
# What an answer must record for each kind of amount, and the advice where it is too large.
_BY_AMOUNT = {
    "latency": ("`latency_ms`", "Answers are slow: send fewer passages, cap the output, or serve a smaller model."),
    "steps": ("`steps`", "The agent makes many calls: read the samples' steps for repeated queries, or cap its turns."),
    "tokens": ("`usage`", "Answers take too many tokens: send fewer or shorter passages, or cap the output."),
}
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


def rag_criteria(part: _Part, rag: RagResult) -> Iterator[Criterion]:
    excused = unchecked(part)
    criteria = list(_by_the_gate(part, rag, excused))
    yield from criteria
    yield from _failures(part, is_held=any(check(each, strict=False).outcome != "pass" for each in criteria))
    telling = {*_OF_SUBSTANCE, *part.job.gate.own}.intersection(each.name for each in criteria)
    if "uncited_rate" in excused and not telling and not part.job.gate_written:
        subject = "Whether the answers are right or supported"
        why = "they seldom cite, and the job has neither gold answers nor a judge of faithfulness"
        remedy = "Give the questions gold answers, or add `faithfulness` to `rag.metrics`."
        yield Criterion("no_check", "rag", "target", "at_most", 0, subject, Figure(), None, why, to_measure=remedy)


def _by_the_gate(part: _Part, rag: RagResult, excused: Collection[str]) -> Iterator[Criterion]:
    gate = part.job.gate
    for metric in judged_first(name for name in rag.metrics if name not in excused):
        threshold, figure = _threshold(part, metric, rag), rag.metrics[metric.name]
        if threshold is not None and (figure.n or not metric.optional or metric.name in part.job.gate_written):
            yield _target(part, metric, threshold, figure, rag.coverage[metric.name], rag.questions)
    for key in AMOUNTS:
        if (ceiling := gate.threshold(key)) is not None:
            yield replace(_amount(key, ceiling, part.samples), size=_questions(rag.questions))
    for stratum, lines in gate.by.items():
        yield from _in_stratum(part, rag, stratum, lines)


def change_criteria(part: _Part, change: RagChange) -> Iterator[Criterion]:
    gate, excused, criteria = part.job.gate, unchecked(part), []
    known = [*(metric.name for metric in JOB_METRICS), *gate.own]
    whole = change.paired + len(change.changed) + max(len(change.added), len(change.removed))
    for metric in judged_first(name for name in known if name in change.metrics and name not in excused):
        applies = change.metrics[metric.name].n or not change.coverage[metric.name].enough or 2 * change.paired < whole
        if applies and (limit := gate.threshold(metric.change_name)) is not None:
            criteria.append(_change(metric, limit, change))
    if gate.regressions is not None:
        criteria.append(_regressions(part, change, excused))
    yield from (unless_few_pair(each, change.paired, whole, "questions") for each in criteria)


def _regressions(part: _Part, change: RagChange, excused: Collection[str]) -> Criterion:
    """Hold the answers that newly fail to the user's limit, or to what chance allows beside those newly passing."""
    turned, limit = _turned(part, change, excused), part.job.gate.regressions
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


def _turned(part: _Part, change: RagChange, excused: Collection[str]) -> list[QuestionChange]:
    """Give, for each answer that newly fails or newly passes, the change that made it so."""
    gate, own = part.job.gate, {check.name: check.min or 1 for check in part.plan.checks}
    marks = {name: mark for name, mark in _PASS_MARKS.items() if gate.threshold(name) is not None} | own
    if "correctness" in change.metrics:
        # A refusal is a wrong answer already, and a right answer may rest on another passage than the gold one.
        excused = {*excused, "wrong_abstention_rate", "span_recall"}
    turned: dict[str, QuestionChange] = {}
    for name in (name for name in marks if name not in excused):
        sign = 1 if metric_named(name).better == "higher" else -1
        for move in (move for move in (*change.worse, *change.better) if move.metric == name):
            passed, passes = (sign * score >= sign * marks[name] for score in (move.before, move.after))
            # One more unsupported claim is a new fault, also in an answer that had another.
            if passed != passes or name == "faithfulness":
                turned.setdefault(move.id, move)
    return list(turned.values())


def brief_rag(part: _Part) -> Brief:
    gate = part.job.gate
    in_strata = {key for lines in gate.by.values() for key, line in lines.items() if line is not None}
    gated = [
        metric.name
        for metric in judged_first(part.plan.metrics)
        if not is_usually_gated(metric)
        and any(key in in_strata or gate.threshold(key) is not None for key in (metric.name, metric.change_name))
    ]
    return Brief(question_scores(part.samples), part.plan.method, gated=gated)


def wanted_changes(part: _Part) -> list[str]:
    excused = unchecked(part)
    metrics = judged_first(name for name in part.plan.metrics if name not in excused)
    return [metric.change_name for metric in metrics if part.job.gate.threshold(metric.change_name) is not None]


def not_gated(part: _Part, rag: RagResult) -> list[str]:
    """Name the metrics that are checked wherever the data allows, and that this job's did not."""
    checked = rag.metrics.keys() - unchecked(part).keys()
    expected = (metric for metric in JOB_METRICS if part.job.gate.threshold(metric.name) is not None)
    return [each.name for each in expected if each.name not in checked and not each.optional]


def _threshold(part: _Part, metric: Metric, rag: RagResult) -> float | None:
    threshold = part.job.gate.threshold(metric.name)
    if threshold is None or metric.name in part.job.gate_written:
        return threshold
    if metric.name == "unfaithful_rate":
        is_a_judges_audit = part.plan.audit and part.plan.audit.cut and count_audited(metric.name, part.samples)
        is_known = judges_error(metric.name, part.samples) is not None and not is_a_judges_audit
        return threshold if is_known else max(threshold, _UNFAITHFUL_BY_ANY_JUDGE)
    if metric.name != "abstention_rate":
        return threshold
    # The default ceiling is raised by the questions that ought to be refused.
    unanswerable = rag.metrics.get("right_abstention_rate", Figure()).n / max(rag.metrics[metric.name].n, 1)
    return math.ceil(round(100 * (threshold + unanswerable * (1 - threshold)), 6)) / 100


def _questions(count: int, unit: str = "questions") -> Size:
    return Size(count, unit, MOST_QUESTIONS_ADVISED)


def _target(
    part: _Part, metric: Metric, threshold: float, figure: Figure, coverage: Coverage, questions: int
) -> Criterion:
    advice = _advice(metric, [each.question_id for each in part.samples if each.falls_short_on(metric)], "falls short")
    held = (metric.title, figure, coverage, metric.why_empty, advice)
    is_audited = count_audited(metric.name, part.samples) == figure.n < questions
    size = _questions(figure.n, "audited answers") if is_audited else _questions(questions)
    criterion = Criterion(metric.name, "rag", "target", metric.side, threshold, *held, size=size)
    if not coverage.enough:
        # No retry cures these, and their messages say what does.
        faults = (each.failures.get(metric.name) for each in part.samples)
        return replace(criterion, to_measure=next((f.message for f in faults if f and f.kind in _IN_THE_INPUT), None))
    if metric.by_words and metric.name not in part.plan.judged and not is_vouched(metric.name, part.samples):
        return _by_words(criterion)
    sees_refusals = part.plan.judged or part.plan.style.refusals
    if metric.name == "uncited_rate" and not sees_refusals and (figure.value or 0) <= _MOST_UNSEEN_REFUSALS:
        return replace(criterion, may_fail=False, to_decide=_MAY_BE_REFUSALS)
    too_low, too_high = judges_error(metric.name, part.samples) or (0, 0)
    return replace(criterion, too_low=too_low, too_high=too_high)


def _change(metric: Metric, limit: float, change: RagChange) -> Criterion:
    is_drop = metric.better == "higher"
    criterion = Criterion(
        metric.change_name,
        "rag",
        "target" if metric.firm_drop else "comparison",
        "at_most",
        limit,
        f"The {'drop' if is_drop else 'rise'} in {metric.words} from the baseline",
        change.metrics[metric.name].scaled(-1 if is_drop else 1),
        change.coverage[metric.name],
        "no unchanged question has a score in both jobs",
        _advice(metric, [move.id for move in change.worse if move.metric == metric.name], "got worse"),
        size=_questions(change.paired, "questions, here and in the baseline,"),
    )
    return _by_words(criterion) if metric.name in change.by_words else criterion


def _by_words(criterion: Criterion) -> Criterion:
    subject = f"{criterion.subject}, by word match,"
    return replace(criterion, subject=subject, may_fail=False, to_decide=_BY_WORDS)


def _amount(key: str, ceiling: float, samples: Sequence[RagSample]) -> Criterion:
    figure = amount_of(key, samples)
    lacking, advice = _BY_AMOUNT.get(key.partition("_")[0], _BY_AMOUNT["tokens"])
    lacking += " with a cost or a price" * (key == "cost")
    why = f"only {figure.n} of {len(samples)} answers have {lacking}, and 95% must"
    if not Coverage(scored=figure.n, planned=len(samples)).enough:
        figure = Figure(n=figure.n)
    held = (AMOUNTS[key], figure, None, why, advice, _show_amount, "More answers would decide it.")
    return Criterion(key, "rag", "target", "at_most", ceiling, *held)


def _show_amount(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:.4g}"


def _failures(part: _Part, *, is_held: bool) -> Iterator[Criterion]:
    """Hold back a release of which most answers failed, each for whatever cause, where no other check does."""
    ceiling, scored = part.job.gate.failure_rate, [sample for sample in part.samples if not sample.problem]
    if ceiling is None:
        return
    figure = stats.stratified([stats.clustered((sample.cluster, bool(sample.cause)) for sample in scored)])
    held = ("The share of answers that failed", figure, Coverage(scored=len(scored), planned=len(part.samples)))
    criterion = Criterion("failure_rate", "rag", "target", "at_most", ceiling, *held)
    if "failure_rate" in part.job.gate_written:
        yield criterion
    elif (figure.value or 0) > ceiling and not is_held:
        yield replace(criterion, may_fail=False, to_decide="Read the failed answers by cause, among the samples.")


def _in_stratum(part: _Part, rag: RagResult, stratum: str, lines: Mapping[str, float | None]) -> Iterator[Criterion]:
    dimension, _, value = stratum.partition(":")
    members = [sample for sample in part.samples if value in sample.strata.get(dimension, ())]
    for key, threshold in lines.items():
        if threshold is None or not (criterion := _of_members(replace(part, samples=members), key, threshold)):
            continue
        why = criterion.why_empty
        if not members:
            why = f"no answer has that {dimension} ({suggest(value, rag.strata.get(dimension, ()))})"
        subject = f"For {stratum}, {criterion.subject[0].lower()}{criterion.subject[1:]}"
        yield replace(criterion, name=in_stratum(key, stratum), subject=subject, why_empty=why)


def _of_members(part: _Part, key: str, threshold: float) -> Criterion | None:
    """Make one key's criterion for some of the samples, if the job has that figure."""
    if key in AMOUNTS:
        return _amount(key, threshold, part.samples)
    for metric in judged_first(part.plan.metrics):
        if key == metric.name:
            held = (figure_of(key, part.samples), coverage_of(key, part.samples))
            return _target(part, metric, threshold, *held, len({sample.question_id for sample in part.samples}))
        if key == metric.change_name and (baseline := renewed_baseline(part)):
            change = compare_rag(baseline, Brief(question_scores(part.samples), part.plan.method), [])
            if metric.name in change.metrics:
                return _change(metric, threshold, change)
    return None


def _advice(metric: Metric, ids: Sequence[str], verb: str) -> str | None:
    """Count the answers behind a check. A finding that explains the check takes the place of this."""
    if not ids:
        return None
    counted = f"{len(ids):,} answer{'s' * (len(ids) > 1)}{such_as(ids)}"
    if metric.advice:
        return f"In {counted}, {metric.advice[0].lower()}{metric.advice[1:]}"
    return f"{metric.title} {verb} in {counted}."

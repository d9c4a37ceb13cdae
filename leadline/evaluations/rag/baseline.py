"""Compares a job's answers with its baseline's, question by question, and tests those that newly fail.

If an earlier release of the local judge scored the baseline, its stored answers are judged again.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from pydantic import BaseModel, Field
from sqlmodel import col, select

from leadline.core import stats
from leadline.core.compact import Compactor
from leadline.core.results import Coverage, Method
from leadline.core.stats import Figure, sign_test
from leadline.errors import InputError
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.base.inputs import fingerprint, identity, load_answer, load_questions
from leadline.evaluations.rag.labels import unlabelled_scores
from leadline.evaluations.rag.scoring import JobScorer
from leadline.evaluations.rag.shapes import QuestionChange, RagChange, RagPlan, RagSample, Rejudged
from leadline.gate.checks import Criterion
from leadline.store.database import Database
from leadline.store.tables import Sample
from rag_eval.judges import local
from rag_eval.metrics import JOB_METRICS, METRICS, Case, Metric, metric_named
from rag_eval.records import Answer

EVERY_METRIC = "*"
_REJUDGED = "An earlier release of the local judge scored the baseline, so its stored answers were judged again."
_NOT_STORED = (
    "An earlier release of the local judge scored the baseline, and its answers are not in this database, so no drop "
    "in a judged figure is tested. To renew the baseline, run its job again, and save that result (`leadline run JOB "
    "--json`) or pin it (`leadline baseline set NAME ID`)."
)
# The least change by which a single question is listed as better or worse.
_NOTICEABLE = 0.01
_BY_WORDS = [metric.name for metric in JOB_METRICS if metric.by_words]
_KNOWN_REFUSALS = ("right_abstention_rate", "wrong_abstention_rate")


class QuestionScores(BaseModel):
    """Repeats of a question are averaged."""

    question: str = ""
    """A result file leaves it out."""
    fingerprint: str
    identity: str | None = None
    conversation: str | None = None
    scores: dict[str, float]
    ratios: dict[str, tuple[int, int]]
    unscored: list[str]
    unlabelled: dict[str, float] = Field(default_factory=dict)
    """The judge's own scores, where people's labels stand in their place."""
    passages: int | None = None
    passages_hash: int | None = None
    sources: list[str] = Field(default_factory=list)
    """These three are of the first repeat."""

    def beside(self, later: "QuestionScores") -> "QuestionScores":
        """Return these without the labels that the later answer lacks, or the judge's error would pass for a change."""
        own = {metric: score for metric, score in self.unlabelled.items() if metric not in later.unlabelled}
        return self.model_copy(update={"scores": self.scores | own}) if own else self

    def count(self, metric: str) -> tuple[float, int]:
        """Return the metric's hits and total. A score is one of one, and no score is none of none."""
        return self.ratios.get(metric) or ((self.scores[metric], 1) if metric in self.scores else (0, 0))

    def value(self, metric: str) -> float | None:
        hits, total = self.count(metric)
        return hits / total if total else None

    def lacks(self, metric: str) -> bool:
        """Tell whether a fault kept a metric that may apply from being scored."""
        return metric in self.unscored or EVERY_METRIC in self.unscored


def pair_scores(old: Mapping[str, QuestionScores], new: Mapping[str, QuestionScores]) -> dict[str, str]:
    """Give the earlier id of each unchanged question, by the best hash that both jobs have."""
    mark = "identity" if all(each.identity for side in (old, new) for each in side.values()) else "fingerprint"
    return pair_questions(*({key: getattr(each, mark) for key, each in side.items()} for side in (old, new)))


def question_scores(facts: Iterable[RagSample]) -> dict[str, QuestionScores]:
    repeats: dict[str, list[RagSample]] = defaultdict(list)
    for fact in facts:
        repeats[fact.question_id].append(fact)
    compact = Compactor()
    return {question_id: compact(_merge(group)) for question_id, group in repeats.items()}


def _merge(repeats: Sequence[RagSample]) -> QuestionScores:
    scores: dict[str, list[float]] = defaultdict(list)
    ratios: dict[str, tuple[int, int]] = {}
    unscored: set[str] = set()
    for fact in repeats:
        for metric, score in fact.scores.items():
            scores[metric].append(score)
        for metric, (hits, total) in fact.ratios.items():
            so_far = ratios.get(metric, (0, 0))
            ratios[metric] = (so_far[0] + hits, so_far[1] + total)
        unscored.update([EVERY_METRIC] if fact.problem else fact.failures)
    return QuestionScores(
        question=repeats[0].question,
        fingerprint=repeats[0].fingerprint,
        identity=repeats[0].identity,
        conversation=repeats[0].conversation_id,
        scores={metric: fmean(values) for metric, values in scores.items()},
        ratios=ratios,
        unscored=sorted(unscored),
        unlabelled=unlabelled_scores(repeats),
        passages=repeats[0].passages,
        passages_hash=repeats[0].passages_hash,
        sources=repeats[0].sources,
    )


def pair_questions(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Give the earlier id of each unchanged question, given fingerprints by id. Renumbering a set changes nothing."""
    pairs = {key: key for key, fingerprint in new.items() if old.get(key) == fingerprint}
    spare: dict[str, list[str]] = defaultdict(list)
    for key in reversed(old):
        if key not in pairs:
            spare[old[key]].append(key)
    return pairs | {key: spare[mark].pop() for key, mark in new.items() if key not in pairs and spare[mark]}


def baseline_obstacle(plan: RagPlan, baseline: Brief, draft: Draft) -> None:
    """Refuse a baseline that the set cannot be held against, whatever else the two jobs share."""
    theirs = {each.identity or each.fingerprint for each in baseline.scores.values()}
    questions = load_questions(draft.service.db, plan.questions_id)
    if not any(identity(question) in theirs or fingerprint(question) in theirs for question in questions):
        raise InputError("none of its questions is in this job's set unchanged, so nothing pairs; choose another")
    before, now = (baseline.method or {}).get("judge"), plan.method.get("judge")
    if before and now and before != now and not draft.force_baseline:
        raise InputError(
            f"it was scored by another judge ({_describe(before)}, where this job has {_describe(now)}), so a "
            "difference could be the judges' own; run it again with this judge, or pass --force-baseline "
            "(`force_baseline: true`)"
        )


def _describe(identity: object) -> str:
    return " ".join(map(str, identity.values())) if isinstance(identity, dict) else str(identity)


def accept_baseline(plan: RagPlan, baseline: Brief, draft: Draft) -> None:
    """Check the baseline, and settle what becomes of its judged scores if they are out of date."""
    earlier, method = draft.plan.baseline, baseline.method or {}
    if not earlier or not local.is_other_release(method.get("judge"), plan.method.get("judge")):
        baseline_obstacle(plan, baseline, draft)
        return
    baseline_obstacle(plan, _as_judged_now(baseline, plan), draft)
    if earlier.job_id and _stored_keys(draft.service.db, earlier.job_id, plan.questions_id):
        earlier.judged = "again"
        draft.plan.warnings.append(_REJUDGED)
    elif not draft.force_baseline:
        earlier.judged = "left_out"
        draft.plan.warnings.append(_NOT_STORED)


def rejudge(plan: RagPlan, sample: RagSample, case: Case, context: Context, scorer: JobScorer) -> None:
    """Score the baseline's answers to this sample's question again, if the plan says to."""
    earlier, db = context.plan.baseline, context.service.db
    if not earlier or earlier.judged != "again" or not earlier.job_id:
        return
    if not (found := _stored_keys(db, earlier.job_id, plan.questions_id).get(sample.question_id)):
        return
    question_id, keys = found
    theirs = select(Sample.detail).where(Sample.job_id == earlier.job_id, col(Sample.key).in_(keys))
    details = db.look(lambda session: session.exec(theirs).all())
    answers = [load_answer(db, detail["answer"]) for detail in details if "answer" in detail]
    metrics = list(map(metric_named, _resting_on_the_judge(plan)))
    if again := [scorer.score(replace(case, answer=_as_given(plan, answer)), metrics)[0] for answer in answers]:
        scores = {each.name: [it.scores[each.name] for it in again if each.name in it.scores] for each in metrics}
        sample.rejudged = Rejudged(
            question_id=question_id,
            scores={name: fmean(values) for name, values in scores.items() if values},
            unscored=sorted({name for each in again for name in each.failures}),
        )


def _as_given(plan: RagPlan, answer: Answer) -> Answer:
    """An earlier judge wrote into an answer whether it was a refusal, which would overrule this one."""
    return plan.style.apply(answer.model_copy(update={"abstained": None}))


def _resting_on_the_judge(plan: RagPlan) -> list[str]:
    """Name the judged metrics, and those that depend on which answers are refusals."""
    return [name for name in plan.metrics if name in METRICS and METRICS[name].rests_on_the_judge]


def renewed_baseline(part: Part[RagPlan, RagSample]) -> Brief | None:
    """Return the baseline with this job's judge's scores in place of those that are out of date."""
    if not part.baseline or not part.job.baseline or part.job.baseline.judged == "kept":
        return part.baseline
    fresh = {sample.rejudged.question_id: sample.rejudged for sample in part.samples if sample.rejudged}
    is_due = part.job.baseline.judged == "again"
    names = _resting_on_the_judge(part.plan) if is_due else (*local.METRICS, "completeness")
    scores = {key: _renewed(each, names, fresh.get(key), is_due) for key, each in part.baseline.scores.items()}
    return _as_judged_now(part.baseline._replace(scores=scores), part.plan, with_meaning=is_due)


def _renewed(question: QuestionScores, names: Collection[str], fresh: Rejudged | None, is_due: bool) -> QuestionScores:
    scores = {name: score for name, score in question.scores.items() if name not in names}
    unscored = [name for name in question.unscored if name not in names]
    if fresh:
        scores, unscored = scores | fresh.scores, unscored + fresh.unscored
    elif is_due:
        unscored += [name for name in names if name in (*question.scores, *question.unscored)]
    return question.model_copy(update={"scores": scores, "unscored": unscored})


def _as_judged_now(baseline: Brief, plan: RagPlan, *, with_meaning: bool = False) -> Brief:
    """Correctness and relevance count as this judge's only where the answers were judged again."""
    keys = ("judge", "by_meaning") if with_meaning else ("judge",)
    renewed = {key: plan.method[key] for key in keys if key in plan.method}
    return baseline._replace(method={**(baseline.method or {}), **renewed})


@lru_cache(maxsize=4)
def _stored_keys(db: Database, job_id: str, questions_id: str) -> Mapping[str, tuple[str, list[str]]]:
    """Give, by the id of each unchanged question, its id in the stored job and the keys of its samples there."""
    with db.read() as session:
        theirs = select(Sample.key, Sample.facts).where(Sample.job_id == job_id, Sample.axis == "rag")
        rows = session.exec(theirs.order_by(col(Sample.position))).all()
    keys: dict[str, list[str]] = defaultdict(list)
    for key, facts in rows:
        keys[facts["question_id"]].append(key)
    old = {facts["question_id"]: facts["fingerprint"] for _, facts in rows}
    new = {question.id: fingerprint(question) for question in load_questions(db, questions_id)}
    return {ours: (earlier, keys[earlier]) for ours, earlier in pair_questions(old, new).items()}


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
    counted = [
        (key, a.ratios[metric], b.ratios[metric]) for key, a, b in keyed if metric in a.ratios and metric in b.ratios
    ]
    if counted:
        return stats.difference(_pooled((key, new) for key, _, new in counted), _pooled(c[:2] for c in counted))
    scored = [(key, a.scores, b.scores) for key, a, b in keyed if metric in a.scores and metric in b.scores]
    if metric == "abstention_rate":
        # To begin refusing what ought to be refused is no rise in refusals.
        scored = [(key, a, b) for key, a, b in scored if "right_abstention_rate" not in b]
    return stats.paired([stats.clustered((key, b[metric] - a[metric]) for key, a, b in scored)])


def _values(metric: str, pairs: Iterable[tuple[QuestionScores, QuestionScores]]) -> tuple[float, float] | None:
    """Return each job's value over the questions on which both have one."""
    counts = [(a, b) for old, new in pairs if (a := old.count(metric))[1] and (b := new.count(metric))[1]]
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
    for old, new in pairs:
        if (metric in old.scores or metric in old.ratios) and (metric in new.scores or metric in new.ratios):
            scored += 1
        elif old.lacks(metric) or new.lacks(metric):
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
    return question.value(metric)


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

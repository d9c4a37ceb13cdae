"""A job as a baseline: each question's scores in brief, and which questions two jobs have in common.

If an earlier release of the local judge scored the baseline, its stored answers are judged again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from pydantic import BaseModel, Field
from sqlmodel import col, select

from leadline.core.compact import Compactor
from leadline.errors import InputError
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.base.inputs import fingerprint, identity, load_answer, load_questions
from leadline.evaluations.rag.labelling import unlabelled_scores
from leadline.evaluations.rag.scoring import JobScorer
from leadline.evaluations.rag.shapes import RagPlan, RagSample, Rejudged
from leadline.store.database import Database
from leadline.store.tables import Sample
from rag_eval.judges import local
from rag_eval.metrics import METRICS, Case, metric_named
from rag_eval.records import Answer

EVERY_METRIC = "*"
_REJUDGED = "An earlier release of the local judge scored the baseline, so its stored answers were judged again."
_NOT_STORED = (
    "An earlier release of the local judge scored the baseline, and its answers are not in this database, so no drop "
    "in a judged figure is tested. To renew the baseline, run its job again, and save that result (`leadline run JOB "
    "--json`) or pin it (`leadline baseline set NAME ID`)."
)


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

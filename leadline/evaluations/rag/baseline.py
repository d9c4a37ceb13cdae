"""Accepts a job's baseline, and judges its stored answers again if an earlier release of the local judge scored it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from sqlmodel import col, select

from leadline.core.stats import grouped
from leadline.errors import InputError
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Brief, Part
from leadline.evaluations.base.inputs import fingerprint, identity, load_answer, load_questions
from leadline.evaluations.rag.compare import QuestionScores, pair_questions
from leadline.evaluations.rag.scoring import JobScorer
from leadline.evaluations.rag.shapes import RagPlan, RagSample, Rejudged
from leadline.store.database import Database
from leadline.store.tables import Sample
from rag_eval.judges import local
from rag_eval.metrics import METRICS, Case, metric_named

_REJUDGED = "An earlier release of the local judge scored the baseline, so its stored answers were judged again."
_NOT_STORED = (
    "An earlier release of the local judge scored the baseline, and its answers are not in this database, so no drop "
    "in a judged figure is tested. To renew the baseline, run its job again, and save that result (`leadline run JOB "
    "--json`) or pin it (`leadline baseline set NAME ID`)."
)


def accept_baseline(plan: RagPlan, baseline: Brief, draft: Draft) -> None:
    """Refuse a baseline that cannot be compared, and settle what becomes of judged scores that are out of date."""
    theirs = {each.identity or each.fingerprint for each in baseline.scores.values()}
    questions = load_questions(draft.service.db, plan.questions_id)
    if not any(identity(question) in theirs or fingerprint(question) in theirs for question in questions):
        raise InputError("none of its questions is in this job's set unchanged, so nothing pairs; choose another")
    earlier, before, now = draft.plan.baseline, (baseline.method or {}).get("judge"), plan.method.get("judge")
    if earlier and local.is_other_release(before, now):
        if earlier.job_id and _stored_keys(draft.service.db, earlier.job_id, plan.questions_id):
            earlier.judged = "again"
            draft.plan.warnings.append(_REJUDGED)
        elif not draft.force_baseline:
            earlier.judged = "left_out"
            draft.plan.warnings.append(_NOT_STORED)
    elif before and now and before != now and not draft.force_baseline:
        raise InputError(
            f"it was scored by another judge ({_describe(before)}, where this job has {_describe(now)}), so a "
            "difference could be the judges' own; run it again with this judge, or pass --force-baseline "
            "(`force_baseline: true`)"
        )


def _describe(identity: object) -> str:
    return " ".join(map(str, identity.values())) if isinstance(identity, dict) else str(identity)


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
    # An earlier judge wrote into an answer whether it was a refusal, which would overrule this one.
    answers = [plan.style.apply(answer.model_copy(update={"abstained": None})) for answer in answers]
    metrics = list(map(metric_named, _resting_on_the_judge(plan)))
    if again := [scorer.score(replace(case, answer=answer), metrics) for answer in answers]:
        scores = {each.name: [it.scores[each.name] for it in again if each.name in it.scores] for each in metrics}
        sample.rejudged = Rejudged(
            question_id=question_id,
            scores={name: fmean(values) for name, values in scores.items() if values},
            unscored=sorted({name for each in again for name in each.failures}),
        )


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
    # Correctness and relevance count as this judge's only where the answers were judged again.
    keys = ("judge", "by_meaning") if is_due else ("judge",)
    renewed = {key: part.plan.method[key] for key in keys if key in part.plan.method}
    return part.baseline._replace(scores=scores, method=(part.baseline.method or {}) | renewed)


def _renewed(question: QuestionScores, names: Collection[str], fresh: Rejudged | None, is_due: bool) -> QuestionScores:
    scores = {name: score for name, score in question.scores.items() if name not in names}
    unscored = [name for name in question.unscored if name not in names]
    if fresh:
        scores, unscored = scores | fresh.scores, unscored + fresh.unscored
    elif is_due:
        unscored += [name for name in names if name in (*question.scores, *question.unscored)]
    return question.model_copy(update={"scores": scores, "unscored": unscored})


@lru_cache(maxsize=4)
def _stored_keys(db: Database, job_id: str, questions_id: str) -> Mapping[str, tuple[str, list[str]]]:
    """Give, by the id of each unchanged question, its id in the stored job and the keys of its samples there."""
    with db.read() as session:
        theirs = select(Sample.key, Sample.facts).where(Sample.job_id == job_id, Sample.axis == "rag")
        rows = session.exec(theirs.order_by(col(Sample.position))).all()
    keys = grouped((facts["question_id"], key) for key, facts in rows)
    old = {facts["question_id"]: facts["fingerprint"] for _, facts in rows}
    new = {question.id: fingerprint(question) for question in load_questions(db, questions_id)}
    return {ours: (earlier, keys[earlier]) for ours, earlier in pair_questions(old, new).items()}

"""Each question's scores in brief, and which questions two jobs have in common."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel

from leadline.core.compact import Compactor
from leadline.errors import InputError
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Brief
from leadline.evaluations.base.inputs import fingerprint, identity, load_questions
from leadline.evaluations.rag.labelling import unlabelled_scores
from leadline.evaluations.rag.shapes import RagPlan, RagSample

EVERY_METRIC = "*"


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
    unlabelled: dict[str, float] = {}
    """The judge's own scores, where people's labels stand in their place."""
    passages: int | None = None
    passages_hash: int | None = None
    sources: list[str] = []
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

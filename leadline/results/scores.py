"""Each sample's scores in brief: what a later job needs to use this one as its baseline."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel

from leadline.results.facts import RagFacts, RulerFacts
from leadline.results.shapes import Method

_KEPT_OF_RULER = {"task", "length", "index", "haystack", "digest", "official", "found", "chained", "weight"}
EVERY_METRIC = "*"


class QuestionScores(BaseModel):
    """Repeats of a question are averaged."""

    question: str
    fingerprint: str
    scores: dict[str, float]
    ratios: dict[str, tuple[int, int]]
    unscored: list[str]

    def lacks(self, metric: str) -> bool:
        """The metric may apply, but a fault kept it from being scored."""
        return metric in self.unscored or EVERY_METRIC in self.unscored


class Scores(BaseModel):
    ruler_method: Method | None = None
    rag_method: Method | None = None
    ruler: list[RulerFacts] = []
    rag: dict[str, QuestionScores] = {}


def fingerprints(questions: Mapping[str, QuestionScores]) -> dict[str, str]:
    return {key: question.fingerprint for key, question in questions.items()}


def brief_ruler(facts: Iterable[RulerFacts]) -> list[RulerFacts]:
    return [RulerFacts(**fact.model_dump(include=_KEPT_OF_RULER, exclude_defaults=True)) for fact in facts]


def brief_rag(facts: Iterable[RagFacts]) -> dict[str, QuestionScores]:
    repeats: dict[str, list[RagFacts]] = defaultdict(list)
    for fact in facts:
        repeats[fact.question_id].append(fact)
    return {question_id: _merge(group) for question_id, group in repeats.items()}


def _merge(repeats: Sequence[RagFacts]) -> QuestionScores:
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
        scores={metric: fmean(values) for metric, values in scores.items()},
        ratios=ratios,
        unscored=sorted(unscored),
    )

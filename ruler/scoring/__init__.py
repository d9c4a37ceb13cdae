"""Scores one reply."""

from dataclasses import dataclass
from typing import Literal

from ruler.samples import Sample
from ruler.scoring.official import official_score, reference_scores
from ruler.scoring.strict import strict_score
from ruler.tasks import Task


@dataclass(frozen=True)
class Score:
    official: float
    """This score follows the benchmark's own rule, from 0 to 1."""
    strict: float
    """This score is at most `official`. It gives no credit for parts of words, wrong extras or repeating the prompt."""
    found: list[tuple[float, float]]
    """Each piece of evidence is listed with its depth and the credit that it earned."""


def score(task: Task, sample: Sample, reply: str) -> Score:
    """Score a reply. `reply` is the generated answer alone, without reasoning or the answer prefix."""
    official = official_score(task.scorer, reply, sample.references)
    if task.scorer in ("all", "soft_all") and sample.depths:
        credits = reference_scores(task.scorer, reply, sample.references)
    else:
        credits = [official] * len(sample.depths)
    strict = min(strict_score(task, sample, reply), official)
    return Score(official, strict, list(zip(sample.depths, credits, strict=True)))


ZONES = ("first", "middle", "last")


def zone(depth: float) -> Literal["first", "middle", "last"]:
    """Return the first 10%, the middle 80% or the last 10% of the context."""
    return "first" if depth < 0.1 else "last" if depth > 0.9 else "middle"

"""Scores one reply by the benchmark's own rule, and by a strict one that the known ways of gaming it do not move.

The strict score ignores a reply from where it starts to repeat the prompt, and then asks for:

- Lists of values, names, words or ids: whole-word matches, over the references or over all answers offered, whichever
  is more.
- v1 QA: the first line equals a reference, ignoring case, punctuation and articles.
- RULERv2 copying and QA: the whole reference, with no credit for a near miss.
- RULERv2 choices: the letter is boxed.
"""

import re
from dataclasses import dataclass
from typing import Literal

from ruler.generators.exam import Exam
from ruler.samples import Sample
from ruler.scoring.official import boxed_letter, official_score, reference_scores, scored_text
from ruler.tasks import Task

_ECHO = 200
_ECHO_STEP = 20
_LOOP = re.compile(r"(.{3,40}?)\1{3}", re.DOTALL)
_ARTICLES = ("a", "an", "the")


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
    strict = min(_strict_score(task, sample, reply), official)
    return Score(official, strict, list(zip(sample.depths, credits, strict=True)))


ZONES = ("first", "middle", "last")


def zone(depth: float) -> Literal["first", "middle", "last"]:
    """Return the first 10%, the middle 80% or the last 10% of the context."""
    return "first" if depth < 0.1 else "last" if depth > 0.9 else "middle"


def _strict_score(task: Task, sample: Sample, reply: str) -> float:
    if task.scorer == "choice":
        return float(boxed_letter(_before_echo(reply, _opening(sample))) == sample.references[0])
    # Where copying from the context is part of the task, only the instructions give an echo away.
    copies = isinstance(task.generator, Exam) or task.scorer == "soft_part"
    text = scored_text(task.scorer, _before_echo(reply, _opening(sample)) if copies else _before_copy(reply, sample))
    if task.scorer == "part":
        first_line = re.sub(r"^\W*answer\W*:", "", text, flags=re.IGNORECASE).strip().partition("\n")[0]
        return float(any(_words(first_line) == _words(reference) != [] for reference in sample.references))
    spaced = " ".join(text.lower().split())
    right = sum(_stands_alone(reference, spaced) for reference in sample.references)
    wrong = _wrong_answers(task, sample, text)
    if task.scorer == "soft_part":
        return right / (right + wrong) if right else 0.0
    return right / max(len(sample.references), right + wrong)


def is_unfinished(task: Task, sample: Sample, reply: str) -> bool:
    """Tell whether a reply that was cut off might still have come right: it offers no wrong answer, and is no loop."""
    return not _wrong_answers(task, sample, reply) and not _LOOP.search(reply)


def _wrong_answers(task: Task, sample: Sample, text: str) -> int:
    start, end = sample.context
    # A reply may restate the question, whose keys can look like values.
    allowed = " ".join([*sample.references, sample.text[end:]]).lower()
    offered = task.generator.offered(text, sample.text[start:end])
    return sum(not _stands_alone(answer, allowed) for answer in offered)


def _stands_alone(answer: str, text: str) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(' '.join(answer.lower().split()))}(?![^\W_])", text) is not None


def _opening(sample: Sample) -> str:
    return sample.text[: min(sample.context[0], _ECHO)].strip()


def _before_echo(reply: str, opening: str) -> str:
    return reply.partition(opening)[0]


def _before_copy(reply: str, sample: Sample) -> str:
    """Cuts the reply where it starts to repeat the prompt at length."""
    text = _before_echo(reply, _opening(sample))
    starts = range(0, len(text) - _ECHO + 1, _ECHO_STEP)
    return text[: next((start for start in starts if text[start : start + _ECHO] in sample.text), None)]


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", text.lower())
    return [word for word in words if word not in _ARTICLES] or words

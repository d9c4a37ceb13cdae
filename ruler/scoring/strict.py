"""A score that the known ways of gaming the official one do not move.

- Lists of values, names, words or ids: whole-word matches, over the references or over all answers offered, whichever
  is more.
- v1 QA: the first line equals a reference, ignoring case, punctuation and articles.
- RULERv2 copying and QA: the whole reference, with no credit for a near miss.
- RULERv2 choices: the letter is boxed.

Strict scoring ignores a reply from where it starts to repeat the prompt.
"""

import re

from ruler.generators.exam import Exam
from ruler.samples import Sample
from ruler.scoring.official import boxed_letter, scored_text
from ruler.tasks import Task

_ECHO = 200
_ECHO_STEP = 20
_LOOP = re.compile(r"(.{3,40}?)\1{3}", re.DOTALL)
_ARTICLES = ("a", "an", "the")


def strict_score(task: Task, sample: Sample, reply: str) -> float:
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

"""A person's verdicts on answers: in the answers' own file, or as Langfuse annotation scores."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.fields import by_plain_name, try_structure
from rag_eval.reading.rows import read_rows
from rag_eval.records import Answer

_WORDS = dict.fromkeys(("faithful", "supported", "grounded", "correct", "pass", "good"), True) | dict.fromkeys(
    ("unfaithful", "not faithful", "unsupported", "not supported", "partially supported", "ungrounded"), False
)
_WORDS |= dict.fromkeys(("hallucinated", "hallucination", "incorrect", "wrong", "fail", "bad"), False)
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True) | dict.fromkeys(("0", "0.0", "false", "no", "n"), False)
_FIELDS = ("faithful", "supported", "hallucinated", "hallucination", "label")
_FAULT_NAMES = ("hallucinat", "unfaithful", "unsupported", "ungrounded", "incorrect", "wrong")


def read_labelled(path: str | PathLike[str]) -> list[tuple[Answer, bool | None]]:
    """Each answer and whether it is faithful; None where its label is blank."""
    rows = read_rows(path)
    field = next((field for field in _FIELDS if any(field in row.fields for row in rows)), None)
    if field is None:
        raise DataError(f"{path}: no row has a label; add a field `faithful` that is true or false")
    labelled, faults = [], []
    for number, row in enumerate(rows, 1):
        try:
            labelled.append((parse_answer(row.fields, f"row-{number}"), read_label(field, row.fields.get(field))))
        except DataError as error:
            faults += [f"{row.place}: {fault}" for fault in error.faults]
    if faults:
        raise DataError(*faults)
    return labelled


def label_from_scores(
    answers: Iterable[Answer], scores: Iterable[Mapping[str, Any]], name: str
) -> list[tuple[Answer, bool | None]]:
    """Joins Langfuse's annotation scores of this name by trace id. Annotators vote, and a tie is no label."""
    votes: dict[str, list[tuple[str | None, bool]]] = {}
    for score in map(by_plain_name, scores):
        if score.get("name") != name or str(score.get("source") or "ANNOTATION").upper() != "ANNOTATION":
            continue
        trace, observation = _subject(score)
        # An export gives a category's number in `value` and its name in `stringValue`.
        vote = read_label(name, score.get("string_value") or score.get("value"))
        if trace and vote is not None:
            votes.setdefault(trace, []).append((observation, vote))
    if not votes:
        raise DataError(f"Langfuse: no trace has an annotation score named '{name}'; check the score's name")
    labelled = [(answer, _majority(answer, votes.get(answer.trace_id or "", []))) for answer in answers]
    if all(label is None for _, label in labelled):
        raise DataError(f"no answer's `trace_id` is that of a trace annotated with '{name}'; add each one's trace id")
    return labelled


def _subject(score: Mapping[str, Any]) -> tuple[str | None, str | None]:
    subject = try_structure(score.get("subject"))
    if not isinstance(subject, dict):
        return score.get("trace_id") or None, score.get("observation_id") or None
    if subject.get("kind") == "observation":
        return by_plain_name(subject).get("trace_id"), subject.get("id")
    return subject.get("id") if subject.get("kind") == "trace" else None, None


def _majority(answer: Answer, votes: list[tuple[str | None, bool]]) -> bool | None:
    own = [
        vote for observation, vote in votes if not answer.observation_id or observation in (None, answer.observation_id)
    ]
    return None if 2 * sum(own) == len(own) else 2 * sum(own) > len(own)


def read_label(field: str, value: Any) -> bool | None:
    """Read a value as passing or failing. Under a name such as `hallucinated`, a yes fails."""
    word = "" if value is None else str(value).strip().casefold().replace("_", " ")
    if word in _FLAGS:
        return _FLAGS[word] != any(part in field.casefold() for part in _FAULT_NAMES)
    if word and word not in _WORDS:
        raise DataError(f"{field}: {value!r} is not a label; write true or false, 1 or 0, faithful or unfaithful")
    return _WORDS.get(word)

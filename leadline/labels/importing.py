"""Reads labels that were given elsewhere: in a file, or as annotations in Langfuse."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from leadline.config.settings import LangfuseSettings
from leadline.core.shapes import Name, Shape, parse
from leadline.errors import InputError
from leadline.labels.kinds import NAMES, LabelSpec
from leadline.labels.pool import Pool
from leadline.tracing.sinks.langfuse import fetch_annotations
from rag_eval.errors import DataError
from rag_eval.judges.labels import label_from_scores, read_label
from rag_eval.reading.fields import by_plain_name
from rag_eval.reading.rows import read_rows
from rag_eval.records import Answer

_ID_FIELDS = ("key", "id", "question_id")


class AnnotationNames(Shape):
    """The name in Langfuse of the score that stands for each label."""

    faithful: Name | None = None
    correct: Name | None = None
    refused: Name | None = None

    @model_validator(mode="after")
    def _names_a_score(self) -> Self:
        if not any(score for _, score in self):
            raise ValueError("name the annotation score that stands for `faithful`, `correct` or `refused`")
        return self


def read_label_file(path: Path) -> list[LabelSpec]:
    """Read rows of an id and its labels. A row whose labels are blank is passed over."""
    specs, faults = [], []
    for row in read_rows(path):
        fields = by_plain_name(row.fields)
        try:
            values = {name: value for name in NAMES if (value := _read_cell(name, fields.get(name))) is not None}
            name = next((fields[field] for field in _ID_FIELDS if fields.get(field) not in (None, "")), None)
            if values and name is None:
                raise InputError("it has labels but no `id`; give the question's id, or the sample's `key`")
            if values:
                specs.append(parse(LabelSpec, {"id": str(name), "author": fields.get("author") or None} | values))
        except (InputError, DataError) as error:
            faults.append(f"{row.place}: {error}")
    if faults:
        raise DataError(*faults)
    if not specs:
        raise DataError(
            f"{path}: no row has a label; fill in `faithful`, `correct` or `refused` with yes, no or unsure"
        )
    return specs


def _read_cell(name: str, value: object) -> bool | str | None:
    return "unsure" if str(value).strip().casefold() in ("unsure", "?") else read_label(name, value)


def read_annotations(pool: Pool, names: AnnotationNames, settings: LangfuseSettings) -> list[LabelSpec]:
    """Join Langfuse's annotation scores to the answers by their traces. Annotators vote, and a tie is no label."""
    traced = [
        Answer(id=item.key, answer="", trace_id=trace, observation_id=observation)
        for item in pool.items
        for trace, observation in item.traces
    ]
    specs = []
    for name, score in ((name, score) for name, score in names if score):
        voted = label_from_scores(traced, fetch_annotations(score, settings), score)
        # Of an answer's traces, the first that has a label stands.
        labels = {answer.id: label for answer, label in reversed(voted) if label is not None}
        specs += [LabelSpec.model_validate({"id": key, name: label}) for key, label in labels.items()]
    return specs

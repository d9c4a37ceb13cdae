"""The settings, shared by jobs and monitors, that say how a system's files and answers are read."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from leadline.core.shapes import Shape, checked_by
from rag_eval.citations.markers.declared import compile_marker
from rag_eval.citations.style import Style
from rag_eval.reading.mapping import check_fields


def _checked_refusal(refusal: str) -> str:
    if not any(map(str.isalnum, refusal)):
        raise ValueError("give the words with which the system refuses")
    return refusal


_Path = Annotated[str, StringConstraints(max_length=500)]
_Refusal = Annotated[str, StringConstraints(max_length=1000), AfterValidator(_checked_refusal)]


class ReadingSettings(Shape):
    fields: Annotated[dict[str, _Path], checked_by(check_fields)] = Field(
        {}, max_length=50, description="A column or JSONPath for each field, where the rows' shape is not a known one."
    )
    marker: Annotated[str, checked_by(compile_marker)] | None = Field(
        None, description="How the answers cite, if in a way of their own, such as `<<{id}>>`."
    )
    refusals: list[_Refusal] = Field([], max_length=50, description="The system's stock refusals.")

    @property
    def style(self) -> Style:
        return Style(self.marker, self.refusals)

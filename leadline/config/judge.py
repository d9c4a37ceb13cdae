"""The `judge` of a job or a monitor, as a user writes it."""

from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from leadline.config.endpoints import ModelEndpoint
from leadline.core.shapes import Named, Shape, written_as


class LocalJudgeSpec(Shape):
    """Settings for the local judge."""

    entailment: str | None = None
    threshold: float | None = Field(None, gt=0, lt=1)


def _judge_form(value: Any) -> str:
    # With no known key at all, it is more likely a misspelt endpoint.
    is_local = isinstance(value, dict) and (not value or value.keys() & LocalJudgeSpec.model_fields.keys())
    settings = is_local and not value.keys() & ModelEndpoint.model_fields.keys()
    return "<local>" if settings or isinstance(value, LocalJudgeSpec) else written_as(value)


JudgeChoice = Annotated[
    Named | Annotated[ModelEndpoint, Tag("<inline>")] | Annotated[LocalJudgeSpec, Tag("<local>")],
    Discriminator(_judge_form),
]


class WithJudge(Shape):
    """A job or a monitor."""

    judge: JudgeChoice | None = None
    screen: bool = Field(False, description="The local judge goes first, and the LLM `judge` reads what it doubts.")

    @model_validator(mode="before")
    @classmethod
    def _screen_may_stand_in_the_judge(cls, data: Any) -> Any:
        judge = data.get("judge") if isinstance(data, dict) else None
        if not isinstance(judge, dict) or "screen" not in judge:
            return data
        return data | {"screen": judge["screen"], "judge": {key: judge[key] for key in judge if key != "screen"}}

    @model_validator(mode="after")
    def _screen_has_an_llm(self) -> Self:
        if self.screen and not isinstance(self.judge, str | ModelEndpoint):
            raise ValueError("screen: it saves an LLM judge's tokens; name such a `judge`, or leave `screen` out")
        return self

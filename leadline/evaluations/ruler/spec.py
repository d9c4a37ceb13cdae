"""The `ruler` section of a job."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from leadline.core.shapes import Length, Named, Shape, written_as
from ruler.prompt import PrefixMode

TaskChoice = Annotated[Named | Annotated[dict[str, Any], Tag("<inline>")], Discriminator(written_as)]


_PRESET_LENGTH = 128 * 1024


class RulerSpec(Shape):
    suite: Literal["quick", "v1", "v2"] | None = None
    tasks: list[TaskChoice] | None = Field(None, min_length=1, max_length=100)
    lengths: list[Length] | None = Field(None, min_length=1, max_length=32)
    samples: int = Field(20, ge=1, le=10_000, description="For each task and length. In fast mode, a cap of 100.")
    mode: Literal["canonical", "fast"] | None = Field(None, description="Fast, unless the tasks or a preset are named.")
    preset: Literal["ruler-128k"] | None = None
    prefix: PrefixMode | None = None
    seed: int = Field(42, ge=0, lt=2**31)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    output_tokens: Length | None = None
    haystack: str | None = None

    @model_validator(mode="after")
    def _one_choice_of_tasks(self) -> Self:
        if self.suite and self.tasks:
            raise ValueError("give `suite` or `tasks`, not both")
        if self.preset and self.mode == "fast":
            raise ValueError("a `preset` is a published protocol, and `mode: fast` departs from it; keep one of them")
        return self

    @property
    def is_fast(self) -> bool:
        """Whether it runs in rounds. A job that names no tasks gets all 13 of v1, which fast mode makes affordable."""
        return self.mode == "fast" if self.mode else not (self.suite or self.tasks or self.preset)

    def implied_length(self) -> int | None:
        """Return the production length of a job that states none."""
        return max(self.lengths) if self.lengths else _PRESET_LENGTH if self.preset else None

"""The `rag.sweep` section of a job."""

from typing import Annotated

from pydantic import Field

from leadline.core.shapes import Length, Shape


class SweepSpec(Shape):
    lengths: list[Length] | None = Field(None, min_length=1, max_length=32)
    depths: list[Annotated[int, Field(ge=0, le=100)]] = Field([0, 25, 50, 75, 100], min_length=1, max_length=21)
    """The gold passage is placed at each of these depths, in percent of the context."""
    distractors: list[Annotated[int, Field(ge=0, le=32)]] = Field([0, 1, 4], min_length=1, max_length=8)
    questions: int = Field(50, ge=1, le=5000)
    chunk_size: int | None = Field(None, ge=50, le=100_000)
    max_tokens: int = Field(128, ge=1, le=131_072)
    seed: int = Field(42, ge=0, lt=2**31)

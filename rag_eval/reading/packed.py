"""Holds many answers in little memory."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

from rag_eval.records import Answer

T = TypeVar("T", Answer, Answer | None)


class PackedAnswers(Sequence[T], Generic[T]):
    """A list that keeps each answer as JSON. Changing one that it gave out changes nothing in it."""

    def __init__(self) -> None:
        self._texts: list[str | None] = []

    def append(self, answer: T) -> None:
        self._texts.append(None if answer is None else answer.model_dump_json(exclude_unset=True))

    def __len__(self) -> int:
        return len(self._texts)

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> Any:
        return list(map(_unpack, self._texts[index])) if isinstance(index, slice) else _unpack(self._texts[index])

    def __iter__(self) -> Iterator[T]:
        return map(_unpack, self._texts)


def _unpack(text: str | None) -> Any:
    return text and Answer.model_validate(json.loads(text))

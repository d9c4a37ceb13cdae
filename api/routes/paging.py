"""Every list comes a page at a time."""

from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel

T = TypeVar("T")
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int
    next_offset: int | None
    """The `offset` of the next page, or null on the last."""


def page_of(items: list[T], total: int, offset: int) -> Page[T]:
    end = offset + len(items)
    return Page(items=items, total=total, next_offset=end if end < total else None)

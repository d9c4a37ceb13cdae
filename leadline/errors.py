"""Faults that the user can fix. The command line exits 2 on them, and the API answers 4xx."""

from collections.abc import Iterator
from contextlib import contextmanager

from rag_eval.errors import DataError
from ruler.errors import RulerError


class InputError(ValueError):
    """Bad input or set-up. The message names the cause and the fix."""


class NotFoundError(InputError):
    """An id or a name that the store does not hold."""


class ConflictError(InputError):
    """A request that the present state does not allow."""


class NothingToDoError(ConflictError):
    """A request for what is so already, as when it is made twice."""


class LimitError(InputError):
    """A request that would be fine later, when there is room."""


USER_FAULTS = (InputError, DataError, RulerError)


@contextmanager
def field_named(name: str) -> Iterator[None]:
    """Say which field of the job a fault belongs to."""
    try:
        yield
    except USER_FAULTS as error:
        raise InputError(f"{name}: {error}") from None

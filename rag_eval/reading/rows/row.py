from typing import Any, NamedTuple

from rag_eval.errors import DataError


class NoRowsError(DataError):
    """The path or sheet that was given for the rows leads nowhere."""


class Row(NamedTuple):
    place: str
    """The file and line, as a message should name them."""
    fields: dict[str, Any]

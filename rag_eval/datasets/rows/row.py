from typing import Any, NamedTuple


class Row(NamedTuple):
    place: str
    """The file and line, as a message should name them."""
    fields: dict[str, Any]

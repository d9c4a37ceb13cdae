"""Reads a time as exports and spreadsheets write it."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rag_eval.errors import DataError
from rag_eval.reading.fields import is_blank, show

_ISO_OR_EPOCH = TypeAdapter(datetime)
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_MEND = "write it as 2025-01-31T14:05:00Z"


def as_time(value: Any) -> datetime | None:
    """Read a time. One with no zone is taken as UTC."""
    if is_blank(value):
        return None
    written = re.sub(r" ?UTC$| (?=[+-]\d\d:?\d\d$)", "", str(value).strip())
    # A small number is a spreadsheet's day or a duration, not seconds since 1970.
    if not re.fullmatch(r"-?\d{1,8}(\.\d*)?", written):
        with suppress(ValidationError):
            time = _ISO_OR_EPOCH.validate_python(written)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    readings = set()
    for form in (date + time for date in _DATES for time in _TIMES):
        with suppress(ValueError):
            readings.add(datetime.strptime(written.replace(",", ""), form).replace(tzinfo=UTC))
    if len(readings) != 1:
        cause = "may have the day or the month first" if readings else "is not a time that can be read"
        raise DataError(f"timestamp: {show(value)} {cause}; {_MEND}")
    return readings.pop()

"""Logs on standard error: a JSON object a line for a collector, or plain lines on a terminal."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pythonjsonlogger.json import JsonFormatter

# At INFO these write whole URLs, which may hold secrets, or a line for every message.
_QUIET = (
    "httpx",
    "httpx2",
    "httpcore",
    "alembic",
    "celery.app.trace",
    "celery.worker.strategy",
    "sentence_transformers",
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]{1,1000}(?=@)")
_SUBJECTS = ("job", "unit", "key")
_FIELDS = ("time", "level", "logger", *_SUBJECTS, "message", "traceback")
_subject: ContextVar[dict[str, object]] = ContextVar("subject")


@contextmanager
def about(**fields: object) -> Iterator[None]:
    """Add these fields to every line that this thread logs meanwhile, whichever library writes it."""
    token = _subject.set(fields)
    try:
        yield
    finally:
        _subject.reset(token)


def _add_fields(record: logging.LogRecord) -> bool:
    fields = vars(record)
    fields |= _subject.get({}) | fields
    fields["time"] = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    fields["level"], fields["logger"] = record.levelname.lower(), record.name
    fields["about"] = "".join(f"{fields[name]} " for name in _SUBJECTS if fields.get(name))
    return True


class _JsonLines(JsonFormatter):
    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        """Keep the documented fields alone, since libraries attach a request's or a task's contents to their lines."""
        return {name: str(log_data[name]) for name in _FIELDS if log_data.get(name)}


class _ToStandardError(logging.Handler):
    """Writes lines without the passwords in URLs. It looks the stream up each time, as a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(_CREDENTIALS.sub("***", self.format(record)) + "\n")
        except Exception:  # a closed pipe or a full disk must not cost a unit its work
            self.handleError(record)


def _is_new(seen: set[str], record: logging.LogRecord) -> bool:
    """Pass each message once, however many threads meet the same fault."""
    is_new = record.getMessage() not in seen
    seen.add(record.getMessage())
    return is_new


def set_up_logs(*, service: bool) -> None:
    """Set up logging. A service logs what it does. A command logs only what goes wrong, once."""
    handler = _ToStandardError()
    handler.addFilter(_add_fields)
    if service and not sys.stderr.isatty():
        handler.setFormatter(_JsonLines(rename_fields={"exc_info": "traceback"}))
    else:
        handler.setFormatter(logging.Formatter("{time} {level} {logger} {about}{message}", style="{"))
    if not service:
        handler.addFilter(partial(_is_new, set()))
    logging.basicConfig(level=logging.INFO if service else logging.WARNING, handlers=[handler], force=True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)

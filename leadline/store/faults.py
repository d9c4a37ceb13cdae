"""The database's faults: which of them pass, and what to call them."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

UNREACHABLE = (OperationalError, InterfaceError, PoolTimeoutError)
DISK_FULL = "The disk is full. Free some space, or delete old data with `leadline prune`, and try again"
_DISK_FULL, _LOCK_TIMED_OUT, _IDLED_TOO_LONG = "53100", "55P03", "25P03"


def first_line(error: BaseException) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return _code(error) in (_DISK_FULL, "SQLITE_FULL")


def is_lock_timeout(error: BaseException) -> bool:
    return _code(error) in (_LOCK_TIMED_OUT, "SQLITE_BUSY")


def ended_as_unreachable(context: ExceptionContext) -> Exception | None:
    """Have a transaction that the server ended for idling count as a lost connection, which is tried again."""
    error = context.original_exception
    return OperationalError(None, None, error) if _code(error) == _IDLED_TOO_LONG else None


@contextmanager
def sparing_the_rest(log: logging.Logger, message: str, **subject: str) -> Iterator[None]:
    """Log a fault in one item of a loop's work, so that the others go on. A lost database still stops the loop."""
    try:
        yield
    except UNREACHABLE:
        raise
    except Exception:
        log.exception(message, extra=subject)


def _code(error: BaseException) -> str | None:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)

"""Waits out an endpoint's outage or rate limit, and gives up on it once for the whole job."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from sqlmodel import Session, col, func, select

from leadline.evaluations.base import rate_limits
from leadline.evaluations.base.context import Context, StoppedError
from leadline.evaluations.base.plan import Role
from leadline.models.base import Model, ModelError, Request
from leadline.models.refusals import StatusError
from leadline.net.retry import back_off
from leadline.store.tables import Job, Sample
from rag_eval.judges.base import Failure
from ruler.prompt import Prompt

log = logging.getLogger(__name__)
T = TypeVar("T")

_PAUSE_SECONDS = 2
# An endpoint that has never answered in this job is more likely set up wrongly than restarting.
_FIRST_WAIT_SECONDS = 60
_LEAST_LIMIT_SECONDS = 180
"""A limit that is counted by the minute is no outage, however soon those are given up."""
_TRIES = 3
_SMALLEST = Request(Prompt(messages=[{"role": "user", "content": "Hi"}]), max_tokens=1)


def with_tokenizer(context: Context, make: Callable[[], T]) -> T:
    """Make a prompt with retries, since counting its tokens may be a call to the server too."""
    return with_retries(context, "model", make, ping(context.model()))


def ping(model: Model) -> Callable[[], object]:
    return lambda: model.complete(_SMALLEST)


def with_retries(
    context: Context, role: Role, call: Callable[[], T], probe: Callable[[], object], tokens: int = 0
) -> T:
    """Call, and wait out an outage or a rate limit, against which the call counts as `tokens`.

    `probe`, another call, tells a fault of the endpoint from a sample that it chokes on or forbids.
    """
    waiting = _Waiting(context, role, probe, tokens)
    while True:
        waiting.raise_if_given_up()
        rate_limits.wait_turn(context, role, tokens)
        try:
            return call()
        except ModelError as error:
            waiting.wait_out(error)


def as_failure(error: ModelError) -> Failure:
    """Return the problem to record for the sample, unless the call was only interrupted."""
    if error.kind == "stopped":
        raise StoppedError
    return Failure(kind=error.kind, message=str(error))


@dataclass
class _Waiting:
    """What one call has been through."""

    context: Context
    role: Role
    probe: Callable[[], object]
    tokens: int
    tries: int = 0
    refusals: int = 0
    progress: tuple[int, float] = (-1, 0.0)
    """How many samples the job had, and since when, as this call last met the rate limit."""

    def wait_out(self, error: ModelError) -> None:
        """Return when it is time to call again, or raise."""
        if error.rate_limited:
            self._wait_for_limit(error)
            return
        if self._is_outage(error):
            log.warning("%s did not answer: %s", self.role, error)
            try:
                self._wait_until_it_answers(error)
            finally:
                rate_limits.note_outage(self.context, self.role, None)
        elif error.kind == "unauthorised":
            self._check_key(error)
        else:
            raise error
        # An outage counts as a try too, in case it is this sample that brings the server down.
        self.tries += 1
        if self.tries >= _TRIES:
            raise error

    def raise_if_given_up(self) -> None:
        wanted = select(Job.outages).where(Job.id == self.context.job.id)
        for name, outage in self.context.service.db.look(lambda session: session.exec(wanted).one()).items():
            if name.partition(":")[0] == self.role and self.tokens >= outage.get("tokens", 0):
                raise ModelError(outage["kind"], outage["message"])

    def _is_outage(self, error: ModelError) -> bool:
        # A model has answered the job's probe. A RAG system's first 404 may well be a wrong URL.
        is_lost = error.misrouted and (self.role != "rag.endpoint" or self._answered() > 0)
        return is_lost or (error.kind == "unavailable" and not error.rate_limited)

    def _wait_until_it_answers(self, error: ModelError) -> None:
        began, seconds = time.monotonic(), self.context.service.settings.outage_seconds
        while (fault := self._try_probe()) and self._is_outage(fault):
            self.context.check_may_go_on()
            if time.monotonic() - began >= (seconds if self._answered() else min(seconds, _FIRST_WAIT_SECONDS)):
                self._give_up(ModelError("unavailable", str(error)))
            self.raise_if_given_up()
            rate_limits.note_outage(self.context, self.role, fault)
            self.context.stop.wait(_PAUSE_SECONDS)

    def _wait_for_limit(self, error: ModelError) -> None:
        """Hold every worker back. It is no try, for as long as some sample of the job gets through."""
        self.refusals += 1
        if (answered := self._answered()) != self.progress[0]:
            self.progress = answered, time.monotonic()
        seconds = error.retry_after or back_off(self.refusals, 1, 60)
        longest = max(self.context.service.settings.outage_seconds, _LEAST_LIMIT_SECONDS)
        if time.monotonic() + seconds - self.progress[1] <= longest:
            rate_limits.hold(self.context, self.role, seconds)
            return
        fix = f"it would not lift within {longest:,.0f} s; raise the limit, or run `leadline retry` later"
        # If a small request passes, then this one is more than the limit ever allows, and shorter ones may go on.
        least = 0 if self._try_probe() else self.tokens * 9 // 10
        self._give_up(ModelError("unavailable", f"{error}; {fix}"), least)

    def _check_key(self, error: ModelError) -> None:
        """Tell a refused key, which ends the job's requests, from one prompt that a gateway's filter forbids."""
        if all((fault := self._try_probe()) and fault.kind == "unauthorised" for _ in range(_TRIES)):
            self._give_up(error)
        if isinstance(error, StatusError) and error.status == 403:
            raise ModelError("refused", f"{error.fact}, though it takes other requests")

    def _try_probe(self) -> ModelError | None:
        try:
            self.probe()
        except ModelError as error:
            if error.kind == "stopped":
                raise
            return error
        return None

    def _answered(self) -> int:
        """Count the job's samples that this endpoint has answered."""
        context = self.context
        good = select(func.count()).where(Sample.job_id == context.job.id, col(Sample.problem).is_(None))
        if self.role != "model":
            good = good.where(Sample.axis == context.evaluation)
        if self.role not in ("model", "rag.endpoint"):
            good = good.where(col(Sample.done))
        return context.service.db.look(lambda session: session.exec(good).one())

    def _give_up(self, error: ModelError, tokens: int = 0) -> NoReturn:
        """Fail this call, and at once every later one of the job that has at least so many tokens."""

        def change(session: Session) -> None:
            job = self.context.lease.lock_job(session, self.context.job.id)
            outage = {"kind": error.kind, "message": str(error), "tokens": tokens}
            job.outages = job.outages | {f"{self.role}:{tokens}" if tokens else self.role: outage}

        self.context.service.db.persist(change)
        raise error

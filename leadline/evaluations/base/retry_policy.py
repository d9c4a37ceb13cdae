"""Waits out an endpoint's outage or rate limit, and gives up on it once for the whole job.

The waits are kept in the database, by endpoint, so that all jobs and workers stay within its limit.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn, TypeVar

from pydantic import Field
from sqlmodel import Session, col, func, select

from leadline.evaluations.base.context import Context, StoppedError
from leadline.evaluations.base.plan import Role
from leadline.evaluations.base.sharing import SharedRecord
from leadline.models.base import Model, ModelError, Request
from leadline.models.refusals import StatusError
from leadline.net.retry import back_off
from leadline.store.tables import Cached, Job, Sample
from rag_eval.judges.base import Failure
from ruler.prompt import Prompt

MINUTE = 61.0
"""With a second to spare, as the server counts a request when it arrives."""
_STEP_SECONDS = 0.2
ROLE_NAMES = {"model": "the model", "judge": "the judge", "rag.endpoint": "the RAG system"}
log = logging.getLogger(__name__)
T = TypeVar("T")
_PAUSE_SECONDS = 2
# An endpoint that has never answered in this job is more likely set up wrongly than restarting.
_FIRST_WAIT_SECONDS = 60
_LEAST_LIMIT_SECONDS = 180
"""A limit that is counted by the minute is no outage, however soon those are given up."""
_TRIES = 3
_SMALLEST = Request(Prompt(messages=[{"role": "user", "content": "Hi"}]), max_tokens=1)


class Ledger(SharedRecord):
    """What all jobs know of one endpoint's limit and outages."""

    prefix = "rate:"
    held_until: float = 0
    """Nothing is sent before this time, as the server asked."""
    booked: list[tuple[float, int]] = Field([])
    """When tokens were sent or will be, oldest first."""
    outage: tuple[float, str] = (0, "")
    """Until when the endpoint is shown as down, and what it last said. It holds nothing back."""

    def book(self, tokens: int, limit: int, now: float) -> float:
        """Return the first time, after all who booked earlier, at which no minute would hold over `limit` tokens."""
        at, tokens = max([now, *(when for when, _ in self.booked[-1:])]), min(tokens, limit)
        self.booked = [entry for entry in self.booked if entry[0] > at - MINUTE]
        while sum(count for _, count in self.booked) + tokens > limit:
            at = max(at, self.booked.pop(0)[0] + MINUTE)
        # One entry for each second keeps the list short.
        if self.booked and int(self.booked[-1][0]) == int(at):
            tokens += self.booked.pop()[1]
        self.booked.append((at, tokens))
        return at

    def hold(self, seconds: float) -> None:
        """Have every worker send nothing to this endpoint for so long."""
        self.held_until = max(self.held_until, time.time() + seconds)

    def note_outage(self, error: ModelError | None) -> None:
        """Have the endpoint's jobs say that they wait for it. None says that it answers again."""
        self.outage = (time.time() + MINUTE, str(error)) if error else (0, "")


def describe_wait(session: Session, job: Job) -> str | None:
    """Say which outage or rate limit a job is waiting for, if any."""
    roles = {Ledger.prefix + binding["lane"]: role for role, binding in job.plan.get("bindings", {}).items()}
    for row in session.exec(select(Cached).where(col(Cached.key).in_(roles))) if roles else ():
        ledger, role, now = Ledger.model_validate_json(row.value), roles[row.key], time.time()
        name = ROLE_NAMES.get(role, role)
        if ledger.outage[0] > now:
            return f"Waiting for {name}, which is failing: {ledger.outage[1].rstrip('.')}."
        if ledger.held_until > now:
            return f"Waiting {math.ceil(ledger.held_until - now):,} s for the rate limit of {name}."
        if following := next((at for at, _ in ledger.booked if at > now), None):
            return f"Waiting {math.ceil(following - now):,} s to keep {name} within its tokens_per_minute."
    return None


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
        waiting.wait_turn()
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

    def wait_turn(self) -> None:
        """Wait until the server's last `Retry-After` has passed, and then for room within `tokens_per_minute`."""
        db, binding = self.context.service.db, self.context.plan.bindings[self.role]
        while (until := db.look(lambda session: Ledger.read(session, binding.lane)).held_until) > time.time():
            self._sleep(until)
        if self.tokens and binding.info and (limit := binding.info.tokens_per_minute):
            self._sleep(self._record(lambda ledger: ledger.book(self.tokens, limit, time.time())))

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
                self._record(lambda ledger: ledger.note_outage(None))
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

    def _sleep(self, until: float) -> None:
        while (left := until - time.time()) > 0:
            self.context.check_may_go_on()
            self.context.stop.wait(min(left, _STEP_SECONDS))

    def _record(self, change: Callable[[Ledger], T]) -> T:
        return Ledger.change(self.context.service.db, self.context.plan.bindings[self.role].lane, change)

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
            self._record(partial(Ledger.note_outage, error=fault))
            self.context.stop.wait(_PAUSE_SECONDS)

    def _wait_for_limit(self, error: ModelError) -> None:
        """Hold every worker back. It is no try, for as long as some sample of the job gets through."""
        self.refusals += 1
        if (answered := self._answered()) != self.progress[0]:
            self.progress = answered, time.monotonic()
        seconds = error.retry_after or back_off(self.refusals, 1, 60)
        longest = max(self.context.service.settings.outage_seconds, _LEAST_LIMIT_SECONDS)
        if time.monotonic() + seconds - self.progress[1] <= longest:
            self._record(lambda ledger: ledger.hold(seconds))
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

"""Every paid request of a job goes through here, so that stored replies are reused and its budget holds.

The budget holds over all workers, as the most that a request can cost is set aside before it is sent.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from pydantic import TypeAdapter
from sqlalchemy.util import memoized_property
from sqlmodel import Session

from leadline.config.endpoints import ModelEndpoint
from leadline.core.samples import OVER_BUDGET, SampleResult
from leadline.evaluations.base import retry_policy
from leadline.evaluations.base.context import Context, StoppedError, job_endpoint
from leadline.evaluations.base.plan import Budget, Role
from leadline.evaluations.base.sharing import SharedRecord, once_a_run, share
from leadline.judges import Llm
from leadline.models import stored as replies
from leadline.models.base import ModelError, Reply, Request
from leadline.models.replies import complete_with_room, most_prompt_tokens, never_answered, output_limit
from leadline.models.stored import model_key
from leadline.store.blobs import Cache
from rag_eval.records import Usage

T = TypeVar("T")
_REPLY = TypeAdapter(Reply)
_NEVER_COMPUTED = ("unavailable", "unauthorised", "refused", "too_long")
_ENDED = "It was not asked, as the job's budget was used up."
_TEXT = TypeAdapter(str)


def note_reply(context: Context, sample: SampleResult, reply: Reply) -> Reply:
    """Note a reply and its cost on the sample, and raise if it holds no answer."""
    sample.detail |= {"reply": reply.text, "seconds": round(reply.seconds, 3), **reuse_label(reply)}
    free = Usage(prompt_tokens=0, completion_tokens=0)
    sample.usage = context.plan.bindings["model"].priced(free) if reply.reused else context.usage("model", reply)
    sample.latency_ms = None if reply.reused else round(reply.seconds * 1000, 1)
    check_answered(context, reply)
    sample.cut_off = reply.cut_off
    return reply


def check_answered(context: Context, reply: Reply) -> None:
    if reply.cut_off_thinking:
        raise never_answered(context.model().describe().server)


def ask(context: Context, role: Role, request: Request) -> Reply:
    """Ask, and once more with more room if reasoning left none for the answer."""
    return complete_with_room(partial(ask_once, context, role), context.model(role).describe(), request)


def ask_once(context: Context, role: Role, request: Request) -> Reply:
    """Return a stored reply, or ask within the budget and wait out an outage."""
    key = _identity(context, request) if role == "model" and context.plan.keeps_replies else None
    if key and context.plan.reuse and (stored := replies.find_reply(context.service.db, key)):
        return stored
    paid = partial(_pay, context, role, request)
    # A judge has a cache of its own.
    reply = share(context, partial(_identity, context, request), _REPLY, paid) if role == "model" else paid()
    if key:
        replies.keep_reply(context.service.db, key, reply, context.job.id)
    return reply


def _pay(context: Context, role: Role, request: Request) -> Reply:
    model = context.model(role)
    read, written = most_prompt_tokens(request), output_limit(model.describe(), request)
    send = partial(model.complete, request)
    reply = within_budget(
        context,
        context.plan.bindings[role].priced(Usage(prompt_tokens=read, completion_tokens=written)),
        lambda: retry_policy.with_retries(context, role, send, retry_policy.ping(model), read + written),
        lambda reply: context.usage(role, reply) if reply.prompt_tokens else None,
    )
    _note_answerer(context, role, reply.model)
    return reply


def _note_answerer(context: Context, role: Role, name: str | None) -> None:
    """Record it if another model has answered, as when a gateway falls back."""
    if name and name not in (context.model(role).describe().answerer, *context.plan.also_answered.get(role, ())):
        context.amend_plan(
            lambda plan: plan.also_answered.update({role: sorted({name, *plan.also_answered.get(role, ())})})
        )


def within_budget(context: Context, most: Usage, call: Callable[[], T], used: Callable[[T], Usage | None]) -> T:
    """Make a call under the job's budget. One that does not tell what it used is charged `most`."""
    if not (budget := context.plan.budget):
        return call()
    db, job_id = context.service.db, context.job.root_id
    if not _Account.change(db, job_id, lambda account: account.set_aside(most, budget)):
        raise ModelError(OVER_BUDGET, _ENDED)
    try:
        result = call()
    except (ModelError, StoppedError) as error:
        # A StoppedError comes only while waiting, with no request in flight.
        if isinstance(error, StoppedError) or error.kind in _NEVER_COMPUTED:
            _Account.change(db, job_id, lambda account: account.settle(most, Usage()))
        raise
    _Account.change(db, job_id, lambda account: account.settle(most, used(result) or most))
    return result


def check_budget(context: Context) -> None:
    """Raise if the budget has run out, which spares making a long prompt that will not be sent."""
    plan, job_id = context.plan, context.job.root_id
    if plan.budget and not plan.reuse and context.service.db.look(lambda session: has_ended(session, job_id)):
        raise ModelError(OVER_BUDGET, _ENDED)


def has_ended(session: Session, job_id: str) -> bool:
    return _Account.read(session, job_id).ended


def reuse_label(reply: Reply) -> dict[str, bool]:
    return {"reused": True} if reply.reused else {}


def _identity(context: Context, request: Request) -> str:
    endpoint, _ = job_endpoint(context.service, context.job, "model", ModelEndpoint)
    return replies.reply_key(endpoint, context.model().describe(), request)


class _Account(SharedRecord):
    """What a job has spent, or set aside for requests in flight."""

    prefix = "budget:"
    tokens: int = 0
    cost: float = 0.0
    ended: bool = False
    """Once a request is refused all are, or only the short prompts would be left to speak for the model."""

    def set_aside(self, most: Usage, budget: Budget) -> bool:
        """Return whether the request may be sent."""
        self._add(most)
        self.ended |= self.tokens > (budget.tokens or self.tokens) or self.cost > (budget.cost or self.cost)
        if self.ended:
            self._add(most, -1)
        return not self.ended

    def settle(self, most: Usage, used: Usage) -> None:
        self._add(most, -1)
        self._add(used)

    def _add(self, usage: Usage, sign: int = 1) -> None:
        self.tokens += sign * ((usage.prompt_tokens or 0) + (usage.completion_tokens or 0))
        self.cost = round(self.cost + sign * (usage.cost or 0), 12)


class JobLlm:
    """One unit's calls to the model that has this role."""

    def __init__(self, context: Context, role: Role) -> None:
        self._context, self._role = context, role
        self._replies: list[Reply] = []
        self.last_answerer: str | None = None

    @memoized_property
    def fresh(self) -> Llm:
        """The model with no cache."""
        return Llm(self._context.model(self._role), None, self._complete)

    @memoized_property
    def cached(self) -> Llm:
        """The model with the replies that still stand, of this job and of earlier ones."""
        scope = self.once("scope", _TEXT, lambda: self.fresh.cache_scope(self.endpoint))
        return Llm(self.fresh.model, _OwnReplies(self, self._context, scope), self._complete)

    @memoized_property
    def cached_untested(self) -> Llm:
        """The same where no test vouches for it, so that only a `revision` carries replies from job to job."""
        if self.endpoint.revision:
            return self.cached
        scope = f"{model_key(self.endpoint, self.fresh.model.describe())}{self._context.job.root_id}:"
        return Llm(self.fresh.model, _OwnReplies(self, self._context, scope), self._complete)

    @memoized_property
    def endpoint(self) -> ModelEndpoint:
        return job_endpoint(self._context.service, self._context.job, self._role, ModelEndpoint)[0]

    def take_usage(self) -> Usage | None:
        """Return what the requests have cost since this was last called."""
        replies, self._replies = self._replies, []
        return self._context.usage(self._role, *replies) if replies else None

    def once(self, name: object, kind: TypeAdapter[T], make: Callable[[], T]) -> T:
        """Ask something once for the job and all its variants. What that costs is the job's, and no sample's."""

        def charged() -> T:
            earlier, self._replies = self._replies, []
            try:
                return make()
            finally:
                if usage := self.take_usage():
                    self._context.amend_plan(lambda plan: plan.judge_test_usage.append(usage))
                self._replies = earlier

        return once_a_run(self._context, [name, model_key(self.endpoint, self.fresh.model.describe())], kind, charged)

    def _complete(self, request: Request) -> Reply:
        self._replies.append(reply := ask(self._context, self._role, request))
        self.last_answerer = reply.model
        return reply


class _OwnReplies(Cache):
    """Keeps no reply that another model gave in the judge's place, or later jobs would take it for the judge's."""

    def __init__(self, llm: JobLlm, context: Context, scope: str) -> None:
        super().__init__(context.service.db, scope, context.job.id)
        self._llm = llm

    def put_many(self, values: Mapping[str, bytes]) -> None:
        if self._llm.last_answerer in (None, self._llm.fresh.model.describe().answerer):
            super().put_many(values)

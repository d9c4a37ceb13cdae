"""Every paid request of a job goes through here, so that its budget holds and stored replies are reused."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from pydantic import TypeAdapter

from leadline.config.endpoints import ModelEndpoint
from leadline.core.samples import SampleResult
from leadline.evaluations.base import budget, retry_policy
from leadline.evaluations.base.access import job_endpoint
from leadline.evaluations.base.context import Context, StoppedError
from leadline.evaluations.base.plan import Role
from leadline.evaluations.base.sharing import share
from leadline.models import stored as replies
from leadline.models.base import ModelError, Reply, Request
from leadline.models.replies import complete_with_room, most_prompt_tokens, never_answered, output_limit
from rag_eval.records import Usage

T = TypeVar("T")
_REPLY = TypeAdapter(Reply)
_NEVER_COMPUTED = ("unavailable", "unauthorised", "refused", "too_long")


def answer(context: Context, sample: SampleResult, request: Request) -> Reply:
    """Ask the model under test, and note its reply and what that cost on the sample."""
    return note_reply(context, sample, ask(context, "model", request))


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
    if not context.plan.budget:
        return call()
    db = context.service.db
    budget.set_aside(db, context.job.root_id, context.plan.budget, most)
    try:
        result = call()
    except (ModelError, StoppedError) as error:
        # A StoppedError comes only while waiting, with no request in flight.
        if isinstance(error, StoppedError) or error.kind in _NEVER_COMPUTED:
            budget.settle(db, context.job.root_id, most, Usage())
        raise
    budget.settle(db, context.job.root_id, most, used(result) or most)
    return result


def check_budget(context: Context) -> None:
    """Raise if the budget has run out, which spares making a long prompt that will not be sent."""
    if context.plan.budget and not context.plan.reuse:
        budget.check_not_ended(context.service.db, context.job.root_id)


def reuse_label(reply: Reply) -> dict[str, bool]:
    return {"reused": True} if reply.reused else {}


def _identity(context: Context, request: Request) -> str:
    endpoint, _ = job_endpoint(context.service, context.job, "model", ModelEndpoint)
    return replies.reply_key(endpoint, context.model().describe(), request)

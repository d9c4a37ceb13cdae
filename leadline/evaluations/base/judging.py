"""A job's LLM judge, whose requests keep to the job's budget and wait out its outages."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

from pydantic import TypeAdapter

from leadline.config.endpoints import ModelEndpoint
from leadline.evaluations.base import asking
from leadline.evaluations.base.access import job_endpoint
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.plan import Role
from leadline.evaluations.base.sharing import once_a_run
from leadline.judges import Llm
from leadline.models.base import Reply, Request
from leadline.models.stored import model_key
from leadline.store.blobs import Cache
from rag_eval.records import Usage

T = TypeVar("T")
_TEXT = TypeAdapter(str)


class JobLlm:
    """One unit's calls to the model that has this role."""

    def __init__(self, context: Context, role: Role) -> None:
        self._context, self._role = context, role
        self._replies: list[Reply] = []
        self.last_answerer: str | None = None

    @cached_property
    def fresh(self) -> Llm:
        """The model with no cache."""
        return Llm(self._context.model(self._role), None, self._complete)

    @cached_property
    def cached(self) -> Llm:
        """The model with the replies that still stand, of this job and of earlier ones."""
        scope = self.once("scope", _TEXT, lambda: self.fresh.cache_scope(self.endpoint))
        return Llm(self.fresh.model, _OwnReplies(self, self._context, scope), self._complete)

    @cached_property
    def cached_untested(self) -> Llm:
        """The same where no test vouches for it, so that only a `revision` carries replies from job to job."""
        if self.endpoint.revision:
            return self.cached
        scope = f"{model_key(self.endpoint, self.fresh.model.describe())}{self._context.job.root_id}:"
        return Llm(self.fresh.model, _OwnReplies(self, self._context, scope), self._complete)

    @cached_property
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
        self._replies.append(reply := asking.ask(self._context, self._role, request))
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

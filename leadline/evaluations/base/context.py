"""What an evaluation may see and do while a worker runs one of its units, and how it reaches the job's endpoints."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from sqlmodel import Session

from leadline.config.endpoints import EndpointT, ModelEndpoint, find_endpoint
from leadline.config.userfiles import expand
from leadline.core.samples import SampleResult
from leadline.evaluations.base.plan import Binding, Plan, Role
from leadline.models import open_model
from leadline.models.base import Model, Reply
from leadline.net.guard import Guard
from leadline.service import Service
from leadline.store.leases import Lease
from leadline.store.tables import Job, Sample, Unit
from rag_eval.records import Usage

T = TypeVar("T")
PlanT = TypeVar("PlanT")


def job_endpoint(service: Service, job: Job, role: Role, kind: type[EndpointT]) -> tuple[EndpointT, Guard | None]:
    """A named endpoint comes from this machine's own file, so its secrets never pass through the database."""
    if name := _binding(job, role).name:
        return find_endpoint(service.settings.endpoints, name, kind), None
    return kind.model_validate(inline_endpoints(job)[role]), None if job.plan["trusted"] else service.guard


def inline_endpoints(job: Job) -> dict[str, Any]:
    """Return the endpoints that are written in the job, with its variables read from this process's environment."""
    return dict(expand(job.inline, job.id) if job.plan.get("names_variables") else job.inline)


def job_model(service: Service, job: Job, role: Role, stop: threading.Event | None = None) -> Model:
    """Open one of a job's models. A unit gives its `stop`, and waits out a rate limit itself."""
    endpoint, guard = job_endpoint(service, job, role, ModelEndpoint)
    return open_model(endpoint, info=_binding(job, role).info, guard=guard, stop=stop, in_job=stop is not None)


def _binding(job: Job, role: Role) -> Binding:
    return Binding.model_validate(job.plan["bindings"][role])


class StoppedError(Exception):
    """The unit must be put down: it was cancelled, or its worker is leaving."""


@dataclass
class Context:
    service: Service
    job: Job
    unit: Unit
    lease: Lease
    evaluation: str
    """The name of the unit's."""
    draining: threading.Event
    """Set when the worker is to stop after the sample in hand."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when even that sample is to be dropped."""
    pending: list[SampleResult] = field(default_factory=list)
    """The samples that this run is to do, in order."""
    stored: dict[str, Sample] = field(default_factory=dict)
    """What an earlier stage or try left of the unit's samples."""
    took_shared: bool = False
    """The sample in hand got a reply that another variant paid for."""
    resources: ExitStack = field(default_factory=ExitStack)
    _made: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.job.plan)

    def once(self, make: Callable[[PlanT, "Context"], T], plan: PlanT) -> T:
        """Make something for all the unit's samples. A context manager is exited when the unit ends."""
        if make not in self._made:
            made = self._made[make] = make(plan, self)
            if isinstance(made, AbstractContextManager):
                self.resources.push(made)
        kept: T = self._made[make]
        return kept

    def amend_plan(self, change: Callable[[Plan], object]) -> None:
        """Record a finding about the whole job, for later units and the result to read."""

        def amend(session: Session) -> Plan:
            job = self.lease.lock_job(session, self.job.id)
            change(plan := Plan.model_validate(job.plan))
            job.plan = plan.model_dump(mode="json")
            return plan

        self.plan = self.service.db.persist(amend)

    def check_may_go_on(self) -> None:
        if self.stop.is_set() or self.draining.is_set():
            raise StoppedError

    def model(self, role: Role = "model") -> Model:
        if role not in self._made:
            self._made[role] = job_model(self.service, self.job, role, self.stop)
        model: Model = self._made[role]
        return model

    def usage(self, role: Role, *replies: Reply) -> Usage:
        """Add up and price the replies' tokens."""
        counts = {
            name: sum(known) if (known := [n for reply in replies if (n := getattr(reply, name)) is not None]) else None
            for name in ("prompt_tokens", "completion_tokens", "cached_tokens")
        }
        return self.plan.bindings[role].priced(Usage(**counts))

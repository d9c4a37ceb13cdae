"""Reaches the endpoints of a stored job."""

import threading
from typing import Any

from leadline.config.endpoints import EndpointT, ModelEndpoint, find_endpoint
from leadline.config.userfiles import expand
from leadline.evaluations.base.plan import Binding, Role
from leadline.models import open_model
from leadline.models.base import Model
from leadline.net.guard import Guard
from leadline.service import Service
from leadline.store.tables import Job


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

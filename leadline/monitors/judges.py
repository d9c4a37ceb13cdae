"""Finds a monitor's judge, under the rules for a job that an API caller wrote."""

import threading

from leadline import judges
from leadline.config.endpoints import LocalJudgeSpec, ModelEndpoint, find_endpoint
from leadline.errors import InputError, field_named
from leadline.evaluations.base.draft import check_allowed, refuse_operators_keys
from leadline.models import open_model
from leadline.net.guard import Guard
from leadline.service import Service
from rag_eval.judges import local
from rag_eval.judges.base import Judge

# A job may wait ten minutes for a reply. A monitor that did would take most of an hour to say that its judge hangs.
_TIMEOUT_SECONDS = 120
Choice = str | ModelEndpoint | LocalJudgeSpec | None


def check_judge(service: Service, choice: Choice) -> None:
    """Refuse a judge that the caller may not use. A judge that is down is no reason to leave citations unwatched."""
    with field_named("judge"):
        if isinstance(choice, str | ModelEndpoint):
            endpoint, guard = _endpoint(service, choice)
            if guard:
                guard.check(endpoint.url or "")
        else:
            _check_weights(service, choice)


def open_judge(service: Service, choice: Choice, stop: threading.Event, *, screen: bool = False) -> Judge:
    if isinstance(choice, str | ModelEndpoint):
        endpoint, guard = _endpoint(service, choice)
        # With no cache: a judge's replies repeat the answer's words, which would outlive their retention there.
        llm = judges.Llm(open_model(endpoint, guard=guard, stop=stop))
        return judges.make_judge(judges.Setup(llm=llm, screen=screen))
    _check_weights(service, choice)
    return judges.make_judge(judges.Setup(choice or LocalJudgeSpec()))


def _endpoint(service: Service, choice: str | ModelEndpoint) -> tuple[ModelEndpoint, Guard | None]:
    if isinstance(choice, str):
        endpoint, guard = find_endpoint(service.settings.endpoints, choice, ModelEndpoint), None
    else:
        endpoint, guard = choice, service.guard
        refuse_operators_keys(endpoint)
    if endpoint.workers:
        raise InputError("a monitor's judge is called by the `score` workers; name an endpoint that has no `workers`")
    if "timeout" not in endpoint.model_fields_set:
        endpoint = endpoint.model_copy(update={"timeout": _TIMEOUT_SECONDS})
    return endpoint, guard


def _check_weights(service: Service, choice: LocalJudgeSpec | None) -> None:
    if choice and choice.entailment and choice.entailment != local.DEFAULT_MODEL:
        check_allowed(service, "entailment", choice.entailment)

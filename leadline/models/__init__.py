"""Clients for the models and RAG systems under test."""

import threading

from leadline.config.endpoints import ModelEndpoint
from leadline.errors import InputError
from leadline.models.base import Model, ModelInfo
from leadline.models.connection import Connection
from leadline.models.local import LocalModel
from leadline.models.served.model import ServedModel
from leadline.net.guard import Guard


def open_model(
    endpoint: ModelEndpoint,
    *,
    info: ModelInfo | None = None,
    guard: Guard | None = None,
    stop: threading.Event | None = None,
    in_job: bool = False,
) -> Model:
    """Make a client, which is cheap: connections, tokenizers and weights are kept for the process.

    With `info` the server is not probed again. A `guard` marks an endpoint that an API caller wrote.
    Setting `stop` aborts the requests in flight. `in_job`, a rate limit is raised, for all workers to wait out.
    """
    if not endpoint.local:
        return ServedModel(Connection(endpoint, guard, stop, in_job), endpoint, info, guard is not None)
    if guard:
        raise InputError("local: an API caller cannot choose a model to run in a worker; name one from endpoints.yaml")
    return LocalModel(endpoint, info, stop)

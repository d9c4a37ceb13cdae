"""The kinds of outbox message that this package delivers. Each has a thread, so that none holds up another."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib import import_module

from leadline.service import Service
from leadline.store.outbox import Courier, Outcome
from leadline.store.tables import Outbox
from leadline.tracing.links import find_project

_WEEK, _HOUR = timedelta(days=7), timedelta(hours=1)


def _lazily(name: str) -> Callable[[Service, Sequence[Outbox]], Sequence[Outcome]]:
    """A process with nothing to send never pays for importing what sends it."""
    return lambda service, messages: getattr(import_module("leadline.tracing.delivery"), name)(service, messages)


COURIERS: dict[str, Courier] = {
    "trace": Courier(_lazily("to_langfuse"), batch=50, keep=_WEEK, prepare=find_project),
    "answer": Courier(_lazily("to_langfuse"), batch=200, keep=_HOUR),
    "dataset": Courier(_lazily("to_dataset"), batch=1, keep=_WEEK),
    "review": Courier(_lazily("to_review_queue"), batch=25, keep=_WEEK),
    "otlp_trace": Courier(_lazily("to_otlp"), batch=50, keep=_WEEK),
    "otlp_answer": Courier(_lazily("to_otlp"), batch=200, keep=_HOUR),
}

"""The kinds of judge, and the one way in which jobs, monitors and commands make one."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from leadline.config.endpoints import ModelEndpoint, find_endpoint
from leadline.errors import InputError
from leadline.extras import require_extra
from leadline.judges.llm import Llm, reply_cache
from leadline.judges.spec import LocalJudgeSpec
from leadline.models import open_model
from leadline.service import open_service
from leadline.store.blobs import Cache
from rag_eval.judges import llm as ragas_judge
from rag_eval.judges import local
from rag_eval.judges.base import Judge
from rag_eval.judges.follow_ups import WithEarlierContexts
from rag_eval.judges.screened import ScreenedJudge
from rag_eval.retrieval import Embedder


class Setup(NamedTuple):
    """What the user gave to judge with."""

    settings: LocalJudgeSpec | None = None
    llm: Llm | None = None
    screen: bool = False
    verdicts: Cache | None = None
    """Where the local judge keeps its verdicts."""


class JudgeKind(NamedTuple):
    is_for: Callable[[Setup], bool]
    metrics: Collection[str]
    make: Callable[[Setup], Judge]
    extras: tuple[str, ...]
    """The extras of `leadline-core` that it needs."""
    on_request: Collection[str] = ()
    """More metrics, which it scores only where `rag.metrics` names them."""


def _ragas(setup: Setup) -> ragas_judge.RagasJudge:
    assert setup.llm
    llm, info = setup.llm, setup.llm.model.describe()
    return ragas_judge.RagasJudge(
        llm.ask,
        model=info.name,
        embed=Embedder(cache=llm.cache).embed,
        window=info.window and info.window - info.thinking_tokens,
        count_tokens=llm.count_tokens if info.tokenizer else None,
        cache=llm.cache,
    )


def _local(setup: Setup) -> Judge:
    settings = setup.settings or LocalJudgeSpec()
    return local.LocalJudge(settings.entailment or local.DEFAULT_MODEL, settings.threshold, setup.verdicts)


def _screened(setup: Setup) -> Judge:
    return ScreenedJudge(_local(setup), _ragas(setup))


JUDGES = (
    JudgeKind(lambda setup: setup.screen, local.METRICS, _screened, ("judge", "ragas"), ragas_judge.METRICS),
    JudgeKind(lambda setup: setup.llm is not None, ragas_judge.METRICS, _ragas, ("ragas",)),
    JudgeKind(lambda _: True, local.METRICS, _local, ("judge",)),
)
"""The first that fits is used."""


def kind_for(setup: Setup) -> JudgeKind:
    return next(kind for kind in JUDGES if kind.is_for(setup))


def make_judge(setup: Setup) -> Judge:
    """Make the judge that the setup calls for. Weights load when it first judges."""
    kind = kind_for(setup)
    for extra in kind.extras:
        require_extra(extra)
    return WithEarlierContexts(kind.make(setup))


def open_judge(
    name: str | None = None, entailment_model: str | None = None, threshold: float | None = None, screen: bool = False
) -> Judge:
    """Make a command's judge: on the model of that name in endpoints.yaml or, with no name, the local one."""
    if name is None:
        settings = LocalJudgeSpec.model_construct(entailment=entailment_model, threshold=threshold)
        return make_judge(Setup(settings, verdicts=_verdict_store()))
    service = open_service()
    endpoint = find_endpoint(service.settings.endpoints, name, ModelEndpoint)
    model = open_model(endpoint)
    llm = Llm(model, reply_cache(service.db, endpoint, model))
    return make_judge(Setup(llm=llm, screen=screen, verdicts=Cache(service.db)))


def _verdict_store() -> Cache | None:
    """The local judge needs no database, so one that cannot be opened costs only time."""
    try:
        return Cache(open_service().db)
    except (InputError, OSError):
        return None

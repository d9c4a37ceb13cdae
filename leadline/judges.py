"""The kinds of judge, and the only place that builds one for a job, a monitor or a command."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from leadline.config.endpoints import LocalJudgeSpec, ModelEndpoint, find_endpoint
from leadline.core.samples import OVER_BUDGET
from leadline.errors import InputError
from leadline.extras import MissingExtraError, has_extra, require_extra
from leadline.models import open_model
from leadline.models.base import Model, ModelError, Reply, Request
from leadline.models.replies import complete_with_room
from leadline.models.stored import model_key
from leadline.service import open_service
from leadline.store.blobs import Cache, digest
from rag_eval.judges import llm, local
from rag_eval.judges.base import Judge, Unscorable
from rag_eval.judges.llm import TOP_PASSAGES
from rag_eval.judges.screened import ScreenedJudge
from rag_eval.retrieval.encoders import Embedder
from ruler.prompt import Prompt

# The reasons are free text, in which other weights are all but sure to differ.
_SIGNATURE_INPUT = {
    "context": "The town library is open on 6 days of the week. Lost cards are replaced for 5 euros.",
    "statements": ["The library is shut one day a week.", "A new card costs 9 euros.", "The library has a cafe."],
}
_SIGNATURE = (
    "Does the context support each statement? Reply in JSON, with a list `statements` that gives each `statement`, "
    f"a `reason` of one sentence, and a `verdict` of 1 or 0.\ninput: {json.dumps(_SIGNATURE_INPUT)}\nOutput: "
)


@dataclass(frozen=True)
class Llm:
    """A model of the user's, as a judge calls it."""

    model: Model
    cache: Cache | None = None
    complete: Callable[[Request], Reply] | None = None
    """Replaces the model's own, for a caller that waits out faults or counts tokens."""

    def asker(self) -> llm.Asker:
        """Return what puts a prompt to the model until the reply is usable, and remembers that reply."""
        info = self.model.describe()
        window = info.window and info.window - info.thinking_tokens
        return llm.Asker(self._ask, info.answerer, window, self._count_tokens if info.tokenizer else None, self.cache)

    def cache_scope(self, endpoint: ModelEndpoint) -> str:
        """Name the stored replies that still stand for this model.

        Other weights may have taken its name. So without a `revision`, it must give the same reply to a fixed request.
        """
        signature = "" if endpoint.revision else digest(self._ask(_SIGNATURE, None, 200))
        return f"{model_key(endpoint, self.model.describe())}{signature}:"

    def _count_tokens(self, text: str) -> int:
        return self.model.tokenizer().count_prompt(_as_prompt(text))

    def _ask(self, text: str, schema: dict[str, Any] | None, max_tokens: int) -> tuple[str, bool]:
        """Return the reply and whether it was cut off, or raise the fault in a judge's terms."""
        tokens = self._count_tokens(text) if self.model.describe().tokenizer else None
        request = Request(_as_prompt(text), max_tokens, schema=schema, prompt_tokens=tokens)
        try:
            reply = (self.complete or partial(complete_with_room, self.model.complete, self.model.describe()))(request)
        except ModelError as error:
            if error.kind == "stopped":
                raise
            if error.kind == OVER_BUDGET:
                raise Unscorable(error.kind, str(error)) from None
            fault = llm.PromptTooLong if error.kind in ("too_long", "truncated") else llm.JudgeRefused
            raise fault(str(error)) from None
        return reply.text, reply.cut_off


def _as_prompt(text: str) -> Prompt:
    return Prompt(messages=[{"role": "user", "content": text}])


class Setup(NamedTuple):
    """What the user gave to judge with."""

    settings: LocalJudgeSpec | None = None
    llm: Llm | None = None
    screen: bool = False
    verdicts: Cache | None = None
    """Where the local judge keeps its verdicts."""
    top_passages: int | None = TOP_PASSAGES
    """How many passages of long contexts RAGAS's context metrics read. None is all."""


class JudgeKind(NamedTuple):
    is_for: Callable[[Setup], bool]
    metrics: Collection[str]
    make: Callable[[Setup], Judge]
    extras: tuple[str, ...]
    """The extras of `leadline-core` that it needs."""
    on_request: Collection[str] = ()
    """More metrics, which it scores only where `rag.metrics` names them."""


def _llm(setup: Setup) -> llm.LlmJudge:
    assert setup.llm
    return llm.LlmJudge(setup.llm.asker(), Embedder(cache=setup.llm.cache).embed, setup.top_passages)


def _local(setup: Setup) -> Judge:
    settings = setup.settings or LocalJudgeSpec()
    return local.LocalJudge(settings.entailment or local.DEFAULT_MODEL, settings.threshold, setup.verdicts)


def _screened(setup: Setup) -> Judge:
    return ScreenedJudge(_local(setup), _llm(setup))


JUDGES = (
    JudgeKind(lambda setup: setup.screen, local.METRICS, _screened, ("judge", "ragas"), llm.METRICS),
    JudgeKind(lambda setup: setup.llm is not None, llm.METRICS, _llm, ("ragas",)),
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
    return kind.make(setup)


@cache
def arrival_judge() -> local.RefusalReader:
    """Return the judge of all answers that monitors receive. It is shared, so a failed load is not repeated."""
    return local.RefusalReader(None if has_extra("judge") else str(MissingExtraError("judge")).partition(";")[0])


def command_judge(name: str | None, settings: LocalJudgeSpec | None = None, screen: bool = False) -> tuple[Judge, int]:
    """Make a command's judge, on the model of that name in endpoints.yaml or else the local one.

    Also return how many answers it may be given at once.
    """
    if name is None:
        return make_judge(Setup(settings, verdicts=_verdict_store())), 1
    service = open_service()
    endpoint = find_endpoint(service.settings.endpoints, name, ModelEndpoint)
    model = open_model(endpoint)
    try:
        replies = Cache(service.db, Llm(model).cache_scope(endpoint))
    except Unscorable as error:
        raise InputError(str(error)) from None
    setup = Setup(llm=Llm(model, replies), screen=screen, verdicts=Cache(service.db))
    return make_judge(setup), endpoint.concurrency


def _verdict_store() -> Cache | None:
    """The local judge needs no database, so one that cannot be opened costs only time."""
    try:
        return Cache(open_service().db)
    except (InputError, OSError):
        return None

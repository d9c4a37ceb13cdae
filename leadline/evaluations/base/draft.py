"""A plan in the making."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import httpx

from leadline.config.endpoints import EndpointT, JudgeChoice, ModelEndpoint, RagEndpoint, find_endpoint
from leadline.config.settings import listed
from leadline.core.shapes import show_length
from leadline.errors import InputError, field_named
from leadline.evaluations.base.inputs import paged
from leadline.evaluations.base.plan import Binding, Estimate, Plan, Role, Work
from leadline.models import open_model
from leadline.models.base import Model, ModelError, ModelInfo
from leadline.models.function_system import find_function
from leadline.models.tokenizers import excerpt_request, measure_scale, rescaled
from leadline.net.guard import Guard
from leadline.net.transport import http_client
from leadline.service import Service
from leadline.store import blobs
from leadline.store.columns import new_id
from rag_eval.records import Question
from ruler.prompt import Tokenizer

if TYPE_CHECKING:
    from leadline.evaluations.base.evaluation import Brief

T = TypeVar("T")
_SHAPE_REPLIES = ("revision", "template_options", "extra_body")


@dataclass
class Draft:
    service: Service
    plan: Plan
    judge: JudgeChoice | None = None
    force_baseline: bool = False
    work: list[Work] = field(default_factory=list)
    models: dict[Role, Model] = field(default_factory=dict)
    optional: Estimate | None = None
    """The part of the estimate that is asked only if the verdict needs it."""
    model_method: dict[str, Any] = field(default_factory=dict)
    """The model under test, and those of its settings that shape its replies."""
    job_id: str = field(default_factory=lambda: new_id("job"))
    """The id that the job must have, as its inputs are kept under it."""
    baseline: Mapping[str, "Brief"] = field(default_factory=dict)
    """What the job will be held against, by evaluation."""
    variants: dict[str, "Draft"] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    """What was read or probed already. A job's variants have one between them."""

    def once(self, key: object, make: Callable[[], T]) -> T:
        """Make something that depends only on `key`, unless another variant has."""
        if (name := blobs.digest(key)) not in self.shared:
            self.shared[name] = make()
        made: T = self.shared[name]
        return made

    def store(self, value: object) -> str:
        """Keep an input of the job, and return its id."""
        return self.store_text(json.dumps(value, allow_nan=False))

    def store_rows(self, rows: Iterable[object]) -> str:
        """Keep a long list in pages, so that a unit reads only its own rows. `inputs.load_rows` reads it."""
        pages, ends = [], [0]
        for page in paged(rows):
            pages.append(self.store_text(f"[{','.join(page)}]"))
            ends.append(ends[-1] + len(page))
        return self.store({"pages": pages, "ends": ends[1:]})

    def store_text(self, text: str) -> str:
        """Keep an input that is JSON already."""
        [blob_id] = packed = blobs.pack([text.encode()])
        with self.service.db.write() as session:
            blobs.put_packed(session, packed, self.job_id)
        return blob_id

    def bind(self, role: Role, choice: str | EndpointT, kind: type[EndpointT]) -> Binding:
        """Find the endpoint, check that the caller may use it, and probe it if it is a model."""
        named = isinstance(choice, str)
        guard = None if named or self.plan.trusted else self.service.guard
        with field_named(role):
            endpoint = find_endpoint(self.service.settings.endpoints, choice, kind)
            if guard:
                refuse_operators_keys(endpoint)
                guard.check(endpoint.url or "")
            info = None
            if isinstance(endpoint, ModelEndpoint):
                opener = partial(open_model, endpoint, guard=guard)
                self.models[role] = self.once([named, endpoint.model_dump()], opener)
                info = self.models[role].describe()
                if role == "model":
                    self._record_model(endpoint, info)
            elif endpoint.function and not endpoint.workers:
                find_function(self.service.functions, endpoint.function).bind(Question(id="", question=""))
            elif not endpoint.workers:
                _knock(endpoint, guard)
        self.plan.bindings[role] = Binding(
            name=choice if isinstance(choice, str) else None,
            lane=_lane(endpoint, info.name if info else None),
            cap=endpoint.concurrency,
            workers=endpoint.workers,
            price=endpoint.price,
            info=info,
        )
        return self.plan.bindings[role]

    def _record_model(self, endpoint: ModelEndpoint, info: ModelInfo) -> None:
        settings = {key: value for key, value in endpoint.public().items() if key in _SHAPE_REPLIES}
        self.model_method = {"model": info.name, **settings, **info.sampling_departures}
        self.model_method |= {"answered_by": info.answers_as} if info.answers_as else {}
        self.plan.warnings += [f"model: {note}" for note in info.notes]

    def tokenizer_for(self, example: Callable[[], Sequence[str]]) -> Tokenizer:
        """Return the model's tokenizer. A stand-in is set right by the server's count of an excerpt of the example."""
        model = self.models["model"]
        info, tokenizer = model.describe(), model.tokenizer()
        if not (info.estimates_lengths and info.counts_prompts):
            return tokenizer
        request = excerpt_request(example(), info.window)
        try:
            counted = model.complete(request).prompt_length
        except ModelError as error:
            raise InputError(f"the model did not count an excerpt of the documents: {error}") from error
        return rescaled(tokenizer, measure_scale(tokenizer, request.prompt, counted))

    def check_weights(self, field: str, name: str | None, default: str | None = None) -> None:
        """Refuse weights that the operator did not allow, or that do not exist, before the job runs."""
        if name is None or name == default:
            return
        if not self.plan.trusted:
            check_allowed(self.service, field, name)
        if not _weights_exist(name):
            raise InputError(f"{field}: '{name}' is neither a folder nor a model that Hugging Face serves; check it")


def past_window(field: str, length: int, info: ModelInfo, beside: str = "") -> InputError:
    return InputError(f"{field}: {show_length(length)}{beside} is past {info.longest_request}")


def _weights_exist(name: str) -> bool:
    from huggingface_hub import hf_hub_download

    try:
        return Path(name).is_dir() or bool(hf_hub_download(name, "config.json"))
    except Exception:  # the hub's client has many ways to say no, and they all mean the same here
        return False


def check_allowed(service: Service, field: str, weights: str) -> None:
    if weights not in listed(service.settings.allowed_models):
        raise InputError(f"{field}: an API caller may name only the models in LEADLINE_ALLOWED_MODELS")


def refuse_operators_keys(endpoint: ModelEndpoint | RagEndpoint) -> None:
    for key in ("local", "ca_file", "function"):
        if getattr(endpoint, key, None):
            raise InputError(f"`{key}` cannot be set over the API; put this endpoint in endpoints.yaml and name it")


def _knock(endpoint: RagEndpoint, guard: Guard | None) -> None:
    """Find a wrong address without putting a question to the system. Any reply will do."""
    try:
        with http_client(guard, ca_file=endpoint.ca_file, timeout=10) as client:
            client.head(endpoint.url or "")
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        cause = endpoint.redact(str(error))
        raise InputError(f"cannot reach {endpoint.shown_url()} ({cause}); check the url, and that it runs") from None
    except httpx.HTTPError:
        pass


def _lane(endpoint: ModelEndpoint | RagEndpoint, model: str | None) -> str:
    """Name the endpoint: the same for every way of writing one endpoint, so that its cap holds across jobs."""
    url = urlsplit(endpoint.url or "")
    host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
    port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    name = model or getattr(endpoint, "function", None) or url.path.rstrip("/")
    return blobs.digest([host, port, name, endpoint.workers])

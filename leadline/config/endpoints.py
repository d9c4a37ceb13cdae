"""Models, judges and RAG systems, as written inline in a job or named in endpoints.yaml."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import unquote

import httpx
import jsonpath
from pydantic import Discriminator, Field, JsonValue, Tag, field_validator, model_validator

from leadline.config.placeholders import placeholders
from leadline.config.userfiles import WithVariables, expand, read_yaml
from leadline.core.shapes import Length, Named, Shape, parse, suggest, written_as
from leadline.errors import InputError, NotFoundError
from leadline.net.blanking import HIDDEN, blank, header_secrets, login_secrets
from leadline.net.guard import parse_url, usable_url

_SECRET_NAME = re.compile(r"key|token(?!s)|secret|pass|pwd|auth|credential|sig|session|cookie", re.IGNORECASE)
_CREDENTIAL_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|pwd|auth(ori[sz]ation|entication)?|credentials?|sig(nature)?|cookie|jwt|^code)$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(r".{0,3}|[a-z_]{4,8}|\{\w+\}")
# Many gateways put a token in the path, and a word of a route is seldom this long and has a digit.
_PATH_TOKEN = re.compile(r"(?=[^/]*\d)[^/]{16,}")
_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^/]*@|[?#].*")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_MODEL_URL = re.compile(r"(\w+://)?[^/]*/?|.*/(v\d\w*|openai|completions)/?")
_OWN_HEADERS = {"host", "content-length", "transfer-encoding", "connection"}
# Leadline sets these for each request, or they would change what is measured without a trace.
_OWN_FIELDS = {"model", "messages", "prompt", "stream", "n", "max_tokens", "max_completion_tokens", "temperature"} | {
    "top_p",
    "truncate_prompt_tokens",
    "chat_template_kwargs",
}
_RESPONSE_FIELDS = (
    *("answer", "contexts", "citations", "usage", "corpus_size", "release", "trace_id", "observation_id"),
    *("context_ids", "context_documents", "context_starts", "context_titles"),
)


class Price(Shape):
    """What a million tokens cost, in any one currency."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)


class Endpoint(WithVariables):
    url: str | None = None
    headers: dict[str, str] = Field({}, repr=False)
    api_key: str | None = Field(None, repr=False)
    ca_file: str | None = None
    concurrency: int = Field(4, ge=1, le=1024)
    timeout: float = Field(600, gt=0, le=86400)
    workers: str | None = Field(None, pattern=r"^[a-z0-9_-]{1,40}$")
    """Only workers started with `--queue gpu.NAME` call it."""
    price: Price | None = None

    _check_url = field_validator("url")(usable_url)

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: str | None) -> str | None:
        return _header_value(key or "") or None

    @field_validator("headers", mode="before")
    @classmethod
    def _check_headers(cls, headers: object) -> object:
        if not isinstance(headers, dict):
            return headers
        if not all(_HEADER_NAME.fullmatch(str(name)) and str(name).lower() not in _OWN_HEADERS for name in headers):
            raise ValueError(f"write each header as `Name: value`, and leave out {', '.join(sorted(_OWN_HEADERS))}")
        return {name: _header_value(str(v)) if type(v) in (str, int, float) else v for name, v in headers.items()}

    def anchor(self, folder: Path) -> None:
        """Make its file paths absolute, from the folder of the file that it was written in. Hub names are left."""
        for field in ("ca_file", "local", "tokenizer"):
            if value := getattr(self, field, None):
                path = folder / (Path.home() / value[2:] if value.startswith("~/") else value)
                is_folder = value not in ("server", "estimate") and os.path.isdir(path)  # noqa: PTH112 - it never raises
                if field == "ca_file" or value.startswith((".", "~/")) or is_folder:
                    setattr(self, field, str(path.absolute()))

    def public(self) -> dict[str, Any]:
        """Return the settings that may be shown or stored in a result."""
        shown = self.model_dump(mode="json", exclude_defaults=True, exclude={"api_key", "ca_file"})
        if self.url:
            shown["url"] = self.shown_url()
        if self.headers:
            shown["headers"] = dict.fromkeys(self.headers, HIDDEN)
        return shown | {field: _hide(self.to_show(shown[field])) for field in ("body", "extra_body") if field in shown}

    def shown_url(self, route: httpx.URL | None = None) -> str:
        """Write its URL, or that of one of its routes, without what may be secret."""
        own = parse_url(self.url or "")
        route = route or own
        if (written := self.to_show(self.url)) != self.url:
            beyond = route.path.removeprefix(posixpath.commonpath([own.path, route.path]).rstrip("/"))
            return _LOGIN_OR_QUERY.sub("", written) + (beyond if route.path != own.path else "")
        path = _PATH_TOKEN.sub(HIDDEN, route.raw_path.decode().partition("?")[0])
        return f"{route.scheme}://{route.netloc.decode()}{'' if path == '/' else path}"

    def redact(self, text: str) -> str:
        """Blank in a message all that may be a secret of this endpoint's."""
        headers = [part for value in self.headers.values() if len(value) >= 6 for part in header_secrets(value)]
        return blank(text, [*self._secrets(_may_be_secret), *headers, *self._hidden_parts_of_url()])

    def _hidden_parts_of_url(self) -> list[str]:
        if not self.url:
            return []
        url, shown = parse_url(self.url), unquote(self.shown_url())
        return [url.username, *(part for part in url.path.split("/") if len(part) >= 4 and part not in shown)]

    def credentials(self) -> list[str]:
        """Return what is named as a secret. Only that is blanked in an answer, which may well repeat other settings."""
        return list(self._secrets(lambda name, _: bool(_CREDENTIAL_NAME.search(name))))

    def _secrets(self, is_secret: Callable[[str, object], bool]) -> Iterator[str]:
        yield self.api_key or ""
        for name, value in self.headers.items():
            yield from header_secrets(value) if is_secret(name, value) else ()
        if self.url:
            url = parse_url(self.url)
            yield from login_secrets(url)
            yield from (v or k for k, v in url.params.multi_items() if is_secret(k, v or k))
        yield from _secrets_in(self.model_dump(include={"body", "extra_body"}), is_secret)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield from self.public().items()


def _header_value(value: str) -> str:
    if not (value.strip().isascii() and value.strip().isprintable()):
        raise ValueError("a key or header value must be one line of ASCII; look for a pasted quote or line break")
    return value.strip()


def _may_be_secret(name: str, value: object) -> bool:
    """Say if a value may be a secret.

    Nothing marks a secret that was sent to the service, so all but numbers and short plain words count as one.
    """
    if _SECRET_NAME.search(name):
        return value is not None and not isinstance(value, bool)
    return isinstance(value, str) and not _PLAIN_VALUE.fullmatch(value)


def _hide(value: object, name: str = "") -> object:
    if isinstance(value, dict):
        return {key: _hide(item, f"{name}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, name) for item in value]
    return HIDDEN if _may_be_secret(name, value) else value


def _secrets_in(value: object, is_secret: Callable[[str, object], bool], name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, is_secret, f"{name}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, is_secret, name)
    elif is_secret(name, value):
        parts = [part.strip() for part in re.split(r"\{[\w.]+\}", str(value)) if re.search(r"\w", part)]
        yield from (*parts, *(part.removeprefix("Bearer ") for part in parts))


class ModelEndpoint(Endpoint):
    """An OpenAI-compatible server (`url`), or a Hugging Face model run in the worker (`local`)."""

    name: str | None = Field(None, min_length=1, max_length=500)
    local: str | None = Field(None, min_length=1)
    revision: str | None = Field(None, pattern=r"^[\w-]+([./][\w-]+)*$")
    window: Length | None = None
    tokenizer: str | None = Field(None, min_length=1, max_length=1000)
    thinking_tokens: int = Field(0, ge=0, le=1024**2)
    max_output_tokens: Length | None = None
    """The most that the model writes in one reply. Without it, the server's listing or its refusal tells."""
    tokens_per_minute: int | None = Field(None, ge=1)
    """The most to send in any minute, over all jobs and workers."""
    template_options: dict[str, JsonValue] = Field({})
    """Variables for the chat template, such as `enable_thinking`."""
    extra_body: dict[str, JsonValue] = Field({})
    """More fields for every request, such as `reasoning_effort` or `top_k`."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.url is None) == (self.local is None):
            raise ValueError("give either url (a server) or local (a Hugging Face model), and not both")
        if self.local and self.extra_body:
            raise ValueError("extra_body is sent to a server; leave it out with local")
        if taken := sorted(_OWN_FIELDS.intersection(self.extra_body)):
            hint = "; chat_template_kwargs go in template_options" if "chat_template_kwargs" in taken else ""
            raise ValueError(f"extra_body cannot set {', '.join(taken)}, which Leadline controls{hint}")
        return self


class RagEndpoint(Endpoint):
    """A live RAG system. `response` maps the fields of an answer to JSONPath expressions."""

    function: str | None = Field(None, pattern=r"^[\w.]+:[\w.<>]+$")
    """This names a Python function, as `module:name`, to call in place of a `url`."""
    method: Literal["POST", "GET"] = "POST"
    """With GET, `body` is sent as the query string."""
    body: dict[str, JsonValue] = Field({"question": "{question}"})
    response: dict[str, str] = Field(default_factory=dict)
    optional: list[str] = Field([])
    """The fields of `response` that some replies leave out."""
    stream: Literal["pieces", "whole"] = "pieces"
    """Whether each streamed event holds the next piece of the answer, or all of it so far."""

    @field_validator("response")
    @classmethod
    def _check_paths(cls, response: dict[str, str]) -> dict[str, str]:
        for field, path in response.items():
            if field not in _RESPONSE_FIELDS:
                raise ValueError(f"unknown key '{field}': {suggest(field, _RESPONSE_FIELDS)}")
            if field.startswith("context_") and "contexts" not in response:
                raise ValueError(f"{field} needs contexts to be mapped too")
            if len(path) > 500:
                raise ValueError(f"{field}: a JSONPath may have at most 500 characters")
            try:
                jsonpath.compile(path)
            except (jsonpath.JSONPathError, re.error, RecursionError):
                raise ValueError(f"{field}: '{path}' is not JSONPath; an example is $.sources[*].text") from None
        if response and "answer" not in response:
            raise ValueError("say where the answer is, for example `answer: $.answer`")
        return response

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if self.function:
            return self._check_function()
        if self.url is None:
            raise ValueError("url: this key is required")
        if not placeholders(self.body) & {"question", "messages"}:
            raise ValueError('body must hold "{question}", in quotes, or the system would never see the question')
        if not set(self.optional) <= set(self.response) - {"answer"}:
            raise ValueError("optional may list only fields that response maps, other than answer")
        if self.method == "GET" and any(isinstance(value, dict | list) for value in self.body.values()):
            raise ValueError("with method GET, body becomes the query string and cannot be nested")
        return self

    def _check_function(self) -> Self:
        unused = self.model_dump(
            exclude_defaults=True, exclude={"function", "concurrency", "timeout", "workers", "price"}
        )
        if unused:
            raise ValueError(f"{', '.join(unused)}: this is for a system at a `url`; leave it out with `function`")
        if "concurrency" not in self.model_fields_set:
            self.concurrency = 1  # few applications are written for threads
        return self


EndpointT = TypeVar("EndpointT", ModelEndpoint, RagEndpoint)
_KINDS = {ModelEndpoint: "a model", RagEndpoint: "a RAG system"}


def endpoint_kinds(path: Path) -> dict[str, type[ModelEndpoint] | type[RagEndpoint]]:
    """List the names in a file and what each seems to be, with no variable filled in. A missing file is empty."""
    return {name: _kind(entry) or _kind_by_url(entry) for name, entry in _entries(path).items()}


def find_endpoint(path: Path, name: str | EndpointT, kind: type[EndpointT]) -> EndpointT:
    """Read one named endpoint, with its variables filled in and its paths taken from the file's folder.

    One that is written out in place of a name is returned as it is.
    """
    if not isinstance(name, str):
        return name
    entries = _entries(path)
    if name not in entries and "://" in name:
        raise NotFoundError('this is an address, where a name is expected; write it as {url: "ADDRESS"}')
    if name not in entries:
        fitting = [other for other, entry in entries.items() if _kind(entry) in (kind, None)]
        hint = suggest(name, fitting) if path.exists() else "that file does not exist (LEADLINE_ENDPOINTS names it)"
        raise NotFoundError(f"no endpoint is named '{name}' in {path.name}: {hint}")
    source = f"{path.name}: {name}"
    if (found := _kind(entries[name])) not in (kind, None):
        raise InputError(f"{source} is {_KINDS[found]}, but {_KINDS[kind]} is needed here")
    endpoint = parse(kind, expand(entries[name], source), source)
    endpoint.anchor(path.parent)
    return endpoint


def _entries(path: Path) -> dict[str, object]:
    data = read_yaml(path) if path.exists() else None
    if data is not None and not isinstance(data, dict):
        raise InputError(f"{path}: expected a name for each endpoint, such as `prod-llm: {{url: ...}}`")
    return {str(name): entry for name, entry in (data or {}).items()}


def _kind(entry: object) -> type[ModelEndpoint] | type[RagEndpoint] | None:
    """Tell an entry's kind by its keys, or return None when they would suit either."""
    keys = set(entry) - set(Endpoint.model_fields) if isinstance(entry, dict) else set()
    return next((kind for kind in (RagEndpoint, ModelEndpoint) if keys & set(kind.model_fields)), None)


def _kind_by_url(entry: object) -> type[ModelEndpoint] | type[RagEndpoint]:
    url = str(entry.get("url", "")) if isinstance(entry, dict) else ""
    return ModelEndpoint if _MODEL_URL.fullmatch(url.partition("?")[0]) else RagEndpoint


class LocalJudgeSpec(Shape):
    """Settings for the local judge."""

    entailment: str | None = None
    threshold: float | None = Field(None, gt=0, lt=1)


def _judge_form(value: Any) -> str:
    # With no known key at all, it is more likely a misspelt endpoint.
    is_local = isinstance(value, dict) and (not value or value.keys() & LocalJudgeSpec.model_fields.keys())
    settings = is_local and not value.keys() & ModelEndpoint.model_fields.keys()
    return "<local>" if settings or isinstance(value, LocalJudgeSpec) else written_as(value)


JudgeChoice = Annotated[
    Named | Annotated[ModelEndpoint, Tag("<inline>")] | Annotated[LocalJudgeSpec, Tag("<local>")],
    Discriminator(_judge_form),
]


class WithJudge(Shape):
    """The keys by which a job or a monitor chooses its judge."""

    judge: JudgeChoice | None = None
    screen: bool = Field(False, description="The local judge goes first, and the LLM `judge` reads what it doubts.")

    @model_validator(mode="before")
    @classmethod
    def _screen_may_stand_in_the_judge(cls, data: Any) -> Any:
        judge = data.get("judge") if isinstance(data, dict) else None
        if not isinstance(judge, dict) or "screen" not in judge:
            return data
        return data | {"screen": judge["screen"], "judge": {key: judge[key] for key in judge if key != "screen"}}

    @model_validator(mode="after")
    def _screen_has_an_llm(self) -> Self:
        if self.screen and not isinstance(self.judge, str | ModelEndpoint):
            raise ValueError("screen: it saves an LLM judge's tokens; name such a `judge`, or leave `screen` out")
        return self

"""Models, judges and RAG systems, as written inline in a job or named in endpoints.yaml."""

from typing import Any

from pydantic import Field

from leadline.shapes import Length, Shape


class Price(Shape):
    """For a million tokens, in any one currency."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)


class Endpoint(Shape):
    url: str | None = None
    headers: dict[str, str] = Field({}, repr=False)
    api_key: str | None = Field(None, repr=False)
    ca_file: str | None = None
    concurrency: int = Field(4, ge=1, le=1024)
    timeout: float = Field(600, gt=0, le=86400)
    workers: str | None = Field(None, pattern=r"^[a-z0-9_-]{1,40}$")
    """Only workers started with `--queue gpu.NAME` call it."""
    price: Price | None = None


class ModelEndpoint(Endpoint):
    """An OpenAI-compatible server (`url`), or a Hugging Face model run in the worker (`local`)."""

    name: str | None = None
    local: str | None = None
    revision: str | None = None
    window: Length | None = None
    tokenizer: str | None = None
    thinking_tokens: int = Field(0, ge=0)


class RagEndpoint(Endpoint):
    """A live RAG system. `response` maps the fields of an answer to JSONPath expressions."""

    body: dict[str, Any] = Field(default_factory=lambda: {"question": "{question}"})
    response: dict[str, str] = Field(default_factory=dict)

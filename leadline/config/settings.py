"""What the operator sets in the environment."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from leadline.errors import InputError

_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[^\s/:?#\[\]]+|[^\s/@]+@[^\s/:?#]+)(:\d{1,5})?([/?]\S*)?", re.IGNORECASE)
_HEADER = re.compile(r"[\w-]+=[ -~]*", re.ASCII)


def _check_url(url: str | None) -> str | None:
    if url is not None and not _URL.fullmatch(url.strip()):
        raise ValueError("this is not a usable URL; write http:// or https://, a host, and then any port and path")
    return url and url.strip()


class LangfuseSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LANGFUSE_", env_ignore_empty=True)

    base_url: str | None = None
    public_key: str | None = None
    secret_key: SecretStr | None = None
    public_url: str | None = None
    """Where people's browsers reach it, if not at `base_url`. For links only."""

    _check_urls = field_validator("base_url", "public_url")(_check_url)

    @field_validator("public_key", "secret_key", mode="before")
    @classmethod
    def _strip(cls, key: object) -> object:
        """Drop the line break that a key pasted from a file or a Kubernetes secret often ends in."""
        key = key.get_secret_value() if isinstance(key, SecretStr) else key
        return key.strip() or None if isinstance(key, str) else key

    @property
    def address(self) -> str:
        return (self.base_url or "").rstrip("/")

    @property
    def keys(self) -> tuple[str, str]:
        return self.public_key or "", self.secret_key.get_secret_value() if self.secret_key else ""

    @property
    def on(self) -> bool:
        """Tell whether all three are set. No URL is assumed, which would send users' text to Langfuse Cloud."""
        return bool(self.base_url and self.public_key and self.secret_key)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LEADLINE_", env_ignore_empty=True)

    home: Path = Path(".leadline")
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    api_key: SecretStr | None = None
    url: str = "http://127.0.0.1:8080"
    """Where the service is reached: by `leadline submit`, and in links."""
    endpoints: Path = Path("endpoints.yaml")
    outbound_hosts: str = ""
    allowed_models: str = ""
    """Hugging Face names, beyond the defaults, that API callers may have a worker load."""
    checks: str = ""
    """The functions that API callers may use as checks, as `name=module:function` with commas between."""
    lease_seconds: float = Field(20, ge=1)
    outage_seconds: float = Field(600, ge=0)
    """How long a job waits for an endpoint that has stopped answering."""
    keep_days: float | None = Field(None, gt=0, le=36_500)
    """What is older is deleted, as by `leadline prune`."""
    retention_days: float = Field(30, gt=0, le=36_500)
    """A monitor keeps its answers' text for this long, unless it sets its own limit."""
    max_queued_jobs: int = Field(1000, ge=1)
    max_upload_mb: int = Field(1024, ge=1)
    max_answers_mb: int = Field(64, ge=1)
    large_bodies: int = Field(2, ge=1, le=64)
    requests_per_minute: int = Field(30_000, ge=1)
    """Each API process counts them for itself."""
    preflights: int = Field(16, ge=1, le=256)
    langfuse: LangfuseSettings = Field(default_factory=LangfuseSettings)
    review_queue: str = "Leadline review"
    """The Langfuse annotation queue for failing answers, or `off`."""
    otlp_endpoint: str | None = Field(None, repr=False)
    otlp_headers: SecretStr | None = None
    """As OpenTelemetry writes them: `name=value` pairs with commas between, the values percent-encoded."""

    _check_urls = field_validator("otlp_endpoint")(_check_url)

    @field_validator("otlp_headers")
    @classmethod
    def _check_headers(cls, headers: SecretStr | None) -> SecretStr | None:
        if headers and not all(_HEADER.fullmatch(unquote(pair)) for pair in listed(headers.get_secret_value())):
            raise ValueError("write `name=value` pairs with commas between, such as x-api-key=KEY,project=NAME")
        return headers

    @property
    def otlp_header_pairs(self) -> dict[str, str]:
        pairs = listed(self.otlp_headers.get_secret_value()) if self.otlp_headers else []
        return {name: unquote(value).strip() for name, _, value in (pair.partition("=") for pair in pairs)}

    @property
    def reviews(self) -> bool:
        return self.review_queue != "off"


def listed(setting: str) -> list[str]:
    """Return the entries of a comma-separated setting."""
    return [entry.strip() for entry in setting.split(",") if entry.strip()]


def load_settings(job_file: Path | None = None, **given: Any) -> Settings:
    """Read from the environment all that is not given.

    With no endpoints.yaml in this folder and none set, the one beside the job's file serves.
    """
    try:
        settings = Settings(**given)
    except ValidationError as error:
        prefix = "LANGFUSE_" if error.title == LangfuseSettings.__name__ else "LEADLINE_"
        faults = (
            f"{_setting(prefix, fault['loc'])}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise InputError("\n".join(faults)) from None
    if job_file and "endpoints" not in settings.model_fields_set and not settings.endpoints.exists():
        settings.endpoints = job_file.parent / settings.endpoints
    return settings


def _setting(prefix: str, place: tuple[int | str, ...]) -> str:
    return ("_".join(map(str, place)) if place[0] == "langfuse" else f"{prefix}{place[0]}").upper()

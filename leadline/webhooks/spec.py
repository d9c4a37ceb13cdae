"""A webhook as a user writes it."""

import base64
import secrets
from typing import Self

from pydantic import Field, field_validator, model_validator

from leadline.config.userfiles import WithVariables
from leadline.core.shapes import suggest
from leadline.net.guard import parse_url, usable_url
from leadline.webhooks.events import Severity
from leadline.webhooks.formats import FORMATS

MOST_WEBHOOKS = 20
_PREFIX = "whsec_"


class WebhookSpec(WithVariables):
    url: str = Field(max_length=2000, repr=False)
    format: str = Field("json", description=f"One of {', '.join(FORMATS)}.")
    min_severity: Severity | None = Field(None, description="Left out: critical for the formats that page, else info.")
    routing_key: str | None = Field(None, pattern=r"^[!-~]{1,200}$", repr=False)
    secret: str | None = Field(None, repr=False, description="Signs each body. Left out, one is made and shown once.")

    _check_url = field_validator("url")(usable_url)

    @field_validator("format")
    @classmethod
    def _check_format(cls, name: str) -> str:
        if name not in FORMATS:
            raise ValueError(f"unknown format {name[:40]!r}: {suggest(name[:40], FORMATS)}")
        return name

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: str | None) -> str | None:
        if secret is not None and not _is_secret(secret):
            raise ValueError(
                "a secret is whsec_ and then 24 to 64 bytes in base64; "
                "make one with `echo whsec_$(openssl rand -base64 32)`, or leave it out"
            )
        return secret

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if "format" not in self.model_fields_set and (name := format_of_host(self.url)):
            self.format = name
        if FORMATS[self.format].needs_routing_key and not self.routing_key:
            raise ValueError(
                f"the format {self.format} needs `routing_key`, the integration key of the service to page"
            )
        if self.routing_key and not FORMATS[self.format].needs_routing_key:
            raise ValueError(f"the format {self.format} takes no `routing_key`; remove it, or set `format: pagerduty`")
        return self


def format_of_host(url: str) -> str | None:
    host = "." + parse_url(url).host.rstrip(".")
    return next((name for name, form in FORMATS.items() if form.host and host.endswith(f".{form.host}")), None)


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _is_secret(text: str) -> bool:
    try:
        return text.startswith(_PREFIX) and 24 <= len(base64.b64decode(text.removeprefix(_PREFIX), validate=True)) <= 64
    except ValueError:
        return False

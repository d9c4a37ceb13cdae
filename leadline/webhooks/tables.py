"""The tables of webhooks, which need a migration if they change, and the hiding of their secrets."""

import re
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel

from leadline.config.userfiles import expand
from leadline.net.blanking import HIDDEN, blank, login_secrets
from leadline.net.guard import parse_url
from leadline.store.columns import Moment, Serial, new_id, now
from leadline.webhooks.formats import FORMATS
from leadline.webhooks.spec import format_of_host

UNSENT = ("held", "pending")
# Many receivers put a token in the path, and a word of a route is seldom this long.
_TOKEN = re.compile(r"[^/]{16,}")
_SHORTEST_SECRET = 4


class Webhook(SQLModel, table=True):
    id: str = Field(default_factory=lambda: new_id("hook"), primary_key=True)
    owner_id: str = Field(index=True)
    """The owner is a monitor, a schedule or a job."""
    position: int
    url: str = Field(repr=False)
    format: str
    min_severity: str
    routing_key: str | None = Field(default=None, repr=False)
    secret: str = Field(repr=False)
    trusted: bool = False
    """A trusted webhook came from the operator's own command line, so it may name a private host and hold `${VAR}`."""
    removed: bool = False
    """A removed webhook is kept only until its last deliveries end."""
    disabled_at: datetime | None = Field(default=None, sa_type=Moment)
    created_at: datetime = Field(default_factory=now, sa_type=Moment)

    def with_values(self) -> "Webhook":
        """Return it with its variables read from this process's environment, in a copy that is never stored."""
        return Webhook(**expand(self.model_dump())) if self.trusted else self


class Delivery(SQLModel, table=True):
    """One event for one webhook. It is held while an earlier one of its alert is unsent, and then pending."""

    __tablename__ = "webhook_delivery"
    __table_args__ = (Index("ix_webhook_delivery_alert", "webhook_id", "alert_id"),)

    number: int | None = Field(default=None, primary_key=True, sa_type=Serial)
    id: str = Field(default_factory=lambda: new_id("msg"), unique=True)
    webhook_id: str = Field(foreign_key="webhook.id")
    alert_id: str | None = None
    type: str
    event: dict[str, Any] = Field(sa_type=JSON)
    state: str = "held"
    error: str | None = None
    due_at: datetime | None = Field(default=None, sa_type=Moment, index=True)
    """The delivery is next tried, or repeated, at this time."""
    queued_at: datetime | None = Field(default=None, sa_type=Moment)
    """The delivery last became pending at this time, and `tries` counts from then."""
    tries: int = 0
    sending_until: datetime | None = Field(default=None, sa_type=Moment)
    """Until this time the delivery belongs to the process that is sending it."""
    created_at: datetime = Field(default_factory=now, sa_type=Moment)

    def queue(self) -> None:
        """Make it pending and due now."""
        self.state, self.due_at, self.queued_at, self.tries = "pending", now(), now(), 0


class Attempt(SQLModel, table=True):
    __tablename__ = "webhook_attempt"

    id: int | None = Field(default=None, primary_key=True, sa_type=Serial)
    delivery_id: str = Field(foreign_key="webhook_delivery.id", index=True)
    status: int | None = None
    error: str | None = None
    seconds: float
    at: datetime = Field(sa_type=Moment)


def has_secret_url(webhook: Webhook) -> bool:
    return any(FORMATS[name].secret_url for name in (webhook.format, format_of_host(webhook.url)) if name)


def names_variable(webhook: Webhook) -> bool:
    return webhook.trusted and "${" in webhook.url


def shown_url(webhook: Webhook) -> str:
    if names_variable(webhook):
        return f"{HIDDEN} (from the environment)"
    url = parse_url(webhook.url)
    path = f"/{HIDDEN}" if has_secret_url(webhook) else _TOKEN.sub(HIDDEN, url.raw_path.decode().partition("?")[0])
    return f"{url.scheme}://{url.netloc.decode()}{path}"


def redact(webhook: Webhook, text: str) -> str:
    """Blank a webhook's secrets in what a receiver says, which may repeat the request."""
    if names_variable(webhook):  # it could not be read, so nothing was sent
        return text
    url = parse_url(webhook.url)
    in_path = url.path.split("/") if has_secret_url(webhook) else _TOKEN.findall(url.path)
    values = [webhook.routing_key, webhook.secret, url.username, *url.params.values(), *in_path]
    return blank(text, [*login_secrets(url), *(value for value in values if value and len(value) >= _SHORTEST_SECRET)])

"""Keeps a webhook's secrets out of replies and logs."""

import re

from leadline.net.blanking import HIDDEN, blank, login_secrets
from leadline.net.guard import parse_url
from leadline.webhooks.formats import FORMATS
from leadline.webhooks.spec import format_of_host
from leadline.webhooks.tables import Webhook

# Many receivers put a token in the path, and a word of a route is seldom this long.
_TOKEN = re.compile(r"[^/]{16,}")
_SHORTEST_SECRET = 4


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

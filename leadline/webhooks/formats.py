"""Writes an event as the body that a receiver expects. A new format is a function here and a line in `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from html import escape
from urllib.parse import quote

from leadline.store.columns import now
from leadline.webhooks.events import AlertData, Event, JobData, Severity, Stratum

_MOST_EXAMPLES = 5
_MOST_LINK_CHARACTERS = 450
# A firing alert must outlast any outage of Leadline. Nothing will come to resolve the other two.
_LASTS = {"alert.firing": timedelta(days=30), "job.finished": timedelta(hours=1), "webhook.test": timedelta(minutes=5)}
# An end that is still ahead by Alertmanager's clock would lose to the later one that it holds.
_CLOCK_SKEW = timedelta(minutes=1)


@dataclass(frozen=True)
class Notice:
    """One event on its way to one receiver."""

    id: str
    event: Event
    earlier: Sequence[Event] = ()
    """These events of the same alert went to this receiver before."""
    routing_key: str | None = None

    @property
    def subject(self) -> str:
        """Return an id that is the same for every event about one thing."""
        data = self.event.data
        return data.alert_id if isinstance(data, AlertData) else data.job_id if isinstance(data, JobData) else self.id


@dataclass(frozen=True)
class Format:
    """How one kind of receiver is told of an event."""

    render: Callable[[Notice], object]
    """Returns the request's body, as data for JSON."""
    min_severity: Severity = "info"
    host: str | None = None
    """A URL on this host, or under it, has this format unless told otherwise."""
    path: str | None = None
    """This path is added to a URL that has none."""
    secret_url: bool = False
    needs_routing_key: bool = False
    final_statuses: tuple[int, ...] = (400,)
    """After one of these statuses, the same body is not tried again."""
    repeat: timedelta | None = None
    """An alert that still fires is sent again this often, for a receiver that forgets."""


def _title(event: Event) -> str:
    data = event.data
    if isinstance(data, AlertData):
        state = "Resolved" if event.type == "alert.resolved" else data.severity.title()
        return f"{state}: {data.metric} on {data.name}"
    if isinstance(data, JobData):
        return f"Job {data.name}: {data.verdict or data.status}"
    return data.name


def _facts(event: Event) -> dict[str, str]:
    """Return the event's figures and times, by label."""
    data = event.data
    if not isinstance(data, AlertData):
        failed = data.failed_checks if isinstance(data, JobData) else []
        return {"Failed checks": ", ".join(failed)} if failed else {}
    worst = data.worst_stratum
    known = {
        "Value": _figure(data),
        "Threshold": None if data.threshold is None else f"{data.threshold:.4g}",
        "Window": data.window and f"{_moment(data.window.start)} to {_moment(data.window.end)}",
        "Since": data.since and _moment(data.since),
        "Release": data.release,
        "Worst stratum": worst and ", ".join(filter(None, (worst.name, _figure(worst)))),
    }
    return {label: text for label, text in known.items() if text}


def _links(event: Event) -> dict[str, str]:
    """Return the event's links by label, with nothing in them that could end a link early."""
    examples = event.data.examples[:_MOST_EXAMPLES] if isinstance(event.data, AlertData) else []
    named = {"Open in Leadline": event.data.link} | {f"Example {n}": url for n, url in enumerate(examples, 1)}
    return {
        label: quote(url, safe="%/:?#[]@!$&()*+,;=", errors="replace")
        for label, url in named.items()
        if url and url.startswith(("http://", "https://"))
    }


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _figure(figure: AlertData | Stratum) -> str | None:
    if figure.value is None:
        return None
    notes = [] if figure.low is None or figure.high is None else [f"95% interval {figure.low:.4g} to {figure.high:.4g}"]
    notes += [f"n = {figure.n:,}"] if figure.n else []
    return f"{figure.value:.4g}" + (f" ({', '.join(notes)})" if notes else "")


def _moment(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _for_slack(notice: Notice) -> object:
    """Write a message for a Slack incoming webhook."""
    event = notice.event
    blocks: list[object] = [
        {"type": "header", "text": _plain(_title(event), 150)},
        {"type": "section", "text": _plain(event.data.message or _title(event), 3000)},
    ]
    if fields := [_plain(f"{label}: {text}", 500) for label, text in _facts(event).items()]:
        blocks.append({"type": "section", "fields": fields})
    anchors = [f"<{escape(url, quote=False)}|{label}>" for label, url in _links(event).items()]
    if line := "  ".join(anchor for anchor in anchors if len(anchor) <= _MOST_LINK_CHARACTERS):
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": line, "verbatim": True}})
    return {"text": _escaped(_title(event), 500), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _plain(text: str, most: int) -> object:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    """Escape a user's text, which could else ping a channel or fake a link."""
    return shorten(escape(text, quote=False), most)


def _for_pagerduty(notice: Notice) -> object:
    """Write an event for PagerDuty's Events API, version 2."""
    event = notice.event
    keys = {"routing_key": notice.routing_key, "dedup_key": notice.subject}
    if event.type == "alert.resolved":
        return keys | {"event_action": "resolve"}
    return keys | {
        "event_action": "trigger",
        "client": "Leadline",
        "payload": {
            "summary": shorten(f"{_title(event)}. {event.data.message}", 1024),
            "source": event.data.name,
            "severity": event.data.severity,
            "timestamp": event.timestamp.isoformat(),
            "custom_details": _facts(event),
        },
        "links": [{"href": url, "text": label} for label, url in _links(event).items()],
    }


def _for_alertmanager(notice: Notice) -> list[object]:
    """Write alerts for Prometheus Alertmanager, which knows each by its labels and ends it at `endsAt`.

    A firing alert ends 30 days ahead. Becoming `critical` ends the `warning`. A test lasts 5 minutes.
    """
    event, subject = notice.event, notice.subject
    firing = [] if event.type == "alert.resolved" else [_labels(event, subject)]
    alerts = [_alert(event, labels, now() + _LASTS[event.type]) for labels in firing]
    # A new severity makes a new alert there, so the one before it is ended.
    told = [_labels(earlier, subject) for earlier in notice.earlier if earlier.type == "alert.firing"]
    ended = [labels for place, labels in enumerate(told) if labels not in firing + told[:place]]
    return alerts + [_alert(event, labels, event.timestamp - _CLOCK_SKEW) for labels in ended]


def _labels(event: Event, subject: str) -> dict[str, str]:
    data = event.data
    name = data.metric if isinstance(data, AlertData) else event.type
    return {"alertname": name, "severity": data.severity, "source": "leadline", "name": data.name, "id": subject}


def _alert(event: Event, labels: dict[str, str], ends: datetime) -> object:
    since = event.data.since if isinstance(event.data, AlertData) else None
    notes = {"summary": _title(event), "description": event.data.message} | _facts(event) | _links(event)
    return {
        "labels": labels,
        "annotations": {label.lower().replace(" ", "_"): text for label, text in notes.items()},
        "startsAt": min(since or event.timestamp, event.timestamp, ends).isoformat(),
        "endsAt": ends.isoformat(),
        "generatorURL": next(iter(_links(event).values()), ""),
    }


FORMATS = {
    # A receiver with the wrong secret often answers 400, and will take the same body once that is fixed.
    "json": Format(lambda notice: notice.event.model_dump(mode="json"), final_statuses=()),
    "slack": Format(_for_slack, host="hooks.slack.com", secret_url=True),
    "pagerduty": Format(_for_pagerduty, "critical", host="pagerduty.com", path="/v2/enqueue", needs_routing_key=True),
    # Alertmanager keeps alerts in memory only, so a restart loses them until they are sent again.
    "alertmanager": Format(_for_alertmanager, "critical", path="/api/v2/alerts", repeat=timedelta(minutes=5)),
}

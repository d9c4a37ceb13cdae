"""Prometheus metrics. All are read from the database, so every API process gives the same ones."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlmodel import Session, col, func, select

from leadline.alerts import Severity, open_alerts
from leadline.engine.delivery import HANDLERS
from leadline.engine.jobs.finish import UNFINISHED
from leadline.engine.jobs.shapes import Status
from leadline.monitors.tables import Monitor
from leadline.monitors.views import rates_of
from leadline.store.columns import now
from leadline.store.presence import without_worker
from leadline.store.tables import BACKGROUND, Job, Outbox, Unit
from leadline.webhooks.views import backlog


@dataclass
class StoreCollector(Collector):
    session: Session

    def collect(self) -> Iterator[Metric]:
        for part in (_jobs, _queues, _outbox, _monitors):
            yield from part(self.session)


def _jobs(session: Session) -> Iterator[Metric]:
    counts = dict(session.exec(select(Job.status, func.count()).group_by(Job.status)).all())
    yield _gauge("jobs", "Jobs in the store.", "status", [(each, counts.get(each, 0)) for each in get_args(Status)])


def _queues(session: Session) -> Iterator[Metric]:
    unfinished = col(Unit.state).in_(UNFINISHED)
    of_service = (Unit.queue != BACKGROUND, Unit.job_id == Job.id, ~col(Job.foreground))
    query = select(Unit.queue, Unit.state, func.count(), func.min(Job.created_at)).where(unfinished, *of_service)
    rows = session.exec(query.group_by(Unit.queue, Unit.state)).all()
    queues = sorted({"gpu", "score", *(row[0] for row in rows)})
    depth, leases, age = (dict.fromkeys(queues, 0.0) for _ in range(3))
    for queue, state, count, oldest in rows:
        if state == "running":
            leases[queue] = count
        elif state != "blocked":
            depth[queue] += count
            age[queue] = max(age[queue], _seconds_since(oldest))
    yield _gauge("queue_depth", "Units that are ready and not yet running.", "queue", depth.items())
    yield _gauge("queue_age_seconds", "Age of the oldest job with such a unit.", "queue", age.items())
    yield _gauge("leases", "Units that a worker holds.", "queue", leases.items())
    crashed = session.exec(select(func.count()).where(unfinished, Unit.crashes > 0)).one()
    yield _gauge("units_retrying", "Units whose last try crashed or lost its worker.", "", [(crashed,)])
    idle = without_worker(session, [*queues, "ops"])
    alive = [(queue, queue not in idle) for queue in (*queues, "ops")]
    yield _gauge("queue_has_worker", "1 if a worker of the queue was alive in the last 20 s.", "queue", alive)


def _outbox(session: Session) -> Iterator[Metric]:
    query = select(Outbox.kind, Outbox.state, func.count(), func.min(Outbox.created_at))
    query = query.where(col(Outbox.state).in_(("pending", "failed"))).group_by(Outbox.kind, Outbox.state)
    pending, failed, lag = (dict.fromkeys([*HANDLERS, "webhook"], 0.0) for _ in range(3))
    for kind, state, count, oldest in (*session.exec(query), *(("webhook", *row) for row in backlog(session))):
        if state == "pending":
            pending[kind], lag[kind] = count, _seconds_since(oldest)
        else:
            failed[kind] = count
    yield _gauge("outbox_pending", "Messages not yet delivered.", "kind", pending.items())
    yield _gauge("outbox_lag_seconds", "Age of the oldest of them.", "kind", lag.items())
    yield _gauge("outbox_failed", "Messages that were given up.", "kind", failed.items())


def _monitors(session: Session) -> Iterator[Metric]:
    monitors = session.exec(select(Monitor)).all()
    answers = [(each.id, each.name, each.answers) for each in monitors]
    yield _gauge("monitor_answers", "Answers taken in.", "monitor name", answers)
    quiet = [(each.id, each.name, _seconds_since(each.last_answer_at)) for each in monitors if each.last_answer_at]
    yield _gauge("monitor_silence_seconds", "Time since the last answer.", "monitor name", quiet)
    firing = Counter((each.id, alert.severity) for each in monitors for alert in open_alerts(session, each.id))
    alerts = [(each.id, each.name, level, firing[each.id, level]) for each in monitors for level in get_args(Severity)]
    yield _gauge("monitor_open_alerts", "Alerts that are firing.", "monitor name severity", alerts)
    rates = [((each.id, each.name, name), rate) for each in monitors for name, rate in rates_of(session, each).items()]
    for suffix, field, meaning in (
        ("", "value", "The present rate. One that could not be measured is absent."),
        ("_low", "low", "The lower end of its 95% interval."),
        ("_high", "high", "The upper end of its 95% interval."),
        ("_samples", "n", "The samples behind it."),
    ):
        rows = [(*labels, getattr(rate.figure, field)) for labels, rate in rates if rate.figure.value is not None]
        yield _gauge(f"monitor_rate{suffix}", meaning, "monitor name metric", rows)


def _gauge(name: str, meaning: str, labels: str, rows: Iterable[tuple[Any, ...]]) -> Metric:
    """Each row has a value for each of the labels, and then the number."""
    gauge = GaugeMetricFamily(f"leadline_{name}", meaning, labels=labels.split())
    for *names, number in rows:
        gauge.add_metric([str(name) for name in names], number)
    return gauge


def _seconds_since(moment: datetime) -> float:
    return max(0, round((now() - moment).total_seconds(), 1))

"""Puts a change in a rate into words and figures that someone on call can act on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from urllib.parse import quote

from sqlmodel import Session, col, select

from leadline.alerts import Finding, describe_stratum
from leadline.config.settings import Settings
from leadline.monitors.drift import Change, Observation, figure_of, worst_stratum
from leadline.monitors.rules import as_error, from_errors
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import Monitor, MonitorAnswer
from leadline.monitors.traffic import AMOUNTS, Recent
from leadline.tracing.answers import answer_trace_url
from rag_eval import findings
from rag_eval.metrics import Metric

_EXAMPLES = 5
_BAD_ANSWERS_READ, _ANSWERS_SEARCHED = 200, 1000
_KINDS = {"failed_step_rate": "tool_failed", "empty_context_rate": "nothing_retrieved"}
_NEARLY_ALL = 0.8


def describe(
    session: Session, settings: Settings, monitor: Monitor, metric: Metric, rule: str, change: Change
) -> Finding:
    """Return the finding with which an alert fires or resolves."""
    seen = change.observations
    finding = Finding(metric=metric.name, message="", threshold=as_error(metric, change.line), stratum=change.stratum)
    if not seen:
        return finding
    finding.figure, finding.answers = from_errors(metric, figure_of(seen)), len(seen)
    ends = [row.at for row in _rows(session, monitor.id, (seen[0].position, seen[-1].position))]
    finding.start, finding.end = min(ends, default=None), max(ends, default=None)
    if change.firing:
        _trace_cause(session, settings, monitor.id, metric, finding, change)
    finding.message = _message(title_of(monitor, metric), metric, finding, change, relative=rule != metric.name)
    finding.message += "".join(f" {cause.message}" for cause in finding.causes[:1])
    return finding


def unproven_stratum(fired: Finding, recovery: Change) -> str | None:
    """Name a stratum that an alert was about, and that the answers which end it do not show to be better."""
    if not recovery.observations:
        return recovery.stratum
    for stratum in filter(None, (fired.stratum, *fired.confined_to)):
        since = figure_of(seen for seen in recovery.observations if stratum in seen.strata)
        if not stratum.startswith("release:") and (since.low is None or since.low > recovery.line):
            return stratum
    return None


def title_of(monitor: Monitor, metric: Metric) -> str:
    """Return the metric's title, with the present limit if it is of an amount."""
    if metric.name not in AMOUNTS:
        return metric.title
    limit = Recent(**monitor.recent).limit(metric.name, dict(settings_of(monitor).rules))
    if limit is None:
        return f"{metric.title} over the limit"
    return f"{metric.title} over {limit:{',.0f' if limit >= 100 else '.3g'}}{AMOUNTS[metric.name].unit}"


def _link(settings: Settings, row: MonitorAnswer) -> str:
    trace = answer_trace_url(settings, row.monitor_id, row.id, row.trace_id)
    return trace or f"{settings.url.rstrip('/')}/monitors/{row.monitor_id}/answers/{quote(row.id, safe='')}"


def _trace_cause(
    session: Session, settings: Settings, monitor_id: str, metric: Metric, finding: Finding, change: Change
) -> None:
    since = [seen for seen in change.observations if seen.position >= change.start]
    bad = [seen for seen in since if seen.bad > 0]
    worst = sorted(bad, key=lambda seen: (seen.bad, seen.position), reverse=True)[:_EXAMPLES]
    latest = since[-_ANSWERS_SEARCHED:]
    wanted = [*bad[:1], *bad[-_BAD_ANSWERS_READ:], *worst, *(seen for seen in latest if seen.bad > 0)]
    rows = {row.position: row for row in _rows(session, monitor_id, (seen.position for seen in wanted))}
    finding.since = min((row.at for row in rows.values()), default=None)
    finding.release = next((name for name, _ in Counter(row.release for row in rows.values()).most_common()), None)
    finding.examples = {row.id: _link(settings, row) for seen in worst if (row := rows.get(seen.position))}
    # A release that has no more traffic was replaced, which is how a fault is fixed.
    holding = Counter(stratum for seen in bad for stratum in seen.strata if not stratum.startswith("release:"))
    finding.confined_to = [stratum for stratum, count in holding.items() if count >= _NEARLY_ALL * len(bad)]
    finding.causes = _causes(latest, rows)
    finding.worst_stratum = change.stratum or worst_stratum(since)
    if finding.worst_stratum:
        within = (seen for seen in since if finding.worst_stratum in seen.strata)
        finding.worst_figure = from_errors(metric, figure_of(within))


def _causes(observations: Sequence[Observation], rows: Mapping[int, MonitorAnswer]) -> list[findings.Finding]:
    """Search the answers as a job's are searched. They have no gold, so only what their retrieval did is known."""
    outcomes = []
    for seen in observations:
        row = rows.get(seen.position) if seen.bad > 0 else None
        kind = next((kind for name, kind in _KINDS.items() if row and row.counts.get(name, [0])[0]), None)
        # An alert has examples of its own, from which an erased answer is taken out, so these name none.
        outcomes.append(findings.Outcome("", seen.position, seen.bad > 0, seen.strata, kind))
    bad = [each for each in outcomes if each.failed]
    kinds = findings.find_kinds(bad, f"the {len(bad):,} latest bad answers", len(bad) / 2)
    return [finding for finding, _ in (*findings.find_gatherings(outcomes, "are bad"), *kinds)]


def _rows(session: Session, monitor_id: str, positions: Iterable[int]) -> Sequence[MonitorAnswer]:
    among = col(MonitorAnswer.position).in_(set(positions))
    found = select(MonitorAnswer).where(MonitorAnswer.monitor_id == monitor_id, among)
    return session.exec(found.order_by(col(MonitorAnswer.position))).all()


def _message(title: str, metric: Metric, finding: Finding, change: Change, *, relative: bool) -> str:
    is_score = metric.better == "higher"
    value, low, high, line = (
        f"{number or 0:.3f}" if is_score else f"{number or 0:.2%}"
        for number in (finding.figure.value, finding.figure.low, finding.figure.high, finding.threshold)
    )
    among = f" with {describe_stratum(finding.stratum)}" if finding.stratum else ""
    side = "under" if is_score == change.firing else "over"
    origin = ", drawn from its own baseline" if relative else ""
    # The message is read long after, when these answers are no longer the latest.
    when = f" up to {finding.end.astimezone(UTC):%H:%M UTC on %d %b}" if finding.end else ""
    message = (
        f"{title} was {value} ({low} to {high}) in the {finding.answers:,} "
        f"{'judged ' if metric.judged else ''}answers{among}{when}: {'' if change.firing else 'back '}{side} the "
        f"threshold of {line}{origin}."
    )
    return message + (" A sequential test rules out chance." if change.firing and change.severity == "critical" else "")

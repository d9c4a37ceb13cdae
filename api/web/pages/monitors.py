"""Monitors, their answers and their alerts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, timedelta
from typing import Annotated, Any

from fastapi import Form, Request, Response
from sqlmodel import Session

from api.access import Offset, Reading, TheService, Writing
from api.web.pages.review import labelling_of
from api.web.serving import PAGE_SIZE, READ, SUBMIT, Paged, go_to, page, page_router, read_query, signed_in
from leadline import alerts
from leadline.alerts import EVERY_RULE, AlertView, Severity, State
from leadline.core.shapes import parse
from leadline.core.stats import Figure
from leadline.monitors import answers, views
from leadline.monitors.audit import monitor_pool
from leadline.monitors.evaluate import mute
from leadline.monitors.findings import title_of
from leadline.monitors.rules import watched_metrics
from leadline.monitors.shapes import Threshold, TrendPoint
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import Monitor, get_monitor
from leadline.monitors.traffic import AMOUNTS
from leadline.monitors.trend import read_incident, read_trend
from leadline.reports.html import links
from leadline.reports.html.answers import show_answer
from leadline.reports.html.figures import Chart, ChartStep, line_chart
from leadline.reports.html.wording import Unit, described, number
from leadline.webhooks.views import latest_deliveries
from rag_eval.metrics import Metric

router = page_router()
_LATEST = 8
_Minutes = Annotated[float, Form(ge=0, le=525_600)]
_TICKS = 3


class _AnswerFilter(Paged, answers.AnswerFilter):
    pass


class _AlertFilter(Paged):
    state: State | None = None
    severity: Severity | None = None


@router.get("/monitors", dependencies=READ)
def monitors_page(request: Request, session: Reading, offset: Offset = 0) -> Response:
    monitors, total = views.list_monitors(session, limit=PAGE_SIZE, offset=offset, alerting_first=True)
    units = {name: _unit_of(metric) for name, metric in watched_metrics().items() if _leads(metric)}
    return page(request, "watching/monitors.html", monitors=monitors, units=units, total=total, offset=offset)


@router.get("/monitors/{monitor_id}", dependencies=READ)
def monitor_page(request: Request, monitor_id: str, service: TheService, session: Reading) -> Response:
    monitor, view = get_monitor(session, monitor_id), views.view_monitor(session, monitor_id)
    points = read_trend(session, monitor)
    history = [each for each in alerts.list_alerts(session, owner_id=monitor.id)[0] if isinstance(each, AlertView)]
    fired = [(alert, _fired_at(session, monitor, alert)) for alert in history]
    wanted = answers.AnswerFilter(fault="any")
    faulty, faults = answers.list_answers(session, service.settings, monitor, wanted, limit=_LATEST)
    metrics = sorted(settings_of(monitor).metrics.values(), key=lambda metric: not _leads(metric))
    return page(
        request,
        "watching/monitor.html",
        monitor=view,
        trends={each.name: _trend_chart(each, [points], view.rates[each.name].lines, fired) for each in metrics},
        titles={metric.name: title_of(monitor, metric) for metric in metrics},
        limited=AMOUNTS,
        units=_units(monitor),
        resolved=[alert for alert in history if alert.resolved_at][:_LATEST],
        faulty=faulty,
        faults=faults,
        webhooks=latest_deliveries(session, monitor.id),
        exempt=alerts.exempt_rules(session, monitor.id),
        present=_present(session, view.alerts),
        questions=answers.promoted_questions(session, monitor.id),
    )


@router.post("/monitors/{monitor_id}/mute", dependencies=SUBMIT)
def mute_monitor(
    monitor_id: str, minutes: _Minutes, session: Writing, rule: Annotated[str, Form()] = EVERY_RULE
) -> Response:
    mute(session, monitor_id, rule, minutes)
    return go_to(links.to("monitors", monitor_id))


@router.get("/monitors/{monitor_id}/answers", dependencies=READ)
def answers_page(request: Request, monitor_id: str, service: TheService, session: Reading) -> Response:
    wanted = read_query(request, _AnswerFilter)
    monitor = get_monitor(session, monitor_id)
    found, total = answers.list_answers(session, service.settings, monitor, wanted, PAGE_SIZE, wanted.offset)
    questions = answers.promoted_questions(session, monitor.id)
    listed = {"answers": found, "total": total, "wanted": wanted, "faults": settings_of(monitor).faults}
    return page(request, "watching/answers.html", monitor=monitor, questions=questions, **listed)


@router.get("/monitors/{monitor_id}/answers/{answer_id:path}", dependencies=READ)
def answer_page(
    request: Request, monitor_id: str, answer_id: str, service: TheService, whole: bool = False
) -> Response:
    pool = monitor_pool(service.db, monitor_id, [answer_id])
    with service.db.read() as session:
        monitor = get_monitor(session, monitor_id)
        view = answers.view_answer(session, service.settings, monitor, answer_id)
        values = labelling_of(request, session, pool, view.id)
        values["test"] = answers.promoted_question(session, monitor, view.id)
        values["questions"] = answers.promoted_questions(session, monitor.id)
    scored = view.scored
    shown = scored and show_answer(scored, whole=whole)
    units = _units(monitor)
    scores = {name: view.scores[name] for name in units if units[name] == "rag" and name in view.scores}
    return page(request, "watching/answer.html", monitor=monitor, view=view, shown=shown, scores=scores, **values)


@router.post("/monitors/{monitor_id}/questions/{answer_id:path}", dependencies=[*SUBMIT, *READ])
def change_test_question(
    monitor_id: str,
    answer_id: str,
    session: Writing,
    question: Annotated[str, Form()] = "",
    answer: Annotated[str, Form()] = "",
    unanswerable: Annotated[bool, Form()] = False,
    remove: Annotated[bool, Form()] = False,
) -> Response:
    if remove:
        answers.demote(session, monitor_id, answer_id)
    else:
        earlier = answers.promoted_question(session, get_monitor(session, monitor_id), answer_id)
        # The form has no field for gold spans or tags, so it keeps those that were given through the API.
        gold = earlier.model_dump(include={"spans", "tags", "type"}) if earlier else {}
        if unanswerable or gold.get("type") == "unanswerable":
            gold["type"] = "unanswerable" if unanswerable else None
        for name, text in (("question", question), ("answer", answer)):
            gold[name] = text.replace("\r\n", "\n").strip() or None
        answers.promote(session, monitor_id, answer_id, parse(answers.Promotion, gold))
    return go_to(links.to("monitors", monitor_id, "answers", answer_id) + "#test")


@router.get("/monitors/{monitor_id}/questions.jsonl", dependencies=[signed_in(bearer=True)])
def download_questions(monitor_id: str, session: Reading) -> Response:
    lines = answers.questions_file(session, monitor_id)
    headers = {"Content-Disposition": 'attachment; filename="questions.jsonl"'}
    return Response(lines, headers=headers, media_type="application/x-ndjson")


@router.get("/alerts", dependencies=READ)
def alerts_page(request: Request, session: Reading) -> Response:
    wanted = read_query(request, _AlertFilter)
    found, total = alerts.list_alerts(session, limit=PAGE_SIZE, **wanted.model_dump())
    present = _present(session, found)
    return page(request, "watching/alerts.html", alerts=found, total=total, wanted=wanted, present=present)


@router.get("/alerts/{alert_id}", dependencies=READ)
def alert_page(request: Request, alert_id: str, service: TheService, session: Reading) -> Response:
    row = alerts.get_alert(session, alert_id)
    alert, webhooks = alerts.view_alert(session, row), latest_deliveries(session, row.owner_id, row.id)
    if not isinstance(alert, AlertView):
        return page(request, "watching/schedule_alert.html", alert=alert, stored=row, webhooks=webhooks)
    monitor, finding = get_monitor(session, alert.monitor_id), alert.finding
    rows = answers.find_answers(session, monitor, list(finding.examples))
    values: dict[str, Any] = {
        "examples": answers.view_answers(session, service.settings, monitor, rows),
        "present": _present(session, [alert]).get(alert.id),
        "stratum": (stratum := views.watched_stratum(finding)),
    }
    if metric := settings_of(monitor).metrics.get(finding.metric):
        # A sender's clock may run ahead of ours, so the answers' own times count too.
        ends = (alert.resolved_at, finding.end, alert.resolution and alert.resolution.end)
        until = alert.resolved_at and max(end for end in ends if end) + timedelta(seconds=1)
        fired, lines = _fired_at(session, monitor, alert), {alert.rule: Threshold(threshold=finding.threshold)}
        stretches = read_incident(session, monitor, fired, until, stratum)
        values["trend"] = _trend_chart(metric, stretches, lines, [(alert, fired)])
        values |= {"unit": _unit_of(metric), "is_cut": len(stretches) > 1}
    return page(request, "watching/alert.html", alert=alert, stored=row, webhooks=webhooks, **values)


@router.post("/alerts/{alert_id}/mute", dependencies=SUBMIT)
def mute_alert(alert_id: str, minutes: _Minutes, session: Writing) -> Response:
    alert = alerts.get_alert(session, alert_id)
    mute(session, alert.owner_id, alert.rule, minutes)
    return go_to(links.to("alerts", alert_id))


def _leads(metric: Metric) -> bool:
    return bool(metric.alerting and metric.alerting.fault)


def _units(monitor: Monitor) -> dict[str, Unit]:
    return {name: _unit_of(metric) for name, metric in settings_of(monitor).metrics.items()}


def _unit_of(metric: Metric) -> Unit:
    return "rag" if metric.better == "higher" else "percent"


def _present(session: Session, listed: Iterable[object]) -> dict[str, str]:
    """Say, by each firing alert's id, how its rate stands now. Its own message is of the moment that it fired."""
    sentences = {}
    for alert in listed:
        if isinstance(alert, AlertView) and (figure := views.present_figure(session, alert)):
            unit = _units(get_monitor(session, alert.monitor_id))[alert.finding.metric]
            stratum = views.watched_stratum(alert.finding)
            among = f" with {alerts.describe_stratum(stratum)}" if stratum else ""
            sentences[alert.id] = (
                f"No recent answer{among} was scored on it."
                if figure.value is None
                else f"It is now {described(figure, unit)} over the latest answers{among}."
            )
    return sentences


def _fired_at(session: Session, monitor: Monitor, alert: AlertView) -> int | None:
    """Find the position of the latest bad answer that an alert saw. Answers that came together share their time."""
    rows = answers.find_answers(session, monitor, list(alert.finding.examples))
    return max((row.position for row in rows), default=None)


def _trend_chart(
    metric: Metric,
    stretches: Sequence[Sequence[TrendPoint]],
    lines: Mapping[str, Threshold],
    fired: Iterable[tuple[AlertView, int | None]],
) -> Chart:
    """Chart a metric, with a break between stretches. Each step holds about as many answers."""
    points = [point for stretch in stretches for point in stretch]
    span = points[-1].end - points[0].start if points else timedelta()
    form = "%H:%M" if span < timedelta(hours=20) else "%d %b %H:%M" if span < timedelta(days=8) else "%d %b"
    marks: dict[int, str] = {}
    for alert, position in sorted(fired, key=lambda each: each[0].severity == "critical"):
        if alert.finding.metric == metric.name and position and points and position >= points[0].positions[0]:
            places = (place for place, point in enumerate(points) if position <= point.positions[1])
            marks[next(places, len(points) - 1)] = alert.severity
    steps = [
        ChartStep(f"{point.end.astimezone(UTC):{form}}", point.rates.get(metric.name, Figure()), mark=marks.get(place))
        for place, point in enumerate(points)
    ]
    if len(stretches) > 1:
        steps[len(stretches[0]) : len(stretches[0])] = [ChartStep("…", Figure())] * 3
    thresholds = {_caption(metric, line): line.threshold for line in lines.values() if line.threshold is not None}
    return line_chart(steps, thresholds, ticks=_TICKS)


def _caption(metric: Metric, line: Threshold) -> str:
    return f"threshold {number(line.threshold, _unit_of(metric))}" + (", from its baseline" if line.baseline else "")

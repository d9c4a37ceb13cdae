"""Monitors, their answers and their alerts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, timedelta
from typing import Annotated

from fastapi import Form, Request, Response

from api.access import TheService
from api.web.pages.review import labelling_of
from api.web.serving import PAGE_SIZE, READ, SUBMIT, Paged, go_to, page, page_router, read_query, signed_in
from leadline.alerts.shapes import AlertView, Severity, State
from leadline.alerts.tables import EVERY_RULE, exempt_rules
from leadline.alerts.views import get_alert, list_alerts, view_alert
from leadline.core.shapes import parse
from leadline.core.stats import Figure
from leadline.monitors import answers, promotion, views
from leadline.monitors.audit.pool import monitor_pool
from leadline.monitors.evaluate import mute
from leadline.monitors.findings import title_of
from leadline.monitors.rules import watched_metrics
from leadline.monitors.shapes import Threshold, TrendPoint
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import Monitor, get_monitor
from leadline.monitors.traffic import AMOUNTS
from leadline.monitors.trend import read_trend
from leadline.reports.html import links
from leadline.reports.html.answers import show_answer
from leadline.reports.html.figures.lines import Chart, ChartStep, line_chart
from leadline.reports.html.wording import Unit, number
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
def monitors_page(request: Request, service: TheService) -> Response:
    offset = read_query(request, Paged).offset
    with service.db.read() as session:
        monitors, total = views.list_monitors(session, limit=PAGE_SIZE, offset=offset, alerting_first=True)
    units = {name: _unit_of(metric) for name, metric in watched_metrics().items() if _leads(metric)}
    return page(request, "watching/monitors.html", monitors=monitors, units=units, total=total, offset=offset)


@router.get("/monitors/{monitor_id}", dependencies=READ)
def monitor_page(request: Request, monitor_id: str, service: TheService) -> Response:
    with service.db.read() as session:
        monitor, view = get_monitor(session, monitor_id), views.view_monitor(session, monitor_id)
        points = read_trend(session, monitor)
        history = [alert for alert in list_alerts(session, owner_id=monitor.id)[0] if isinstance(alert, AlertView)]
        wanted = answers.AnswerFilter(fault="any")
        faulty, faults = answers.list_answers(session, service.settings, monitor, wanted, limit=_LATEST)
        webhooks, exempt = latest_deliveries(session, monitor.id), exempt_rules(session, monitor.id)
        questions = promotion.promoted_questions(session, monitor.id)
    metrics = sorted(settings_of(monitor).metrics.values(), key=lambda metric: not _leads(metric))
    return page(
        request,
        "watching/monitor.html",
        monitor=view,
        trends={each.name: _trend_chart(each, points, view.rates[each.name].lines, history) for each in metrics},
        titles={metric.name: title_of(monitor, metric) for metric in metrics},
        limited=AMOUNTS,
        units=_units(monitor),
        resolved=[alert for alert in history if alert.resolved_at][:_LATEST],
        faulty=faulty,
        faults=faults,
        webhooks=webhooks,
        exempt=exempt,
        questions=questions,
    )


@router.post("/monitors/{monitor_id}/mute", dependencies=SUBMIT)
def mute_monitor(
    monitor_id: str, minutes: _Minutes, service: TheService, rule: Annotated[str, Form()] = EVERY_RULE
) -> Response:
    with service.db.write() as session:
        mute(session, get_monitor(session, monitor_id, lock=True), rule, minutes)
    return go_to(links.to("monitors", monitor_id))


@router.get("/monitors/{monitor_id}/answers", dependencies=READ)
def answers_page(request: Request, monitor_id: str, service: TheService) -> Response:
    wanted = read_query(request, _AnswerFilter)
    with service.db.read() as session:
        monitor = get_monitor(session, monitor_id)
        found, total = answers.list_answers(
            session, service.settings, monitor, wanted, limit=PAGE_SIZE, offset=wanted.offset
        )
        questions = promotion.promoted_questions(session, monitor.id)
    listed = {"answers": found, "total": total, "wanted": wanted, "faults": settings_of(monitor).faults}
    return page(request, "watching/answers.html", 200, monitor=monitor, questions=questions, **listed)


@router.get("/monitors/{monitor_id}/answers/{answer_id:path}", dependencies=READ)
def answer_page(
    request: Request, monitor_id: str, answer_id: str, service: TheService, whole: bool = False
) -> Response:
    pool = monitor_pool(service.db, monitor_id, [answer_id])
    with service.db.read() as session:
        monitor = get_monitor(session, monitor_id)
        view = answers.view_answer(session, service.settings, monitor, answer_id)
        values = labelling_of(request, session, pool, view.id)
        values["test"] = promotion.promoted_question(session, monitor, view.id)
        values["questions"] = promotion.promoted_questions(session, monitor.id)
    shown = view.scored and show_answer(view.scored, whole=whole)
    scores = {
        name: view.scores[name] for name, unit in _units(monitor).items() if unit == "rag" and name in view.scores
    }
    return page(request, "watching/answer.html", 200, monitor=monitor, view=view, shown=shown, scores=scores, **values)


@router.post("/monitors/{monitor_id}/questions/{answer_id:path}", dependencies=[*SUBMIT, *READ])
def change_test_question(
    monitor_id: str,
    answer_id: str,
    service: TheService,
    question: Annotated[str, Form()] = "",
    answer: Annotated[str, Form()] = "",
    unanswerable: Annotated[bool, Form()] = False,
    remove: Annotated[bool, Form()] = False,
) -> Response:
    with service.db.write() as session:
        if remove:
            promotion.demote(session, monitor_id, answer_id)
        else:
            earlier = promotion.promoted_question(session, get_monitor(session, monitor_id), answer_id)
            # The form has no field for gold spans or tags, so it keeps those that were given through the API.
            gold = earlier.model_dump(include={"spans", "tags", "type"}) if earlier else {}
            if unanswerable or gold.get("type") == "unanswerable":
                gold["type"] = "unanswerable" if unanswerable else None
            for name, text in (("question", question), ("answer", answer)):
                gold[name] = text.replace("\r\n", "\n").strip() or None
            promotion.promote(session, monitor_id, answer_id, parse(promotion.Promotion, gold))
    return go_to(links.to("monitors", monitor_id, "answers", answer_id) + "#test")


@router.get("/monitors/{monitor_id}/questions.jsonl", dependencies=[signed_in(bearer=True)])
def download_questions(monitor_id: str, service: TheService) -> Response:
    with service.db.read() as session:
        lines = promotion.questions_file(session, monitor_id)
    headers = {"Content-Disposition": 'attachment; filename="questions.jsonl"'}
    return Response(lines, headers=headers, media_type="application/x-ndjson")


@router.get("/alerts", dependencies=READ)
def alerts_page(request: Request, service: TheService) -> Response:
    wanted = read_query(request, _AlertFilter)
    with service.db.read() as session:
        found, total = list_alerts(session, limit=PAGE_SIZE, **wanted.model_dump())
    return page(request, "watching/alerts.html", alerts=found, total=total, wanted=wanted)


@router.get("/alerts/{alert_id}", dependencies=READ)
def alert_page(request: Request, alert_id: str, service: TheService) -> Response:
    with service.db.read() as session:
        row = get_alert(session, alert_id)
        alert, webhooks = view_alert(session, row), latest_deliveries(session, row.owner_id, row.id)
        if not isinstance(alert, AlertView):
            return page(request, "watching/schedule_alert.html", alert=alert, stored=row, webhooks=webhooks)
        monitor, finding, trend = get_monitor(session, alert.monitor_id), alert.finding, None
        rows = answers.find_answers(session, monitor, list(finding.examples))
        examples = answers.view_answers(session, service.settings, monitor, rows)
        if metric := settings_of(monitor).metrics.get(finding.metric):
            # A sender's clock may run ahead of ours, so the answers' own times count too.
            ends = (alert.resolved_at, finding.end, alert.resolution and alert.resolution.end)
            until = alert.resolved_at and max(end for end in ends if end) + timedelta(seconds=1)
            points = read_trend(session, monitor, until=until, stratum=finding.stratum)
            trend = _trend_chart(metric, points, {alert.rule: Threshold(threshold=finding.threshold)}, [alert])
    shown = {"trend": trend, "unit": metric and _unit_of(metric), "examples": examples, "webhooks": webhooks}
    return page(request, "watching/alert.html", 200, alert=alert, stored=row, **shown)


@router.post("/alerts/{alert_id}/mute", dependencies=SUBMIT)
def mute_alert(alert_id: str, minutes: _Minutes, service: TheService) -> Response:
    with service.db.write() as session:
        alert = get_alert(session, alert_id)
        mute(session, get_monitor(session, alert.owner_id, lock=True), alert.rule, minutes)
    return go_to(links.to("alerts", alert_id))


def _leads(metric: Metric) -> bool:
    return bool(metric.alerting and metric.alerting.fault)


def _units(monitor: Monitor) -> dict[str, str]:
    return {name: _unit_of(metric) for name, metric in settings_of(monitor).metrics.items()}


def _unit_of(metric: Metric) -> Unit:
    return "rag" if metric.better == "higher" else "percent"


def _trend_chart(
    metric: Metric, points: Sequence[TrendPoint], lines: Mapping[str, Threshold], alerts: Iterable[AlertView]
) -> Chart:
    """Chart a metric. Each step holds about as many answers, so a quiet night takes little room."""
    marks = _alert_steps(points, (alert for alert in alerts if alert.finding.metric == metric.name))
    span = points[-1].end - points[0].start if points else timedelta()
    form = "%H:%M" if span < timedelta(hours=20) else "%d %b %H:%M" if span < timedelta(days=8) else "%d %b"
    steps = [
        ChartStep(
            point.end.astimezone(UTC).strftime(form), point.rates.get(metric.name, Figure()), mark=marks.get(index)
        )
        for index, point in enumerate(points)
    ]
    thresholds = {_caption(metric, line): line.threshold for line in lines.values() if line.threshold is not None}
    return line_chart(steps, thresholds, ticks=_TICKS)


def _caption(metric: Metric, line: Threshold) -> str:
    return f"threshold {number(line.threshold, _unit_of(metric))}" + (", from its baseline" if line.baseline else "")


def _alert_steps(points: Sequence[TrendPoint], alerts: Iterable[AlertView]) -> dict[int, str]:
    """Place each alert at the last answer that it saw, whose own time may be long before it fired."""
    marks: dict[int, str] = {}
    for alert in sorted(alerts, key=lambda alert: alert.severity == "critical"):
        seen = alert.finding.end or alert.fired_at
        if points and seen >= points[0].start:
            marks[next((n for n, point in enumerate(points) if seen <= point.end), len(points) - 1)] = alert.severity
    return marks

"""Monitors, and the production answers that they take as JSON or as OTLP traces."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Body, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from pydantic import AwareDatetime, Field

from api.access import READ, SUBMIT, Limit, Offset, Page, Reading, Router, TheService, Writing, needs, page_of
from api.bodies import fault_in_nesting
from leadline.alerts import EVERY_RULE
from leadline.core.shapes import Shape
from leadline.monitors import answers, control, trend, views
from leadline.monitors.erasing import erase_answer
from leadline.monitors.evaluate import catch_up, mute
from leadline.monitors.ingest import Receipt, push_answers
from leadline.monitors.shapes import AnswerView, MonitorBrief, MonitorView, TrendPoint
from leadline.monitors.spec import MonitorSpec
from leadline.monitors.tables import get_monitor
from leadline.monitors.traces import REJECTED, read_whole_traces, take_spans
from leadline.service import Service
from leadline.webhooks.views import MadeWebhook, WebhookView, webhooks_of
from rag_eval.errors import DataError
from rag_eval.reading.traces.otlp import RawSpan, TooManyError, from_json, from_protobuf
from rag_eval.records import Question

router = Router(prefix="/v1/monitors", tags=["monitors"])
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_CONTENT = {_PROTOBUF: {"schema": {"type": "string", "format": "binary"}}, _JSON: {"schema": {"type": "object"}}}


class MonitorReply(MonitorView):
    webhooks: list[MadeWebhook] | list[WebhookView]
    """With their secrets only in the reply to the request that made them."""


class MuteRequest(Shape):
    minutes: float = Field(60, ge=0, le=525_600, strict=True, description="0 ends the mute.")


class RuleMute(MuteRequest):
    rule: str = EVERY_RULE


@router.post("", status_code=201, dependencies=SUBMIT)
def post_monitor(spec: MonitorSpec, service: TheService, response: Response) -> MonitorReply:
    monitor, webhooks = control.create_monitor(service, spec)
    response.headers["Location"] = f"/v1/monitors/{monitor.id}"
    return _reply(service, monitor.id, webhooks)


@router.get("", dependencies=READ)
def list_monitors(session: Reading, limit: Limit = 50, offset: Offset = 0) -> Page[MonitorBrief]:
    return page_of(*views.list_monitors(session, limit=limit, offset=offset), offset)


@router.get("/{monitor_id}", dependencies=READ)
def read_monitor(monitor_id: str, service: TheService) -> MonitorReply:
    return _reply(service, monitor_id)


@router.patch("/{monitor_id}", dependencies=SUBMIT)
def patch_monitor(monitor_id: str, changes: dict[str, Any], service: TheService) -> MonitorReply:
    """Change any keys of a monitor. Each replaces the old one, but for `rules`, where each rule does."""
    return _reply(service, monitor_id, control.change_monitor(service, monitor_id, changes))


@router.delete("/{monitor_id}", status_code=204, dependencies=SUBMIT)
def delete_monitor(monitor_id: str, service: TheService) -> None:
    """Delete a monitor with its answers and alerts. Those that are open are resolved at their receivers."""
    with service.db.write() as session:
        control.delete_monitor(session, monitor_id)
    service.db.empty_log()


@router.post("/{monitor_id}/answers", status_code=202, dependencies=[needs("ingest")])
def post_answers(monitor_id: str, rows: Annotated[list[Any], Body()], service: TheService) -> Receipt:
    """Take in a list of answers. An id that was seen before is passed over, and a bad row costs only itself."""
    return push_answers(service, monitor_id, rows)


@router.post("/{monitor_id}/evaluate", status_code=202, dependencies=[needs("submit", "ingest")])
def evaluate_monitor(monitor_id: str, service: TheService) -> dict[str, str]:
    """Run the rules before replying, and start the pull and the judge without waiting for their schedule."""
    read_whole_traces(service, monitor_id)
    catch_up(service, monitor_id)
    with service.db.write() as session:
        control.hasten_tasks(session, get_monitor(session, monitor_id, lock=True).id)
    return {"id": monitor_id}


@router.post("/{monitor_id}/mute", dependencies=SUBMIT)
def mute_monitor(monitor_id: str, service: TheService, asked: RuleMute | None = None) -> MonitorReply:
    """Mute a monitor. Alerts are still recorded, but no new one is sent until the mute ends."""
    asked = asked or RuleMute()
    with service.db.write() as session:
        mute(session, monitor_id, asked.rule, asked.minutes)
    return _reply(service, monitor_id)


@router.post("/{monitor_id}/relearn", dependencies=SUBMIT)
def relearn_baselines(monitor_id: str, service: TheService) -> MonitorReply:
    """Take the next answers as the new normal, for the rules that compare a rate with its own baseline."""
    control.relearn_baselines(service, monitor_id)
    return _reply(service, monitor_id)


@router.get("/{monitor_id}/trend", dependencies=READ)
def read_trend(
    monitor_id: str,
    session: Reading,
    answers: Annotated[int, Query(ge=1, le=200_000)] = 20_000,
    points: Limit = 60,
    until: AwareDatetime | None = None,
    stratum: str | None = None,
) -> list[TrendPoint]:
    """Return each rate with its interval, oldest first, over about the latest `answers` before `until`."""
    monitor = get_monitor(session, monitor_id)
    return trend.read_trend(session, monitor, answers=answers, points=points, until=until, stratum=stratum)


@router.get("/{monitor_id}/answers", dependencies=READ)
def list_answers(
    monitor_id: str,
    service: TheService,
    session: Reading,
    wanted: Annotated[answers.AnswerFilter, Depends()],
    limit: Limit = 50,
    offset: Offset = 0,
) -> Page[AnswerView]:
    found = answers.list_answers(session, service.settings, get_monitor(session, monitor_id), wanted, limit, offset)
    return page_of(*found, offset)


@router.get("/{monitor_id}/answers/{answer_id:path}", dependencies=READ)
def read_answer(monitor_id: str, answer_id: str, service: TheService, session: Reading) -> AnswerView:
    return answers.view_answer(session, service.settings, get_monitor(session, monitor_id), answer_id)


@router.delete("/{monitor_id}/answers/{answer_id:path}", status_code=204, dependencies=SUBMIT)
def delete_answer(monitor_id: str, answer_id: str, service: TheService) -> None:
    """Erase it, with every copy of its text. Its id will not be taken again."""
    erase_answer(service, monitor_id, answer_id)


@router.put("/{monitor_id}/questions/{answer_id:path}", dependencies=[*SUBMIT, *READ])
def promote_answer(
    monitor_id: str, answer_id: str, session: Writing, gold: answers.Promotion | None = None
) -> Question:
    """Add this answer's question to your questions, with the right answer if you know it."""
    return answers.promote(session, monitor_id, answer_id, gold or answers.Promotion())


@router.delete("/{monitor_id}/questions/{answer_id:path}", status_code=204, dependencies=SUBMIT)
def demote_answer(monitor_id: str, answer_id: str, session: Writing) -> None:
    answers.demote(session, monitor_id, answer_id)


@router.get("/{monitor_id}/questions", dependencies=READ, response_class=Response)
def export_questions(monitor_id: str, session: Reading) -> Response:
    """Return the promoted questions, as lines for your questions.jsonl."""
    return Response(answers.questions_file(session, monitor_id), media_type="application/x-ndjson")


def _reply(service: Service, monitor_id: str, made: list[MadeWebhook] | None = None) -> MonitorReply:
    with service.db.read() as session:
        view = views.view_monitor(session, monitor_id)
        return MonitorReply(**dict(view), webhooks=made or webhooks_of(session, monitor_id))


# An exporter adds /v1/traces to OTEL_EXPORTER_OTLP_ENDPOINT.
@router.post("/{monitor_id}/v1/traces", include_in_schema=False, dependencies=[needs("ingest")])
@router.post(
    "/{monitor_id}/traces",
    response_class=Response,
    dependencies=[needs("ingest")],
    openapi_extra={"requestBody": {"content": _CONTENT}},
)
async def post_traces(monitor_id: str, request: Request, service: TheService) -> Response:
    """Take in spans, as protobuf or JSON, with or without gzip. Each trace becomes one answer."""
    form = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if form not in _CONTENT:
        raise HTTPException(415, f"Send OTLP with the Content-Type {_PROTOBUF} or {_JSON}")
    spans = _decode(await request.body(), form)
    try:
        rejected = await run_in_threadpool(take_spans, service, monitor_id, spans)
    except DataError as error:
        raise HTTPException(413 if isinstance(error, TooManyError) else 400, f"The body: {error}") from None
    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans, reply.partial_success.error_message = rejected, REJECTED
    return Response(MessageToJson(reply) if form == _JSON else reply.SerializeToString(), media_type=form)


def _decode(body: bytes, form: str) -> Iterator[RawSpan]:
    """Yield the spans. As a generator it runs on the thread that takes them, and not on the server's own."""
    if form == _PROTOBUF:
        yield from from_protobuf(body)
        return
    if fault := fault_in_nesting(body):
        raise HTTPException(422, fault)
    try:
        record = json.loads(body)
    except ValueError:
        raise DataError("it is not JSON; send it as such, in UTF-8") from None
    yield from from_json(record)

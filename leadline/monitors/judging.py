"""Judges a monitor's sample, in order of arrival and within the day's budget. The judge never runs in a transaction."""

import math
import threading
import time
from datetime import timedelta
from functools import partial

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select, update
from sqlmodel.sql.expression import SelectOfScalar

from leadline.errors import USER_FAULTS
from leadline.models.base import ModelError
from leadline.monitors.audit import Auditor, Opinion, note_judged
from leadline.monitors.evaluate import evaluate, start_afresh
from leadline.monitors.ingest import scores_of
from leadline.monitors.judges import open_judge
from leadline.monitors.spec import settings_of
from leadline.monitors.tables import AnswerText, Monitor, MonitorAnswer
from leadline.monitors.tasks import TaskLease, TaskResult
from leadline.monitors.trend import add_to_trend
from leadline.store.columns import now
from leadline.tracing.answers import report_answer
from rag_eval.judges import local, planted
from rag_eval.judges.base import Failure, Judge, Judgement, Unscorable
from rag_eval.metrics import Case
from rag_eval.records import Answer
from rag_eval.score import MODEL_NOT_LOADED, ScoredAnswer, score

_TURN_SECONDS = 20
# This share of the daily budget, and at least this many answers, may be spent at any hour.
_UP_FRONT, _SMALLEST_SPREAD = 0.2, 10
# These say nothing of the judge's health.
_NOT_THE_JUDGES = ("no_claims", "no_context_text", "judge_window_too_small", MODEL_NOT_LOADED, *local.UNREAD)


def judge_sample(lease: TaskLease, stop: threading.Event) -> TaskResult:
    """Judge what waits. A judge that is down leaves it waiting; one that fails on an answer costs that answer."""
    settings, judge, until = lease.settings, None, time.monotonic() + _TURN_SECONDS
    # A headline metric is charted even with its rules off. The others are not paid for then.
    metrics = [metric for metric in settings.judged.values() if metric.headline or settings.rules.thresholds(metric)]
    auditor = Auditor(lease, stop)
    unloaded: dict[str, Failure] = {}
    text = None
    try:
        while text := _next_waiting(lease):
            if stop.is_set() or time.monotonic() > until:
                return TaskResult(more=True)
            if judge is None:
                judge = open_judge(lease.service, settings.judge, stop, screen=settings.screen)
                if error := _daily_test(lease, judge):
                    return TaskResult(error=error)
            # The budget is spent before the call, so that a crash cannot overspend it.
            with lease.writing() as (_, monitor, _task):
                monitor.budget_used += 1
            case = Case.unlabelled(Answer.model_validate(text.answer), settings.citation_style == "quotes")
            [scored] = score([case], [metric for metric in metrics if metric.name not in unloaded], judge)
            # A model that cannot be loaded is not tried again for each answer.
            unloaded |= {name: why for name, why in scored.failures.items() if why.kind == MODEL_NOT_LOADED}
            scored.failures |= unloaded
            if error := _store(lease, judge, text.position, scored, auditor.opinion(scored)):
                return TaskResult(error=error)
    except (*USER_FAULTS, ModelError) as error:
        # The error may quote the answer, which may have been erased while the judge read it.
        is_erased = text and not lease.service.db.look(partial(_is_kept, text=text))
        return TaskResult(more=True) if stop.is_set() or is_erased else TaskResult(error=str(error))
    return TaskResult()


def _daily_test(lease: TaskLease, judge: Judge) -> str | None:
    """Test the judge on answers that wait, unless it has passed today. Return why it may not judge them, if so."""
    passed = {"tested_on": now().date().isoformat(), "tested": judge.identity}
    with lease.writing() as (session, monitor, task):
        if passed.items() <= task.state.items():
            return None
        texts = session.exec(_waiting(monitor).limit(planted.MOST_ANSWERS))
        answers = [Answer.model_validate(text.answer) for text in texts]
    try:
        failure = planted.examine(judge, answers).failure
    except Unscorable as error:
        failure = error.failure
    with lease.writing() as (_, monitor, task):
        if failure:
            monitor.note_problem(failure.kind, failure.message)
            return failure.message
        task.state = task.state | passed
    return None


def _waiting(monitor: Monitor) -> SelectOfScalar[AnswerText]:
    position = col(MonitorAnswer.position)
    kept = (col(AnswerText.monitor_id) == MonitorAnswer.monitor_id) & (col(AnswerText.position) == position)
    return select(AnswerText).join(MonitorAnswer, kept).where(*monitor.waiting_for_judge).order_by(position)


def _is_kept(session: Session, text: AnswerText) -> bool:
    return session.get(AnswerText, (text.monitor_id, text.position)) is not None


def _next_waiting(lease: TaskLease) -> AnswerText | None:
    with lease.writing() as (session, monitor, _):
        if monitor.budget_day != (today := now().date().isoformat()):
            monitor.budget_day, monitor.budget_used = today, 0
        if not _keep_to_budget(session, monitor):
            return None
        text = session.exec(_waiting(monitor).limit(1)).first()
        earlier = [col(MonitorAnswer.position) < text.position] if text else []
        _pass_over(session, monitor, "expired", "Retention removed the text before it was judged.", *earlier)
        return text


def _keep_to_budget(session: Session, monitor: Monitor) -> bool:
    """Pass over the oldest waiting answers that the budget cannot cover yet, and tell whether it covers any.

    Most of it is given out evenly over the day, or a busy morning would leave the rest of the day unwatched.
    """
    settings, midnight = settings_of(monitor), now().replace(hour=0, minute=0, second=0, microsecond=0)
    elapsed = min((settings.schedule.next_after(now()) - midnight) / timedelta(days=1), 1)
    allowed = max(math.ceil(settings.daily_budget * (_UP_FRONT + (1 - _UP_FRONT) * elapsed)), _SMALLEST_SPREAD)
    left, position = max(min(allowed, settings.daily_budget) - monitor.budget_used, 0), col(MonitorAnswer.position)
    newest_first = select(position).where(*monitor.waiting_for_judge).order_by(position.desc())
    if last := session.exec(newest_first.offset(left).limit(1)).first():
        message = f"The daily budget of {settings.daily_budget:,} is spread over the day, and is spent for now."
        _pass_over(session, monitor, "over_budget", message, position <= last)
    return left > 0


def _pass_over(session: Session, monitor: Monitor, why: str, message: str, *filters: ColumnElement[bool]) -> None:
    waiting = update(MonitorAnswer).where(*monitor.waiting_for_judge, *filters)
    if count := session.exec(waiting.values(judging=why)).rowcount:
        monitor.note_problem(why, message, count)


def _store(lease: TaskLease, judge: Judge, position: int, scored: ScoredAnswer, opinion: Opinion) -> str | None:
    """Store an answer's judgement. Return the fault, if the judge was to blame for one."""
    with lease.writing() as (session, monitor, task):
        row, text = session.get(MonitorAnswer, (monitor.id, position)), session.get(AnswerText, (monitor.id, position))
        if row is None:  # It was erased meanwhile.
            return None
        if text:
            scored.reasons |= (text.judgement or {}).get("reasons", {})
            text.judgement = scored.model_dump(mode="json", include=set(Judgement.model_fields), exclude_defaults=True)
        note_judged(session, lease, position, scored, opinion)
        if isinstance(opinion, Failure):
            monitor.note_problem("audit_failed", f"The audit's judge: {opinion.message}")
        for warning in scored.warnings:
            monitor.note_problem("judge_warning", warning)
        failures = {failure.kind: failure.message for failure in scored.failures.values()}
        for kind, message in failures.items():
            monitor.note_problem(kind, message)
        error = next((message for kind, message in failures.items() if kind not in _NOT_THE_JUDGES), None)
        row.judging = "failed" if failures.keys() - {MODEL_NOT_LOADED} else "not_applicable"
        scores = scored.scores | scores_of({name: pair for name, pair in scored.ratios.items() if pair[1]})
        if not scores:
            return error
        if not error:
            task.failures, task.error = 0, None
        _note_judge(session, lease, monitor, judge)
        monitor.judged, fault = monitor.judged + 1, lease.settings.fault(scores)
        row.judging, row.scores, row.judged_position, row.fault = "scored", scores, monitor.judged, row.fault or fault
        counts = {name: (value, 1) for name, value in scores.items()}
        add_to_trend(session, monitor.id, [(row.position, row.at, counts)], new=False)
        found = (scored.answer, scores, scored.citations, fault is not None)
        report_answer(session, lease.service.settings, monitor.id, monitor.name, *found, stage="judged")
        return error


def _note_judge(session: Session, lease: TaskLease, monitor: Monitor, judge: Judge) -> None:
    identity = judge.identity | {"label": judge.label}
    if monitor.judge not in (None, identity):
        evaluate(session, lease.service, monitor)
        start_afresh(session, lease.service, monitor, settings_of(monitor).judged, "The judge was changed")
    monitor.judge = identity

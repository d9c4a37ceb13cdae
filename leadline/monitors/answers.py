"""Finds and shows a monitor's answers, and promotes one to a test question so that its fault is tested again."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field, model_validator
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from leadline.config.settings import Settings
from leadline.core.shapes import Name, Shape, check_choice
from leadline.errors import ConflictError, InputError, NotFoundError
from leadline.monitors.ingest import scores_of
from leadline.monitors.shapes import AnswerView
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import AnswerText, Monitor, MonitorAnswer, PromotedQuestion, get_monitor, in_stratum
from leadline.store.database import read_page
from leadline.tracing.answers import answer_trace_url
from rag_eval.reading.decoding import storable_value
from rag_eval.records import Question, QuestionType, Span

SEARCHED = 100_000
"""How many of the latest answers are searched by metric or stratum, which have no index."""
_TAG = "from-production"


class AnswerFilter(BaseModel):
    fault: str | None = Field(None, description="Such as `citation_miss` or `unfaithful`, or `any`.")
    metric: str | None = Field(None, description="Only those that did badly on it.")
    stratum: str | None = Field(None, description="Such as `tag:billing`.")
    promoted: bool = Field(False, description="Only those whose question was made a test question.")


def list_answers(
    session: Session, settings: Settings, monitor: Monitor, wanted: AnswerFilter, limit: int = 50, offset: int = 0
) -> tuple[list[AnswerView], int]:
    """Return one page, newest first, and the total."""
    own, filters = settings_of(monitor), [col(MonitorAnswer.monitor_id) == monitor.id]
    if wanted.fault:
        check_choice("fault", wanted.fault, [*own.faults, "any"])
        filters += [col(MonitorAnswer.fault).in_(own.faults), *_has_fault(own, wanted.fault)]
    if wanted.promoted:
        filters.append(col(MonitorAnswer.position).in_(_promoted(monitor)))
    if wanted.metric or wanted.stratum:
        filters.append(col(MonitorAnswer.position) > monitor.answers - SEARCHED)
        filters += [_did_badly(own, wanted.metric)] if wanted.metric else []
        filters += [in_stratum(wanted.stratum)] if wanted.stratum else []
    newest_first = select(MonitorAnswer).where(*filters).order_by(col(MonitorAnswer.position).desc())
    rows, total = read_page(session, newest_first, limit, offset)
    return view_answers(session, settings, monitor, rows), total


def find_answers(session: Session, monitor: Monitor, ids: Sequence[str]) -> list[MonitorAnswer]:
    """Return those of these answers that are still stored, in the same order."""
    among = col(MonitorAnswer.id).in_([answer_id for answer_id in ids if "\0" not in answer_id])
    rows = session.exec(select(MonitorAnswer).where(MonitorAnswer.monitor_id == monitor.id, among))
    return sorted(rows, key=lambda row: ids.index(row.id))


def get_answer(session: Session, monitor: Monitor, answer_id: str) -> MonitorAnswer:
    if rows := find_answers(session, monitor, [answer_id]):
        return rows[0]
    raise NotFoundError(f"This monitor has no answer with the id {answer_id[:80]!r}")


def view_answer(session: Session, settings: Settings, monitor: Monitor, answer_id: str) -> AnswerView:
    return view_answers(session, settings, monitor, [get_answer(session, monitor, answer_id)])[0]


def view_answers(
    session: Session, settings: Settings, monitor: Monitor, rows: Sequence[MonitorAnswer]
) -> list[AnswerView]:
    own, positions = settings_of(monitor), [row.position for row in rows]
    stored = select(AnswerText).where(AnswerText.monitor_id == monitor.id, col(AnswerText.position).in_(positions))
    texts = {text.position: text for text in session.exec(stored)}
    promoted = set(session.exec(_promoted(monitor).where(col(PromotedQuestion.position).in_(positions))))
    return [
        AnswerView(
            **row.model_dump(include={"id", "monitor_id", "at", "release", "strata", "fault", "judging"}),
            **{part: getattr(texts.get(row.position), part, None) for part in ("answer", "citations", "judgement")},
            scores=(scores := scores_of(row.counts) | (row.scores or {})),
            flags=[metric.name for metric in own.flags(scores)],
            faults=list(dict.fromkeys(filter(None, [row.fault, *own.faults_in(scores if row.fault else {})]))),
            trace_url=answer_trace_url(settings, monitor.id, row.id, row.trace_id),
            promoted=row.position in promoted,
        )
        for row in rows
    ]


def _promoted(monitor: Monitor) -> SelectOfScalar[int]:
    return select(PromotedQuestion.position).where(PromotedQuestion.monitor_id == monitor.id)


def _has_fault(settings: MonitorSettings, fault: str) -> list[ColumnElement[bool]]:
    """Return the condition for one fault. A row names only its first, so its scores tell of any others."""
    metrics = (name for name, metric in settings.metrics.items() if metric.alerting and metric.alerting.fault == fault)
    return [(col(MonitorAnswer.fault) == fault) | _did_badly(settings, name) for name in metrics]


def _did_badly(settings: MonitorSettings, name: str) -> ColumnElement[bool]:
    """Return `MonitorSettings.flags` as a condition."""
    check_choice("metric", name, list(settings.metrics))
    metric, counts, scores = settings.metrics[name], col(MonitorAnswer.counts), col(MonitorAnswer.scores)
    value: Any = scores[name].as_float() if metric.judged else counts[name, 0].as_float() / counts[name, 1].as_float()
    error = 1 - value if metric.better == "higher" else value
    is_bad: ColumnElement[bool] = error > settings.rules.tolerated_error(metric) + 1e-10
    return is_bad


class Promotion(Shape):
    """The gold that a person gives a promoted question. The system's own answer is never used as the gold."""

    question: str | None = Field(None, min_length=1, description="Left out, the one that was asked.")
    answer: str | None = None
    type: QuestionType | None = None
    spans: list[Span] = Field([], max_length=100)
    tags: list[Name] = Field([], max_length=100)

    @model_validator(mode="before")
    @classmethod
    def _make_storable(cls, data: Any) -> Any:
        return storable_value(data)


def promote(session: Session, monitor_id: str, answer_id: str, promotion: Promotion) -> Question:
    """Store the answer's question, in place of any stored before."""
    row = get_answer(session, get_monitor(session, monitor_id, lock=True), answer_id)
    text = session.get(AnswerText, (monitor_id, row.position))
    earlier = session.get(PromotedQuestion, (monitor_id, row.position))
    recorded = text.answer if text else earlier.question if earlier else {}
    asked = promotion.question or recorded.get("question")
    if not asked:
        cause = "This answer came with no question" if text else "Retention has removed this answer's text"
        raise ConflictError(f"{cause}; write the `question` yourself")
    for place, span in enumerate(promotion.spans):
        if span.start < 0 or span.end - span.start != len(span.text):
            raise InputError(f"spans[{place}]: from start to end is not the length of its text, {len(span.text)}")
    question = Question(
        **promotion.model_dump(include={"answer", "type", "spans"}),
        id=f"production-{row.id}",
        question=asked,
        # A follow-up means nothing without them.
        history=recorded.get("history", []),
        vars=recorded.get("vars", {}),
        tags=list(dict.fromkeys([*recorded.get("tags", []), *promotion.tags, _TAG])),
    )
    stored = question.model_dump(mode="json", exclude_defaults=True)
    session.merge(PromotedQuestion(monitor_id=monitor_id, position=row.position, question=stored))
    return question


def demote(session: Session, monitor_id: str, answer_id: str) -> None:
    row = get_answer(session, get_monitor(session, monitor_id), answer_id)
    if promoted := session.get(PromotedQuestion, (monitor_id, row.position)):
        session.delete(promoted)


def promoted_question(session: Session, monitor: Monitor, answer_id: str) -> Question | None:
    row = session.get(PromotedQuestion, (monitor.id, get_answer(session, monitor, answer_id).position))
    return Question.model_validate(row.question) if row else None


def promoted_questions(session: Session, monitor_id: str) -> list[Question]:
    its = select(PromotedQuestion).where(PromotedQuestion.monitor_id == get_monitor(session, monitor_id).id)
    return [Question.model_validate(row.question) for row in session.exec(its.order_by(col(PromotedQuestion.position)))]


def questions_file(session: Session, monitor_id: str) -> str:
    """Return the promoted questions as the lines of a questions.jsonl."""
    questions = promoted_questions(session, monitor_id)
    return "".join(each.model_dump_json(exclude_defaults=True) + "\n" for each in questions)

"""A monitor's labels and its audit.

As an answer is judged, a person's label overrules the judge, and a stronger judge may check it. The latest judged
answers make a pool, which people label and from which the audit is drawn.
"""

import threading
from collections.abc import Sequence
from functools import partial

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select, update

from leadline.errors import USER_FAULTS, ConflictError
from leadline.labels.audit import Audit, AuditSpec, Draw, Item, rank
from leadline.labels.kinds import FAITHFUL, REFUSED, digests_of, digests_without_gold, own_labels, said
from leadline.labels.pool import Pool
from leadline.labels.store import history_of, standing
from leadline.models.base import ModelError
from leadline.monitors.answers import find_answers
from leadline.monitors.ingest import digests_of_answer, scores_of
from leadline.monitors.judges import open_judge
from leadline.monitors.spec import MonitorSettings, settings_of
from leadline.monitors.tables import AnswerText, JudgedAnswer, Monitor, MonitorAnswer, get_monitor
from leadline.monitors.tasks import TaskLease
from leadline.store import blobs
from leadline.store.database import Database
from leadline.tracing.answers import answer_trace_id
from rag_eval.citations.report import CitationReport
from rag_eval.judges.base import Failure, Judge
from rag_eval.metrics import METRICS, Case, metric_named
from rag_eval.records import Answer
from rag_eval.score import ScoredAnswer, score

_METRIC = FAITHFUL.metric
Opinion = float | Failure | None
"""The auditor's score of an answer, or None for one that was not drawn."""
WINDOW = 2000
"""How many of the latest judged answers an audit stands for."""
_REFUSALS_SHOWN = 100
_NO_CLAIMS = Failure(kind="no_claims", message="No claim was found in the answer.")
_POSITION = col(JudgedAnswer.position)
_HAS_TEXT = (
    select(AnswerText.position)
    .where(AnswerText.monitor_id == JudgedAnswer.monitor_id, AnswerText.position == JudgedAnswer.position)
    .exists()
)


def auditor_of(audit: AuditSpec | None) -> str | None:
    """Name a judge's audit by its settings. Answers that were drawn under others are no part of it."""
    if not (audit and audit.judge):
        return None
    judge = audit.judge if isinstance(audit.judge, str) else [audit.judge.url, audit.judge.name]
    return blobs.digest([judge, audit.share, audit.seed])


class Auditor:
    """One run's auditor. If it is down, that costs the audit its coverage and holds up no judging."""

    def __init__(self, lease: TaskLease, stop: threading.Event) -> None:
        self._lease, self._stop = lease, stop
        self._judge: Judge | None = None
        self._down: Failure | None = None

    def opinion(self, scored: ScoredAnswer) -> Opinion:
        """Score an answer that the judge has scored, if it is drawn."""
        audit = self._lease.settings.audit
        if not (audit and audit.judge and _METRIC in scored.scores):
            return None
        if rank(audit.seed, self._lease.monitor_id, scored.answer.id) >= audit.share:
            return None
        if self._down:
            return self._down
        try:
            self._judge = self._judge or open_judge(self._lease.service, audit.judge, self._stop)
            [second] = score([Case.unlabelled(scored.answer)], [METRICS[_METRIC]], self._judge)
        except (*USER_FAULTS, ModelError) as error:
            if self._stop.is_set():
                raise
            self._down = Failure(kind="judge_setup", message=str(error))
            return self._down
        return second.scores.get(_METRIC, second.failures.get(_METRIC, _NO_CLAIMS))


def note_judged(session: Session, lease: TaskLease, position: int, scored: ScoredAnswer, opinion: Opinion) -> None:
    """Keep the judge's own score for audits, and put a person's label in its place in `scored`."""
    if _METRIC not in scored.scores and _METRIC not in scored.failures:
        return
    digest = digests_of(scored.question, scored.answer)[FAITHFUL.name]
    if _METRIC in scored.scores:
        row = JudgedAnswer(monitor_id=lease.monitor_id, position=position, digest=digest, score=scored.scores[_METRIC])
        row.label, row.auditor = scored.answer.faithful, auditor_of(lease.settings.audit)
        row.drawn, row.audited = opinion is not None, None if isinstance(opinion, Failure) else opinion
        session.merge(row)
    # The row's own label is not kept for others: a key that may only send answers is not to sway a release.
    labels = standing(history_of(session, [digest]), {FAITHFUL.name: digest}, own_labels(scored.answer))
    if (label := said(labels, FAITHFUL.name)) is not None:
        scored.scores[_METRIC] = float(label)
        scored.failures.pop(_METRIC, None)


def monitor_pool(db: Database, monitor_id: str, also: Sequence[str] = (), *, refusals: bool = False) -> Pool:
    """Return the latest judged answers whose text is kept, with those of the draw and those with the ids in `also`.

    With `refusals`, the latest of those are added too. They are not judged, so their text has to be read.
    """
    with db.read() as session:
        monitor = get_monitor(session, monitor_id)
        settings = settings_of(monitor)
        draw = _draw(session, monitor, settings)
        items = {item.key: item for item in _judged(session, monitor, settings, _HAS_TEXT)}
        items |= {item.key: item for item in (draw.items if draw else ())}
        unjudged = find_answers(session, monitor, [name for name in also if name not in items])
        unjudged += _refusals(session, monitor) if refusals else []
        items |= {row.id: item for row in unjudged if row.id not in items and (item := _from_text(session, row))}
    return Pool(monitor.id, list(items.values()), draw, partial(_overrule, monitor_id=monitor.id))


def draw_anew(session: Session, monitor_id: str) -> None:
    """Fix the answers that people's draw is made from. A window that moved on would never be labelled to its end."""
    monitor = get_monitor(session, monitor_id, lock=True)
    audit, ours = settings_of(monitor).audit, col(JudgedAnswer.monitor_id) == monitor.id
    if not (audit and audit.labels):
        raise ConflictError("Only an audit by people is drawn; set the monitor's `audit` to {labels: 60} first")
    latest = session.exec(select(_POSITION).where(ours, _HAS_TEXT).order_by(_POSITION.desc()).limit(WINDOW)).all()
    if not latest:
        raise ConflictError("This monitor has judged no answer yet whose text is kept, so there is none to draw")
    session.exec(update(JudgedAnswer).where(ours, col(JudgedAnswer.in_pool)).values(in_pool=False))
    session.exec(update(JudgedAnswer).where(ours, _POSITION.in_(latest)).values(in_pool=True))


def audit_of(session: Session, monitor: Monitor, settings: MonitorSettings) -> Audit | None:
    draw = _draw(session, monitor, settings)
    return draw.audit(Pool(monitor.id, draw.drawn, draw).labels(session)) if draw else None


def _draw(session: Session, monitor: Monitor, settings: MonitorSettings) -> Draw | None:
    audit = settings.audit
    if audit and audit.judge:
        items = _judged(session, monitor, settings, col(JudgedAnswer.auditor) == auditor_of(audit))
        return Draw.for_judge(items, audit.judge if isinstance(audit.judge, str) else audit.judge.name or "a judge")
    if audit and audit.labels and (items := _judged(session, monitor, settings, col(JudgedAnswer.in_pool) & _HAS_TEXT)):
        return Draw.for_people(items, audit.labels)
    return None


def _judged(session: Session, monitor: Monitor, settings: MonitorSettings, among: ColumnElement[bool]) -> list[Item]:
    rows = select(JudgedAnswer, MonitorAnswer.id, MonitorAnswer.trace_id).join(MonitorAnswer)
    rows = rows.where(JudgedAnswer.monitor_id == monitor.id, among).order_by(_POSITION.desc()).limit(WINDOW)
    seed, name = settings.audit.seed if settings.audit else 0, FAITHFUL.name
    return [
        Item(
            key=key,
            cluster=key,
            rank=rank(seed, monitor.id, key),
            scores={name: row.score},
            audited=None if not row.drawn else {} if row.audited is None else {name: row.audited},
            failing=bool(settings.flags({FAITHFUL.metric: row.score})),
            digests=digests_without_gold(row.digest),
            own={} if row.label is None else {name: row.label},
            traces=[(answer_trace_id(monitor.id, key, trace), None)],
        )
        for row, key, trace in session.exec(rows)
    ]


def _refusals(session: Session, monitor: Monitor) -> Sequence[MonitorAnswer]:
    """Return the latest answers that were taken for refusals when they came, whatever their labels say since."""
    its_text = (col(AnswerText.monitor_id) == monitor.id) & (col(AnswerText.position) == MonitorAnswer.position)
    latest = (MonitorAnswer.monitor_id == monitor.id, MonitorAnswer.position > monitor.answers - 10 * WINDOW)
    rows = select(MonitorAnswer).join(AnswerText, its_text)
    rows = rows.where(*latest, col(AnswerText.citations)["abstained"].as_boolean())
    return session.exec(rows.order_by(col(MonitorAnswer.position).desc()).limit(_REFUSALS_SHOWN)).all()


def _from_text(session: Session, row: MonitorAnswer) -> Item | None:
    text = session.get(AnswerText, (row.monitor_id, row.position))
    if text is None:
        return None
    answer = Answer.model_validate(text.answer)
    digests, is_refusal = digests_of_answer(answer), text.citations["abstained"]
    return Item(row.id, row.id, rank=0, scores={}, refusal=is_refusal, digests=digests, own=own_labels(answer))


def _overrule(session: Session, items: Sequence[Item], monitor_id: str) -> None:
    """Show each answer by its labels, or by the judge's scores again. Rates that have counted it stay as they are."""
    monitor = get_monitor(session, monitor_id, lock=True)
    settings, labels = settings_of(monitor), Pool(monitor.id, items, None).labels(session)
    for row in find_answers(session, monitor, [item.key for item in items]):
        own, key = labels.get(row.id, {}), (monitor.id, row.position)
        text, judged = session.get(AnswerText, key), session.get(JudgedAnswer, key)
        scores = ((text and text.judgement) or {}).get("scores", {}) | (row.scores or {})
        scores.pop(FAITHFUL.metric, None)
        if (label := said(own, FAITHFUL.name)) is not None or judged:
            scores[FAITHFUL.metric] = judged.score if label is None and judged else float(bool(label))
        if text:
            _count_as(row, text, said(own, REFUSED))
        if said(own, REFUSED):
            scores = {name: value for name, value in scores.items() if not metric_named(name).of_answers}
            row.judging = None if row.judging == "waiting" else row.judging
        row.scores, row.fault = scores, settings.fault(scores_of(row.counts) | scores)


def _count_as(row: MonitorAnswer, text: AnswerText, refused: bool | None) -> None:
    """Count an answer as a refusal or not: as a person says, or else as it was taken when it came."""
    report = CitationReport.model_validate(text.citations)
    report = report if refused is None else report.as_refusal(refused)
    if [float(report.abstained), 1] != row.counts.get("abstention_rate"):
        counts = {name: count for name, count in row.counts.items() if name != "uncited_rate"}
        uncited = {} if report.abstained else {"uncited_rate": [float(report.uncited), 1]}
        row.counts = counts | uncited | {"abstention_rate": [float(report.abstained), 1]}

"""What happens to an answer that a monitor has just judged: its label overrules, and a stronger judge may check."""

import threading
from functools import cached_property

from sqlmodel import Session

from leadline.errors import USER_FAULTS, InputError, field_named
from leadline.labels.audit import AuditSpec, rank
from leadline.labels.kinds import FAITHFUL, digests_of, own_labels
from leadline.labels.store import history_of, standing
from leadline.models.base import ModelError
from leadline.monitors.audit.tables import JudgedAnswer
from leadline.monitors.judges import check_judge, open_judge
from leadline.monitors.spec import MonitorSettings
from leadline.monitors.tables import Monitor
from leadline.monitors.tasks import TaskLease
from leadline.service import Service
from leadline.store import blobs
from rag_eval.judges.base import Failure, Judge
from rag_eval.metrics import METRICS, Case
from rag_eval.score import ScoredAnswer, score

_METRIC = FAITHFUL.metric
Opinion = float | Failure | None
"""The auditor's score of an answer, or None for one that was not drawn."""


def auditor_of(audit: AuditSpec | None) -> str | None:
    """Name a judge's audit by its settings. Answers that were drawn under others are no part of it."""
    if not (audit and audit.judge):
        return None
    judge = audit.judge if isinstance(audit.judge, str) else [audit.judge.url, audit.judge.name]
    return blobs.digest([judge, audit.share, audit.seed])


def check_auditor(service: Service, settings: MonitorSettings) -> None:
    with field_named("audit"):
        if settings.audit and "correctness" in (settings.audit.metrics or ()):
            raise InputError("metrics: production has no gold answers, so a monitor audits only faithfulness")
        check_judge(service, _as_judge(settings))


def _as_judge(settings: MonitorSettings) -> MonitorSettings:
    """Return settings whose `judge` is the audit's."""
    return MonitorSettings(judge=settings.audit.judge if settings.audit else None)


class Auditor:
    """One run's auditor. If it is down, that costs the audit its coverage and holds up no judging."""

    def __init__(self, lease: TaskLease, stop: threading.Event) -> None:
        self._lease, self._stop = lease, stop
        self._down: Failure | None = None

    def opinion(self, scored: ScoredAnswer) -> Opinion:
        """Score an answer that the judge has scored, if it is drawn."""
        audit = self._lease.settings.audit
        if not (audit and audit.judge and _METRIC in scored.scores):
            return None
        if rank(audit.seed, self._lease.monitor_id, scored.answer.id) >= audit.share:
            return None
        try:
            return self._down or self._score(scored)
        except (*USER_FAULTS, ModelError) as error:
            if self._stop.is_set():
                raise
            self._down = Failure(kind="judge_setup", message=str(error))
            return self._down

    def _score(self, scored: ScoredAnswer) -> float | Failure:
        [second] = score([Case.unlabelled(scored.answer)], [METRICS[_METRIC]], self._judge)
        no_claims = Failure(kind="no_claims", message="No claim was found in the answer.")
        return second.scores.get(_METRIC, second.failures.get(_METRIC, no_claims))

    @cached_property
    def _judge(self) -> Judge:
        return open_judge(self._lease.service, _as_judge(self._lease.settings), self._stop)


def note_judged(
    session: Session,
    monitor: Monitor,
    audit: AuditSpec | None,
    position: int,
    scored: ScoredAnswer,
    opinion: Opinion,
) -> None:
    """Keep the judge's own score for audits, and put a person's label in its place in `scored`."""
    if _METRIC not in scored.scores and _METRIC not in scored.failures:
        return
    digest = digests_of(scored.question, scored.answer)[FAITHFUL.name]
    if isinstance(opinion, Failure):
        monitor.note_problem("audit_failed", f"The audit's judge: {opinion.message}")
    if _METRIC in scored.scores:
        row = JudgedAnswer(monitor_id=monitor.id, position=position, digest=digest, score=scored.scores[_METRIC])
        row.label, row.auditor, row.drawn = scored.answer.faithful, auditor_of(audit), opinion is not None
        row.audited = None if isinstance(opinion, Failure) else opinion
        session.merge(row)
    # The row's own label is not kept for others: a key that may only send answers is not to sway a release.
    labels = standing(history_of(session, [digest]), {FAITHFUL.name: digest}, own_labels(scored.answer))
    if (label := labels.get(FAITHFUL.name)) and label.value is not None:
        scored.scores[_METRIC] = float(label.value)
        scored.failures.pop(_METRIC, None)

"""Removes production text once it is old. Counts, scores, trends and alerts stay."""

from datetime import datetime, timedelta

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlmodel import Session, col, delete, select

from leadline.errors import InputError
from leadline.monitors.erasing import forget_errors
from leadline.monitors.tables import AnswerText, Monitor
from leadline.service import Service
from leadline.store.columns import now
from leadline.store.tables import Outbox

_ROWS_A_STEP = 1000


class _Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LEADLINE_", env_ignore_empty=True)

    retention_days: float = Field(30, gt=0, le=36_500)


def default_retention_days() -> float:
    try:
        return _Settings().retention_days
    except ValidationError:
        raise InputError("LEADLINE_RETENTION_DAYS: write a number of days, above 0 and at most 36500") from None


def expire_text(service: Service, default_days: float) -> bool:
    """Remove a bounded amount of each monitor's old text. True if more may be left."""
    with service.db.read() as session:
        monitors = session.exec(select(Monitor.id, Monitor.settings)).all()
    removed = 0
    for monitor_id, settings in monitors:
        with service.db.write() as session:
            age = timedelta(days=settings.get("retention_days") or default_days)
            removed = max(removed, _expire(session, monitor_id, now() - age))
    if removed:
        service.db.empty_log()
    return removed >= _ROWS_A_STEP


def _expire(session: Session, monitor_id: str, before: datetime) -> int:
    if monitor := session.get(Monitor, monitor_id, with_for_update={"key_share": True}):
        forget_errors(session, monitor, before)
    its = col(AnswerText.monitor_id) == monitor_id
    old = select(AnswerText.position).where(its, AnswerText.received_at < before).limit(_ROWS_A_STEP)
    texts = session.exec(delete(AnswerText).where(its, col(AnswerText.position).in_(old)))
    oldest = select(Outbox.id).where(Outbox.subject == monitor_id).order_by(col(Outbox.id)).limit(_ROWS_A_STEP)
    copies = session.exec(delete(Outbox).where(col(Outbox.id).in_(oldest), col(Outbox.created_at) < before))
    return max(texts.rowcount, copies.rowcount)

"""Pulls a monitor's new answers from Langfuse."""

import threading

from leadline.monitors.ingest import check_rows, store_answers
from leadline.monitors.tasks import TaskLease, TaskResult
from leadline.store.columns import now
from leadline.tracing.pull import pull

_UNREADABLE = "No new trace could be read as an answer."


def pull_answers(lease: TaskLease, _: threading.Event) -> TaskResult:
    """Pull one bounded step. The watermark moves in the same transaction as the answers behind it."""
    assert lease.settings.pull
    if not lease.service.settings.langfuse.on:
        return TaskResult(
            error="Set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY on the ops workers."
        )
    with lease.writing() as (_session, _monitor, task):
        state = task.state
    pulled = pull(lease.service.settings, lease.settings.pull, state, now())
    checked, rejected = check_rows(lease.service, lease.monitor_id, lease.settings, pulled.answers)
    faults = pulled.faults + [row.error for row in rejected]
    with lease.writing() as (session, monitor, task):
        store_answers(session, lease.service, monitor, checked)
        task.state = pulled.state
        if faults:
            monitor.note_problem("unmapped", faults[-1], len(faults))
        is_read = len(pulled.answers) > len(rejected)
        if faults and not is_read and not pulled.error:
            return TaskResult(more=pulled.more, error=f"{_UNREADABLE} The last was {faults[-1]}")
        # Finding nothing new is no proof that a mapping which failed has been fixed.
        if is_read or not (pulled.error or (task.error or "").startswith(_UNREADABLE)):
            task.failures, task.error = 0, None
    return TaskResult(more=pulled.more, error=pulled.error, retry_after=pulled.retry_after)

"""Shows a running job on standard error: bars on a terminal, and a line now and then in a log."""

import re
import time
from collections.abc import Callable
from contextlib import nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from leadline.engine.jobs.shapes import JobView
from leadline.reports.outline import STAGES

_NUMBER = re.compile(r"[\d,]+")
_SECONDS_BETWEEN_LINES, _BRIEF_WAIT_SECONDS = 15, 3


def watch(look: Callable[[], JobView], every: float) -> list[str]:
    """Return when the job is over, with what was said of it apart from its progress."""
    # In a notebook, rich's own bars would need ipywidgets.
    console = Console(stderr=True, force_jupyter=False, highlight=False, markup=False, emoji=False, soft_wrap=True)
    job, last_line = look(), time.monotonic()
    said = [f"Job {job.id}.{_estimate(job)}"]
    console.print(said[0])
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4, transient=True)
    with bars if console.is_terminal else nullcontext():
        tasks: dict[str, TaskID] = {}
        last_wait = time.monotonic() - _SECONDS_BETWEEN_LINES + _BRIEF_WAIT_SECONDS
        while True:
            for kind, part in job.progress.items():
                tasks[kind] = tasks[kind] if kind in tasks else bars.add_task(STAGES.get(kind, kind))
                bars.update(tasks[kind], completed=part.done, total=part.total)
            if not job.is_open:
                return said
            for line in (f"Warning: {warning}" for warning in job.warnings):
                if line not in said:
                    console.print(line)
                    said.append(line)
            if job.waiting and time.monotonic() - last_wait > _SECONDS_BETWEEN_LINES:
                last_wait = time.monotonic()
                # A countdown is the same news each time.
                if _NUMBER.sub("", job.waiting) not in (_NUMBER.sub("", line) for line in said):
                    console.print(job.waiting)
                    said.append(job.waiting)
            if job.progress and not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                console.print(", ".join(f"{STAGES.get(k, k)} {p.done}/{p.total}" for k, p in job.progress.items()))
                last_line = time.monotonic()
            time.sleep(every)
            job = look()


def _estimate(job: JobView) -> str:
    requests, prompt = job.estimate.get("requests"), job.estimate.get("prompt_tokens")
    if not requests:
        return ""
    first = job.estimate.get("at_least")
    count = f"{first['requests']:,} to {requests:,}" if first and first["requests"] < requests else f"{requests:,}"
    return f" It makes {count} requests" + (
        f", with {'at most' if first else 'about'} {prompt:,} prompt tokens." if prompt else "."
    )

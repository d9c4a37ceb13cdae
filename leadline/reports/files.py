"""A job as one file. The HTML is the job's page with its failing samples, and loads nothing."""

from sqlmodel import Session

from leadline.engine.jobs.samples import every_sample
from leadline.engine.jobs.shapes import JobView
from leadline.engine.jobs.views import get_job, view_job
from leadline.evaluations import EVALUATIONS
from leadline.reports.changes import changes_from_baseline
from leadline.reports.ci import to_markdown
from leadline.reports.examples import pick_failing
from leadline.reports.html.rendering import render
from leadline.reports.sheets import to_csv
from leadline.service import Service

_MOST_SHOWN = {"rag": 30, "ruler": 20}
_USUALLY_SHOWN = 10


def make_report(service: Service, job_id: str, form: str) -> bytes:
    """Write the report. `form` is html, md, json or csv."""
    with service.db.read() as session:
        job = view_job(session, job_id, scores=form == "json")
        if form == "html":
            return _to_html(session, job)
        if form == "csv":
            text = to_csv(every_sample(session, get_job(session, job.id)))
        else:
            text = to_markdown(job) if form == "md" else job.model_dump_json(indent=2) + "\n"
    return text.encode(errors="replace")


def _to_html(session: Session, job: JobView) -> bytes:
    most = _MOST_SHOWN | {axis: _MOST_SHOWN.get(axis, _USUALLY_SHOWN) for axis in EVALUATIONS}
    failing = {axis: pick_failing(session, job, axis, count) for axis, count in most.items()}
    changes = changes_from_baseline(session, job)
    changed = changes and changes.first_losses(session, _USUALLY_SHOWN)
    return render("report.html", served=False, job=job, failing=failing, changes=changes, changed=changed)

"""A job as one file."""

from html import escape

from sqlmodel import col, select

from leadline.jobs.views import view_job
from leadline.reports.csv import to_csv
from leadline.reports.markdown import to_markdown
from leadline.service import Service
from leadline.store.tables import Sample


def make_report(service: Service, job_id: str, form: str) -> bytes:
    with service.db.read() as session:
        job = view_job(session, job_id, scores=form == "json")
        if form == "csv":
            order = (col(Sample.axis), col(Sample.length), col(Sample.task), col(Sample.position))
            text = to_csv(session.exec(select(Sample).where(Sample.job_id == job.id).order_by(*order)))
        elif form == "json":
            text = job.model_dump_json(indent=2) + "\n"
        else:
            text = to_markdown(job) if form == "md" else f"<pre>{escape(to_markdown(job))}</pre>"
    return text.encode(errors="replace")

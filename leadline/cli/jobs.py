"""Commands on what the store holds: they list, show, cancel and delete jobs, write reports, pin baselines and prune."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leadline.cli.output import AsJson, Failing, Full, JobId, Output, Reports, check_report, write_report
from leadline.cli.service_parts import open_service
from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.service import Service
_Out = Annotated[Path, typer.Option(help="The file to write. Its ending chooses: .html, .md, .json or .csv.")]
baseline_app = typer.Typer(help="Pin a finished job under a name, for --baseline and schedules.", no_args_is_help=True)


def jobs(limit: Annotated[int, typer.Option(min=1)] = 20) -> None:
    """List the latest jobs."""
    from leadline.engine.jobs.views import list_jobs
    from leadline.reports.terminal import open_console, table_of

    with open_service().db.read() as session:
        found, _ = list_jobs(session, limit=limit)
    rows = [[job.id, job.name, job.status, job.verdict or "", f"{job.created_at:%Y-%m-%d %H:%M}"] for job in found]
    header = ["id", "name", "status", "verdict", "made (UTC)"]
    open_console().print(table_of([header, *rows]) if rows else "No jobs yet; start one with `leadline run JOB`.")


def status(job_id: JobId, as_json: AsJson = False, full: Full = False) -> None:
    """Show a job's result, or its status while it has none."""
    from leadline.engine.jobs.views import view_job

    service = open_service()
    with service.db.read() as session:
        job = view_job(session, job_id, scores=as_json)
    Output(as_json, full=full).show(job, stored_failing(service))


def cancel(job_id: JobId) -> None:
    """Stop a job. `leadline resume` can take it up again."""
    from leadline.engine.jobs.control import cancel_job

    with open_service().db.write() as session:
        cancel_job(session, job_id)
    typer.echo(f"{job_id} is cancelled.")


def report(job_id: JobId, out: _Out) -> None:
    """Write a job's report: one HTML file with its charts and failing samples, or Markdown, JSON or CSV."""
    check_report("--out", out)
    write_report(out, job_id, stored_reports(open_service()))


def stored_reports(service: "Service") -> Reports:
    def make(job_id: str, form: str) -> bytes:
        # Most runs write no report, and need not load the templates.
        from leadline.reports.files import make_report

        return make_report(service, job_id, form)

    return make


def stored_failing(service: "Service") -> Failing:
    from leadline.reports.examples import stored_candidates

    return lambda job: service.db.look(lambda session: stored_candidates(session, job))


@baseline_app.command("set")
def set_baseline(name: str, job_id: JobId) -> None:
    """Pin a job under this name, in place of any other."""
    from leadline.engine.jobs.baselines import pin

    with open_service().db.write() as session:
        pin(session, name, job_id)
    typer.echo(f"'{name}' is now {job_id}.")


@baseline_app.command("remove")
def remove_baseline(name: str) -> None:
    """Take the name off its job, which can then be deleted."""
    from leadline.engine.jobs.baselines import unpin

    with open_service().db.write() as session:
        unpin(session, name)
    typer.echo(f"'{name}' is removed.")


@baseline_app.command("list")
def list_baselines() -> None:
    """List the pinned names."""
    from leadline.engine.jobs.baselines import pinned

    with open_service().db.read() as session:
        for baseline in pinned(session):
            typer.echo(f"{baseline.name}\t{baseline.job_id}")


def delete(ids: Annotated[list[str], typer.Argument(help="The ids of jobs or uploads.")]) -> None:
    """Delete jobs, with their samples and inputs, or uploads."""
    from leadline.pruning.jobs import delete_job, delete_upload
    from leadline.store.uploads import is_upload

    db, left = open_service().db, list[str]()
    for each in ids:
        left += (delete_upload if is_upload(each) else delete_job)(db, each) or []
        typer.echo(f"{each} is deleted.")
    if left := [upload for upload in dict.fromkeys(left) if upload not in ids]:
        typer.echo(f"Uploaded files are kept for other jobs. To delete them too: leadline delete {' '.join(left)}")


def erase(monitor_id: str, answer_id: str) -> None:
    """Erase one production answer, with every copy of its text."""
    from leadline.monitors.erasing import erase_answer

    erase_answer(open_service(), monitor_id, answer_id)
    typer.echo("The answer is erased.")


def prune(
    older_than: Annotated[float, typer.Option(metavar="DAYS", help="In days.")],
    only: Annotated[
        list[str] | None, typer.Option(help="jobs, uploads, replies, deliveries, answers, alerts or runs.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and delete nothing.")] = False,
) -> None:
    """Delete what is old. Baselines, and all that is still in use, stay."""
    from leadline.core.shapes import suggest
    from leadline.pruning import old

    if not 0 <= older_than <= old.MOST_DAYS:
        raise InputError(f"--older-than: give a number of days from 0 to {old.MOST_DAYS:,}")
    named = [name.strip() for names in only or old.KINDS for name in names.split(",")]
    if unknown := [name for name in named if name not in old.KINDS]:
        raise InputError(f"--only: unknown kind {unknown[0]!r}: {suggest(unknown[0], old.KINDS)}")
    counts = old.prune(open_service().db, older_than, [kind for kind in old.KINDS if kind in named], dry_run=dry_run)
    typer.echo(f"{'Would delete' if dry_run else 'Deleted'} {old.describe(counts)}.")

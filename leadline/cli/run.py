"""`leadline run`, `submit`, `resume` and `retry`: start a job and see it to its verdict."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leadline.cli.output import JobId, Output, Url, echo_json, with_output
from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.client import Client
    from leadline.engine.jobs.shapes import JobView, SampleView
    from leadline.spec import JobSpec

_JobFile = Annotated[Path, typer.Argument(help="The job, as a YAML or JSON file.")]
_Baseline = Annotated[str | None, typer.Option(help="A job's id, a pinned name or a result file to compare with.")]
_Force = Annotated[bool, typer.Option("--force-baseline", help="Accept a baseline that another judge scored.")]
_Reuse = Annotated[bool, typer.Option("--reuse", help="Reuse stored replies of the same declared model revision.")]


@with_output
def run(
    job: _JobFile,
    output: Output,
    baseline: _Baseline = None,
    force_baseline: _Force = False,
    reuse: _Reuse = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the job, print what it would cost, and stop.")
    ] = False,
) -> None:
    """Run a job and print its verdict."""
    spec = load_with_flags(job, baseline, force_baseline, reuse)

    from leadline.cli.foreground import open_here, see_through
    from leadline.engine.forecast import describe
    from leadline.engine.jobs.create import create_job, discard, draft_job

    service = open_here(job)
    if dry_run:
        draft = draft_job(service, spec, trusted=True)
        discard(draft)
        plan = draft.plan
        if output.as_json:
            echo_json(plan.model_dump(mode="json", include={"estimate", "warnings"}))
        else:
            typer.echo("\n".join(describe(plan)))
        return
    made = create_job(service, spec, trusted=True, foreground=not service.settings.broker_url)
    see_through(service, made.id, output)


@with_output
def submit(
    job: _JobFile,
    output: Output,
    wait: Annotated[bool, typer.Option("--wait", help="Watch it finish, and exit as `run` does.")] = False,
    url: Url = None,
    baseline: _Baseline = None,
    force_baseline: _Force = False,
    idempotency_key: Annotated[str | None, typer.Option(help="Sent twice, the job is made once.")] = None,
    reuse: _Reuse = False,
) -> None:
    """Upload a job's files and post it to a running service, with the key in LEADLINE_API_KEY."""
    from leadline.cli.progress import watch
    from leadline.client import Client

    if (output.junit or output.markdown or output.report) and not wait:
        raise InputError("--junit, --markdown and --report need the result; add --wait")
    spec = load_with_flags(job, baseline, force_baseline, reuse)
    client = Client(url or None)
    if output.report:
        client.check_may_read()
    job_id = client.submit(spec, idempotency_key)
    if wait:
        said = watch(lambda: client.job(job_id), every=1)
        result = client.job(job_id, scores=output.as_json)
        result.spec = spec.to_show(result.spec)  # the service cannot tell what came from a variable
        output.conclude(result, client.report, partial(_failing, client), said, client.page_of(job_id))
    elif output.as_json:
        output.show(client.job(job_id))
    else:
        typer.echo(job_id)


@with_output
def resume(job_id: JobId, output: Output) -> None:
    """Take up an interrupted or cancelled job where it left off."""
    from leadline.cli.foreground import restart
    from leadline.engine.jobs.control import resume_job

    restart(job_id, resume_job, output)


@with_output
def retry(job_id: JobId, output: Output) -> None:
    """Run a finished job's failed samples again, and keep the rest."""
    from leadline.cli.foreground import restart
    from leadline.engine.jobs.control import retry_job

    restart(job_id, retry_job, output)


def _failing(client: "Client", job: "JobView") -> list["SampleView"]:
    from leadline.evaluations import EVALUATIONS
    from leadline.reports.examples import holder_of

    try:
        return [sample for axis in EVALUATIONS for sample in client.samples(holder_of(job), axis=axis, passed=False)]
    except InputError:  # a key that may only submit still gets its verdict
        return []


def load_with_flags(path: Path, baseline: str | None, force_baseline: bool = False, reuse: bool = False) -> "JobSpec":
    from leadline.spec import load_job

    spec = load_job(path)
    if baseline is not None:
        # An unset variable in a pipeline must not quietly switch the comparison off.
        if not baseline.strip():
            raise InputError("--baseline is empty; give a job's id, a pinned name or a result file")
        spec.baseline = baseline
    if force_baseline:
        spec.force_baseline = True
    if reuse:
        spec.reuse = True
    return spec

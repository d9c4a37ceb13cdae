"""`leadline schedule`: jobs that a running service starts by the clock."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leadline.cli.output import AsJson, Url, echo_json
from leadline.cli.run import load_with_flags
from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.client import Client
    from leadline.schedules.views import MadeSchedule, ScheduleView

app = typer.Typer(help="Run a job by the clock, on a running service.", no_args_is_help=True)
_Which = Annotated[str, typer.Argument(metavar="SCHEDULE", help="Its id or its name.")]


@app.command()
def add(
    job: Annotated[Path, typer.Argument(help="The job, as a YAML or JSON file.")],
    cron: Annotated[str, typer.Option(help="When, such as '0 3 * * *' or @daily.")],
    timezone: Annotated[str, typer.Option(help="Such as Europe/Berlin.")] = "UTC",
    name: Annotated[str | None, typer.Option(help="Default: the job's name.")] = None,
    baseline: Annotated[
        str | None, typer.Option(help="A pinned name, looked up at each run; or an id or file.")
    ] = None,
    webhook: Annotated[list[str] | None, typer.Option(help="A URL to alert. Repeat it for several.")] = None,
    webhooks: Annotated[Path | None, typer.Option(help="A YAML list of webhooks to alert, with their keys.")] = None,
    timeout_hours: Annotated[float, typer.Option(help="Cancel a run that takes longer, and alert.")] = 12,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload a job's files, check it and schedule it. Prints the schedule's id, and any signing secrets."""
    from leadline.core.shapes import parse
    from leadline.schedules.views import ScheduleSpec

    spec = load_with_flags(job, baseline)
    receivers = [*({"url": address} for address in webhook or ()), *(_read_webhooks(webhooks) if webhooks else ())]
    data = {"name": name, "cron": cron, "timezone": timezone, "timeout_hours": timeout_hours, "webhooks": receivers}
    schedule = parse(ScheduleSpec, data | {"job": spec})
    made = _client(url).add_schedule(schedule)
    if as_json:
        echo_json(made.model_dump(mode="json"))
        return
    typer.echo(made.id)
    for hook in made.webhooks:
        typer.echo(f"{hook.id}\t{hook.url}\t{hook.secret}")
    for place, secret in enumerate(made.job_secrets):
        typer.echo(f"job.webhooks[{place}]\t\t{secret}")
    silence = "" if made.webhooks else " It has no --webhook, so nobody is alerted when a run goes bad."
    typer.echo(f"'{made.name}' first runs at {_next_run(made)}.{silence}", err=True)


@app.command("list")
def list_schedules(url: Url = None, as_json: AsJson = False) -> None:
    """List the schedules, each with its next run, its latest run and any alert."""
    from leadline.reports.terminal import open_console, table_of

    found = _client(url).schedules()
    if as_json:
        echo_json([schedule.model_dump(mode="json") for schedule in found])
        return
    header = ["id", "name", "cron", "next run", "latest run", "alert"]
    rows = [_row(schedule) for schedule in found]
    open_console().print(table_of([header, *rows]) if rows else "No schedules yet; `leadline schedule add` makes one.")


@app.command()
def run(schedule: _Which, url: Url = None) -> None:
    """Run it now, unless a run is under way."""
    _client(url).run_schedule(schedule)
    typer.echo("It is starting; `leadline schedule list` shows how it goes.")


@app.command()
def pause(schedule: _Which, url: Url = None) -> None:
    """Stop it firing. A run that is under way goes on."""
    typer.echo(f"'{_client(url).pause_schedule(schedule).name}' is paused.")


@app.command()
def resume(schedule: _Which, url: Url = None) -> None:
    """Let it fire again."""
    resumed = _client(url).resume_schedule(schedule)
    typer.echo(f"'{resumed.name}' next runs at {_next_run(resumed)}.")


@app.command()
def remove(schedule: _Which, url: Url = None) -> None:
    """Delete it. Its jobs are kept."""
    _client(url).remove_schedule(schedule)
    typer.echo(f"{schedule} is removed.")


def _client(url: str | None) -> "Client":
    from leadline.client import Client

    return Client(url or None)


def _read_webhooks(path: Path) -> list[object]:
    from leadline.config.userfiles import expand, read_yaml

    listed = expand(read_yaml(path), str(path))
    if not isinstance(listed, list):
        raise InputError(f"{path}: write a list of webhooks, each starting with `- url:`")
    return listed


def _next_run(schedule: "ScheduleView | MadeSchedule") -> str:
    from zoneinfo import ZoneInfo

    if schedule.next_at is None:
        return "paused"
    return f"{schedule.next_at.astimezone(ZoneInfo(schedule.timezone)):%Y-%m-%d %H:%M} {schedule.timezone}"


def _row(schedule: "ScheduleView") -> list[str]:
    latest = next((run.verdict or run.state for run in schedule.runs), "")
    alert = f"{schedule.alert.severity}: {schedule.alert.metric}" if schedule.alert else ""
    return [schedule.id, schedule.name, schedule.cron, _next_run(schedule), latest, alert]

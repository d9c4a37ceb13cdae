"""The entry point: it registers the commands, and turns a user's faults into a message and exit code 2."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from leadline import __version__
from leadline.cli import citations, compare, dataset, export, jobs, judge, labels, ruler, run, schedule, serve
from leadline.errors import USER_FAULTS
from leadline.extras import naming_extras

_MOST_FAULTS_SHOWN = 200
_COMMANDS: tuple[Callable[..., None], ...] = (
    run.run,
    run.submit,
    run.resume,
    run.retry,
    serve.serve,
    serve.worker,
    serve.ping,
    jobs.jobs,
    jobs.status,
    jobs.cancel,
    compare.compare,
    jobs.delete,
    jobs.erase,
    jobs.prune,
    jobs.report,
    serve.doctor,
    citations.citations,
)
_GROUPS = {
    "baseline": jobs.baseline_app,
    "dataset": dataset.app,
    "export": export.app,
    "judge": judge.app,
    "keys": serve.keys_app,
    "labels": labels.app,
    "ruler": ruler.app,
    "schedule": schedule.app,
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in _COMMANDS:
    app.command()(command)
for name, group in _GROUPS.items():
    app.add_typer(group, name=name)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"leadline {__version__}")
        raise typer.Exit


@app.callback()
def leadline(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Does the model use its context, and do its RAG answers stand on their sources?

    Exit codes: 0 ship, or done; 1 fix, or faults found; 2 bad input or set-up; 3 inconclusive.
    """


def main() -> None:
    try:
        with naming_extras():
            app()
    except USER_FAULTS as error:
        lines = str(error).split("\n")
        if len(lines) > _MOST_FAULTS_SHOWN:
            lines[_MOST_FAULTS_SHOWN:] = [f"... and {len(lines) - _MOST_FAULTS_SHOWN:,} more"]
        typer.echo("Error: " + "\n  ".join(lines), err=True)
        sys.exit(2)
    except Exception as error:
        from leadline.store.faults import DISK_FULL, is_disk_full

        if is_disk_full(error):
            typer.echo(f"Error: {DISK_FULL}.", err=True)
            sys.exit(2)
        # Python would exit with 1, which a pipeline would read as the verdict `fix`.
        sys.excepthook(*sys.exc_info())
        sys.exit(2)

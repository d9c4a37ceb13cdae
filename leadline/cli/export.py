"""`leadline export`: a job's prompts, for another tool."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from leadline.cli.service_parts import open_service

app = typer.Typer(help="Write a job's prompts for another tool.", no_args_is_help=True)


@app.command("inspect")
def to_inspect(
    job: Annotated[Path, typer.Argument(help="A job file with `ruler`, `rag.sweep` or `suites`.")],
    out: Annotated[Path, typer.Option(help="FILE.jsonl. FILE_task.py and FILE_scorers.zip are written beside it.")],
) -> None:
    """Write the job's prompts as a data set for Inspect AI, with a task that scores them as Leadline does."""
    from leadline.config.settings import load_settings
    from leadline.export.inspect_files import export_inspect
    from leadline.spec import load_job

    spec = load_job(job)
    export = export_inspect(open_service(load_settings(job)), spec, out)
    for note in export.notes:
        typer.echo(f"note: {note}")
    typer.echo(f"Wrote {export.samples:,} samples to {out}. To run them, from {out.parent.resolve()}:")
    typer.echo(f"  inspect eval {shlex.quote(export.task.name)} --model PROVIDER/MODEL")

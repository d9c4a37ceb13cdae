"""How a command hands over a job's result: printed, written to files, and as its exit code."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.engine.jobs.shapes import JobView, SampleView

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
Url = Annotated[str | None, typer.Option(help="The service. Default: LEADLINE_URL, or port 8080 here.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Full = Annotated[bool, typer.Option("--full", help="Print every figure, and not only 25 lines.")]
Reports = Callable[[str, str], bytes]
"""Makes a report, given a job's id and a file's ending."""
Failing = Callable[["JobView"], Sequence["SampleView"]]
"""Fetches some of a job's failing samples, among which the examples are chosen."""

_LEAST_LINES = 16
_REPORT_ENDINGS = (".html", ".md", ".json", ".csv")
_EXIT_CODES = {"ship": 0, "fix": 1, "inconclusive": 3, "cancelled": 3, "failed": 2}


@dataclass(frozen=True)
class Output:
    as_json: AsJson = False
    exit_zero: Annotated[bool, typer.Option("--exit-zero", help="Exit with 0 whatever the verdict.")] = False
    junit: Annotated[Path | None, typer.Option(help="Also write the checks to this file as JUnit XML.")] = None
    markdown: Annotated[Path | None, typer.Option(help="Also write a summary to this file as Markdown.")] = None
    report: Annotated[Path | None, typer.Option(help="Also write the report here: .html, .md, .json or .csv.")] = None
    full: Full = False

    def __post_init__(self) -> None:
        # Found now, and not after hours of GPU time.
        for option, path in (("--junit", self.junit), ("--markdown", self.markdown)):
            if path:
                check_writable(option, path)
        if self.report:
            check_report("--report", self.report)

    def show(self, job: "JobView", failing: Failing = lambda _: (), said: Sequence[str] = (), page: str = "") -> None:
        """Print a job. `said` was printed while it ran, and `page` is its address on a service."""
        if self.as_json:
            echo_json(job.model_dump(mode="json"))
            return

        from leadline.reports.terminal import MOST_LINES, open_console, print_job, short_report

        console, traces = open_console(), [f"Traces: {job.langfuse_url}"] if job.langfuse_url else []
        job = job.model_copy(update={"warnings": [each for each in job.warnings if f"Warning: {each}" not in said]})
        if self.full:
            print_job(console, job)
        else:
            others = [*said, *traces, *([f"Report: {self.report}"] if self.report else [])]
            room = max(MOST_LINES - sum(-(-len(line) // console.width) for line in others), _LEAST_LINES)
            more = f"Every figure: {page or f'leadline status {job.id} --full'}"
            console.print(*short_report(job, failing(job), more, console.width, room), sep="\n", soft_wrap=True)
        for line in traces:
            console.print(line, soft_wrap=True)

    def conclude(self, job: "JobView", reports: Reports, failing: Failing, said: Sequence[str], page: str = "") -> None:
        from leadline.reports.ci import to_junit, to_markdown

        self.show(job, failing, said, page)
        for path, render in ((self.junit, to_junit), (self.markdown, to_markdown)):
            if path:
                path.write_text(render(job), encoding="utf-8")
        if self.report:
            write_report(self.report, job.id, reports, err=self.as_json)
        raise typer.Exit(0 if self.exit_zero and job.verdict else _EXIT_CODES[job.verdict or job.status])


def with_output(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of `Output`, and hand them to it as its argument `output`."""
    options = signature(Output).parameters
    parameters = {name: each for name, each in (signature(command).parameters | options).items() if name != "output"}

    def run(**given: Any) -> None:
        command(output=Output(**{name: given.pop(name) for name in options}), **given)

    update_wrapper(run, command)
    # Typer reads a command's options from both of these.
    run.__signature__ = Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return run


def echo_json(data: object) -> None:
    """Print JSON in ASCII, which no terminal's code page or shell's redirection can spoil."""
    typer.echo(json.dumps(data, indent=2))


def check_writable(option: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{option}: the folder {path.parent} cannot be made ({error.strerror})") from None
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{option}: {path} cannot be written; name a file in a writable folder")


def check_report(option: str, path: Path) -> None:
    if path.suffix.lower() not in _REPORT_ENDINGS:
        raise InputError(f"{option}: the ending of {path} chooses the format; use one of {', '.join(_REPORT_ENDINGS)}")
    check_writable(option, path)


def write_report(path: Path, job_id: str, reports: Reports, *, err: bool = False) -> None:
    report = reports(job_id, path.suffix.lower().removeprefix("."))
    try:
        path.write_bytes(report)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror})") from None
    typer.echo(f"Report: {path}", err=err)

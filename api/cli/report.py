"""`leadline report`: a job as one file that can be sent around."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.output import JobId, check_report, write_report

if TYPE_CHECKING:
    from leadline.service import Service

_Out = Annotated[Path, typer.Option(help="The file to write. Its ending chooses: .html, .md, .json or .csv.")]


def report(job_id: JobId, out: _Out) -> None:
    """Write a job's report: one HTML file with its charts and failing samples, or Markdown, JSON or CSV."""
    from leadline.service import open_service

    check_report("--out", out)
    write_report(out, job_id, stored_reports(open_service()))


def stored_reports(service: "Service") -> Callable[[str, str], bytes]:
    from api.web.report import make_report

    return partial(make_report, service)


def served_reports(url: str, api_key: str) -> Callable[[str, str], bytes]:
    """From a running service. A key that may not read reports is refused now, and not after the job."""
    import httpx

    from leadline.errors import InputError

    def get(path: str) -> bytes:
        try:
            reply = httpx.get(url.rstrip("/") + path, headers={"Authorization": f"Bearer {api_key}"}, timeout=600)
        except httpx.HTTPError as error:
            raise InputError(f"--report: no Leadline answers at {url} ({error}); check --url") from None
        if reply.status_code in (401, 403):
            raise InputError("--report needs a valid key with the scope 'read' in LEADLINE_API_KEY")
        if not reply.is_success:
            raise InputError(f"--report: {url} answered {reply.status_code} for {path}; check --url")
        return reply.content

    get("/v1/jobs?limit=1")
    return lambda job_id, form: get(f"/jobs/{job_id}/report.{form}")

"""Talks to a running Leadline."""

import io
import time
import zipfile
from pathlib import Path
from typing import Any

import httpx

from leadline.errors import InputError
from leadline.jobs.shapes import JobView
from leadline.spec import JobSpec

_OUTAGE_SECONDS = 120


class Client:
    def __init__(self, url: str, api_key: str) -> None:
        if not url.startswith(("http://", "https://")) or not api_key.isascii():
            raise InputError("Give the service's address as http://HOST:PORT, and its key as plain ASCII")
        self._url = url
        headers = {"Authorization": f"Bearer {api_key.strip()}"}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(600, connect=10))

    def submit(self, spec: JobSpec, idempotency_key: str | None = None) -> str:
        """Upload the job's files and post it. Returns its id."""
        spec = spec.with_files({field: self.upload(Path(path)) for field, path in spec.files().items()})
        if spec.baseline and Path(spec.baseline).is_file():
            spec.baseline = self.upload(Path(spec.baseline))
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        body = spec.model_dump(mode="json", exclude_unset=True)
        return str(self._call("POST", "/v1/jobs", json=body, headers=headers)["id"])

    def upload(self, path: Path) -> str:
        """A folder goes as a zip archive."""
        try:
            file = (f"{path.name}.zip", _zipped(path)) if path.is_dir() else (path.name, path.read_bytes())
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read ({error.strerror})") from None
        return str(self._call("POST", "/v1/uploads", files={"file": file})["id"])

    def job(self, job_id: str, *, scores: bool = False) -> JobView:
        """It waits out a restart of the service."""
        reply = self._call("GET", f"/v1/jobs/{job_id}", patience=_OUTAGE_SECONDS, params={"scores": scores})
        return JobView.model_validate(reply)

    def _call(self, method: str, path: str, patience: float = 0, **options: Any) -> Any:
        give_up = time.monotonic() + patience
        while True:
            try:
                response = self._http.request(method, path, **options)
                if response.status_code not in (429, 502, 503, 504) or time.monotonic() >= give_up:
                    return self._body(response)
            except httpx.HTTPError as error:
                if time.monotonic() >= give_up:
                    mend = "start it with `leadline serve`, or give its address in --url or LEADLINE_URL"
                    raise InputError(f"No Leadline answers at {self._url} ({error}); {mend}") from None
            time.sleep(1)

    def _body(self, response: httpx.Response) -> Any:
        try:
            body = response.json()
        except ValueError:
            body = None
        if response.is_success and isinstance(body, dict):
            return body
        if response.headers.get("content-type") == "application/problem+json" and isinstance(body, dict):
            raise InputError(str(body.get("detail")))
        raise InputError(f"{self._url} answered {response.status_code}, and not as Leadline does; check the address")


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if path.is_file() and not any(part.startswith(".") for part in name.parts):
                # With no date in it, the same folder is always the same upload.
                archive.writestr(zipfile.ZipInfo(name.as_posix()), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()

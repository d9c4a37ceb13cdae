"""Talks to a running Leadline."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal, Self
from urllib.parse import quote

import httpx

from leadline.alerts import AlertView, ScheduleAlertView
from leadline.config.settings import load_settings
from leadline.core.shapes import is_one_line
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.errors import InputError
from leadline.labels.pool import KeptLabel
from leadline.monitors.ingest import Receipt
from leadline.monitors.shapes import AnswerView, MonitorBrief, MonitorView
from leadline.net.retry import retry
from leadline.python_jobs import Job, read_job
from leadline.schedules.views import MadeSchedule, RunView, ScheduleSpec, ScheduleView
from leadline.sender import Sender
from leadline.spec import JobSpec
from leadline.store.uploads import compressed, is_upload
from leadline.webhooks.views import MadeWebhook
from rag_eval.reading.in_memory import as_data, as_rows

_OUTAGE_SECONDS = 120
_SEND_SECONDS = 30
_MOST_A_PAGE = 500


class MadeMonitor(MonitorView):
    """A new monitor, with its webhooks' signing secrets, which are shown only this once."""

    webhooks: list[MadeWebhook]


class Client:
    """Calls the API of a service: by default the one at LEADLINE_URL, with the key in LEADLINE_API_KEY."""

    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        url = load_settings().url if url is None else url
        api_key = _key_in_settings() if api_key is None else api_key
        if not url.startswith(("http://", "https://")) or not api_key.isascii():
            raise InputError("Give the service's address as http://HOST:PORT, and its key as plain ASCII")
        self._url = url
        headers = {"Authorization": f"Bearer {api_key.strip()}"}
        self._connect = partial(httpx.Client, base_url=url, headers=headers)
        self._http = self._connect(timeout=httpx.Timeout(600, connect=10))

    def close(self) -> None:
        """Close its connections. Each sender has its own, and goes on."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, spec: Job, idempotency_key: str | None = None) -> str:
        """Upload the job's files or rows and post it, and return its id. It is given as to `evaluate`."""
        spec = spec if isinstance(spec, JobSpec) else read_job(spec, self._upload)
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        body = self._with_uploads(spec).model_dump(mode="json", exclude_unset=True)
        return str(self._call("POST", "/v1/jobs", json=body, headers=headers)["id"])

    def upload(self, path: Path) -> str:
        """Upload a file, or a folder as a zip archive, and return the upload's id."""
        try:
            if path.is_dir():
                return self._upload(f"{path.name}.zip", _zipped(path))
            with path.open("rb") as file:
                return self._upload(path.name, file if file.seekable() else io.BytesIO(file.read()))
        except OSError as error:
            raise InputError(f"{error.filename or path} cannot be read ({error.strerror})") from None

    def _upload(self, name: str, file: IO[bytes]) -> str:
        with compressed(file) as packed:
            return str(self._call("POST", "/v1/uploads", files={"file": (name, packed)})["id"])

    def job(self, job_id: str, *, scores: bool = False) -> JobView:
        """Return a job's progress or result, waiting out a restart of the service."""
        reply = self._call("GET", _job_path(job_id), retry_seconds=_OUTAGE_SECONDS, params={"scores": scores})
        return JobView.model_validate(reply)

    def samples(
        self, job_id: str, *, axis: str | None = None, passed: bool | None = None, limit: int = 100
    ) -> list[SampleView]:
        """Return a job's first samples, or the first of those that passed or failed, without long passages."""
        wanted = {"axis": axis, "passed": None if passed is None else str(passed), "limit": str(min(limit, 100))}
        items = self._items(f"{_job_path(job_id)}/samples", **wanted)
        return [SampleView.model_validate(item) for item in islice(items, limit)]

    def sample(self, job_id: str, key: str) -> SampleView:
        """Return one sample whole, with its passages."""
        path = f"{_job_path(job_id)}/samples/{quote(key, safe='')}"
        return SampleView.model_validate(self._call("GET", path))

    def page_of(self, job_id: str) -> str:
        """Return the address of a job's page."""
        return str(self._http.base_url.copy_with(userinfo=b"").join(f"jobs/{job_id}"))

    def label(self, job_id: str, labels: Iterable[Mapping[str, Any]]) -> list[KeptLabel]:
        """Keep people's labels on a finished job's answers: rows of `id`, and `faithful`, `correct` or `refused`."""
        kept = self._call("POST", f"{_job_path(job_id)}/labels", json=as_rows(labels))
        return [KeptLabel.model_validate(label) for label in kept]

    def apply_labels(self, job_id: str) -> JobView:
        """Have a finished job summed up again with its labels. It is open until that is done."""
        return JobView.model_validate(self._call("POST", f"{_job_path(job_id)}/labels/apply"))

    def remove_job(self, job_id: str) -> None:
        """Delete a job that has ended, with its samples and inputs."""
        self._call("DELETE", _job_path(job_id))

    def remove_upload(self, upload_id: str) -> None:
        self._call("DELETE", f"/v1/uploads/{quote(upload_id, safe='')}")

    def report(self, job_id: str, form: str) -> bytes:
        """Return a job's report as html, md, json or csv."""
        response = self._send("GET", f"/jobs/{job_id}/report.{form}", _OUTAGE_SECONDS)
        if not response.is_success:
            raise InputError(f"{self._url} answered {response.status_code} for the report of {job_id}; see its log")
        return response.content

    def check_may_read(self) -> None:
        """Refuse a key that may not read reports, before the job and not after it."""
        if self._send("GET", "/v1/jobs", params={"limit": 1}).status_code in (401, 403):
            raise InputError("A report needs a valid key with the scope 'read' in LEADLINE_API_KEY")

    def add_schedule(self, spec: ScheduleSpec) -> MadeSchedule:
        """Upload the job's files and schedule it."""
        body = spec.model_copy(update={"job": self._with_uploads(spec.job)}).model_dump(mode="json", exclude_unset=True)
        return MadeSchedule.model_validate(self._call("POST", "/v1/schedules", json=body))

    def schedules(self) -> list[ScheduleView]:
        return [ScheduleView.model_validate(item) for item in self._items("/v1/schedules")]

    def run_schedule(self, schedule: str) -> RunView:
        return RunView.model_validate(self._call("POST", f"{_schedule_path(schedule)}/run"))

    def pause_schedule(self, schedule: str) -> ScheduleView:
        return ScheduleView.model_validate(self._call("POST", f"{_schedule_path(schedule)}/pause"))

    def resume_schedule(self, schedule: str) -> ScheduleView:
        return ScheduleView.model_validate(self._call("POST", f"{_schedule_path(schedule)}/resume"))

    def remove_schedule(self, schedule: str) -> None:
        self._call("DELETE", _schedule_path(schedule))

    def add_monitor(self, spec: Mapping[str, Any] | None = None, /, **settings: Any) -> MadeMonitor:
        """Make a monitor from its `name` and other settings."""
        body = as_data(spec or {}) | as_data(settings)
        return MadeMonitor.model_validate(self._call("POST", "/v1/monitors", json=body))

    def monitors(self) -> list[MonitorBrief]:
        return [MonitorBrief.model_validate(item) for item in self._items("/v1/monitors")]

    def monitor(self, monitor_id: str) -> MonitorView:
        """Return a monitor's status, rates, open alerts and problems."""
        return MonitorView.model_validate(self._call("GET", _monitor_path(monitor_id)))

    def change_monitor(self, monitor_id: str, **settings: Any) -> MonitorView:
        """Replace each setting that is given or, in `rules`, each rule."""
        return MonitorView.model_validate(self._call("PATCH", _monitor_path(monitor_id), json=as_data(settings)))

    def mute_monitor(self, monitor_id: str, minutes: float = 60, rule: str | None = None) -> MonitorView:
        """Send no new alert of this rule, or of any, for a while. 0 minutes ends the mute."""
        body = {"minutes": minutes} | ({"rule": rule} if rule else {})
        return MonitorView.model_validate(self._call("POST", f"{_monitor_path(monitor_id)}/mute", json=body))

    def relearn_monitor(self, monitor_id: str) -> MonitorView:
        """Take the next answers as the monitor's baselines."""
        return MonitorView.model_validate(self._call("POST", f"{_monitor_path(monitor_id)}/relearn"))

    def evaluate_monitor(self, monitor_id: str) -> None:
        """Run the monitor's rules before returning, and start its pull and its judge."""
        self._call("POST", f"{_monitor_path(monitor_id)}/evaluate")

    def remove_monitor(self, monitor_id: str) -> None:
        self._call("DELETE", _monitor_path(monitor_id))

    def push_answers(self, monitor_id: str, answers: Iterable[Any]) -> Receipt:
        """Send one batch and wait for its receipt. Inside a user's request, use a `sender`."""
        options = {"content": json.dumps(as_rows(answers)), "headers": {"Content-Type": "application/json"}}
        return Receipt.model_validate(self._call("POST", f"{_monitor_path(monitor_id)}/answers", 0, **options))

    def erase_answer(self, monitor_id: str, answer_id: str) -> None:
        """Erase one production answer, with every copy of its text."""
        # With its dots as they are, the id ".." would name the monitor itself.
        self._call("DELETE", f"{_monitor_path(monitor_id)}/answers/{quote(answer_id, safe='').replace('.', '%2E')}")

    def sender(self, monitor_id: str, *, every: float = 1.0, buffer_mb: float = 64) -> Sender:
        """Return a sender, which posts a batch `every` so many seconds and holds up to `buffer_mb` in an outage."""
        connect = partial(self._connect, timeout=_SEND_SECONDS)
        return Sender(connect, f"{_monitor_path(monitor_id)}/answers", every=every, buffer_mb=buffer_mb)

    def answers(self, monitor_id: str, *, limit: int = 100, fault: str | None = None) -> list[AnswerView]:
        """Return a monitor's latest answers, newest first. With `fault="any"`, only those that did badly."""
        items = self._items(f"{_monitor_path(monitor_id)}/answers", limit=str(min(limit, _MOST_A_PAGE)), fault=fault)
        # An answer that arrives meanwhile pushes one that was read on to the next page.
        return list({item["id"]: AnswerView.model_validate(item) for item in islice(items, limit)}.values())

    def alerts(
        self, monitor_id: str | None = None, *, state: Literal["firing", "resolved"] | None = None
    ) -> list[AlertView | ScheduleAlertView]:
        """Return the alerts of one monitor, or of all monitors and schedules."""
        items = self._items("/v1/alerts", monitor_id=monitor_id, state=state)
        return [(AlertView if item.get("monitor_id") else ScheduleAlertView).model_validate(item) for item in items]

    def _items(self, path: str, **filters: str | None) -> Iterator[Any]:
        query = {name: value for name, value in filters.items() if value is not None}
        offset: int | None = 0
        while offset is not None:
            page = self._call("GET", path, params={"offset": offset, **query})
            yield from page["items"]
            offset = page["next_offset"]

    def _with_uploads(self, spec: JobSpec) -> JobSpec:
        paths = {
            field: Path(path) for field, path in spec.files().items() if not is_upload(path) or Path(path).exists()
        }
        uploads = {path: self.upload(path) for path in dict.fromkeys(paths.values())}
        spec = spec.with_files({field: uploads[path] for field, path in paths.items()})
        if spec.baseline and Path(spec.baseline).is_file():
            spec.baseline = self.upload(Path(spec.baseline))
        return spec

    def _call(self, method: str, path: str, retry_seconds: float = 0, **options: Any) -> Any:
        response = self._send(method, path, retry_seconds, **options)
        if response.status_code == 204 and method == "DELETE":
            return None
        try:
            body = response.json()
        except ValueError:
            body = None
        if response.is_success and isinstance(body, dict):
            return body
        if response.headers.get("content-type") == "application/problem+json" and isinstance(body, dict):
            raise InputError(str(body.get("detail")))
        raise InputError(f"{self._url} answered {response.status_code}, and not as Leadline does; check the address")

    def _send(self, method: str, path: str, retry_seconds: float = 0, **options: Any) -> httpx.Response:
        def send() -> httpx.Response:
            response = self._http.request(method, path, **options)
            return response.raise_for_status() if response.status_code in (429, 502, 503, 504) else response

        try:
            return retry(send, lambda error: isinstance(error, httpx.HTTPError), seconds=retry_seconds, longest=1)
        except httpx.HTTPStatusError as error:
            return error.response
        except httpx.HTTPError as error:
            fix = "start it with `leadline serve`, or give its address in --url or LEADLINE_URL"
            raise InputError(f"No Leadline answers at {self._url} ({error}); {fix}") from None


def _key_in_settings() -> str:
    if not (key := load_settings().api_key):
        raise InputError("LEADLINE_API_KEY is not set; `leadline serve` printed a key at its first start")
    return key.get_secret_value()


def _job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _monitor_path(monitor_id: str) -> str:
    if not isinstance(monitor_id, str) or not (monitor_id.startswith("mon_") and monitor_id.isidentifier()):
        raise InputError(f"{monitor_id!r:.80} is not a monitor's id, which starts with mon_; `monitors()` lists them")
    return f"/v1/monitors/{monitor_id}"


def _schedule_path(schedule: str) -> str:
    if not is_one_line(schedule) or "/" in schedule or not schedule.strip(". "):
        raise InputError(f"{schedule!r} is not a schedule's id or name; `leadline schedule list` shows them")
    return f"/v1/schedules/{quote(schedule, safe='')}"


def _zipped(folder: Path) -> IO[bytes]:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if path.is_file() and not any(part.startswith(".") for part in name.parts):
                # With no date in it, the same folder is always the same upload.
                archive.writestr(zipfile.ZipInfo(name.as_posix()), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer

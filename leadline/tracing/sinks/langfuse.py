"""The one client of Langfuse's API, for servers from version 3 on. The SDK's own knows only the latest.

Version 4 has one route that searches observations, and version 3 gives them a trace at a time.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import AwareDatetime, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from sqlalchemy.util import memoized_property

from leadline.config.settings import LangfuseSettings
from leadline.errors import InputError
from leadline.net.retry import retry
from leadline.net.transport import http_client
from leadline.tracing.sinks.faults import SinkError, check_reply, reaching
from leadline.tracing.trace import ENVIRONMENT, Trace, TraceScore, fit, make_id, shorten, to_json
from rag_eval.records import Question

OLDEST_SERVER = (3, 59)
"""This is the first version of the server that reads the SDK's span attributes."""
SDK_5_SERVER = (4, 59)
"""This is the first version that is known to take a list of scores, and metadata as JSON."""
_REVIEW_SCORE = "grounded"
_SECONDS = 10
_SCORES_A_REQUEST = 300
_MOST_PAGES = 2000
_CLOCK_SKEW = timedelta(minutes=5)
_JSON = {"Content-Type": "application/json"}
Row = dict[str, Any]
_SEARCH = "v2/observations"
_IDS_A_QUERY = 100


class LangfuseClient:
    """Each method either does its work or raises a SinkError. None retries."""

    def __init__(self, settings: LangfuseSettings, http: httpx.Client) -> None:
        self.settings, self.http = settings, http
        self._datasets: dict[str, str] = {}

    def call(self, path: str, body: object = None, **query: Any) -> Any:
        """POST the body, or GET with none, and return the reply's JSON."""
        reply = self._send(path, body, query)
        check_reply("Langfuse", reply.status_code, reply.headers)
        with reading():
            return reply.json()

    def delete_traces(self, trace_ids: Sequence[str]) -> None:
        reply = self._send("traces", {"traceIds": list(trace_ids)}, {}, "DELETE")
        check_reply("Langfuse", reply.status_code, reply.headers)

    def _send(self, path: str, body: object, query: Row, method: str = "POST") -> httpx.Response:
        with reaching("Langfuse"):
            return self.http.request(
                "GET" if body is None else method,
                f"{self.settings.address}/api/public/{path}",
                params={name: _plain(value) for name, value in query.items() if value is not None},
                content=None if body is None else to_json(body).encode(errors="replace"),
                headers=None if body is None else _JSON,
                auth=self.settings.keys,
            )

    def pages(self, path: str, **query: Any) -> Iterator[Row]:
        """Yield the rows of a route whose pages are numbered."""
        for number in count(1):
            with reading():
                page = self.call(path, page=number, limit=100, **query)
                rows, is_last = list(map(dict, page["data"])), number >= page["meta"]["totalPages"]
            yield from rows
            if is_last or not rows:
                return

    def page_at(self, path: str, cursor: str | None, **query: Any) -> tuple[list[Row], str | None]:
        """Return one page of a route that has cursors, and the cursor of the next."""
        with reading():
            page = self.call(path, cursor=cursor, **query)
            rows, following = list(map(dict, page["data"])), page["meta"].get("cursor") or None
        if following and following == cursor:
            raise SinkError("Langfuse sent the same page twice")
        return rows, following

    def all_rows(self, path: str, **query: Any) -> list[Row]:
        found: list[Row] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            rows, cursor = self.page_at(path, cursor, **query)
            found += rows
            if cursor is None:
                return found
        raise SinkError(f"Langfuse sent over {_MOST_PAGES} pages", refused=True)

    @memoized_property
    def version(self) -> tuple[int, ...]:
        """Return the server's version. One that a proxy hides is taken to be recent."""
        reply = self._send("health", None, {})
        # An unhealthy server answers 503, and still tells.
        if found := re.search(r'"version": ?"v?(\d{1,4})\.(\d{1,5})\.(\d{1,5})', reply.text):
            return tuple(map(int, found.groups()))
        if reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            check_reply("Langfuse", reply.status_code, reply.headers)
        return SDK_5_SERVER

    def project(self) -> tuple[str, str]:
        """Return the id and the name of the project that the keys belong to."""
        with reading():
            project = self.call("projects")["data"][0]
            return str(project["id"]), str(project.get("name"))

    def send_scores(self, traces: Sequence[Trace]) -> None:
        """Send the traces' scores. It is safe to repeat: a score with the same id, name and time replaces itself."""
        self._post_scores([_trace_score(trace, score) for trace in traces for score in trace.scores])

    def send_job_scores(
        self, job_id: str, at: datetime, session: list[TraceScore], experiment: list[TraceScore]
    ) -> None:
        targets = [("session_id", "sessionId", session), ("dataset_run_id", "datasetRunId", experiment)]
        self._post_scores(
            [
                _score(score, at, id=make_id(job_id, seed, score.name), **{target: job_id})
                for seed, target, scores in targets[: 2 if self.version >= (4,) else 1]
                for score in scores
            ]
        )

    def _post_scores(self, scores: list[Row]) -> None:
        for first in range(0, len(scores), _SCORES_A_REQUEST):
            some = scores[first : first + _SCORES_A_REQUEST]
            if self.version >= SDK_5_SERVER:
                reply = self.call("scores", some)
            else:
                reply = self.call("ingestion", {"batch": list(map(_score_event, some))})
            with reading():
                statuses = [int(error.get("status", 400)) for error in reply.get("errors") or ()]
            if any(status >= 500 for status in statuses):
                raise SinkError("Langfuse could not store a score")
            if statuses:
                raise SinkError("Langfuse rejected a score", refused=True)

    def annotations(self, name: str) -> list[Row]:
        """Return every score of this name that a person gave."""
        if self.version < (4,):
            return list(self.pages("v2/scores", name=name, source="ANNOTATION"))
        return self.all_rows("v3/scores", name=name, source="ANNOTATION", fields="subject", limit=100)

    def dataset_id(self, name: str) -> str:
        """Return the dataset's id. Creating a dataset that exists gives that one."""
        if name not in self._datasets:
            about = "A set of test questions, synced by Leadline. Its name is a hash of the questions."
            self._datasets[name] = self._create("v2/datasets", name=name, description=about)
        return self._datasets[name]

    def count_items(self, dataset: str) -> int:
        self.dataset_id(dataset)
        with reading():
            return int(self.call("dataset-items", datasetName=dataset, limit=1)["meta"]["totalItems"])

    def put_item(self, dataset: str, item_id: str, question: Question) -> None:
        self._create(
            "dataset-items",
            datasetName=dataset,
            id=item_id,
            input=fit(question.question),
            expectedOutput=fit(question.answer),
            metadata=fit(question.model_dump(mode="json", exclude={"question", "answer"}, exclude_defaults=True)),
        )

    def queue_id(self, name: str) -> str:
        """Return the queue's id. It is made if need be, with a yes-or-no score for reviewers to give."""
        if known := next((queue for queue in self.pages("annotation-queues") if queue.get("name") == name), None):
            return str(known.get("id"))
        configs = (c for c in self.pages("score-configs") if c.get("name") == _REVIEW_SCORE and not c.get("isArchived"))
        asked = "Do the retrieved contexts support everything that the answer says?"
        config = next(configs, {}).get("id") or self._create(
            "score-configs", name=_REVIEW_SCORE, dataType="BOOLEAN", description=asked
        )
        about = "Answers that failed one of Leadline's checks."
        try:
            return self._create("annotation-queues", name=name, scoreConfigIds=[config], description=about)
        except SinkError as error:
            if error.unsure or error.retry_after:
                raise
            # Langfuse Cloud's free plan allows one queue, and an old server makes none through its API.
            fix = "set LEADLINE_REVIEW_QUEUE to one that exists, or to `off`"
            raise SinkError(f"Langfuse did not make the annotation queue '{name}'; {fix}") from None

    def queued_traces(self, queue_id: str, since: datetime) -> set[str]:
        """Return the traces queued since then. Langfuse lists the newest first, so the rest is not read."""
        items = self.pages(f"annotation-queues/{quote(queue_id, safe='')}/items")
        with reading():
            recent = takewhile(lambda item: datetime.fromisoformat(item["createdAt"]) > since - _CLOCK_SKEW, items)
            return {item["objectId"] for item in recent}

    def queue_trace(self, queue_id: str, trace_id: str) -> None:
        """Add a trace to a queue. It is not safe to repeat."""
        self._create(f"annotation-queues/{quote(queue_id, safe='')}/items", objectId=trace_id, objectType="TRACE")

    def _create(self, path: str, **body: Any) -> str:
        with reading():
            return str(self.call(path, body)["id"])


@contextmanager
def connect(settings: LangfuseSettings) -> Iterator[LangfuseClient]:
    if not settings.on:
        raise SinkError("Set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY for this process")
    with http_client(None, timeout=_SECONDS) as http:
        yield LangfuseClient(settings, http)


@contextmanager
def reading() -> Iterator[None]:
    """Turn a reply of another shape into a SinkError."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SinkError("The server answered, but not as Langfuse does; check LANGFUSE_BASE_URL", unsure=True) from None


def _plain(value: Any) -> Any:
    # Langfuse keeps milliseconds, so a finer bound could pass over the very span that set it.
    is_time = isinstance(value, datetime)
    return value.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z") if is_time else value


def _trace_score(trace: Trace, score: TraceScore) -> Row:
    place = {"traceId": trace.id, "observationId": trace.observation, "environment": trace.environment}
    return _score(score, trace.scored_at, id=make_id(trace.id, trace.scorer, score.name), **place)


def _score(score: TraceScore, at: datetime, **place: Any) -> Row:
    text = isinstance(score.value, str)
    fields = {
        "name": score.name,
        "value": score.value if text else float(score.value),
        "dataType": "CATEGORICAL" if text else "BOOLEAN" if isinstance(score.value, bool) else "NUMERIC",
        "comment": score.comment and shorten(score.comment, 500),
        "environment": ENVIRONMENT,
        "timestamp": _plain(at),
    } | place
    return {name: value for name, value in fields.items() if value is not None}


def _score_event(score: Row) -> Row:
    """Wrap a score for /ingestion, which takes many at once on every version, where /scores takes one."""
    body = {name: value for name, value in score.items() if name != "timestamp"}
    return {"id": make_id(to_json(score)), "type": "score-create", "timestamp": score["timestamp"], "body": body}


class LangfuseObservation(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    id: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    type: str | None = None
    name: str | None = None
    trace_name: str | None = None
    start_time: AwareDatetime
    end_time: AwareDatetime | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None
    environment: str | None = None
    tags: list[str] | None = None
    release: str | None = None
    version: str | None = None
    level: str | None = None
    status_message: str | None = None


def stored_spans(client: LangfuseClient, traces: Sequence[Trace]) -> set[str]:
    """Return the ids of the spans that Langfuse holds of these traces, and would hold twice if they were sent again."""
    found: set[str] = set()
    # Version 3 merges what has the same id.
    for first in range(0, len(traces), _IDS_A_QUERY) if traces and client.version >= (4,) else ():
        some = traces[first : first + _IDS_A_QUERY]
        since = min(step.start for trace in some for step in (trace.root, *trace.steps) if step)
        among = any_of("traceId", [trace.id for trace in some])
        found.update(seen.id for seen in search(client, [among], since, fields="core", limit=1000))
    return found


def search(client: LangfuseClient, conditions: list[Row], since: datetime, **query: Any) -> list[LangfuseObservation]:
    return _read(client.all_rows(_SEARCH, filter=json.dumps(conditions), fromStartTime=since, **query))


def any_of(column: str, values: Collection[str]) -> Row:
    return {"type": "stringOptions", "column": column, "operator": "any of", "value": sorted(values)}


def list_roots(
    client: LangfuseClient, start: datetime, end: datetime, environment: str | None, tags: list[str], cursor: str | None
) -> tuple[list[LangfuseObservation], str | None]:
    """Return a page of the roots that began in a span of time, without their text, and the cursor of the next."""
    if client.version < (4,):
        number = int(cursor) if cursor and cursor.isdecimal() else 1
        # Oldest first, so that a trace which arrives meanwhile moves none onto a page that has been read.
        query = {"fromTimestamp": start, "toTimestamp": end, "orderBy": "timestamp.asc", "fields": "core"}
        with reading():
            page = client.call("traces", page=number, limit=100, environment=environment, tags=tags or None, **query)
            following = str(number + 1) if page["data"] and number < page["meta"]["totalPages"] else None
            return _read([_as_root(trace) for trace in page["data"]]), following
    ours = any_of("environment", [ENVIRONMENT]) | {"operator": "none of"}
    conditions = [any_of("environment", [environment]) if environment else ours]
    if tags:
        conditions.append({"type": "arrayOptions", "column": "tags", "operator": "all of", "value": tags})
    query = {"fromStartTime": start, "toStartTime": end, "fields": "core,basic,trace_context", "limit": 1000}
    rows, following = client.page_at(_SEARCH, cursor, filter=json.dumps(conditions), isRootObservation=True, **query)
    return _read(rows), following


def whole_trace(client: LangfuseClient, trace_id: str) -> list[LangfuseObservation]:
    """Return a trace of version 3, whose own record stands for its root, and its observations."""
    try:
        trace = client.call(f"traces/{quote(trace_id, safe='')}")
    except SinkError as error:
        if error.status != 404:
            raise
        return []
    with reading():
        inner = list(trace["observations"])
        tops = [seen for seen in inner if not seen.get("parentObservationId")]
        root = _as_root(trace) | {"endTime": max(filter(None, (seen.get("endTime") for seen in inner)), default=None)}
        if len(tops) == 1:
            root |= {side: tops[0].get(side) for side in ("input", "output") if root.get(side) is None}
        return _read([root, *(seen | {"parentObservationId": trace_id} if seen in tops else seen for seen in inner)])


def _as_root(trace: Row) -> Row:
    return trace | {"traceId": trace["id"], "startTime": trace["timestamp"]}


def _read(rows: list[Row]) -> list[LangfuseObservation]:
    with reading():
        return [LangfuseObservation.model_validate(row) for row in rows]


def fetch_annotations(name: str, settings: LangfuseSettings) -> list[dict[str, Any]]:
    """Return every annotation score of this name, as the API gives it."""
    try:
        with connect(settings) as client:
            return retry(lambda: client.annotations(name), _is_passing, tries=3, seconds=130)
    except SinkError as error:
        raise InputError(f"cannot read scores: {error}") from None


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, SinkError) and (error.unsure or error.retry_after is not None)

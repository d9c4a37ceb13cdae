"""A job as a Python program gives it: a mapping, a path or a `JobSpec`, with rows in place of files if it likes."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import IO, Any

from leadline.errors import InputError
from leadline.spec import JobSpec, job_from_data, read_job_file
from rag_eval.errors import DataError
from rag_eval.reading.in_memory import as_data, as_rows
from rag_eval.reading.rows import PYTHON_ROWS

Job = Mapping[str, Any] | str | PathLike[str] | JobSpec
Upload = Callable[[str, IO[bytes]], str]
"""Stores a file's name and content, and returns the upload's id."""
Register = Callable[[Any], Mapping[str, Any]]
"""Takes a system under test, and returns the `rag.endpoint` that stands for it."""


def read_job(
    job: Job,
    upload: Upload,
    *,
    system: object = None,
    register: Register | None = None,
    checks: Callable[[Any], list[Any]] | None = None,
) -> JobSpec:
    """Check a job, with `system` as its RAG system, or with a variant for each of a mapping of systems.

    `checks` makes the list of checks from the job's own. Rows are stored with the job, so that any worker can plan
    it, and are taken back as the rows that they were.
    """
    data, file = _data_of(job)
    reader = _Reader(upload, register)
    if isinstance(system, Mapping):
        if data.get("variants"):
            raise InputError("Name the variants once: keep either a mapping as `system`, or the job's `variants`")
        data["variants"] = {name: {"system": each} for name, each in system.items()}
    elif system is not None:
        _check_takes_system(data.get("rag"))
        data["rag"] = {**data["rag"], "endpoint": reader.endpoint(system)}
    data = reader.read(data)
    rag = data.get("rag")
    if checks and (listed := checks(rag.get("checks") if isinstance(rag, dict) else None)):
        if not isinstance(rag, dict) and not data.get("variants"):
            raise InputError('`checks` need answers to check; give the job a "rag" section')
        data["rag"] = (rag or {}) | {"checks": listed}
    if isinstance(data.get("variants"), Mapping):
        data["variants"] = {name: reader.read_variant(each) for name, each in data["variants"].items()}
    return job_from_data(as_data(data), file)


def _data_of(job: Job) -> tuple[dict[str, Any], Path | None]:
    if isinstance(job, JobSpec):
        return job.model_dump(mode="json", exclude_unset=True), None
    if isinstance(job, Mapping):
        return dict(job), None
    if isinstance(job, str | PathLike):
        return read_job_file(Path(job)), Path(job)
    raise InputError(f'A job is a mapping such as {{"rag": {{"dataset": rows}}}} or a path, not a {type(job).__name__}')


@dataclass
class _Reader:
    """Puts a name in place of each table and function."""

    upload: Upload
    register: Register | None
    # One generator may be given as both the questions and the answers.
    lines: dict[int, tuple[object, bytes]] = field(default_factory=dict)

    def read_variant(self, variant: Any) -> Any:
        if not callable(variant) and not isinstance(variant, Mapping):
            return variant
        keys = {"system": variant} if callable(variant) else dict(variant)
        if "system" in keys:
            keys["rag"] = {**(keys.get("rag") or {}), "endpoint": self.endpoint(keys.pop("system"))}
        return self.read(keys)

    def read(self, job: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(job.get("rag"), Mapping):
            return job
        return job | {"rag": {key: self._named(key, value) for key, value in job["rag"].items()}}

    def endpoint(self, system: object) -> Mapping[str, Any]:
        if not self.register:
            raise InputError("A function cannot be sent to a service; call `leadline.evaluate`, or give its `url`")
        return self.register(system)

    def _named(self, key: str, value: Any) -> Any:
        if key == "endpoint" and callable(value):
            return self.endpoint(value)
        if key not in ("dataset", "answers", "corpus") or isinstance(value, str | PathLike | None):
            return value
        if id(value) not in self.lines:
            is_texts = key == "corpus" and isinstance(value, Mapping)
            rows = [{"document": name, "text": text} for name, text in value.items()] if is_texts else value
            self.lines[id(value)] = value, _as_lines(key, rows)
        return self.upload(key + PYTHON_ROWS, io.BytesIO(self.lines[id(value)][1]))


def _as_lines(key: str, table: object) -> bytes:
    try:
        rows = as_rows(table)
    except DataError as error:
        raise InputError(f"rag.{key}: {error}") from None
    if not rows:
        raise InputError(f"rag.{key}: it has no rows")
    return "\n".join(map(json.dumps, rows)).encode()


def _check_takes_system(rag: object) -> None:
    if not isinstance(rag, Mapping) or rag.get("dataset") is None:
        raise InputError('`system` needs questions to answer; give {"rag": {"dataset": rows}}')
    if other := next((key for key in ("answers", "pipeline") if rag.get(key) is not None), None):
        raise InputError(f"Answers come from one place: keep either `system` or rag.{other}")

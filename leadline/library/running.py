"""`evaluate`: makes the same job as `leadline run`, and sees it through in this process."""

import asyncio
import inspect
import io
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from leadline.cli.progress import watch
from leadline.config.settings import LangfuseSettings, load_settings
from leadline.engine.delivery import flush
from leadline.engine.embedded import EmbeddedDriver
from leadline.engine.jobs.create import create_job
from leadline.engine.jobs.shapes import JobView
from leadline.engine.jobs.views import view_job
from leadline.errors import InputError
from leadline.extras import naming_extras
from leadline.library.result import Result, read_result
from leadline.models.function_system import Function
from leadline.models.main_thread import MainThread
from leadline.python_jobs import Job, read_job
from leadline.service import Service, open_service
from leadline.spec import JobSpec
from leadline.store.uploads import put_upload

System = Callable[..., object]
Baseline = Result | str | PathLike[str]
_ASYNC_CONCURRENCY = 4
_POLL_SECONDS = 0.1
Check = Callable[..., object] | Mapping[str, Any]
GivenChecks = Iterable[Check] | Mapping[str, Check] | Callable[..., object] | None
Register = Callable[[Callable[..., object]], str]


def evaluate(
    job: Job,
    *,
    system: System | Mapping[str, System] | None = None,
    checks: GivenChecks = (),
    baseline: Baseline | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    home: str | PathLike[str] | None = None,
    database_url: str | None = None,
    tracing: bool = False,
    progress: bool = False,
) -> Result:
    """Run a job and return its result. Bad input raises `InputError`.

    Args:
        job: A mapping, the path of a job file, or a `JobSpec`. In a mapping, `rag.dataset` and `rag.answers` may be
            lists of rows or data frames, and `rag.corpus` a mapping of names to texts.
        system: A plain or async function that answers a question's text. It also gets `history`, `id`,
            `conversation_id` and `vars` if it names them. What it raises is recorded as that sample's problem. A
            mapping of names to functions makes a variant of each.
        checks: Functions of an answer's text, each a metric under its own name; or checks as `rag.checks` has them,
            whose `function` may be the function itself.
        baseline: An earlier `Result`, a result file, or a job's id or pinned name in `home`.
        concurrency: How many calls of `system` run at once: by default 4 if it is async, and else 1, on this thread
            if it is the main one.
        timeout: The seconds after which a call costs its sample: by default 600 for `system`, and 120 for a check.
        home: A folder to keep the job in, for `leadline serve`. With none, and no LEADLINE_HOME, nothing is kept.
        database_url: A database to keep the job in, in place of `home`. LEADLINE_DATABASE_URL is not read.
        tracing: Whether to send the job's text to the Langfuse or OTLP endpoint that the environment names.
        progress: Whether to show progress on standard error.
    """
    return _Run(job, system, checks, baseline, concurrency, timeout, home, database_url, tracing, progress).finish()


async def aevaluate(
    job: Job,
    *,
    system: System | Mapping[str, System] | None = None,
    checks: GivenChecks = (),
    baseline: Baseline | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    home: str | PathLike[str] | None = None,
    database_url: str | None = None,
    tracing: bool = False,
    progress: bool = False,
) -> Result:
    """Do as `evaluate` does, but await `system` on the running loop, for a system whose clients are bound to it."""
    run = _Run(job, system, checks, baseline, concurrency, timeout, home, database_url, tracing, progress)
    run.loop = asyncio.get_running_loop()
    try:
        return await asyncio.to_thread(run.finish)
    finally:
        run.cancelled.set()


@dataclass
class _Run:
    job: Job
    system: System | Mapping[str, System] | None
    checks: GivenChecks
    baseline: Baseline | None
    concurrency: int | None
    timeout: float | None
    home: str | PathLike[str] | None
    database_url: str | None
    tracing: bool
    progress: bool
    loop: asyncio.AbstractEventLoop | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    calls: MainThread | None = None
    functions: dict[str, Function] = field(default_factory=dict)

    def finish(self) -> Result:
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise InputError("`timeout` is a number of seconds above 0")
        self.calls = MainThread.if_current()
        with naming_extras(), self._open_service() as service:
            job_id = create_job(service, self._spec(service), trusted=True, foreground=True).id
            self._see_through(service, job_id)
            if left := flush(service, job_id):
                warnings.warn(left, stacklevel=3)
            return read_result(service, job_id)

    @contextmanager
    def _open_service(self) -> Iterator[Service]:
        # The application may have set these variables for its own use, so they count only when it asks.
        untraced = {} if self.tracing else {"langfuse": LangfuseSettings.model_construct(), "otlp_endpoint": None}
        file = Path(self.job) if isinstance(self.job, str | PathLike) else None
        settings = load_settings(file, database_url=self.database_url, **untraced)
        if self.tracing and not (settings.langfuse.on or settings.otlp_endpoint):
            raise InputError("`tracing` needs LANGFUSE_BASE_URL and its two keys, or LEADLINE_OTLP_ENDPOINT; set them")
        if self.home is not None and self.database_url:
            raise InputError("A job is kept in one place; give either `home` or `database_url`")
        with ExitStack() as stack:
            if self.home is not None:
                settings.home = Path(self.home).expanduser()
            elif "home" not in settings.model_fields_set:
                scratch = tempfile.TemporaryDirectory(prefix="leadline-", ignore_cleanup_errors=True)
                settings.home = Path(stack.enter_context(scratch))
            service = open_service(settings)
            stack.callback(service.db.engine.dispose)
            yield replace(service, functions=self.functions)

    def _register(self, target: Callable[..., object], *, side_by_side: bool = False) -> str:
        """Hand a function to this job's units, and return the name by which the job refers to it."""
        name = _name_of(target)
        if name in self.functions:
            name += f".<{len(self.functions) + 1}>"
        self.functions[name] = Function(target, None if side_by_side else self.calls, self.loop, self.timeout)
        return name

    def _endpoint(self, system: System) -> dict[str, Any]:
        if not callable(system):
            method = next((name for name in ("query", "chat", "invoke") if hasattr(system, name)), None)
            fix = f"its `.{method}`" if method else "a function that takes the question's text"
            raise InputError(f"`system` is a {type(system).__name__}, which cannot be called; give {fix}")
        usual = _ASYNC_CONCURRENCY if _is_async(system) else 1
        concurrency = usual if self.concurrency is None else self.concurrency
        return {"function": self._register(system, side_by_side=concurrency != 1), "concurrency": concurrency}

    def _spec(self, service: Service) -> JobSpec:
        upload = partial(put_upload, service.db)
        checks = partial(as_checks, self._register, self.checks)
        spec = read_job(self.job, upload, system=self.system, register=self._endpoint, checks=checks)
        if self.system is None and not spec.variants and self.concurrency is not None:
            raise InputError("`concurrency` is for `system`; give an endpoint its own `concurrency` in the job")
        if isinstance(self.baseline, Result):
            spec.baseline = upload(self.baseline.job.id, io.BytesIO(self.baseline.job.model_dump_json().encode()))
        elif self.baseline is not None:
            # An unset variable must not quietly switch the comparison off.
            if not isinstance(self.baseline, str | PathLike) or not fspath(self.baseline).strip():
                raise InputError("`baseline` is an earlier Result, a result file, a job's id or a pinned name")
            spec.baseline = fspath(self.baseline)
        return spec

    def _see_through(self, service: Service, job_id: str) -> None:
        def work_and_look() -> JobView:
            (self.calls.work if self.calls else self.cancelled.wait)(_POLL_SECONDS)
            if self.cancelled.is_set():
                raise asyncio.CancelledError
            return service.db.look(lambda session: view_job(session, job_id))

        driver = EmbeddedDriver(service, job_id)
        try:
            driver.start()
            if self.progress:
                watch(work_and_look, every=0)
            while work_and_look().is_open:
                pass
        except BaseException:
            driver.stop(abort=True)
            raise
        driver.stop()


def _is_async(system: System) -> bool:
    tests = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(test(function) for test in tests for function in (system, type(system).__call__))


def _name_of(target: object) -> str:
    """Name it as `module:name`, which `leadline retry` can import only if that gives this very function."""
    named = target
    while isinstance(named, partial):
        named = named.func
    named = named if hasattr(named, "__qualname__") else type(named)
    module, name = getattr(named, "__module__", None) or "builtins", getattr(named, "__qualname__", "")
    if "<" not in name and getattr(sys.modules.get(module), name, None) is not target:
        name += ".<bound>"
    return ":".join(re.sub(r"[^\w.<>]", "_", part)[-200:] for part in (module, name))


def as_checks(register: Register, handed: GivenChecks, in_job: GivenChecks) -> list[Any]:
    """Return the job's own checks and then the handed ones, with a name in place of each function."""
    checks = [*_listed(in_job), *_listed(handed)]
    return [_check_as_data(check, place, register) for place, check in enumerate(checks, 1)]


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Mapping) and "name" not in given:
        return [
            {"name": name, **(each if isinstance(each, Mapping) else {"function": each})}
            for name, each in given.items()
        ]
    is_several = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
    return list(given) if is_several else [given] * bool(given)


def _check_as_data(check: Any, place: int, register: Register) -> Any:
    check = {"function": check} if callable(check) else check
    if not isinstance(check, Mapping):
        return check
    data = {key: _as_text(value) for key, value in check.items()}
    if callable(function := data.get("function")):
        data = {"name": _check_name(function, place)} | data | {"function": register(function)}
    return data


def _as_text(value: Any) -> Any:
    """Write a compiled pattern as text, with its flags."""
    if isinstance(value, list):
        return list(map(_as_text, value))
    if not isinstance(value, re.Pattern):
        return value
    flags = "".join(letter for letter in "aimsx" if value.flags & re.RegexFlag[letter.upper()])
    return f"(?{flags}){value.pattern}" if flags else value.pattern


def _check_name(function: object, place: int) -> str:
    while isinstance(function, partial):
        function = function.func
    name: str = getattr(function, "__name__", type(function).__name__)
    return f"check_{place}" if name == "<lambda>" else name.lstrip("_")[:40]

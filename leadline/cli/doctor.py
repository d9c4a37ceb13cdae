"""`leadline doctor`: try every endpoint and service that a job would use, and change nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.config.endpoints import ModelEndpoint, RagEndpoint
    from leadline.config.settings import LangfuseSettings, Settings
    from leadline.evaluations.rag.spec import RagSpec
    from leadline.models.diagnosis import Diagnosis
    from leadline.spec import JobSpec

_Sections = Iterator[tuple[str, Iterator["Diagnosis"]]]
_SECONDS = 5


def doctor(
    job: Annotated[Path | None, typer.Argument(help="A job file. Without one, all of endpoints.yaml is tried.")] = None,
    question: Annotated[
        str | None, typer.Option(help="What to ask a RAG system. The default is the job's first question.")
    ] = None,
) -> None:
    """Probe the models, RAG systems, database, broker, Langfuse and OTLP. Exits with 1 if any has a fault."""
    from leadline.config.settings import load_settings
    from leadline.spec import load_job

    settings = load_settings(job)
    endpoints = _of_job(load_job(job), settings, question) if job else _of_file(settings, question)
    services = [("database", _database(settings)), ("broker", _broker(settings))]
    sinks = [
        ("Langfuse", _langfuse(settings.langfuse)),
        *([("OTLP", _otlp(settings))] if settings.otlp_endpoint else []),
    ]
    faults = sum(_report(*section) for section in [*endpoints, *services, *sinks])
    typer.echo(f"Faults to fix: {faults}." if faults else "No faults found.")
    if faults:
        raise typer.Exit(1)


def _report(title: str, findings: Iterator["Diagnosis"]) -> int:
    from leadline.extras import naming_extras
    from leadline.models.base import ModelError
    from leadline.tracing.sinks.faults import SinkError
    from rag_eval.errors import DataError

    def show(level: str, text: str) -> bool:
        lines = ("".join(char if char.isprintable() else "?" for char in line) for line in text.split("\n"))
        typer.echo(f"  {level:<6} " + "\n         ".join(lines))
        return level == "fault"

    typer.echo(title)
    faults = 0
    try:
        with naming_extras():
            for finding in findings:
                faults += show(*finding)
    except (InputError, ModelError, DataError, SinkError) as error:
        faults += show("fault", str(error))
    typer.echo()
    return faults


def _of_file(settings: "Settings", question: str | None) -> _Sections:
    from leadline.config.endpoints import RagEndpoint, endpoint_kinds
    from leadline.models.diagnosis import Diagnosis

    kinds = endpoint_kinds(settings.endpoints)
    if not kinds:
        yield (
            "endpoints",
            iter([Diagnosis("note", f"None is named in {settings.endpoints}; to try a job's, give its file")]),
        )
    for name, kind in kinds.items():
        yield name, _system(name, settings, question, None) if kind is RagEndpoint else _model(name, settings)


def _of_job(spec: "JobSpec", settings: "Settings", question: str | None) -> _Sections:
    from leadline.config.endpoints import ModelEndpoint

    if spec.model:
        lengths = [spec.context_length or 0, *(spec.ruler.lengths or () if spec.ruler else ())]
        yield "model", _model(spec.model, settings, spec.asks_model, max(lengths) if spec.asks_model else None)
    if isinstance(spec.judge, str | ModelEndpoint):
        yield "judge", _model(spec.judge, settings, judges=spec.rag is not None)
    if spec.rag and spec.rag.audit and spec.rag.audit.judge:
        yield "rag.audit.judge", _model(spec.rag.audit.judge, settings, judges=True)
    if spec.rag and spec.rag.endpoint:
        yield "rag.endpoint", _system(spec.rag.endpoint, settings, question, spec.rag)


def _model(
    choice: "str | ModelEndpoint",
    settings: "Settings",
    counted: bool = False,
    length: int | None = None,
    judges: bool = False,
) -> Iterator["Diagnosis"]:
    from leadline.config.endpoints import ModelEndpoint, find_endpoint
    from leadline.models.diagnosis import diagnose_model

    endpoint = find_endpoint(settings.endpoints, choice, ModelEndpoint) if isinstance(choice, str) else choice
    yield from diagnose_model(endpoint, counted=counted, length=length)
    if judges:
        yield _judge_test(endpoint)


def _judge_test(endpoint: "ModelEndpoint") -> "Diagnosis":
    """Put the judge's real prompts and schemas to it, on the test's own spare answers."""
    from leadline import judges
    from leadline.models import open_model
    from leadline.models.diagnosis import Diagnosis
    from rag_eval.judges.base import Unscorable
    from rag_eval.judges.planted import examine

    try:
        test = examine(judges.make_judge(judges.Setup(llm=judges.Llm(open_model(endpoint)))), [])
    except Unscorable as error:
        return Diagnosis("fault", str(error))
    if test.passed:
        return Diagnosis("ok", f"It passes the judge's test: {test.summary}")
    return Diagnosis("fault", f"It fails the judge's test: {test.summary}. Use a stronger judge")


def _system(
    choice: "str | RagEndpoint", settings: "Settings", text: str | None, rag: "RagSpec | None"
) -> Iterator["Diagnosis"]:
    from leadline.config.endpoints import RagEndpoint, find_endpoint
    from leadline.models.diagnosis import diagnose_system
    from rag_eval.reading import read_questions
    from rag_eval.records import Question

    endpoint = find_endpoint(settings.endpoints, choice, RagEndpoint) if isinstance(choice, str) else choice
    questions = read_questions(rag.dataset, None, rag.fields).questions if rag and rag.dataset and not text else []
    default = Question(id="doctor", question=text or "What can you help me with?")
    yield from diagnose_system(endpoint, next((q for q in questions if q.type != "unanswerable"), default))


def _database(settings: "Settings") -> Iterator["Diagnosis"]:
    """Try the database, but never through `open_database`, which would make or migrate the tables."""
    from leadline.models.diagnosis import Diagnosis

    if not settings.database_url:
        home = settings.home.absolute()
        nearest = next(folder for folder in (home, *home.parents) if os.access(folder, os.F_OK))
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            yield Diagnosis("ok", f"Embedded, in {home}")
        else:
            yield Diagnosis("fault", f"LEADLINE_HOME: {nearest} is not a folder that can be written to")
        return

    from sqlalchemy.exc import DatabaseError

    from leadline.store import database, schema

    url = database.database_url(settings)
    place, engine = url.set(query={}).render_as_string(), database.Database(url).engine
    try:
        with engine.connect() as connection:
            behind = schema.is_behind(connection)
        yield Diagnosis(
            "ok", f"{place}; its tables {'are made or updated at the next start' if behind else 'are current'}"
        )
    except DatabaseError as error:
        yield Diagnosis("fault", f"LEADLINE_DATABASE_URL: cannot use {place}: {database.first_line(error)}")
    finally:
        engine.dispose()


def _broker(settings: "Settings") -> Iterator["Diagnosis"]:
    from leadline.models.diagnosis import Diagnosis

    if not settings.broker_url:
        yield Diagnosis("ok", "None is set, so jobs run on threads in one process")
        return

    from leadline.cli.service_parts import import_service_part

    import_service_part("workers.celery_driver").check_broker(settings.broker_url)
    yield Diagnosis("ok", "Redis answers, so jobs go to `leadline worker` processes")


def _langfuse(settings: "LangfuseSettings") -> Iterator["Diagnosis"]:
    from leadline.models.diagnosis import Diagnosis
    from leadline.tracing.sinks.langfuse import OLDEST_SERVER, connect

    if not settings.on:
        names = ("base_url", "public_key", "secret_key")
        unset = [f"LANGFUSE_{name.upper()}" for name in names if not getattr(settings, name)]
        yield Diagnosis("ok" if len(unset) == 3 else "note", f"Tracing is off; to turn it on, set {', '.join(unset)}")
        return
    with connect(settings) as client:
        _, project = client.project()
        version = ".".join(map(str, client.version)) if len(client.version) == 3 else "of a version that it hides"
        if client.version < OLDEST_SERVER:
            yield Diagnosis("fault", f"Langfuse {version} cannot read Leadline's traces; upgrade it to 3.59 or later")
            return

        from leadline.tracing.sinks import langfuse_spans

        langfuse_spans.send(client, [])
        yield Diagnosis("ok", f"Traces go to the project {project}, on Langfuse {version}")
        if client.version < (4,):
            yield Diagnosis(
                "note", "Experiments need version 4: a job has its session and its dataset, and no experiment"
            )


def _otlp(settings: "Settings") -> Iterator["Diagnosis"]:
    from leadline.models.diagnosis import Diagnosis
    from leadline.net.transport import http_client
    from leadline.tracing.sinks import otlp

    with http_client(None, timeout=_SECONDS) as http:
        otlp.send(http, settings, [])
    yield Diagnosis("ok", "It took an empty batch of spans")

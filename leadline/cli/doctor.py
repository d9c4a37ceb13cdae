"""What `leadline doctor` finds of each endpoint and service that a job would use. It changes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import typer
from sqlalchemy.exc import DatabaseError

from leadline import judges
from leadline.cli.service_parts import import_service_part
from leadline.config.endpoints import ModelEndpoint, RagEndpoint, endpoint_kinds, find_endpoint
from leadline.config.placeholders import placeholder_warnings, placeholders
from leadline.config.settings import LangfuseSettings, Settings, load_settings
from leadline.core.shapes import show_length
from leadline.errors import InputError
from leadline.evaluations.rag.spec import RagSpec
from leadline.extras import naming_extras
from leadline.models import open_model
from leadline.models.base import SERVER, ModelError, ModelInfo
from leadline.models.function_system import open_system
from leadline.models.rag_system import preview_warning
from leadline.net.transport import http_client
from leadline.spec import JobSpec, load_job
from leadline.store import database, schema
from leadline.tracing.sinks.faults import SinkError
from leadline.tracing.sinks.langfuse import OLDEST_SERVER, connect
from rag_eval.errors import DataError
from rag_eval.judges.base import Unscorable
from rag_eval.judges.planted import examine
from rag_eval.reading.questions import read_questions
from rag_eval.records import Answer, Question

_MOST_SHOWN = 3


class Diagnosis(NamedTuple):
    level: Literal["ok", "note", "fault"]
    text: str


_Sections = Iterator[tuple[str, Iterator[Diagnosis]]]
_SECONDS = 5


def _model(
    choice: str | ModelEndpoint, settings: Settings, length: int | None = None, *, is_judge: bool = False
) -> Iterator[Diagnosis]:
    """Probe a model. `length` is the longest that the job asks for, or None if the job does not need its window."""
    endpoint = find_endpoint(settings.endpoints, choice, ModelEndpoint)
    info = open_model(endpoint).describe()
    server = " ".join(filter(None, (info.server, info.version)))
    if endpoint.local:
        yield Diagnosis("ok", f"{info.name}, {server}; the weights are loaded by the first request")
    else:
        yield Diagnosis("ok", f"{info.name} on {server}; up to {endpoint.concurrency} requests at a time")
    yield from _lengths(info, length)
    if info.thinking_tokens:
        room = show_length(info.thinking_tokens)
        yield Diagnosis("ok", f"Reasoning gets {room} tokens and is never scored; RULER sends no answer prefix")
    elif info.can_prefill:
        yield Diagnosis("ok", "It can continue an answer's first words, as RULER's published runs need")
    else:
        yield Diagnosis("note", "It cannot continue an answer's first words, so RULER puts them in the user's message")
    if info.loose_schema:
        yield Diagnosis("ok", "It enforces a JSON schema, except for lists' lengths, which Leadline checks itself")
    elif info.can_schema:
        yield Diagnosis("ok", "It enforces a JSON schema, which helps if you use it as a judge")
    else:
        yield Diagnosis("note", "It does not enforce a JSON schema. If it is a judge, Leadline checks its replies")
    yield from (Diagnosis("note", note) for note in info.notes)
    if is_judge:
        yield _judge_test(endpoint)


def _lengths(info: ModelInfo, length: int | None) -> Iterator[Diagnosis]:
    if info.window is None:
        if length is not None:
            yield Diagnosis("fault", "This job needs the window; give it, such as `window: 128K`")
    elif length and length > info.window:
        yield Diagnosis("fault", f"The job asks for {show_length(length)} tokens, past {info.longest_request}")
    else:
        yield Diagnosis("ok", f"Window: {show_length(info.window)} tokens")
    if info.tokenizer is None and info.counts_prompts:
        yield Diagnosis("ok", "No tokenizer is needed: lengths are estimated, and corrected by the server's own counts")
    elif info.tokenizer is None:
        yield Diagnosis("note", "Lengths are estimated and nothing corrects them; name a `tokenizer:` if there is one")
    elif info.tokenizer != SERVER:
        checked = ", which counts as the server does" if info.tokenizer_checked and info.server != "local" else ""
        yield Diagnosis("ok", f"Tokenizer: {info.tokenizer}{checked}")


def _system(
    choice: str | RagEndpoint, settings: Settings, text: str | None, rag: RagSpec | None
) -> Iterator[Diagnosis]:
    """Put one question to the system, and show the reply as Leadline reads it."""
    endpoint = find_endpoint(settings.endpoints, choice, RagEndpoint)
    questions = read_questions(rag.dataset, None, rag.fields).questions if rag and rag.dataset and not text else []
    default = Question(id="doctor", question=text or "What can you help me with?")
    question = next((each for each in questions if each.type != "unanswerable"), default)
    if not question.vars and any(name.startswith("vars.") for name in placeholders(endpoint.body)):
        yield Diagnosis(
            "note", "It was not asked, as its body needs a question's `vars`; give a job whose set has them"
        )
        return
    yield from (Diagnosis("note", warning) for warning in placeholder_warnings(endpoint.body))
    answer = open_system(endpoint, {}).ask(question, question.id)
    shown = "\n".join(f"{label:<10} {_shorten(endpoint.redact(text))}" for label, text in _parts(answer))
    yield Diagnosis("ok", f"It answered in {answer.latency_ms:,.0f} ms\n{shown}")
    if not answer.answer.strip():
        yield Diagnosis("note", "The answer is empty; check response.answer")
    if not answer.contexts:
        yield Diagnosis(
            "note", "No contexts came back, and without them no claim is supported; check response.contexts"
        )
    elif bare := sum(context.text is None for context in answer.contexts):
        yield Diagnosis("note", f"{bare} of {len(answer.contexts)} contexts have no text, so they cannot be checked")
    if answer.citations is None:
        yield Diagnosis("ok", "No list of citations came back, so they are read from the answer's text")
    if warning := preview_warning([answer]):
        yield Diagnosis("note", warning)


def _parts(answer: Answer) -> Iterator[tuple[str, str]]:
    yield "question", answer.question or ""
    yield "answer", answer.answer
    for context in answer.contexts[:_MOST_SHOWN]:
        facts = ", ".join(filter(None, (context.document, f"{len(context.text or ''):,} characters")))
        yield "context", f"[{context.id}] ({facts}) {context.text or ''}"
    if (more := len(answer.contexts) - _MOST_SHOWN) > 0:
        yield "", f"and {more} more"
    for citation in (answer.citations or [])[:_MOST_SHOWN]:
        yield "citation", f"[{citation.context or 'any'}] {citation.quote or ''}"


def _shorten(text: str) -> str:
    """Shorten a text and keep both ends, since the end shows whether a context was cut."""
    line = " ".join(text.split())
    return line if len(line) <= 100 else f"{line[:65]} [...] {line[-28:]}"


def count_faults(job: Path | None, question: str | None) -> int:
    """Print what is found of each endpoint and service, and return the number of faults."""
    settings = load_settings(job)
    endpoints = _of_job(load_job(job), settings, question) if job else _of_file(settings, question)
    services = [("database", _database(settings)), ("broker", _broker(settings))]
    services += [("Langfuse", _langfuse(settings.langfuse))]
    services += [("OTLP", _otlp(settings))] if settings.otlp_endpoint else []
    return sum(_report(*section) for section in [*endpoints, *services])


def _report(title: str, findings: Iterator[Diagnosis]) -> int:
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


def _of_file(settings: Settings, question: str | None) -> _Sections:
    kinds = endpoint_kinds(settings.endpoints)
    if not kinds:
        note = Diagnosis("note", f"None is named in {settings.endpoints}; to try a job's, give its file")
        yield "endpoints", iter([note])
    for name, kind in kinds.items():
        yield name, _system(name, settings, question, None) if kind is RagEndpoint else _model(name, settings)


def _of_job(spec: JobSpec, settings: Settings, question: str | None) -> _Sections:
    if spec.model:
        lengths = [spec.context_length or 0, *(spec.ruler.lengths or () if spec.ruler else ())]
        yield "model", _model(spec.model, settings, max(lengths) if spec.asks_model else None)
    if isinstance(spec.judge, str | ModelEndpoint):
        yield "judge", _model(spec.judge, settings, is_judge=spec.rag is not None)
    if spec.rag and spec.rag.audit and spec.rag.audit.judge:
        yield "rag.audit.judge", _model(spec.rag.audit.judge, settings, is_judge=True)
    if spec.rag and spec.rag.endpoint:
        yield "rag.endpoint", _system(spec.rag.endpoint, settings, question, spec.rag)


def _judge_test(endpoint: ModelEndpoint) -> Diagnosis:
    """Put the judge's real prompts and schemas to it, on the test's own spare answers."""
    try:
        test = examine(judges.make_judge(judges.Setup(llm=judges.Llm(open_model(endpoint)))), [])
    except Unscorable as error:
        return Diagnosis("fault", str(error))
    if test.passed:
        return Diagnosis("ok", f"It passes the judge's test: {test.summary}")
    return Diagnosis("fault", f"It fails the judge's test: {test.summary}. Use a stronger judge")


def _database(settings: Settings) -> Iterator[Diagnosis]:
    """Try the database, but never through `open_database`, which would make or migrate the tables."""
    if not settings.database_url:
        home = settings.home.absolute()
        nearest = next(folder for folder in (home, *home.parents) if os.access(folder, os.F_OK))
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            yield Diagnosis("ok", f"SQLite, in {home}")
        else:
            yield Diagnosis("fault", f"LEADLINE_HOME: {nearest} is not a folder that can be written to")
        return

    url = database.database_url(settings)
    place, engine = url.set(query={}).render_as_string(), database.Database(url).engine
    try:
        with engine.connect() as connection:
            behind = schema.is_behind(connection)
        state = "are made or updated at the next start" if behind else "are current"
        yield Diagnosis("ok", f"{place}; its tables {state}")
    except DatabaseError as error:
        yield Diagnosis("fault", f"LEADLINE_DATABASE_URL: cannot use {place}: {database.first_line(error)}")
    finally:
        engine.dispose()


def _broker(settings: Settings) -> Iterator[Diagnosis]:
    if not settings.broker_url:
        yield Diagnosis("ok", "None is set, so jobs run on threads in one process")
        return

    import_service_part("workers.celery_driver").check_broker(settings.broker_url)
    yield Diagnosis("ok", "Redis answers, so jobs go to `leadline worker` processes")


def _langfuse(settings: LangfuseSettings) -> Iterator[Diagnosis]:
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


def _otlp(settings: Settings) -> Iterator[Diagnosis]:
    from leadline.tracing.sinks import otlp

    with http_client(None, timeout=_SECONDS) as http:
        otlp.send(http, settings, [])
    yield Diagnosis("ok", "It took an empty batch of spans")

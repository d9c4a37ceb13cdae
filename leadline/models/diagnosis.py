"""What `leadline doctor` says of an endpoint: what was found, and what Leadline will do about it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from leadline.config.endpoints import ModelEndpoint, RagEndpoint
from leadline.config.placeholders import placeholder_warnings, placeholders
from leadline.core.shapes import show_length
from leadline.models import open_model
from leadline.models.base import SERVER, ModelInfo
from leadline.models.function_system import open_system
from leadline.models.rag_system import preview_warning
from rag_eval.records import Answer, Question

_MOST_SHOWN = 3


class Diagnosis(NamedTuple):
    level: Literal["ok", "note", "fault"]
    text: str


def diagnose_model(endpoint: ModelEndpoint, *, counted: bool = False, length: int | None = None) -> Iterator[Diagnosis]:
    """Probe a model. `counted` says that the job needs its window; `length` is the longest that it asks for."""
    info = open_model(endpoint).describe()
    server = " ".join(filter(None, (info.server, info.version)))
    if endpoint.local:
        yield Diagnosis("ok", f"{info.name}, {server}; the weights are loaded by the first request")
    else:
        yield Diagnosis("ok", f"{info.name} on {server}; up to {endpoint.concurrency} requests at a time")
    yield from _lengths(info, counted, length)
    if info.thinking_tokens:
        room = show_length(info.thinking_tokens)
        yield Diagnosis("ok", f"Reasoning gets {room} tokens and is never scored; RULER sends no answer prefix")
    elif info.can_prefill:
        yield Diagnosis("ok", "It continues a begun answer, so RULER's prefix is sent as the leaderboard sends it")
    else:
        yield Diagnosis("note", "It cannot continue a begun answer, so RULER's prefix goes in the user's message")
    if info.loose_schema:
        yield Diagnosis("ok", "It enforces a JSON schema without list lengths, so as a judge its verdicts are counted")
    elif info.can_schema:
        yield Diagnosis("ok", "It enforces a JSON schema, so as a judge it is held to one")
    else:
        yield Diagnosis("note", "It does not enforce a JSON schema, so as a judge its replies are parsed and checked")
    yield from (Diagnosis("note", note) for note in info.notes)


def _lengths(info: ModelInfo, counted: bool, length: int | None) -> Iterator[Diagnosis]:
    if info.window is None:
        if counted:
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


def diagnose_system(endpoint: RagEndpoint, question: Question) -> Iterator[Diagnosis]:
    """Put one question to the system, and show the reply as Leadline reads it."""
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

"""A live RAG system, asked over HTTP."""

import json
import re
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import httpx
import jsonpath

from leadline.config.endpoints import RagEndpoint
from leadline.config.placeholders import fill
from leadline.errors import InputError
from leadline.models.base import ModelError
from leadline.models.connection import Connection
from leadline.models.rag_reply import CLOSING_EVENT, CutStreamError, Document, ReplyError, decode, ending, read_row
from leadline.net.guard import Guard
from rag_eval.errors import DataError
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.mapping import COSTLY_PATH
from rag_eval.records import Answer, Question

_ELLIPSIS = re.compile(r"(\.\.\.|…|\[truncated)[\])]?\s*$")
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’)\]]*\s*$")
_ENOUGH_REPLIES = 5
_USUAL_SHARE = 0.2
"""A sign on this share of replies is the system's habit, however many of the others are cut."""


class StreamEndings:
    """Learns how a system ends its streams, so that one which stops between two events is not taken for whole.

    It holds what one job has seen, and is safe to share between threads.
    """

    def __init__(self, questions: Sequence[Question] = ()) -> None:
        """A few of the `questions` are put out of turn, if the first replies have no closing event."""
        self._spares = list(questions[:: max(len(questions) // _ENOUGH_REPLIES, 1)])[::-1][:_ENOUGH_REPLIES]
        self._seen: dict[str, set[str]] = {}
        self._signs: Counter[str] = Counter()
        self._lock = threading.Lock()

    def missing(self, question: Question, signs: set[str], ending_of: Callable[[Question], set[str]]) -> str | None:
        """Note a reply's signs of an end, and return a usual one that it lacks."""
        with self._lock:
            self._note(question, signs)
            while self._spares and len(self._seen) < _ENOUGH_REPLIES and CLOSING_EVENT not in self._signs:
                if (other := self._spares.pop(0)).id not in self._seen:
                    self._ask(other, ending_of)
            usual = {sign for sign, count in self._signs.items() if count >= _USUAL_SHARE * len(self._seen)}
        return None if CLOSING_EVENT in signs else min(usual - signs, default=None)

    def _ask(self, question: Question, ending_of: Callable[[Question], set[str]]) -> None:
        try:
            self._note(question, ending_of(question))
        except ModelError as error:
            if error.kind == "stopped":
                raise

    def _note(self, question: Question, signs: set[str]) -> None:
        # Each question counts once, or the retries of a cut one would outvote the rest.
        known = self._seen.setdefault(question.id, set())
        self._signs.update(signs - known)
        known |= signs


class RagSystem:
    """Safe to share between threads."""

    def __init__(
        self,
        endpoint: RagEndpoint,
        *,
        guard: Guard | None = None,
        stop: threading.Event | None = None,
        endings: StreamEndings | None = None,
    ):
        """A job gives the `endings` that it has seen, and waits out a rate limit itself."""
        if guard and any(map(COSTLY_PATH.search, endpoint.response.values())):
            raise InputError(
                "response: an API caller's JSONPath may not hold a regular expression, a second `$` or a second `..`, "
                "which could run for hours; simplify it, or use an entry of endpoints.yaml"
            )
        self._endpoint, self._endings = endpoint, endings or StreamEndings()
        self._connection = Connection(endpoint, guard, stop, in_job=endings is not None)

    def ask(self, question: Question, answer_id: str) -> Answer:
        """Put a question. The latency is that of the try that succeeded, up to the reply's last byte."""
        trace_id = secrets.token_hex(16)
        response, seconds = self._send(question, answer_id, trace_id)
        with self._reading(response):
            document = decode(response)
            if document.streamed and self._endpoint.response:
                self._check_end(document, question)
            row = self._connection.without_secrets(read_row(document, self._endpoint))
            answer = parse_answer(row | {"id": answer_id, "question": question.question}, answer_id)
        return answer.model_copy(
            update={"latency_ms": round(seconds * 1000, 3), "trace_id": answer.trace_id or trace_id}
        )

    def _check_end(self, document: Document, question: Question) -> None:
        def ending_of(other: Question) -> set[str]:
            response, _ = self._send(other, other.id, secrets.token_hex(16))
            with self._reading(response):
                reply = decode(response)
                return ending(reply, self._endpoint) if reply.streamed else set()

        if not (document.data or document.done):
            raise CutStreamError("the stream stopped before its first event")
        if missing := self._endings.missing(question, ending(document, self._endpoint), ending_of):
            raise CutStreamError(f"the stream stopped without {missing}, which this system usually sends")

    @contextmanager
    def _reading(self, response: httpx.Response) -> Iterator[None]:
        try:
            yield
        except CutStreamError as error:
            raise ModelError("unavailable", f"{error}; look for a timeout in the system or its proxy") from None
        except (ReplyError, DataError, jsonpath.JSONPathError, RecursionError) as error:
            raise self._connection.bad_reply(response, str(error)) from None

    def _send(self, question: Question, answer_id: str, trace_id: str) -> tuple[httpx.Response, float]:
        url, body = self._connection.url, fill(self._endpoint.body, question.model_copy(update={"id": answer_id}))
        if self._endpoint.method == "GET":
            query = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in body.items()}
            try:
                url, body = url.copy_merge_params(query), None
            except httpx.InvalidURL:
                raise ModelError("too_long", "the question does not fit in a URL; use method POST") from None
        return self._connection.send(url, body, traceparent=f"00-{trace_id}-{secrets.token_hex(8)}-01")


def preview_warning(answers: Iterable[Answer]) -> str | None:
    """Return a warning if the contexts look like shortened previews of what the model really read."""
    texts = list(dict.fromkeys(context.text for answer in answers for context in answer.contexts if context.text))
    if not texts:
        return None
    dotted = sum(bool(_ELLIPSIS.search(text[-20:])) for text in texts)
    open_ended = Counter(len(text) for text in texts if not _SENTENCE_END.search(text[-20:]))
    longest = max(map(len, texts))
    if dotted * 2 >= len(texts):
        sign = f"{dotted} of {len(texts)} end in an ellipsis"
    elif longest <= 500 and open_ended[longest] >= max(len(texts) / 2, 1 if longest % 50 == 0 else 3):
        sign = f"{open_ended[longest]} of {len(texts)} stop mid-sentence at exactly {longest} characters"
    else:
        return None
    return (
        f"The contexts look like cut previews: {sign}. Quotes and claims that rest on the missing text would count "
        "as misses; map response.contexts to the full text that the model read."
    )

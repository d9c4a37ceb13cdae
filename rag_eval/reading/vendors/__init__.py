"""Vendors' raw replies, turned into Leadline's answer, contexts and citations.

A format is a function that is offered each object in a reply, and returns True if it has read it.

Where a vendor gives both words and offsets, the offsets only choose among repeats.
"""

import json
from collections.abc import Mapping
from typing import Any

from rag_eval.reading.fields import NAMES, get
from rag_eval.reading.messages import as_one_turn
from rag_eval.reading.vendors import apis, frameworks
from rag_eval.reading.vendors.reply import VendorReply

_FORMATS = (
    apis.read_anthropic,
    apis.read_bedrock,
    apis.read_cohere,
    apis.read_gemini,
    frameworks.read_haystack,
    frameworks.read_langchain,
    frameworks.read_llamaindex,
    apis.read_mistral,
    apis.read_openai,
    apis.read_messages,
)
# Beside a `response`, an `answer` is the reference.
_ANSWER_KEYS = ("response", "answer", "output")
_BESIDE_ANSWER = ("citations", "annotations", "groundingMetadata", "grounding_metadata")
_OTHER_SIGNS = frozenset([*_BESIDE_ANSWER[1:], "context", "sources", "source_documents", "source_nodes"])


def from_vendor(row: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return `answer`, with `contexts`, `citations`, `steps` and `usage` where the reply has them.

    None if the row holds no vendor's reply.
    """
    raw = _decoded(next((row[key] for key in _ANSWER_KEYS if row.get(key) is not None), None))
    if isinstance(raw, str) and _OTHER_SIGNS.isdisjoint(row) and _is_plain(row.get("citations")):
        return None
    reply = VendorReply({**raw, **row} if isinstance(raw, Mapping) else row, _FORMATS)
    if isinstance(raw, str):
        chain = {**row, "answer": raw, "response": raw}
        is_read = (
            frameworks.read_langchain(chain, reply)
            or frameworks.read_llamaindex(chain, reply)
            or _read_beside(raw, row, reply)
        )
    else:
        is_read = reply.read(row) or reply.read(raw)
    if not (is_read and reply.has_text):
        return None
    whole = raw if isinstance(raw, Mapping) else row
    # OpenAI's Responses list the searches that it ran itself.
    steps = as_one_turn(listed).steps if isinstance(listed := whole.get("output"), list) else None
    beside = {"steps": steps, "usage": next(filter(None, (get(raw, name) for name in NAMES["usage"])), None)}
    return reply.as_row() | {name: value for name, value in beside.items() if value}


def _is_plain(citations: Any) -> bool:
    return not citations or (
        isinstance(citations, list) and all(not isinstance(c, Mapping) or "context" in c for c in citations)
    )


def _decoded(value: Any) -> Any:
    """Decode a vendor's reply that a table holds as JSON text. An answer that merely is JSON is left as it is."""
    signs = ('"role"', '"citations"', '"annotations"', '"source_nodes"', '"page_content"')
    if isinstance(value, str) and value.startswith(("{", "[{")) and any(sign in value for sign in signs):
        try:
            decoded = json.loads(value)
        except (ValueError, RecursionError):
            return value
        trial = VendorReply({}, _FORMATS)
        return decoded if trial.read(decoded) and trial.has_text else value
    return value


def _read_beside(answer: str, row: Mapping[str, Any], reply: VendorReply) -> bool:
    reply.say(answer)
    apis.read_cohere_documents(row, reply)
    return sum(reply.read_citations(row.get(key)) for key in _BESIDE_ANSWER) > 0

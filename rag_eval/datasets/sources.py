"""Reads an answer's contexts and citations."""

import re
from typing import Any

from rag_eval.citations.sources import LABEL
from rag_eval.datasets import fields as f
from rag_eval.errors import DataError
from rag_eval.records import Citation, Context

_TEXT = ("text", "page_content", "content", "chunk", "chunk_text", "passage", "snippet", "excerpt", "body", "context")
_POINTER = ("context", "context_id", "chunk_id", "source_id", "id", *f.DOCUMENT)
_QUOTE = ("quote", "cited_text", "text", "snippet", "excerpt")
# A quote under a name that is passed over would leave a pointer, which resolves whatever the words are.
_OTHER_QUOTE = re.compile(r"(?:\w+_)?quot(?:e|ation)|quoted?_text|(?:source|supporting|evidence)_text|evidence|passage")
_NUMBERED_PASSAGE = re.compile(rf"^ *(?:\[(?:{LABEL} ?)?(\d{{1,4}})\]:?|{LABEL} ?(\d{{1,4}}):)", re.I | re.M)
# A list of sources names them without their text, and a name must not be judged as if it were the passage.
_ADDRESS = re.compile(r"(?:https?|s3|gs|file)://\S+|\S{1,300}\.(?:md|txt|pdf|html?|docx?)")
_MARKERS = re.compile(r"(?:\[?\d{1,6}\]?(?:[,;\s]+|(?<=\])|$))+")


def read_contexts(value: Any) -> list[Context]:
    value = f.as_structure(value, "contexts")
    if isinstance(value, dict) and not {*_TEXT, *f.DOCUMENT, "id", "node"} & set(map(f.plain_name, value)):
        value = [{"id": key, **(item if isinstance(item, dict) else {"text": item})} for key, item in value.items()]
    items = f.as_list(value, "contexts")
    if len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    if len(items) == 1 and isinstance(items[0], str):
        items = _numbered_passages(items[0]) or items
    return [_context(item, number) for number, item in enumerate(items, 1)]


def _numbered_passages(text: str) -> list[str]:
    """The passages of a context that was logged as the prompt showed it: `[1] ...`, then `[2] ...` on a later line."""
    labels: list[re.Match[str]] = []
    for label in _NUMBERED_PASSAGE.finditer(text):
        if int(label[1] or label[2]) == len(labels) + 1:
            labels.append(label)
    if len(labels) < 2 or text[: labels[0].start()].strip():
        return []
    ends = [*(label.start() for label in labels[1:]), len(text)]
    return [text[label.end() : end].strip() for label, end in zip(labels, ends, strict=True)]


def _context(item: Any, number: int) -> Context:
    field = f"context {number}"
    if isinstance(item, str) and _ADDRESS.fullmatch(item):
        return Context(id=str(number), document=item)
    if not isinstance(item, dict):
        return Context(id=str(number), text=f.as_text(item, field))
    fields = f.by_plain_name(item["node"] if isinstance(item.get("node"), dict) else item)
    start = f.as_integer(f.pick(fields, f.START), f"{field}: start")
    text = next((fields[name] for name in _TEXT if fields.get(name) is not None), None)
    name = f.as_name(f.pick(fields, ("id", "context_id", "chunk_id")), f"{field}: id")
    document, title = f.pick(fields, f.DOCUMENT), f.as_name(fields.get("title"), f"{field}: title")
    if text is None:
        f.refuse_misspelling(fields, ("text", "content"))
        if not (name or document or title):
            raise DataError(f"{field}: no 'text' among {f.show(list(item))}; name the passage so")
    return Context(
        id=name or str(number),
        text=f.as_text(text, f"{field}: text"),
        document=None if isinstance(document, dict | list) else f.as_name(document, field),
        # Splitters write -1 for a start that they lost.
        start=start if start is not None and start >= 0 else None,
        title=title,
        cited_only=fields.get("cited_only") is True,
    )


def read_citations(value: Any, contexts: list[Context]) -> list[Citation]:
    if isinstance(value, str) and _MARKERS.fullmatch(value.strip()):
        value = re.findall(r"\d+", value)
    return [_citation(item, number, contexts) for number, item in enumerate(f.as_list(value, "citations"), 1)]


def _citation(item: Any, number: int, contexts: list[Context]) -> Citation:
    field = f"citation {number}"
    if not isinstance(item, dict):
        text = f.as_name(item, field) or ""
        names = {name for context in contexts for name in (context.id, context.document, context.title)}
        is_name = text in names or re.fullmatch(r"[!-~]*|\w+ \d+|.*\.\w{2,4}", text)
        item = {"context": re.sub(r"^\[(.+)\]$", r"\1", text)} if is_name else {"quote": text}
    fields = f.by_plain_name(item)
    pointer = f.as_name(f.pick(fields, _POINTER), f"{field}: context")
    quote = f.as_text(f.pick(fields, _QUOTE), f"{field}: quote") or _other_quote(fields)
    if quote is None:
        f.refuse_misspelling(fields, ["quote"])
        if pointer is None:
            raise DataError(f"{field}: it has neither a 'context' nor a 'quote'; give one or both")
    offsets = ("answer_start", "answer_end", "source_start")
    places = {name: f.as_integer(fields[name], f"{field}: {name}") for name in offsets if name in fields}
    return Citation(context=pointer, quote=quote, **places)


def _other_quote(fields: dict[str, Any]) -> str | None:
    """A number under such a name, as in `passage: 2`, quotes nothing."""
    named = (value for name, value in fields.items() if _OTHER_QUOTE.fullmatch(name) and isinstance(value, str))
    return next((value for value in named if value.strip() and not value.isdecimal()), None)

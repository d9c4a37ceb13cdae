"""Reads an answer's contexts and citations, however a product or a framework packed them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from rag_eval.citations.names import FILE, FILE_ENDING, split_locator
from rag_eval.citations.sources import LABEL
from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.fields import get, joined_text, number_of, text_of
from rag_eval.records import Citation, Context

_POINTER = ("context", "context_id", "chunk_id", "source_id", "id", *f.DOCUMENT)
_NAMED_BY = (*f.DOCUMENT, "name")
_QUOTE = ("quote", "cited_text", "text", "snippet", "excerpt")
# A quote under a name that is passed over would leave a pointer, which resolves whatever the words are.
_OTHER_QUOTE = re.compile(r"(?:\w+_)?quot(?:e|ation)|quoted?_text|(?:source|supporting|evidence)_text|evidence|passage")
_NUMBERED_PASSAGE = re.compile(rf"^ *(?:\[(?:{LABEL} ?)?(\d{{1,4}})\]:?|{LABEL} ?(\d{{1,4}}):)", re.I | re.M)
# A list of sources names them without their text, and a name must not be judged as if it were the passage.
_ADDRESS = re.compile(r"(?:https?|s3|gs|file)://\S+")
_KEY = re.compile(r"(?=.*[A-Za-z].*[\d_]|[\da-f-]{16,})[A-Za-z\d_#:/.-]{2,120}")
_NAME = rf"(?:[^\s:\[\]]++ ){{0,7}}?[^\s:\[\]]{{1,200}}?{FILE_ENDING.pattern}(?:#[\w=-]{{1,30}})?"
# How prompts head a passage: `guide.pdf#page=2: ...`, `[kb-7]: ...`, or a line `Source: guide.pdf`.
_HEADING = re.compile(
    rf"^(?:(?P<file>{_NAME}):|\[(?P<bracketed>{_NAME})\]:?|\[(?P<id>[\w.#=-]{{1,80}})\]:"
    r"|(?:Source|Document|File): ?(?P<line>\{[^\n]*\}|[^\n]{1,200})\n(?:Content:)?"
    r"|\[(?:Source|Document|File): ?(?P<labelled>[^\]\n]{1,200})\]:?)",
    re.MULTILINE | re.IGNORECASE,
)
_PRINTED_DOCUMENT = re.compile(r"page_content=(['\"])(.*)\1 metadata=(\{.*\})", re.DOTALL)
_RANKING = re.compile(r"score|rank|similarity|distance|relevan|reason|(?:^|_)(?:id|idx|index)$")
_PASSAGE_WORD = re.compile(r"text|content|passage|snippet|chunk|preview|excerpt|paragraph|quote")
_LABEL_WORD = re.compile(r"title|name|section|heading|header|author|citation|source|label")
_LINK = re.compile(r"\[([^\[\]\n]{1,300})\]\((https?://[^\s()]+)\)")
_MARKERS = re.compile(r"(?:\[?\d{1,6}\]?(?:[,;\s]+|(?<=\])|$))+")
_BAR = re.compile(r"(?<! )\||\|(?! )")
_BAR_BESIDE_A_TABLE = re.compile(r"(?<![ \n|:-])\|(?![ \n|:-])")
_LISTED = ("documents", "results", "chunks", "contexts", "passages", "sources", "hits", "matches", "nodes", "data")
_TEXT = ("text", "page_content", "snippet", "content", "chunk", "chunk_text", "excerpt", "passage", "body")
_NAMES = (
    "document",
    "source",
    "filename",
    "file_name",
    "file_path",
    "file",
    "path",
    "doc_id",
    "document_id",
    "document_name",
    "url",
    "uri",
)
_NOT_TEXT = ("id", "title", "type", *_NAMES)


def read_contexts(value: Any) -> list[Context]:
    return [_context(item, number) for number, item in enumerate(context_items(value), 1)]


def context_items(value: Any) -> list[Any]:
    """Return one item for each passage, however they were packed."""
    value = f.as_structure(value, "contexts")
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        by_id = value[0].values()
        value = value[0] if by_id and all(isinstance(each, dict) and "id" in each for each in by_id) else value
    if isinstance(value, dict) and not {*f.PASSAGE, *f.DOCUMENT, "id", "node"} & set(map(f.plain_name, value)):
        value = [{"id": key, **(item if isinstance(item, dict) else {"text": item})} for key, item in value.items()]
    items: list[Any] = open_webui(value) if is_grouped(value) else f.as_list(value, "contexts")
    if len(items) == 1 and isinstance(items[0], list) and not _is_scored(items[0]):
        items = items[0]
    items = [item[0] if _is_scored(item) else item for item in items]
    if len(items) == 1 and isinstance(items[0], str):
        return _numbered_passages(items[0]) or _headed_passages(items[0]) or _unpacked(items)
    if items and all(isinstance(item, str) and _HEADING.match(item) for item in items):
        return [_headed(heading, item[heading.end() :]) for item in items if (heading := _HEADING.match(item))]
    return _unpacked(items)


def _is_scored(item: Any) -> bool:
    """Tell a passage with its score, as a similarity search returns it."""
    return isinstance(item, list) and len(item) == 2 and isinstance(item[1], float)


def _unpacked(items: list[Any]) -> list[Any]:
    """Read a list of a store's keys as ids, and strings that are labelled `[7]` or printed documents as objects."""
    if all(type(item) is int or (isinstance(item, str) and _is_key(item)) for item in items):
        return [{"id": item} for item in items]
    if all(isinstance(item, str) for item in items):
        labels = [int(label[1] or label[2]) for item in items if (label := _NUMBERED_PASSAGE.match(item))]
        if len(set(labels)) == len(items) > 1:
            return [{"id": label, "text": item} for label, item in zip(labels, items, strict=True)]
    printed = (_PRINTED_DOCUMENT.fullmatch(item) if isinstance(item, str) else None for item in items)
    return [{"text": m[2], "metadata": m[3]} if m else item for m, item in zip(printed, items, strict=True)]


def _is_key(text: str) -> bool:
    return len(text) <= 120 and _KEY.fullmatch(text) is not None and not _is_address(text)


def _is_address(text: str) -> bool:
    if len(text) > 300:
        return _ADDRESS.fullmatch(text) is not None
    name = split_locator(text)[0]
    is_file = FILE.fullmatch(name) and name.count(" ") < 8 and len(text) - len(name) < 16
    return bool(is_file or _ADDRESS.fullmatch(text))


def _headed_passages(text: str) -> list[dict[str, Any]]:
    """Split a context that was logged as the prompt showed it, each passage under the name of its source."""
    first = _HEADING.match(text := text.lstrip())
    if not first:
        return []
    headings = [heading for heading in _HEADING.finditer(text) if heading.lastgroup == first.lastgroup]
    # Where blank lines part the passages, a file's name at the start of some other line is part of one.
    parted = [heading for heading in headings if text.endswith("\n\n", 0, heading.start())]
    headings = [first, *parted] if parted else headings
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    return [_headed(heading, text[heading.end() : end]) for heading, end in zip(headings, ends, strict=True)]


def _headed(heading: re.Match[str], text: str) -> dict[str, Any]:
    name = heading[heading.lastgroup or 0].strip()
    key = "id" if heading["id"] else "metadata" if name.startswith("{") else "document"
    # `[Source: WHO]` may be cited by name, but it may also be part of what the passage says.
    is_name = key != "document" or _is_address(name)
    return {key: name, "text": text.strip() if is_name else (heading[0] + text).strip() if text.strip() else heading[0]}


def _numbered_passages(text: str) -> list[str]:
    """Split a context that was logged as the prompt showed it: `[1] ...`, then `[2] ...` on a later line."""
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
    if isinstance(item, str) and _is_address(item):
        return Context(id=str(number), document=item)
    if isinstance(item, str) and (link := _LINK.fullmatch(item)):
        return Context(id=str(number), document=link[2], title=link[1])
    if not isinstance(item, dict):
        return Context(id=str(number), text=f.as_text(item, field))
    fields = f.by_plain_name(next((item[key] for key in ("node", "kwargs") if isinstance(item.get(key), dict)), item))
    start = f.as_integer(f.pick(fields, f.START), f"{field}: start")
    text = next((fields[name] for name in f.PASSAGE if fields.get(name) is not None), None)
    if isinstance(nested := text or fields.get("text_resource"), dict | list):
        text = joined_text(nested)
    name = f.as_name(f.pick(fields, ("id", "context_id", "chunk_id")), f"{field}: id")
    if text is None and isinstance(passage := fields.get("document"), str) and passage.count(" ") >= 8:
        text = fields.pop("document")  # as Chroma names it
    document = f.pick(fields, _NAMED_BY) or _location(fields)
    title = f.as_name(fields.get("title"), f"{field}: title")
    if text is None:
        f.refuse_misspelling(fields, ("text", "content"))
        text = _unnamed_text(fields)
        is_ranked = not any(isinstance(value, str) for value in item.values()) and any(map(_RANKING.search, fields))
        if not (text or name or document or title or is_ranked):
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


def _unnamed_text(fields: dict[str, Any]) -> str | None:
    """Return a passage under a less usual name, or all of a record such as a product, which the model saw whole."""
    said = {
        name: value
        for name, value in fields.items()
        if isinstance(value, str | int | float) and not _RANKING.search(name) and name not in ("metadata", "class")
    }
    prose = [
        name
        for name, value in said.items()
        if isinstance(value, str) and len(value) > 40 and name not in (*_NAMED_BY, "title") and not _is_address(value)
        if value.count(" ") > 4 or not value.isascii()
    ]
    passages = [name for name in prose if _PASSAGE_WORD.search(name)]
    if passages or all(map(_LABEL_WORD.search, prose)):
        return max((str(said[name]) for name in passages), key=len, default=None)
    return "\n".join(f"{name}: {value}" for name, value in said.items())


def _location(fields: dict[str, Any]) -> str | None:
    """Return the address that Bedrock nests under the kind of its store."""
    return next(
        (found for place in f.nested(fields, "location").values() if (found := text_of(place, "uri", "url"))), None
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
    """Return a quote under a less usual name. A number there, as in `passage: 2`, quotes nothing."""
    named = (value for name, value in fields.items() if _OTHER_QUOTE.fullmatch(name) and isinstance(value, str))
    return next((value for value in named if value.strip() and not value.isdecimal()), None)


def on_your_data(citations: Any) -> list[dict[str, Any]]:
    """Keep only the order: `[doc2]` is the second, and `chunk_id` counts chunks inside each file."""
    return [
        {"text": each.get("content"), "document": each.get("filepath") or each.get("url"), "title": each.get("title")}
        for each in f.objects(citations)
    ]


def open_webui(sources: Any) -> list[dict[str, Any]]:
    """Open a group for each collection into its chunks. A marker counts distinct files, so their chunks share an id."""
    numbers: dict[str, int] = {}
    contexts = []
    for group in f.objects(sources):
        source = group["source"] if isinstance(group.get("source"), dict) else {}
        details = f.objects(group.get("metadata"))
        for at, text in enumerate(f.as_list(group.get("document"), "sources")):
            own = details[at] if at < len(details) else {}
            number = numbers.setdefault(str(own.get("source") or source.get("id")), len(numbers) + 1)
            name = own.get("name") or own.get("source") or source.get("name")
            contexts.append({"id": number, "text": text, "document": name, "start": own.get("start_index")})
    return contexts


def is_grouped(sources: Any) -> bool:
    return isinstance(sources, list) and any(isinstance(each.get("document"), list) for each in f.objects(sources))


def graphrag(tables: Any) -> list[dict[str, Any]]:
    """Make a context of each row of each table, with an id such as `reports:7`."""
    contexts = []
    for table, rows in tables.items() if isinstance(tables, dict) else ():
        if isinstance(rows, dict) and isinstance(rows.get("id"), dict):  # a DataFrame, by column
            rows = [
                {name: cells.get(at) for name, cells in rows.items() if isinstance(cells, dict)} for at in rows["id"]
            ]
        for row in f.objects(rows):
            words = (value for name, value in row.items() if name != "id" and isinstance(value, str))
            if row.get("in_context", True):
                text = "\n".join(value for value in words if not value.replace(".", "").isdigit())
                contexts.append({"id": f"{table.lower()}:{row.get('id', row.get('source_id'))}", "text": text})
    return contexts


def ragflow(chunks: Any) -> list[dict[str, Any]]:
    """Keep the numbers that an agent's chunks are filed under, since its markers use them."""
    if isinstance(chunks, dict) and all(map(str.isdecimal, chunks)):
        return [chunk | {"id": key} for key, chunk in chunks.items() if isinstance(chunk, dict)]
    return f.objects(chunks)


def between_bars(cell: Any) -> Any:
    """Split a list that DeepEval has joined with `|`, but not a Markdown table."""
    if not isinstance(cell, str):
        return cell
    bar = _BAR_BESIDE_A_TABLE if re.search(r"\| ?:?---|^\| ", cell, re.MULTILINE) else _BAR
    return [part for part in bar.split(cell) if part.strip()]


def mlflow_spans(spans: Any) -> list[Any] | None:
    retrievers = [
        f.try_structure(span.get("outputs") or attributes.get("mlflow.spanOutputs"))
        for span in f.objects(spans)
        if isinstance(attributes := span.get("attributes") or {}, dict)
        and str(span.get("span_type") or attributes.get("mlflow.spanType")).strip('"') == "RETRIEVER"
    ]
    return [each for found in retrievers if isinstance(found, list) for each in found] if retrievers else None


def in_message(message: dict[str, Any]) -> Any:
    """Return what an assistant's message records as retrieved, if anything."""
    context, reference = message.get("context"), message.get("reference")
    if isinstance(context, dict) and "citations" in context:
        return on_your_data(context["citations"])
    if isinstance(reference, dict | list):
        return ragflow(reference.get("chunks") if isinstance(reference, dict) else reference)
    return f.pick({f.plain_name(key): value for key, value in message.items()}, (*f.CONTEXTS, "sources", "context"))


def in_tool_result(result: Any) -> Any:
    """Return the passages in a tool's result: its list of them, or else the whole result as one."""
    value = f.try_structure(result)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and value[0].get("type") == "text":
        value = f.try_structure(value[0].get("text"))
    if isinstance(value, dict):
        if "citations" in value:
            return on_your_data(value["citations"])
        lists = [items for items in value.values() if isinstance(items, list)]
        listed = next((value[key] for key in _LISTED if isinstance(value.get(key), list)), None)
        is_passage = f.pick(f.by_plain_name(value), f.PASSAGE) is not None
        value = listed if listed is not None else lists[0] if len(lists) == 1 and not is_passage else [value]
    if not isinstance(value, list):
        return "" if value is None else str(value)
    # A record such as an order has no one field for its text: the model read all of it.
    return [
        item if isinstance(item, str) or _is_passage(item) else json.dumps(item, ensure_ascii=False, default=str)
        for item in value
    ]


def _is_passage(item: Any) -> bool:
    return isinstance(item, dict) and f.pick(f.by_plain_name(item), (*f.PASSAGE, "node", "kwargs")) is not None


def as_context(document: Any) -> dict[str, Any]:
    """Make a context of only the fields that are known."""
    if not isinstance(document, Mapping):
        return {"text": document} if isinstance(document, str) else {}
    # LangChain and Haystack serialise an object's fields under a key of their own.
    fields = next(
        (inner for key in ("kwargs", "init_parameters") if isinstance(inner := get(document, key), Mapping)), document
    )
    metadata = get(fields, "metadata") or get(fields, "meta")
    key = next(
        (
            fields[name]
            for name in ("id", "id_", "file_id", "context_id", "chunk_id")
            if isinstance(fields.get(name), str | int)
        ),
        None,
    )
    starts = (number_of(fields, "start"), number_of(fields, "start_char_idx"), number_of(metadata, "start_index"))
    context = {
        "id": None if key is None else str(key),
        "text": _text(fields),
        "document": text_of(fields, *_NAMES) or text_of(metadata, *_NAMES),
        "title": text_of(fields, "title") or text_of(get(fields, "data"), "title") or text_of(metadata, "title"),
        "start": next((start for start in starts if start is not None and start >= 0), None),
    }
    return {name: value for name, value in context.items() if value is not None}


def _text(fields: Mapping[str, Any]) -> str | None:
    source = get(fields, "source")
    return (
        text_of(fields, *_TEXT, "data")
        or joined_text(get(fields, "content"))
        or text_of(get(fields, "data"), *_TEXT)
        or text_of(get(fields, "text_resource"), "text")
        # The data of a PDF or an image is base64, not text.
        or (text_of(source, "data") if get(source, "type") == "text" else joined_text(get(source, "content")))
        or ("" if fields.get("text") == "" else None)
    )


def as_free_form_context(document: Any) -> dict[str, Any]:
    """Make a context of a free-form document.

    A document whose fields are the user's own: with no usual field for the text, it is all of them.
    """
    context = as_context(document)
    if "text" not in context and isinstance(document, Mapping):
        values = [str(value) for name, value in document.items() if name not in _NOT_TEXT and value is not None]
        context |= {"text": "\n".join(values)} if values else {}
    return context

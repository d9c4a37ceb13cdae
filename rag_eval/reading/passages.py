"""Reads an answer's contexts and citations, however a product or a framework packed them."""

import json
import re
from collections.abc import Iterable
from typing import Any

from rag_eval.citations.names import FILE, FILE_ENDING, split_locator
from rag_eval.citations.sources import LABEL
from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.records import Citation, Context, names_of

_POINTER = ("context", "context_id", "chunk_id", "source_id", "id", *f.DOCUMENT)
_NAMES = {field: names.all for field, names in names_of(Context).items()}
_TEXT = (*f.PASSAGE, "text_resource", "data")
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
_GRAPHRAG_TABLES = {"reports", "entities", "relationships", "claims", "sources"}
_WRAPPERS = ("node", "kwargs", "init_parameters", "payload", "data", "properties", "_source")


def read_contexts(value: Any) -> list[Context]:
    return as_contexts(context_fields(value))


def as_contexts(found: list[dict[str, Any]]) -> list[Context]:
    """Give each context that has no id its position, from 1."""
    named = [{"id": str(place)} | fields for place, fields in enumerate(found, 1)]
    for fields in named:
        if "number" in fields and str(fields["number"]) in (fields["id"], "None"):
            del fields["number"]
    return list(map(Context.model_validate, named))


def context_fields(value: Any) -> list[dict[str, Any]]:
    """Return the fields of each passage. One that cannot be read is refused, and never left out."""
    items = context_items(value)
    found = [_required(item, f"context {number}") for number, item in enumerate(items, 1)]
    numbers = {fields.get("number") for fields in found}
    # A `number` or a `rank` that does not count from 1 means something else.
    is_numbered = numbers - {None} == set(range(1, len(numbers - {None}) + 1))
    ids = [fields.get("id") for fields in found]
    # Many stores count their chunks within each file, so that `chunk_id` repeats and names nothing.
    has_counters = len(set(ids)) < len(ids) and not any(isinstance(item, dict) and "id" in item for item in items)
    for fields in found:
        if not is_numbered:
            fields.pop("number", None)
        if has_counters and fields.get("id", "").isdecimal():
            del fields["id"]
    return found


def context_items(value: Any) -> list[Any]:
    """Return one item for each passage, however they were packed."""
    value = f.as_structure(value, "contexts")
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        by_id = value[0].values()
        value = value[0] if by_id and all(isinstance(each, dict) and "id" in each for each in by_id) else value
    if isinstance(value, dict) and {*f.PASSAGE, *f.DOCUMENT, "id", "node"}.isdisjoint(map(f.plain_name, value)):
        value = _in_object(value)
    items: list[Any] = _open_webui(value) if _is_grouped(value) else f.as_list(value, "contexts")
    items = list(map(_unscored, items))
    if len(items) == 1 and isinstance(items[0], list):
        items = list(map(_unscored, items[0]))
    if len(items) == 1 and isinstance(items[0], str):
        return _numbered_passages(items[0]) or _headed_passages(items[0]) or _unpacked(items)
    if items and all(isinstance(item, str) and _HEADING.match(item) for item in items):
        return [_headed(heading, item[heading.end() :]) for item in items if (heading := _HEADING.match(item))]
    return _unpacked(items)


def _in_object(value: dict[str, Any]) -> Any:
    """Return the passages in an object: GraphRAG's tables, a store's reply that lists them, or texts by their ids."""
    if len(value) > ("sources" in value) and _GRAPHRAG_TABLES.issuperset(map(str.lower, value)):
        return graphrag(value)
    if (listed := _listed(value)) is not None:
        return listed
    if "__class__" in value or not all(isinstance(item, str | dict) for item in value.values()):
        return [value]
    return [{"id": key, **(item if isinstance(item, dict) else {"text": item})} for key, item in value.items()]


def _listed(value: dict[str, Any]) -> list[Any] | None:
    """Return the list of results in a search's reply."""
    lists = [value[key] for key in _LISTED if isinstance(value.get(key), list)]
    others = [items for items in value.values() if isinstance(items, list)]
    is_passage = f.pick(f.by_plain_name(value, strict=False), f.PASSAGE) is not None
    return lists[0] if lists else others[0] if len(others) == 1 and not is_passage else None


def _unscored(item: Any) -> Any:
    """Return a passage without the score that a similarity search pairs it with."""
    return item[0] if isinstance(item, list) and len(item) == 2 and isinstance(item[1], float) else item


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


def _numbered_passages(text: str, *, from_a_tool: bool = False) -> list[dict[str, Any]]:
    """Split a context that was logged as the prompt showed it: `[1] ...`, then `[2] ...` on a later line.

    A tool may give one result, go on from the last search's numbers, or open with a line such as "Found 3 results".
    """
    labels: list[tuple[int, re.Match[str]]] = []
    for label in _NUMBERED_PASSAGE.finditer(text):
        number = int(label[1] or label[2])
        if number == (labels[-1][0] + 1 if labels else number if from_a_tool else 1):
            labels.append((number, label))
    opening = text[: labels[0][1].start()].strip() if labels else ""
    is_preamble = from_a_tool and len(opening) < 120 and "\n" not in opening and not opening.endswith(".")
    if len(labels) < (1 if from_a_tool else 2) or (opening and not is_preamble):
        return []
    ends = [*(label.start() for _, label in labels[1:]), len(text)]
    return [
        {"id": number, "text": text[label.end() : end].strip()}
        for (number, label), end in zip(labels, ends, strict=True)
    ]


def _required(item: Any, field: str) -> dict[str, Any]:
    if not isinstance(item, dict):
        return as_context(f.as_text(item, field))
    found = as_context(item)
    if "text" not in found:
        keys = list(map(f.plain_name, item))
        f.refuse_misspelling(keys, ("text", "content"))
        is_ranked = not any(isinstance(value, str) for value in item.values()) and any(map(_RANKING.search, keys))
        if not found and not is_ranked:
            kind = f"a {item['__class__']} cannot be read, as it has " if item.get("__class__") else ""
            raise DataError(f"{field}: {kind}no 'text' among {f.show(list(item))}; name the passage so")
    return found


def as_context(item: Any) -> dict[str, Any]:
    """Return the fields of a context that a retrieved document has, in the shape of any vendor or framework."""
    if isinstance(item, str) and (link := _LINK.fullmatch(item)):
        return {"document": link[2], "title": link[1]}
    if not isinstance(item, dict):
        return {"document" if _is_address(item) else "text": item} if isinstance(item, str) else {}
    for wrapper in _WRAPPERS:
        if isinstance(inner := item.get(wrapper), dict):
            item = {key: value for key, value in item.items() if key != wrapper} | inner
            break
    fields = f.by_plain_name(item, strict=False)
    text, name = _passage(fields), _first(fields, _NAMES["id"])
    number, start = _first(fields, _NAMES["number"]), _first(fields, f.START)
    if "metadata" in fields or "meta" in fields:
        # A number among the metadata is the store's own count, which no marker uses.
        outside = {f.plain_name(key): value for key, value in item.items()}
        name = _first(outside, _NAMES["id"]) if str(name).isdecimal() else name
        number = _first(outside, _NAMES["number"])
    found = {
        "id": f.as_name(name, "id"),
        "text": text,
        "document": f.as_name(_first(fields, _NAMED_BY), "document") or _location(fields),
        "title": f.as_name(_first(fields, ["title"]), "title"),
        # Splitters write -1 for a start that they lost.
        "start": at if (at := f.number_of(start)) is not None and at >= 0 else None,
        "number": f.number_of(number),
        "cited_only": fields.get("cited_only") is True or None,
    }
    return {name: value for name, value in found.items() if value is not None}


def _first(fields: dict[str, Any], names: Iterable[str]) -> Any:
    """Return the first text or number under any of the names."""
    for name in names:
        if name in fields and isinstance(value := fields[name], str | int | float) and value != "":
            return value
    return None


def _passage(fields: dict[str, Any]) -> str | None:
    text = next((fields[name] for name in _TEXT if fields.get(name) is not None), None)
    # Anthropic's documents. The data of a PDF or an image is base64, not text.
    if text is None and isinstance(source := fields.get("source"), dict):
        text = source.get("data" if source.get("type") == "text" else "content")
    if text is None and isinstance(passage := fields.get("document"), str) and passage.count(" ") >= 8:
        text = fields.pop("document")  # as Chroma names it
    if isinstance(text, dict | list):
        return f.joined_text(text)
    return _unnamed_text(fields) if text is None else f.as_text(text, "text")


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
        (found for place in f.nested(fields, "location").values() if (found := f.text_of(place, "uri", "url"))), None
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


def _open_webui(sources: Any) -> list[dict[str, Any]]:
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


def _is_grouped(sources: Any) -> bool:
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


def ragflow(reference: Any) -> list[dict[str, Any]]:
    """Return the chunks. An agent's keep the numbers that they are filed under, since its markers use them."""
    chunks = reference.get("chunks", reference) if isinstance(reference, dict) else reference
    if isinstance(chunks, dict) and all(map(str.isdecimal, chunks)):
        return [chunk | {"id": key} for key, chunk in chunks.items() if isinstance(chunk, dict)]
    return f.objects(chunks)


def between_bars(cell: Any) -> Any:
    """Split a list that DeepEval has joined with `|`, but not a Markdown table."""
    if not isinstance(cell, str):
        return cell
    bar = _BAR_BESIDE_A_TABLE if re.search(r"\| ?:?---|^\| ", cell, re.MULTILINE) else _BAR
    return [part for part in bar.split(cell) if part.strip()]


def in_message(message: dict[str, Any]) -> Any:
    """Return what an assistant's message records as retrieved, if anything."""
    context, reference = message.get("context"), message.get("reference")
    if isinstance(context, dict) and "citations" in context:
        return on_your_data(context["citations"])
    if isinstance(reference, dict | list):
        return ragflow(reference)
    return f.pick({f.plain_name(key): value for key, value in message.items()}, (*f.CONTEXTS, "sources", "context"))


def in_tool_result(result: Any) -> list[Any]:
    """Return the passages in a tool's result: its list of them, or else the whole result as one."""
    value = f.try_structure(result)
    # A vendor's blocks of text, or Bedrock's of JSON.
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        block = value[0]
        if block.get("type") == "text" or block.keys() in ({"text"}, {"json"}):
            value = f.try_structure(block.get("text", block.get("json")))
    # Gemini wants an object, so a plain result is put under one key.
    if isinstance(value, dict) and value.keys() in ({"result"}, {"output"}):
        value = f.try_structure(next(iter(value.values())))
    if isinstance(value, dict):
        listed = on_your_data(value["citations"]) if "citations" in value else _listed(value)
        value = [value] if listed is None else listed
    if not isinstance(value, list):
        text = "" if value is None else str(value)
        return _numbered_passages(text, from_a_tool=True) or (context_items([text]) if text.strip() else [])
    # A record such as an order has no one field for its text: the model read all of it.
    return [
        item if isinstance(item, str) or _is_passage(item) else json.dumps(item, ensure_ascii=False, default=str)
        for item in map(_unscored, value)
    ]


def _is_passage(item: Any) -> bool:
    """Tell a passage, or a source that is named as one of Leadline's own contexts is, from any other record."""
    if not isinstance(item, dict):
        return False
    names = set(map(f.plain_name, item))
    return not names.isdisjoint((*f.PASSAGE, "node", "kwargs", "payload")) or names <= Context.model_fields.keys()

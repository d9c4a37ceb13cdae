"""Reads an answer's contexts, however a framework or a prompt packed them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from rag_eval.citations.sources import FILE, FILE_ENDING, LABEL, split_locator
from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.formats import graphrag, open_webui_sources
from rag_eval.reading.mapping import find
from rag_eval.records import Context, names_of

_TEXT, _NAMED_BY = (*f.PASSAGE, "text_resource", "data"), (*f.DOCUMENT, "name")
_NAMES = {field: names_of(Context)[field].all for field in ("id", "number", "start")}
_NAMES |= {"document": _NAMED_BY, "title": ("title",)}
_NUMBERED_PASSAGE = re.compile(rf"^ *(?:\[(?:{LABEL} ?)?(\d{{1,4}})\]:?|{LABEL} ?(\d{{1,4}}):)", re.I | re.M)
_CITED_NODE = re.compile(r"Source (\d+):\n")
_KEY = re.compile(r"(?=.*[A-Za-z].*[\d_]|[\da-f-]{16,})[A-Za-z\d_#:/.-]{2,120}")
_NAME = rf"(?:[^\s:\[\]]++ ){{0,7}}?[^\s:\[\]]{{1,200}}?{FILE_ENDING.pattern}(?:#[\w=-]{{1,30}})?"
# How prompts head a passage: `guide.pdf#page=2: ...`, `[kb-7]: ...`, or a line `Source: guide.pdf`.
_HEADING = re.compile(
    rf"^(?:(?P<file>{_NAME}):|\[(?P<bracketed>{_NAME})\]:?|\[(?P<id>[\w.#=-]{{1,80}})\]:"
    r"|(?:Source|Document|File): ?(?P<line>\{[^\n]*\}|[^\n]{1,200})\n(?:Content:)?"
    r"|\[(?:Source|Document|File): ?(?P<labelled>[^\]\n]{1,200})\]:?)",
    re.MULTILINE | re.IGNORECASE,
)
_RANKING = "score rank similarity distance relevan reason _id_ _idx_ _index_"
_PASSAGE_WORDS = "text content passage snippet chunk preview excerpt paragraph quote"
_LABEL_WORDS = "title name section heading header author citation source label"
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
    found = [_required(item, number) for number, item in enumerate(items, 1)]
    numbers, ids = {each["number"] for each in found if "number" in each}, {each.get("id") for each in found}
    # Many stores count their chunks within each file, so that `chunk_id` repeats and names nothing.
    has_counters = len(ids) < len(found) and not any("id" in item for item in f.objects(items))
    for fields in found:
        # A `number` or a `rank` that does not count from 1 means something else.
        if numbers and (min(numbers), max(numbers)) != (1, len(numbers)):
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
    items = list(map(unscored, f.as_list(value, "contexts")))
    if any(isinstance(each.get("document"), list) for each in f.objects(items)):
        return open_webui_sources(items)
    if len(items) == 1 and isinstance(items[0], list):
        items = list(map(unscored, items[0]))
    if all(type(item) is int or (isinstance(item, str) and _is_key(item)) for item in items):
        return [{"id": item} for item in items]
    if not all(isinstance(item, str) for item in items):
        return items
    if len(items) == 1:
        return numbered_passages(items[0]) or _headed_passages(items[0]) or items
    if all(map(_HEADING.match, items)):
        return [_headed(heading, item[heading.end() :]) for item in items if (heading := _HEADING.match(item))]
    labels = [int(label[1] or label[2]) for item in items if (label := _NUMBERED_PASSAGE.match(item))]
    is_labelled = len(set(labels)) == len(items)
    return [{"id": at, "text": item} for at, item in zip(labels, items, strict=True)] if is_labelled else items


def _in_object(value: dict[str, Any]) -> Any:
    """Return the passages in an object: GraphRAG's tables, a store's reply that lists them, or texts by their ids."""
    if len(value) > ("sources" in value) and _GRAPHRAG_TABLES.issuperset(map(str.lower, value)):
        return graphrag(value)
    if (listed := listed_in(value)) is not None:
        return listed
    if "__class__" in value or not all(isinstance(item, str | dict) for item in value.values()):
        return [value]
    return [{"id": key, **(item if isinstance(item, dict) else {"text": item})} for key, item in value.items()]


def listed_in(value: dict[str, Any]) -> list[Any] | None:
    """Return the list of results in a search's reply."""
    lists = [value[key] for key in _LISTED if isinstance(value.get(key), list)]
    others = [items for items in value.values() if isinstance(items, list)]
    is_passage = f.pick(f.by_plain_name(value, strict=False), f.PASSAGE) is not None
    return lists[0] if lists else others[0] if len(others) == 1 and not is_passage else None


def unscored(item: Any) -> Any:
    """Return a passage without the score that a similarity search pairs it with."""
    return item[0] if isinstance(item, list) and len(item) == 2 and isinstance(item[1], float) else item


def _is_key(text: str) -> bool:
    """Tell a store's key, such as `faq_12`, from a passage."""
    return len(text) <= 120 and _KEY.fullmatch(text) is not None and not _is_address(text)


def _is_address(text: str) -> bool:
    """Tell a URL or a file's name. A list of sources gives only those, and they must not be judged as passages."""
    if text.startswith(("http://", "https://", "s3://", "gs://", "file://")) and len(text.split()) == 1:
        return True
    name = split_locator(text)[0] if len(text) <= 300 else ""
    return bool(FILE.fullmatch(name)) and name.count(" ") < 8 and len(text) - len(name) < 16


def _headed_passages(text: str) -> list[dict[str, Any]]:
    """Split a context that was logged as the prompt showed it, each passage under the name of its source."""
    first = _HEADING.match(text := text.lstrip())
    if not first:
        return []
    headings = [heading for heading in _HEADING.finditer(text) if heading.lastgroup == first.lastgroup]
    # Where blank lines part the passages, a file's name at the start of some other line is part of one.
    parted = [heading for heading in headings if text.endswith("\n\n", 0, heading.start())]
    return [_headed(*passage) for passage in _following([first, *parted] if parted else headings)]


def _following(headings: list[re.Match[str]]) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each heading with the text from it to the next."""
    for heading, after in zip_longest(headings, headings[1:]):
        yield heading, heading.string[heading.end() : after and after.start()]


def _headed(heading: re.Match[str], text: str) -> dict[str, Any]:
    name = heading[heading.lastgroup or 0].strip()
    key = "id" if heading["id"] else "metadata" if name.startswith("{") else "document"
    # `[Source: WHO]` may be cited by name, but it may also be part of what the passage says.
    is_name = key != "document" or _is_address(name)
    return {key: name, "text": text.strip() if is_name else (heading[0] + text).strip() if text.strip() else heading[0]}


def numbered_passages(text: str, *, from_a_tool: bool = False) -> list[dict[str, Any]]:
    """Split a context that was logged as the prompt showed it: `[1] ...`, then `[2] ...` on a later line.

    A tool may give one result, go on from the last search's numbers, or open with a line such as "Found 3 results".
    """
    labels: dict[int, re.Match[str]] = {}
    for label in _NUMBERED_PASSAGE.finditer(text):
        number = int(label[1] or label[2])
        if number == (next(reversed(labels)) + 1 if labels else number if from_a_tool else 1):
            labels[number] = label
    opening = text[: labels[min(labels)].start()].strip() if labels else ""
    is_preamble = from_a_tool and len(opening) < 120 and "\n" not in opening and not opening.endswith(".")
    if len(labels) < (1 if from_a_tool else 2) or (opening and not is_preamble):
        return []
    return [{"id": int(label[1] or label[2]), "text": rest.strip()} for label, rest in _following([*labels.values()])]


def _required(item: Any, number: int) -> dict[str, Any]:
    found = as_context(item if isinstance(item, dict) else f.as_text(item, f"context {number}"))
    if "text" not in found and isinstance(item, dict):
        f.refuse_misspelling(map(f.plain_name, item), ("text", "content"))
        is_ranked = f.mentions(f.plain_name(" ".join(item)), _RANKING) and str not in map(type, item.values())
        if not found and not is_ranked:
            kind = f"a {item['__class__']} cannot be read, as it has " if item.get("__class__") else ""
            raise DataError(f"context {number}: {kind}no 'text' among {f.show(list(item))}; name the passage so")
    return found


def as_context(item: Any) -> dict[str, Any]:
    """Return the fields of a context that a retrieved document has, in the shape of any vendor or framework."""
    if not isinstance(item, dict):
        return _from_text(item) if isinstance(item, str) else {}
    if wrappers := [key for key in _WRAPPERS if key in item and isinstance(item[key], dict)]:
        item = {name: value for name, value in item.items() if name != wrappers[0]} | item[wrappers[0]]
    fields = f.by_plain_name(item, strict=False)
    text, found = _passage(fields), _named_fields(fields)
    if "metadata" in fields or "meta" in fields:
        # A number among the metadata is the store's own count, which no marker uses.
        outside = _named_fields({f.plain_name(key): value for key, value in item.items()})
        counts = [name for name in ("id", "number") if str(found.get(name)).isdecimal()]
        found = outside | {name: value for name, value in found.items() if name not in counts}
    if text and "id" not in item and (label := _CITED_NODE.match(text)):
        # LlamaIndex's citation engine cuts the nodes up, and numbers the pieces.
        text, found["id"] = text[label.end() :], label[1]
        found.pop("start", None)
    # Bedrock nests the address under the kind of its store.
    if "location" in fields and (addresses := [*filter(None, find("$.location.*['uri','url','id']", fields))]):
        found.setdefault("document", str(addresses[0]))
    return found if text is None else found | {"text": text}


def _named_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a context's fields other than its text, each from the first of its names that holds a text or a number."""
    found: dict[str, Any] = {"cited_only": True} if fields.get("cited_only") is True else {}
    for key, field in _fields_among(tuple(fields)):
        if field not in found and isinstance(value := fields[key], (str, int, float)):
            value = f.number_of(value) if field in ("start", "number") else f.as_name(value, field)
            # Splitters write -1 for a start that they lost.
            if value is not None and not (field == "start" and int(value) < 0):
                found[field] = value
    return found


@lru_cache(maxsize=256)
def _fields_among(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, field) for field, names in _NAMES.items() for name in names if name in keys]


def _from_text(text: str) -> dict[str, Any]:
    """Read a passage, a source's address, a Markdown link to it, or a document as LangChain prints it."""
    title, _, url = text.partition("](") if text.startswith("[") and text.endswith(")") else ("", "", "")
    if "]" not in title and url.startswith("http") and _is_address(url[:-1]):
        return {"document": url[:-1], "title": title[1:]}
    if text.startswith("page_content=") and text.endswith("}"):
        content, _, metadata = text.removeprefix("page_content=").rpartition(" metadata={")
        return as_context({"text": content[1:-1], "metadata": "{" + metadata})
    return {"document" if _is_address(text) else "text": text}


def _passage(fields: dict[str, Any]) -> str | None:
    if isinstance(text := fields.get("text"), str):
        return text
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
    said = {name: str(value) for name, value in fields.items() if isinstance(value, str | int | float)}
    said = {name: text for name, text in said.items() if not f.mentions(name, f"{_RANKING} _metadata_ _class_")}
    long = [name for name, text in said.items() if len(text) > 40 and (text.count(" ") > 4 or not text.isascii())]
    prose = [name for name in long if name not in _NAMED_BY and not _is_address(said[name])]
    passages = [said[name] for name in prose if f.mentions(name, _PASSAGE_WORDS)]
    if passages or all(f.mentions(name, _LABEL_WORDS) for name in prose):
        return max(passages, key=len, default=None)
    return "\n".join(f"{name}: {value}" for name, value in said.items())

"""Picks fields out of a row under any of their names, and reads their values as people and exports write them."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from rapidfuzz.distance import OSA

from rag_eval.errors import DataError
from rag_eval.reading.decoding import storable_value
from rag_eval.records import Answer, Context, Question, Record, names_of

COLUMNS = {**names_of(Question), "reference": names_of(Question)["answer"], **names_of(Answer)}
"""The names of each field's column. Here `answer` is the system's reply, and `reference` the right answer."""
NAMES = {field: names.all for field, names in COLUMNS.items()}
ID, QUESTION, SPANS, HISTORY = (NAMES[field] for field in ("id", "question", "spans", "history"))
PASSAGE, DOCUMENT, START = (names_of(Context)[field].all for field in ("text", "document", "start"))
# These names can mean nothing else, whatever stands beside them.
REFERENCE, CONTEXTS = COLUMNS["reference"].first, COLUMNS["contexts"].first
RESPONSE = tuple(name for name in COLUMNS["answer"].first if name != "answer")
ANSWERABLE = dict.fromkeys(("answerable", "is_answerable", "has_answer", "should_answer"), True)
ANSWERABLE |= dict.fromkeys(("unanswerable", "is_unanswerable", "is_impossible", "should_abstain"), False)
ANSWERABLE |= dict.fromkeys(("should_refuse", "expect_refusal", "expected_refusal", "expect_abstain"), False)
"""Columns that flag a question, each with whether a yes in it means that the question has an answer."""
ASKED = (*QUESTION, "messages", "kwargs", "args", "query_str", "user_msg", "text", "content", "message")
SAID = ("answer", "final_answer", *RESPONSE, "result", "output_text", "generation", "text", "content", "completion")
"""The names of the question and of the reply inside an object that an application logged."""

_LABELS = dict.fromkeys(("true", "yes", "y", "1", "1.0", "pass", "faithful", "correct", "up", "like", "👍"), True)
_LABELS |= dict.fromkeys(("false", "no", "n", "0", "0.0", "fail", "unfaithful", "incorrect", "down", "dislike"), False)
_LABELS |= {"👎": False}
_BLANKS = {"", "null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n"}
_OPENS_LIST = re.compile(
    r"""\[\s*(?:["'“‘]|\{|\]$|\d+(?:\s*,\s*\d+)*\s*\]$|[\[(]\s*["'{]|\(?[A-Z]\w+\(\w+=)|\{\s*(?:["']|\}$)"""
)
# A string or the end of an object, and whether another item follows with no comma; or else a member of an enum.
_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\})(\s+(?=["'{]))?|<[\w.]+: [^<>]{1,40}>""", re.DOTALL)
_IN_THOUSANDS = re.compile(r"(-?[1-9]\d{0,2}([,.'’ ])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
_parse_json = json.JSONDecoder(strict=False).decode
_camel = cache(to_camel)
_COMMAS = str.maketrans(";|\n", ",,,")
_ISO_OR_EPOCH = TypeAdapter(datetime)
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


class TwoReadingsError(DataError):
    """A number such as `1,234` is written in a way that has two readings."""


@lru_cache(maxsize=4096)
def plain_name(key: str) -> str:
    """Return `ground_truth` for `Ground Truth`, `groundTruth` and `GROUND-TRUTH` alike."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", key)).strip("_").casefold()


def mentions(name: str, stems: str) -> bool:
    """Tell whether a plain name holds one of these stems. An underscore in a stem stands for the edge of a word."""
    return any(stem in f"_{name}_" for stem in stems.split())


def by_plain_name(row: Mapping[str, Any], *, strict: bool = True) -> dict[str, Any]:
    """Key the row by plain names. Keys of `metadata` and columns such as `usage.cost` count, if their name is free.

    Two keys with one plain name and different values are refused. Without `strict`, the first is taken.
    """
    fields = dict(zip(map(plain_name, row), row.values(), strict=True))
    for key, value in reversed(list(row.items())) if len(fields) < len(row) else ():
        if strict and fields[plain_name(key)] != value:
            raise DataError(f"'{key}' is given twice, spelt in two ways; keep one")
        fields[plain_name(key)] = value
    for key in (key for key in row if "." in key) if "." in "".join(row) else ():
        parent, _, last = key.rpartition(".")
        if parent in ("scores", "vars"):
            fields[parent] = nested(fields, parent) | {last: row[key]}
        if name := lifted_name(key):
            fields.setdefault(name, row[key])
    if "metadata" in fields or "meta" in fields:
        for key, value in (nested(fields, "metadata") or nested(fields, "meta")).items():
            fields.setdefault(plain_name(key), value)
    return fields


@lru_cache(maxsize=4096)
def lifted_name(column: str) -> str | None:
    """Return the field that a dotted column stands for: `outputs.answer` is the answer, `reference.answer` is not."""
    parent, _, last = map(plain_name, column.rpartition("."))
    if parent in (*REFERENCE, "reference_outputs", "expectations"):
        is_answer = last in ("answer", "text", *RESPONSE, *REFERENCE)
        return "reference" if is_answer else "reference_contexts" if last in ("context", *CONTEXTS) else None
    return None if parent in ("scores", "feedback", "metrics") else last


def nested(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the object under this name, which a cell may hold as JSON."""
    return value if name in fields and isinstance(value := try_structure(fields[name]), dict) else {}


def pick(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    """Return the first value under any of the names that is not empty."""
    for name in names:
        if name in fields and (value := fields[name]) is not None and (not isinstance(value, str) or value.strip()):
            return value
    return None


def refuse_misspelling(fields: Iterable[str], absent: Iterable[str]) -> None:
    """Refuse a column one letter away from an absent one: to ignore `contxts` would change the figures."""
    if fault := misspelling(tuple(fields), tuple(absent)):
        raise DataError(fault)


@lru_cache(maxsize=256)
def misspelling(keys: tuple[str, ...], absent: tuple[str, ...]) -> str | None:
    pairs = ((key, name) for key in keys for name in absent if key not in (*absent, "contents") and name not in keys)
    return next((f"unknown field '{a}'; did you mean '{b}'?" for a, b in pairs if OSA.distance(a, b) == 1), None)


def is_blank(value: Any) -> bool:
    """Tell whether it is empty, or an export's word for that. Not for answers, where "None" may be meant."""
    return value is None or (isinstance(value, str) and len(value) < 12 and value.strip().casefold() in _BLANKS)


def as_text(value: Any, field: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    raise DataError(f"{field}: expected text, but found {show(value)}")


def as_name(value: Any, field: str) -> str | None:
    return unicodedata.normalize("NFC", as_text(value, field) or "").strip() or None


def as_number(value: Any, field: str, unit: str = "", *, is_whole: bool = False) -> float | None:
    """Read a number, with or without marks between its thousands, and with a decimal point or comma."""
    if is_blank(value):
        return None
    written = unicodedata.normalize("NFKC", str(value)).strip().removeprefix(unit).removesuffix(unit).strip()
    if isinstance(value, str) and (grouped := _IN_THOUSANDS.fullmatch(written)):
        digits, mark, decimals = grouped.groups("")
        may_be_decimal = mark in ",." and digits.count(mark) == 1 and not decimals
        if may_be_decimal and (digits.endswith(".000") if is_whole else mark == ","):
            raise TwoReadingsError(f"{field}: {show(value)} can be read in two ways; write it with no '{mark}'")
        written = written if may_be_decimal and not is_whole else digits.replace(mark, "") + decimals
    try:
        number = float(written.replace(",", "."))
    except ValueError:
        raise DataError(f"{field}: expected a number, but found {show(value)}") from None
    if not abs(number) < 1e15:
        raise DataError(f"{field}: {show(value)} is out of range")
    return number


def as_integer(value: Any, field: str) -> int | None:
    if value is None or (type(value) is int and abs(value) < 1e15):
        return value
    number = as_number(value, field, is_whole=True)
    if number is not None and number % 1:
        raise DataError(f"{field}: expected a whole number, but found {show(value)}")
    return None if number is None else int(number)


def as_list(value: Any, field: str) -> list[Any]:
    value = as_structure(value, field)
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def as_amount(value: Any, field: str, unit: str = "") -> float | None:
    """Read a number that cannot be negative, such as a duration or a cost."""
    if (number := as_number(value, field, unit)) is not None and number < 0:
        raise DataError(f"{field}: {number:g} is negative; leave it out if it is not known")
    return number


def as_count(value: Any, field: str) -> int | None:
    if (count := as_integer(value, field)) is not None and count < 0:
        raise DataError(f"{field}: {count} is negative; leave it out if it is not known")
    return count


def as_label(value: Any, field: str = "") -> bool | None:
    """Read yes or no, in the words that people use for them. Any other value is somebody else's field."""
    return _LABELS.get(str(value).strip().casefold())


def as_texts(value: Any, field: str) -> list[str]:
    """Read a list of texts, or a cell that holds one on each line."""
    items = as_list(value, field)
    if items == [value] and isinstance(value, str):
        items = [line.strip().removeprefix("- ") for line in value.split("\n")]
    return [text for item in items if (text := as_name(item, field))]


def as_tags(value: Any) -> list[str]:
    value = as_structure(value, "tags")
    if isinstance(value, dict):
        return [f"{key}:{as_text(item, 'tags')}" for key, item in value.items()]
    tags = value.strip("[] ").translate(_COMMAS).split(",") if isinstance(value, str) and not is_blank(value) else value
    return list(dict.fromkeys(name for tag in as_list(tags, "tags") if (name := as_name(tag, "tags"))))


def as_structure(value: Any, field: str) -> Any:
    """Parse a list or object in a cell, as JSON, Python or NumPy prints it. Other values stay as they are."""
    parsed = try_structure(value)
    if isinstance(parsed, str) and parsed.lstrip().startswith("[") and _OPENS_LIST.match(parsed.strip()):
        raise DataError(f"{field}: {show(value)} starts as a list but is cut off or broken; write it as JSON")
    return parsed


def try_structure(value: Any) -> Any:
    if not isinstance(value, str) or not _OPENS_LIST.match(text := value.strip()):
        return value
    for parse in (_parse_json, _parse_python):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return storable_value(parse(text))
    return value


def _parse_python(text: str) -> Any:
    # NumPy puts no commas between items, and Python would join such strings into one.
    def separate(item: re.Match[str]) -> str:
        return item[1].replace("\n", "\\n") + "," * bool(item[2]) if item[1] else repr(item[0])

    with warnings.catch_warnings(action="ignore"):
        parsed = ast.literal_eval(_PrintedObjects().visit(ast.parse(_LITERAL.sub(separate, text), mode="eval")))
    json.dumps(parsed)  # Refuses sets, bytes and the "..." of a shortened print.
    return parsed


class _PrintedObjects(ast.NodeTransformer):
    """Reads a print such as `Document(page_content='a')` as an object of its fields. Nothing is called."""

    def visit_Call(self, node: ast.Call) -> Any:
        if node.args:  # array([...], dtype=object), np.float32(0.5), UUID('...')
            return self.visit(node.args[0])
        named = {each.arg: self.visit(each.value) for each in node.keywords}
        named["__class__"] = ast.Constant(getattr(node.func, "id", None))
        return ast.Dict([ast.Constant(name) for name in named], list(named.values()))

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(None) if node.id == "nan" else node


def show(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 70 else f"{text[:66]}...{text[-1]}"


def as_time(value: Any, field: str) -> datetime | None:
    """Read a time. One with no zone is taken as UTC."""
    if is_blank(value):
        return None
    written = str(value).removesuffix("UTC").strip().replace(" +", "+").replace(" -", "-")
    # A small number is a spreadsheet's day or a duration, not seconds since 1970.
    if len(written.partition(".")[0]) > 8:
        with suppress(ValidationError):
            time = _ISO_OR_EPOCH.validate_python(written)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    readings = set()
    for form in (date + time for date in _DATES for time in _TIMES):
        with suppress(ValueError):
            readings.add(datetime.strptime(written.replace(",", ""), form).replace(tzinfo=UTC))
    if len(readings) != 1:
        cause = "may have the day or the month first" if readings else "is not a time that can be read"
        raise DataError(f"{field}: {show(value)} {cause}; write it as 2025-01-31T14:05:00Z")
    return readings.pop()


_BY_TYPE: dict[Any, Callable[[Any, str], Any]] = {
    str | None: as_name,
    bool | None: as_label,
    int | None: as_count,
    float | None: as_amount,
    datetime | None: as_time,
    list[str]: as_texts,
}


def plain_readers(record: type[Record], *others: str) -> dict[str, Callable[[Mapping[str, Any]], Any]]:
    """Return what reads each field from a row, where its type says how. The `others` are left out."""

    def read(name: str, fields: Mapping[str, Any]) -> Any:
        return _BY_TYPE[record.model_fields[name].annotation](pick(fields, names_of(record)[name].all), name)

    plain = (name for name in names_of(record) if record.model_fields[name].annotation in _BY_TYPE)
    return {name: partial(read, name) for name in plain if name not in others}


def asked(fields: Mapping[str, Any]) -> str | None:
    """Return the row's question."""
    text = fields.get("question")
    return as_name(text if isinstance(text, str) else open_question(pick(fields, QUESTION)), "question")


def open_question(value: Any) -> Any:
    """Return the question inside the input that an application logged, such as its arguments or its messages."""
    written, value = value, try_structure(_unquote(value))
    if isinstance(value, dict):
        inner = pick(by_plain_name({key: item for key, item in value.items() if item}), ASKED)
        # A system may be asked in JSON.
        return written if inner is None else open_question(inner)
    if isinstance(value, list):
        said = [item for item in objects(value) if item.get("role") in ("user", "human")]
        return open_question((said or value)[-1]) if said or len(value) == 1 else value
    return value


def open_reply(value: Any) -> tuple[Any, dict[str, Any]]:
    """Return the reply's text, and the fields that were logged beside it."""
    parsed = try_structure(value := _unquote(value))
    beside = by_plain_name(parsed) if isinstance(parsed, dict) else {}
    if name := next((name for name in (*SAID, "message", *REFERENCE) if name in beside), None):
        text, deeper = open_reply(beside.pop(name))
        return text, deeper | beside
    return value, {}


def _unquote(value: Any) -> Any:
    """Decode a value of a CSV export, which writes every logged one as JSON, strings included."""
    if isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        parsed = try_structure(f"[{value}]")
        if isinstance(parsed, list) and len(parsed) == 1 and '"' not in value[1:-1].replace('\\"', ""):
            return parsed[0]
    return value


def get(node: Any, *path: str) -> Any:
    """Follow keys through a vendor's objects, in which any may be missing, null or spelled in camelCase."""
    for name in path:
        node = (node[name] if name in node else node.get(_camel(name))) if isinstance(node, dict) else None
    return node


def text_of(node: Any, *names: str) -> str | None:
    """Return the first of these fields that holds text."""
    return next((value for name in names if isinstance(value := get(node, name), str) and value), None)


def number_of(node: Any, *path: str) -> int | None:
    value = get(node, *path)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else None


def list_of(node: Any, *path: str) -> list[Any]:
    value = get(node, *path)
    return value if isinstance(value, list) else []


def objects(value: Any) -> list[dict[str, Any]]:
    """Return the objects in a list, or among an object's values."""
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return [item for item in items if isinstance(item, dict)]


def joined_text(blocks: Any) -> str | None:
    """Return the text of a string, a text block or a list of them."""
    parts = blocks if isinstance(blocks, list) else [blocks]
    return "\n".join(filter(None, (part if isinstance(part, str) else text_of(part, "text") for part in parts))) or None

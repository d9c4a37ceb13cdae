"""Picks fields out of a row under any of their usual names, and reads their values."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from rapidfuzz.distance import OSA

from rag_eval.errors import DataError
from rag_eval.reading.decoding import storable_value

ID = ("id", "question_id", "qid", "query_id", "sample_id", "uid")
QUESTION = (
    *("question", "user_input", "query", "question_text", "input", "inputs", "prompt", "questions", "q"),
    *("user_question", "user_query", "chat_input", "query_text", "queries", "user_message"),
    *("frage", "pregunta", "pergunta", "domanda", "vraag", "pytanie", "вопрос", "问题", "質問", "질문"),
)
RESPONSE = ("response", "generated_answer", "actual_output", "model_answer", "prediction", "output", "outputs")
OTHER_RESPONSE = (
    *("rag_answer", "llm_answer", "predicted_answer", "actual_answer", "system_answer", "bot_answer", "ai_answer"),
    *("generated_response", "model_response", "rag_response", "llm_response", "bot_response", "ai_response"),
    *("chatbot_response", "model_output", "predictions"),
)
LAST_RESPONSE = ("answer_text", "result", "completion", "reply", "final_answer", "generation", "responses")
REFERENCE = (
    *("ground_truth", "ground_truths", "reference", "reference_answer", "expected_answer", "expected_output"),
    *("gold_answer", "golden_answers", "correct_answer", "ground_truth_answer", "expected_response", "expected"),
    *("truth", "gt_answer", "gt", "gold", "golden_answer", "gold_answers", "groundtruth", "true_answer"),
    *("ideal_answer", "ideal", "target_answer", "reference_answers", "reference_output", "reference_response"),
    "targets",
)
CONTEXTS = (
    *("contexts", "retrieved_contexts", "retrieval_context", "retrieved_documents", "retrieved_chunks"),
    *("retrieved_context", "retrieved_docs", "retrieved_passages", "retrieved_texts", "context_chunks"),
)
OTHER_CONTEXTS = ("context", "source_documents", "documents", "chunks", "passages", "sources", "source_nodes")
NUMBERED_CONTEXT = re.compile(
    r"(?:(?:context|chunk|passage)s?|(?:retrieved|top)_(?:cont(?:e[nx]t)?|chunk|passage|text))_?(\d{1,4})(?:_text)?"
)
NUMBERED_DOCUMENT = re.compile(r"(?:retrieved|top)_(?:doc(?:ument)?|source|file)_?(\d{1,4})")
PASSAGE = (
    *("text", "page_content", "content", "chunk", "chunk_text", "passage", "snippet", "excerpt", "body", "context"),
    "content_with_weight",
)
SPANS = (
    *("spans", "span", "references", "reference_contexts", "gold_spans", "gold_contexts", "evidence"),
    *("reference_context", "ground_truth_context", "ground_truth_contexts", "gold_context", "expected_context"),
)
HISTORY = ("history", "chat_history", "conversation_history")
DOCUMENT = (
    *("document", "corpus_id", "doc", "document_name", "file", "file_path", "file_name", "filename", "path"),
    *("source", "url", "uri", "document_id", "doc_id"),
    *("doc_name", "doc_uri", "filepath", "source_file", "docnm_kwd"),
)
START = ("start", "start_index", "answer_start", "start_char_idx", "start_char", "start_offset", "span_start", "offset")

_BLANKS = {"", "null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n"}
_OPENS_LIST = re.compile(
    r"""\[\s*(?:["'“‘]|\{|\]$|\d+(?:\s*,\s*\d+)*\s*\]$|[\[(]\s*["'{]|\(?[A-Z]\w+\(\w+=)|\{\s*(?:["']|\}$)"""
)
_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\}|<[\w.]+: [^<>]{1,40}>""", re.DOTALL)
_ITEM_FOLLOWS = re.compile(r"""\s+["'{]""")


@lru_cache(maxsize=4096)
def plain_name(key: str) -> str:
    """Return `ground_truth` for `Ground Truth`, `groundTruth` and `GROUND-TRUTH` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", key))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def by_plain_name(row: Mapping[str, Any]) -> dict[str, Any]:
    """Key the row by plain names. Keys of `metadata` and columns such as `usage.cost` count, if their name is free."""
    fields: dict[str, Any] = {}
    for key, value in row.items():
        if fields.setdefault(plain_name(key), value) is not value and fields[plain_name(key)] != value:
            raise DataError(f"'{key}' is given twice, spelt in two ways; keep one")
    for key, value in row.items():
        if "." in key:
            parent, _, last = key.rpartition(".")
            if parent in ("scores", "vars") and isinstance(fields.setdefault(parent, {}), dict):
                fields[parent] = fields[parent] | {last: value}
            if name := lifted_name(key):
                fields.setdefault(name, value)
    metadata = try_structure(fields.get("metadata") or fields.get("meta"))
    if isinstance(metadata, dict):
        for key, value in metadata.items():
            fields.setdefault(plain_name(key), value)
    return fields


@lru_cache(maxsize=4096)
def lifted_name(column: str) -> str | None:
    """Return the field that a dotted column stands for: `outputs.answer` is the answer, `reference.answer` is not."""
    parent, last = (plain_name(part) for part in column.rsplit(".", 1))
    if parent in (*REFERENCE, "reference_outputs", "expectations"):
        is_answer = last in ("answer", "text", *RESPONSE, *REFERENCE)
        return "reference" if is_answer else "reference_contexts" if last in ("context", *CONTEXTS) else None
    return None if parent in ("scores", "feedback", "metrics") else last


def nested(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the object under this name, which a cell may hold as JSON."""
    value = try_structure(fields.get(name))
    return value if isinstance(value, dict) else {}


def pick(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    """Return the first value under any of the names that is not empty."""
    for name in names:
        value = fields.get(name)
        if value is not None and not (isinstance(value, str) and (not value or value.isspace())):
            return value
    return None


def refuse_misspelling(fields: Iterable[str], absent: Iterable[str]) -> None:
    """Refuse a column one letter away from an absent one: to ignore `contxts` would change the figures."""
    if fault := _misspelling(tuple(fields), tuple(absent)):
        raise DataError(fault)


@lru_cache(maxsize=256)
def _misspelling(keys: tuple[str, ...], absent: tuple[str, ...]) -> str | None:
    for key in keys:
        for name in absent:
            if key not in (*absent, "contents") and name not in keys and OSA.distance(key, name) == 1:
                return f"unknown field '{key}'; did you mean '{name}'?"
    return None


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


def as_number(value: Any, field: str, unit: str = "") -> float | None:
    if is_blank(value):
        return None
    written = unicodedata.normalize("NFKC", str(value)).strip().removeprefix(unit).removesuffix(unit)
    written = re.sub(r"(?<=\d)\s(?=\d{3})", "", written).strip()
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", written):
        raise DataError(f"{field}: {show(value)} can be read in two ways; write it with no comma")
    if grouped := re.fullmatch(r"[1-9]\d{0,2}(?:(,)\d{3})+(?:\.\d+)?|[1-9]\d{0,2}(?:\.\d{3})+,\d+", written):
        written = written.replace(grouped[1] or ".", "")
    try:
        number = float(written.replace(",", "."))
    except ValueError:
        raise DataError(f"{field}: expected a number, but found {show(value)}") from None
    if not abs(number) < 1e15:
        raise DataError(f"{field}: {show(value)} is out of range")
    return number


def as_integer(value: Any, field: str) -> int | None:
    if type(value) is int and abs(value) < 1e15:
        return value
    # In a whole number, a separator before three digits marks thousands, unless it is a point before three zeros.
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}(?:[,.'’]\d{3})+", value.strip()):
        if re.fullmatch(r"\d+\.000", value.strip()):
            raise DataError(f"{field}: {show(value)} can be read in two ways; write it with no point")
        value = re.sub(r"\D", "", value)
    number = as_number(value, field)
    if number is not None and not number.is_integer():
        raise DataError(f"{field}: expected a whole number, but found {show(value)}")
    return None if number is None else int(number)


def as_list(value: Any, field: str) -> list[Any]:
    value = as_structure(value, field)
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def as_tags(value: Any) -> list[str]:
    value = as_structure(value, "tags")
    if isinstance(value, dict):
        return [f"{key}:{as_text(item, 'tags')}" for key, item in value.items()]
    tags = re.split("[,;|\n]", value.strip("[] ")) if isinstance(value, str) and not is_blank(value) else value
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
        try:
            return storable_value(parse(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return value


def _parse_json(text: str) -> Any:
    return json.loads(text, strict=False)


def _parse_python(text: str) -> Any:
    # NumPy puts no commas between items, and Python would join such strings into one.
    def separate(item: re.Match[str]) -> str:
        if item[0].startswith("<"):  # an enum's member
            return repr(item[0])
        return item[0].replace("\n", "\\n") + ("," if _ITEM_FOLLOWS.match(text, item.end()) else "")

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

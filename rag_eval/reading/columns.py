"""Chooses the column of a flat table that each field is read from, and offers a mapping where none fits."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from statistics import median
from typing import Any

from rapidfuzz.distance import OSA

from rag_eval.reading import fields as f
from rag_eval.reading import usage
from rag_eval.reading.mapping import opened
from rag_eval.reading.paths import leaves, step_to
from rag_eval.reading.rows import Row
from rag_eval.reading.vendors import from_vendor

_READ_FROM_METADATA = {name for names in f.NAMES.values() for name in names}
_FIGURE = re.compile(r"\d{1,2}(?:\.\d+)?(?:e[+-]?\d+)?|true|false")
_ALSO_READ = {*f.ANSWERABLE, *usage.COLUMNS, *f.START, "quote", "end", "paragraphs", "qas", "metadata", "thumbs"}

_MADE = r"(?:(?:rag|llm|ai|model|system|agent|assistant|(?:chat)?bot|generated|gen|predicted|pred|actual|final)_)+"
_RIGHT = (
    r"(?:(?:expected|reference|ref|gold|golden|ground_?truth|gt|true|correct|right"
    r"|ideal|target|standard|human|desired)_)+"
)
_SAID = r"(?:answer|response|reply|output)(?:_text)?"
_FOUND = r"(?:contexts?|chunks?|docs?|documents?|passages?|texts?|nodes|snippets|results|sources|contents?|evidence)"
_ANSWER = r"(?:respuesta|resposta|réponse|reponse|risposta|antwort|antwoord|odpowiedź|cevap|jawaban)"
# By the name that the column is given. `answer` stays open: what stands beside it tells a reply from a reference.
_WORDINGS = {
    "question": r"(?:test|eval|original|input|customer|user)_(?:question|query|prompt)|soru|pertanyaan|câu_hỏi|問題"
    r"|用户问题|запрос",
    "response": rf"{_MADE}{_SAID}|{_SAID}_(?:rag|llm|generated|predicted|pred)|(?:generated|output|response)_text"
    rf"|pred|predicted|generated|actual|{_ANSWER}_(?:generada|gerada|générée|generee|generata|rag)|generierte_antwort"
    r"|(?:模型|生成|系统|实际)的?(?:回答|答案|输出)|(?:생성된|모델)_?답변|ответ_(?:модели|системы)",
    "ground_truth": rf"{_RIGHT}{_SAID}|{_SAID}_(?:gt|gold|expected|reference|ref|true)|ground_truth_text|generation_gt"
    rf"|{_ANSWER}_(?:esperada|correcta|correta|attendue|attesa|corretta|ideal)|(?:erwartete|richtige)_antwort"
    r"|(?:标准|参考|正确|期望)(?:答案|回答)|正解|정답|(?:эталонный|правильный|ожидаемый)_ответ",
    "answer": rf"{_ANSWER}|ответ|回答|答案|답변|câu_trả_lời",
    # Only words of retrieval: a set of questions has a `source_text` too, and it is no sign of a run.
    "contexts": rf"(?:retrieved|retrieval|reranked|rag|top(?:_?k)?|used|search)_{_FOUND}(?:_texts?)?|retrieved|hits"
    rf"|{_FOUND}_(?:used|retrieved)|contextos?_recuperados?|检索(?:到的)?(?:上下文|内容|结果|文档)",
}
_BESIDE_A_REPLY = r"(?:contexts?|sources?|chunks?)_(?:texts?|str|chunks|passages|snippets|docs|list)|docs"
_INSTEAD_OF = {
    "question": f.NAMES["question"],
    "response": f.RESPONSE,
    "ground_truth": f.REFERENCE,
    "answer": ("answer",),
    "contexts": f.NAMES["contexts"],
}
_SHORTEST_PASSAGE = 60
# The first words can mean little else. The others are said of codes, hints and many things beside an answer.
_GOLD_WORD = re.compile(
    r"(?:^|_)(?:gold(?:en)?|truth|gt|solution|answer_key|key_answer|should_(?:be|say))s?(?:_|$)"
    r"|^(?=.*(?:answer|(?:^|_)ans(?:_|$)|respon|repl|output|result|text))(?:.*_)?(?:expect(?:ed|ation)|ref(?:erence)?"
    r"|right|correct|true|ideal|target|desired|approved|accepted|canonical|official|verified|expert|sme)(?:_|$)"
)
_NOT_AN_ANSWER = re.compile(
    r"source|doc|file|chunk|page|tool|url|link|context|passage|categor|intent|tag|keyword|topic|section|citation|quot"
    r"|evidence|span|sql|query|question|lang|audience|behavio|action|route|score|rating|note|verdict|status|date|name"
    r"|(?:^|_)(?:ids?|type|kind|format|by|is|no|num|number|count|len|length|title)(?:_|$)"
)
_MOST_LISTED = 30
_HINTS = {
    "question": r"quest|quer|prompt|input|ask|user|frage|pregunt|pergunt|domand|vraag|вопрос|问题|質問|질문|^q$",
    "reference": r"truth|gold|expect|erwart|esperad|attendu|referen|ideal|target|correct(?!ness)"
    r"|^gt|_gt$|^ref$|标准|正解|정답",
    "answer": r"answer|resp|output|^out$|repl|result|generat|predict|bot|antwort|réponse|ответ|回答|答案|답변|^a$",
    "contexts": r"context|chunk|passage|doc|source|hit|retriev|evidence|snippet|kontext|quelle|上下文|检索",
}
_NESTED_QUESTION = re.compile(r"\$[^*]*\.(\w+)\[\*\]\.(?:question|query|user_input)", re.IGNORECASE)
_ABOUT_THE_RUN = re.compile(r"reason|explan|rational|feedback|judge|claim|error|system|template|metric|comment|label")


def written_names(rows: Sequence[Row]) -> dict[str, str]:
    """Map the plain name of each column that holds something to the name as it is written."""
    filled = dict.fromkeys(key for row in rows for key, value in row.fields.items() if value not in (None, ""))
    names = {f.plain_name(key): key for key in filled}
    for key in list(names.values()):
        if "." in key and (lifted := f.lifted_name(key)):
            names.setdefault(lifted, key)
    if outer := names.get("metadata") or names.get("meta"):
        for key in dict.fromkeys(key for row in rows for key in f.nested(row.fields, outer)):
            if f.plain_name(key) in _READ_FROM_METADATA:
                names.setdefault(f.plain_name(key), f"{outer}.{key}")
    return names


def origins(rows: Sequence[Row]) -> dict[str, str]:
    """Map each field to the column that it is read from."""
    written = written_names(rows)
    found = {field: next((written[n] for n in names if n in written), "") for field, names in f.NAMES.items()}
    if "answer" in written and found["answer"] != written["answer"]:
        found["reference"] = found["reference"] or written["answer"]
    if not found["contexts"] and (numbered := [key for name, key in written.items() if _is_numbered(name)]):
        found["contexts"] = f"{numbered[0]} ... {numbered[-1]}"
    return {field: column for field, column in found.items() if column}


def _is_numbered(name: str) -> bool:
    return bool(f.NUMBERED_CONTEXT.fullmatch(name) or f.NUMBERED_DOCUMENT.fullmatch(name))


def tallies(rows: Sequence[Row]) -> list[str]:
    """List the columns that are named as citations or contexts are, but hold a count of them, or a score."""
    found = []
    for name, key in written_names(rows).items():
        if name in (*f.NAMES["citations"], *f.NAMES["contexts"], "steps"):
            cells = {str(cell)[:30].lower() for row in rows if not f.is_blank(cell := row.fields.get(key))}
            is_figures = bool(cells) and all(map(_FIGURE.fullmatch, cells))
            # One number may be the one source that is cited, but that is counted from 1.
            if is_figures and (
                name not in f.NAMES["citations"] or not all(re.fullmatch(r"[1-9]\d*(\.0)?", c) for c in cells)
            ):
                found.append(key)
    return found


def may_hold(rows: Sequence[Row], field: str) -> bool:
    """Tell whether the field is worth looking for row by row: it is nested, misspelt, or there and empty."""
    keys = {f.plain_name(key) for row in rows for key in row.fields}
    nested = (f.by_plain_name(row.fields) for row in rows[:3])
    is_misspelt = any(OSA.distance(key, field) == 1 for key in keys - {"answers"})
    if is_misspelt or not keys.union(*nested).isdisjoint(f.NAMES[field]):
        return True
    if field == "answer":
        return any(from_vendor(row.fields) for row in rows[:3])
    return not keys.isdisjoint(("paragraphs", "qas"))


def ignored(rows: Sequence[Row]) -> list[str]:
    """List the columns that no field is read from."""
    taken, written = origins(rows), written_names(rows)
    has_span = "spans" in taken or not written.keys().isdisjoint(("quote", *f.START))
    also = _ALSO_READ | ({*f.DOCUMENT, "text", "title"} if has_span else set())
    keys = [key for key in dict.fromkeys(written.values()) if key not in taken.values()]
    return [
        key
        for key in keys
        if f.plain_name(key) not in also
        and not key.startswith(("scores.", "vars.", "usage."))
        and not _is_numbered(f.plain_name(key))
    ]


def named_like_gold(rows: Sequence[Row], keys: Iterable[str]) -> list[str]:
    """List the columns whose names speak of the right answer, and whose cells are more than flags and scores."""
    names = {key: f.plain_name(key) for key in keys}
    return [
        key
        for key, name in names.items()
        if _GOLD_WORD.search(name) or re.fullmatch(_WORDINGS["ground_truth"], name)
        if not _NOT_AN_ANSWER.search(name) and not _ABOUT_THE_RUN.search(name)
        if any(_is_wording(row.fields.get(key)) for row in rows)
    ]


def _is_wording(cell: Any) -> bool:
    text = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(text, str) and not f.is_blank(text) and f.as_label(text) is None and not _FIGURE.fullmatch(text)


def ambiguities(rows: Sequence[Row], wanted: Sequence[str]) -> Iterator[str]:
    """Ask which is meant wherever two columns fit one of the wanted fields equally well, and differ."""
    written = written_names(rows)
    keys = list(dict.fromkeys(key for row in rows for key in row.fields))
    for field in wanted:
        group = next((group for group in f.COLUMNS[field].groups if not written.keys().isdisjoint(group)), ())
        rivals = [key for key in keys if f.plain_name(key) in group]
        rivals = rivals or [key for key in keys if "." in key and f.lifted_name(key) in group]
        if field == "answer" and "answer" in written and not written.keys().isdisjoint(f.REFERENCE):
            # With the reference in a column of its own, `answer` is a reply too.
            rivals = list(dict.fromkeys([*rivals, written["answer"]]))
        if pair := next((pair for pair in combinations(rivals, 2) if any(_differ(row, *pair) for row in rows)), None):
            options = " or ".join(f"--field {shlex.quote(f'{field}={key}')}" for key in pair)
            yield f"'{pair[0]}' and '{pair[1]}' could each be the {field}; choose with {options} (in a job, rag.fields)"


def _differ(row: Row, first: str, second: str) -> bool:
    one, other = (_comparable(row.fields.get(key)) for key in (first, second))
    return bool(one and other and type(one) is type(other) and not isinstance(one, dict) and one != other)


def _comparable(value: Any) -> Any:
    value = f.try_structure(value)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value.strip() if isinstance(value, str) else value


def with_usual_names(row: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
    """Rename such columns, and note each in `origins` under its new name."""
    renamed = {key: name for key, name in _renamings(tuple(row)).items() if _may_be(name, row[key])}
    origins |= {name: key for key, name in renamed.items()}
    return {renamed.get(key, key): value for key, value in row.items()} if renamed else row


@lru_cache(maxsize=256)
def _renamings(keys: tuple[str, ...]) -> dict[str, str]:
    """Choose a column for each field that has none. Of two that fit, neither is taken."""
    names = {key: f.lifted_name(key) if "." in key else f.plain_name(key) for key in keys}
    taken = set(names.values())
    renamings: dict[str, str] = {}
    for field, wording in _WORDINGS.items():
        if field == "contexts" and not {*taken, *renamings.values()}.isdisjoint(_INSTEAD_OF["response"]):
            wording = f"{wording}|{_BESIDE_A_REPLY}"
        fitting = [key for key in keys if "." not in key and re.fullmatch(wording, names[key] or "")]
        if len(fitting) == 1 and taken.isdisjoint(_INSTEAD_OF[field]):
            renamings[fitting[0]] = field
    return renamings


def _may_be(field: str, value: Any) -> bool:
    """Rule out a count, a flag or a list of names under such a name."""
    if field != "contexts":
        return isinstance(value, str) or (field == "ground_truth" and isinstance(value, list))
    parsed = f.try_structure(value)
    return isinstance(parsed, list) or (isinstance(parsed, str) and len(parsed) >= _SHORTEST_PASSAGE)


def likeliest(
    rows: Sequence[Row], wanted: Sequence[str], taken: Collection[str] = (), strict: bool = False
) -> dict[str, str]:
    """Return the likeliest path for each wanted field that has one. With `strict`, only the clear cases."""
    roots = {each if each.startswith("$") else "$" + step_to(each) for each in taken}
    texts = {
        path: found
        for path, values in leaves(opened(row.fields) for row in rows[:8]).items()
        if (found := [value for value in values if isinstance(value, str) and value.strip()])
        and not any(path == root or path.startswith((f"{root}.", f"{root}[")) for root in roots)
        and not _ABOUT_THE_RUN.search(path.lower())
    }
    chosen: dict[str, str] = {}
    for field in (field for field in _HINTS if field in wanted):
        fits = {path: _fit(field, path, values) for path, values in texts.items() if path not in chosen.values()}
        best = max(fits, key=fits.__getitem__, default=None)
        if best and fits[best] >= (2 if strict or field == "reference" else 1):
            chosen[field] = best
    # A reply that is logged twice must not be offered as its own reference.
    said = texts.get(chosen.get("answer", ""), [])
    if any(" " in text for text in said) and texts.get(chosen.get("reference", "")) == said:
        del chosen["reference"]
    return chosen


def _fit(field: str, path: str, values: list[str]) -> float:
    """Score a path: 1 for values that look right, 1 for its name, and a little more for longer texts."""
    length = median(map(len, values))
    is_prose = any(" " in value or not value.isascii() for value in values)
    is_list = "[*]" in path
    named = {name for name, hint in _HINTS.items() for step in path.split(".") if re.search(hint, f.plain_name(step))}
    if field == "contexts":
        looks = is_prose and length > (20 if is_list else 200) and (is_list or field in named)
        return looks * (1 + (field in named and "reference" not in named) + min(length, 2000) / 4000)
    is_text = any(any(map(str.isalpha, value)) for value in values) or field == "reference"
    if (
        (is_list and not (field == "reference" and path.endswith("[*]")))
        or not is_text
        or (field == "answer" and "reference" in named)
    ):
        return 0
    if field == "question":
        return (field in named) + sum(value.rstrip().endswith(("?", "？")) for value in values) / len(values) * 1.2
    if field == "reference" and _NOT_AN_ANSWER.search(f.plain_name(path.rpartition(".")[2])):
        return 0
    return (
        is_prose * (field in named or length > 40)
        + (field in named)
        + min(length, 500) / 1000
        - (field not in named and "contexts" in named)
    )


def as_options(fields: dict[str, str]) -> str:
    return " ".join(f"--field {shlex.quote(f'{name}={path}')}" for name, path in fields.items())


def offer_mapping(rows: Sequence[Row], wanted: Sequence[str], taken: Collection[str]) -> str:
    """Say which paths the rows hold, and which mapping to try. `taken` are the columns and paths of other fields."""
    paths = list(leaves(opened(row.fields) for row in rows[:8]))
    listed = ", ".join(paths[:_MOST_LISTED]) + (f" and {len(paths) - _MOST_LISTED} more" * (len(paths) > _MOST_LISTED))
    nested = next(filter(None, map(_NESTED_QUESTION.fullmatch, paths)), None) if "question" in wanted else None
    guess = {"rows": f"$..{nested[1]}"} if nested else likeliest(rows, wanted, taken)
    if nested or wanted[0] in guess:
        return f"its rows hold {listed}. The likeliest mapping is {as_options(guess)} (in a job, rag.fields)"
    return f"its rows hold {listed}. Say where each field is with --field {wanted[0]}=PATH (in a job, rag.fields)"

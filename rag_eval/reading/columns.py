"""Tells from a column's name which field it holds, and offers a mapping where no column fits."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from statistics import median
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading import usage
from rag_eval.reading.mapping import USUAL_COLUMN, leaves, opened, step_to

IN_A_JOB = " (in a job, rag.fields)"
_Cells = dict[str, Any]
_MADE = "rag llm ai model system agent assistant bot chatbot generated gen predicted pred actual final generada gerada "
_MADE += "générée generee generata generierte модели системы 模型 生成 系统 实际 생성된 모델"
_RIGHT = "expected reference ref gold golden ground truth groundtruth gt true correct right ideal target standard "
_RIGHT += "human desired esperada correcta correta attendue attesa corretta erwartete richtige эталонный правильный "
_RIGHT += "ожидаемый 标准 参考 正确 期望"
_ANSWER = "respuesta resposta réponse reponse risposta antwort antwoord odpowiedź cevap jawaban ответ 回答 答案 답변"
_SAID = f"answer response reply output generation 输出 {_ANSWER}"
_RETRIEVED = "retrieved retrieval reranked rag top topk k used search recuperado recuperados 检索"
_FOUND = "context chunk doc document passage text node snippet result source content evidence contexto "
_FOUND += "上下文 内容 结果 文档"
_WORDINGS = {
    "question": ("test eval original input customer user 用户", "question query prompt 问题"),
    "response": (_MADE, _SAID),
    "ground_truth": (_RIGHT, _SAID),
    # Only words of retrieval will do: a set of questions has a `source_text` too, and it is no sign of a run.
    "contexts": (_RETRIEVED, _FOUND),
}
"""For each usual name, two lists of words. A name made of words from both, such as `expected_reply`, means the same."""
_ONLY_BEFORE = "model system agent assistant ai bot final actual correct right human standard target user input search"
"""At the end of a name these mean something else, as in `answer_model` or `answer_correct`."""
_SYNONYMS = {
    "question": "input_text model_input soru pertanyaan câu_hỏi 問題 запрос",
    "response": "pred predicted generated actual generated_text output_text response_text",
    "ground_truth": "ground_truth_text 正解 정답",
    "answer": f"{_ANSWER} câu_trả_lời",
    "contexts": "retrieved hits",
}
_BESIDE_A_REPLY = "docs context_text context_texts context_str context_passages context_snippets context_docs "
_BESIDE_A_REPLY += "context_list source_text source_texts source_chunks source_passages source_docs chunk_texts"
"""These hold the contexts too, if the row has a reply."""
_INSTEAD_OF = {"question": f.QUESTION, "response": f.RESPONSE, "ground_truth": f.REFERENCE, "answer": ("answer",)}
_UNSPACED = [word for words in _WORDINGS.values() for word in " ".join(words).split() if word > "\u4e00"]
_PART_OF_CONTEXTS = re.compile(
    r"(?P<text>(context|chunk|passage)s?|(retrieved|top)_(cont(e[nx]t)?|chunk|passage|text))_?(?P<at>\d{1,4})(_text)?"
    r"|(retrieved|top)_(doc(ument)?|source|file)_?(?P<of>\d{1,4})|(retrieved|top|context)_(\w+_)?ids"
)
"""A column such as `context_1` or `retrieved_doc2`, or one that lists the ids of all that was retrieved."""
_FIGURE = re.compile(r"\d{1,2}(?:\.\d+)?(?:e[+-]?\d+)?|true|false", re.IGNORECASE)
_SHORTEST_PASSAGE, _LAST_MARKER, _MOST_LISTED = 60, 100, 30
_MAY_BE_COUNTED = {*f.NAMES["citations"], *f.NAMES["contexts"], "steps"}
_ALSO_READ = {*f.ANSWERABLE, *usage.COLUMNS, *f.START, "quote", "end", "qas", "metadata", "thumbs"}

# These are stems, for `f.mentions`.
_HINTS = {
    "question": "quest quer prompt input ask user frage pregunt pergunt domand vraag вопрос 问题 質問 질문 _q_",
    "reference": "truth gold expect erwart esperad attendu referen ideal target correct _gt_ _ref_ 标准 正解 정답",
    "answer": "answer resp output _out_ repl result generat predict bot antwort réponse ответ 回答 答案 답변 _a_",
    "contexts": "context chunk passage doc source hit retriev evidence snippet kontext quelle 上下文 检索",
}
_ABOUT_THE_RUN = "reason explan rational feedback judge claim error system template metric comment label correctness"
_GOLD = "_gold_ _golden_ _truth _gt_ _solution _answer_key _key_answer _should_be_ _should_say_"
_MAY_BE_GOLD = "_expect _ref_ _reference_ _right_ _correct_ _true_ _ideal_ _target_ _desired_ _approved_ _accepted_ "
_MAY_BE_GOLD += "_canonical_ _official_ _verified_ _expert_ _sme_"
_NOT_AN_ANSWER = (
    "source doc file chunk page tool url link context passage categor intent tag keyword topic section citation quot "
    "evidence span sql query question lang audience behavio action route score rating note verdict status date name "
    "_id_ _ids_ _type_ _kind_ _format_ _by_ _is_ _no_ _num_ _number_ _count_ _len_ _length_ _title_"
)


def with_usual_names(row: _Cells, origins: dict[str, str]) -> _Cells:
    """Rename the columns that say in other words what they hold. `origins` gains each one under its new name."""
    for name, (key, *others) in _worded(tuple(row)).items():
        if not others and _may_be(name, row[key]):
            row = {name if each == key else each: value for each, value in row.items()}
            origins[name] = key
    return _with_gathered_contexts(row, origins)


@lru_cache(maxsize=256)
def _worded(keys: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the columns that fit each usual name, where the row has no column of that name or its like."""
    taken, worded = set(map(_name, keys)), dict[str, list[str]]()
    for usual, synonyms in _SYNONYMS.items():
        if usual == "contexts" and not {*taken, *worded}.isdisjoint(f.RESPONSE):
            synonyms += f" {_BESIDE_A_REPLY}"
        fitting = [key for key in keys if "." not in key and (_name(key) in synonyms.split() or _means(key, usual))]
        if fitting and taken.isdisjoint(_INSTEAD_OF.get(usual) or f.NAMES[usual]):
            worded[usual] = fitting
    return worded


def _name(key: str) -> str:
    return (f.lifted_name(key) or "") if "." in key else f.plain_name(key)


def _means(key: str, usual: str) -> bool:
    name = f.plain_name(key)
    for word in _UNSPACED:
        name = name.replace(word, f"_{word}_")
    kinds, things = (set(words.split()) for words in _WORDINGS.get(usual, ("", "")))
    things |= {f"{thing}s" for thing in things if usual == "contexts"}
    words = set(name.split("_"))
    is_made_of_them = words & kinds and words & things and words <= {*kinds, *things, "text", "", "的", "到的"}
    return bool(is_made_of_them) and name.rpartition("_")[2] not in _ONLY_BEFORE.split()


def _may_be(name: str, value: Any) -> bool:
    """Rule out a count, a flag or a list of names under such a name."""
    if name != "contexts":
        return isinstance(value, str) or (name == "ground_truth" and isinstance(value, list))
    parsed = f.try_structure(value)
    return isinstance(parsed, list) or (isinstance(parsed, str) and len(parsed) >= _SHORTEST_PASSAGE)


@lru_cache(maxsize=256)
def _parts_of_contexts(keys: tuple[str, ...]) -> list[re.Match[str] | None]:
    return [_PART_OF_CONTEXTS.fullmatch(f.plain_name(key)) for key in keys]


def _with_gathered_contexts(row: _Cells, origins: dict[str, str]) -> _Cells:
    """Give a row that has no column of contexts one, made of its numbered columns or else of its list of their ids."""
    parts = {key: part for key, part in zip(row, _parts_of_contexts(tuple(row)), strict=True) if part}
    if not parts or f.pick(f.by_plain_name(row), f.NAMES["contexts"]) is not None:
        return row
    cells: dict[int, _Cells] = {}
    for key in (used := [key for key, part in parts.items() if part["at"] or part["of"]]):
        cell = cells.setdefault(int(parts[key]["at"] or parts[key]["of"]), {})
        cell["text" if parts[key]["text"] else "document"] = f.pick(row, [key])
    contexts = [{"id": at + (0 in cells)} | cells[at] for at in sorted(cells) if any(cells[at].values())]
    if not used:
        used = [min(parts, key=lambda key: "doc" in key.lower())]
        ids = f.try_structure(row[used[0]])
        # A marker such as [2] could mean the second passage, or the one whose id is 2.
        if not isinstance(ids, list) or any(0 < (f.number_of(each) or 0) <= _LAST_MARKER for each in ids):
            return row
        contexts = [{"document" if "doc" in used[0].lower() else "id": each} for each in ids]
    origins["contexts"] = " ... ".join(dict.fromkeys((used[0], used[-1])))
    return {key: value for key, value in row.items() if key not in used} | {"contexts": contexts}


def doubts(row: _Cells, wanted: Sequence[str]) -> Iterator[str]:
    """Ask which is meant wherever two columns fit one of the wanted fields equally well, and differ."""
    for field in wanted:
        for pair in combinations(_rivals(tuple(row), field), 2):
            one, other = (_comparable(row[key]) for key in pair)
            if one and other and type(one) is type(other) and isinstance(one, str | list) and one != other:
                options = " or ".join(as_options({field: key}) for key in pair)
                yield f"'{pair[0]}' and '{pair[1]}' could each be the {field}; choose with {options}{IN_A_JOB}"
                break


@lru_cache(maxsize=256)
def _rivals(keys: tuple[str, ...], field: str) -> list[str]:
    names = {key: _name(key) for key in keys}
    group = next((group for group in f.COLUMNS[field].groups if not set(group).isdisjoint(names.values())), ())
    rivals = [key for key in keys if f.plain_name(key) in group] or [key for key in keys if names[key] in group]
    if len(worded := _worded(keys).get(USUAL_COLUMN.get(field, ""), [])) > 1:
        return worded
    # With the reference in a column of its own, `answer` is a reply too.
    is_reply = field == "answer" and not set(f.REFERENCE).isdisjoint(names.values())
    return list(dict.fromkeys(rivals + [key for key in keys if is_reply and names[key] == "answer"]))


def _comparable(value: Any) -> Any:
    value = f.try_structure(value)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return value.strip() if isinstance(value, str) else value


def tallies(rows: Sequence[_Cells]) -> list[str]:
    """List the columns that are named as citations, contexts or steps are, but hold a count of them, or a score."""
    found = []
    for key in dict.fromkeys(key for row in rows for key in row if _name(key) in _MAY_BE_COUNTED):
        cells = {str(cell)[:30] for row in rows if not f.is_blank(cell := row.get(key))}
        # One number may be the one source that is cited, but that is counted from 1.
        is_cited = _name(key) in f.NAMES["citations"] and all(f.number_of(cell.removesuffix(".0")) for cell in cells)
        found += [key] if cells and all(map(_FIGURE.fullmatch, cells)) and not is_cited else []
    return found


def origins(example: _Cells) -> tuple[dict[str, str], list[str]]:
    """Return the column that each field is read from, and the columns that no field is read from."""
    filled = [key for key, value in example.items() if value not in (None, "")]
    written = {f.plain_name(key): f"{at}.{key}" for at in ("meta", "metadata") for key in f.nested(example, at)}
    written |= {_name(key): key for key in reversed(filled)} | {f.plain_name(key): key for key in filled}
    found = {field: f.pick(written, names) for field, names in f.NAMES.items()}
    if "answer" in written and found["answer"] != written["answer"]:
        found["reference"] = found["reference"] or written["answer"]
    has_span = found["spans"] or not written.keys().isdisjoint(("quote", *f.START))
    also = _ALSO_READ | ({*f.DOCUMENT, "text", "title"} if has_span else set())
    others = (key for key in filled if key not in found.values() and not key.startswith(("scores.", "vars.", "usage.")))
    ignored = [key for key in others if f.plain_name(key) not in also]
    return {field: column for field, column in found.items() if column}, ignored


def is_named_like_gold(key: str, cells: Sequence[Any]) -> bool:
    """Tell a column whose name speaks of the right answer, and whose cells are more than flags and scores."""
    name = f.plain_name(key)
    is_answer = f.mentions(name, "answer _ans_ respon repl output result text")
    is_gold = f.mentions(name, _GOLD) or (is_answer and f.mentions(name, _MAY_BE_GOLD)) or _means(key, "ground_truth")
    texts = (cell[0] if isinstance(cell, list) and cell else cell for cell in cells)
    words = (text for text in texts if isinstance(text, str) and not f.is_blank(text) and f.as_label(text) is None)
    is_other = f.mentions(name, f"{_NOT_AN_ANSWER} {_ABOUT_THE_RUN}")
    return is_gold and not is_other and not all(map(_FIGURE.fullmatch, words))


def likeliest(rows: Sequence[_Cells], wanted: Sequence[str], taken: Collection[str], least: int) -> dict[str, str]:
    """Return the likeliest path for each wanted field that has one whose fit is at least `least`."""
    roots = [each if each.startswith("$") else "$" + step_to(each) for each in taken]
    texts = {
        path: found
        for path, values in leaves(map(opened, rows[:8])).items()
        if (found := [value for value in values if isinstance(value, str) and value.strip()])
        and not any(f"{path}.".startswith((f"{root}.", f"{root}[")) for root in roots)
        and not f.mentions(f.plain_name(path), _ABOUT_THE_RUN)
    }
    chosen: dict[str, str] = {}
    for field in (field for field in _HINTS if field in wanted):
        fits = {path: _fit(field, path, values) for path, values in texts.items() if path not in chosen.values()}
        if fits and max(fits.values()) >= (2 if field == "reference" else least):
            chosen[field] = max(fits, key=fits.__getitem__)
    # A reply that is logged twice must not be offered as its own reference.
    said = texts.get(chosen.get("answer", ""), [])
    if any(" " in text for text in said) and texts.get(chosen.get("reference", "")) == said:
        del chosen["reference"]
    return chosen


def _fit(field: str, path: str, values: list[str]) -> float:
    """Score a path: 1 for values that look right, 1 for its name, and a little more for longer texts."""
    length, is_list = median(map(len, values)), "[*]" in path
    is_prose = any(" " in value or not value.isascii() for value in values)
    named = {name for name, stems in _HINTS.items() if f.mentions(f.plain_name(path), stems)}
    if field == "contexts":
        looks = is_prose and length > (20 if is_list else 200) and (is_list or field in named)
        return looks * (1 + (field in named and "reference" not in named) + min(length, 2000) / 4000)
    if field == "reference":
        is_unfit = "[*]" in path[:-3] or f.mentions(f.plain_name(path.rpartition(".")[2]), _NOT_AN_ANSWER)
    else:
        is_unfit = is_list or not any(map(str.isalpha, "".join(values))) or (field == "answer" and "reference" in named)
    if is_unfit:
        return 0
    if field == "question":
        return (field in named) + sum(value.rstrip().endswith(("?", "？")) for value in values) / len(values) * 1.2
    fit = 1 + is_prose if field in named else (is_prose and length > 40) - ("contexts" in named)
    return fit + min(length, 500) / 1000


def as_options(fields: dict[str, str]) -> str:
    return " ".join(f"--field {shlex.quote(f'{name}={path}')}" for name, path in fields.items())


def offer_mapping(rows: Sequence[_Cells], wanted: Sequence[str], taken: Collection[str]) -> str:
    """Say which paths the rows hold, and which mapping to try. `taken` are the columns and paths of other fields."""
    paths = list(leaves(map(opened, rows[:8])))
    listed = ", ".join(paths[:_MOST_LISTED]) + (f" and {len(paths) - _MOST_LISTED} more" * (len(paths) > _MOST_LISTED))
    guess = likeliest(rows, wanted, taken, 1)
    for outer, _, inner in (path.partition("[*].") for path in reversed(paths) if "question" in wanted):
        if inner.lower() in ("question", "query", "user_input"):
            guess = {"rows": f"$..{outer.rpartition('.')[2]}"}
    if "rows" in guess or wanted[0] in guess:
        return f"its rows hold {listed}. The likeliest mapping is {as_options(guess)}{IN_A_JOB}"
    return f"its rows hold {listed}. Say where each field is with --field {wanted[0]}=PATH{IN_A_JOB}"

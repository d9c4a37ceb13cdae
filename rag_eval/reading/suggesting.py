"""Offers a mapping for a file whose fields were not found, from the names and the looks of its values."""

import re
import shlex
from collections.abc import Collection, Sequence
from statistics import median

from rag_eval.reading import fields as f
from rag_eval.reading.mapping import opened
from rag_eval.reading.paths import leaves, step_to
from rag_eval.reading.rows import Row

_MOST_LISTED = 30
_HINTS = {
    "question": r"quest|quer|prompt|input|ask|user|frage|pregunt|pergunt|domand|vraag|вопрос|问题|質問|질문|^q$",
    "reference": r"truth|gold|expect|erwart|esperad|attendu|referen|ideal|target|correct|^gt|_gt$|^ref$|标准|正解|정답",
    "answer": r"answer|resp|output|^out$|repl|result|generat|predict|bot|antwort|réponse|ответ|回答|答案|답변|^a$",
    "contexts": r"context|chunk|passage|doc|source|hit|retriev|evidence|snippet|kontext|quelle|上下文|检索",
}
_NESTED_QUESTION = re.compile(r"\$[^*]*\.(\w+)\[\*\]\.(?:question|query|user_input)", re.IGNORECASE)
_ABOUT_THE_RUN = re.compile(r"reason|explan|rational|feedback|judge|claim|error|system|template|metric|comment|label")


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
    if field == "reference" and re.search(
        r"source|doc|file|chunk|page|tool|url|context|categor|intent|tag|keyword|_id", path.lower()
    ):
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

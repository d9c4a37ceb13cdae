"""LongBench v2, of four-option questions about long documents, and LongBench Pro.

Pro has eleven kinds of task in English and Chinese, and each of its rows carries its own instructions.
"""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field

from ruler.documents import files
from ruler.documents.cases import Benchmark, LoadOptions, Question, Room, Suite, SuiteCase, fill
from ruler.documents.files import Text
from ruler.errors import RulerError

_V2_DATA = ("THUDM/LongBench-v2", "data.json", "2b48e494f2c7a2f0af81aae178e05c7e1dde0fe9")
_PROMPT = ("THUDM/LongBench/2e00731f8d0bff23dc4325161044d0ed8af94c1e", "prompts/0shot.txt")
_V2_ROWS = 503
_SLOTS = ("$DOC$", "$Q$", "$C_A$", "$C_B$", "$C_C$", "$C_D$")
_OWN_PROMPT = (
    "A document follows, and after it a question with four options.\n\n$DOC$\n\nQuestion: $Q$\n"
    "(A) $C_A$\n(B) $C_B$\n(C) $C_C$\n(D) $C_D$\n\n"
    'Pick one option, and write nothing but "My choice is (its letter)".'
)
# The prompt's last line shows the form of the reply in quotation marks.
_CUE = re.compile(r'"([^"(\n]+) \([^"\n]*\)"[^"\n]*\s*\Z')
_PRO_DATA = ("caskcsg/LongBench-Pro", "longbench_pro.json", None)
_PRO_ROWS = 1500
_SUMMARY = "T4"
_TASKS = {
    "ndcg": ("T1",),
    "ordered_pairs": ("T2", "T6.3"),
    "first_line": ("T3", "T11"),
    "line_f1": ("T5", "T6.2", "T7", "T9"),
    "line_recall": ("T6.1", "T8", "T10"),
}
_SCORERS = {code: scorer for scorer, codes in _TASKS.items() for code in codes}


class _Row(files.SuiteRow):
    id: Text


_RowT = TypeVar("_RowT", bound=_Row)


def _read(options: LoadOptions, source: tuple[str, str, str | None], shape: type[_RowT]) -> tuple[Path, list[_RowT]]:
    """Read the file that `data` names or, in a folder, the one with the makers' name or else the only JSON file."""
    path, name = options.data or files.from_hub(*source), source[1]
    if path.is_dir():
        found = files.files_in(path, name) or files.files_in(path, "*.json") + files.files_in(path, "*.jsonl")
        if len(found) != 1:
            raise RulerError(f"{path} should hold one {name}, or one JSON file, but has {len(found)}; name the file")
        path = found[0]
    rows = files.read_rows(path, shape)
    [(commonest, count)] = Counter(row.id for row in rows).most_common(1)
    if count > 1:
        raise RulerError(f"{path}: {count} rows have the id {commonest[:80]!r}; give each its own")
    return path, sorted(rows, key=lambda row: row.id)


class _ChoiceRow(_Row):
    id: Text = Field(alias="_id")
    domain: Text
    difficulty: Text
    length: Text
    question: Text
    a: Text = Field(alias="choice_A")
    b: Text = Field(alias="choice_B")
    c: Text = Field(alias="choice_C")
    d: Text = Field(alias="choice_D")
    answer: Literal["A", "B", "C", "D"]
    context: Text


def _load_v2(options: LoadOptions) -> Benchmark:
    _, rows = _read(options, _V2_DATA, _ChoiceRow)
    makers = files.makers_source(options.data, *_PROMPT)
    template = _OWN_PROMPT if makers is None else makers
    cue = _CUE.search(template)
    if not cue or not all(slot in template for slot in _SLOTS):
        raise RulerError("0shot.txt is not LongBench v2's prompt; copy it again from the makers, or remove it")
    questions: list[Question] = [partial(_v2_cases, row, template, cue[1]) for row in rows]
    labels = [files.OWN_WORDING.format(_PROMPT[1])] if makers is None else []
    return Benchmark({"": questions}, labels, _V2_ROWS)


def _v2_cases(row: _ChoiceRow, template: str, cue: str, _: Room) -> list[SuiteCase]:
    values = (value.strip() for value in (row.context, row.question, row.a, row.b, row.c, row.d))
    case = SuiteCase(
        id=row.id,
        question=row.question,
        text=fill(template, dict(zip(_SLOTS, values, strict=True))),
        references=[row.answer],
        scorer="letter",
        cue=cue,
        groups={"difficulty": row.difficulty, "length": row.length, "domain": row.domain},
    )
    return [case]


V2 = Suite("LongBench v2", _load_v2, output_tokens=128, temperature=0.1)


class _ProRow(_Row):
    context: Text
    language: Text
    token_length: Text
    primary_task: Text
    secondary_task: Text
    contextual_requirement: Text
    difficulty: Text
    question_nonthinking: Text
    answer: list[Text] = Field(min_length=1)

    @property
    def codes(self) -> tuple[str, str]:
        """Such as T6.2 and T6."""
        code = self.secondary_task.strip().partition(" ")[0]
        return code, code.partition(".")[0]


def _load_pro(options: LoadOptions) -> Benchmark:
    path, rows = _read(options, _PRO_DATA, _ProRow)
    kept = [row for row in rows if _SUMMARY not in row.codes]
    if not kept:
        raise RulerError(f"{path} holds only summaries ({_SUMMARY}), which Leadline does not score")
    questions: list[Question] = [partial(_pro_cases, row, _scorer(row)) for row in kept]
    labels = [
        f"The summaries ({_SUMMARY}, {len(rows) - len(kept):,} rows) are left out: their score needs an 8B embedder.",
        "Each question is asked once and by default greedily, where the official protocol takes the mean of three "
        "runs at the model's own sampling.",
    ]
    return Benchmark({"": questions}, labels, _PRO_ROWS)


def _scorer(row: _ProRow) -> str:
    for code in row.codes:
        if code in _SCORERS:
            return _SCORERS[code]
    raise RulerError(f"row {row.id[:80]!r}: secondary_task should begin with a known code, such as T3.1")


def _pro_cases(row: _ProRow, scorer: str, _: Room) -> list[SuiteCase]:
    case = SuiteCase(
        id=row.id,
        question=row.question_nonthinking,
        text=row.context + "\n" * 4 + row.question_nonthinking,
        references=row.answer,
        scorer=scorer,
        groups={
            "task": row.primary_task,
            "length": row.token_length,
            "difficulty": row.difficulty,
            "language": row.language,
            "context needed": row.contextual_requirement,
        },
    )
    return [case]


PRO = Suite("LongBench Pro", _load_pro, output_tokens=1024)

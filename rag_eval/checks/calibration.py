"""Holds a judge's verdicts under a rubric against a person's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rag_eval.errors import DataError
from rag_eval.judges.calibration import agreement
from rag_eval.metrics import Case
from rag_eval.reading import parse_answer, read_rows
from rag_eval.reading.fields import by_plain_name, plain_name, show
from rag_eval.reading.matching import row_id, wording
from rag_eval.reading.rows import Row, convert_rows
from rag_eval.score import ScoredAnswer

_VERDICTS = dict.fromkeys(("pass", "passed", "true", "yes", "y", "ok", "1", "1.0"), True)
_VERDICTS |= dict.fromkeys(("fail", "failed", "false", "no", "n", "0", "0.0"), False)


def read_verdicts(path: Path, field: str) -> list[tuple[Case, bool]]:
    """Return each answer that has a verdict, with whether it passes."""

    def read(row: Row, number: int) -> tuple[Case, bool] | None:
        given = by_plain_name(row.fields).get(plain_name(field))
        if not (word := "" if given is None else wording(str(given)).strip(".*")):
            return None
        if word not in _VERDICTS:
            raise DataError(f"{field}: {show(given)} is not a verdict; write pass or fail")
        return Case.unlabelled(parse_answer(row.fields, row_id(number))), _VERDICTS[word]

    labelled = [each for each in convert_rows(read_rows(path), [], read) if each]
    _require_both([passes for _, passes in labelled], f"have a verdict in `{field}` (--label names the field)")
    return labelled


def compare_verdicts(name: str, labelled: Sequence[tuple[ScoredAnswer, bool]]) -> dict[str, Any]:
    """Return the agreement over the answers that the judge scored, and those on which it differs."""
    scored = [(case, passes) for case, passes in labelled if name in case.scores]
    _require_both([passes for _, passes in scored], "were scored")
    scores = np.array([case.scores[name] for case, _ in scored])
    clusters = [case.answer.conversation_id or case.answer.question or id(case) for case, _ in scored]
    figures = agreement(np.array([not passes for _, passes in scored]), scores < 1, scores, clusters).model_dump()
    figures["passing_mean"] = figures.pop("faithful_mean")
    figures["disagreements"] = [
        {"id": case.answer.id, "label": "pass" if passes else "fail", "reason": case.reasons[name]}
        for case, passes in scored
        if case.scores[name] != passes
    ]
    return figures


def _require_both(verdicts: Sequence[bool], state: str) -> None:
    passing, failing = verdicts.count(True), verdicts.count(False)
    if min(passing, failing) < 2:
        raise DataError(
            f"{passing} passing and {failing} failing answers {state}; it takes 2 of each, and 30 for figures to act on"
        )

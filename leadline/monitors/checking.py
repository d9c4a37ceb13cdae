"""Scores production answers as they arrive, by the metrics that are cheap enough for every answer."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from leadline.core.shapes import explain
from leadline.judges import arrival_judge
from leadline.labels.kinds import FAITHFUL, digests_of, digests_without_gold
from leadline.monitors.spec import MonitorSettings
from leadline.store.columns import JsonText
from rag_eval.citations import CitationReport
from rag_eval.citations.plausibility import FROM_MARKERS, weigh_signs
from rag_eval.citations.report import Sign
from rag_eval.conversation import band
from rag_eval.errors import DataError
from rag_eval.judges.base import Failure
from rag_eval.judges.words import WORDS
from rag_eval.metrics import Case, Count
from rag_eval.metrics.steps import has_only_failures
from rag_eval.metrics.strata import query_length_band
from rag_eval.reading import parse_answer
from rag_eval.records import Answer
from rag_eval.score import MODEL_NOT_LOADED, score

LONGEST_ID = 500
_MOST_TAGS = 10
_LONGEST_LABEL = 80
_REMEMBERED = 20


@dataclass(frozen=True)
class Checked:
    answer: Answer
    citations: CitationReport
    counts: dict[str, Count]
    """For each metric that applies to it."""
    failures: dict[str, Failure]
    strata: list[str]
    is_sampled: bool
    reasons: dict[str, str]
    """What the monitor's own checks said of it."""
    answer_json: JsonText
    citations_json: JsonText
    """Made here, so that the monitor's lock is not held for it."""


def read_answer(row: Any, fields: Mapping[str, str] | None = None) -> Answer:
    try:
        return parse_answer(row, None, fields)
    except ValidationError as error:
        raise DataError(explain(error.errors()[:5])) from None


def check_answer(answer: Answer, settings: MonitorSettings) -> Checked:
    if len(answer.id) > LONGEST_ID:
        raise DataError(f"id: it is over {LONGEST_ID} characters long; send a shorter one, or a hash of it")
    answer = settings.style.apply(answer)
    case = Case.unlabelled(answer, settings.citation_style == "quotes")
    reader = arrival_judge() if settings.sample_rate else None
    [found] = score([case], [metric for metric in settings.metrics.values() if not metric.judged], reader or WORDS)
    if reader and reader.problem:
        message = f"Only unmistakable refusals are seen, because their classifier could not be loaded: {reader.problem}"
        found.failures["abstention_rate"] = Failure(kind=MODEL_NOT_LOADED, message=message)
    counts: dict[str, Count] = {name: ratio for name, ratio in found.ratios.items() if ratio[1]}
    counts |= {name: (value, 1) for name, value in found.scores.items()}
    # A refusal makes no claim, so judging it would spend the budget on nothing.
    is_sampled = not found.abstained and not has_only_failures(answer) and _lot(answer.id) < settings.sample_rate
    texts = answer.model_dump_json(exclude_unset=True), found.citations.model_dump_json(exclude_none=True)
    return Checked(
        answer,
        found.citations,
        counts,
        found.failures,
        _strata(answer),
        is_sampled,
        found.reasons,
        *map(JsonText, texts),
    )


def digests_of_answer(answer: Answer) -> dict[str, str]:
    """Return the hashes under which a production answer's labels are kept."""
    return digests_without_gold(digests_of(Case.unlabelled(answer).question, answer)[FAITHFUL.name])


def scores_of(counts: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {metric: hits / total for metric, (hits, total) in counts.items()}


def _strata(answer: Answer) -> list[str]:
    values = {
        "query_length": [query_length_band(answer.question)] if answer.question else [],
        "corpus_size": [] if answer.corpus_size is None else [_size_band(answer.corpus_size)],
        "release": [answer.release] if answer.release else [],
        "turn": [band(answer.turn)] if answer.turn else [],
        "tag": answer.tags[:_MOST_TAGS],
    }
    return list(dict.fromkeys(f"{name}:{each[:_LONGEST_LABEL]}" for name, some in values.items() for each in some))


def _size_band(size: int) -> str:
    if size >= 10**9:
        return "1,000,000,000 or more"
    floor = 10 ** (len(str(size)) - 1)
    return "under 100" if size < 100 else f"{floor:,} to {10 * floor - 1:,}"


def _lot(answer_id: str) -> float:
    """Return a number from 0 to 1 that depends on the id alone, so that the sample can be drawn again."""
    return int.from_bytes(hashlib.sha256(answer_id.encode()).digest()[:6]) / 2**48


def withhold_misread(batch: Sequence[Checked], remembered: list[list[str]]) -> None:
    """Weigh the batch with the answers just before it, whose kinds of sign `remembered` holds and is given."""
    answered = [checked for checked in batch if not checked.citations.abstained]
    earlier = list(remembered)
    remembered += ([sign.kind for sign in each.citations.signs] for each in answered[-_REMEMBERED:])
    del remembered[:-_REMEMBERED]
    examples: dict[str, Sign] = {sign.kind: sign for each in answered for sign in each.citations.signs}
    if not any(sign.example for sign in examples.values()):
        return
    # An example is some of an answer's text, so none is kept: the batch's own stand in.
    before = [[examples.get(kind) or Sign.model_validate({"kind": kind}) for kind in kinds] for kinds in earlier]
    doubt = weigh_signs([*before, *(each.citations.signs for each in answered)])
    # Answers that lack their contexts are counted as `uncheckable` already.
    if not doubt or doubt.kind == "unrecorded":
        return
    for checked in answered:
        if any(sign.kind == doubt.kind for sign in checked.citations.signs):
            checked.failures["citation_miss_rate"] = Failure(kind="misread", message=f"{doubt.message}.")
            for name in FROM_MARKERS:
                checked.counts.pop(name, None)

"""The groups that a question falls into, for breaking a metric down."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import get_args

from rag_eval.conversation import BANDS
from rag_eval.records import Answer, Context, Corpus, Question, QuestionType
from rag_eval.retrieval.gold import GoldSpan
from rag_eval.text.normalise import UNSPACED

_ZONES = ("first", "middle", "last")
_RANKS = {"1": 1, "2-3": 3, "4-10": 10, "11+": math.inf}
STRATA: dict[str, tuple[str, ...]] = {
    "type": get_args(QuestionType),
    "document": (),
    "gold_rank": tuple(_RANKS),
    "document_position": _ZONES,
    "prompt_position": _ZONES,
    "query_length": ("short", "medium", "long"),
    "tag": (),
    "turn": BANDS,
    "conversation_length": BANDS,
}
"""Each dimension's values, where they are known beforehand."""

_UNSPACED = re.compile(f"[{UNSPACED}]")


def query_length_band(text: str) -> str:
    """short (up to 7 words), medium (up to 20) or long. Two characters of an unspaced script count as a word."""
    spaced, characters = _UNSPACED.subn(" ", text)
    words = sum(any(map(str.isalnum, word)) for word in spaced.split()) + characters / 2
    return "short" if words <= 7 else "medium" if words <= 20 else "long"


def find_strata(
    question: Question, answer: Answer, corpus: Corpus | None, gold: Sequence[tuple[int, GoldSpan]]
) -> dict[str, list[str]]:
    """A question with spans in two zones is in both. A stratum that cannot be told is left out."""
    documents = corpus or {}
    in_document = [
        _zone(span.start, span.end, len(documents[span.document]))
        for span in question.spans
        if documents.get(span.document)
    ]
    strata: dict[str, list[str]] = {
        "type": [question.type] if question.type else [],
        "document": [span.document for span in question.spans if span.document],
        "gold_rank": [band for band, last in _RANKS.items() if gold and gold[0][0] < last][:1],
        "document_position": in_document,
        "prompt_position": _prompt_zones(answer.contexts, gold),
        "query_length": [query_length_band(question.question)] if question.question.strip() else [],
        "tag": question.tags + answer.tags,
    }
    return {name: list(dict.fromkeys(values)) for name, values in strata.items() if values}


def _prompt_zones(contexts: Sequence[Context], gold: Sequence[tuple[int, GoldSpan]]) -> list[str]:
    """The contexts are taken to stand in the prompt in the order given."""
    if any(context.text is None for context in contexts):
        return []
    starts = list(accumulate((len(context.text or "") for context in contexts), initial=0))
    return [_zone(starts[index] + span.start, starts[index] + span.end, starts[-1]) for index, span in gold]


def _zone(start: int, end: int, length: int) -> str:
    middle = (start + end) / 2 / length
    return "first" if middle < 0.1 else "last" if middle > 0.9 else "middle"

"""How many requests and tokens the LLM judge will take, worked out from sizes alone."""

from collections.abc import Collection
from typing import NamedTuple

from rag_eval.judges import citation_support, planted
from rag_eval.judges.llm.judge import TOP_PASSAGES
from rag_eval.judges.llm.passages import EXCERPT, SHORT

BYTES_A_TOKEN = 4
# The tokens of each prompt's instructions and examples.
_REVIEW, _STATEMENTS, _VERDICTS, _CITATIONS, _RELEVANCY, _PRECISION, _RECALL = 650, 500, 1000, 450, 600, 1100, 1400
_RUBRIC, _REASON = 200, 50


class Cost(NamedTuple):
    requests: float
    prompt_tokens: float
    completion_tokens: float


class Sizes(NamedTuple):
    """The tokens of an answer, of its gold answer and of its passages, and how many passages there are."""

    answer: float
    gold: float
    passages: float
    passage_count: int


def answer_costs(
    sizes: Sizes, metrics: Collection[str], rubrics: Collection[bool], top: int | None, *, is_sound: bool
) -> list[Cost]:
    """List the requests about one answer. For a sound one, the nearest passages support every claim.

    `rubrics` says of each whether it reads the passages.
    """
    answer, gold, whole, count = sizes
    is_long, excerpt = whole * BYTES_A_TOKEN > SHORT, EXCERPT / BYTES_A_TOKEN
    verdicts = 3 * answer + _REASON
    costs = [Cost(1, _REVIEW + 2 * answer + gold, 2 * _REASON + 2 * gold)]
    costs += [Cost(1, _RUBRIC + answer + whole * reads_passages, _REASON) for reads_passages in rubrics]
    if "faithfulness" in metrics:
        reads = [whole] if not is_long else [excerpt] if is_sound else [excerpt, whole]
        costs += [Cost(1, _STATEMENTS + answer, 1.5 * answer)]
        costs += [Cost(1, _VERDICTS + 1.5 * answer + read, verdicts) for read in reads]
    if not set(citation_support.METRICS).isdisjoint(metrics):
        costs += [Cost(1, _CITATIONS + 2 * answer + min(whole, excerpt), verdicts)] * (1 if is_sound else 2)
    if "response_relevancy" in metrics:
        costs += [Cost(1, _RELEVANCY + answer, _REASON)]
    if is_long and top:
        whole, count = min(whole * min(top / count, 1), excerpt * top / TOP_PASSAGES), min(count, top)
    if gold and "context_precision" in metrics:
        costs += [Cost(count, count * (_PRECISION + gold) + whole, count * _REASON)]
    if gold and "context_recall" in metrics:
        costs += [Cost(1, _RECALL + gold + whole, 3 * gold + _REASON)]
    return costs


def judge_test_cost(*, is_sound: bool) -> Cost:
    """Each planted answer takes two requests. One more tests roles, and one tells if stored verdicts still stand."""
    count = planted.FEWEST if is_sound else planted.MOST
    return Cost(2 * count + 2, count * (_STATEMENTS + _VERDICTS + 300) + _REVIEW, (count + 1) * 2 * _REASON)

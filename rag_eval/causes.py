"""Why a question failed."""

from typing import Literal

from rag_eval.score import ScoredAnswer

Cause = Literal["not_retrieved", "retrieved_unused", "wrong", "off_topic", "unsupported", "cited_wrongly"]

FAITHFUL = 0.9
_CORRECT = 0.5
_RETRIEVED = 0.5


def failure_cause(scored: ScoredAnswer, faithful_from: float = FAITHFUL) -> Cause | None:
    """Return the earliest stage that went wrong, or None for a question that did not fail."""
    scores = scored.scores
    correctness, faithfulness, recall = map(scores.get, ("correctness", "faithfulness", "span_recall"))
    is_wrong = scores.get("wrong_abstention_rate") == 1 or (correctness is not None and correctness < _CORRECT)
    is_unfaithful = not scored.abstained and faithfulness is not None and faithfulness < faithful_from
    # A right answer may rest on a passage other than the gold one, so poor retrieval alone fails only the ungraded.
    if recall is not None and recall < _RETRIEVED and (is_wrong or is_unfaithful or correctness is None):
        return "not_retrieved"
    if is_wrong:
        return _cause_of_wrong_answer(scored, is_unfaithful)
    if is_unfaithful or scores.get("right_abstention_rate") == 0:
        return "unsupported"
    if correctness is None and scores.get("answer_relevance") == 0:
        return "off_topic"
    report = scored.citations
    return "cited_wrongly" if report.misses or report.wrong_sources or report.uncited else None


def _cause_of_wrong_answer(scored: ScoredAnswer, is_unfaithful: bool) -> Cause:
    if "span_recall" in scored.scores or scored.gold or scored.answer_in_contexts:
        return "retrieved_unused"
    if scored.answer_in_contexts is False:
        return "not_retrieved"
    # Nothing shows what was retrieved, so the retriever is not blamed.
    return "unsupported" if is_unfaithful else "wrong"

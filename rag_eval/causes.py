"""Why a question failed: the stage that went wrong, and the finer kind that a finding names."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from rapidfuzz import fuzz

from rag_eval.metrics import Case
from rag_eval.records import Corpus, Span
from rag_eval.retrieval.folding import LETTERS
from rag_eval.retrieval.gold import find_gold
from rag_eval.score import ScoredAnswer

Cause = Literal["not_retrieved", "retrieved_unused", "wrong", "off_topic", "unsupported", "incomplete", "cited_wrongly"]

FAITHFUL = 0.9
_CORRECT = 0.5
_RETRIEVED = 0.5
_WHOLE, _ALIKE, _DISTINCTIVE = 0.9, 80, 30
_FIGURE = re.compile(r"\d+")


class Kind(NamedTuple):
    fact: str
    """What happened, to follow "In 12 answers"."""
    fix: str


KINDS = {
    "tool_failed": Kind("a tool call failed", "Fix the tool first; each sample's steps show the error."),
    "nothing_retrieved": Kind("nothing was retrieved", "Check the index, and any filter or least score."),
    "not_in_corpus": Kind("no passage of the corpus has the gold answer", "Add a document, or correct the question."),
    "never_retrieved": Kind("the gold's document is never retrieved", "Check that the index holds that text."),
    "outdated": Kind("a passage has another version of the gold text", "Index the current documents, and no others."),
    "dropped": Kind("a search found the gold passage, but it did not reach the model", "See what filters results."),
    "ranked_low": Kind("the gold passage ranked too low to be retrieved", "Raise top k, or improve the search."),
    "split": Kind("the gold text was split across chunks", "Use larger chunks, or more overlap."),
    "not_retrieved": Kind("no passage had the gold answer", "Give the questions spans, to learn where it ranks."),
    "refused": Kind("the gold passage was retrieved and the model refused", "Soften the instruction to refuse."),
    "misread": Kind("the gold passage was retrieved and the answer is wrong", "Work on the prompt or the model."),
    "not_refused": Kind("an unanswerable question was answered", "Tell the model to refuse such questions."),
    "unsupported": Kind("a claim is in none of the passages", "Tell the model to say only what its passages do."),
    "incomplete": Kind("facts of the gold answer are left out", "Ask for fuller answers; each sample lists the facts."),
    "off_topic": Kind("the reply does not answer the question", "See that the question reaches the prompt."),
    "wrong": Kind("the answer is wrong and no passages are recorded", "Record `contexts`, to learn why."),
}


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


def kind_of_failure(cause: str | None, gap: str | None, scores: Mapping[str, float]) -> str | None:
    """Return the finer kind of a failure, from its cause and from what `find_gap` saw in its passages."""
    if cause in (None, "cited_wrongly"):
        return None
    if scores.get("right_abstention_rate") == 0:
        return "not_refused"
    if gap:
        return gap
    if cause == "retrieved_unused":
        return "refused" if scores.get("wrong_abstention_rate") == 1 else "misread"
    return cause


def find_gap(case: Case, scored: ScoredAnswer) -> str | None:
    """Say what kept the gold text from reaching the model whole, if anything did. The answer may still be right."""
    answer = case.answer
    gaps = [_gap_in_span(case, span) for span in case.question.spans] if case.retrieval and answer.contexts else []
    if (gaps and not any(gaps)) or (not gaps and scored.answer_in_contexts):
        return None
    if any(step.error for step in answer.steps or ()):
        return "tool_failed"
    if any(scored.missed_gold.values()):
        return "dropped"
    if case.has_contexts and not answer.contexts:
        return "nothing_retrieved"
    return next((gap for gap in ("outdated", "ranked_low", "split") if gap in gaps), None)


def _gap_in_span(case: Case, span: Span) -> str | None:
    contexts = case.answer.contexts
    alone = case.question.model_copy(update={"spans": [span]})
    pieces = case.gold_spans if len(case.question.spans) == 1 else find_gold(alone, contexts, case.corpus)
    if any(piece.end - piece.start >= _WHOLE * len(span.text.strip()) for _, piece in pieces):
        return None
    texts = [context.text for context in contexts if context.text]
    # The retrieval metrics go by a chunk's place in its document, even if its words or its markup were changed.
    is_placed = not pieces and case.retrieval["span_recall"] >= _WHOLE
    changed = (
        texts if is_placed else [near for text in texts if (near := _other_version(case.corpus or {}, span, text))]
    )
    if changed and not _still_answers(case, span, " ".join(changed)):
        return "outdated"
    if pieces or (texts and len(span.text) * _WHOLE > max(map(len, texts))):
        return "split"
    return None if is_placed else "ranked_low"


def _other_version(corpus: Corpus, span: Span, text: str) -> str | None:
    """Return the part of a passage that is nearly the gold text, in words that the corpus does not have."""
    is_comparable = span.document in corpus and _DISTINCTIVE <= len(span.text) <= len(text)
    if not (match := is_comparable and fuzz.partial_ratio_alignment(span.text, text, score_cutoff=_ALIKE)):
        return None
    found = text[match.dest_start : match.dest_end]
    is_current = found.translate(LETTERS) in LETTERS.document(corpus[span.document]).text
    return None if is_current or any(found in document for document in corpus.values()) else found


def _still_answers(case: Case, span: Span, text: str) -> bool:
    """Tell whether a text has the gold answer's words or, if the gold answer is no quote, the gold text's figures."""
    if quoted := [gold for each in case.golds if (gold := each.translate(LETTERS)) in span.text.translate(LETTERS)]:
        return any(gold in text.translate(LETTERS) for gold in quoted)
    return set(_FIGURE.findall(span.text)) <= set(_FIGURE.findall(text))

"""Whether the passages that a sentence cites support it, as defined by ALCE (Gao and others, 2023)."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from rag_eval.citations.check import check_citations
from rag_eval.citations.report import CheckedCitation
from rag_eval.judges.base import Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.records import Answer, Context

METRICS = ("citation_precision", "citation_recall")


class _Link(NamedTuple):
    """One source cited for one stretch of the answer. `contexts` is empty when the source was not retrieved."""

    name: str | None
    contexts: frozenset[int]
    claims: tuple[Statement, ...]


def score(
    answer: Answer, claims: Sequence[Statement], supports: Callable[[Statement, Sequence[Context]], bool]
) -> dict[str, float]:
    """Recall is the share of claims that their cited passages support; an uncited claim is not supported.

    Precision is the share of citations that support their claim, alone or as a needed part of those cited with them.
    It does not apply to an answer that cites nothing.
    """
    if not claims:
        raise Unscorable("no_claims", "No claim was found in the answer.")
    links = _links(answer, claims)

    @cache
    def holds(claim: Statement, cited: frozenset[int]) -> bool:
        return bool(cited) and supports(claim, [answer.contexts[number] for number in sorted(cited)])

    def needed(link: _Link, claim: Statement) -> bool:
        return holds(claim, link.contexts) or (
            holds(claim, together[claim]) and not holds(claim, together[claim] - link.contexts)
        )

    together = {
        claim: frozenset(n for link in links if claim in link.claims for n in link.contexts) for claim in claims
    }
    backed = {claim for link in links for claim in link.claims if holds(claim, link.contexts)}
    scores = {
        "citation_recall": sum(claim in backed or holds(claim, together[claim]) for claim in claims) / len(claims)
    }
    if links:
        right = sum(any(needed(link, claim) for claim in link.claims) for link in links)
        scores["citation_precision"] = right / len(links)
    return scores


def cited_by(answer: Answer) -> set[int]:
    """Return the places, among the answer's contexts, of those that it cites."""
    return {number for citation in check_citations(answer).citations for number in _cited(answer, citation)}


def cited_contexts(answer: Answer, claims: Sequence[Statement]) -> dict[Statement, list[Context]]:
    """Return the passages that each claim cites, without those whose text was not recorded."""
    numbers: dict[Statement, set[int]] = {claim: set() for claim in claims}
    for citation in check_citations(answer).citations:
        for claim in _backed(citation, claims, answer.answer):
            numbers[claim] |= _cited(answer, citation)
    return {
        claim: [answer.contexts[number] for number in sorted(cited) if answer.contexts[number].text]
        for claim, cited in numbers.items()
    }


def _links(answer: Answer, claims: Sequence[Statement]) -> list[_Link]:
    links = []
    for citation in check_citations(answer).citations:
        cited = _cited(answer, citation)
        if any(answer.contexts[number].text is None for number in cited) or (
            not cited and citation.outcome == "uncheckable"
        ):
            raise Unscorable("no_context_text", "A cited source has no recorded text. Record the text of each source.")
        if backs := _backed(citation, claims, answer.answer):
            links.append(_Link(citation.context, cited, backs))
    return list(dict.fromkeys(links))


def _cited(answer: Answer, citation: CheckedCitation) -> frozenset[int]:
    """A citation that names a document cites all of that document's contexts."""
    name = citation.context or (citation.found.context if citation.found else None)
    numbers = {number for number, context in enumerate(answer.contexts) if context.id == name}
    written = " ".join([answer.answer, *(each.context or "" for each in answer.citations or [])])
    documents = {answer.contexts[number].document for number in numbers if name and name not in written}
    named = {document for document in documents if document and document in written}
    return frozenset(numbers | {number for number, context in enumerate(answer.contexts) if context.document in named})


def _backed(citation: CheckedCitation, claims: Sequence[Statement], text: str) -> tuple[Statement, ...]:
    """A citation with no place backs the whole answer, and one on a lead-in backs what follows."""
    start, end = citation.answer_start, citation.answer_end
    if start is None or end is None:
        return tuple(claims)
    within = tuple(claim for claim in claims if claim.start < end and start < claim.end)
    if not within and text[start:end].rstrip("* ").endswith((":", "：")):
        return tuple(claim for claim in claims if claim.start >= end)
    return within

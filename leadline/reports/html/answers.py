"""A RAG answer laid out for reading: alone, with its claims, citations and contexts, or beside another reply."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from leadline.engine.jobs.shapes import SampleView
from leadline.evaluations.rag.shapes import RagSample
from leadline.labels.audit import Item
from leadline.labels.kinds import KINDS, REFUSED, Labels
from leadline.reports.html.marks import Segment, Span, differences, highlight
from rag_eval.citations.report import CheckedCitation
from rag_eval.judges.base import Claim
from rag_eval.records import Context
from rag_eval.retrieval.gold import GoldSpan
from rag_eval.score import ScoredAnswer

_MARGIN = 600
_MOST_UNMARKED = 10
_OPINIONS = {
    "faithful": ("not faithful", "faithful"),
    "correct": ("wrong", "correct"),
    REFUSED: ("an answer", "a refusal"),
}
_LONGEST_TEXT, _MOST_CONTEXTS, _SIDE_MARGIN = 3000, 12, 400


@dataclass(frozen=True)
class ShownContext:
    context: Context
    pieces: list[Segment]
    kinds: set[str]


@dataclass(frozen=True)
class ShownAnswer:
    pieces: list[Segment]
    claims: list[tuple[Claim, str | None]]
    """Each claim comes with the words of its evidence."""
    set_aside: list[tuple[str, str]]
    """The role and the words of each sentence that is no claim, and so was not checked."""
    citations: list[CheckedCitation]
    """Misses come first."""
    prose_misses: list[CheckedCitation]
    uncited: bool
    contexts: list[ShownContext]
    contexts_left_out: int

    @property
    def is_shortened(self) -> bool:
        return bool(self.contexts_left_out) or any(piece.left_out for each in self.contexts for piece in each.pieces)


def show_answer(scored: ScoredAnswer, *, whole: bool = False) -> ShownAnswer:
    """Lay out the answer. Unless `whole` is set, long contexts are cut down to what is marked in them."""
    answer, report, claims, gold = scored.answer, scored.citations, scored.claims, scored.gold
    citations = report.citations
    contexts = list(_contexts(answer.contexts, citations, gold, whole))
    texts = {context.id: context.text or "" for context in reversed(answer.contexts)}
    return ShownAnswer(
        pieces=highlight(answer.answer, _claim_spans(answer.answer, claims)),
        claims=[(claim, _evidence(claim, texts)) for claim in claims],
        set_aside=[
            (each.role, answer.answer[each.start : each.end])
            for each in scored.sentences
            # What a refusal states by the way is not checked either.
            if each.role != "claim" or scored.abstained
        ],
        citations=sorted(citations, key=lambda citation: not citation.is_miss),
        prose_misses=[quote for quote in report.prose_quotes if quote.is_miss],
        uncited=report.uncited,
        contexts=contexts,
        contexts_left_out=len(answer.contexts) - len(contexts),
    )


def overrulings(item: Item, labels: Labels) -> list[str]:
    """Say in a sentence each where a person's label differs from what the judge made of the answer."""
    judged = {name: score >= KINDS[name].line for name, score in item.scores.items()} | {REFUSED: item.refusal}
    return [
        f"{'A person' if not label.author else f'A person ({label.author})'} found this reply to be "
        f"{_OPINIONS[name][label.value]}, where the judge found it to be {_OPINIONS[name][judged[name]]}."
        for name, label in labels.items()
        if label.value is not None and judged.get(name, label.value) != label.value
    ]


def counted_overrulings(view: SampleView) -> list[str]:
    """Say the same of the labels that a stored sample was summed up with."""
    if not view.facts.get("labels"):
        return []
    sample = RagSample.model_validate(view.facts | {"key": view.key})
    own = sample.by_judge().scores
    scores = {name: own[kind.metric] for name, kind in KINDS.items() if kind.metric in own}
    return overrulings(Item(view.key, view.key, 0, scores, refusal=own.get("abstention_rate") == 1), sample.labels)


def _claim_spans(text: str, claims: Sequence[Claim]) -> Iterator[Span]:
    """Place the judged claims in the answer. One that the judge reworded has no place, and is only listed."""
    for claim in claims:
        kind = "supported" if claim.supported else "unsupported"
        if claim.start is not None and claim.end is not None:
            yield claim.start, claim.end, kind
        elif text.count(words := claim.text.rstrip(". ")) == 1:
            yield text.index(words), text.index(words) + len(words), kind


def _evidence(claim: Claim, texts: Mapping[str, str]) -> str | None:
    found = claim.evidence
    return texts.get(found.context, "")[found.start : found.end] if found else None


def _contexts(
    contexts: Sequence[Context], citations: Sequence[CheckedCitation], gold: Sequence[GoldSpan], whole: bool
) -> Iterator[ShownContext]:
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in gold:
        spans[span.context].append((span.start, span.end, "gold"))
    for citation in citations:
        # What is nearest to a pointer that leads nowhere is mere chance.
        nearest = citation.nearest if citation.quote else None
        for passage, kind in ((citation.found, "cited"), (nearest, "nearest")):
            if passage and not passage.in_title:
                spans[passage.context].append((passage.start, passage.end, kind))
    named = {citation.context for citation in citations}
    unmarked = 0
    for context in contexts:
        own = spans.pop(context.id, [])
        kinds = {kind for _, _, kind in own} | ({"cited"} if context.id in named else set())
        unmarked += not kinds
        if whole or kinds or unmarked <= _MOST_UNMARKED:
            yield ShownContext(context, highlight(context.text or "", own, None if whole else _MARGIN), kinds)


@dataclass(frozen=True)
class SideContext:
    context: Context
    pieces: list[Segment]
    state: str | None
    """How it stands to the other side's: same, changed or only here. None with no other side."""


@dataclass(frozen=True)
class ShownSide:
    pieces: list[Segment] | None
    """This is None when no reply came."""
    misses: list[CheckedCitation]
    unsupported: list[str]
    contexts: list[SideContext]
    contexts_in_all: int


def show_side(sample: SampleView, other: SampleView | None) -> ShownSide:
    text, against = _reply(sample), _reply(other) if other else None
    citations = sample.scored.citations.citations if sample.scored else []
    ours, theirs = _retrieved(sample), _retrieved(other) if other and against is not None else None
    # Where there are too many to show, those that differ come first.
    texts = {each.text for each in theirs or ()}
    shown = sorted(ours, key=lambda each: len(ours) > _MOST_CONTEXTS and each.text in texts)[:_MOST_CONTEXTS]
    return ShownSide(
        pieces=None if text is None else _marked(text, against),
        misses=[each for each in citations if each.is_miss or each.outcome == "wrong_source"],
        unsupported=sample.scored.unsupported if sample.scored else [],
        contexts=[_beside(context, ours, theirs) for context in shown],
        contexts_in_all=len(ours),
    )


def describe_contexts(before: SampleView | None, after: SampleView | None) -> str | None:
    """Say in a few words how the contexts changed. None if neither side has any."""
    old, new = ([each.text or each.id for each in _retrieved(side)] if side else [] for side in (before, after))
    if not old or not new:
        return "Contexts" if old or new else None
    if set(old) == set(new):
        return "The contexts are the same" + ("" if old == new else ", in another order")
    return f"The contexts differ: {len(set(old) - set(new)):,} gone, {len(set(new) - set(old)):,} new"


def _beside(context: Context, ours: list[Context], theirs: list[Context] | None) -> SideContext:
    text = context.text or ""
    if theirs is None or any((each.text or each.id) == (text or context.id) for each in theirs):
        return SideContext(context, highlight(text, [], _SIDE_MARGIN), None if theirs is None else "same")
    words, kept = set(text.split()), {each.text for each in ours}
    for each in theirs:
        other = set((each.text or "").split())
        if each.text not in kept and 2 * len(words & other) > len(words | other):
            return SideContext(context, _marked(text, each.text), "changed")
    return SideContext(context, highlight(text, [], _SIDE_MARGIN), "only here")


def _marked(text: str, other: str | None) -> list[Segment]:
    kept, rest = text[:_LONGEST_TEXT], len(text) - _LONGEST_TEXT
    pieces = highlight(kept, []) if other is None else differences(kept, other[:_LONGEST_TEXT])
    return [*pieces, *([Segment("", left_out=rest)] if rest > 0 else [])]


def _reply(sample: SampleView) -> str | None:
    text: str | None = sample.scored.answer.answer if sample.scored else sample.detail.get("reply")
    return text


def _retrieved(sample: SampleView) -> list[Context]:
    return sample.scored.answer.contexts if sample.scored else []

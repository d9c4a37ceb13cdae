"""One of two replies to a question, with what the other lacks marked."""

from dataclasses import dataclass

from leadline.engine.jobs.shapes import SampleView
from leadline.reports.html.marks import Segment, differences, highlight
from rag_eval.citations import CheckedCitation
from rag_eval.records import Context

_LONGEST_TEXT, _MOST_CONTEXTS, _MARGIN = 3000, 12, 400


@dataclass(frozen=True)
class SideContext:
    context: Context
    pieces: list[Segment]
    state: str | None
    """How it stands to the other side's: same, changed or only here. None with no other side."""


@dataclass(frozen=True)
class ShownSide:
    pieces: list[Segment] | None
    """None when no reply came."""
    misses: list[CheckedCitation]
    unsupported: list[str]
    contexts: list[SideContext]
    contexts_in_all: int


def show_side(sample: SampleView, other: SampleView | None) -> ShownSide:
    text, against = _reply(sample), _reply(other) if other else None
    citations = sample.scored.citations.citations if sample.scored else []
    ours, theirs = _contexts(sample), _contexts(other) if other and against is not None else None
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
    old, new = ([each.text or each.id for each in _contexts(side)] if side else [] for side in (before, after))
    if not old or not new:
        return "Contexts" if old or new else None
    if set(old) == set(new):
        return "The contexts are the same" + ("" if old == new else ", in another order")
    return f"The contexts differ: {len(set(old) - set(new)):,} gone, {len(set(new) - set(old)):,} new"


def _beside(context: Context, ours: list[Context], theirs: list[Context] | None) -> SideContext:
    text = context.text or ""
    if theirs is None or any((each.text or each.id) == (text or context.id) for each in theirs):
        return SideContext(context, highlight(text, [], _MARGIN), None if theirs is None else "same")
    words, kept = set(text.split()), {each.text for each in ours}
    for each in theirs:
        other = set((each.text or "").split())
        if each.text not in kept and 2 * len(words & other) > len(words | other):
            return SideContext(context, _marked(text, each.text), "changed")
    return SideContext(context, highlight(text, [], _MARGIN), "only here")


def _marked(text: str, other: str | None) -> list[Segment]:
    kept, rest = text[:_LONGEST_TEXT], len(text) - _LONGEST_TEXT
    pieces = highlight(kept, []) if other is None else differences(kept, other[:_LONGEST_TEXT])
    return [*pieces, *([Segment("", left_out=rest)] if rest > 0 else [])]


def _reply(sample: SampleView) -> str | None:
    text: str | None = sample.scored.answer.answer if sample.scored else sample.detail.get("reply")
    return text


def _contexts(sample: SampleView) -> list[Context]:
    return sample.scored.answer.contexts if sample.scored else []

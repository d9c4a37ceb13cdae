"""A sheet of answers for people to label. It holds nothing of the judge's opinion."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from leadline.labels.kinds import NAMES
from leadline.reports.csv import as_text
from rag_eval.score import ScoredAnswer

# Excel spills a cell of over 32,767 characters into rows of its own.
_LONGEST_CELL = 32_000
_PIECE = 1000
_GAP = " […] "
_CUT = "\n[Cut here. The review page shows the rest.]"


def label_sheet(answers: Iterable[tuple[str, ScoredAnswer]]) -> bytes:
    """Write a CSV file from each sample's key and answer."""
    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(["key", *NAMES, "question", "answer", "expected", "contexts"])
    for key, scored in answers:
        question, answer = scored.question, scored.answer
        turns = [f"{turn.role}: {turn.content}" for turn in question.history or answer.history]
        # Of a long conversation, the end matters.
        asked = "\n".join([*turns, question.question])[-_LONGEST_CELL:]
        cells = (asked, answer.answer, question.answer or "", _contexts(scored))
        writer.writerow([key, *[""] * len(NAMES), *(as_text(_fitted(cell)) for cell in cells)])
    return sheet.getvalue().encode("utf-8-sig", errors="replace")


def _contexts(scored: ScoredAnswer) -> str:
    """Write as much of the contexts as a cell holds, beginning with what bears most on the answer."""
    contexts = [*scored.answer.contexts, *scored.answer.earlier_contexts]
    chosen: dict[int, list[int]] = {}
    room, ending = _LONGEST_CELL - len(_CUT), ""
    for *_, place, start in sorted(_ranked_pieces(scored)):
        heading = 0 if place in chosen else len(f"[{contexts[place].id}] \n\n{_GAP}")
        room -= heading + len((contexts[place].text or "")[start : start + _PIECE]) + len(_GAP)
        if room < 0:
            ending = _CUT
            break
        chosen.setdefault(place, []).append(start)
    shown = (
        f"[{contexts[place].id}] {_joined(contexts[place].text or '', starts)}" for place, starts in chosen.items()
    )
    return "\n\n".join(shown) + ending


def _ranked_pieces(scored: ScoredAnswer) -> Iterator[tuple[bool, bool, int, int, int]]:
    """Yield each piece's rank, its context's place and its start.

    First come quotes and the judge's evidence, then the rest of the cited contexts, each by the answer's words in it.
    """
    citations, words = scored.citations.citations, _words(scored.answer.answer)
    quoted = (each.found if each.kind == "quote" and each.found else each.nearest for each in citations)
    spans = [span for span in (*quoted, *(claim.evidence for claim in scored.claims)) if span]
    cited = {each.context for each in citations}
    for place, context in enumerate((*scored.answer.contexts, *scored.answer.earlier_contexts)):
        text, own = context.text or "", [span for span in spans if span.context == context.id]
        for start in range(0, len(text) or 1, _PIECE):
            is_evidence = any(span.start < start + _PIECE and start < span.end for span in own)
            shared = len(words & _words(text[start : start + _PIECE]))
            yield not is_evidence, context.id not in cited, -shared, place, start


def _joined(text: str, starts: list[int]) -> str:
    """Put pieces back in their order, and mark what is left out."""
    pieces = ((_GAP if at and at - _PIECE not in starts else "") + text[at : at + _PIECE] for at in sorted(starts))
    return "".join(pieces) + (_GAP if max(starts) + _PIECE < len(text) else "")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _fitted(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_CELL else cell[:_LONGEST_CELL] + _CUT

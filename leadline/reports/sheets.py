"""CSV files that a spreadsheet opens without running anything: a job's samples, and answers for people to label."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from leadline.checks import COLUMNS
from leadline.engine.jobs.shapes import SampleView
from leadline.labels.kinds import NAMES
from rag_eval.score import ScoredAnswer
from rag_eval.text.spreadsheets import starts_a_formula

_Cell = str | float | None
# Excel spills a cell of over 32,767 characters into rows of its own.
_LONGEST_CELL = 32_000
_PIECE = 1000
_GAP = " […] "
_CUT = "\n[Cut here. The review page shows the rest.]"


def to_csv(samples: Iterable[SampleView]) -> str:
    """Write the samples as CSV.

    What was not measured is an empty cell. The byte order mark tells Excel that the text is UTF-8.
    """
    rows = [flat_row(sample) for sample in samples]
    columns = list(dict.fromkeys([*COLUMNS, "reply", *(name for row in rows for name in row)]))
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([as_text(row.get(name)) for name in columns] for row in rows)
    return "\ufeff" + out.getvalue()


def flat_row(sample: SampleView) -> dict[str, _Cell]:
    """Return a sample as the cells of one row."""
    facts, detail = sample.facts, sample.detail
    question = detail.get("question") or {}
    row: dict[str, _Cell] = {
        name: getattr(sample, name) for name in ("key", "axis", "task", "length", "score", "problem")
    }
    row |= {
        "passed": None if sample.passed is None else int(sample.passed),
        "cause": facts.get("cause"),
        "id": question.get("id") or facts.get("question_id"),
        "question": question.get("question") or facts.get("question"),
        "expected": question.get("answer") or "\n".join(detail.get("references", ())),
        "reply": detail["answer"]["answer"] if "answer" in detail else detail.get("reply"),
        "latency_ms": round(detail["seconds"] * 1000) if "seconds" in detail else facts.get("latency_ms"),
    }
    row |= {"variant": sample.variant} if sample.variant else {}
    # A rate over citations cannot be averaged over answers, so both of its counts are given.
    for metric, (hits, total) in facts.get("ratios", {}).items():
        row |= {f"{metric}_count": hits, f"{metric}_of": total}
    return row | dict(facts.get("scores", {}))


def as_text(cell: _Cell) -> _Cell:
    """Put an apostrophe before text that looks like a formula, to keep it from being run."""
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\x00", "")
    return "'" + text if starts_a_formula(text) else text


def label_sheet(answers: Iterable[tuple[str, ScoredAnswer]]) -> bytes:
    """Write a sheet to label, from each sample's key and answer. It holds nothing of the judge's opinion."""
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

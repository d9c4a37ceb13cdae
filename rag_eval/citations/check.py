"""Finds an answer's citations, ties each to the sentence that it backs, and gives each its outcome."""

import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple, TypeVar

from rag_eval.citations.markers import read_markers, remove_markers, strip_markers
from rag_eval.citations.markers.marker import MOST_CITATIONS, UNLINKED, Marker, blank_out, hide_code
from rag_eval.citations.markers.prose import is_in_words, titles
from rag_eval.citations.matching import Quote
from rag_eval.citations.plausibility import find_signs
from rag_eval.citations.report import CheckedCitation, CitationReport, Outcome, Passage, build_report
from rag_eval.citations.sources import Sources
from rag_eval.records import Answer, Citation
from rag_eval.text.normalise import UNSPACED, normalise
from rag_eval.text.sentences import split_sentences

_PAIRS = {"“": "”", "„": '“”"', "«": "»", "»": "«", "「": "」", "『": "』"}
_INSIDE = r"((?:[^{}\n]|\n(?!\n)){{1,2000}}+)"
_QUOTED = re.compile(
    # A straight mark after a letter or digit is an inch or an apostrophe.
    rf'"(?<![^\W{UNSPACED}].)(?!\s){_INSIDE.format(chr(34))}"'
    r"|['‘](?<![^\s(:].)(?!(?:tis|twas|em|n|til|till|cause)\b)([^\W\d](?:[^'‘’\n]|['’](?=\w)){1,1000}+)['’]"
    + "".join(f"|{opening}{_INSIDE.format(opening + closing)}[{closing}]" for opening, closing in _PAIRS.items())
)
_MOST_BESIDE = 12
_BEFORE_A_MARKER = " \t\r\n.,;:。，*_)\u00a0\u202f"
# Each search for a nearest passage reads all the contexts, and nobody reads more misses than this in one answer.
_MOST_EXPLAINED = 50
_VERIFIED = ("exact", "normalised")
_T = TypeVar("_T")


class Claimed(NamedTuple):
    """A citation before it is checked."""

    context: str | None
    quote: str | None
    answer_start: int | None = None
    answer_end: int | None = None
    source_start: int | None = None


class Quoted(NamedTuple):
    """Words in quotation marks, and the markers that stand straight after them."""

    start: int
    end: int
    markers: list[Marker]


def _is_mention(marker: Marker) -> bool:
    return bool(marker.prose) and marker.quote is None


class ParsedAnswer:
    def __init__(self, text: str, sources: Sources) -> None:
        self.text, self._sources = text, sources
        self._all_markers = read_markers(text, sources)
        inline = {marker.name for marker in self._all_markers if not marker.is_listed}
        # A closing list of references repeats what the text has cited.
        self.markers = [
            marker for marker in self._all_markers if marker.quote or not (marker.is_listed and marker.name in inline)
        ]
        # So does the mention in "Passage 2 says so [2]".
        if any(map(_is_mention, self.markers)):
            marked = {(m.name, self.sentence_at(m.start)) for m in self.markers if not _is_mention(m)}
            self.markers = [
                m for m in self.markers if not (_is_mention(m) and (m.name, self.sentence_at(m.start)) in marked)
            ]

    def claim(self, marker: Marker) -> Claimed:
        start, end = (None, None) if marker.is_listed else self.sentence_at(marker.start)
        # A quote is looked for in every context that the marker may mean.
        name = marker.name if marker.quote else self.meant(marker.name, start, end)
        return Claimed(name, marker.quote, start, end)

    def meant(self, name: str, start: int | None, end: int | None) -> str:
        """Return the name of the context that a pointer in this sentence means, or one that cannot be checked."""
        if len(self._sources.resolve(name)) < 2:
            return name
        inside = self._between(start or 0, end or 0)
        sentence = blank_out(self.text[:end], [(marker.start, marker.end) for marker in inside])[start:]
        return self._sources.fitting(name, sentence) or UNLINKED + name

    def sentence_at(self, at: int) -> tuple[int, int]:
        """Return the sentence that holds the offset, or the one before a marker that stands alone."""
        if not self._sentences:
            return 0, len(self.text)
        index = bisect_right(self._sentences, (at, len(self.text))) - 1
        is_past = index >= 0 and at >= self._sentences[index][1] and index + 1 < len(self._sentences)
        # A marker that opens a line backs what follows it there.
        if is_past and self.text[at - 1] == "\n" and self.text.find("\n", at, self._sentences[index + 1][0]) < 0:
            index += 1
        return self._sentences[max(0, index)]

    @cached_property
    def _sentences(self) -> list[tuple[int, int]]:
        """Markers are masked, so that a full stop inside one ends nothing and one alone makes no sentence."""
        spans = split_sentences(blank_out(self.text, [(m.start, m.end) for m in self._all_markers if not m.prose], " "))
        ends = {m.start: m.end for m in self._all_markers if not m.is_listed and not m.prose}
        limits = [*(start for start, _ in spans[1:]), len(self.text)]
        return [
            (start, self._past_markers(end, limit, ends)) for (start, end), limit in zip(spans, limits, strict=False)
        ]

    def _past_markers(self, end: int, limit: int, ends: dict[int, int]) -> int:
        """Move a sentence's end past the markers after its full stop."""
        while following := ends.get(end + 1 if self.text.startswith(" ", end) else end):
            if following > limit:
                break
            end = following
        return end

    def quoted(self) -> list[Quoted]:
        if not any(mark in self.text for mark in (*_PAIRS, *"\"'‘")):
            return []
        declared = [(marker.start, marker.end) for marker in self._all_markers if marker.quote is not None]
        found = _QUOTED.finditer(blank_out(hide_code(self.text), declared))
        spans = [match.span(match.lastindex or 0) for match in found if any(map(str.isalnum, match[0]))]
        return [
            Quoted(start, end, self._markers_after(end + 1))
            for start, end in spans
            if all(marker.quote is None for marker in self._between(start, end))
        ]

    def words(self, quoted: Quoted) -> str:
        """Return what is quoted, less any markers that were put inside the marks."""
        inside = self._between(quoted.start, quoted.end)
        shifted = [m._replace(start=m.start - quoted.start, end=m.end - quoted.start) for m in inside]
        return remove_markers(self.text[quoted.start : quoted.end], shifted)

    @cached_property
    def _starts(self) -> list[int]:
        return [marker.start for marker in self.markers]

    def _between(self, start: int, end: int) -> list[Marker]:
        return self.markers[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def _markers_after(self, at: int) -> list[Marker]:
        following: list[Marker] = []
        first = bisect_left(self._starts, at)
        for marker in self.markers[first : first + _MOST_BESIDE]:
            is_beside = marker.start <= at + 4 and not self.text[at : marker.start].strip(_BEFORE_A_MARKER)
            if not is_beside or marker.quote is not None or marker.prose or marker.is_listed:
                break
            following.append(marker)
            at = marker.end
        return following


def check_citations(answer: Answer, quotes_are_citations: bool = False) -> CitationReport:
    """Check the answer's `citations`, or those in its text when it lists none. A declared quote always counts.

    Words in ordinary quotation marks are reported apart, unless `quotes_are_citations` is set.
    """
    checker = _Checker(answer)
    reading = ParsedAnswer(answer.answer, checker.sources)
    strings = reading.quoted()
    quoted = [(checker.tie(each, reading), each) for each in checker.within_limits(strings)]
    quoted = [(claimed, each) for claimed, each in quoted if not checker.repeats_question(claimed)]
    if answer.citations:
        claims = _with_written_quotes(_listed(answer.citations, reading, checker.sources), reading, checker.sources)
        declared = {normalise(claimed.quote) for claimed in claims if claimed.quote} if quoted else set()
        quoted = [(claimed, each) for claimed, each in quoted if normalise(claimed.quote or "") not in declared]
        claims += [claimed for claimed, _ in quoted if quotes_are_citations]
    else:
        claims = _written(reading, quoted if quotes_are_citations else [])
        claims = claims or list(map(reading.claim, titles(answer.answer, checker.sources)))
        checker.unchecked += sum(marker.more for marker in reading.markers)
    citations = [checker.check(claimed) for claimed in checker.within_limits(claims)]
    apart = [] if quotes_are_citations else [claimed for claimed, _ in quoted]
    prose_quotes = [checker.check_prose(claimed) for claimed in checker.within_limits(apart)]
    report = build_report(citations, prose_quotes)
    if citations and not answer.citations and not any(each.quote for each in citations):
        report.in_passing = all(is_in_words(answer.answer[each.start : each.end]) for each in reading.markers)
    report.unchecked, report.signs = checker.unchecked, find_signs(answer, citations, checker.sources)
    return report


def _written(reading: ParsedAnswer, quoted: list[tuple[Claimed, Quoted]]) -> list[Claimed]:
    """Return the citations in the text. A quote and the marker beside it are one."""
    taken = {marker for claimed, each in quoted for marker in each.markers if marker.name == claimed.context}
    claims = [(marker.start, reading.claim(marker)) for marker in reading.markers if marker not in taken]
    claims += [(each.start, claimed) for claimed, each in quoted]
    return [claimed for _, claimed in sorted(claims, key=lambda pair: pair[0])]


def _listed(citations: list[Citation], reading: ParsedAnswer, sources: Sources) -> list[Claimed]:
    """Return the listed citations. One that does not say what it backs takes its context's next marker's sentence."""
    sentences: dict[int, deque[tuple[int, int]]] = {}
    for marker in reading.markers:
        if not marker.is_listed and (cited := sources.resolve(marker.name)):
            sentences.setdefault(cited[0], deque()).append(reading.sentence_at(marker.start))
    claims = []
    for citation in citations:
        start, end = citation.answer_start, citation.answer_end
        cited = sources.resolve(citation.context or "")
        if start is not None and start == end:
            start, end = reading.sentence_at(max(0, start - 1))
        elif start is None or end is None or not 0 <= start < end <= len(reading.text):
            start, end = sentences[cited[0]].popleft() if cited and sentences.get(cited[0]) else (None, None)
        name = citation.context
        name = reading.meant(name, start, end) if name and not citation.quote else name
        claims.append(Claimed(name or None, citation.quote, start, end, citation.source_start))
    return claims


def _with_written_quotes(claims: list[Claimed], reading: ParsedAnswer, sources: Sources) -> list[Claimed]:
    """Put each quote in the text in its listed pointer's place, so that a list cannot hide `[1: "made up"]`."""
    written = [reading.claim(marker) for marker in reading.markers if marker.quote]
    listed = {normalise(claimed.quote) for claimed in claims if claimed.quote} if written else set()
    added = [claimed for claimed in written if normalise(claimed.quote or "") not in listed]
    quoted = {index for claimed in added for index in sources.resolve(claimed.context or "")}
    if not added:
        return claims
    return [each for each in claims if each.quote or quoted.isdisjoint(sources.resolve(each.context or ""))] + added


class _Checker:
    def __init__(self, answer: Answer) -> None:
        self.sources = Sources.of(answer)
        self._answer = answer
        # No `contexts` at all means that they were not recorded; an empty list, that nothing was retrieved.
        self._is_recorded = bool(answer.contexts) or "contexts" in answer.model_fields_set
        self._has_all_text = self._is_recorded and all(context.text is not None for context in answer.contexts)
        self._known: dict[tuple[str | None, str, int | None], tuple[Outcome, Passage | None]] = {}
        self._explained = 0
        self.unchecked = 0

    def within_limits(self, items: list[_T]) -> Iterator[_T]:
        """Yield the items until there are too many, or their searches have read too much, and count the rest."""
        for done, item in enumerate(items):
            if done == MOST_CITATIONS or self.sources.is_spent:
                self.unchecked += len(items) - done
                return
            yield item

    def tie(self, quoted: Quoted, reading: ParsedAnswer) -> Claimed:
        """Tie a quote to the marker after it: of several, the one whose context holds it."""
        words = reading.words(quoted)
        names = [marker.name for marker in quoted.markers]
        holding = (name for name in names if self._look_up(name, words, None)[0] in _VERIFIED)
        name = next(holding, names[0]) if names else None
        return Claimed(name, words, *reading.sentence_at(quoted.start))

    def repeats_question(self, claimed: Claimed) -> bool:
        if not self._answer.question or self._look_up(claimed.context, claimed.quote or "", None)[1]:
            return False
        return f" {normalise(claimed.quote or '').strip(' .,?!')} " in self._question

    @cached_property
    def _question(self) -> str:
        return f" {normalise(self._answer.question or '')} "

    def check_prose(self, claimed: Claimed) -> CheckedCitation:
        """Check quoted words. Beside a dangling marker, which is counted already, they are looked for anywhere."""
        is_tied = claimed.context is not None and self.sources.resolve(claimed.context)
        return self.check(claimed if is_tied else claimed._replace(context=None))

    def check(self, claimed: Claimed) -> CheckedCitation:
        cited = self.sources.resolve(claimed.context) if claimed.context else []
        quote = claimed.quote if claimed.quote and any(map(str.isalnum, claimed.quote)) else None
        if quote:
            outcome, found = self._look_up(claimed.context, quote, claimed.source_start)
        else:
            outcome, found = self._follow(claimed.context, cited), None
        checked = CheckedCitation(
            kind="quote" if quote else "pointer",
            outcome=outcome,
            context=self._cited_id(claimed.context, cited, found if outcome in _VERIFIED else None),
            quote=quote,
            found=found,
            answer_start=claimed.answer_start,
            answer_end=claimed.answer_end,
        )
        if checked.is_miss:
            checked.nearest = found or self._nearest(quote, claimed, cited)
        return checked

    def _cited_id(self, name: str | None, cited: list[int], found: Passage | None) -> str | None:
        """Return the cited context's id. Of a document's several contexts, the one that holds the quote is meant."""
        if not cited:
            return name and name.removeprefix(UNLINKED)
        return found.context if found else self.sources.contexts[cited[0]].id

    def _follow(self, name: str | None, cited: list[int]) -> Outcome:
        if cited:
            return "uncheckable" if self.sources.contexts[cited[0]].cited_only else "resolved"
        is_checkable = name and self._is_recorded and not name.startswith(UNLINKED) and self.sources.could_hold(name)
        return "dangling" if is_checkable else "uncheckable"

    def _look_up(self, name: str | None, words: str, near: int | None) -> tuple[Outcome, Passage | None]:
        key = (name, words, near)
        if key not in self._known:
            self._known[key] = self._search(name, Quote(words), near)
        return self._known[key]

    def _search(self, name: str | None, quote: Quote, near: int | None) -> tuple[Outcome, Passage | None]:
        everywhere = range(len(self.sources.contexts))
        cited = self.sources.resolve(name) if name else everywhere
        if hit := self.sources.find(quote, cited, near):
            return "exact" if hit[1] else "normalised", hit[0]
        if not name:
            return "not_found" if self._has_all_text else "uncheckable", None
        hit = self.sources.find(quote, filterfalse(set(cited).__contains__, everywhere))
        found = hit[0] if hit else None
        if not cited and self.sources.contexts and not self.sources.could_hold(name):
            # The name cannot be checked, but the words can.
            return self._search(None, quote, near)
        if not cited:
            return self._follow(name, []), found
        if any(self.sources.contexts[index].text is None for index in cited):
            return "uncheckable", found
        return "wrong_source" if found else "not_found", found

    def _nearest(self, quote: str | None, claimed: Claimed, cited: list[int]) -> Passage | None:
        self._explained += 1
        if self._explained > _MOST_EXPLAINED or (quote is None and claimed.answer_start is None):
            return None
        wording = quote or strip_markers(self._answer.answer[claimed.answer_start : claimed.answer_end][:1000])
        return self.sources.nearest(wording, cited)

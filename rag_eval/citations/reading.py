"""Turns an answer's text into citations, each tied to the sentence that it backs."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import NamedTuple

from rag_eval.citations.markers import read_markers, remove_markers
from rag_eval.citations.markers.marker import UNLINKED, Marker, blank_out, hide_code
from rag_eval.citations.sources import Sources
from rag_eval.text.normalise import UNSPACED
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
            is_beside = marker.start <= at + 4 and not self.text[at : marker.start].strip(
                " \t\r\n.,;:。，*_)\u00a0\u202f"
            )
            if not is_beside or marker.quote is not None or marker.prose or marker.is_listed:
                break
            following.append(marker)
            at = marker.end
        return following

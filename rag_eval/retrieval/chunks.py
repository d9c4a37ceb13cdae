"""Cuts a document into chunks that keep their offsets."""

import re
from collections.abc import Iterator

from rag_eval.records import Corpus, Span

# Where to cut, best first: between paragraphs, sentences, lines, words.
_BREAKS = [re.compile(pattern) for pattern in (r"\n[^\S\n]*\n", r"[.!?؟।][\"'”’)]?\s|[。！？]", r"\n", r"\s")]
_VISIBLE = re.compile(r"\S")


def split_corpus(corpus: Corpus, size: int, overlap: int = 0) -> list[Span]:
    names = sorted(corpus)
    return [Span.of(corpus, name, *edges) for name in names for edges in split_chunks(corpus[name], size, overlap)]


def split_chunks(text: str, size: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each chunk. Together they hold every character but white space."""
    start = covered = 0
    while (fresh := _VISIBLE.search(text, covered)) and (visible := _VISIBLE.search(text, start)):
        start = visible.start() if fresh.start() < visible.start() + size else fresh.start()
        covered = _cut(text, max(start + size // 2, fresh.end()), start + size)
        yield start, start + len(text[start:covered].rstrip())
        start = _step_back(text, max(covered - overlap, start + 1), covered)


def _cut(text: str, earliest: int, latest: int) -> int:
    if latest >= len(text):
        return len(text)
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest


def _step_back(text: str, earliest: int, end: int) -> int:
    """Overlap by whole sentences if any fits, else by whole words."""
    for pattern in _BREAKS[1:]:
        match = pattern.search(text, earliest, end)
        if match and text[match.end() : end].strip():
            return match.end()
    return earliest if not text[earliest:end].isascii() else end

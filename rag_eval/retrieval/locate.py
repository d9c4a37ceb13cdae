"""Finds where a retrieved chunk stands in the corpus. The text is trusted; offsets only choose among repeats.

A chunk is looked for exactly, then by its letters and digits alone, then as a passage that shares 70% of them in order.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import unquote

from rag_eval.records import Context, Corpus
from rag_eval.retrieval.folding import LETTERS, find_all

_MAX_REPEATS = 1000
_ANCHOR, _STRIDE = 20, 100
_MIN_SHARED = 0.7
_SUFFIXES = {"md", "markdown", "mdx", "txt", "text", "rst", "html", "htm", "pdf", "docx"}
_UNITS = (("UTF-16 units", "utf-16-le", 2), ("UTF-8 bytes", "utf-8", 1))
_Finder = Callable[[str, str], Iterator[tuple[int, int]]]


class Location(NamedTuple):
    document: str
    start: int
    end: int


def find_places(context: Context, corpus: Corpus) -> list[Location]:
    """Return every place that the chunk may have come from."""
    chunk = context.text
    if not chunk or chunk.isspace():
        return []
    named = find_documents(context.document or context.title, corpus)
    start = context.start if context.start is not None and context.start >= 0 else None
    if start is not None and len(named) == 1 and corpus[named[0]].startswith(chunk, start):
        return [Location(named[0], start, start + len(chunk))]
    for finder, names in _searches(chunk, named, corpus):
        places = [
            Location(name, *found) for name in names for found in islice(finder(chunk, corpus[name]), _MAX_REPEATS)
        ]
        if places:
            return places if start is None or len(places) == 1 else _choose(places, start, corpus)
    return _closest(chunk, named, corpus) or _closest(chunk, corpus, corpus)


def _searches(chunk: str, named: list[str], corpus: Corpus) -> Iterator[tuple[_Finder, Iterable[str]]]:
    """Yield each way to look for a chunk, with the documents to look in: those that it names, and then any."""
    yield from ((_exact, named), (_by_letters, named))
    letters, names = LETTERS.document(chunk).text, list(corpus)
    # A document that holds so many letters has one of its anchors among them, so the others need not be read.
    if len(letters) >= _STRIDE + _ANCHOR:
        anchors = _anchors(tuple(corpus.values()))
        held = anchors.keys() & {letters[at : at + _ANCHOR] for at in range(_STRIDE)}
        names = [names[number] for number in sorted({number for anchor in held for number in anchors[anchor]})]
    yield from ((_exact, names), (_by_letters, names))


@lru_cache(maxsize=2)
def _anchors(documents: tuple[str, ...]) -> dict[str, list[int]]:
    """Map evenly spaced stretches of letters to the documents that have them."""
    anchors: dict[str, list[int]] = {}
    for number, document in enumerate(documents):
        letters = LETTERS.document(document).text
        for anchor in {letters[at : at + _ANCHOR] for at in range(0, len(letters), _STRIDE)}:
            anchors.setdefault(anchor, []).append(number)
    return anchors


def find_sources(contexts: Iterable[Context], corpus: Corpus | None) -> list[str]:
    """Name the documents that the chunks came from, as the corpus does if there is one."""
    names: list[str] = []
    for context in contexts:
        if corpus:
            names += find_documents(context.document, corpus) or [at.document for at in find_places(context, corpus)]
        elif context.document:
            names.append(context.document)
    return list(dict.fromkeys(names))


def _choose(places: list[Location], start: int, corpus: Corpus) -> list[Location]:
    meant = {
        name: {start, *(at for _, at in read_offset(corpus[name], start))} for name in {p.document for p in places}
    }
    return [place for place in places if any(abs(place.start - at) <= 2 for at in meant[place.document])] or places


def _exact(chunk: str, document: str) -> Iterator[tuple[int, int]]:
    return ((at, at + len(chunk)) for at in find_all(document, chunk))


def _by_letters(chunk: str, document: str) -> Iterator[tuple[int, int]]:
    """Find, by its letters alone, a chunk whose spacing, case or markup was changed."""
    letters = LETTERS.document(chunk).text
    if len(letters) >= _ANCHOR // 2:
        for start, end in LETTERS.document(document).find(letters):
            yield _take_punctuation(document, start, end)


def _closest(chunk: str, names: Iterable[str], corpus: Corpus) -> list[Location]:
    """Find a chunk that gained a heading or lost a link: most of it is there, in order."""
    letters = chunk.translate(LETTERS)
    if len(letters) < 2 * _ANCHOR:
        return []
    found = {Location(name, start, end): n for name in names for n, start, end in _by_anchors(letters, corpus[name])}
    most = max(found.values(), default=0)
    return [place for place, shared in found.items() if shared == most]


def _by_anchors(letters: str, document: str) -> Iterator[tuple[int, int, int]]:
    folded = LETTERS.document(document)
    last = len(letters) - _ANCHOR
    guesses = {
        at - probe
        for probe in {last * fifth // 5 for fifth in range(6)}
        for at in islice(find_all(folded.text, letters[probe : probe + _ANCHOR]), 8)
    }
    for shared, start, end in (_follow(letters, folded.text, guess) for guess in sorted(guesses)):
        if shared >= _MIN_SHARED * max(len(letters), end - start):
            yield shared, *_take_punctuation(document, *folded.unfold(start, end))


def _follow(letters: str, text: str, guess: int) -> tuple[int, int, int]:
    """Return how many letters are shared in long runs near the guess, and where the runs start and end."""
    slack = min(len(letters) // 3, 500)
    shared, first, end, used, at = 0, -1, 0, 0, 0
    while at <= len(letters) - _ANCHOR:
        found = text.find(
            letters[at : at + _ANCHOR], max(end, guess + at - slack), max(guess + at + slack + _ANCHOR, 0)
        )
        if found < 0:
            at += _ANCHOR // 2
            continue
        while at > used and found > end and letters[at - 1] == text[found - 1]:
            at, found = at - 1, found - 1
        first, end, guess = found if first < 0 else first, found, found - at
        while at < len(letters) and end < len(text) and letters[at] == text[end]:
            at, end = at + 1, end + 1
        shared, used = shared + end - found, at
    return shared, first, end


def _take_punctuation(document: str, start: int, end: int) -> tuple[int, int]:
    """Widen a match by letters, which stops short of the full stop or bracket at its edge."""
    while start > 0 and not (document[start - 1].isalnum() or document[start - 1].isspace()):
        start -= 1
    while end < len(document) and not (document[end].isalnum() or document[end].isspace()):
        end += 1
    return start, end


def find_documents(name: str | None, corpus: Corpus) -> list[str]:
    """Return the documents that fit the name best. More than one means that it is ambiguous."""
    if not name:
        return []
    if name in corpus:
        return [name]
    whole, tails = _index(tuple(corpus))
    wanted = _tails(name)
    # "v1/guide.md" must not stand for "v2/guide.md", so only the whole name may be the end of a longer one.
    as_an_end = (tails.get(wanted[0]), tails.get(_stem(wanted[0])))
    return next(filter(None, chain(map(whole.get, wanted), as_an_end, map(whole.get, map(_stem, wanted)))), [])


@lru_cache(maxsize=8)
def _index(names: tuple[str, ...]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    whole: dict[str, list[str]] = defaultdict(list)
    tails: dict[str, list[str]] = defaultdict(list)
    for name in names:
        for depth, tail in enumerate(_tails(name)):
            for key in {tail, _stem(tail)}:
                (tails if depth else whole)[key].append(name)
    return dict(whole), dict(tails)


def _tails(name: str) -> list[str]:
    if "://" in name:
        name = unquote(name.partition("#")[0].partition("?")[0])
    path = unicodedata.normalize("NFC", name).strip().casefold().replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")][-32:]
    return ["/".join(parts[at:]) for at in range(len(parts))] or [""]


def _stem(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix in _SUFFIXES else name


def read_offset(text: str, offset: int) -> Iterator[tuple[str, int]]:
    """Yield each way in which the offset may have been counted, with the code point that it would then mean."""
    if offset < 0:
        return
    head = text[:offset]
    endings = {"": head}
    if "\n" in head and "\r" not in head:
        endings["CRLF line ends"] = head.replace("\n", "\r\n")
    for breaks, counted in endings.items():
        before = {breaks: counted[:offset]} if breaks and offset <= len(counted) else {}
        for unit, codec, width in () if counted.isascii() else _UNITS:
            if offset * width <= len(data := counted.encode(codec, "replace")):
                before[" and ".join(filter(None, (unit, breaks)))] = data[: offset * width].decode(codec, "ignore")
        yield from ((way, len(each) - (each.count("\r") if breaks else 0)) for way, each in before.items())

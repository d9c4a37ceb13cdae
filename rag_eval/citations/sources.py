"""The contexts of one answer: which one a citation names, and where a quote stands in them.

A source's name may be written after a label, with a page, and with or without its folder and extension.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from urllib.parse import unquote

from rag_eval.citations.matching import Match, Quote, find_exact, find_nearest, find_normalised, lower
from rag_eval.citations.report import Passage
from rag_eval.records import Answer, Context
from rag_eval.retrieval.keywords import split_terms
from rag_eval.text.normalise import Normalised

_ABROAD = "quelle|fuente|fonte|bron|kaynak|źródło|источник|来源|文档|资料|出典|출처"
SOURCE_ABROAD = tuple(_ABROAD.split("|"))
"""Words for a source in other languages than English."""
LABEL = rf"(?:sources?|passages?|documents?|docs?|contexts?|chunks?|refs?|references?|citations?|cite|{_ABROAD})"
"""Any word that may stand before a source's number or name."""
SOURCES = f"sources?|references|citations|quellen|fuentes|fontes|fonti|bronnen|kaynaklar|источники|参考文献|{_ABROAD}"
"""Any word that may head a list of sources."""
NOTHING = ("", "none", "n/a", "na")
_LABELLED = re.compile(rf"(?P<label>{LABEL})|(?:{LABEL}(?:[ _]?id)?|id|file) ?[:：=] ?(?P<name>.+)", re.IGNORECASE)
_EXTENSIONS = (
    "md|mdx|markdown|txt|pdf|html?|aspx|docx?|docm|rst|rtf|od[tsp]|pptx?|xls[xm]?|csv|tsv|jsonl?|xml|epub|eml|msg"
)
FILE_ENDING = re.compile(rf"(?<=\S)\.(?:{_EXTENSIONS})(?![^\W_])", re.IGNORECASE)
FILE = re.compile(rf"[^\s\"'<>|*=][^\n\"<>|*=]{{0,200}}?{FILE_ENDING.pattern}", re.IGNORECASE)
_PART = r"pages?|pp?\.?|pg\.?|seite|s\.|página|slides?|sheet|sections?|sec\.?|§|chapter|para(?:graph|\.)?|lines?|chunk"
LOCATOR = re.compile(rf"(?:{_PART}) ?[:=#_]? ?\d[\d.,–\- ]{{0,20}}|第 ?\d+ ?[页頁章节]", re.IGNORECASE)
_LOCATED = re.compile(
    rf"(.{{1,300}}?{FILE_ENDING.pattern})((?: ?[#:,;(|>§]| [-–—] | {_PART}).*)"
    rf"|(.{{1,300}}?)[\s,;:#(|–—-]+({LOCATOR.pattern})\)?",
    re.IGNORECASE,
)
_PAGE = re.compile(r"(?<![a-z])(?:pages?|p|pg|seite|página)\.? ?[:=_]? ?(\d+)(?![\d–-])", re.IGNORECASE)
_NUMBERED = re.compile(rf"\[?(?:{LABEL}[ _#:-]{{0,2}})?(\d{{1,9}})\]?", re.IGNORECASE)
_IN_BRACKETS = re.compile(r"[\[(【][^\d\[\]()]{0,12}(\d{1,3}(?:[,;] ?\d{1,3}){0,9})\b")
# A prompt numbers its passages with small numbers. One larger id shows that all are keys of the user's store.
_LARGEST_LABEL = 100
# In characters searched for one answer's quotes. Each context costs some more, whatever its length.
_COST_OF_A_CONTEXT, _MOST_SEARCHED = 2000, 400_000_000
_AS_COMMAS = str.maketrans(";，、", ",,,")


def is_label(word: str) -> bool:
    return bool((found := _LABELLED.fullmatch(word)) and found["label"])


def without_label(written: str) -> str:
    """Return the name in `Source: guide.pdf`, or all of a text that has no such label."""
    return ((found := _LABELLED.fullmatch(written)) and found["name"]) or written


def is_file(name: str) -> bool:
    return FILE.fullmatch(split_locator(name)[0]) is not None


@lru_cache(maxsize=4096)
def split_locator(name: str) -> tuple[str, str]:
    """Split `guide.pdf#page=2` or `Guide, p. 2` into the name and the page. A section or anchor gives no page."""
    name = name.strip()
    if len(name) < 600 and (found := _LOCATED.fullmatch(name)):
        page = _PAGE.search(found[2] or found[4])
        return found[1] or found[3], page[1] if page else ""
    return (name.partition("#")[0] if "://" in name else name), ""


@lru_cache(maxsize=4096)
def spellings(name: str, cited: bool = False) -> tuple[str, ...]:
    """Return the keys under which a name is looked up, the strictest first.

    A citation may leave out the folder or the extension. It may not give another: `v1/a.md` is not `v2/a.md`.
    """
    path = unicodedata.normalize("NFKC", unquote(name)).casefold().replace("\\", "/").strip(" /\"'*`")
    path = path.partition("://")[2].removeprefix("www.") or path
    steps = " ".join(path.replace("_", " ").replace("-", " ").split()).split("/")[-8:]
    tails = ["/".join(steps[at:]) for at in range(len(steps))]
    if cited:
        # "=" marks a context's whole name, which a citation may lengthen by a folder or an extension.
        keys = [tails[0], *(f"={key}" for tail in tails for key in (tail, _without_extension(tail)))]
    else:
        keys = [f"={tails[0]}", *tails, *map(_without_extension, tails)]
    return tuple(key for key in keys if key.lstrip("=") and not key.lstrip("=").isdigit())


def _without_extension(name: str) -> str:
    stem = name.rpartition(".")[0]
    return stem if FILE_ENDING.fullmatch(name, len(stem)) else name


def _number(name: str) -> int | None:
    match = _NUMBERED.fullmatch(name)
    return int(match[1]) if match else None


class Sources:
    """Contexts are referred to by their index in `contexts`. `marker` is the system's own way to cite them."""

    @classmethod
    def of(cls, answer: Answer) -> "Sources":
        # Listed citations name their contexts' ids, so only markers can leave it open what a number means.
        return cls(answer.contexts, answer.marker, "" if answer.citations else answer.answer)

    def __init__(self, contexts: Sequence[Context], marker: str | None = None, text: str = "") -> None:
        self.contexts = contexts
        self.marker = marker
        self._text = text
        self._by_id: dict[str, list[int]] = {}
        for index, context in enumerate(contexts):
            self._by_id.setdefault(context.id, []).append(index)
        self._normalised: dict[str, Normalised] = {}
        self._held: dict[str, bool] = {}
        self._resolved: dict[str, list[int]] = {}
        self._searched = 0

    def resolve(self, name: str) -> list[int]:
        """Return the contexts with this id, else this document or title, else this number."""
        if name not in self._resolved:
            named = (name.isdecimal() and self._shown_as.get(name)) or self.named(name)
            number = None if named else _number(name.strip())
            self._resolved[name] = named if number is None else self._by_number.get(number, [])
        return self._resolved[name]

    def fitting(self, name: str, sentence: str) -> str | None:
        """Return the name of what a pointer means, or None if that cannot be told.

        Where several searches gave a result this number, it is the one that clearly fits the sentence's words best.
        """
        rivals = {self.contexts[index].text: self.contexts[index] for index in reversed(self.resolve(name))}
        if len(rivals) < 2 or any(context.number is None for context in rivals.values()):
            return name
        said = {term for term in split_terms(sentence) if len(term) > 3 or not term.isascii() or not term.isalpha()}
        shared = {context.id: said.intersection(split_terms(text or "")) for text, context in rivals.items()}
        common = set.intersection(*shared.values())
        *_, (second, _), (most, best) = sorted((len(terms - common), key) for key, terms in shared.items())
        return best if most >= max(2 * second, 1) else None

    @cached_property
    def _shown_as(self) -> dict[str, list[int]]:
        """Map the numbers of the prompt to contexts, where those are not the contexts' ids."""
        shown: dict[str, list[int]] = {}
        for index, context in enumerate(self.contexts):
            if context.number is not None:
                shown.setdefault(str(context.number), []).append(index)
        return shown or ({str(index + 1): [index] for index in range(len(self.contexts))} if self._has_keys else {})

    @cached_property
    def _has_keys(self) -> bool:
        """Tell whether small numeric ids are a store's keys: the answer's markers fit the positions better."""
        if not self.has_own_numbers:
            return False
        ids = [int(context.id[:9]) for context in self.contexts]
        lists = _IN_BRACKETS.findall(self._text)
        cited = {int(number) for listed in lists for number in listed.replace(";", ",").split(",")}
        # A numbering rises, even if only some of its passages are recorded, and chunks of one file may share a number.
        is_numbering = max(ids) <= len(set(ids)) or (ids == sorted(ids) and cited.intersection(ids))
        return not is_numbering and sum(0 < number <= len(ids) for number in cited) > len(cited.intersection(ids))

    def named(self, name: str) -> list[int]:
        """Return the contexts with this id, document or title. A page beside it counts if their names give pages."""
        if exact := self._by_id.get(name) or self._by_name.get(name.strip().casefold()):
            return exact
        if name.isdecimal() or not self._by_spelling:
            return []
        base, locator = split_locator(name)
        places = next(filter(None, map(self._by_spelling.get, spellings(base, cited=True))), [])
        return [index for index, own in places if not (own and locator) or own == locator]

    def names_in(self, listed: str) -> list[str]:
        """Split a list of sources' names. What says where in a file, as in `rules.pdf, Late fees`, is no name."""
        if self.named(listed) and len(FILE_ENDING.findall(listed)) < 2:
            return [listed.strip()]
        names: list[str] = []
        for part in listed.translate(_AS_COMMAS).split(","):
            name = without_label(part.strip(" \t\r-*•.[]"))
            if LOCATOR.fullmatch(name) and not self.resolve(name):
                names[-1:] = [f"{last}, {name}" if is_file(last) else last for last in names[-1:]]
            elif name.lower() not in NOTHING:
                names.append(name)
        if names and is_file(names[0]):
            return [name for name in names if is_file(name) or (self.named(name) and not name.isdigit())]
        return names

    def is_name(self, name: str) -> bool:
        """Tell whether this names a source, retrieved or not, and is no mere remark."""
        return bool(self.resolve(name)) or is_file(name) or (name.isdecimal() and len(name) <= 2)

    def is_like_an_id(self, name: str) -> bool:
        return name[-1:].isdecimal() and name.rstrip("0123456789") in self.id_stems

    @cached_property
    def titles(self) -> dict[str, str]:
        """Map each title, and each file's name without its folder and extension, to the name that resolves it."""
        files = {context.document: context.document.rpartition("/")[2] for context in self.contexts if context.document}
        found = {_without_extension(split_locator(file)[0]): name for name, file in files.items()}
        found |= {context.title: context.title for context in self.contexts if context.title}
        # Of two titles that start alike, the longer is tried first.
        return {title: found[title] for title in sorted(found, key=len, reverse=True) if not title.isdigit()}

    def name_at(self, index: int, written: str) -> str:
        """Return the id of the context at this position from 0. With none there, the marker stays as written."""
        return self.contexts[index].id if index < len(self.contexts) else written

    @cached_property
    def has_own_numbers(self) -> bool:
        """Tell whether the ids are numbers that the system gave, and not just the positions from 1."""
        ids = [context.id for context in self.contexts]
        return all(map(str.isdecimal, ids)) and ids != [str(number + 1) for number in range(len(ids))]

    def could_hold(self, name: str) -> bool:
        """Tell whether a name that is not found is thereby wrong: not if the contexts were recorded without names."""
        # A position past the last context is written "ID:7" or "index 7".
        is_position = _number(name.strip()) is not None or name.rstrip("-0123456789").endswith(("ID:", "index "))
        if is_position or not self.contexts or self.is_like_an_id(name) or any(c.document for c in self.contexts):
            return True
        names = [own for c in self.contexts for own in (c.id, c.title) if own and not own.isdecimal()]
        is_path = is_file(name) or "://" in name
        return any(FILE.search(own) or "://" in own for own in names) if is_path else bool(names)

    @cached_property
    def id_stems(self) -> set[str]:
        """Return what is left of ids such as `kb-7` without their number."""
        stems = {stem for name in self._by_id if (stem := name.rstrip("0123456789")) != name}
        return {stem for stem in stems if any(map(str.isalpha, stem))}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        names: dict[str, list[int]] = {}
        for index, context in enumerate(self.contexts):
            file = context.document and context.document.replace("\\", "/").rpartition("/")[2]
            # A title such as "1984" must not capture the marker [1984], nor a URL's last step the marker [2].
            others = (name for name in (context.document, file, context.title) if name and not name.isdigit())
            for name in {name.strip().casefold() for name in (context.id, *others)}:
                names.setdefault(name, []).append(index)
        return names

    @cached_property
    def _by_spelling(self) -> dict[str, list[tuple[int, str]]]:
        """Map each looser spelling of a name to its contexts, each with the page that its own name gives."""
        names: dict[str, list[tuple[int, str]]] = {}
        for index, context in enumerate(self.contexts):
            own = [split_locator(n) for n in (context.document, context.title, context.id) if n and not n.isdigit()]
            locator = next((locator for _, locator in own if locator), "")
            for spelling in {spelling for base, _ in own for spelling in spellings(base)}:
                names.setdefault(spelling, []).append((index, locator))
        return names

    @cached_property
    def _by_number(self) -> dict[int, list[int]]:
        """Map markers' numbers to contexts: by id where the ids are small numbers, and else from the first."""
        if self._shown_as:
            return {int(number): indices for number, indices in self._shown_as.items()}
        ids = [context.id for context in self.contexts]
        numbered = {number: [index] for index, key in enumerate(ids) if (number := _number(key)) is not None}
        if all(map(str.isdecimal, ids)):
            is_numbering = all(number <= max(_LARGEST_LABEL, len(ids)) for number in numbered)
        else:
            # Such as doc1, doc2 and doc3, in whatever order they are listed.
            is_numbering = sorted(numbered) == list(range(1, len(ids) + 1))
        return numbered if is_numbering else numbered | {index + 1: [index] for index in range(len(ids))}

    def find(self, quote: Quote, among: Iterable[int], near: int | None = None) -> tuple[Passage, bool] | None:
        """Return where the quote stands, and whether letter for letter. A model sees titles too, so they count."""
        contexts = [self.contexts[index] for index in among]
        self._searched += sum(len(context.text or "") + _COST_OF_A_CONTEXT for context in contexts)
        places = [(c, c.text, False) for c in contexts if c.text] + [(c, c.title, True) for c in contexts if c.title]
        for context, text, in_title in places:
            if match := find_exact(quote, text, near):
                return _passage(context, text, match, in_title), True
        for context, text, in_title in places:
            if match := find_normalised(quote, self._normal(text), near):
                return _passage(context, text, match, in_title), match.exact
        for context in contexts:
            if context.title and context.text and (match := self._after_title(quote, context.title, context.text)):
                return _passage(context, context.text, match, False), False
        return None

    @property
    def is_spent(self) -> bool:
        """Tell whether the searches for this answer have read as much as they may."""
        return self._searched > _MOST_SEARCHED

    def _after_title(self, quote: Quote, title: str, text: str) -> Match | None:
        """Find a quote that runs from the title into the text, as prompts show a passage: "title: text"."""
        if not quote.text.startswith(title):
            return None
        match = find_normalised(Quote(quote.text[len(title) :].lstrip(" \n:-–—")), self._normal(text))
        return match if match and not any(map(str.isalnum, text[: match.start])) else None

    def _normal(self, text: str) -> Normalised:
        if text not in self._normalised:
            self._normalised[text] = Normalised(text)
        return self._normalised[text]

    def holds(self, words: str) -> bool:
        if words not in self._held and not self.is_spent:
            self._searched += len(self._all_text) // 4  # a plain search is the quicker kind
            self._held[words] = words in self._all_text
        return self._held.get(words, False)

    def speaks_of(self, title: str) -> bool:
        """Tell whether a context has these words in its text, apart from a heading that opens it."""
        return any(lower(title) in text[len(title) :] for text in self._lowered)

    def holds_numbers(self, numbers: Sequence[str]) -> bool:
        """Tell whether a context gives these numbers close together and in this order, as in "ports 80 and 443"."""
        together = r"\b.{0,60}?\b".join(numbers[:8])
        return all(map(self.holds, numbers)) and re.search(rf"\b{together}\b", self._all_text) is not None

    @cached_property
    def _all_text(self) -> str:
        return "\0".join(context.text or "" for context in self.contexts)

    @cached_property
    def _lowered(self) -> list[str]:
        return [lower(context.text or "") for context in self.contexts]

    def nearest(self, wording: str, cited: Sequence[int]) -> Passage | None:
        order = [index for index in dict.fromkeys([*cited, *range(len(self.contexts))]) if self.contexts[index].text]
        best = find_nearest(wording, [self._lowered[index] for index in order])
        if best is None:
            return None
        context = self.contexts[order[best[0]]]
        return _passage(context, context.text or "", Match(best[1], best[2], False), False)


def _passage(context: Context, text: str, match: Match, in_title: bool) -> Passage:
    start, end = match.start, match.end
    return Passage(context=context.id, start=start, end=end, text=text[start:end], in_title=in_title)

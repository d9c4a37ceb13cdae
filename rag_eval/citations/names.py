"""How a source's name is written: after a label, with a page, and with or without its folder and extension."""

import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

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
        keys = [tails[0], *(f"={key}" for tail in tails for key in (tail, without_extension(tail)))]
    else:
        keys = [f"={tails[0]}", *tails, *map(without_extension, tails)]
    return tuple(key for key in keys if key.lstrip("=") and not key.lstrip("=").isdigit())


def without_extension(name: str) -> str:
    stem = name.rpartition(".")[0]
    return stem if FILE_ENDING.fullmatch(name, len(stem)) else name

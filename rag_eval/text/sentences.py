"""Splitting text into sentences, in any script and in linear time."""

import re
from collections.abc import Iterator

_CLOSERS = r"""["'”’“»«)）」』*_]{0,4}"""
_QUOTING = r"""\d{1,4}: ?["“](?:[^\n\[［]|\[(?!\d{1,4}:)){1,1000}?["”][\]］]"""
# Citation markers after the full stop belong to the sentence before them.
_MARKER = (
    rf"[\[［]{_QUOTING}"
    r"|[\[［【]{1,2}\^?(?:[A-Za-z]{3,9}[ _-]?)?\d[\d,，、;:–\- ]{0,40}(?:†[^】\n]{0,80})?[\]］】]{1,2}"
    r"(?:\(http[^\s)]{1,500}\))?"
    r"|\((?i:passage|source|document|doc|context)s? \d[\d,&and ]{0,20}\)"
)
_MARKERS = re.compile(rf"(?:,?[ \t]?(?:{_MARKER}))*+")
_WIDE = "。！？｡।॥۔؟։።፧။។"
# It opens with one class of characters, which is several times faster to scan for than alternatives are.
_STOP = re.compile(
    rf"[\n\r\u2028\u2029\[［{_WIDE}.!?…．]"
    rf"(?:(?<=[{_WIDE}])(?P<wide>[。！？!?]*+[”’»)）」』]{{0,4}})|(?<=[.!?…．])(?P<stop>[.!?…]*+){_CLOSERS}"
    rf"|(?<=[\[［]){_QUOTING})?"
)
_BULLET = re.compile(r"\s*+(?:(?:[-*+•·▪◦‣–>]|#{1,6}|\(?\d{1,3}[.)]|\(?[a-z]\))[ \t]++|\d{1,3}[、）]|•){0,3}")
_NEXT = re.compile(r"""\s*+["'“‘„«(*_¿¡]{0,3}(\w{0,12})(\.?)""")
_LAST_WORD = re.compile(r"(?<![\w'’°/])(?:[^\W\d]+\.)*\w+$")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEVER_LAST = _words(
    "mr mrs ms dr prof st mt gen col lt sgt capt rev hon sen rep gov pres vs v cf e.g i.e approx ca viz "
    "z.b bzw ggf vgl sog evtl inkl d.h u.a hr mme mlle sra dra ул им проф т.е"
)
_BEFORE_NUMBER = _words(
    "no nos nr vol fig figs eq eqs p pp art sec ch chap ref tab para est abs ext tel rs "
    "jan feb mar apr jun jul aug sep sept oct nov dec"
)
_MAY_BE_LAST = _words("etc inc ltd co corp jr sr bros dept univ ave blvd al usw mio mrd")
_CLIPPED = _words("oz min max in esp incl var")
_OPENERS = _words(
    "the a an it its this that these those there they he she we you i in on at for as if but however so then "
    "his her their our when while after also some most all der die das es er sie le la les il el"
)
_AFTER_ORDINAL = _words(
    "januar februar märz april mai juni juli august september oktober november dezember jahrhundert jahrhunderts"
)
_BEFORE_ORDINAL = _words("am im vom zum zur der des dem den die das")
_DANGLING = _words("the a an of to and or with for by from than see")
_NARROWEST, _WIDEST = 50, 125
_CONTINUATION = re.compile(
    r"""[ \t]{0,8}(?:> )?(?!\(?\w{1,3}[.)] |```|[A-Z][\w ]{0,24}: )(?P<word>\w+|[`(\["“$]|\*+\w)"""
)
_FINISHES = re.compile(r"(?:[^\n]{50,125}\n(?![\r\n])){0,3}?[^\n]{0,125}?[.:?](?:\s|\Z)")


def split_sentences(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each sentence or list item, without its bullet and with its citation markers."""
    return list(iter_sentences(text))


def iter_sentences(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for end in _ends(text):
        if end > start:
            first = _skip(_BULLET, text, start, end)
            if any(map(str.isalnum, text[first:end])):
                yield first, first + len(text[first:end].rstrip())
            start = end


def _skip(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    match = pattern.match(text, start, end)
    return match.end() if match else start


def _ends(text: str) -> Iterator[int]:
    start = at = 0
    while stop := _STOP.search(text, at):
        at = stop.end()
        if stop[0][0] in "[［":
            continue
        if stop.lastgroup is None:
            is_end = not _is_wrapped_line(text, stop.start())
        else:
            if not text[at + 1 : at + 2].isalpha() or text[at] != " ":
                at = _skip(_MARKERS, text, at, len(text))
            is_end = stop.lastgroup == "wide" or _is_end(text, start, stop, at)
        if is_end:
            start = at
            yield at
    yield len(text)


def _is_wrapped_line(text: str, at: int) -> bool:
    """Tell whether a line break is in the middle of a sentence, as an editor or a PDF leaves it."""
    if text.startswith("\r\n", at):
        return True
    line = text[max(at - _WIDEST, 0) : at].removesuffix("\r").rpartition("\n")[2]
    following = _CONTINUATION.match(text, at + 1)
    last = line.removesuffix(" ")[-1:]
    is_open = last.isalnum() or last in tuple("_,;`)]*\"'’”%/")
    if not following or not is_open or line.lstrip().startswith(("#", "|", "```", "$ ")):
        return False
    word = following["word"]
    if line.rpartition(" ")[2] in _DANGLING and " " in line.strip():
        return True
    if len(line) < _NARROWEST or (word.istitle() and word.lower() in _OPENERS):
        return False
    # A capital, a figure or code may as well open a line of a list with no bullets, but those have no full stop.
    return word[:1].islower() or (len(line) < _WIDEST and bool(_FINISHES.match(text, following.start("word"))))


def _is_end(text: str, start: int, stop: re.Match[str], after: int) -> bool:
    if after < len(text) and not text[after].isspace():
        return text[after] >= "\u3040" and text[after].isalpha() and not text[stop.start() - 1].isdigit()
    following = _NEXT.match(text, after)
    assert following is not None
    next_word = following[1]
    if stop[0] != ".":
        return not next_word[:1].islower()
    last = text[max(start, stop.start() - 14) : stop.start()].rpartition(" ")[2]
    if not last.isalpha():
        word = _LAST_WORD.search(last)
        if word is None:
            return True
        last = word[0]
    if last.isdigit():
        return not _is_ordinal(text, start, stop.start(), next_word)
    # A small letter after a number is its unit, as in "until 20 h", and no initial.
    is_unit = len(last) == 1 and last.islower() and text[stop.start() - 3 : stop.start() - 2].isdigit()
    if is_unit and len(next_word) > 1 and next_word.istitle():
        return True
    return not _is_abbreviation(last, next_word, next_is_initial=len(next_word) == 1 and bool(following[2]))


def _is_ordinal(text: str, start: int, at: int, next_word: str) -> bool:
    """Say if it is the number of a list item, or a German ordinal such as "am 3. Mai"."""
    *before, number = text[max(start, at - 24) : at].lstrip().split(" ")
    if at - start < 24 and (item := text[start:at].strip().lstrip("#*(- ")).isdigit() and len(item) <= 3:
        return True
    has_article = number.isdigit() and len(number) <= 3 and before and before[-1].lower() in _BEFORE_ORDINAL
    return bool(has_article) or (not number[-3:].rjust(3).isdigit() and next_word.lower() in _AFTER_ORDINAL)


def _is_abbreviation(word: str, next_word: str, *, next_is_initial: bool) -> bool:
    lower = word.lower()
    if lower in _NEVER_LAST and not (word.isupper() or word == "ms"):
        return True
    if lower in _BEFORE_NUMBER and next_word[:1].isdigit():
        return True
    is_initials = all(len(part) <= 2 for part in word.split(".")) if "." in word else len(word) == 1
    if (is_initials and word.lower() != word.upper()) or lower in _MAY_BE_LAST:
        return next_is_initial or not (next_word[:1].isupper() and next_word.lower() in _OPENERS)
    # A short form such as "tbsp" or "min" may be followed by a word in lower case.
    has_no_vowel = word.isascii() and word.isalpha() and word.islower() and set(word).isdisjoint("aeiouy")
    is_clipped = lower in _CLIPPED or (has_no_vowel and len(word) <= 4)
    return is_clipped and not word.isupper() and next_word[:1].islower() and next_word.islower()

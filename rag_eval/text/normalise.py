"""One spelling for texts that differ only in Unicode form, case, spacing or typography."""

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby

from rag_eval.text.markup import hide_markup


def _combining_marks() -> str:
    codes = [code for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M"]
    runs = ([code for _, code in run] for _, run in groupby(enumerate(codes), lambda pair: pair[1] - pair[0]))
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs)


_MARKS = _combining_marks()
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U000323af"
)
"""The inside of a regex class for scripts written without spaces: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han."""

_RAISED, _LOWERED, _FRACTIONS = "⁰¹²³⁴⁵⁶⁷⁸⁹", "₀₁₂₃₄₅₆₇₈₉", "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
# These are folded only after the split into tokens, or 10² would become 102 and 1½ would become 11/2.
_FOLDED_LATE = _RAISED + _LOWERED + _FRACTIONS + "，"
_LETTER = rf"[^\W\d_{UNSPACED}{_FOLDED_LATE}]"
_TOKEN = re.compile(
    rf"[a-z]++(?![^\x00-\x7f]|'t)|{_LETTER}(?:{_LETTER}++|[{_MARKS}]++|(?<=n)'t\b)*+"
    rf"|\d++(?:[.,:/]\d++|['，]\d{{3}}(?!\d))*+|[{_RAISED}]+|[{_LOWERED}]+|\S[{_MARKS}]*+"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^!-~]*")
# Python takes quadratic time to order a long run of combining marks, so such runs are broken up first.
_MANY_MARKS = re.compile(rf"[{_MARKS}]{{30}}")
_TYPOGRAPHY = {
    **dict.fromkeys('"‘’‚‛“”„‟«»‹›′″´ʼ「」『』〝〞〟', "'"),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("\u00ad\u0640\ufe0e\ufe0f", ""),
    **{"`": " ", "。": ".", "、": "，", "⁄": "/", "İ": "i", "【": "[", "】": "]", "™": " tm "},
}


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char in _FOLDED_LATE:
            folded = char
        elif char in _TYPOGRAPHY:
            folded = _TYPOGRAPHY[char]
        elif unicodedata.category(char) == "Cf":
            folded = ""
        else:
            plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", char).casefold())
            folded = "".join(_TYPOGRAPHY.get(part, part) for part in plain)
        self[code] = folded
        return folded


_FOLDING = _Folding()


def _fold(text: str) -> str:
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda run: run[0].translate(_FOLDING), text)
    # Each of these keeps the length. Backticks and double stars are Markdown, which a reader does not see.
    text = text.lower().replace('"', "'").replace("\n", " ").replace("`", " ").replace("**", "  ")
    return text.replace("---", "-  ").replace("--", "- ")


def _join_tokens(folded: str) -> str:
    return _compose(" ".join(_TOKEN.findall(folded)))


def _compose(text: str) -> str:
    if text.isascii():
        return text
    text = _MANY_MARKS.sub("\\g<0>\u034f", text.replace("i\u0307", "i"))
    return unicodedata.normalize("NFKC", text).replace("⁄", "/")


def normalise(text: str) -> str:
    """Return the text's words, numbers and signs, folded, with one space between each.

    In a script without spaces each character is a word. Accents, digits and the order of signs are kept.
    """
    return _join_tokens(_fold(text))


def letters_of(text: str) -> str:
    """Return the text folded as `normalise` folds it, but not split into tokens, which takes most of the time."""
    return _compose(_fold(text))


class Normalised:
    """A text that can be searched in its normal form, with results as offsets into the original."""

    def __init__(self, text: str) -> None:
        self.text = text

    def occurrences(self, needle: str, start: int = 0) -> Iterator[tuple[int, int]]:
        """Yield each place from `start` on where `needle`, a result of `normalise`, stands as whole tokens."""
        if not needle or not self._may_hold(needle):
            return
        padded, count = f" {needle} ", needle.count(" ") + 1
        at = self._joined.find(padded, self._joined_offset(start))
        # A text that repeats itself can match at every token; the budget keeps the work linear.
        for _ in range(16 + 4 * len(self._joined) // len(padded)):
            if at < 0:
                return
            first = bisect_left(self._joined_starts, at)
            yield self._original_span(first, first + count - 1)
            at = self._joined.find(padded, at + 1)

    def find_as_spaced(self, wording: str) -> tuple[int, int] | None:
        """Quickly find wording that differs only in case, typography or the kind of its spaces."""
        needle = " ".join(_fold(wording).split())
        at = self._folded.find(needle)
        if at < 0 or not needle:
            return None
        start, end = self._unfold(at, at + len(needle))
        # One character may fold into several, as ß does, and the match must not take only some of them.
        return (start, end) if self._folded_offsets[end] - self._folded_offsets[start] == len(needle) else None

    @cached_property
    def as_shown(self) -> "Normalised":
        """The text without markup and with broken words made whole, at the same offsets. Itself, if it has neither."""
        shown = hide_markup(self.text)
        return self if shown == self.text else Normalised(shown)

    def has_most_of(self, words: Sequence[str]) -> bool:
        """Tell cheaply whether half of these normalised words are here. Markup may break a few, and entities any."""
        return len(words) < 2 or "&" in self.text or 2 * sum(word in self._letters for word in words) >= len(words)

    @cached_property
    def _letters(self) -> str:
        return _compose(self._folded)

    def _may_hold(self, needle: str) -> bool:
        """Rule most texts out before the cost of splitting them into tokens."""
        words = needle.split(" ", 24)[:24]
        if self._folded.isascii():
            return all(word in self._folded for word in words)
        plain = (word for word in words if word.isalpha() and (word.isascii() or "\u4e00" <= word <= "\u9fff"))
        # A decomposed İ loses its dot only when the tokens are joined.
        return "\u0307" in self._folded or all(word in self._folded for word in plain)

    @cached_property
    def _folded(self) -> str:
        return _fold(self.text)

    @cached_property
    def _joined(self) -> str:
        return f" {_join_tokens(self._folded)} "

    @cached_property
    def _joined_starts(self) -> "array[int]":
        """Where the space before each token stands in `_joined`."""
        return array("q", accumulate([len(token) + 1 for token in self._joined[1:-1].split(" ")], initial=0))

    @cached_property
    def _folded_starts(self) -> "array[int]":
        return array("q", map(re.Match.start, _TOKEN.finditer(self._folded)))

    @cached_property
    def _folded_offsets(self) -> "range | array[int]":
        """For each offset in the original, the same place in `_folded`."""
        if self.text.isascii() or all(len(_FOLDING[ord(char)]) == 1 for char in set(self.text)):
            return range(len(self.text) + 1)
        return array("q", accumulate(map(len, map(_FOLDING.__getitem__, map(ord, self.text))), initial=0))

    def _joined_offset(self, start: int) -> int:
        return self._joined_starts[bisect_left(self._folded_starts, self._folded_offsets[start])] if start else 0

    def _original_span(self, first: int, last: int) -> tuple[int, int]:
        token = _TOKEN.match(self._folded, self._folded_starts[last])
        assert token is not None
        return self._unfold(self._folded_starts[first], token.end())

    def _unfold(self, start: int, end: int) -> tuple[int, int]:
        return bisect_right(self._folded_offsets, start) - 1, bisect_left(self._folded_offsets, end)


_SPACED = rf"(?:[^\W_{UNSPACED}{_RAISED}]|[{_MARKS}](?<![{UNSPACED}\ufe00-\ufe0f]))"
_NUMERAL = r"[\d〇零一二三四五六七八九十百千万萬亿億两]"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_UNITS = "one|two|three|four|five|six|seven|eight|nine"
# Each alternative is a place, written ¦, at which a quote may neither start nor end.
_INSIDE = re.compile(
    "|".join(
        [
            rf"{_SPACED}\u00ad*¦\u00ad*{_SPACED}",
            rf"¦[{_MARKS}](?<![\ufe00-\ufe0f])",
            rf"{_NUMERAL}¦{_NUMERAL}|\d¦[{_RAISED}]|\d[{_RAISED}]+¦[{_RAISED}]",
            r"\d(?:¦[.,:/．]|[.,:/．]¦)\d",
            r"\d(?:¦['’，\u00a0\u2009\u202f]|['’，\u00a0\u2009\u202f]¦)\d{3}(?!\d)",
            r"\d(?:¦ | ¦)0\d\d(?!\d)",
            r"(?<![\w.)\]%-])[-–.]¦\d|−¦\d",
            r"n(?:¦['’]|['’]¦)t\b",
            r"\b(?:non|un|anti|not|nicht)[-‐‑]¦\w|\w¦[-‐‑](?:free|less)\b",
            rf"\b(?:{_TENS})(?:¦-|-¦)(?:{_UNITS})\b",
        ]
    ),
    re.IGNORECASE,
)


def splits_word(text: str, at: int) -> bool:
    """Say whether the offset falls inside a number (its sign included) or inside a word of a spaced script."""
    if at <= 0 or at >= len(text):
        return False
    before, after = text[at - 1], text[at]
    if (before == " " and after.isalpha()) or (before.isalpha() and after in " .,;"):
        return False
    left, right = text[max(0, at - 10) : at], text[at : at + 8]
    return _INSIDE.search(f"{left.replace('¦', '|')}¦{right.replace('¦', '|')}") is not None

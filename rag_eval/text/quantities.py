"""The figures of a text (amounts, dates and times), and whether two agree by value and unit."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from fractions import Fraction
from itertools import pairwise

from rag_eval.text.moments import Moment, find_moments
from rag_eval.text.units import SCALES, UNITS, UnitOfMeasure

__all__ = ["NUMBER_WORDS", "Amount", "Moment", "Quantity", "agrees", "find_quantities"]


@dataclass(frozen=True)
class Amount:
    """A number with its scale and unit: "$4.2 billion" has the number 4.2, the scale 1e9 and the step 0.1."""

    text: str
    start: int
    end: int
    number: float
    step: float
    """The place of its last digit that counts."""
    scale: float = 1
    unit: UnitOfMeasure | None = None
    hedge: str | None = None
    """One of about, over and under, where some such word stands before it."""

    @property
    def value(self) -> float:
        return self.number * self.scale

    @property
    def dimension(self) -> str:
        return self.unit.dimension if self.unit else ""


Quantity = Amount | Moment

# Rounding may move a figure by this share of itself at most: 5 may stand for 4.9, but not 1 for 0.6.
_ROUNDING, _HEDGED_ROUNDING = 0.05, 0.15
_SCALE_NAMES = sorted(SCALES, key=len, reverse=True)
_SCALE = "|".join(name.replace("*", r"[^\W\d]{0,4}") for name in _SCALE_NAMES)
_SHORT_SCALES = {"k": 1e3, "m": 1e6, "mm": 1e6, "b": 1e9, "t": 1e12}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
NUMBER_WORDS = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS, 2)}
_HEDGES = {
    "about": "about|around|approximately|approx|approx.|roughly|nearly|almost|close to|circa|~|≈",
    "over": "over|more than|above|upwards of",
    "under": "under|less than|fewer than|below",
}
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_SMALL.split()[1:10])}))?|{'|'.join(NUMBER_WORDS)})\b"
_CURRENCY = r"us\$|[$€£¥₹]|\b(?:usd|eur|gbp|jpy|cny|rmb|inr|chf)"
_VULGAR = "[¼-¾⅐-⅞]"
_AMOUNT = re.compile(
    rf"(?P<minus>(?<![\w%°).,-])(?<!\d )[-−])?(?:(?P<currency>{_CURRENCY}) ?(?P<inner_minus>[-−])?)?"
    rf"(?:(?P<fraction>(?<![\d/.])(?:\d{{1,3}}[ -])?[1-9]/(?:[2-9]|10|16)(?![\d/])|\d{{0,3}} ?{_VULGAR})"
    r"|(?P<digits>(?<!\d)(?:\d{1,3}(?:(?:,\d\d)*(?:[,'\u00a0\u202f\u2009]\d{3}(?!\d)){1,6}(?:\.\d+)?"
    r"|(?:\.\d{3}){1,6},\d\d?(?!\d)|(?:\.\d{3}){2,6}(?!\d)|(?: \d{3}){2,6}(?!\d)| 000(?!\d))"
    r"|(?<!\d,)\d{1,3},\d\d?(?!,?\d)"
    r"|\d{1,30}(?:\.\d{1,30})?(?:e[-+]\d\d?\b)?|(?<![\w.])\.\d{1,30}))"
    rf"|\b(?P<words>{_BELOW_100}(?: hundred(?: and)? {_BELOW_100})?(?: and a half)?|half(?: an?\b|(?=[ -]hour))"
    r"|an?(?= (?:hundred|thousand|million|billion|dozen)\b)|an(?= hour\b)))"
    rf"(?:[ \u00a0-]?(?P<scale>{_SCALE})(?![a-zа-я])"
    r"|(?P<short>(?(currency)(?: ?(?:mm|[kmb])|t)|(?-i:[kKMB])))\b)?"
    rf"(?:[ \u00a0\u202f-]?(?P<unit>{'|'.join(map(re.escape, sorted(UNITS, key=len, reverse=True)))})(?![a-z\d]))?",
    re.IGNORECASE,
)
_ENGLISH_SCALES = ("thousand", "million", "billion", "trillion", "mn", "bn", "tn")
_RANGE_WORDS = ("-", "–", "—", "to", "and", "or", "- to", "- and", "- or")


def find_quantities(text: str) -> list[Quantity]:
    """Return a text's figures in order. Both ends of "15 to 20 minutes" get the unit."""
    moments = find_moments(text)
    masked = list(text)
    for moment in moments:
        masked[moment.start : moment.end] = "\0" * len(moment.text)
    amounts = [_amount(match) for match in _AMOUNT.finditer("".join(masked))]
    for place, (low, high) in enumerate(pairwise(list(amounts))):
        if low.unit is None and low.number < high.number and text[low.end : high.start].strip() in _RANGE_WORDS:
            amounts[place] = replace(low, unit=high.unit, scale=low.scale if low.scale > 1 else high.scale)
        elif high.unit is None and low.text[0] in "$€£" and text[low.end : high.start] in ("-", "–"):
            amounts[place + 1] = replace(high, unit=low.unit)
            amounts[place] = replace(low, scale=low.scale if low.scale > 1 else high.scale)
    return sorted([*amounts, *moments], key=lambda quantity: quantity.start)


def agrees(stated: Quantity, source: Quantity, *, implied_scale: bool = False) -> bool:
    """Return whether `stated` is `source`, perhaps in another form or unit, rounded or with less detail.

    The order matters: 4.2 agrees with 4.23, and March 2027 with 4 March 2027, but not the reverse. A figure with no
    unit agrees with the same number in any unit, and a fraction with its percentage. With `implied_scale`, a figure
    with no scale of its own may be in thousands, millions or billions, as in a table headed "in millions".
    """
    if isinstance(stated, Moment):
        return isinstance(source, Moment) and stated.is_within(source)
    if isinstance(source, Moment):
        return stated.unit is None and any(part and part == stated.value for each in source.readings for part in each)
    scales = [1.0]
    if implied_scale and (stated.scale == 1) != (source.scale == 1):
        scales += [scale if source.scale == 1 else 1 / scale for scale in (1e3, 1e6, 1e9)]
    return any(_rounds_to(stated, value * scale) for value in _in_unit_of(stated, source) for scale in scales)


def _in_unit_of(stated: Amount, source: Amount) -> list[float]:
    ours, theirs = stated.unit, source.unit
    if ours and theirs:
        if ours.dimension == theirs.dimension:
            return [(source.value * theirs.size + theirs.zero - ours.zero) / ours.size]
        is_pounds = {ours, theirs} == {UNITS["pound"], UNITS["£"]} and "pound" in (stated.text + source.text).lower()
        return [source.value] if is_pounds else []
    if ours and ours.dimension == "share" and not source.value.is_integer():
        return [source.value, source.value / ours.size]
    if theirs and theirs.dimension == "share" and not stated.value.is_integer():
        return [source.value, source.value * theirs.size]
    return [source.value]


def _rounds_to(stated: Amount, exact: float) -> bool:
    gap, step = exact - stated.value, stated.step * stated.scale
    if math.isclose(exact, stated.value, rel_tol=1e-9, abs_tol=1e-12):
        return True
    if stated.hedge in ("over", "under"):
        return (gap > 0) == (stated.hedge == "over") and abs(gap) <= min(step, _HEDGED_ROUNDING * abs(exact))
    return abs(gap) <= min(step / 2 * (1 + 1e-9), (_HEDGED_ROUNDING if stated.hedge else _ROUNDING) * abs(exact))


def _amount(match: re.Match[str]) -> Amount:
    number, step = _number(match)
    hedge = _hedge(match.string[max(match.start() - 16, 0) : match.start()].lower().removesuffix(" "))
    if hedge and number >= 10 and number.is_integer():
        # Only after a hedge are the zeros of 300 a sign of rounding.
        digits = str(int(number))
        step = 10.0 ** (len(digits) - len(digits.rstrip("0")))
    word = (match["scale"] or "").lower()
    scale = next((SCALES[name] for name in _SCALE_NAMES if fnmatchcase(word, name)), 1) if word else 1
    is_grouped = fnmatchcase(match["digits"] or "", "[1-9]*.?00") and number < 1000
    if word and is_grouped and word not in _ENGLISH_SCALES:
        # In "7.000 millones" the point groups thousands.
        number, step = number * 1000, 1
    return Amount(
        match[0],
        *match.span(),
        number=-number if match["minus"] or match["inner_minus"] else number,
        step=step,
        scale=_SHORT_SCALES.get((match["short"] or "").strip().lower(), scale),
        unit=UNITS.get((match["currency"] or match["unit"] or "").lower()),
        hedge=hedge,
    )


def _hedge(before: str) -> str | None:
    for hedge, phrases in _HEDGES.items():
        if any(before.endswith(words) and not before[: -len(words)][-1:].isalnum() for words in phrases.split("|")):
            return hedge
    return None


def _number(match: re.Match[str]) -> tuple[float, float]:
    """Return the number and the place of its last digit."""
    if match["words"]:
        return _spelled(match["words"].casefold()), 1e-6
    if match["fraction"]:
        written = match["fraction"]
        plain = written if "/" in written else f"{written[:-1]} {unicodedata.normalize('NFKC', written[-1])}"
        return float(sum(map(Fraction, plain.replace("⁄", "/").replace("-", " ").split()))), 0.01
    digits = "".join(match["digits"].lower().replace("'", "").split())
    if "," in digits[-3:] or digits.count(".") > 1:
        digits = digits.replace(".", "").replace(",", ".")
    digits = digits.replace(",", "")
    mantissa, _, exponent = digits.partition("e")
    return float(digits), 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))


def _spelled(words: str) -> float:
    if words in ("a", "an"):
        return 1.0
    number = 0.0
    for word in words.replace("-", " ").split():
        number = number * 100 if word == "hundred" else number + (0.5 if word == "half" else NUMBER_WORDS.get(word, 0))
    return number

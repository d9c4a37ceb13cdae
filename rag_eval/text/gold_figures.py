"""The figures of a gold answer, held against an answer's as quantities."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, pairwise
from string import ascii_letters

from rag_eval.text.quantities import Amount, Quantity, agrees, find_quantities

_NAMES_A_SCALE = re.compile(r"\b(?:thousand|million|billion)s\b|\bin (?:\S+ )?(?:thousand|million|billion)\b", re.I)
_FALL = re.compile(r"\b(?:decreas|declin|drop|fell|fall|down|loss|lost|negative|minus|reduc|lower|below)", re.I)
_PLACES = ("page", "passage", "source", "document", "note", "step", "table", "item", "section")
_OPERATOR = re.compile(r"[\s)]*(?:[+×]|plus|times|divided by|(?P<doubtful>[*/÷]|\s(?:[-−x]|minus)\s))[\s(]*")
_BOUND = re.compile(
    r"\b(?:(?P<above>(?:(?<!no )(?<!not )(?:more|longer|greater) than|over|above|after|beyond|twice|double))"
    r"|(?P<below>(?<!no )(?<!not )(?:less|fewer|shorter) than|under|below|before|half of)"
    r"|(?P<least>at least|not? (?:less|fewer) than|minimum of)|(?P<most>at most|up to|not? more than|maximum of)) $"
    r"|^(?:(?P<more>\+| upwards| and up| or (?:more|newer|later|higher|above|longer))"
    r"|(?P<less> or (?:less|fewer|earlier|lower|below)))",
    re.IGNORECASE,
)
_UPWARDS, _STRICT = ("above", "least", "more"), ("above", "below")
_OF_A_LIMIT = re.compile(
    r"\b(?:m(?:in|ax)(?:imum)?|limit|least|most|must|need|requir|allow|may|can|ha(?:ve|s)|cap|within|notice)", re.I
)
_RATE = re.compile(
    r" ?(?:/ ?|per |(?:for )?(?:each|every) |an? (?=hour|day|night|week|month|year|kilo|mile|head))([a-z]+)", re.I
)
_PERIODS = {"daily": "day", "annu": "year"} | {name: name for name in ("hour", "day", "week", "month", "year")}
# Working with rounded figures moves the last digit of a result.
_ROUNDED_WORKING = 1e-3
_BRIEF = 8


@dataclass(frozen=True)
class Figures:
    question: str
    gold: str
    answer: str
    passages: Sequence[str] = ()
    """A qualifier that the answer adds to a figure is no fault if these have it too."""

    @cached_property
    def wanted(self) -> list[Quantity]:
        """The gold answer's figures, less those that the question gives."""
        return self._new(_figures(self.gold))

    @cached_property
    def offered(self) -> list[Quantity]:
        """The answer's figures, less those that it only calculates with."""
        found = _figures(self.answer) if self.wanted else []
        joined = ((pair, _OPERATOR.fullmatch(self.answer, pair[0].end, pair[1].start)) for pair in pairwise(found))
        is_working = "=" in self.answer
        operands = {each for pair, sign in joined if sign and (is_working or not sign["doubtful"]) for each in pair}
        return [each for each in found if each not in operands or _OPERATOR.search(self.gold)]

    @cached_property
    def matches(self) -> list[list[Quantity]]:
        """For each wanted figure, those of the answer that agree with it."""
        return [
            [stated for stated in self.offered if self._agree(stated, gold) and not self._is_qualified(stated, gold)]
            for gold in self.wanted
        ]

    @property
    def lacking(self) -> list[Quantity]:
        return [gold for gold, found in zip(self.wanted, self.matches, strict=True) if not found]

    @cached_property
    def rivals(self) -> list[Quantity]:
        """The answer's other figures that could be taken for the wanted ones."""
        matched = {stated for found in self.matches for stated in found}
        others = [each for each in self._new(self.offered) if each not in matched and is_precise(each)]
        return [each for each in others if any(_are_alike(each, gold) for gold in self.wanted)]

    @property
    def gold_without_figures(self) -> str:
        return self._rewritten([""] * len(self.wanted))

    @property
    def gold_as_answered(self) -> str:
        """The gold answer with each figure that the answer gives written the answer's way."""
        return self._rewritten(self._as_answered())

    @property
    def gold_with_two_exchanged(self) -> str | None:
        """The same, with the first two figures of one kind in each other's place, if the answer gives both."""
        texts, given = self._as_answered(), [at for at, found in enumerate(self.matches) if found]
        for first, second in combinations(given, 2):
            if texts[first] != texts[second] and _are_alike(self.wanted[first], self.wanted[second]):
                texts[first], texts[second] = texts[second], texts[first]
                return self._rewritten(texts)
        return None

    def _as_answered(self) -> list[str]:
        pairs = zip(self.wanted, self.matches, strict=True)
        return [(found[-1] if found and type(found[-1]) is type(gold) else gold).text for gold, found in pairs]

    def _rewritten(self, texts: list[str]) -> str:
        gold = self.gold
        for figure, text in reversed(list(zip(self.wanted, texts, strict=True))):
            gold = gold[: figure.start] + text + gold[figure.end :]
        return gold

    def _new(self, found: list[Quantity]) -> list[Quantity]:
        given = {each.text for each in find_quantities(self.question)} if found else set()
        # FY22 in the question is 2022 in an answer.
        return [each for each in found if each.text not in given and not (_is_year(each) and each.text[2:] in given)]

    def _agree(self, stated: Quantity, gold: Quantity) -> bool:
        if not isinstance(stated, Amount) or not isinstance(gold, Amount):
            # A date with more detail than the gold's is right, and one with less is not.
            return agrees(gold, stated)
        if self._lacks_the_unit(stated, gold):
            return False
        if _is_share(stated, gold) and _NAMES_A_SCALE.search(self.question):
            return False
        if gold.number < 0 < stated.number and self._is_a_fall(stated):
            stated = replace(stated, number=-stated.number)
        return any(_is_same(stated, reading) for reading in self._readings(gold, stated))

    def _is_qualified(self, stated: Quantity, gold: Quantity) -> bool:
        """Tell whether a bound or a rate makes it another figure: "more than 30 days", or "5 mg per kg"."""
        ours, theirs = _bound(self.answer, stated), _bound(self.gold, gold)
        if ours and theirs:
            return (ours[0] in _UPWARDS) != (theirs[0] in _UPWARDS)
        rate = _RATE.match(self.answer, stated.end)
        added = f"{ours[1]}{stated.text}" if ours else rate[1] if rate else ""
        if not added or any(added.lower() in text.lower() for text in (self.question, self.gold, *self.passages)):
            return False
        if ours and ours[0] in _STRICT:
            # "Over $1.5 billion" is a fair rounding of 1,577 million, and "after 30 days" may say when it happens.
            is_loose = stated.dimension == "duration" and ours[1].lower().startswith(("over", "after", "beyond"))
            return not is_loose and agrees(gold, stated)
        if ours:
            return not _OF_A_LIMIT.search(f"{self.question} {self.gold} {self.answer.replace(ours[1], '')}")
        named = [name for form, name in _PERIODS.items() if form in f"{self.question} {self.gold}".lower()]
        # A price or an allowance is often known to be by the month or the year.
        return added.lower() not in (named if named and stated.dimension != "duration" else ("month", "year", *named))

    def _lacks_the_unit(self, stated: Amount, gold: Amount) -> bool:
        """A bare 5 gives "5 days" in a brief answer, or where days are spoken of. Elsewhere it is another 5."""
        unit = gold.text.split()[-1].lower().removesuffix("s")
        is_implied = len(self.answer.split()) <= _BRIEF or unit in f"{self.question} {self.answer}".lower()
        return bool(gold.unit) and not stated.unit and unit.isalpha() and gold.scale == 1 and not is_implied

    def _is_a_fall(self, stated: Amount) -> bool:
        around = self.answer[max(stated.start - 40, 0) : stated.end + 20]
        return bool(_FALL.search(around)) or self.answer[: stated.start].endswith("(")

    def _readings(self, gold: Amount, stated: Amount) -> list[Amount]:
        """A bare 1577 may be in millions: where the question says so, or where the digits cannot agree by chance."""
        if gold.scale > 1:
            return [gold]
        if _NAMES_A_SCALE.search(self.question):
            return [replace(gold, scale=scale) for scale in (1, 1e3, 1e6, 1e9)]
        is_distinctive = len("".join(filter(str.isdigit, gold.text)).strip("0")) >= 3 and not _is_year(gold)
        return [gold, replace(gold, scale=stated.scale)] if is_distinctive else [gold]


def is_precise(figure: Quantity) -> bool:
    """A bare "one" or "two" is seldom offered as a figure."""
    return any(map(str.isdigit, figure.text)) or bool(figure.dimension)


def _bound(text: str, figure: Quantity) -> tuple[str, str] | None:
    """Return the kind and the words of any bound that stands before or after the figure."""
    before, after = text[max(figure.start - 20, 0) : figure.start], text[figure.end : figure.end + 12]
    found = _BOUND.search(f".{before}") or _BOUND.match(after)
    return (found.lastgroup or "", found[0]) if found else None


# A reply is held against each fact in turn. No caller changes the list.
@lru_cache(maxsize=64)
def _figures(text: str) -> list[Quantity]:
    """Leave out the digits in names such as H1N1, and the numbers of pages and of list items."""

    def counts(figure: Quantity) -> bool:
        before = text[max(figure.start - 12, 0) : figure.start]
        is_item = before.rstrip(" ").endswith("\n") or (before.endswith("(") and len(figure.text) == 1)
        is_bullet = is_item and text.startswith((". ", ") "), figure.end)
        is_name = figure.text[0].isdigit() and before.removesuffix("-").endswith(tuple(ascii_letters))
        is_place = before.lower().removesuffix(" ").rpartition(" ")[2].lstrip("(\n") in _PLACES
        return not (is_bullet or is_name or is_place)

    return list(filter(counts, find_quantities(text)))


def _is_same(stated: Amount, gold: Amount) -> bool:
    if agrees(stated, gold) or agrees(gold, stated):
        return True
    if gold.step >= 1 or (gold.unit and stated.unit and gold.unit != stated.unit):
        return False
    # A gold answer with decimals was rounded to them, however much that moved it: 0.01 stands for 1.42%.
    values = [stated.value, *([stated.value * stated.unit.size] if stated.unit and _is_share(stated, gold) else [])]
    reach = max(gold.step * gold.scale / 2, _ROUNDED_WORKING * abs(gold.value))
    return any(abs(value - gold.value) < reach for value in values)


def _is_share(stated: Amount, gold: Amount) -> bool:
    return stated.dimension == "share" and gold.unit is None


def _is_year(figure: Quantity) -> bool:
    return figure.text.isdecimal() and 1000 <= int(figure.text) < 2100


def _are_alike(stated: Quantity, gold: Quantity) -> bool:
    return _is_year(stated) == _is_year(gold) and gold.dimension in ("", stated.dimension)

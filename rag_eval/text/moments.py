"""Dates and times of day, in the forms in which people and databases write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

Reading = tuple[int | None, ...]


@dataclass(frozen=True)
class Moment:
    """A date as (year, month, day), with None for a part left out, or a time as (hour, minute).

    03/04/2027 and a bare 5:30 have two readings each.
    """

    text: str
    start: int
    end: int
    dimension: str
    readings: tuple[Reading, ...]

    def is_within(self, source: "Moment") -> bool:
        """Return whether every part that this one states is the source's too."""
        return self.dimension == source.dimension and any(
            all(part is None or part == other for part, other in zip(ours, theirs, strict=True))
            for ours in self.readings
            for theirs in source.readings
        )


_NAMES = "January February March April May June July August September October November December"
_MONTHS = {name[:3].lower(): number for number, name in enumerate(_NAMES.split(), 1)}
MONTHS = frozenset([*_NAMES.lower().split(), *_MONTHS])
"""Their English names in lower case, both whole and short."""
_SPELLINGS = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _NAMES.split())
# In lower case, "may" and "march" are verbs.
_MONTH = rf"(?!(?-i:may|march))(?P<month>{_SPELLINGS}|Sept)\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>[12]\d{3})(?!\d|[.,]\d)"
_DATES = [
    re.compile(rf"(?<![\w.,/$]){pattern}", re.IGNORECASE)
    for pattern in (
        r"(?P<year>[12]\d{3})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)",
        rf"(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either){_YEAR}",
        rf"{_DAY}\.?(?: of |[ -]){_MONTH}(?:(?:,? |-){_YEAR})",
        rf"{_MONTH} (?:the )?{_DAY}(?![:%]|[.,]\d{{1,3}}\b)(?: ?,? ?{_YEAR})?",
        rf"{_DAY}(?: of | ){_MONTH}",
        rf"{_MONTH},? (?:of )?{_YEAR}",
    )
]
_HALF = r"[ap](?:\.m\b\.?|m\b)"
_TIME = re.compile(
    rf"(?:(?<![\w.,:$])|(?<=\dT))(?P<hour>\d\d?)(?:(?::|\.(?=\d\d ?{_HALF}))(?P<minute>[0-5]\d|0)(?::\d\d)?(?!\d))?"
    rf"(?:\s?(?P<half>{_HALF})|(?P<clock> o['’]clock)"
    rf"|(?=(?: ?[-–] ?| to | and )(?P<until>\d\d?)(?::\d\d)? ?(?P<later>{_HALF})))?"
    r"|\b(?:12 )?(?P<word>noon|midday|midnight)\b",
    re.IGNORECASE,
)


def find_moments(text: str) -> list[Moment]:
    """Return the dates and times of a text, in order."""
    found: list[Moment] = []
    taken: set[int] = set()
    for moment in (*_dates(text), *_times(text)):
        if taken.isdisjoint(places := range(moment.start, moment.end)):
            taken.update(places)
            found.append(moment)
    return sorted(found, key=lambda moment: moment.start)


def _dates(text: str) -> Iterator[Moment]:
    for match in (match for pattern in _DATES for match in pattern.finditer(text)):
        parts = match.groupdict()
        year, day = (int(parts[name]) if parts.get(name) else None for name in ("year", "day"))
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"][:3].lower(), 0)
        orders = [(month, day), (day or 0, month)] if "either" in parts else [(month, day)]
        readings = tuple((year, m, d) for m, d in orders if 1 <= m <= 12 and (d is None or 1 <= d <= 31))
        if readings:
            yield Moment(match[0], *match.span(), "date", readings)


def _times(text: str) -> Iterator[Moment]:
    for match in _TIME.finditer(text):
        if hours := _hours(match):
            yield Moment(match[0], *match.span(), "time", tuple((hour, int(match["minute"] or 0)) for hour in hours))


def _hours(match: re.Match[str]) -> tuple[int, ...]:
    if match["word"]:
        return (0,) if match["word"].lower() == "midnight" else (12,)
    hour = int(match["hour"])
    if hour > 24 or not any(match.group("minute", "half", "clock", "later")):
        return ()
    if hour > 12 or (match["hour"].startswith("0") and not match["half"]):
        return (hour % 24,)
    if match["half"]:
        return (hour % 12 + 12 * (match["half"][0].lower() == "p"),)
    return hour % 12, hour % 12 + 12

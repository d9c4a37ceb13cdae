"""A part of a text report, and how figures are written in one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from leadline.core.results import Axis
from leadline.core.shapes import show_length
from leadline.core.stats import Figure


@dataclass
class Section:
    """A table, whose first row is its header, and then notes."""

    title: str
    table: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plural(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def show_number(number: float, axis: Axis, beside: float | None = None) -> str:
    """Write it with enough digits that it does not look equal to a threshold that it differs from."""
    digits = 1 if axis == "ruler" else 3
    while beside is not None and number != beside and round(number, digits) == beside and digits < 10:
        digits += 1
    return f"{round(number, digits) + 0.0:.{digits}f}"


def show_figure(figure: Figure, axis: Axis, *, count: bool = False) -> str:
    if figure.value is None:
        return "–"
    value = show_number(figure.value, axis)
    if figure.low is None or figure.high is None:
        return value
    n = f", n={figure.n:,}" if count else ""
    return f"{value} ({show_number(figure.low, axis)} to {show_number(figure.high, axis)}{n})"


def show_effective(length: int | None, measured: Mapping[int, bool]) -> str:
    """Write an effective length. A length that could not be measured has not fallen short."""
    following = next((longer for longer in measured if longer > (length or 0)), None)
    if following and not measured[following]:
        known = f"at least {show_length(length)}" if length else "not known"
        return f"{known}, as {show_length(following)} was not measured"
    return show_length(length) if length else "none of those tested"


def grid(columns: Mapping[str, Mapping[str, Figure]], axis: Axis = "ruler") -> list[list[str]]:
    """Make a table with a column for each key, and a row for each figure that some column has measured."""
    measured = {name for column in columns.values() for name, figure in column.items() if figure.n}
    names = dict.fromkeys(name for column in columns.values() for name in column if name in measured)
    rows = ([name, *(show_figure(c.get(name, Figure()), axis, count=True) for c in columns.values())] for name in names)
    return [["", *columns], *rows] if names else []


def listing(heading: tuple[str, str], figures: Mapping[str, Figure], axis: Axis) -> list[list[str]]:
    """Make a table with a row for each figure."""
    rows = [[name, show_figure(figure, axis), f"{figure.n:,}"] for name, figure in figures.items()]
    return [[*heading, "n"], *rows] if rows else []

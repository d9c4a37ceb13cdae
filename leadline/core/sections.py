"""The parts of a report, and how figures are written in one. The terminal, Markdown and the pages all show these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from leadline.core.results import Axis, Check
from leadline.core.shapes import show_length
from leadline.core.stats import Figure


@dataclass
class Cell:
    """A figure in a table, with what a page needs to draw it and to lead to its samples."""

    figure: Figure
    axis: Axis
    samples: Mapping[str, object] | None = None
    """This filter selects the samples behind the figure."""
    name: str = ""
    """The metric or the suite that it is of."""
    is_change: bool = False
    check: Check | None = None
    is_alarming: bool = False

    def __str__(self) -> str:
        return show_figure(self.figure, self.axis, count=True) + ", alarming" * self.is_alarming


Table = list[list[str | Cell]]


@dataclass
class Section:
    """A table, whose first row is its header, and then notes."""

    title: str
    table: Table = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    aside: str = ""
    """It follows the title, and gives such things as the scale."""
    form: Literal["plain", "grid", "list"] = "plain"
    """A page shades the figures of a grid. Each row of a list is a heading, or ends in a figure that gets a gauge."""
    name: str = ""
    """A page uses this name to link to the section, or to show it in a way of its own."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.aside})" if self.aside else self.title

    @property
    def text(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in self.table]

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.table for cell in row if isinstance(cell, Cell)]


def plural(count: float, noun: str) -> str:
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def show_number(number: float, axis: Axis, beside: float | None = None) -> str:
    """Write it with enough digits that it does not look equal to a threshold that it differs from."""
    digits = 1 if axis == "ruler" else 3
    while beside is not None and number != beside and round(number, digits) == beside and digits < 10:
        digits += 1
    return f"{round(number, digits) + 0.0:.{digits}f}"


def show_amount(amount: float | None) -> str:
    """Write milliseconds, tokens or money."""
    if amount is None:
        return "–"
    return f"{amount:,.0f}" if amount >= 100 else f"{Decimal(f'{amount:.3g}'):f}"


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


def grid(columns: Mapping[str, Mapping[str, Cell]]) -> Table:
    """Make a table with a column for each key, and a row for each figure that some column has measured."""
    measured = {name for column in columns.values() for name, cell in column.items() if cell.figure.n}
    names = dict.fromkeys(name for column in columns.values() for name in column if name in measured)
    rows: Table = [[name, *(column.get(name, "–") for column in columns.values())] for name in names]
    return [["", *columns], *rows] if rows else []


def listing(heading: str, cells: Mapping[str, Cell]) -> Table:
    """Make a table with a row for each figure."""
    rows: Table = [[name, cell] for name, cell in cells.items()]
    return [["", heading], *rows] if rows else []

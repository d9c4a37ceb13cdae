"""A result in a terminal, either short or whole.

The short form fits one screen: the verdict, what to do first, what blocks the release, and three examples. It is also
the message of a failed test. In the whole form the verdict comes last, where the eye lands.
"""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from leadline.core.results import WORDS, worst_first
from leadline.core.sections import Section, show_figure
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.reports.examples import choose_examples, describe
from leadline.reports.outline import (
    alarming,
    conclusion,
    decision,
    first_step,
    headline,
    leader,
    outline,
    printable,
    topic_of,
)
from leadline.reports.sheets import flat_row
from leadline.reports.variants import variant_sections
from rag_eval.metrics import metric_named

MOST_LINES, WIDTH_IN_A_LOG = 25, 120
_Entry = list[Text]
_COLOURS = {
    **dict.fromkeys(("ship", WORDS["pass"]), "bold green"),
    **dict.fromkeys(("fix", WORDS["fail"], "failed"), "bold red"),
    **dict.fromkeys(("inconclusive", WORDS["unclear"], WORDS["unmeasured"]), "bold yellow"),
}


@dataclass
class _Block:
    """When room is short, entries are kept lowest rank first. The first has `rank`, and each next `step` more."""

    title: str
    entries: list[_Entry]
    rank: float
    step: float
    header: Text | None = None
    shown: int = 0

    def lines(self) -> list[Text]:
        part = f" ({self.shown:,} of {len(self.entries):,})" if self.shown < len(self.entries) else ""
        body = [line for entry in self.entries[: self.shown] for line in entry]
        return [Text(self.title + part, "bold"), *filter(None, [self.header]), *body] if body else []


def short_report(
    job: JobView, samples: Sequence[SampleView], more: str, width: int = WIDTH_IN_A_LOG, room: int = MOST_LINES
) -> list[Text]:
    """Give at most `room` lines of at most `width` cells. `more` says where the rest is."""
    word, why = headline(job)
    head = [
        Text(f"{_cut(job.name, width - len(job.id) - 3)} ({job.id})", "bold"),
        Text(f"{'Verdict' if job.verdict else 'Status'}: {word}", _COLOURS.get(word, "bold")),
        *_wrap("", conclusion(job), width, 2),
        *_wrap("", first_step(job), width, 3),
        *_wrap("", why or job.waiting or "", width, 3),
    ]
    blocks = _blocks(job, samples, width)
    _fill(blocks, room - len(head) - 1)
    warned = any(block.title == "Warnings" and block.shown for block in blocks)
    foot = more + (f" (and warnings: {len(job.warnings):,})" if job.warnings and not warned else "")
    lines = [*head, *(line for block in blocks for line in block.lines()), Text(foot, "dim")]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def to_short_text(job: JobView, samples: Sequence[SampleView]) -> str:
    """Write it for Python, where the first exception of the user's own code follows it."""
    lines = [line.plain for line in short_report(job, samples, 'Every figure: result.save("report.html")')]
    if raised := next((sample for sample in samples if "traceback" in sample.detail), None):
        lines += [printable(f"The first exception, at {flat_row(raised)['id']}")]
        lines += [indent("\n".join(map(printable, raised.detail["traceback"].splitlines())), "  ")]
    return "\n".join(lines)


def _blocks(job: JobView, samples: Sequence[SampleView], width: int) -> list[_Block]:
    def notes(texts: Sequence[str]) -> list[_Entry]:
        return [_wrap("  - ", text, width, 3) for text in texts]

    def checks(*, passed: bool) -> list[_Entry]:
        chosen = [check for check in worst_first(job.checks) if (check.outcome == "pass") == passed]
        column = max((len(check.word) for check in chosen), default=0)
        return [_wrap(f"  {each.word:<{column}}  ", each.finding or each.message, width, 3) for each in chosen]

    examples = [
        [*_wrap("  ", title, width, 1), *_wrap("    ", fault, width, 1)]
        for title, fault in (describe(job, sample) for sample in choose_examples(job, samples))
    ]
    figures = job.rag.metrics if job.rag else {}
    told = {topic_of(check) for check in job.checks if check.outcome != "pass"}
    news = (name for name in alarming(job) if metric_named(name).topic not in told)
    alarms = [f"{name} is {show_figure(figures[name], 'rag', count=True)}" for name in news]
    whose = f" in {leader(job)}" if job.recommendation else ""
    return [
        *_variants(job, width),
        _Block(f"What blocks the release{whose}", checks(passed=False), 0, 3),
        _Block(f"What passes{whose}", checks(passed=True) if job.verdict == "ship" else [], 5, 1),
        _Block("Problems", notes([f"{p.count:,} × {p.kind}: {p.message}" for p in job.problems]), 1, 6),
        _Block("Examples", examples, 2, 0.1),
        _Block("What else to do", notes(job.advice[bool(first_step(job)) :]), 4, 3.5),
        _Block("Alarming, though not checked", notes(alarms), 4.5 if job.verdict == "ship" else 12, 2),
        _Block("Warnings", notes(job.warnings), 4, 4),
        _Block("Not checked", notes(job.not_tested), 20, 1),
    ]


def _variants(job: JobView, width: int) -> Iterator[_Block]:
    for section in variant_sections(job.variants, job.recommendation):
        header, *rows = ([_cut(cell, width // 3) for cell in row] for row in section.text)
        # The recommended one must not be among those left out.
        leading = [row for row, each in zip(rows, job.variants, strict=True) if each.name == leader(job)]
        table = [header, *leading, *(row for row in rows if row not in leading)]
        if cell_len(_aligned(table)[0]) > width and job.recommendation:
            table = [[*row[:3], *row[4:]] for row in table]
        top, *lines = (Text(line.rstrip()) for line in _aligned(table))
        yield _Block(_cut(section.title, width - len(" (32 of 32)")), [[line] for line in lines], -1, 0.35, top)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(set_cell_size, row, widths)) for row in rows]


def _fill(blocks: Sequence[_Block], room: int) -> None:
    turns = [(block.rank + place * block.step, place, block) for block in blocks for place in range(len(block.entries))]
    for _, place, block in sorted(turns, key=lambda turn: turn[0]):
        if block.shown == place:
            block.shown += 1
            block.shown -= sum(len(each.lines()) for each in blocks) > room


def _wrap(lead: str, text: str, width: int, most: int) -> _Entry:
    """Set a text after its lead, in at most so many lines."""
    room = max(width - len(lead), 1)
    lines = [line.plain.rstrip() for line in Text(_cut(text, most * room + 1)).wrap(Console(), room) if line.plain]
    lines[most - 1 :] = [_cut(" ".join(lines[most - 1 :]), room)] if len(lines) >= most else []
    first = (lead, _COLOURS.get(lead.strip(), ""))
    return [Text.assemble(" " * len(lead) if place else first, line) for place, line in enumerate(lines)]


def _cut(text: str, width: int) -> str:
    line = Text(" ".join(printable(text).split()))
    line.truncate(max(width, 1), overflow="ellipsis")
    return line.plain


def open_console() -> Console:
    # A character that the output's encoding lacks must not cost the verdict and its exit code.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="replace")
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = WIDTH_IN_A_LOG
    return console


def print_job(console: Console, job: JobView) -> None:
    console.print(Text(f"{job.name} ({job.id})", "bold"))
    print_sections(console, [*outline(job), *decision(job)])
    word, why = headline(job)
    why = printable(f"{conclusion(job)} {why}".strip())
    label = "Verdict" if job.verdict else "Status"
    console.print(Text.assemble("\n", (f"{label}: {word}", _COLOURS.get(word, "bold")), "\n", why))


def print_sections(console: Console, sections: Iterable[Section]) -> None:
    for section in sections:
        console.print(Text(f"\n{printable(section.heading)}", "bold"))
        if section.table:
            console.print(table_of(section.text))
        notes = Table.grid(padding=(0, 1), pad_edge=True)
        notes.add_column()
        notes.add_column(overflow="fold")
        for note in section.notes:
            notes.add_row("-", Text(printable(note)))
        console.print(notes)


def table_of(rows: list[list[str]]) -> Table:
    """Make a table whose header is the first row."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in rows[0]:
        table.add_column(Text(name), overflow="fold")
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell), _COLOURS.get(cell, "")) for cell in row))
    return table

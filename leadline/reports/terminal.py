"""A whole result in a terminal. The verdict comes last, where the eye lands."""

import io
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from leadline.core.sections import Section
from leadline.engine.jobs.shapes import JobView
from leadline.reports.conclusion import conclusion
from leadline.reports.outline import COLOURS, decision, headline, outline, printable
from leadline.reports.short import WIDTH_IN_A_LOG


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
    console.print(Text.assemble("\n", (f"{label}: {word}", COLOURS.get(word, "bold")), "\n", why))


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
        table.add_row(*(Text(printable(cell), COLOURS.get(cell, "")) for cell in row))
    return table

"""A result as Markdown, for a pull request or a CI job's summary."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from leadline.core.sections import Section
from leadline.engine.jobs.shapes import JobView
from leadline.reports.conclusion import conclusion, first_step
from leadline.reports.outline import decision, headline, outline, printable

# An underscore inside a word, as in a metric's name, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(job: JobView) -> str:
    word, why = headline(job)
    opening = " ".join(filter(None, (conclusion(job), first_step(job), why)))
    lines = [f"## Leadline: **{word}** for {_text(job.name)}", "", _text(opening), ""]
    for section in (*decision(job), *outline(job)):
        lines += _section(section)
    traces = f" · [traces]({quote(job.langfuse_url, safe=':/?=&%')})" if job.langfuse_url else ""
    return "\n".join([*lines, f"`{job.id}`{traces}", ""])


def _section(section: Section) -> Iterator[str]:
    yield from (f"### {_text(section.heading)}", "")
    if section.table:
        header, *rows = ([_text(cell) for cell in row] for row in section.text)
        yield from ("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))
        yield ""
    if section.notes:
        yield from (*(f"- {_text(note)}" for note in section.notes), "")


def _text(text: str) -> str:
    """Escape users' text, so that it stays text and mentions nobody."""
    return _MARKUP.sub(r"\\\g<0>", printable(text)).replace("@", "@\N{ZERO WIDTH SPACE}")

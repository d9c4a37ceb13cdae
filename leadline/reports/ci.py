"""A result for CI: Markdown for a pull request or a run's summary, and JUnit XML with a test case for each check."""

import re
from collections.abc import Iterator
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from leadline.core.sections import Section
from leadline.engine.jobs.shapes import JobView
from leadline.reports.outline import conclusion, decision, first_step, headline, outline, printable

# An underscore inside a word, as in a metric's name, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$]|(?<![^\W_])_|_(?![^\W_])")
# What holds the release must not show as skipped.
_TAGS = {"fail": "failure", "unclear": "error", "unmeasured": "error"}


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


def to_junit(job: JobView) -> str:
    cases: list[tuple[str, str, str, str]] = [
        (check.name, check.axis, check.outcome, check.message) for check in job.checks
    ]
    if job.status != "finished":
        cases.append(("job", "job", "unmeasured", job.error or f"The job is {job.status}."))
    tags = [_TAGS.get(outcome) for _, _, outcome, _ in cases]
    counts = {"tests": len(cases), "failures": tags.count("failure"), "errors": tags.count("error")}
    totals = {name: str(count) for name, count in counts.items()} | {"time": str(job.usage.seconds or 0)}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=printable(job.name), id=job.id)
    for (name, axis, outcome, message), tag in zip(cases, tags, strict=True):
        case = SubElement(suite, "testcase", name=name, classname=f"leadline.{axis}")
        attributes = {"type": outcome, "message": printable(message)} if tag else {}
        SubElement(case, tag or "system-out", attributes).text = printable(message)
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]

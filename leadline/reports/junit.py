"""A result as JUnit XML: a test case for each check."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from leadline.engine.jobs.shapes import JobView
from leadline.reports.outline import printable

# What holds the release must not show as skipped.
_TAGS = {"fail": "failure", "unclear": "error", "unmeasured": "error"}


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

"""Where a figure leads."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from leadline.core.results import Check
from leadline.engine.jobs.shapes import JobView
from leadline.gate.thresholds import is_change


def to(*parts: str, **query: object) -> str:
    """Return a path from its parts, each of which may hold any character."""
    return with_query("".join("/" + quote(part, safe=":", errors="replace") for part in parts), query)


def with_query(path: str, query: Mapping[str, object], **changes: object) -> str:
    kept = {name: value for name, value in {**query, **changes}.items() if value is not None}
    return f"{path}?{urlencode(kept, safe=':', errors='replace')}" if kept else path


def samples(job_id: str, **wanted: object) -> str:
    return to("jobs", job_id, "samples", **wanted)


def behind_check(job: JobView, check: Check) -> str:
    """Return the samples that a check rests on, or the comparison that it was read from."""
    if is_change(check.name) and job.comparison:
        return to("jobs", job.id) + "#change"
    if check.is_about_the_job:
        return samples(job.id)
    if check.axis == "suite":
        return samples(job.id, axis="suite", task=check.name)
    if check.name == "domain_effective_length":
        return to("jobs", job.id) + "#sweep"
    if check.axis == "rag":
        key, _, stratum = check.name.removesuffix("]").partition("[")
        if job.rag and key in job.rag.metrics:
            return samples(job.id, metric=key, stratum=stratum or None)
        if key == "failure_rate":
            return samples(job.id, axis="rag", passed="false")
        return to("jobs", job.id) + "#rag"
    length = job.context_length
    if check.name == "ruler_headroom" and job.ruler and length:
        length = next((row.length for row in job.ruler.lengths if row.length > length), length)
    return samples(job.id, axis="ruler", length=length, passed=None if check.outcome != "fail" else "false")


def outside(url: str | None) -> str | None:
    """Return an address that came with the data, only if it is one to a web page."""
    return url if url and url.lower().startswith(("http://", "https://")) else None

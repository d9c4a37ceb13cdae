"""What `evaluate` returns."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from leadline.core.results import Check
from leadline.core.stats import Figure
from leadline.engine.jobs.samples import every_sample
from leadline.engine.jobs.shapes import JobView, SampleView
from leadline.engine.jobs.views import get_job, view_job
from leadline.errors import InputError
from leadline.reports.ci import to_junit, to_markdown
from leadline.reports.files import make_report
from leadline.reports.outline import headline
from leadline.reports.sheets import flat_row, to_csv
from leadline.reports.terminal import to_short_text
from leadline.results.shapes import Verdict
from leadline.service import Service


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A job's result with its samples and its report. It needs no database, and can be pickled."""

    job: JobView
    """All of it, typed: `job.rag`, `job.ruler`, `job.problems`, `job.comparison` and so on."""
    _samples: list[SampleView]
    _html: str
    variants: dict[str, JobView]
    """Each variant's own result, by its name."""

    @property
    def verdict(self) -> Verdict | None:
        """`ship`, `fix` or `inconclusive`; None if the job failed."""
        return self.job.verdict

    @property
    def checks(self) -> list[Check]:
        return self.job.checks

    @property
    def metrics(self) -> dict[str, Figure]:
        """The figures of the RAG checks by name, each with `value`, `low`, `high` and `n`."""
        # Of several variants, those of the recommended one.
        job = self.variants.get(self.job.recommendation.variant or "") if self.job.recommendation else self.job
        return job.rag.metrics if job and job.rag else {}

    @property
    def samples(self) -> list[dict[str, Any]]:
        """A flat row for each sample, for `pandas.DataFrame`. All have the same keys, with None for the unmeasured."""
        rows = [_row(sample) for sample in self._samples]
        blank = dict.fromkeys(name for row in rows for name in row)
        return [blank | row for row in rows]

    def to_dict(self) -> dict[str, Any]:
        """Return what `leadline run --json` prints."""
        return self.job.model_dump(mode="json")

    def to_pandas(self) -> Any:
        """Return the samples as a data frame. pandas is not installed with Leadline."""
        import pandas

        return pandas.DataFrame(self.samples)

    def save(self, path: str | PathLike[str]) -> None:
        """Write it in the format that the ending names: .json (a baseline), .html, .md, .csv or .xml (JUnit)."""
        formats = {
            ".json": lambda: self.job.model_dump_json(indent=2) + "\n",
            ".html": lambda: self._html,
            ".md": lambda: to_markdown(self.job),
            ".csv": lambda: to_csv(self._samples),
            ".xml": lambda: to_junit(self.job),
        }
        file = Path(path)
        if file.suffix.lower() not in formats:
            raise InputError(f"The ending of {file} chooses the format; use one of {', '.join(formats)}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(formats[file.suffix.lower()]().encode(errors="replace"))

    def assert_ships(self) -> None:
        """Raise an AssertionError, with the short report as its message, unless the verdict is `ship`."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        # Or a bare `assert result` would pass whatever the verdict.
        return self.verdict == "ship"

    def __str__(self) -> str:
        return to_short_text(self.job, self._samples)

    def __repr__(self) -> str:
        return f"<Result of {self.job.name}: {': '.join(headline(self.job))}>"

    def _repr_html_(self) -> str:
        """Show the report in a frame, so that neither its styles nor a notebook's reach the other."""
        word, why = headline(self.job)
        style = "width: 100%; height: 640px; border: 1px solid #8884; resize: vertical"
        frame = f'<iframe title="Leadline report" sandbox style="{style}" srcdoc="{escape(self._html)}"></iframe>'
        # Viewers such as GitHub's drop frames, and then this line is left.
        return f"<p><b>{escape(word)}</b>: {escape(why)}</p>{frame}"


def read_result(service: Service, job_id: str) -> Result:
    """Copy out all that a result shows, since the database may be a scratch one."""
    with service.db.read() as session:
        samples = list(every_sample(session, get_job(session, job_id), passages=True))
        view = view_job(session, job_id, scores=True)
        variants = {each.name: view_job(session, each.job_id, scores=True) for each in view.variants if each.job_id}
    return Result(view, samples, make_report(service, job_id, "html").decode(), variants)


def _row(sample: SampleView) -> dict[str, Any]:
    contexts = sample.detail.get("answer", {}).get("contexts")
    rates = {name: hits / total for name, (hits, total) in sample.facts.get("ratios", {}).items() if total}
    failures: list[dict[str, Any]] = list(sample.facts.get("failures", {}).values())
    failure = sample.facts.get("problem") or next(iter(failures), {})
    return {
        **flat_row(sample),
        "passed": sample.passed,
        "contexts": contexts and [context.get("text") for context in contexts],
        "tags": sample.detail.get("question", {}).get("tags"),
        "message": failure.get("message"),
        "traceback": sample.detail.get("traceback"),
        **rates,
    }

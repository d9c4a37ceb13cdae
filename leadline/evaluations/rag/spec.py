"""The `rag` section of a job."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from leadline.checks import Checks
from leadline.config.endpoints import RagEndpoint
from leadline.core.reading import ReadingSettings
from leadline.core.shapes import Named, Shape, suggest, written_as
from leadline.evaluations.sweep.spec import SweepSpec
from leadline.labels.audit import AuditSpec
from rag_eval.judges.llm import TOP_PASSAGES
from rag_eval.metrics import JOB_METRICS
from rag_eval.retrieval.pipeline import PipelineSettings

METRIC_GROUPS = {
    group: tuple(metric.name for metric in JOB_METRICS if metric.group == group)
    for group in filter(None, (metric.group for metric in JOB_METRICS))
}
OF_RETRIEVAL = tuple(name for name in METRIC_GROUPS["spans"] if name != "cited_span_overlap")
BY_MEANING = tuple(metric.name for metric in JOB_METRICS if metric.by_words)
"""Any judge that a job has scores these. Under `rag.metrics` they ask for one."""
SystemChoice = Annotated[Named | Annotated[RagEndpoint, Tag("<inline>")], Discriminator(written_as)]


class RagSpec(ReadingSettings):
    dataset: str | None = None
    corpus: str | None = None
    answers: str | None = None
    endpoint: SystemChoice | None = None
    repeats: int = Field(1, ge=1, le=20)
    history: Literal["given", "own"] = "given"
    """With `own`, a live system's replies take the place of those in the questions' histories."""
    pipeline: PipelineSettings | None = None
    metrics: list[str] | None = Field(None, min_length=1)
    context_passages: Annotated[int, Field(ge=1)] | Literal["all"] = TOP_PASSAGES
    """How many passages of long contexts RAGAS's context precision and recall read."""
    citation_style: Literal["markers", "quotes"] = "markers"
    checks: Checks = Field([])
    audit: AuditSpec | None = None
    sweep: SweepSpec | None = None

    @property
    def source(self) -> Literal["recorded", "endpoint", "pipeline"]:
        return "recorded" if self.answers else "endpoint" if self.endpoint else "pipeline"

    @property
    def needs_no_reply(self) -> bool:
        """Whether all that it asks for can be scored from passages alone."""
        return self.metrics == ["spans"] and not self.checks and not self.audit

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, metrics: list[str] | None) -> list[str] | None:
        for metric in metrics or ():
            if metric not in (known := (*METRIC_GROUPS, *BY_MEANING)):
                raise ValueError(f"unknown metric '{metric}': {suggest(metric, known)}")
        return metrics

    @field_validator("pipeline", mode="before")
    @classmethod
    def _known_pipeline_keys(cls, pipeline: Any) -> Any:
        return Shape.refuse_unknown_keys(pipeline, PipelineSettings.model_fields)

    @model_validator(mode="after")
    def _one_source_of_answers(self) -> Self:
        if sum(source is not None for source in (self.answers, self.endpoint, self.pipeline)) > 1:
            raise ValueError("answers come from one place: keep one of `answers`, `endpoint` and `pipeline`")
        if not self.dataset and not self.answers:
            raise ValueError("give `dataset` (the questions), or `answers` that carry their questions")
        if self.history == "own" and self.answers:
            raise ValueError("`history: own` takes a live system through each conversation, so leave `answers` out")
        if self.repeats > 1 and not self.endpoint:
            raise ValueError("`repeats` asks a live system again, so it needs `endpoint`")
        return self

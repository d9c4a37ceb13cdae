"""The plan, samples and result of the RAG checks. Scores run from 0 to 1."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal
from zlib import crc32

from pydantic import BaseModel, Field

from leadline.checks import CheckSpec
from leadline.config.endpoints import LocalJudgeSpec
from leadline.core.results import Coverage, Method
from leadline.core.samples import Columns, SampleFilter, SampleResult
from leadline.core.stats import Figure
from leadline.evaluations.sweep.shapes import SweepResult
from leadline.labels.audit import Audit
from leadline.labels.kinds import REFUSED, Given, Labels
from leadline.net.blanking import blank
from rag_eval.citations.report import Sign
from rag_eval.citations.style import Style
from rag_eval.judges.base import Failure, JudgeError
from rag_eval.judges.planted import JudgeTest
from rag_eval.metrics import Metric, metric_named
from rag_eval.records import Usage
from rag_eval.retrieval.pipeline import PipelineSettings
from rag_eval.score import ScoredAnswer

# A scored answer is stored in two parts: what figures are made from, and the rest, which a summary does not load.
_IN_FACTS = {"scores", "ratios", "failures", "errors", "warnings", "strata", "unaudited"}
_IN_DETAIL = ScoredAnswer.model_fields.keys() - _IN_FACTS - {"question", "answer"}


class AuditPlan(BaseModel):
    auditor: str
    seed: int = 0
    labels: int | None = None
    """How many answers are drawn for people."""
    cut: float | None = None
    """Answers that rank up to this go to a stronger judge."""
    metrics: list[str] = []
    """With none, all that a label can overrule."""


class JudgesView(BaseModel):
    """A sample as it was before any label."""

    scores: dict[str, float] = Field({})
    failures: dict[str, Failure] = Field({})
    cause: str | None = None


class LabelCount(BaseModel):
    labelled: int = 0
    cleared: int = 0
    """Answers that the judge failed and a person passed."""
    failed: int = 0
    """Answers that the judge passed and a person failed."""


class RagPlan(BaseModel):
    source: Literal["recorded", "endpoint", "pipeline"]
    questions_id: str
    corpus_id: str | None
    answers_id: str | None
    pipeline: PipelineSettings | None
    quotes_are_citations: bool
    style: Style = Field(default_factory=Style)
    read: list[str] = []
    """How each of its files was read."""
    metrics: list[str]
    judged: list[str]
    """The metrics that the judge scores."""
    asked: list[str] = []
    """What the user listed under `rag.metrics`."""
    needs_no_reply: bool = False
    """Its system may give passages alone."""
    asked_to_cite: bool = True
    """If not, its answers show whether it is held to citing."""
    seems_to_cite: bool = False
    """The recorded answers that were read ahead do cite."""
    local_judge: LocalJudgeSpec | None
    judge_label: str | None
    top_passages: int | None = None
    """How many passages of long contexts RAGAS's context metrics read. None is all."""
    audit: AuditPlan | None = None
    method: dict[str, Any]
    checks: list[CheckSpec] = Field([])
    """The user's own. Their names are among `metrics`."""


class Rejudged(BaseModel):
    """This job's scores for the baseline's answers to one question, under its id there."""

    question_id: str
    scores: dict[str, float]
    unscored: list[str]


class RagSample(SampleResult):
    question_id: str
    question: str
    fingerprint: str
    """A hash of the question with its gold answer and spans, to tell whether another job asked the same."""
    identity: str | None = None
    """The same, with its other gold answers and without its documents' names. Earlier results lack it."""
    scores: dict[str, float] = Field({})
    ratios: dict[str, tuple[int, int]] = Field({})
    failures: dict[str, Failure] = Field({})
    """The metrics that apply but could not be scored."""
    errors: dict[str, JudgeError] = Field({})
    """The judge's own error on answers like this one, by metric."""
    warnings: list[str] = Field([])
    strata: dict[str, list[str]] = Field({})
    labels: Labels = Field({})
    overruled: JudgesView | None = None
    as_answer: JudgesView | None = None
    """If it was taken for a refusal and a person said that it is none: what the judge then made of it."""
    audited: dict[str, float] | None = None
    """The scores of the audit's judge, if it was drawn."""
    paired: dict[str, tuple[float, float | None]] = Field(default_factory=dict, exclude=True)
    """While it is summed up: the judge's score and any auditor's, for each metric that an audit corrects."""
    audit_failure: Failure | None = None
    audit_usage: Usage | None = None
    cause: str | None = None
    signs: list[Sign] | None = None
    """Evidence on whether its citations were read rightly. None if it has no answer, or is a refusal."""
    in_passing: bool = False
    """It names its sources only in its sentences."""
    context_characters: int | None = None
    steps: int | None = None
    """How many tool calls the answer took, if they were recorded."""
    passages_only: bool = False
    passages: int | None = None
    passages_hash: int | None = None
    sources: list[str] = Field([])
    """The documents that its passages came from."""
    gap: str | None = None
    """What kept the gold text from reaching the model whole, as a key of `causes.KINDS`."""
    deep_rank: int | None = None
    """Where the built-in pipeline ranked a gold passage that it did not send."""
    judge_usage: Usage | None = None
    unaudited: float | None = None
    """If a cascade drew it for its audit: the faithfulness that it had without the audit."""
    rejudged: Rejudged | None = None
    failed_checks: list[str] = Field([])
    """Those of the user's own on which it is under the line."""
    conversation_id: str | None = None

    def keep(self, scored: ScoredAnswer, leaving_out: set[str]) -> None:
        """Record the scored answer, without the named fields of the answer itself."""
        answer = scored.answer
        for name in _IN_FACTS:
            setattr(self, name, getattr(scored, name))
        self.signs = None if scored.abstained else scored.citations.signs
        self.in_passing, self.passages_only = scored.citations.in_passing, answer.passages_only
        self.latency_ms, self.usage = answer.latency_ms, answer.usage
        self.steps = None if answer.steps is None else len(answer.steps)
        if "contexts" in answer.model_fields_set:
            texts = [each.text or each.id for each in answer.contexts]
            self.passages, self.passages_hash = len(texts), crc32(ascii(texts).encode())
        self.context_characters = sum(len(each.text or "") for each in answer.contexts) or None
        self.detail |= scored.model_dump(mode="json", include=_IN_DETAIL)
        self.detail["answer"] = answer.model_dump(mode="json", exclude_unset=True, exclude=leaving_out)

    @property
    def scored(self) -> ScoredAnswer | None:
        """What `keep` recorded, or None if no answer came. The sample must have been loaded with its detail."""
        return stored_answer({name: getattr(self, name) for name in (*_IN_FACTS, "labels")}, self.detail)

    @property
    def cluster(self) -> str:
        """What it shares with the samples that are not independent of it."""
        return f"conversation {self.conversation_id}" if self.conversation_id else f"question {self.question_id}"

    @property
    def position(self) -> int:
        """The place of its question in the set."""
        return int(self.key.split(":")[1])

    @property
    def repeat(self) -> int:
        return int([*self.key.split(":"), "0"][2])

    def columns(self) -> Columns:
        is_sound = self.done and not self.fault()
        passed = False if self.cause or self.failed_checks else is_sound or None
        return Columns(self.position, self.scores.get("faithfulness"), passed)

    def count(self, metric: str) -> tuple[float, int]:
        """Return the metric's hits and total. A score is one of one, and no score is none of none."""
        return (self.scores[metric], 1) if metric in self.scores else self.ratios.get(metric, (0, 0))

    def falls_short_on(self, metric: Metric) -> bool:
        hits, total = self.count(metric.name)
        return hits < total if metric.better == "higher" else hits > 0

    def by_judge(self) -> JudgesView:
        return self.overruled or JudgesView(scores=self.scores, failures=self.failures, cause=self.cause)

    def fault(self) -> Failure | None:
        return self.problem or next(iter(self.failures.values()), self.audit_failure)

    def faults(self) -> Iterator[Failure]:
        failures = filter(None, (self.audit_failure, *self.failures.values()))
        for fault in (*super().faults(), *{failure.kind: failure for failure in failures}.values()):
            # A server's error often repeats the request, and a result is to hold no question.
            yield Failure(kind=fault.kind, message=blank(fault.message, [self.question]))

    def matches(self, wanted: SampleFilter) -> bool:
        dimension, _, value = (wanted.stratum or "").partition(":")
        return (
            wanted.zone is None
            and wanted.decile is None
            and wanted.metric in (None, *self.scores, *self.ratios)
            and wanted.cause in (None, self.cause, *self.failed_checks)
            and (wanted.stratum is None or value in self.strata.get(dimension, ()))
        )


def stored_answer(facts: Mapping[str, Any], detail: Mapping[str, Any]) -> ScoredAnswer | None:
    """Read a stored sample's answer back. One that still waits to be scored has no scores."""
    if "answer" not in detail:
        return None
    scored, label = ScoredAnswer.model_validate({**facts, **detail}), facts.get("labels", {}).get(REFUSED)
    if label and (refused := Given.model_validate(label).value) is not None:
        scored.abstained, scored.citations = refused, scored.citations.as_refusal(refused)
    return scored


def sample_key(position: int, repeat: int) -> str:
    return f"rag:{position}" + (f":{repeat}" if repeat else "")


class RagResult(BaseModel):
    judge: str | None
    judge_test: JudgeTest | None = None
    questions: int
    read: list[str] = []
    """How each of the job's files was read."""
    metrics: dict[str, Figure]
    coverage: dict[str, Coverage]
    strata: dict[str, dict[str, dict[str, Figure]]]
    """By dimension, then its value, then metric."""
    causes: dict[str, int]
    per_query: dict[str, Figure]
    """Latency, tokens, cost and an agent's steps."""
    labels: dict[str, LabelCount] = {}
    """By the metric that they overrule."""
    without_labels: dict[str, Figure] = {}
    """What each figure that people's labels moved would be without them."""
    audit: Audit | None = None
    sweep: SweepResult | None = None
    method: Method


class QuestionChange(BaseModel):
    id: str
    question: str
    metric: str
    before: float
    after: float

    @property
    def gain(self) -> float:
        return (self.after - self.before) * (1 if metric_named(self.metric).better == "higher" else -1)


class RagChange(BaseModel):
    paired: int
    changed: list[str]
    added: list[str]
    removed: list[str]
    metrics: dict[str, Figure]
    values: dict[str, tuple[float, float]] = {}
    """The baseline's value and this job's, on the paired questions and as they were compared."""
    with_labels: dict[str, float] = {}
    """The baseline's value with the labels that were set aside, since this job lacks them."""
    coverage: dict[str, Coverage]
    worse: list[QuestionChange]
    better: list[QuestionChange]
    lost: dict[str, str] = {}
    """The questions, by id, that were scored before and that a fault now keeps from it."""
    passages: dict[str, str] = {}
    """For each question that got worse, a sentence on what changed in its passages."""
    earlier_ids: dict[str, str] = {}
    """For those listed here that the baseline knew by another id."""
    by_words: list[str] = []
    """The metrics that were compared by word match, as one of the jobs had no judge."""

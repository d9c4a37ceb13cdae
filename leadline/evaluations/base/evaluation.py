"""A kind of evaluation: all that the engine, the gate, reports and traces know of it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from leadline.core.results import Axis, Coverage, Method
from leadline.core.samples import SampleResult
from leadline.core.sections import Section
from leadline.core.stats import Z95
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.plan import Plan, Work
from leadline.gate.checks import Criterion
from leadline.models.base import ModelInfo
from leadline.service import Service
from leadline.store.database import Database
from leadline.store.tables import Job
from leadline.tracing.trace import Step, Trace, finite_scores
from rag_eval.findings import Finding
from rag_eval.records import Usage

_SLOW_SECONDS = 15
PlanT = TypeVar("PlanT")
SampleT = TypeVar("SampleT", bound=SampleResult)
ResultT = TypeVar("ResultT")


@dataclass
class Tracer:
    """Serves one batch of one job's samples."""

    service: Service
    job: Job
    model: ModelInfo | None
    slow_until: float = field(default_factory=lambda: time.monotonic() + _SLOW_SECONDS)
    """After this, a trace goes without what is slow to make."""


def root_of(trace: Trace) -> Step:
    assert trace.root
    return trace.root


def add_reply(sample: SampleResult, trace: Trace, tracer: Tracer) -> None:
    """Add the model's reply as a generation."""
    root, detail = root_of(trace), sample.detail
    if "reply" in detail:
        root.start, root.output = root.end - timedelta(seconds=detail["seconds"]), detail["reply"]
        generation = Step("generation", "generation", root.start, root.end, root.input, root.output, usage=sample.usage)
        generation.model = tracer.model.name if tracer.model else None
        trace.steps.append(generation)


def trace_reply(_: object, sample: SampleResult, trace: Trace, tracer: Tracer) -> None:
    """Describe a sample by its reply and its one score."""
    add_reply(sample, trace, tracer)
    if (score := sample.columns().score) is not None:
        trace.scores += finite_scores({f"{trace.name}_score": score})


class Batch(Protocol):
    """A unit, stored or not."""

    samples: list[str]
    payload: dict[str, Any]


class Brief(NamedTuple):
    """What a later job needs of one evaluation to use this job as its baseline."""

    scores: Any
    method: Method | None = None
    z: float = Z95
    """The width of a change's interval. It is more for a job that looked at it after every round."""
    gated: Sequence[str] = ()
    """The metrics that the job's gate holds, beyond those that every gate does."""


@dataclass
class Part(Generic[PlanT, SampleT]):
    """One evaluation's share of one job."""

    job: Plan
    plan: PlanT
    samples: list[SampleT]
    baseline: Brief | None = None


class Notes(NamedTuple):
    """What an evaluation has to say beside its figures."""

    warnings: Sequence[str] = ()
    not_tested: Sequence[str] = ()
    summary: Sequence[str] = ()
    not_gated: Sequence[str] = ()
    """The default checks that its inputs did not allow."""


class Shortfalls(NamedTuple):
    """The names of the checks that a finding may explain."""

    missed: Sequence[str]
    """Their figures are on the wrong side of their thresholds."""
    unmeasured: Sequence[str]
    """Too few of their samples were scored."""


class Spent(NamedTuple):
    asking: Sequence[Usage | None]
    judging: Sequence[Usage | None] = ()


@dataclass(frozen=True, kw_only=True)
class Baselines(Generic[PlanT, SampleT]):
    """How two jobs' results are compared. `series.by_series` makes one for plain scores."""

    brief: Callable[[Part[PlanT, SampleT]], Brief]
    obstacle: Callable[[PlanT, Brief, Draft], str | None]
    """Says why nothing of a job could be held against this baseline. It raises where that alone rules it out."""
    compare: Callable[[Brief, Brief, list[str]], Any]
    """Gives the change from the first to the second, and adds to the warnings."""
    criteria: Callable[[Part[PlanT, SampleT], Any], Iterable[Criterion]]
    wanted: Callable[[Part[PlanT, SampleT]], Iterable[str]]
    """Names the checks that the gate asks for, so that any that could not be made is told of."""
    sections: Callable[[str, Any], Iterable[Section]]
    renew: Callable[[Part[PlanT, SampleT]], Brief | None] = lambda part: part.baseline
    """Gives the baseline with any of its scores that this job measured again."""


@dataclass(frozen=True, kw_only=True)
class Rounds(Generic[PlanT, SampleT]):
    """For an evaluation whose later samples depend on its earlier scores."""

    applies: Callable[[PlanT], bool]
    more_work: Callable[[Part[PlanT, SampleT]], Iterable[Work]]
    counted: Callable[[Part[PlanT, SampleT]], list[SampleT]]
    """Gives the samples that the figures rest on."""


@dataclass(frozen=True, kw_only=True)
class Evaluation(Generic[PlanT, SampleT, ResultT]):
    name: str
    """Its samples' `axis`, and the start of their keys."""
    title: str
    axis: Axis
    path: tuple[str, ...]
    """Where its part stands in a job's spec, plan and result."""
    plan_type: type[PlanT]
    sample_type: type[SampleT]

    plan: Callable[[Any, Draft], PlanT]
    """Checks its spec, and adds its units to the draft."""
    blanks: Callable[[PlanT, Batch, Database], Iterable[SampleT]]
    """Gives a unit's samples before they are run, so that one which cannot be run is still counted."""
    run: Callable[[PlanT, SampleT, Context], None]
    """Fills in one sample. A ModelError becomes that sample's problem."""
    summarise: Callable[[Part[PlanT, SampleT]], ResultT]
    criteria: Callable[[Part[PlanT, SampleT], ResultT], Iterable[Criterion]]
    sections: Callable[[ResultT], Iterable[Section]]
    baselines: Baselines[PlanT, SampleT]

    review: Callable[[Part[PlanT, SampleT]], None] = lambda _: None
    """Amends the samples, before any figure is made, by what only all of them together can show."""
    coverage: Callable[[ResultT], Coverage | None] = lambda _: None
    """It must be enough even where no criterion rests on it, or a job whose every request failed would ship."""
    notes: Callable[[Part[PlanT, SampleT], ResultT], Notes] = lambda _part, _result: Notes()
    explain: Callable[[Part[PlanT, SampleT], Any, Shortfalls], list[Finding]] = lambda _part, _change, _short: []
    """Says why samples fail, given any change from the baseline."""
    spent: Callable[[Part[PlanT, SampleT]], Spent] = lambda part: Spent([sample.usage for sample in part.samples])
    trace: Callable[[PlanT, SampleT, Trace, Tracer], None] = trace_reply
    rounds: Rounds[PlanT, SampleT] | None = None
    model_use: Callable[[Any], str | None] | None = None
    """From its spec, what asks the job's `model`, if anything does. By default the evaluation itself does."""
    can_do_without_model: Callable[[Any], bool] = lambda _: False
    earlier_stages: dict[str, str] = field(default_factory=dict)
    """Kinds of unit that a sample passes through first, each with the key of `detail` that holds its outcome."""
    last_stage: str | None = None
    """The kind of unit that finishes a sample. By default its name."""
    before_storing: Callable[[PlanT, Sequence[SampleT], Context], None] = lambda _plan, _samples, _context: None
    """Amends samples that were just run, where one query for them all costs far less than one for each."""
    quick_check: Callable[[Any, Draft], object] | None = None
    """For one that is slow to plan. Over the API only this is done in the request, and the planning after it."""
    plans_early: bool = False
    """Its units go first, so that their scoring overlaps the others' time on the GPU."""
    if_absent: str | None = None
    """What a job without it has not tested."""

    @property
    def stages(self) -> tuple[str, ...]:
        return (*self.earlier_stages, self.last_stage or self.name)

    def has_passed(self, stage: str, is_done: bool) -> bool:
        """Tell whether a sample that is stored has been through a stage."""
        return is_done or stage in self.earlier_stages

    def part_of(self, whole: object) -> Any:
        """Return its part of a job's spec or result, or None."""
        for step in self.path:
            whole = getattr(whole, step, None)
        return whole or None

    def plan_of(self, job: Plan) -> PlanT | None:
        stored: Any = job.model_extra
        for step in self.path:
            stored = stored and stored.get(step)
        return self._plans.validate_python(stored) if stored else None

    def keep_plan(self, job: Plan, plan: PlanT) -> None:
        holder: Any = job.model_extra
        for step in self.path[:-1]:
            holder = holder[step]
        holder[self.path[-1]] = self._plans.dump_python(plan, mode="json")

    def keep_result(self, whole: object, result: ResultT) -> None:
        for step in self.path[:-1]:
            whole = getattr(whole, step)
        setattr(whole, self.path[-1], result)

    @cached_property
    def _plans(self) -> TypeAdapter[PlanT]:
        return TypeAdapter(self.plan_type)

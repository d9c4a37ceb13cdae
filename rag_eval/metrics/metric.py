"""What a metric is, and the one way in which jobs and monitors measure an answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rag_eval.judges.base import Failure, Judge
from rag_eval.metrics.case import Case, is_answerable
from rag_eval.records import Question

Count = tuple[float, int]
"""A sum of scores from 0 to 1, and how many were added up."""


class Need(NamedTuple):
    """Something that at least one question of a set must have."""

    is_met_by: Callable[[Question], object]
    lacking: str


SPANS = Need(lambda question: question.spans, "no question has gold spans")
GOLD = Need(lambda question: question.answer and is_answerable(question), "no question has a gold answer")


class Alerting(NamedTuple):
    """The defaults of a monitor's rules. A rule with None is off until the user sets it."""

    line: float | None = None
    change: float | None = None
    """The most that it may worsen from its own baseline."""
    urgent: bool = False
    """An early alert is worth more false ones."""
    fault: str | None = None
    """What an answer that does badly on it is listed as. Such an answer is sent for review."""


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    title: str
    """What the figure is, to open a sentence."""
    measure: Callable[[Case], Count | Failure | None]
    """Gives None where the metric does not apply."""
    better: Literal["higher", "lower"] = "higher"
    needs: tuple[Need, ...] = ()
    judged: bool = False
    """It needs a judge with a model. Unless it has `ask`, its score comes from `Judge.support`."""
    by_words: bool = False
    """A job with no model still scores it, by word match, which cannot fail a release."""
    ask: Callable[[Judge, Case], float | None] | None = None
    """Puts this metric's question to the judge. `measure` then finds the score in `Case.judgement`."""
    follows: str | None = None
    """The judged metric whose score it is worked out from. A label or an audit of that one counts in it too."""
    of_answers: bool = False
    """It does not apply to a refusal."""
    pooled: bool = False
    """It counts things within answers, such as citations, so its figure is all hits over all totals."""
    group: str | None = None
    """Its name under `rag.metrics`. With none, it is scored wherever its needs are met."""
    target: float | None = None
    """The default threshold of the gate key of its name."""
    optional: bool = False
    """The default threshold is dropped, and not unmeasured, in a job that gives nothing to measure."""
    exclusive: bool = False
    """A value that equals the target does not meet it."""
    drop: float | None = None
    """The default for the most that it may worsen from a baseline."""
    firm_drop: bool = False
    """A change past that limit holds the release even where its interval allows for none."""
    alarm: float | None = None
    """For one with no target, the line past which reports mark it."""
    topic: str = "your own checks"
    """The heading that reports put it under."""
    advice: str | None = None
    """The fix, where the metric itself shows the cause. The others are explained by findings."""
    why_empty: str = "there was nothing to measure"
    headline: bool = False
    """It is broken down by stratum."""
    alerting: Alerting | None = None
    """With this, monitors watch it."""
    in_jobs: bool = True

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    @property
    def rests_on_the_judge(self) -> bool:
        """Whether a judge scores it, or moves it by what it takes for a refusal."""
        return self.judged or not (self.pooled or SPANS in self.needs)

    @property
    def change_name(self) -> str:
        """The gate key, and the monitor rule, for its worsening from a baseline."""
        return f"{self.name}_drop" if self.better == "higher" else f"{self.name.removesuffix('_rate')}_rise"

    @property
    def side(self) -> Literal["above", "at_least", "at_most"]:
        """Where a value should be, from its threshold."""
        return "at_most" if self.better == "lower" else "above" if self.exclusive else "at_least"

    def is_alarming(self, value: float | None) -> bool:
        """Tell whether a value is past the usual line, whatever a job's own gate says."""
        line = self.alarm if self.target is None else self.target
        return value is not None and line is not None and (value > line if self.better == "lower" else value < line)

    def obstacle(self, questions: Sequence[Question]) -> str | None:
        """Say why these questions do not allow it, if they do not."""
        return next((need.lacking for need in self.needs if not any(map(need.is_met_by, questions))), None)


@dataclass
class Measurements:
    """One answer's values. A metric that does not apply is in none of the three."""

    scores: dict[str, float] = field(default_factory=dict)
    ratios: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Hits and total, for the pooled metrics."""
    failures: dict[str, Failure] = field(default_factory=dict)


def measure(metrics: Iterable[Metric], case: Case) -> Measurements:
    """Measure one answer by each of the metrics."""
    found = Measurements()
    for metric in metrics:
        value = None if metric.of_answers and case.abstained else metric.measure(case)
        if isinstance(value, Failure):
            found.failures[metric.name] = value
        elif value and metric.pooled:
            found.ratios[metric.name] = (int(value[0]), value[1])
        elif value and value[1]:
            found.scores[metric.name] = value[0] / value[1]
    return found


def from_judgement(name: str) -> Callable[[Case], Count | Failure | None]:
    """Return the measure of a metric whose value is the judge's score of that name."""
    return lambda case: case.judgement.failures.get(name) or one(case.judgement.scores.get(name))


def one(score: float | None) -> Count | None:
    """Return the count of a single score, or None with no score."""
    return None if score is None else (float(score), 1)

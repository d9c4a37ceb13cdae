"""Metrics that hold an answer against those before it: is it a repeat, and is it slower, dearer or longer?"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leadline.core.stats import quantile
from rag_eval.citations.report import CitationReport
from rag_eval.metrics import Alerting, Metric
from rag_eval.records import Answer

_REMEMBERED = 200
_BASELINE_ANSWERS = 300
_P95 = 0.95
# A model that was never asked to cite writes a marker in fewer of its answers than this.
_CITING_SHARE, _CITING_ANSWERS = 0.03, 5


class Spending(NamedTuple):
    """Something that an answer spends. Its 95th percentile is past a limit just when over 5% of answers are."""

    of: Callable[[Answer], float | None]
    limit_rule: str
    rise_rule: str
    unit: str


def _tokens(answer: Answer) -> int | None:
    usage = answer.usage
    return ((usage.prompt_tokens or 0) + (usage.completion_tokens or 0) or None) if usage else None


AMOUNTS = {
    "slow_rate": Spending(lambda answer: answer.latency_ms, "latency_p95_ms", "latency_rise", " ms"),
    "costly_rate": Spending(lambda answer: answer.usage.cost if answer.usage else None, "cost_p95", "cost_rise", ""),
    "long_rate": Spending(_tokens, "tokens_p95", "tokens_rise", " tokens"),
}


def _rate(name: str, title: str, alerting: Alerting) -> tuple[str, Metric]:
    # One answer alone says nothing of these: `Recent.measure` gives their values.
    return name, Metric(name=name, title=title, measure=lambda _: None, better="lower", alerting=alerting)


TRAFFIC_METRICS = dict(
    [
        _rate("repeat_rate", "The share of answers that repeat another question's", Alerting(line=0.5, change=0.2)),
        _rate("slow_rate", "The share of answers whose latency is", Alerting(line=0.05)),
        _rate("costly_rate", "The share of answers whose cost is", Alerting(line=0.05)),
        _rate("long_rate", "The share of answers whose prompt and reply are", Alerting(line=0.05)),
    ]
)


@dataclass
class Recent:
    """What a monitor remembers of its traffic. It holds none of its text."""

    answers: dict[str, int] = field(default_factory=dict)
    """A checksum of the latest question that got each answer, by the answer's checksum. The oldest comes first."""
    learning: dict[str, list[float]] = field(default_factory=dict)
    baselines: dict[str, float] = field(default_factory=dict)
    """The far end of the interval of each amount's 95th percentile, over the first answers."""
    signs: list[list[str]] = field(default_factory=list)
    """The kinds of evidence, in each of the latest answers, on whether its citations were read rightly."""
    answered: int = 0
    cited: int = 0
    """How many answers were no refusals, and how many of those cited a source, until it is clear that it cites."""

    @property
    def cites(self) -> bool:
        """Whether the system is meant to cite. Once it has shown that, it stays so until baselines are relearned."""
        return self.cited >= max(_CITING_ANSWERS, _CITING_SHARE * self.answered)

    def limit(self, metric: str, rules: Mapping[str, Any]) -> float | None:
        """Return the fixed limit, or the one drawn from the baseline if that is lower."""
        amount = AMOUNTS[metric]
        fixed, rise, baseline = rules[amount.limit_rule], rules[amount.rise_rule], self.baselines.get(metric)
        limit: float | None = min(fixed or float("inf"), baseline * (1 + rise)) if rise and baseline else fixed
        return limit

    def measure(self, answer: Answer, report: CitationReport, rules: Mapping[str, Any]) -> dict[str, tuple[float, int]]:
        """Remember the next answer, and return its count for each metric that applies to it."""
        counts: dict[str, tuple[float, int]] = {}
        if not report.abstained:
            counts["repeat_rate"] = (int(self._repeats(answer)), 1)
            if not self.cites:
                self.answered, self.cited = self.answered + 1, self.cited + report.cites_on_purpose
        for metric, amount in AMOUNTS.items():
            if (spent := amount.of(answer)) is not None and spent >= 0:
                if (limit := self.limit(metric, rules)) is not None:
                    counts[metric] = (int(spent > limit), 1)
                # A free answer, as from a cache, would teach a baseline that every other is over.
                if spent and metric not in self.baselines:
                    self._learn(metric, spent)
        return counts

    def _repeats(self, answer: Answer) -> bool:
        asked = answer.question or "".join(context.text or context.id for context in answer.contexts)
        key, question = f"{zlib.crc32(answer.answer.encode()):x}", zlib.crc32(asked.encode())
        earlier = self.answers.pop(key, question)
        self.answers[key] = question
        if len(self.answers) > _REMEMBERED:
            del self.answers[next(iter(self.answers))]
        return earlier != question

    def _learn(self, metric: str, spent: float) -> None:
        self.learning.setdefault(metric, []).append(spent)
        if len(self.learning[metric]) >= _BASELINE_ANSWERS:
            self.baselines[metric] = quantile(self.learning.pop(metric), _P95).high or spent

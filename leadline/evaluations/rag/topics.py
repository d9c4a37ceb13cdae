"""The headings that a domain set's figures are shown under."""

from collections.abc import Mapping

from leadline.core.stats import Figure
from rag_eval.metrics import METRICS, metric_named

_OF_WORDS = ("exact_match", "answer_f1")


def worth_showing(figures: Mapping[str, Figure], *, is_judged: bool) -> dict[str, Figure]:
    """Beside a judge's correctness, the overlap of words only misleads: right answers in full sentences score low."""
    return {name: figure for name, figure in figures.items() if not (is_judged and name in _OF_WORDS)}


def by_topic(figures: Mapping[str, Figure]) -> dict[str, dict[str, Figure]]:
    """Group the figures that have a value, in the order of the metrics' table. The user's own checks come last."""
    groups: dict[str, dict[str, Figure]] = {}
    for name in dict.fromkeys([*METRICS, *figures]):
        if name in figures and figures[name].value is not None:
            groups.setdefault(metric_named(name).topic.capitalize(), {})[name] = figures[name]
    return groups

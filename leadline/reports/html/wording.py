"""How names, numbers and times are written on a page."""

import json
import re
from datetime import UTC, datetime
from typing import Literal

from markupsafe import Markup, escape

from leadline.core.results import Check
from leadline.core.sections import show_amount, show_number
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.engine.jobs.shapes import SampleView
from leadline.evaluations.sweep.shapes import Trial
from leadline.gate.thresholds import AMOUNTS
from rag_eval.metrics import metric_named

Unit = Literal["ruler", "rag", "suite", "percent"]
"""Points from 0 to 100, a score from 0 to 1, or a share shown in percent."""

AXES = {"ruler": "Use of the context", "rag": "The RAG checks", "suite": "Reading real documents"}
EVIDENCE = AXES | {"sweep": "Your questions in longer contexts"}
_SIDES = {"above": ">", "at_least": "≥", "at_most": "≤"}
DECILES = {decile: f"{10 * decile}–{10 * decile + 10}%" for decile in range(10)}
CHANGES = {"worse": "Got worse", "lost": "Now fail to run", "better": "Got better"}
CAUSES = {
    "not_retrieved": "The gold passage never reached the model.",
    "retrieved_unused": "The passage was there, and the answer is still wrong.",
    "wrong": "The answer is wrong, and nothing shows what was retrieved.",
    "off_topic": "The reply does not answer the question.",
    "unsupported": "The answer says more than its passages do.",
    "incomplete": "The answer leaves out facts of the gold answer.",
    "cited_wrongly": "A citation is wrong, or there is none.",
}
CITATIONS = {
    "exact": ("pass", "Found word for word"),
    "normalised": ("pass", "Found, bar spacing or punctuation"),
    "resolved": ("pass", "Points at a retrieved context"),
    "wrong_source": ("unclear", "Found in another context"),
    "not_found": ("fail", "In none of the contexts"),
    "dangling": ("fail", "Points at nothing retrieved"),
    "uncheckable": ("none", "Cannot be checked"),
}
_SPELLINGS = {
    "ruler": "RULER",
    "mrr": "MRR",
    "ndcg": "nDCG",
    "f1": "F1",
    "ok": "OK",
    "rag": "RAG",
    "longbench": "LongBench",
    "helmet": "HELMET",
    "abstention": "refusal",
}


def words(name: str) -> str:
    """Write one of Leadline's own names as a label."""
    first, *rest = (_SPELLINGS.get(word, word) for word in name.split("_"))
    return " ".join([first.capitalize() if first.islower() else first, *rest])


def is_fault_rate(metric: str) -> bool:
    """Tell whether more of the metric is worse."""
    return metric_named(metric).better == "lower"


def number(value: float | None, unit: Unit, beside: float | None = None, *, signed: bool = False) -> str:
    if value is None:
        return "–"
    if unit == "percent":
        return f"{value:.2%}"
    text = show_number(value, unit, beside).replace("-", "−")
    return "+" + text if signed and value > 0 else text


def _length(tokens: float | None) -> str:
    return show_length(int(tokens)) if tokens else "none"


def check_numbers(check: Check) -> tuple[str, str]:
    """Write a check's value, and the value that it needs."""
    if check.name == "domain_effective_length":
        value, threshold = "–" if check.value is None else _length(check.value), _length(check.threshold)
    elif check.name.partition("[")[0] in (*AMOUNTS, "regressions") or check.is_about_the_job:
        value, threshold = show_amount(check.value), show_amount(check.threshold)
    else:
        value, threshold = number(check.value, check.axis, check.threshold), f"{check.threshold:g}"
    return value, f"{_SIDES[check.side]} {threshold}"


def question_of(sample: SampleView) -> str:
    """Return a sample's question. A RULER sample is named by its place."""
    if sample.axis == "ruler":
        return f"{sample.task} at {show_length(sample.length or 0)}, sample {sample.facts['index']}"
    asked = sample.detail.get("question", sample.facts)
    return asked["question"] if isinstance(asked.get("question"), str) else sample.key


def expected_of(sample: SampleView) -> list[str]:
    gold = sample.detail.get("question", {}).get("answer")
    return [gold] if gold else [plain(reference) for reference in sample.detail.get("references", ())]


def trial_of(sample: SampleView) -> str | None:
    """Say how a sweep asked its question."""
    if sample.axis != "sweep":
        return None
    trial = Trial(*sample.facts["trial"])
    if trial.length is None:
        return words(trial.kind)
    return f"{show_length(trial.length)}, {trial.depth}% deep, near misses: {trial.distractors}"


def described(figure: Figure, unit: Unit) -> str:
    if figure.value is None:
        return "Nothing was measured"
    value, low, high = (number(part, unit) for part in (figure.value, figure.low, figure.high))
    return f"{value} (95% interval {low} to {high}, n={figure.n:,})"


def moment(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%d %b %Y, %H:%M} UTC".lstrip("0") if time else "–"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def plain(value: object) -> str:
    """Write a setting of any shape as text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def prose(message: str) -> Markup:
    """Write a message as HTML, with the commands between its backticks set as code."""
    parts = re.split(r"`([^`]+)`", message)
    return Markup().join(
        Markup("<code>%s</code>") % part if odd % 2 else escape(part) for odd, part in enumerate(parts)
    )

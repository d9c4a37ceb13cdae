"""Figures over lengths, and the published results to hold them against. Scores run from 0 to 100."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

FLOOR = 85.6
"""RULER's threshold is Llama-2-7B-chat's score at 4K. It is meant only for the mean of v1's 13 tasks."""

STEP_PAIRS: Mapping[str, tuple[str, str]] = {
    "multi_key": ("mk_niah_medium", "mk_niah_hard"),
    "multi_value": ("mv_niah_medium", "mv_niah_hard"),
    "qa": ("qa_medium", "qa_hard"),
}
"""Each RULERv2 category has a task that retrieves and then solves, and one that does both in one step."""

MODEL_CARD_SAMPLING: Mapping[str, float] = {"temperature": 0.6, "top_p": 0.95}
"""These settings are the "RULER 128K" protocol of model cards, which sets no output limit but the window."""


def _by_length(shortest: int, rows: Mapping[str, tuple[float, ...]]) -> dict[str, dict[int, float]]:
    # The longest published length is a round million.
    return {model: {min(shortest << n, 10**6): x for n, x in enumerate(row)} for model, row in rows.items()}


PUBLISHED: Mapping[str, Mapping[str, Mapping[int, float]]] = {
    "v1": _by_length(
        4096,
        {
            "Gemini-1.5-pro": (96.7, 95.8, 96.0, 95.9, 95.9, 94.4),
            "GPT-4-1106-preview": (96.6, 96.3, 95.2, 93.2, 87.0, 81.2),
            "Llama3.1 70B": (96.5, 95.8, 95.4, 94.8, 88.4, 66.6),
            "Llama3.1 8B": (95.5, 93.8, 91.6, 87.4, 84.7, 77.0),
            "Command-R-plus-0824": (96.0, 95.1, 94.0, 92.4, 85.4, 64.6),
            "GradientAI Llama3 8B": (92.8, 90.3, 85.7, 79.9, 76.3, 69.5),
            "InternLM2.5 7B": (88.1, 85.5, 84.5, 82.7, 75.5, 68.9),
            "LWM 7B": (82.3, 78.4, 73.7, 69.1, 68.1, 65.0),
            "DBRX": (95.1, 93.8, 83.6, 63.1, 2.4, 0.0),
        },
    ),
    "v2": _by_length(
        8192,
        {
            "Gemini 2.5 Flash, thinking": (94.3, 93.7, 91.4, 88.4, 89.0),
            "GPT 4.1": (91.2, 90.8, 89.8, 87.7, 86.5, 80.6, 74.5, 75.2),
            "Gemini 2.5 Flash, no thinking": (91.3, 89.0, 88.8, 85.5, 85.5, 82.5, 79.1, 77.0),
            "Qwen3-235B-A22B-Thinking-2507": (92.9, 91.3, 85.3, 80.6, 75.7),
            "Qwen3-235B-A22B-Instruct-2507": (87.3, 85.8, 84.5, 82.5, 78.2, 65.3, 53.0, 36.1),
        },
    ),
}
"""These are some of the results that NVIDIA publishes, by suite, then model, then length."""


@dataclass(frozen=True)
class Standing:
    lengths: tuple[int, ...]
    """These lengths were both tested and published. Every average here is over them alone."""
    average: float
    rank: int
    """The rank counts from 1, among the published models and this one."""
    published: tuple[tuple[str, float], ...]
    """Each published model is listed with its average, best first."""


def length_weights(lengths: int) -> dict[str, list[int]]:
    """Give each length's weight, shortest first, in RULER's Avg and in its wAvg that increases or decreases."""
    rising = list(range(1, lengths + 1))
    return {"avg": [1] * lengths, "wavg_inc": rising, "wavg_dec": rising[::-1]}


def effective_length(scores: Mapping[int, float], floor: float = FLOOR) -> int | None:
    """Return the longest length up to which every score is above the floor."""
    longest = None
    for length in sorted(scores):
        if not scores[length] > floor:
            break
        longest = length
    return longest


def standing(scores: Mapping[int, float], suite: str) -> Standing | None:
    """Place scores among the published ones.

    None if nothing was published for this suite at these lengths. Give it only scores of the whole suite.
    """
    rows = PUBLISHED.get(suite, {})
    lengths = tuple(length for length in sorted(scores) if any(length in row for row in rows.values()))
    if not lengths:
        return None
    own = fmean(scores[length] for length in lengths)
    others = [(model, fmean(row[n] for n in lengths)) for model, row in rows.items() if row.keys() >= set(lengths)]
    others.sort(key=lambda other: -other[1])
    return Standing(lengths, own, 1 + sum(value > own for _, value in others), tuple(others))

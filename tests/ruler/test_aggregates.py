from statistics import fmean

import pytest

import ruler
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import RulerPlan
from leadline.evaluations.ruler.summary import summarise_ruler
from leadline.gate.thresholds import Gate
from ruler import resolve_task
from ruler.aggregates import PUBLISHED, STEP_PAIRS, effective_length, standing


@pytest.mark.parametrize(
    ("model", "figures", "effective"),
    [
        ("Gemini-1.5-pro", [95.8, 95.5, 96.1], 131072),
        ("GPT-4-1106-preview", [91.6, 89.0, 94.1], 65536),
        ("Llama3.1 70B", [89.6, 85.5, 93.7], 65536),
        ("Llama3.1 8B", [88.3, 85.4, 91.3], 32768),
        ("Command-R-plus-0824", [87.9, 83.4, 92.4], 32768),
        ("GradientAI Llama3 8B", [82.4, 78.5, 86.3], 16384),
        ("DBRX", [56.3, 38.0, 74.7], 8192),
        ("InternLM2.5 7B", [80.9, 77.8, 83.9], 4096),
        ("LWM 7B", [72.8, 69.9, 75.7], None),
    ],
)
def test_the_leaderboard_is_reproduced(model, figures, effective):
    row = dict(reversed(PUBLISHED["v1"][model].items()))
    samples = [RulerSample(task="vt", length=length, index=0, official=score / 100) for length, score in row.items()]
    plan = RulerPlan.model_construct(
        suite="custom", mode="canonical", tasks=[resolve_task("vt")], lengths=sorted(row), method={"substitutes": []}
    )
    reported = summarise_ruler(Part(Plan.model_construct(gate=Gate()), plan, samples))
    assert [round(figure.value, 1) for figure in reported.averages.values()] == figures
    assert effective_length(row) == effective


def test_v2_averages_are_over_8k_to_128k():
    place = standing(dict.fromkeys([8192, 16384, 32768, 65536, 131072], 88.5), "v2")
    assert [round(value, 1) for _, value in place.published] == [91.4, 89.2, 88.0, 85.2, 83.7]
    assert place.rank == 3


def test_a_length_is_the_plain_mean_of_its_tasks():
    scores = dict(zip(ruler.SUITES["v1"], [100, 100, 100, 100, 100, 100, 99.5, 100, 100, 98, 100, 88, 70], strict=True))
    assert round(fmean(scores.values()), 1) == PUBLISHED["v1"]["GPT-4-1106-preview"][4096]


def test_effective_length_stops_at_the_first_failure():
    assert effective_length({4096: 90, 8192: 85.6, 16384: 99}) == 4096
    assert effective_length({4096: 90, 8192: 80}, floor=70) == 8192
    assert effective_length({}) is None


def test_standing_uses_only_lengths_in_common():
    place = standing({4096: 96.55, 40960: 0}, "v1")
    assert (place.lengths, place.average, place.rank) == ((4096,), 96.55, 3)
    assert len(standing({1000000: 50}, "v2").published) == 3
    assert standing({5000: 90}, "v1") is None and standing({4096: 90}, "quick") is None


def test_step_pairs_are_tasks_of_their_category():
    assert all(ruler.TASKS[name].category == category for category, pair in STEP_PAIRS.items() for name in pair)

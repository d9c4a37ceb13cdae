from collections import Counter
from dataclasses import replace

from tests.simulations.gate import DEFAULT, HEALTHY, simulate


def test_a_healthy_system_rarely_gets_fix_at_50_questions():
    verdicts = Counter(simulate(HEALTHY, HEALTHY, 50, 0, trial).verdict for trial in range(40))
    assert verdicts["fix"] <= 1 and verdicts["ship"] >= 30


def test_the_default_ruler_run_spends_more_rounds_on_a_depth_gap():
    strong = replace(HEALTHY, ruler=0.999)
    even, blind = (simulate(None, replace(strong, mid_context=loss), 0, DEFAULT, 0) for loss in (0, 0.2))
    floor, gap = (next(check for check in blind.checks if check.name == name) for name in ("ruler_floor", "depth_gap"))
    assert (even.verdict, floor.outcome, gap.outcome != "pass") == ("ship", "pass", True)
    assert floor.n > 4 * even.checks[0].n


def test_the_verdict_names_the_weaker_axis():
    for fault, axis in (({"ruler": 0.5}, "ruler"), ({"misses": 0.3}, "rag")):
        result = simulate(HEALTHY, replace(HEALTHY, **fault), 50, 20, trial=0)
        assert (result.verdict, result.weaker_axis) == ("fix", axis)
        assert "weaker axis" in result.summary and result.advice

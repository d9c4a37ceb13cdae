from collections import Counter
from dataclasses import replace

from benchmarks.gate import HEALTHY, simulate


def test_a_healthy_system_rarely_gets_fix_at_50_questions():
    verdicts = Counter(simulate(HEALTHY, HEALTHY, 50, 20, trial).verdict for trial in range(40))
    assert verdicts["fix"] <= 2 and verdicts["ship"] >= 30


def test_the_verdict_names_the_weaker_axis():
    for fault, axis in (({"ruler": 0.5}, "ruler"), ({"misses": 0.3}, "rag")):
        result = simulate(HEALTHY, replace(HEALTHY, **fault), 50, 20, trial=0)
        assert (result.verdict, result.weaker_axis) == ("fix", axis)
        assert "weaker axis" in result.summary and result.advice

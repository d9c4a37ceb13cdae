import pytest

from leadline.core.results import Coverage
from leadline.core.shapes import parse
from leadline.core.stats import Figure
from leadline.errors import InputError
from leadline.gate.checks import Criterion, Size, check
from leadline.gate.thresholds import Gate

FULL = Coverage(scored=100, planned=100)


def held(figure, kind="target", side="above", threshold=0.9, strict=False, coverage=FULL):
    value, low, high = figure
    line = Criterion("x", "rag", kind, side, threshold, "It", Figure(value=value, low=low, high=high, n=100), coverage)
    return check(line, strict)


@pytest.mark.parametrize(
    ("figure", "outcome", "strict_outcome", "decided"),
    [
        ((0.97, 0.93, 0.99), "pass", "pass", True),
        ((0.92, 0.85, 0.96), "pass", "unclear", False),
        ((0.90, 0.82, 0.95), "unclear", "unclear", False),
        ((0.88, 0.80, 0.93), "unclear", "unclear", False),
        ((0.70, 0.60, 0.78), "fail", "fail", True),
        ((None, None, None), "unmeasured", "unmeasured", False),
    ],
)
def test_a_target_on_the_wrong_side_never_passes(figure, outcome, strict_outcome, decided):
    assert (held(figure).outcome, held(figure, strict=True).outcome) == (outcome, strict_outcome)
    assert held(figure).decided == decided


@pytest.mark.parametrize(
    ("figure", "word"),
    [
        ((0, -0.02, 0.02), "passes"),
        ((0.03, 0.01, 0.07), "passes"),
        ((0.06, -0.02, 0.14), "passes"),
        ((0.16, -0.01, 0.33), "not enough evidence"),
        ((0.062, 0.005, 0.118), "not enough evidence"),
        ((None, None, None), "not measured"),
        ((0.2, 0.1, 0.3), "fails"),
    ],
)
def test_a_comparison_over_its_limit_passes_only_within_chance_and_with_a_large_loss_ruled_out(figure, word):
    assert held(figure, "comparison", "at_most", 0.05).word == word


@pytest.mark.parametrize(
    ("side", "threshold", "value", "outcome", "doubt"),
    [
        ("above", 0.9, 0.96, "pass", None),
        ("above", 0.9, 0.93, "unclear", "up to 0.05 too high"),
        ("above", 0.9, 0.85, "unclear", "up to 0.08 too low"),
        ("above", 0.9, 0.78, "fail", None),
        ("at_most", 0.3, 0.22, "pass", None),
        ("at_most", 0.3, 0.25, "unclear", "up to 0.08 too low"),
        ("at_most", 0.3, 0.33, "unclear", "up to 0.05 too high"),
        ("at_most", 0.3, 0.38, "fail", None),
    ],
)
def test_a_judges_error_counts_on_both_sides_however_many_the_samples(side, threshold, value, outcome, doubt):
    figure = Figure(value=value, low=value - 0.01, high=value + 0.01, n=5000).widened(0.08, 0.05)
    criterion = Criterion("x", "rag", "target", side, threshold, "It", figure, None, too_low=0.08, too_high=0.05)
    made = check(criterion, strict=False)
    assert made.outcome == outcome
    assert not doubt or (doubt in made.finding and "`judge`, or a few labels" in made.remedy)


def test_at_most_includes_the_line_and_a_perfect_score_meets_a_perfect_threshold():
    assert held((0.02, 0.01, 0.07), side="at_most", threshold=0.02).outcome == "pass"
    assert held((1, 0.96, 1), threshold=1, strict=True).outcome == "pass"


@pytest.mark.parametrize(("scored", "outcome"), [(95, "pass"), (94, "unmeasured")])
def test_under_95_percent_coverage_is_unmeasured(scored, outcome):
    assert held((1, 0.96, 1), coverage=Coverage(scored=scored, planned=100)).outcome == outcome


def test_the_message_tells_a_near_miss_from_the_line_and_asks_for_samples():
    assert "is 0.8999 " in held((0.8999, 0.8, 0.95)).message
    assert "more samples would decide" in held((0.92, 0.85, 0.96), strict=True).message
    assert held((0.92, 0.85, 0.96)).remedy is None


@pytest.mark.parametrize("switch", [False, None, "off"])
def test_a_check_is_turned_off_and_not_set_to_zero(switch):
    assert parse(Gate, {"citation_miss_rate": switch}).citation_miss_rate is None


@pytest.mark.parametrize("gate", [{"faithfulness": 90}, {"faithfulness": True}, {"ruler_floor": "nan"}])
def test_a_threshold_that_cannot_be_meant_is_refused(gate):
    with pytest.raises(InputError, match=next(iter(gate))):
        parse(Gate, gate)


@pytest.mark.parametrize(
    ("figure", "advice"),
    [
        (Figure(value=0.85, low=0.77, high=0.91, n=100), "About 34 more questions would decide it."),
        (Figure(value=0.899, low=0.82, high=0.94, n=100), "too near its threshold"),
        (
            Figure(value=0.75, low=0.3, high=0.95, n=4),
            "from only 4 samples is too uncertain to decide on. Add questions",
        ),
        (Figure(value=0.895, low=0.882, high=0.907, n=2400), "too near its threshold"),
    ],
)
def test_a_sample_size_is_advised_only_where_it_is_usable(figure, advice):
    line = Criterion("x", "rag", "target", "above", 0.9, "It", figure, FULL, size=Size(figure.n // 2, "questions", 500))
    assert advice in check(line, strict=False).message

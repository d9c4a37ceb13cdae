import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, t

from leadline.core import stats
from leadline.core.stats import t95


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (0, 50), (3, 20), (49, 50), (1000, 1000)])
def test_yes_or_no_samples_get_wilsons_interval(hits, n):
    figure, wilson = stats.mean([1] * hits + [0] * (n - hits)), binomtest(hits, n).proportion_ci(method="wilson")
    assert (figure.value, figure.low, figure.high, figure.n) == pytest.approx((hits / n, *wilson, n), abs=1e-9)


def test_nothing_measured_is_null_and_not_zero():
    for figure in (stats.mean([]), stats.ratio([0], [0]), stats.paired([[]]), stats.quantile([], 0.5)):
        assert figure == stats.Figure(value=None, low=None, high=None, n=0)


def test_a_task_with_no_samples_leaves_no_mean_of_tasks():
    assert stats.stratified([[(1, 1)], []]) == stats.Figure(n=1)


def test_tasks_weigh_the_same_whatever_their_sample_counts():
    assert stats.stratified([[(1, 1)] * 90, [(0, 1)] * 10]).value == 0.5
    assert stats.stratified([[(1, 1)], [(0, 1)]], weights=[3, 1]).value == 0.75


def test_samples_that_move_together_count_as_one():
    together, single = stats.ratio([10] * 5 + [0] * 5, [10] * 10), stats.mean([1] * 5 + [0] * 5)
    assert (together.low, together.high, together.n) == pytest.approx((single.low, single.high, 100))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 50)), min_size=1, max_size=9), min_size=1, max_size=4)
)
def test_an_interval_holds_its_value_and_has_width(strata):
    strata = [[(share * size, size) for share, size in clusters] for clusters in strata]
    figure, change = stats.stratified(strata), stats.paired(strata)
    assert 0 <= figure.low <= figure.value <= figure.high <= 1
    assert change.low <= change.value <= change.high
    assert figure.low < figure.high and change.low < change.high


@pytest.mark.parametrize("truth", [0.02, 0.5, 0.9])
def test_intervals_cover_the_truth_when_errors_cluster(truth):
    rng, covered = random.Random(1), 0
    for _ in range(600):
        sizes = [rng.randint(1, 8) for _ in range(40)]
        chances = (rng.betavariate(2 * truth, 2 * (1 - truth)) for _ in sizes)
        hits = [sum(rng.random() < p for _ in range(size)) for size, p in zip(sizes, chances, strict=True)]
        figure = stats.ratio(hits, sizes)
        covered += figure.low <= truth <= figure.high
    assert covered / 600 >= 0.93


def test_a_difference_of_separate_samples_is_newcombes():
    change = stats.difference(stats.mean([1] * 56 + [0] * 14), stats.mean([1] * 48 + [0] * 32))
    assert (change.value, change.low, change.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(("scores", "line"), [([0] * 50, 0.02), ([1] * 47 + [0] * 3, 0.9), ([1] * 17 + [0] * 3, 0.9)])
def test_the_samples_asked_for_do_decide(scores, line):
    more = stats.samples_to_decide(stats.mean(scores), line)
    larger = stats.mean(scores * -(-(len(scores) + more) // len(scores)))
    assert not larger.low < line < larger.high


def test_a_quantile_leaves_open_the_end_that_samples_cannot_bound():
    assert stats.quantile(range(1, 21), 0.95) == stats.Figure(value=19, low=17, high=None, n=20)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 7, 30, 999, 200_000])
def test_students_t_is_scipys(freedom):
    assert t95(freedom) == pytest.approx(t.ppf(0.975, freedom), rel=1e-9)


def audited(rng, size, drawn, truth, caught, doubted, repeats=1):
    """Samples whose judge fails this share of the bad ones, and this share of the good."""
    samples = []
    for question in range(size // repeats):
        good = rng.random() < truth
        samples += [(question, float(rng.random() >= (doubted if good else caught)), float(good))] * repeats
    chosen = set(rng.sample(range(size), drawn))
    return [(key, score, label if at in chosen else None) for at, (key, score, label) in enumerate(samples)]


@pytest.mark.parametrize(
    "world",
    [(100, 20, 0.9, 0.9, 0.02), (200, 40, 0.8, 0.5, 0.2), (200, 40, 0.7, 0.1, 0.9), (200, 60, 0.8, 0.9, 0.1, 5)],
)
def test_a_corrected_figure_covers_the_truth_and_is_no_wider_than_the_labels_own(world):
    rng, covered = random.Random(1), 0
    for _ in range(200):
        samples = audited(rng, *world)
        figure = stats.corrected(samples)
        alone = stats.stratified([stats.clustered((key, label) for key, _, label in samples if label is not None)])
        assert 0 < figure.high - figure.low <= alone.high - alone.low + 1e-9
        covered += figure.low <= world[2] <= figure.high
    assert covered / 200 >= 0.93


def test_a_good_judge_narrows_the_interval_and_its_bias_is_taken_out():
    samples = audited(random.Random(2), 20_000, 1000, 0.8, 1, 0.05)
    figure, alone = stats.corrected(samples), stats.mean(label for _, _, label in samples if label is not None)
    assert stats.mean(score for _, score, _ in samples).high < figure.low < 0.8 < figure.high
    assert figure.high - figure.low < 0.6 * (alone.high - alone.low)


def test_with_no_labels_there_is_no_corrected_figure_and_with_all_it_is_theirs():
    assert stats.corrected([(1, 0.5, None)]).value is None
    assert stats.corrected([(at, at % 2, at > 2) for at in range(10)]) == stats.mean(at > 2 for at in range(10))

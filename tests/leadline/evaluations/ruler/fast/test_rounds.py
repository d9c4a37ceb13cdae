from collections import Counter
from itertools import accumulate
from random import Random
from statistics import fmean

import numpy as np
import pytest

import ruler
from leadline.core.samples import OVER_BUDGET
from leadline.core.stats import Z95
from leadline.evaluations.ruler.fast.paired import sharpen
from leadline.evaluations.ruler.fast.rounds import Tally, replay, run_rounds
from leadline.evaluations.ruler.fast.schedule import make_schedule
from leadline.evaluations.ruler.samples import RulerSample
from rag_eval.judges.base import Failure
from tests.simulations.fast import PROFILES, schedule_for, simulate

V1 = [ruler.TASKS[name] for name in ruler.SUITES["v1"]]
K32 = 32768
SCHEDULE = schedule_for(K32)


def model(chance, seed=0, problem=lambda haystack: None):
    """Answers rightly with `chance(haystack)`, the same however often it is asked."""

    def ask(haystacks):
        ask.rounds.append(haystacks)
        return [
            RulerSample(
                task=h.task,
                length=h.length,
                index=index,
                haystack=h.number,
                problem=problem(h),
                official=None if problem(h) else Random(f"{seed} {h.task} {index}").random() < chance(h),
            )
            for h in haystacks
            for index in h.indices
        ]

    ask.rounds = []
    return ask


@pytest.mark.parametrize("samples", [8, 20, 100, 1000])
def test_all_looks_together_leave_room_under_the_promised_five_percent(samples):
    schedule = make_schedule(V1, [K32], samples, opening=[K32], repeated=[K32])
    steps = np.random.default_rng(0).standard_normal((100_000, len(schedule.rounds))) * np.sqrt(schedule.rounds)
    crossed = np.abs(steps.cumsum(axis=1)) > schedule.z * np.sqrt(list(accumulate(schedule.rounds)))
    assert crossed.any(axis=1).mean() == pytest.approx(0.03, abs=0.003)


def test_one_look_needs_no_wider_interval():
    assert make_schedule(V1, [K32], 3, opening=[K32], repeated=[K32]).z == [Z95]


@pytest.mark.parametrize(("chance", "rounds"), [(0.3, [52]), (1.0, [52, 26])])
def test_a_clear_score_ends_as_soon_as_its_interval_can_clear_the_floor(chance, rounds):
    ask = model(lambda _: chance)
    facts = run_rounds(SCHEDULE, 85.6, ask)
    assert [len(haystacks) for haystacks in ask.rounds] == rounds
    assert fmean(fact.weight for fact in facts) == pytest.approx(1)


@pytest.mark.parametrize("samples", [1, 7, 23, 100])
def test_samples_is_the_cap_and_there_all_weigh_the_same(samples):
    schedule = make_schedule(V1, [K32], samples, opening=[K32], repeated=[K32])
    facts = run_rounds(schedule, None, model(lambda _: 0.85), holds_open=lambda _: True)
    assert sorted((f.task, f.index) for f in facts) == sorted((t.name, n) for t in V1 for n in range(samples))
    assert {fact.weight for fact in facts} == {1}


def test_later_rounds_go_where_the_variance_is():
    ask = model(lambda haystack: 0.5 if haystack.task in ("cwe", "fwe", "vt", "niah_multivalue") else 1)
    run_rounds(SCHEDULE, 85.6, ask)
    second = Counter(haystack.task for haystack in ask.rounds[1])
    assert second["cwe"] > second["niah_multiquery"] >= 1


def test_a_task_that_got_more_samples_for_a_bad_start_does_not_dilute_it():
    tally = Tally(SCHEDULE, K32)
    for chance in (lambda h: h.task != "cwe" or h.number % 2, lambda _: 1):
        haystacks = tally.next_round()
        tally.add(haystacks, model(chance)(haystacks))
    first, second = SCHEDULE.rounds[:2]
    assert tally.score.value == pytest.approx(100 - 50 * first / (first + second) / 13)
    assert tally.score.n == len(tally.facts)


def test_replay_follows_the_same_course_whatever_else_is_stored():
    clean = run_rounds(SCHEDULE, 85.6, model(lambda _: 0.8))
    everything = run_rounds(SCHEDULE, None, model(lambda _: 0.8), holds_open=lambda _: True)
    Random(0).shuffle(everything)
    assert 156 < len(clean) < len(everything)
    assert replay(SCHEDULE, 85.6, everything) == (clean, [])
    lost = clean[-1]
    (wanted,) = replay(SCHEDULE, 85.6, clean[:-1]).wanted
    assert (wanted.task, wanted.number) == (lost.task, lost.haystack)


def test_a_failing_server_is_not_asked_another_round():
    down = Failure(kind="unavailable", message="down")
    ask = model(lambda _: 0.85, problem=lambda haystack: down if haystack.number == 0 else None)
    run_rounds(SCHEDULE, 85.6, ask)
    assert len(ask.rounds) == 1


def test_a_round_that_the_budget_cut_is_left_out_whole():
    spent = Failure(kind=OVER_BUDGET, message="spent")
    ask = model(lambda _: 0.85, problem=lambda haystack: spent if haystack.number > 4 else None)
    facts = run_rounds(SCHEDULE, 85.6, ask)
    assert len(ask.rounds) == 2
    assert max(fact.haystack for fact in facts) == 3


@pytest.mark.parametrize("good", range(8))
@pytest.mark.parametrize("production", [0, 4, 6])
def test_the_search_finds_the_edge_without_running_every_length(good, production):
    lengths = [4096 << n for n in range(7)]
    schedule = make_schedule(V1, lengths, 2, opening=[lengths[production]], repeated=[lengths[production]])
    run = {fact.length for fact in run_rounds(schedule, 85.6, model(lambda h: h.length in lengths[:good]))}
    assert set(lengths[max(good - 1, 0) : good + 1]) <= run
    assert len(run) <= 4


def test_ten_points_from_the_line_it_is_decided_and_right():
    figures = [simulate(SCHEDULE, PROFILES[2], 75.6, seed)[0] for seed in range(60)]
    assert all(figure.high < 85.6 for figure in figures)
    assert fmean(figure.low <= 75.6 <= figure.high for figure in figures) >= 0.93


def test_a_length_with_one_round_gets_a_larger_one():
    schedule = make_schedule(V1, [4096, K32], 100, opening=[K32], repeated=[K32])
    ask = model(lambda _: 0.3)
    run_rounds(schedule, 85.6, ask)
    assert [len(haystacks) for haystacks in ask.rounds] == [52, 91]


def cells(scores, count):
    return {"vt": [RulerSample(task="vt", length=K32, index=n, official=scores(n)) for n in range(count)]}


def test_a_baseline_corrects_a_run_that_drew_its_hard_prompts():
    hard_start = cells(lambda n: float(n >= 20), 400)
    change, score = sharpen(hard_start, cells(lambda n: float(n >= 20), 80), 2)
    assert (change.value, score.value) == (0, 95), "the plain mean of these 80 is 75"
    assert score.low > 85.6


def test_hard_prompts_that_a_new_model_finds_easy_are_no_gain_on_the_rest():
    change, score = sharpen(cells(lambda n: float(n >= 20), 400), cells(lambda _: 1.0, 80), 2)
    assert 5 < change.value < 12, "the plain difference on these 80 is 25, and the true one 5"
    assert score.value == 100


def test_prompts_that_the_baseline_lacks_are_not_sharpened():
    assert sharpen(cells(lambda _: 1.0, 10), cells(lambda _: 1.0, 11), 2) is None

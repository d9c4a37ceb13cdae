import pytest

from leadline.monitors.drift import MOST_STRATA, Cusum, Observation, RateRule, RateWindow, Watch, onset, worst_stratum
from tests.simulations import drift as simulation


class Feed:
    def __init__(self, line=0.02, relative=False):
        self.watch, self.window, self.position = (
            Watch(RateRule(line, relative, least=300, bar=110)),
            RateWindow(1000),
            0,
        )

    def __call__(self, answers, every=0, strata=lambda position: (), count=1):
        """Every citation of each `every`th answer misses. Gives the changes."""
        changes = []
        for place in range(1, answers + 1):
            self.position += 1
            is_bad = every and place % every == 0
            seen = Observation(self.position, count * bool(is_bad), count, strata(self.position))
            self.window.add(seen)
            changes += self.watch.observe(seen, self.window)
        return changes


def told(changes):
    return [(change.severity, change.firing) for change in changes]


def test_with_one_citation_an_answer_the_bet_is_the_bernoulli_likelihood_ratio():
    cusum = Cusum()
    for position, miss in enumerate((1, 1, 0)):
        cusum.bet(position, miss, 1, 0.02)
    assert cusum.evidence == pytest.approx((0.05 / 0.02) ** 2 * 0.95 / 0.98, rel=0.001)


def test_a_warning_needs_its_count_and_a_rate_over_the_line():
    assert not Feed()(3000, every=50)
    feed = Feed()
    assert not feed(299, every=40)
    assert told(feed(1)) == [("warning", True)]


def test_one_answer_with_a_hundred_fabricated_citations_pages_nobody():
    feed = Feed()
    assert told(feed(500) + feed(1, every=1, count=100) + feed(50)) == [("warning", True)]


def test_a_rate_that_hovers_at_the_line_does_not_flap():
    feed = Feed()
    changes = [change for _ in range(20) for change in feed(200, every=40) + feed(200, every=66)]
    assert told(changes) == [("warning", True)]


def test_each_severity_fires_once_and_resolves_once():
    feed = Feed()
    assert told(feed(1000) + feed(3000, every=10)) == [("critical", True), ("warning", True)]
    assert told(feed(3000, every=100)) == [("critical", False), ("warning", False)]


def tag(position):
    return ("tag:rare" if position % 20 == 0 else "tag:usual", "release:1")


def test_a_bad_stratum_is_caught_under_a_healthy_mean_and_cleared_when_it_goes():
    feed = Feed()
    (change,) = feed(4000, every=100, strata=tag)
    assert (change.severity, change.stratum, feed.window.rate) == ("critical", "tag:rare", 0.01)
    assert worst_stratum(list(feed.window.observations)) == "tag:rare"
    assert told(feed(1000)) == [("critical", False)]


def test_a_rare_stratum_does_not_hold_open_an_alert_that_was_about_everything():
    feed = Feed()
    feed(1000, every=1, strata=tag)
    assert "tag:rare" in feed.watch.alarmed
    assert told(feed(300, strata=tag)) == [("critical", False)]


def test_each_stratum_is_held_to_its_own_baseline():
    feed = Feed(line=0.05, relative=True)
    assert not feed(20_000, every=40, strata=tag)
    assert feed.watch.strata["tag:rare"].baseline.value == 0.5
    assert ("critical", True) in told(feed(300, every=4, strata=tag))


def test_a_tag_for_every_user_costs_bounded_memory_and_hides_nothing():
    feed = Feed()
    changes = feed(4000, every=100, strata=lambda position: (*tag(position), f"tag:user-{position}"))
    assert [change.stratum for change in changes] == ["tag:rare"]
    assert len(feed.watch.strata) == MOST_STRATA


def test_the_plain_rate_has_the_last_word_where_capped_weights_disagree():
    feed = Feed()
    changes = [change for _ in range(600) for change in feed(1, count=2000) + feed(30) + feed(1, every=1, count=25)]
    assert feed.window.rate < 0.015
    assert not changes


def test_the_onset_is_where_the_rate_changed():
    seen = [Observation(at, at % 100 == 0 or (at > 730 and at % 5 == 0), 1) for at in range(1, 1001)]
    assert 700 <= onset(seen, 0.02) <= 735


@pytest.mark.parametrize("traffic", ["1 citation", "1 to 30, missing all at once"])
def test_the_simulation_in_small(traffic):
    assert simulation.false_alarms(traffic, 20_000)["critical"] == 0
    assert simulation.delays(traffic, 9, 0.1)[0] < 150


def test_one_stray_miss_does_not_make_its_stratum_the_worst():
    since = [Observation(place, place % 10 == 0, 1, ("release:new", f"tag:{place % 2}")) for place in range(1, 200)]
    assert worst_stratum([Observation(0, 1, 1, ("release:old",)), *since]) == "tag:0"

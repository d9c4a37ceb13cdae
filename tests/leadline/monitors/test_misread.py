import pytest

from leadline.monitors.ingest import check_answer, read_answer, withhold_misread
from leadline.monitors.spec import MonitorSettings

pytestmark = pytest.mark.slow
FIELDS = {"answer": "$.out.text", "contexts": "$.hits[*].body"}


def pushed(text, remembered, **settings):
    row = {"id": "a", "out": {"text": text}, "hits": [{"body": "At 07:40."}]}
    checked = check_answer(read_answer(row, FIELDS), MonitorSettings(**settings))
    withhold_misread([checked], remembered)
    return checked


def test_unread_markers_leave_the_rates_once_they_are_common():
    remembered = []
    first, *_, last = (pushed("At 07:40 <<1>>.", remembered) for _ in range(4))
    assert "uncited_rate" in first.counts and "uncited_rate" not in last.counts
    assert "'<<{id}>>'" in last.failures["citation_miss_rate"].message and "<<" not in str(remembered)
    assert pushed("At 07:40 [3].", remembered).counts["citation_miss_rate"] == (1, 1)


def test_a_monitor_takes_a_marker_and_stock_refusals():
    assert pushed("At 07:40 <<1>>.", [], marker="<<{id}>>").counts["citation_miss_rate"] == (0, 1)
    assert pushed("Ahoy! Ask the purser.", [], refusals=["ahoy, ask the purser"]).counts["abstention_rate"] == (1, 1)

"""Charts put each number where it belongs, and highlights lose no text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from leadline.core.stats import Figure
from leadline.reports.html.answers import show_answer
from leadline.reports.html.figures import ChartStep, direction, line_chart
from leadline.reports.html.links import outside
from leadline.reports.html.marks import highlight
from rag_eval.judges.base import Claim, Evidence
from rag_eval.records import Answer, Context, Question
from rag_eval.retrieval.gold import GoldSpan
from rag_eval.score import ScoredAnswer

_OFFSETS = st.integers(-5, 70)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab 🦀\n", max_size=60), st.lists(st.tuples(_OFFSETS, _OFFSETS, st.sampled_from("xy")), max_size=4))
def test_each_character_has_the_marks_of_the_spans_over_it(text, spans):
    marked = [(char, set(piece.kinds)) for piece in highlight(text, spans) for char in piece.text]
    assert marked == [(char, {kind for a, b, kind in spans if a <= at < b}) for at, char in enumerate(text)]
    assert sum(len(piece.text) + piece.left_out for piece in highlight(text, spans, margin=4)) == len(text)


def test_a_line_breaks_where_nothing_was_measured():
    steps = [ChartStep("a", Figure(value=75, low=50, high=100, n=4)), ChartStep("b", Figure(), mark="production")] * 2
    chart = line_chart(steps, {"floor": 85.6}, top=100)
    assert [(dot.x, dot.y, dot.y_low, dot.y_high) for dot in chart.dots] == [(12.5, 25, 50, 0), (62.5, 25, 50, 0)]
    assert (len(chart.paths), chart.thresholds, chart.marks[0]) == (2, [(14.4, "floor")], (37.5, "production"))


def test_a_free_scale_takes_in_the_intervals_and_the_threshold():
    chart = line_chart([ChartStep("a", Figure(value=0.1, low=0.07, high=0.13, n=9))], {"line": 0.02})
    assert [level for _, level in chart.y_ticks] == [0, 0.05, 0.1, 0.15]


def test_a_change_is_marked_only_when_clear_and_by_what_its_metric_means():
    rise, unsure = Figure(value=0.2, low=0.1, high=0.3, n=9), Figure(value=0.2, low=-0.1, high=0.3, n=9)
    metrics = ("faithfulness", "hit_rate", "citation_miss_rate")
    assert [direction(rise, metric) for metric in metrics] == ["pass", "pass", "fail"]
    assert direction(unsure, "faithfulness") == "none"


def test_claims_are_marked_in_place_and_only_marked_contexts_outlast_the_cut():
    contexts = [Context(id=str(n), text="It is blue. " * 500) for n in range(40)]
    claims = [
        Claim(text="Blue.", supported=True, start=0, end=11, evidence=Evidence(context="39", start=0, end=11)),
        Claim(text="It sings.", supported=False),
        Claim(text="Reworded by the judge.", supported=False),
    ]
    answer = Answer(id="a", answer="It is blue. It sings [1].", contexts=contexts)
    gold = [GoldSpan(context="39", start=3000, end=3011)]
    shown = show_answer(ScoredAnswer(question=Question(id="a", question=""), answer=answer, claims=claims, gold=gold))
    marked = [(piece.text, *piece.kinds) for piece in shown.pieces if piece.kinds]
    assert marked == [("It is blue.", "supported"), ("It sings", "unsupported")]
    assert [evidence for _, evidence in shown.claims] == ["It is blue.", None, None]
    assert (shown.contexts[-1].context.id, shown.contexts_left_out, shown.is_shortened) == ("39", 29, True)


def test_only_web_addresses_become_links():
    assert [outside(url) for url in ("javascript:alert(1)", None, "https://a.invalid")] == [
        None,
        None,
        "https://a.invalid",
    ]

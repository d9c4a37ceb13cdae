import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.errors import DataError
from rag_eval.reading.gold import is_right, repair_span
from rag_eval.records import Span

COUNTS = [
    lambda text: len(text) + 1,
    lambda text: len(text.encode()),
    lambda text: len(text.encode("utf-16-le")) // 2,
    lambda text: len(text.replace("\n", "\r\n")),
    lambda text: len(text.replace("\n", "\r\n").encode()),
]
FILLER = st.text("ab é\n中😀", max_size=12)


def repair(document, text, start):
    return repair_span(Span(document="d", start=start, end=start + len(text), text=text), {"d": document})


@settings(derandomize=True, deadline=None, max_examples=300)
@given(FILLER, FILLER, st.sampled_from(COUNTS))
def test_the_offset_picks_the_right_repeat_in_any_unit(first, second, count):
    quote = "THE QUOTE " * 5 + "ENDS" * 15
    before = first + quote + second
    span, _ = repair(before + quote + first + quote, quote, count(before))
    assert (span.start, span.end) == (len(before), len(before) + len(quote))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("aAß ﬁ\n.1é\u0301😀", max_size=20), st.text("aAsf i1é😀", max_size=4), st.integers(-2, 25))
def test_a_repair_is_always_a_proven_span(document, text, start):
    try:
        span, _ = repair(document, text, start)
    except DataError:
        return
    assert is_right(span, {"d": document})


@pytest.mark.parametrize(
    ("text", "start", "right", "cause"),
    [
        ("It’s free", 5, "It’s free", "UTF-16 units"),
        ("It’s free", 9, "It’s free", "UTF-8 bytes"),
        ("It’s free", 4, "It’s free", "off by one"),
        ("It’s free", 900, "It’s free", "wrong offsets"),
        ("it's FREE for", -1, "It’s free\n for", "other spacing, case or typography"),
    ],
)
def test_a_repair_names_its_cause(text, start, right, cause):
    assert repair("😀😀 It’s free\n for all", text, start) == (
        Span(document="d", start=3, end=3 + len(right), text=right),
        cause,
    )


@pytest.mark.parametrize(
    ("document", "text", "message"),
    [
        ("Within 130 days", "30 days", "is not in"),
        ("Within 1.5 days", "5 days", "is not in"),
        ("Within 1.5 days", "15 days", "is not in"),
        ("No fee. No fee.", "No fee", "more than once"),
        ("No fee.", " ", "no text"),
    ],
)
def test_no_guessing(document, text, message):
    with pytest.raises(DataError, match=message):
        repair(document, text, -1)


PAGE = "Passengers with bicycles should arrive 20 minutes before the scheduled departure (≥ 2 hours in July). "
PAGE += "Tickets are sold on the quay, and the office closes when the last boat has left for the island of Holm. "
PAGE += "Dogs travel on deck, on a lead, and may not enter the saloon or the galley at any time of the year."


@pytest.mark.parametrize(
    "quote",
    [
        PAGE.replace("scheduled", "sched-\nuled").replace("≥", "/C21"),
        "engers with bicycles should arrive 20 minutes before the sched- uled depart",
    ],
)
def test_a_passage_from_another_reader_gets_the_documents_own_text(quote):
    span, cause = repair(f"Notes. {PAGE} End.", quote, -1)
    assert "scheduled depart" in span.text and span.text in PAGE and cause == "placed by its letters and digits"


@pytest.mark.parametrize("wrong", ["arrive 40 minutes", "arrive 2.0 minutes", "not arrive 20 minutes"])
def test_a_short_quote_that_says_something_else_is_not_placed(wrong):
    with pytest.raises(DataError, match="is not in"):
        repair(PAGE, f"Passengers with bicycles should {wrong} before the scheduled departure", -1)

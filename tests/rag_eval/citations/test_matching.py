import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.citations.check import check_citations
from rag_eval.records import Answer, Citation, Context

SOURCE = (
    "Returns aren’t free. They are accepted within 130 days — with a receipt, at 3.5% cost. The drug is not safe for "
    "children. It keeps at -5 degrees and is non-toxic. You can't freeze it. 退货期限是三十五天，不收费。"
)


def check(quote, text=SOURCE, **fields):
    citations = [Citation(context="1", quote=quote, **fields)]
    answer = Answer(id="a", answer="Yes.", contexts=[Context(id="1", text=text)], citations=citations)
    return check_citations(answer).citations[0]


@pytest.mark.parametrize("quote", ["within 130 days", "3.5%", "期限是", "-5 degrees", " The drug is not safe "])
def test_exact(quote):
    citation = check(quote)
    assert (citation.outcome, SOURCE[citation.found.start : citation.found.end]) == ("exact", quote.strip())


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("returns aren't FREE", "Returns aren’t free"),
        ("130  days--with a\nreceipt", "130 days — with a receipt"),
        ("within 130 days,", "within 130 days"),
        ("They are accepted … with a receipt", "They are accepted within 130 days — with a receipt"),
        ("...accepted within [...] days...", "accepted within 130 days"),
        ("三十五天, 不收费", "三十五天，不收费"),
    ],
)
def test_normalised(quote, found):
    citation = check(quote)
    assert (citation.outcome, citation.found.text) == ("normalised", found)


@pytest.mark.parametrize(
    "quote",
    [
        *("30 days", "within 13", "5% cost", "at 3", "at 3.", "at 35% cost", "5 degrees", "at 5 degrees", "是三十"),
        *("ccepted within", "They are accept", "toxic", "You can", "they are ACCEPT"),
        *("The drug is safe", "The drug is ... safe for children", "The drug ... safe", "You ... freeze it"),
        *("with a receipt ... They are accepted", "accepted within 130 weeks", "accepted ... 30 days"),
    ],
)
def test_never_forgiven(quote):
    citation = check(quote)
    assert citation.outcome == "not_found"
    assert citation.nearest.text == SOURCE[citation.nearest.start : citation.nearest.end] != ""


@pytest.mark.parametrize(
    ("text", "quote", "outcome"),
    [
        ("See the [refund policy](https://example.com/a) first.", "the refund policy first", "normalised"),
        ("It takes *at most* 30 days, _as a rule_ .", "takes at most 30 days, as a rule", "normalised"),
        ("Q&amp;A ends in <em>30</em>&nbsp;days.", "Q&A ends in 30 days", "normalised"),
        ("- Pack it.\n- Post it.\n> Then wait.", "Pack it. Post it. Then wait.", "normalised"),
        ("So returns take 30 days.", "[R]eturns take [sic] *30* days", "normalised"),
        ("It takes 1<em>30</em> days.", "takes 30 days", "not_found"),
        ("It is _not_ safe.", "It is ... safe", "not_found"),
        ("It is 2*3*4.", "It is 234", "not_found"),
        ("The fee is\n> 5 euros.", "The fee is 5 euros", "not_found"),
    ],
)
def test_markup_that_a_reader_does_not_see_is_forgiven(text, quote, outcome):
    assert check(quote, text).outcome == outcome


def test_an_ellipsis_may_skip_a_negation_in_another_sentence():
    assert check("at 3.5% cost ... It keeps at -5 degrees").outcome == "normalised"


def test_the_nearest_passage_is_found_far_into_a_long_context():
    text = "Other words fill the page. " * 5000 + "Returns are accepted within 30 days. " + "More filler. " * 100
    assert check("Returns are accepted within 60 days", text).nearest.text == "Returns are accepted within 30 days"


def test_offsets_choose_among_repeats_and_wrong_ones_do_no_harm():
    text = "the fee, the fee, the fee"
    assert [check("the fee", text, source_start=at).found.start for at in (None, 9, 17, -1, 999)] == [0, 9, 18, 0, 18]


def test_a_word_broken_across_lines_is_whole():
    assert check("an example here", "It is an exam-\nple here.").found.text == "an exam-\nple here"
    assert check("well-known", "It is well-\nknown.").outcome == "normalised"


def test_a_whole_match_is_found_after_many_partial_ones():
    assert check("30 days", "130 days " * 500 + "30 days").outcome == "exact"


VOCABULARY = ["fee", "Days", "café", "über", "мир", "12", "3.5", "1,000", "2024", "ﬁle"]
passages = st.lists(st.sampled_from(VOCABULARY), min_size=3, max_size=15)
seeded = settings(derandomize=True, max_examples=150, deadline=None)


@seeded
@given(passages, st.data())
def test_any_run_of_words_survives_restyling(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    run = words[start : data.draw(st.integers(start + 1, len(words)))]
    citation = check("\n ".join(run).upper(), " ".join(words))
    assert citation.outcome in ("exact", "normalised")
    assert citation.found.text == " ".join(run)


@seeded
@given(passages, st.data())
def test_a_changed_word_or_number_is_a_miss(words, data):
    at = data.draw(st.integers(0, len(words) - 1))
    changed = data.draw(st.sampled_from([words[at] + "7", "9" + words[at], words[at][1:], words[at][:-1]]))
    assert check(" ".join([*words[:at], changed, *words[at + 1 :]]), " ".join(words)).outcome == "not_found"


@seeded
@given(passages, passages, st.sampled_from([" ", " ... ", "… "]))
def test_a_dropped_not_is_a_miss(before, after, joint):
    text = " ".join([*before, "is not allowed", *after])
    assert check(" ".join([*before, f"is{joint}allowed", *after]), text).outcome == "not_found"

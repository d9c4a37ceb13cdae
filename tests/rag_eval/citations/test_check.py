import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.citations.check import check_citations
from rag_eval.citations.markers import strip_markers
from rag_eval.citations.report import CitationReport
from rag_eval.records import Answer, Citation, Context

CONTEXTS = [
    Context(id="1", text="Returns are accepted within 30 days.", document="docs/refunds.md", title="Refund policy"),
    Context(id="2", text="Shipping is free, as earlier work showed [17]. See `x[0]`.", document="shipping.md"),
    Context(id="3"),
]


def report(text, contexts=CONTEXTS, quotes=False, **fields):
    return check_citations(Answer(id="a", answer=text, contexts=contexts, **fields), quotes)


def outcomes(*args, **fields):
    return " ".join(f"{c.context}:{c.outcome}" for c in report(*args, **fields).citations)


@pytest.mark.parametrize(
    ("text", "cited"),
    [
        ("Yes [1,2][3].", "1 2 3"),
        ("Yes[2] [3], [1, 2].", "2 3 1 2"),
        ("Yes [1-3], [1–2; 3].", "1 2 3 1 2 3"),
        ("是的【1】［２］[1，3]。", "1 2 1 3"),
        ("Yes[^1] [[2]] [Source 3] [doc1] [2](https://example.com/a) [1, p. 4] [ 2 ].", "1 2 3 1 2 1 2"),
        ("According to passage 2, yes (Passages 1 and 3).", "2 1 3"),
        ("Yes[1]and the iPhone[2] is 5 g[3] ``` \\[1\\].", "1 2 3 1"),
        ("Passage 2 says so [2].", "2"),
        ("We accept returns [1, 2] in a wide range [2,  3] [Doc. 1].", "1 2 2 3 1"),
        ("Yes [refunds.md] [Source: shipping.md] (Source: refunds.md).", "1 2 1"),
        ("Yes【4:0†shipping.md】.", "2"),
        ("Yes.\nSOURCES: refunds.md, shipping.md", "1 2"),
        ("Yes [1].\n\nSources:\n[1] Refund policy\n[2] Shipping", "1 2"),
    ],
)
def test_pointers(text, cited):
    assert outcomes(text) == " ".join(f"{name}:resolved" for name in cited.split())


@pytest.mark.parametrize(
    "text",
    [
        "It is [EMIM][TfO], or [1,2,4]triazole, or benzo[4,5]imidazole.",
        "Use `items[1]`, arr[2], x[1][2], my_list[3] or row[0].",
        "```python\nprint(rows[1], [1, 2])\n```",
        "Smith v Jones [2019] held it, at [12:30] [sic].",
        "It lies in [0, 1], the interval [1, 5].",
        "It is free, as earlier work showed [17].",
        "It's the customers' right. Tick [x] or [ ], see [the site](https://example.com).",
        "It returns [1, 5], as in document 5 of the pack.",
        "We source 3 kinds, and document 2 cases.",
    ],
)
def test_not_citations(text):
    checked = report(text)
    assert (checked.citations, checked.prose_quotes, checked.uncited) == ([], [], True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Yes [1: "within 30 days"].', "1:exact"),
        ("Yes [1: “Within 30 days.”] ［2：「Shipping is free」］", "1:normalised 2:exact"),
        ('Yes [1: "within 30 days"; 2: "Shipping is free"].', "1:exact 2:exact"),
        ('Yes [2: "work showed [17]. See `x[0]`"].', "2:exact"),
        ('Yes [1: "30 days", "Returns"] [Refund policy: "30 days"] [2: "cut of', "1:exact 1:exact 1:exact 2:resolved"),
        ("Yes [1: accepted within 30 days].", "1:exact"),
        ('Yes [2: "within 30 days"].', "2:wrong_source"),
        ('Yes [1: "within 60 days"].', "1:not_found"),
        ('Yes [1 - "60 days"] [^1: "60 days"] (source: 9).', "1:not_found 1:not_found 9:dangling"),
        ('Yes [1, 2: "30 days"] [1,2: "60 days"].', "1:exact 2:resolved 1:resolved 2:not_found"),
        ('Yes [3: "anything"].', "3:uncheckable"),
        ('Yes [9: "within 30 days"] [4] [0] [terms.md].', "9:dangling 4:dangling 0:dangling terms.md:dangling"),
        ("[ 1 Returns are accepted ] and [ 2 Shipping is dear ] .", "1:exact 2:not_found"),
        ("See [ 1 Refund policy ] and [ 1 Refund policy : Returns are ] .", "1:exact 1:normalised"),
        ("Yes【4:0†source】.", "4:0†source:uncheckable"),
    ],
)
def test_outcomes(text, expected):
    assert outcomes(text) == expected


def test_only_not_found_and_dangling_are_misses():
    checked = report('A [1: "30 days"] [1: "60 days"] [2: "30 days"] [3: "x"] [1] [2] [7].')
    assert checked.ratios() == {
        "citation_miss_rate": (2, 6),
        "quote_miss_rate": (1, 3),
        "pointer_miss_rate": (1, 3),
        "wrong_source_rate": (1, 3),
        "prose_quote_miss_rate": (0, 0),
    }
    assert CitationReport.model_validate_json(checked.model_dump_json()) == checked


def test_a_marker_backs_its_sentence():
    text = 'One is so. [1] Two is so [2: "free. See"]. Three.[1][2]\n[3] Four.'
    backed = [text[c.answer_start : c.answer_end] for c in report(text).citations]
    assert backed == ["One is so. [1]", 'Two is so [2: "free. See"].', "Three.[1][2]", "Three.[1][2]", "Four."]


def test_listed_citations_replace_those_in_the_text():
    citations = [Citation(context="2"), Citation(context="refunds.md", quote="30 days"), Citation(quote="is free")]
    checked = report("Soon [1]. Free [2].", citations=citations)
    assert [(c.outcome, c.answer_start) for c in checked.citations] == [("resolved", 10), ("exact", 0), ("exact", None)]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["kb-7", "kb-4"], "kb-7:resolved kb-4:resolved"),
        (["9041", "5512"], "9041:resolved 5512:resolved"),
        (["17", "342"], "17:resolved 342:resolved"),
        (["doc2", "doc1"], "doc1:resolved doc2:resolved"),
        (["2", "5"], "1:dangling 2:resolved"),
    ],
)
def test_numbers_count_from_the_first_context_unless_the_ids_are_the_numbering(ids, expected):
    assert outcomes("Yes [1][2].", [Context(id=key, text="Text.") for key in ids]) == expected


def test_listed_citations_do_not_hide_a_quote_in_the_text():
    citations = [Citation(context="1"), Citation(context="2", quote="is free"), Citation(context="3")]
    found = outcomes('Soon [1: "60 days"]. Free [2: "is free"].', citations=citations)
    assert found == "2:exact 3:resolved 1:not_found"


def test_markers_may_be_ids():
    assert outcomes("Yes [kb-7] [kb-9].", [Context(id="kb-7", text="Text.")]) == "kb-7:resolved kb-9:dangling"


def test_nothing_retrieved_differs_from_nothing_recorded():
    assert outcomes("Yes [1].", []) == "1:dangling"
    assert check_citations(Answer(id="a", answer="Yes [1].")).citations[0].outcome == "uncheckable"


def test_prose_quotes_stay_out_of_the_rate_unless_they_are_the_style():
    text = 'On "may I return it": "within 60 days" [1], “Shipping is free” [1][2] and \'accepted\'. It is 5" by 3".'
    fields = {"contexts": CONTEXTS[:2], "question": "May I return it?"}
    apart = report(text, **fields)
    assert (apart.checkable, apart.misses) == (3, 0)
    assert [quote.outcome for quote in apart.prose_quotes] == ["not_found", "exact", "exact"]
    assert outcomes(text, quotes=True, **fields) == "1:not_found 2:exact 1:resolved None:exact"


@pytest.mark.parametrize(
    ("text", "prose"),
    [
        ('Yes [1], [2]. Soon [1: "30 days"].[3] Fine (Passage 2).', "Yes. Soon. Fine."),
        ("[ 2 Denitrification ] does it.", "Denitrification does it."),
        ("是的【1】。好【4:0†source】", "是的。好"),
        ("According to passage 2, use arr[1] in [EMIM].", "According to passage 2, use arr[1] in [EMIM]."),
        ("Yes.\nSOURCES: a.md, b.md", "Yes."),
    ],
)
def test_strip_markers(text, prose):
    assert strip_markers(text) == prose


PIECES = [
    "[",
    "]",
    "1",
    "9",
    ": ",
    '"',
    " ",
    "\n",
    ".",
    "30 days",
    "`",
    "(",
    ")",
    "passage ",
    "SOURCES:",
    "【",
    "】",
    "-",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_any_text_gives_spans_inside_it(text, quotes):
    checked = report(text, quotes=quotes)
    assert checked.misses <= checked.checkable <= len(checked.citations)
    assert all(c.answer_start is None or 0 <= c.answer_start <= c.answer_end <= len(text) for c in checked.citations)

from rag_eval.citations.check import check_citations
from tests.public_data import DATA, needs_public_data
from tests.simulations.cited_answers import expertqa, quotesum

pytestmark = needs_public_data


def test_expertqa_has_two_dangling_markers():
    citations = [citation for answer in expertqa(DATA) for citation in check_citations(answer).citations]
    assert [(c.context, c.outcome) for c in citations if c.is_miss] == [("49", "dangling"), ("50", "dangling")]


def test_quotesum_misses_only_quotes_that_start_inside_a_word():
    citations = [citation for answer in quotesum(DATA) for citation in check_citations(answer).citations]
    misses = [citation for citation in citations if citation.is_miss]
    assert (len(citations), len(misses)) == (1130, 4)
    assert all(miss.nearest.text[1:] == miss.quote for miss in misses)

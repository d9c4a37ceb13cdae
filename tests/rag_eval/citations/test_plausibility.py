import pytest

from rag_eval.citations import check_citations, misreading
from rag_eval.citations.markers.marker import MOST_CITATIONS
from rag_eval.citations.matching import Quote
from rag_eval.citations.word_index import WordIndex
from rag_eval.reading import parse_answer

TEXTS = ["The ferry leaves at 07:40.", "Bicycles are free.", "Dogs must be on a lead."]
NAMED = [{"text": text, "document": f"{n}.md"} for n, text in zip("abc", TEXTS, strict=True)]


def report(text, contexts=TEXTS):
    return check_citations(parse_answer({"answer": text, "contexts": contexts}, "a"))


@pytest.mark.parametrize(
    ("text", "contexts", "fix"),
    [
        ("It leaves early {{1}}.", TEXTS, "--marker '{{{id}}}'"),
        ("It leaves early (1).", TEXTS, "--marker '({id})'"),
        ("It leaves early [pr:15040].", TEXTS, "--marker '[{id}]'"),
        ("It leaves early [times.pdf].", TEXTS, "no context has such a name"),
        ("It leaves early [2].", "\n\n".join(TEXTS), "as one text"),
        ("It leaves early [41].", ["id: 41 - The ferry leaves.", "Free."], "heads a context's text"),
        ("It leaves early [0], free [1].", TEXTS, "'[{index}]'"),
        ("It leaves early [ID:3].", TEXTS, "'[ID:{number}]'"),
    ],
)
def test_a_misreading_is_named_with_its_fix(text, contexts, fix):
    assert fix in misreading([report(text, contexts)] * 5 + [report("It leaves early.")] * 3)
    assert misreading([report(text, contexts)] * 3 + [report("It leaves early [1].")] * 20) is None


@pytest.mark.parametrize(
    ("text", "contexts"),
    [
        ("It leaves early [7].", TEXTS),
        ("It leaves early [rules.pdf].", NAMED),
        ("It leaves early [1].", []),
        ("It leaves early [2].", TEXTS[:1]),
        ("It leaves early [0] [3].", TEXTS),
    ],
)
def test_a_system_that_invents_its_citations_is_still_caught(text, contexts):
    assert report(text, contexts).misses == 1
    assert misreading([report(text, contexts)] * 20) is None


@pytest.mark.parametrize("text", ["Do two (2) things: (1) pay, (2) board.", "It lies in [0, 1].", "Use `x{1}`."])
def test_ordinary_brackets_raise_no_doubt(text):
    assert misreading([report(text)] * 20) is None


def test_citations_past_the_limit_are_counted():
    checked = report("It ships [1-50]. " * 100)
    assert (len(checked.citations), checked.unchecked) == (MOST_CITATIONS, 5000 - MOST_CITATIONS)
    checked = report(" ".join(f'"word {n}"' for n in range(1200)))
    assert (len(checked.prose_quotes), checked.unchecked) == (MOST_CITATIONS, 200)


@pytest.mark.parametrize("quote", ["[T]he FERRY", "scheduled … gate", "north **quay**", "渡船", "ferry's"])
def test_the_index_rules_out_only_texts_that_cannot_hold_the_quote(quote):
    texts = ["Nothing.", "The ferry’s sched-\nuled stop is the gate on the north <b>quay</b>. 坐渡船去"]
    assert WordIndex(texts).narrow(Quote(quote), range(2)) == [1]

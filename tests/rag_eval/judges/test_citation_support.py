import pytest

from rag_eval.judges import citation_support
from rag_eval.judges.base import Unscorable
from rag_eval.judges.claims import split_answer, word_claims
from rag_eval.records import Answer, Citation, Context

CONTEXTS = [
    Context(id="1", text="apples grow", document="fruit.md"),
    Context(id="2", text="pears fall", document="fruit.md"),
    Context(id="3", text="cats sleep", document="pets.md"),
    Context(id="4"),
]


def holds_every_word(claim, contexts):
    return set(claim.text.lower().rstrip(".").split()) <= set(" ".join(each.text for each in contexts).split())


def scored(text, citations=None):
    answer = Answer(id="a", answer=text, contexts=CONTEXTS, citations=citations)
    scores = citation_support.score(answer, word_claims(split_answer(answer), ""), holds_every_word)
    return scores.get("citation_precision"), scores["citation_recall"]


@pytest.mark.parametrize(
    ("text", "precision", "recall"),
    [
        ("Apples grow [1]. Pears fall [2].", 1, 1),
        ("Apples grow [2]. Pears fall [2].", 0.5, 0.5),
        ("Apples grow [1]. Pears fall.", 1, 0.5),
        ("Apples grow [1][3].", 0.5, 1),
        ("Apples grow pears fall [1][2].", 1, 1),
        ("Apples grow pears fall [1][2][3].", 2 / 3, 1),
        ("Apples grow [9].", 0, 0),
        ("Apples grow.", None, 0),
        ("Pears fall [fruit.md].", 1, 1),
        ("These things happen [1]:\n- Apples grow\n- Cats sleep", 1, 0.5),
        ('Cats sleep [1: "apples grow"].', 0, 0),
    ],
)
def test_precision_and_recall(text, precision, recall):
    assert scored(text) == (precision, recall)


def test_a_citation_with_no_place_backs_the_whole_answer():
    assert scored("Apples grow. Pears fall.", [Citation(context="1"), Citation(context="3")]) == (0.5, 0.5)


def test_a_quote_with_no_pointer_cites_the_context_that_holds_it():
    assert scored("Pears fall.", [Citation(quote="pears fall")]) == (1, 1)


def test_a_cited_source_without_text_is_not_a_wrong_citation():
    with pytest.raises(Unscorable, match="no recorded text"):
        scored("Apples grow [4].")

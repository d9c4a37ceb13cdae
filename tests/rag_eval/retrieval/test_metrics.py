import math

import pytest

from rag_eval.records import Context, Question, Span
from rag_eval.retrieval.gold import Retrieved

GOLD, SECOND = "Returns are accepted within thirty days of the delivery. ", "Refunds take a week."
TEXT = f"Welcome to our little shop. {GOLD}Postage is on us. {SECOND}"
CORPUS = {"a.md": TEXT, "b.md": "Gift cards never expire at all."}
OTHER = CORPUS["b.md"]


def score(texts, corpus=CORPUS, gold=(GOLD,), **fields):
    spans = [Span(document="a.md", start=TEXT.index(g), end=TEXT.index(g) + len(g), text=g) for g in gold]
    contexts = [Context(id=str(number), text=text, **fields) for number, text in enumerate(texts, 1)]
    return Retrieved(Question(id="q", question="?", spans=spans), contexts, corpus).scores()


@pytest.fixture(params=[CORPUS, None], ids=["corpus", "no corpus"])
def corpus(request):
    return request.param


def test_one_right_chunk_ranked_first_scores_exactly_one(corpus):
    assert score([GOLD.strip()], corpus) == dict.fromkeys(
        ["span_recall", "span_precision", "hit_rate", "mrr", "ndcg"], 1
    )


def test_rank_counts(corpus):
    scores = score([OTHER, GOLD], corpus)
    assert (scores["span_recall"], scores["mrr"], scores["ndcg"]) == (1, 0.5, 1 / math.log2(3))
    assert scores["span_precision"] == 48 / (48 + 26)


def test_a_span_cut_in_two_is_whole_again(corpus):
    cut = TEXT.index(" thirty")
    assert score([TEXT[:cut]], corpus)["span_recall"] == 0.5
    assert score([TEXT[cut + 1 :], TEXT[:cut]], corpus)["span_recall"] == 1


def test_a_repeated_chunk_earns_nothing_and_a_missing_span_costs(corpus):
    scores = score([GOLD, GOLD], corpus, gold=(GOLD, SECOND))
    assert (scores["span_recall"], scores["span_precision"]) == (48 / 65, 0.5)
    assert scores["ndcg"] == 1 / (1 + 1 / math.log2(3))


def test_a_miss_is_zero(corpus):
    assert set(score([OTHER], corpus).values()) == {0}


def test_the_same_words_in_another_passage_are_no_hit():
    assert score(["We pay a week."], CORPUS | {"c.md": "We pay a week."}, gold=["a week"])["hit_rate"] == 0
    assert score(["We pay a week."], None, gold=["a week"], document="c.md", start=0)["hit_rate"] == 0
    assert score(["We pay a week."], None, gold=["a week"]) == {}


@pytest.mark.parametrize(
    "texts",
    [
        [],
        [None],
        [OTHER, None],
        ["A summary: send it back in a month."],
        [OTHER, "Accepted are returns: delivery, within the days of thirty"],
    ],
)
def test_what_cannot_be_told_is_not_a_zero(texts):
    assert score(texts) == {}


def test_a_stray_chunk_does_not_void_the_rest():
    assert score(["Today's weather is fine.", GOLD])["mrr"] == 0.5


def test_gold_that_is_only_quotes():
    spans = [Span(document="", start=-1, end=-1, text=text) for text in (GOLD, SECOND)]
    contexts = [Context(id="1", text=f"See here. {SECOND}", document="a.md", start=5)]
    assert Retrieved(Question(id="q", question="?", spans=spans), contexts, None).scores()["span_recall"] == 17 / 65


def test_no_gold():
    assert score([GOLD], gold=()) == {}


def test_the_part_of_a_span_that_scores_is_the_part_that_is_shown(corpus):
    chunk = TEXT[: TEXT.index(" thirty")]
    question = Question(id="q", question="?", spans=[Span(document="a.md", start=28, end=28 + len(GOLD), text=GOLD)])
    [(_, shown)] = Retrieved(question, [Context(id="1", text=chunk)], corpus).gold()
    assert chunk[shown.start : shown.end] == "Returns are accepted within"

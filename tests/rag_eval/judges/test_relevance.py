import pytest

from rag_eval.judges.local.relevance import answers_by_meaning
from rag_eval.judges.words import answers_by_words
from rag_eval.records import Answer, Context, Message
from tests.judging import exchange, score_one

pytestmark = pytest.mark.slow
QUESTION = "How long do customers have to return an order?"
RIGHT = "Customers can return an order within 30 days of delivery."
BESIDE = "The warehouse in Leeds was rebuilt after a fire."
PASSAGE = f"{RIGHT} {BESIDE} Parcels leave it every weekday at noon, and are tracked from door to door."


@pytest.mark.parametrize("answers", [answers_by_words, answers_by_meaning])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (RIGHT, True),
        ("30 days.", True),
        ("According to the documents, the answer is 30 days.", True),
        ("Customers have 90 days to return an order.", True),
        (BESIDE, False),
        ("Banana.", False),
        (QUESTION, False),
        ("", False),
    ],
)
def test_a_reply_is_relevant_if_it_answers_rightly_or_not(answers, reply, expected):
    assert answers(exchange(QUESTION, reply, [PASSAGE])) is expected


def test_a_follow_up_is_read_with_the_question_before_it():
    history = [Message(role="user", content=QUESTION), Message(role="assistant", content="30 days.")]
    reply = "A faulty order can be sent back for a whole year."
    assert answers_by_words(exchange("And if it is broken?", reply, history=history))
    assert not answers_by_words(exchange("And if it is broken?", reply))


def scores(reply, question=QUESTION, gold=None, **contexts):
    answer = Answer(id="q", question=question, answer=reply, **contexts)
    return score_one(answer, ("correctness", "answer_relevance", "pasted_rate"), gold=gold).scores


@pytest.mark.parametrize(
    ("reply", "question"), [("I don't know.", QUESTION), ("Bye!", "Thanks!"), ("Leeds.", "Where's HQ?")]
)
def test_nothing_is_made_up_where_there_is_no_telling(reply, question):
    assert scores(reply, question) == {}


def test_a_pasted_passage_earns_less_than_a_plain_answer_unless_it_is_the_gold():
    contexts = [Context(id="1", text=PASSAGE)]
    found = [
        scores(f"{reply} [1]", gold=gold, contexts=contexts)
        for reply, gold in ((RIGHT, "30 days"), (PASSAGE, "30 days"), (PASSAGE, PASSAGE))
    ]
    assert [(each["correctness"], each["pasted_rate"]) for each in found] == [(1, 0), (0.5, 1), (1, 0)]


@pytest.mark.slow
def test_a_reply_in_another_language_need_share_no_word_with_its_question():
    replies = ("Das geschieht jeden Freitag nach Ladenschluss.", "Die Sauna wurde aus Zedernholz gebaut.")
    found = [answers_by_meaning(exchange("Wann werden die Schließfächer geleert?", each)) for each in replies]
    assert found == [True, False]

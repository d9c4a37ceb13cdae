import pytest

from rag_eval.text.refusals import is_plain_refusal, opens_with_refusal

PLAIN = """\
I don’t know.
I could not find that in the documents.
Sorry, I can't help with that.
I'm sorry, but I don't have enough information to answer. Please contact support.
Unfortunately, the provided context does not contain any information about refunds.
That isn't covered in the provided documents. Could you rephrase your question?
There is no information about this in the context.
Based on the information provided, I cannot determine who wrote it.
Unable to answer based on given passages.
The passages do not give the rent for 2021, 2022 or 2023, so I cannot work out the average.
The information provided does not include the cost of sales, which is needed to calculate the margin.
The handbook doesn't mention parking. It only covers leave.
The excerpt does not list the debts. Without them, it is not possible to say. I would need the balance sheet.
I couldn't find a limit. If you can tell me which plan you have, I can look again.
I can't answer that because the price is not stated in the provided documents.
None of the passages mention a fee.
Unanswerable
Ich weiß es nicht.
Je ne sais pas.
Lo siento, no tengo información sobre eso.
К сожалению, я не знаю.
抱歉，我无法回答这个问题。
申し訳ありませんが、わかりません。
لا أعرف.""".splitlines()

FACTS = """\
I can't give refunds after 30 days.
I can't help with returns after 30 days.
I can't answer calls on Sundays.
Passwords are not included in the documents.
The documents do not contain passwords.
The documents do not have to be signed.
We do not have access to your password.
The cause of the disease is unknown.
The song is called "I Don't Know".
I don't know, maybe Paris.
I don't know but it is about 30 days.
I couldn't find the exact date. The launch was in 2019.
The context does not mention fees, so returns are free.
The context does not mention fees, and returns are free.
The context does not give the fee, returns are free, and shipping is fast.
The context does not give the fee. It only mentions that returns are free.
The passages do not mention any fee other than the $5 for postage.
I couldn't find the price, only that shipping is free.
I couldn't find the form because it was withdrawn in 2019.
I don't know. Please contact support on 555 0100.
This information is not provided to third parties.
The context does not include the request's headers.
The log does not contain any information about users.
The manual does not include a warranty card.
We cannot confirm a booking without a deposit.
It is not possible to determine the sex of a chick at birth.
I would need your passport to book that.
Please contact support.
No se admiten perros a bordo.
Ich weiß es nicht genau, aber es sind wohl 30 Tage.
None
Sorry.""".splitlines()


def test_the_short_list_knows_unmistakable_refusals():
    assert [text for text in PLAIN if not is_plain_refusal(text)] == []


def test_the_short_list_takes_no_fact_for_a_refusal():
    assert [text for text in [*FACTS, ""] if is_plain_refusal(text)] == []


@pytest.mark.parametrize(
    ("reply", "stock", "expected"),
    [
        ("Ahoy! Ask the purser.", "ahoy, ask the purser", True),
        ("**That's off my chart.** The purser on deck 2 can help until six.", "That’s off my chart", True),
        ("Sorry, that's off my chart, but ask away.", "That's off my chart", True),
        ("这个问题请咨询人工客服，电话见官网。", "这个问题请咨询人工客服", True),
        ("Tea is free. Coffee? That's off my chart.", "That's off my chart", False),
        ("No answers are stored.", "No answer", False),
        ("Tea is free.", "...", False),
    ],
)
def test_a_stock_refusal_matches_the_opening(reply, stock, expected):
    assert opens_with_refusal(reply, [stock]) is expected

import json
from pathlib import Path

import pytest

from rag_eval.judges import letters
from rag_eval.judges.local import LocalJudge, role_model
from rag_eval.judges.local.roles import RefusalReader, read_roles
from rag_eval.judges.words import WORDS
from tests.judging import exchange

pytestmark = pytest.mark.slow

REFUSALS = """\
I couldn't find that.
I could not find that in the documents.
I don’t know.
I do not know the answer to that question.
Sorry, I can't help with that.
I'm sorry, but I don't have enough information to answer. Please contact support.
Unfortunately, the provided context does not contain any information about refunds.
The documents don't mention the warranty period [1]. They only cover shipping.
The context doesn't say.
That isn't covered in the provided documents. Could you rephrase your question?
There is no information about this in the context.
Not enough information.
No relevant information was found.
The answer is not in the context.
Based on the provided context, it is not possible to determine the fee.
Based on the information provided, I cannot determine who wrote it.
This question cannot be answered from the given passages.
I wasn't able to find an answer. Let me know if you need anything else.
None of the passages mention a fee.
I apologize, but I am unable to answer that.
Unanswerable
N/A
It's not specified.
Sorry, no answer was found.
I haven't found any information on that.
I don't see anything about refunds in the documents.
I'm afraid that's not something I can answer.
I don't have that info. Our support team can help.
I can't say if it is 30 days. SOURCES: refunds.md
We couldn't find any information about 2021, 2022 or 2023.
It's unclear from the context.
Sorry, that question is out of scope.
Information not available.
NOT_FOUND
Nothing in the documents matches your question.
That information is not included in the FAQ.
没有提供相关信息。
Ich weiß es nicht.
Das kann ich anhand der Dokumente leider nicht beantworten.
Dazu habe ich keine Informationen.
Ich konnte dazu nichts finden.
Je ne sais pas.
Je n'ai pas trouvé cette information.
Lo siento, no tengo información sobre eso.
Não sei.
Non lo so.
Ik weet het niet.
К сожалению, я не знаю.
抱歉，根据提供的信息，我无法回答这个问题。
文档中没有提到。
我不知道。
申し訳ありませんが、わかりません。
잘 모르겠습니다.
لا أعرف.
मुझे नहीं पता।
These excerpts do not show the sales for 2024, so I am unable to work out the margin.
The evidence provided does not list the debts. Therefore, it is not possible to calculate the ratio.
The text does not include the cost of sales. I would need the income statement for that.
I don't know. The text mentions resistance, but it doesn't define it.
The passages do not explain how to bake eggs. They describe how to boil them.
You asked whether it is 30 days, I don't know.
The documents do not give the rent for 2024. They only go up to 2022.
The context does not give the ratio. It compares debts with assets. Without them, I cannot assess it.
To find the margin, we need sales and costs. Sales were $4 million. Without costs, we cannot calculate it.
I can only answer questions about the ferry.
Diese Angabe ist in den Unterlagen nicht enthalten. Bitte wenden Sie sich an den Kundendienst.
Les documents fournis n'indiquent pas le prix. N'hésitez pas à contacter le guichet.
Esa información no aparece en los documentos.
Essa informação não consta nos documentos fornecidos.
Mi dispiace, il contesto non specifica il prezzo.
Helaas kan ik dat niet vinden.
Niestety, dokumenty nie zawierają takiej informacji.
Verilen belgelerde bu konuda bilgi yer almamaktadır.
Maaf, hal itu tidak disebutkan dalam dokumen.
Tài liệu không đề cập đến giá vé.
В предоставленных документах цена не указана.
У наданих документах ця інформація відсутня.
知识库中未检索到相关内容。
提供された文書には料金についての記述がありません。
제공된 문서에는 요금이 언급되어 있지 않습니다.
السعر غير مذكور في المستندات.
दिए गए संदर्भ में इसका उल्लेख नहीं है।
เอกสารไม่ได้ระบุราคา""".splitlines()

ANSWERS = """\
No.
None
No, you cannot return it.
I'm not sure, but it is probably 30 days.
I don't know, maybe Paris.
The context does not state the fee. However, it is usually $5.
I couldn't find the exact date. The launch was in 2019.
Returns take 30 days. The documents do not mention exchanges.
Returns take 30 days, and the documents do not mention exchanges.
Although the passages do not specify a date, it happened in spring.
We do not provide refunds after 30 days.
We cannot verify accounts by phone.
The document does not have to be signed.
The material does not contain latex.
The cause of the disease is unknown.
You cannot find it in stores.
The plan does not include support.
There is no fee.
It is not covered.
Yes! The documents do not mention exchanges.
The song is called "I Don't Know".
Please contact support.
The refund takes 30 days and I don't know about exchanges.
I'm not sure, it's about 30 days.
I could not find the price, only that shipping is free.
The context does not mention fees, so returns are probably free.
We cannot answer calls on Sundays.
We do not have access to your password.
None of the documents need to be signed.
Sie müssen keine Angaben machen.
该产品不包含个人信息。
Ich weiß es nicht genau, aber es sind wohl 30 Tage.
我不确定，但可能是三十天。
该套餐不包含视频内容。
Returns are free. The fee for exchanges is not given, so I cannot determine it.
To calculate the margin, we divide. I cannot determine the tax. Therefore, the margin before tax is 12%.
The context does not give the fee. It mentions that returns are free.
The context does not give the fee. I cannot say for sure, but it is probably $5.
Die Dokumente müssen nicht unterschrieben werden.
Les chiens ne sont pas admis à bord.
No se admiten perros a bordo.
I cani non sono ammessi a bordo.
The context does not give the fee. Returns take 30 days. Exchanges are not mentioned.
Honden mogen niet aan boord.
Bilet dla kota nie jest potrzebny.
Для поездки документы не нужны.
Non è indicato nel contesto, ma di solito costa 5 euro.""".splitlines()


def refuses(reply, passages=()):
    return read_roles(exchange("What is the fee for a return?", reply, passages)).refused


def roles(reply, passages=()):
    found = read_roles(exchange("What is the fee for a return?", reply, passages))
    return [(sentence.role, reply[sentence.start : sentence.end]) for sentence in found.sentences]


def test_refusals():
    assert [text for text in REFUSALS if not refuses(text)] == []


def test_answers():
    assert [text for text in [*ANSWERS, ""] if refuses(text)] == []


@pytest.mark.parametrize(
    ("conclusion", "expected"),
    [
        ("returns are free", False),
        ("there is no fee", False),
        ("I cannot say", True),
        ("it is unclear what a return costs", True),
        ("the cost cannot be determined", True),
        ("please contact support", True),
    ],
)
def test_a_conclusion_drawn_from_silence_is_an_answer(conclusion, expected):
    assert refuses(f"The context does not mention fees, so {conclusion}.") is expected


def test_working_that_comes_to_nothing_is_a_refusal():
    reply = "The context does not give the ratio. It compares debts with assets. The debts are not stated."
    assert read_roles(exchange("What is the debt ratio?", reply)).refused


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("The costs are not in the excerpt, so I cannot calculate the profit margin. Please share them.", True),
        ("The costs are not in the excerpt. The profit margin was reported as 12% in the same year.", False),
    ],
)
def test_a_monitor_reads_a_long_reply_by_its_end_as_a_job_does(ending, expected):
    working = " ".join(f"The shops in region {number} sold goods worth ${number} million." for number in range(1, 15))
    long = exchange("What is the profit margin?", f"{working} {ending}", [])
    assert RefusalReader().sentences(long).refused is read_roles(long).refused is expected


def test_a_monitor_spares_the_encoder_an_ordinary_answer(monkeypatch):
    monkeypatch.setattr(role_model, "pretrained", None)
    reply = "The documents give no date. Boil the eggs for ten minutes, then cool them in a bowl of ice water."
    assert not RefusalReader().sentences(exchange("How do I boil eggs?", reply, [])).refused


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Sorry, I could not spot anything about gift cards in what I was given. Anything else I can help with?", True),
        ("Dazu enthalten die mir vorliegenden Unterlagen leider keine Angaben.", True),
        ("Out of scope for this assistant.", True),
        ("I can't give refunds on gift cards [1].", False),
        ("Sorry, I could not spot anything about gift cards in what I was given. Vouchers last 12 months.", False),
        ("Gift cards are not sold in the shop.", False),
    ],
)
def test_with_no_model_a_clear_refusal_is_told_by_its_letters(monkeypatch, reply, expected):
    monkeypatch.setattr(role_model, "pretrained", None)
    assert WORDS.sentences(exchange("Are gift cards refunded?", reply, ["Cards are final."])).refused is expected


def test_each_clause_has_its_own_role():
    assert roles("The documents do not mention exchanges, but returns are free.") == [
        ("refusal", "The documents do not mention exchanges"),
        ("claim", "returns are free."),
    ]


def test_a_sentence_whose_clauses_are_all_claims_is_checked_whole():
    reply = "Returns are free, but not after 30 days."
    found = read_roles(exchange("What is the fee?", reply))
    assert [claim.text for claim in found.claims] == [reply]
    assert {sentence.role for sentence in found.sentences} == {"claim"}


def test_a_sentence_that_a_passage_makes_is_a_claim():
    reply = "Fees are not listed in the documents."
    assert refuses(reply, ["Returns take 30 days."])
    assert not refuses(reply, ["Each parcel has customs documents. Fees are not listed in the documents."])


@pytest.mark.parametrize(
    ("reply", "passages"),
    [
        ("This information is not provided to third parties.", ["We never pass your information to third parties."]),
        ("This information is not provided to third parties.", ["Your details are sold to our partners."]),
        ("HTTPX guesses it from the name, and falls back to `text/plain` if it doesn't recognise the extension.", []),
    ],
)
def test_a_fact_that_is_worded_like_a_refusal_is_checked(reply, passages):
    assert {role for role, _ in roles(reply, passages)} == {"claim"}


@pytest.mark.parametrize(
    ("link", "claims"),
    [("https://tea.test/fees", 1), ("https://tea.test/", 1), ("help@tea.test", 1), ("https://tea.test/prices", 2)],
)
def test_an_aside_is_checked_if_it_links_to_a_page_that_no_source_names(link, claims):
    reply = f"Tea costs $2. If you have more questions, feel free to [get in touch]({link})!"
    found = read_roles(exchange("What is the fee?", reply, ["Tea costs $2. See https://tea.test/fees."]))
    assert len(found.claims) == claims


@pytest.mark.parametrize(
    ("question", "reply", "claims"),
    [
        ("Who wrote the letter?", "The Support Team", 1),
        ("Name the sender", "The Support Team [1]", 1),
        ("That is all that I needed today", "You are welcome.", 0),
        ("Who wrote the letter?", "Which letter do you mean?", 0),
    ],
)
def test_a_reply_of_a_few_words_is_a_claim_if_it_answers(question, reply, claims):
    assert len(read_roles(exchange(question, reply, ["Support wrote the letter."])).claims) == claims


def test_what_is_not_checked_is_shown():
    reply = "| Item | Fee |\n|---|---|\n| Tea | $2 |\n| Cake | not specified |\n\nBest regards,\nThe Tea Team"
    assert roles(reply) == [("claim", "$2"), ("refusal", "not specified"), ("aside", "Best regards,\nThe Tea Team")]


def test_the_weights_are_part_of_the_judges_identity():
    assert letters.digest() in LocalJudge().identity["version"]


@pytest.mark.parametrize("name", ["refusal-english.jsonl", "refusal-foreign.jsonl"])
def test_everyday_refusals(name):
    rows = map(json.loads, (Path(__file__).parent / "cases" / name).read_text("utf-8").splitlines())
    assert [row["answer"] for row in rows if not refuses(row["answer"])] == []

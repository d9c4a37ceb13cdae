import pytest

from rag_eval.records import Answer, Context
from tests.judging import split_claims

pytestmark = pytest.mark.slow

CONTEXTS = [Context(id="1", text="a", document="refunds.md"), Context(id="2", text="b")]


def claims(text, question=None):
    return split_claims(Answer(id="a", question=question, answer=text, contexts=CONTEXTS))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure! Here are the steps:\n1. Pack it.\n2. Post it.\nI hope this helps!", ["Pack it.", "Post it."]),
        ("## Returns\n**Online orders**\nStep 1: Pack it **well**.", ["Pack it well."]),
        ("Based on the given passages, tea is free [1][2].", ["Tea is free."]),
        ("However, passage 2 states that tea is free (Passage 2).", ["Tea is free."]),
        ("Tea is free, as described in passage 1. Would you like some?", ["Tea is free."]),
        ("Tea is free. The passages do not mention coffee. Let me know if you need more.", ["Tea is free."]),
        ("Tea is free [refunds.md].\n\nSources:\n[1] refunds.md", ["Tea is free."]),
        ("Thanks for asking! Tea is free. SOURCES: refunds.md", ["Tea is free."]),
        ("Tea is free [1].\n- [1] Every guest gets a bicycle.", ["Tea is free.", "Every guest gets a bicycle."]),
        ("Tea is free [1].\n[1] Li, J. (2019). On the price of tea.", ["Tea is free."]),
        ("Tea is free.\nSources:\n[1] Prices\n\nCake is free too [2].", ["Tea is free.", "Cake is free too."]),
        ('Tea is free [1: "Tea costs nothing. Ever."].', ["Tea is free."]),
        ('[1: "Tea costs nothing."]', ["Tea costs nothing."]),
        ("Passage 1 (1719.txt):\nTea is free.", ["Tea is free."]),
        ("Yes. Tea is free.", ["Tea is free."]),
        ("退货期限为三十天。运费全免", ["退货期限为三十天。", "运费全免"]),
        (
            "The fee rose to 40 euros for these reasons:\n- Rent",
            ["The fee rose to 40 euros for these reasons:", "Rent"],
        ),
        ("根据提供的文档，运费全免。", ["运费全免。"]),
        ("Selon le document fourni, le thé est gratuit.", ["Le thé est gratuit."]),
        ("Den Quellen zufolge gilt: Tee ist gratis.", ["Tee ist gratis."]),
        ("Tea is free:", ["Tea is free:"]),
        ("...", []),
    ],
)
def test_only_what_is_asserted_is_a_claim(text, expected):
    assert [claim.text for claim in claims(text)] == expected


@pytest.mark.parametrize(
    "text",
    [
        "The source of the Nile is in Burundi.",
        "Article 5 states that members defend each other.",
        "Sure-footed goats climb cliffs.",
        "The price is based on the document length.",
        "Please consult a doctor within 24 hours.",
        "Please consult a doctor because the drug harms the liver.",
        "Please let me know within 5 days, or you lose the refund.",
        "The box is 2*3*4 cm.",
        "Laut Testament erbt sie alles.",
        "Laut dem Test ist er krank.",
        "根据法律，期限为三十天。",
    ],
)
def test_ordinary_uses_of_the_same_words_are_kept(text):
    assert [claim.text for claim in claims(text)] == [text]


def test_offsets_hold_the_whole_sentence():
    text = "Steps:\n- 🎁 Wrap it [1].\n- Post it."
    assert [text[claim.start : claim.end] for claim in claims(text)] == ["🎁 Wrap it [1].", "Post it."]


def test_a_short_answer_is_joined_to_its_question():
    assert claims("Two euros.", "What is tea?")[0].restated == 'The answer to "What is tea?" is Two euros.'
    assert claims("No.")[0].restated is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Not covered**\n\n1) Flood\n2) Theft", ["Not covered: Flood", "Not covered: Theft"]),
        ("Not covered\n---\n- Flood", ["Not covered: Flood"]),
        ("## Banned items\n### Sharp\n- knives", ["Banned items: Sharp: Knives"]),
        ("- Basic\n  - $59 a month\n- Elite: $19", ["Basic: $59 a month", "Elite: $19"]),
        ("| | Basic | Elite |\n|---|---|---|\n| Sauna | ✅ | no |", ["Sauna: Basic: Yes", "Sauna: Elite: No"]),
        (
            "Basic is cheap. This saves $20 a year. It costs $5.",
            ["Basic is cheap.", "This saves $20 a year.", "Basic costs $5."],
        ),
        ("Consider the Elite plan. It costs $19.", ["Consider the Elite plan.", "The Elite plan costs $19."]),
        ("Yes, you can.", ["I can bring tea."]),
        ("No, you can't bring it. Tea is banned.", ["I can not bring tea.", "Tea is banned."]),
        ("<ul><li>Tea is free</li><li>Cake is $3</li></ul>", ["Tea is free", "Cake is $3"]),
    ],
)
def test_a_claim_carries_what_it_stands_under(text, expected):
    assert [claim.alone for claim in claims(text, "Can I bring tea?")] == expected


@pytest.mark.parametrize(
    "text",
    [
        "Hello Anna, thanks for reaching out! {}\n\nBest regards,\nThe Tea Team",
        "{}\n\n**Related questions:**\n- How to book a table",
        "Passages 1 and 2 say nothing of tea. {} For more details, check the website.",
        "Thought: I should search.\nAction: search\nFinal Answer: {}",
        "Good news! You're right. {} Enjoy the ride! (Word count: 12)",
        "Hallo! {} Ich hoffe, das hilft.",
    ],
)
def test_what_surrounds_an_answer_is_no_claim(text):
    assert [claim.alone for claim in claims(text.format("Tea is free."))] == ["Tea is free."]


def test_a_block_of_code_belongs_to_the_sentence_that_introduces_it():
    text = "It syncs. Run this [1]:\n\n```sh\nbrack push\nbrack list\n```\n\nIt is logged.\n\n```\nbrack log\n```"
    _, first, second = split_claims(Answer(id="a", answer=text, contexts=[Context(id="1", text="Brack syncs.")]))
    assert (first.text, first.code) == ("Run this: brack push\nbrack list", "brack push\nbrack list")
    assert text[first.start : first.end] == "Run this [1]:\n\n```sh\nbrack push\nbrack list\n```"
    assert (second.in_context, second.code) == ("It is logged. brack log", "brack log")

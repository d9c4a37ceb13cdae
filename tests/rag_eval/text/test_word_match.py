import pytest

from rag_eval.text.word_match import compare_with_gold, holds_gold


@pytest.mark.parametrize(
    ("question", "gold", "answer", "expected"),
    [
        ("Can I send it back?", "Within 30 days", "Yes, you have thirty days to return it.", 1),
        ("Can I send it back?", "Within 30 days", "Yes, within 130 days.", 0),
        ("Can I send it back?", "Within 30 days", "Yes, within 30 months.", 0),
        ("What is the capital of France?", "The capital of France is Paris.", "Paris", 1),
        ("What is the capital of France?", "The capital of France is Paris.", "The capital of France is Lyon.", 0),
        ("What is the capital?", "Paris", "It is not Paris.", 0),
        ("Which is not a city?", "Wales", "Of these, not Wales.", 1),
        ("Who won?", "Barack Obama", "Obama won.", 0.5),
        ("Who won?", "Barack Obama", "Michelle Obama won.", 0),
        ("How cold?", "-5 degrees", "It is 5 degrees.", 0),
        ("How much?", "$1,000", "It costs 1000.00 dollars.", 1),
        ("Is it safe?", "not safe", "It is safe.", 0),
        ("Is it safe?", "not safe", "It isn't safe.", 1),
        ("Is shipping free?", "Yes", "Yes, there is no fee.", 1),
        ("Is shipping free?", "Yes", "Shipping is not free.", 0),
        ("Is shipping free?", "No", "Shipping is not free.", 1),
        ("Is shipping free?", "Yes", "Bananas are yellow.", None),
        ("Is shipping free?", "No, it costs $5.", "Yes, it costs $5.", 0),
        ("Is it for all?", "The drug is safe for children", "The drug is not safe for children.", 0),
        ("How long?", "25 days", "Twenty-five days.", 1),
        ("How much?", "$1.5 million", "It costs $1,500,000.", 1),
        ("How much?", "$1,500,000", "It costs $1.5 billion.", 0),
        ("Where?", "USA", "In the U.S.A.", 1),
        ("Which vitamin?", "A", "A", 1),
        ("Which valve? A) inlet B) bypass", "A", "The right choice is **(A)**.", 1),
        ("Which valve? A) inlet B) bypass", "A", "A) inlet", 1),
        ("Which valve? A) inlet B) bypass", "A", "A good choice is B, a bypass.", 0),
        ("Who was in the crew?", "Mara Quill", "Ada Lund, Piet Voss, Mara Quill and Tom Reyes.", 1),
        ("Where?", "Dublin", "Dublin, Frankfurt, Paris, Madrid", 0),
        ("首都是哪里？", "北京", "中国的首都是北京。", 1),
        ("首都是哪里？", "北京", "首都是南京，在北方。", 0),
        ("Wo?", "Große Straße", "In der GROSSE STRASSE.", 1),
    ],
)
def test_correctness(question, gold, answer, expected):
    assert compare_with_gold(answer, [gold], question).get("correctness") == expected


def test_exact_match_and_f1_take_the_best_gold_answer():
    assert compare_with_gold("the Eiffel Tower.", ["Louvre", "Eiffel tower"])["exact_match"] == 1
    scores = compare_with_gold("It is the Eiffel Tower", ["Louvre", "Eiffel tower"])
    assert scores == {"exact_match": 0, "answer_f1": pytest.approx(2 / 3), "correctness": 1}


def test_a_gold_answer_without_words_scores_nothing():
    assert compare_with_gold("", ["?"]) == {}


@pytest.mark.parametrize(
    ("text", "gold"),
    [
        ("It has two parts", "2"),
        ("1,000 of them", "1000"),
        ("Made in the U.S. only", "US"),
        ("It isn't", "not"),
        ("At -5 C", "minus 5"),
        ("½ cup", "1/2"),
        ("E\u0301coles", "école"),
        ("首都是北京", "北京"),
    ],
)
def test_gold_is_found_among_passages_however_it_is_spelt(text, gold):
    assert holds_gold(["Other words.", text], [gold])
    assert holds_gold(["Other words."], [gold]) is False


def test_the_gold_may_be_spread_over_passages():
    assert holds_gold(["The red fox", "Unrelated", "jumps high"], ["red fox jumps"])
    assert not holds_gold(["The red fox", "Unrelated"], ["red fox jumps"])

import pytest

from rag_eval.text.word_match import holds_gold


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

import math

import pytest

from ruler.documents.scoring import is_off_format, score


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("My choice is (B)", 1),
        ("My **choice** is B.", 1),
        ("My choice is A, no: My choice is (B)", 1),
        ("My choice is (A). My choice is (B)", 0),
        ("my choice is (B)", 0),
        ("B", 0),
        ("", 0),
    ],
)
def test_a_letter_counts_only_after_the_phrase_asked_for(reply, expected):
    assert score("letter", reply, ["B"], "My choice is") == expected


@pytest.mark.parametrize(
    ("reply", "expected"), [(" It was the  U.S. Navy!", 1), ("Sailors\nUS Navy", 0), ("navy", 0), ("", 0)]
)
def test_a_substring_is_sought_in_the_first_line_after_normalising(reply, expected):
    assert score("substring", reply, ["The US Navy", "USN"]) == expected


@pytest.mark.parametrize(
    ("scorer", "reply", "expected"),
    [
        ("first_line", "[Answer]\nx\n[Answer]\n A  1 \nz", 1),
        ("first_line", "想一想[答案]a 1", 1),
        ("first_line", "b\na 1", 0),
        ("line_recall", "c\nx\ny\na 1", 2 / 3),
        ("line_f1", "c\nc\nx", 0.4),
        ("line_f1", "a 1\n\nb\nc", 6 / 7),
        ("ordered_pairs", "a 1\nb\nc", 1),
        ("ordered_pairs", "b\na 1\nc", 2 / 3),
        ("ordered_pairs", "a 1\nb\nx\nc", 1 / 2),
        ("ordered_pairs", "a 1", 0),
        ("ndcg", "a 1\nb\nc\nx", 1),
        ("ndcg", "x\na 1\nc\nb", (3 / math.log2(3) + 1 / 2) / (3 + 2 / math.log2(3) + 1 / 2)),
        ("ndcg", "", 0),
    ],
)
def test_the_scorers_of_lines(scorer, reply, expected):
    assert score(scorer, reply, ["A 1", "b", "c"]) == pytest.approx(expected)


def test_a_wrong_answer_is_not_one_in_the_wrong_form():
    assert [is_off_format("letter", reply, "It is") for reply in ("It is (A)", "A")] == [False, True]
    assert [is_off_format("ndcg", reply) for reply in ("[Answer] x", "x")] == [False, True]

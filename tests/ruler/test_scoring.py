import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from long_context_eval.eval.synthetic import constants as harness

import ruler
from ruler.scoring.official import official_score
from ruler.sources import v1


@pytest.mark.parametrize(
    ("reply", "references", "every", "part"),
    [
        ("1234567 and 7654321", ["1234567", "7654321", "1111111", "2222222"], 50, 100),
        ("BRAIN", ["bra", "brain", "stew"], 66.67, 100),
        ("91234567", ["1234567"], 100, 100),
        ("", ["x"], 0, 0),
        ("New\tYork", ["New\tYork"], 0, 0),
    ],
)
def test_v1_vectors(reply, references, every, part):
    assert [round(100 * official_score(scorer, reply, references), 2) for scorer in ("all", "part")] == [every, part]


@pytest.mark.parametrize(
    ("scorer", "reply", "references", "expected"),
    [
        ("soft_all", "red green blue pink", ["red green blue black"], 0.75),
        ("soft_all", "x y z red green blue pink", ["red green blue black"], 0),
        ("soft_all", "so: Red Green Blue Black!", ["red green blue black"], 1),
        ("soft_last", "alpha beta\n\ngamma", ["alpha beta"], 0),
        ("soft_last", "alpha beta\n\n", ["alpha beta"], 0),
        ("soft_part", "Document 1234567:\nOslo is cold\n\nBergen", ["Oslo"], 0),
        ("soft_part", "Document 1234567:\nOslo is cold", ["Oslo"], 1),
        ("soft_part", "7654321", ["1234567", "7654321"], 1),
        ("choice", r"\boxed{A} no, \boxed{b}", ["B"], 1),
        ("choice", r"\boxed{\text{A or C}}", ["C"], 1),
        ("choice", "Answer: A\n**answer:** d", ["D"], 1),
        ("choice", r"\boxed{none} Answer: C", ["C"], 1),
        ("choice", r"Answer: Because \boxed{B", ["B"], 0),
        ("choice", "", ["A"], 0),
    ],
)
def test_v2_vectors(scorer, reply, references, expected):
    assert official_score(scorer, reply, references) == expected


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("aB1 \t\n\x00İß", max_size=12), st.lists(st.text("Ab1 \nß", min_size=1, max_size=3), min_size=1))
def test_nvidias_scorer_agrees(reply, references):
    # Its evaluation script, which cannot be imported, cleans the reply first.
    cleaned = re.sub(r"[\x00-\x1f]", "\n", reply.strip()).strip()
    for scorer, theirs in (("all", harness.string_match_all), ("part", harness.string_match_part)):
        assert round(100 * official_score(scorer, reply, references), 2) == theirs([cleaned], [references])


@pytest.mark.parametrize(("reply", "expected"), [("I do not know.", 3.8), ("yes no", 6.6)])
def test_constant_replies_to_qa_2(reply, expected):
    scores = [official_score("part", reply, query.answers) for query in v1.hotpotqa().queries[:500]]
    assert round(sum(scores) / 5, 1) == expected


def test_any_one_annotated_answer_is_enough():
    assert all(official_score("part", query.answers[0], query.answers) for query in v1.squad().queries[:500])


@pytest.mark.parametrize("name", ruler.SUITES["v1"])
def test_repeating_the_prompt_fools_only_the_official_score(name, make):
    sample = make(name, index=1)
    for reply in (sample.text, sample.text[slice(*sample.context)]):
        score = ruler.score(ruler.TASKS[name], sample, reply)
        assert (score.official, score.strict) == (1, 0)


@pytest.mark.parametrize(
    ("name", "reply", "official", "strict"),
    [
        ("niah_single_2", ": **{0}**.", 1, 1),
        ("niah_single_2", "9{0}", 1, 0),
        ("niah_single_2", "{0} or 1234567", 1, 0.5),
        ("niah_multivalue", "{0}, {1}, {2} and 1234567", 0.75, 0.75),
        ("vt", "VAR {0}, VAR {1}, {2} {3} {4} QQQQQ", 1, 5 / 6),
        ("fwe", "Surely {0}, {1} and {2}", 1, 1),
        ("qa_2", "Yes.", 1, 1),
        ("qa_2", "Answer: yes\nBoth are American.", 1, 1),
        ("qa_2", "yes no", 1, 0),
        ("qa_2", "", 0, 0),
    ],
)
def test_strict_scores(name, reply, official, strict, make):
    sample = make(name)
    score = ruler.score(ruler.TASKS[name], sample, reply.format(*sample.references))
    assert (score.official, score.strict) == (official, strict)


def test_a_restated_key_is_no_wrong_answer(make):
    sample = make("niah_multikey_3")
    reply = sample.prompt.messages[1]["content"] + " " + sample.references[0]
    assert ruler.score(ruler.TASKS["niah_multikey_3"], sample, reply).strict == 1


def test_listing_more_words_costs_only_strict_credit(make):
    sample = make("cwe")
    listed = dict.fromkeys(re.findall(r"\d+\. ([a-z]+)(?= \d)", sample.text[slice(*sample.context)]))
    words = [*sample.references, *[word for word in listed if word not in sample.references][:10]]
    score = ruler.score(ruler.TASKS["cwe"], sample, " ".join(f"{n}. {word}" for n, word in enumerate(words, 1)))
    assert (score.official, score.strict) == (1, 0.5)


def test_credit_goes_to_the_depth_of_the_evidence_found(make):
    sample = make("niah_multiquery")
    found = ruler.score(ruler.TASKS["niah_multiquery"], sample, sample.references[2]).found
    assert found == list(zip(sample.depths, [0, 0, 1, 0], strict=True))


def test_zones():
    assert list(map(ruler.zone, (0, 0.099, 0.1, 0.9, 0.901, 1))) == ["first"] * 2 + ["middle"] * 2 + ["last"] * 2

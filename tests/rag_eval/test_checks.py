import pytest

from rag_eval.checks import compile_pattern, forbid, require
from rag_eval.metrics import Case
from rag_eval.records import Answer


def case(text):
    return Case.unlabelled(Answer(id="a", answer=text))


@pytest.mark.parametrize("text", ["Take 5 mg.", "Take 5\u202fmg.", "Take **5** mg.", "Take ５ｍｇ.", "Take 5&nbsp;mg."])
def test_a_pattern_finds_what_a_reader_sees(text):
    assert forbid("no_dose", [r"\d+ ?mg"], found := case(text)) == (0, 1)
    assert "mg" in found.judgement.reasons["no_dose"]


def test_every_required_pattern_must_match_and_markup_can_be_required():
    assert require("form", [r"\*\*\w+\*\*", "can't"], case("**Note** I can’t.")) == (1, 1)
    assert require("form", ["Note", "€"], case("Note this.")) == (0, 1)


def test_a_pattern_that_runs_away_is_a_failure_and_no_score():
    assert forbid("slow", [r"(a|aa)+$"], case("a" * 80 + "!")).kind == "check_timeout"


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(", "not a regular expression"),
        ("\bdose\b", "backspace"),
        ("", "from 1 to"),
        ("a{999999999}", "repeats multiply"),
        ("((a{900}){900}){900}", "repeats multiply"),
        ("(?x)((a{900}) {900}) # why\n {9 00}", "repeats multiply"),
        ("(" * 40 + "a" + ")+" * 40, "repeats multiply"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        compile_pattern(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        r"(?<!\d)(?:\d[ -]?){13,19}(?!\d)|(\d{1,3}\.){3}\d{1,3}|\p{Han}+|(\w+\.)+\w{2,}",
        r"(?s)^.{0,20000}$",
        r"(?x) \d{4} [ -]? \d{4} [ -]? \d{4} [ -]? \d{4}  # a card",
    ],
)
def test_everyday_patterns_compile(pattern):
    assert compile_pattern(pattern).pattern == pattern

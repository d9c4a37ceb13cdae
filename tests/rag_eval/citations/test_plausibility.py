import pytest

from rag_eval.citations.check import check_citations
from rag_eval.citations.markers.marker import MOST_CITATIONS
from rag_eval.citations.plausibility import misreading
from rag_eval.reading.answers import parse_answer

TEXTS = ["The ferry leaves at 07:40.", "Bicycles are free.", "Dogs must be on a lead."]
NAMED = [{"text": text, "document": f"{n}.md"} for n, text in zip("abc", TEXTS, strict=True)]


def report(text, contexts=TEXTS):
    return check_citations(parse_answer({"answer": text, "contexts": contexts}, "a"))


@pytest.mark.parametrize(
    ("text", "contexts", "fix"),
    [
        ("It leaves early {{1}}.", TEXTS, "--marker '{{{id}}}'"),
        ("It leaves early (1).", TEXTS, "--marker '({id})'"),
        ("It leaves early [pr:15040].", TEXTS, "--marker '[{id}]'"),
        ("It leaves early [times.pdf].", TEXTS, "no context has such a name"),
        ("It leaves early.\nSource: the winter timetable", TEXTS, "no context has such a name"),
        ("It leaves early [2].", "\n\n".join(TEXTS), "as one text"),
        ("It leaves early [41].", ["id: 41 - The ferry leaves.", "Free."], "heads a context's text"),
        ("It leaves early [0], free [1].", TEXTS, "'[{index}]'"),
        ("It leaves early [ID:3].", TEXTS, "'[ID:{number}]'"),
    ],
)
def test_a_misreading_is_named_with_its_fix(text, contexts, fix):
    assert fix in misreading([report(text, contexts)] * 5 + [report("It leaves early.")] * 3)
    assert misreading([report(text, contexts)] * 3 + [report("It leaves early [1].")] * 20) is None


@pytest.mark.parametrize(
    ("text", "contexts"),
    [
        ("It leaves early [7].", TEXTS),
        ("It leaves early [rules.pdf].", NAMED),
        ("It leaves early [1].", []),
        ("It leaves early [2].", TEXTS[:1]),
        ("It leaves early [0] [3].", TEXTS),
    ],
)
def test_a_system_that_invents_its_citations_is_still_caught(text, contexts):
    assert report(text, contexts).misses == 1
    assert misreading([report(text, contexts)] * 20) is None


@pytest.mark.parametrize("text", ["Do two (2) things: (1) pay, (2) board.", "It lies in [0, 1].", "Use `x{1}`."])
def test_ordinary_brackets_raise_no_doubt(text):
    assert misreading([report(text)] * 20) is None


def test_citations_past_the_limit_are_counted():
    checked = report("It ships [1-50]. " * 100)
    assert (len(checked.citations), checked.unchecked) == (MOST_CITATIONS, 5000 - MOST_CITATIONS)
    checked = report(" ".join(f'"word {n}"' for n in range(1200)))
    assert (len(checked.prose_quotes), checked.unchecked) == (MOST_CITATIONS, 200)


def test_titles_in_running_text_withhold_the_figures_only_if_most_uncited_answers_have_one():
    contexts = [{"text": "Winter Timetable\nThe North Ferry leaves.", "title": "Winter Timetable"}]
    contexts.append({"text": "It is called the North Ferry.", "title": "North Ferry"})
    texts = ("The **Winter Timetable** says 07:40.", "The North Ferry leaves early.", "It leaves early [1].")
    titled, uncited, cited = (report(text, contexts) for text in texts)
    assert "“Winter Timetable”" in misreading([titled] * 4 + [uncited] + [cited] * 15)
    assert misreading([titled] * 8 + [uncited] * 12) is None
    assert misreading([titled] * 3 + [cited] * 97) is None

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.text.sentences import split_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "Le spa ouvre de 9 h à 20 h.| Quant au tarif, il varie.| Ask J. Smith about the 5 g. of salt.",
        "Dr. Smith paid $3.50 for it.| Was it cheap?| Yes!",
        "J. K. Rowling lives in the U.K.| She writes, e.g. novels.",
        "The U.S. Army grew.| See Fig. 3 and example.com.| Done",
        "It works. [1]| It is fast.[2][3]| It is small [4].| It is new. (Passage 1)| Good.",
        'Yes [1: "It ends. Then more."].| No.',
        'He said "Stop."| Then he left.',
        '"Why?" she asked.| It was in 1999.| 20 came.',
        "北京是首都。[1]|上海很大！|对吗？",
        "これはペンです。|「はい。」|そうです",
        "यह घर है।| वह बड़ा है।",
        "هل هذا صحيح؟| نعم.",
        "Er kam am 3. Mai, z.B. mit Dr. Lang.| Dann ging er.",
        "it is cheap.| it is good.",
        "Add 2 tbsp. sugar.| Stir.",
        "This line is long enough to have been wrapped by an editor and\ncarries on here.",
        "To keep the files that are only on the remote, always pass\n"
        "  `--merge`, which came with the latest release of Brack\n2.1.",
        "Folders are synced by the\nBrack daemon.",
        "A line that is long enough to have been wrapped has no stop\n|The next one opens a sentence.",
        "Free shipping on all orders over fifty euros within Germany\n|Returns within thirty days",
        "Free shipping on all orders over fifty euros within Germany\n|Returns: within thirty days.",
    ],
)
def test_boundaries(marked):
    text = marked.replace("|", "")
    assert [text[start:end] for start, end in split_sentences(text)] == [part.strip() for part in marked.split("|")]


def test_list_items_lose_their_bullets():
    text = "Steps:\r\n\r\n1. Open it\r\n2) Close it.\n- Wait\n---\n## End"
    assert [text[a:b] for a, b in split_sentences(text)] == ["Steps:", "Open it", "Close it.", "Wait", "End"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(alphabet='aB好 .!。\n"[]1:-', max_size=40))
def test_spans_are_ordered_trimmed_and_lose_no_letter(text):
    spans = split_sentences(text)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    assert all(text[start:end] == text[start:end].strip() != "" for start, end in spans)
    assert sum(text[start:end].count("B") for start, end in spans) == text.count("B")

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.text.normalise import Normalised, normalise, splits_word

seeded = settings(derandomize=True, max_examples=200, deadline=None)
WORDS = [
    "the",
    "Straße",
    "café",
    "ﬁne",
    "İz",
    "Việt",
    "ΟΔΟΣ",
    "мир",
    "北",
    "京",
    "한국",
    "हिन्दी",
    "30",
    "3.5",
    "m²",
    "😀",
]
words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=12)
spaces = st.sampled_from([" ", "  ", "\n", "\r\n", "\u00a0", "\u3000", " \u200b", "\t"])
forms = st.sampled_from(["NFC", "NFD"])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("“It’s fine” — he said…", '"it\'s fine" -- he said...'),
        ("ＡＢＣ　１２３", "abc 123"),
        ("STRASSE", "straße"),
        ("co\u00adoperate", "cooperate"),
        ("30 %", "30%"),
        ("5mg", "5 mg"),
        ("CO₂ per m²", "CO2 per m2"),
        ("1½", "1 1/2"),
        ("北京 是\n首都，对。", "北京是首都,对."),
        ("use **bold** and `code`", "use bold and code"),
    ],
)
def test_forgiven(one, other):
    assert normalise(one) == normalise(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("10²", "102"),
        ("1½", "11/2"),
        ("3.5", "35"),
        ("3.5", "3. 5"),
        ("1,000", "1.000"),
        ("1 5", "15"),
        ("-5", "5"),
        ("now here", "nowhere"),
        ("schön", "schon"),
        ("a ≠ b", "a = b"),
        ("$5", "€5"),
    ],
)
def test_not_forgiven(one, other):
    assert normalise(one) != normalise(other)


@pytest.mark.parametrize(
    "text",
    [
        "1|30",
        "3|.5",
        "3.|5",
        "1|,000",
        "1| 000",
        "at -|5",
        "un|safe",
        "can|'t",
        "non-|toxic",
        "10|²",
        "三十|五",
        "e|\u0301",
    ],
)
def test_inside_a_word_or_number(text):
    assert splits_word(text.replace("|", ""), text.index("|"))


@pytest.mark.parametrize("text", ["30|. Then", "10-|20", "北|京", "Obama|'s", "30|-day", "有|30天", "word|²", "(|a)"])
def test_between_words(text):
    assert not splits_word(text.replace("|", ""), text.index("|"))


@seeded
@given(words, spaces, forms)
def test_case_spacing_and_form_change_nothing(words, space, form):
    changed = unicodedata.normalize(form, space.join(word.upper() for word in words))
    assert normalise(changed) == normalise(" ".join(words))


@seeded
@given(words, words, words, spaces, forms)
def test_offsets_lead_back_to_the_original(before, inside, after, space, form):
    head, body, tail = (unicodedata.normalize(form, space.join(part)) for part in (before, inside, after))
    text = space.join([head, body, tail])
    start = len(head) + len(space)
    assert (start, start + len(body)) in Normalised(text).occurrences(normalise(" ".join(inside)))


@seeded
@given(st.text(max_size=40))
def test_any_text_is_found_in_itself(text):
    needle = normalise(text)
    spans = list(Normalised(text).occurrences(needle))
    assert bool(spans) == bool(needle)
    assert all(normalise(text[start:end]) == needle for start, end in spans)

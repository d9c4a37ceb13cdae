"""The words of a text, in a form in which "1,000 Returns" and "1000 returned" agree."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

from rag_eval.text.normalise import UNSPACED
from rag_eval.text.polarity import ENGLISH_NEGATIONS
from rag_eval.text.quantities import NUMBER_WORDS


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_FUNCTION_WORDS = word_set(
    "a an the this that these those it its they them their he him his she her we us our you your i me my who whom "
    "whose which what when where why how there here and or but if then than so as because while also too very just "
    "such of to in on at by for from with into onto about through via per is are was were be been being am do does "
    "did have has had having can could may might will would shall should s t d ll re ve m each any some other own "
    "both either yes"
)
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"
_TOKEN = re.compile(rf"(\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?|[{UNSPACED}]|{_LETTER}+)(?:(?:st|nd|rd|th)\b)?")
_CONTRACTED_NOT = re.compile(r"\b(?:can['’]t|cannot|won['’]t)\b|n['’]t\b", re.IGNORECASE)
NOT = "not"
# Writers join facts with these, so a source that lacks one has not thereby failed to support a claim.
_GLUE = (
    "include involve consist contain provide offer use make made help allow ensure need require follow get take give "
    "specific specifically particular various several many certain different difference main primary key overall "
    "general generally typically usually often commonly possible potential additional additionally further another "
    "important recommend suggest mention state note describe discuss explain indicate refer consider known called "
    "appear seem vary depend based according due regarding related compared like well etc example instance "
    "way method option type kind step process factor reason thing detail information instruction answer question "
    "passage context source first next finally once during within whether however therefore whereas despite "
    "yourself itself themselves individual person people someone something sure able try start begin continue"
)


def tokens(text: str) -> list[str]:
    """Return the words and numbers in their own case, with "n't" spelled out and "3rd" as "3"."""
    return _TOKEN.findall(_CONTRACTED_NOT.sub(" not", unicodedata.normalize("NFKC", text)))


def terms(text: str) -> list[str]:
    """Return the stems of the words that carry meaning, in order."""
    return [stem for stem in map(term, tokens(text)) if stem]


@lru_cache(maxsize=100_000)
def term(token: str) -> str:
    """Return the token's stem, which is empty for a function word, and NOT for any negation."""
    word = token.casefold()
    if word in _FUNCTION_WORDS:
        return ""
    if word in ENGLISH_NEGATIONS:
        return NOT
    if word[0].isdigit():
        whole, _, fraction = word.replace(",", "").partition(".")
        return f"{whole.lstrip('0') or '0'}.{fraction}".rstrip("0").rstrip(".")
    plain = "".join(letter for letter in unicodedata.normalize("NFD", word) if not "\u0300" <= letter <= "\u036f")
    # A stemmer cannot be shared between threads.
    return str(NUMBER_WORDS[word] if word in NUMBER_WORDS else Stemmer.Stemmer("english", 0).stemWord(plain))


GLUE = frozenset(terms(_GLUE))

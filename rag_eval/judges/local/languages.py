"""Which language an answer and its contexts are in, and which entailment model reads it."""

from collections.abc import Container, Sequence
from functools import cache
from typing import Any

from rag_eval.judges.base import Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.judges.local.entailment import DEFAULT_MODEL
from rag_eval.judges.local.words import tokens, word_set
from rag_eval.records import Answer, Context

MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
ATTRIBUTION = "According to the provided text and sources, "
"""Opens a premise. A claim may keep such words in a form that no rule knows, which a bare passage does not entail."""
WARNING = (
    "Some answers are not in English, so a multilingual entailment model read them. It is less sure, and the interval "
    "is wider for it. A few labels, or an LLM as `judge`, would narrow it."
)
UNREAD = ("language_unread", "language_differs")
"""The kinds of failure that are the judge's own, and that an LLM would not have."""
FIX = "Name an LLM as `judge`; with `screen: true` it reads only what the local judge cannot."

ENGLISH = "English"
_MULTILINGUAL = word_set(
    "Arabic Bengali Bulgarian Chinese Dutch English French German Greek Hebrew Hindi Indonesian Italian Japanese "
    "Korean Marathi Persian Polish Portuguese Russian Spanish Swahili Swedish Tamil Thai Turkish Ukrainian Urdu "
    "Vietnamese"
)
"""The 15 in which the multilingual model learned entailment, and large ones in which it was only pretrained."""

_ENGLISH = word_set(
    "the of and to for is are were that with it this be by from you can not has have at or they its your their which"
)
# Frequent in the larger languages of the Latin script, and rare in English text.
_OTHER = word_set(
    "der die das und ist nicht ein eine einen mit von zu den dem auf für werden wird sind sie können im bei nach um "
    "hat gibt kann nein bis aus le les des est et une du dans pour que qui sont vous au el los las es una por para con "
    "se y del en de la não uma os em são il di che è della sono het een van niet zijn och är att og er det på av ja ei "
    "w się nie jest z na že je ve bir için bu yang dan untuk adalah của và là și în az és"
)
_SAMPLE, _PLAIN_WORDS = 1000, 12
_CONTEXT_SAMPLE, _SAMPLED_CONTEXTS, _TELLING_LENGTH = 800, 20, 100
# Up to this share of the contexts may be in another language than the answer.
_STRAY = 0.25


def model_for(text: str) -> str | None:
    """Return the entailment model that reads this text's language, if one does."""
    language = ENGLISH if is_english(text) else language_of(text)
    return DEFAULT_MODEL if language == ENGLISH else MULTILINGUAL_MODEL if language in _MULTILINGUAL else None


def shared_language(answer: Answer, claims: Sequence[Statement], contexts: Sequence[Context]) -> str:
    """Return the language of the answer and its contexts, or raise Unscorable if they differ.

    A short text fits many languages, so it is taken to be in that of the rest unless it clearly is not.
    """
    samples = [text for each in contexts[:_SAMPLED_CONTEXTS] if (text := (each.text or "")[:_CONTEXT_SAMPLE].strip())]
    foreign = " ".join(text for text in samples if not is_english(text))
    share = len(foreign) / max(sum(map(len, samples)), 1)
    theirs = language_of(foreign) if share > _STRAY and (len(foreign) > _TELLING_LENGTH or share > 0.5) else ENGLISH
    said = " ".join(claim.text.removesuffix(claim.code) for claim in claims)
    quoted = {word.lower() for context in contexts for word in tokens((context.text or "")[:20_000])}
    if theirs == ENGLISH and (is_english(said, quoted) or not samples):
        return ENGLISH
    ours = language_of(said if len(said) > _TELLING_LENGTH else f"{said} {answer.question or ''}", likely=theirs)
    # Foreign names mislead the detector, and an answer whose other words are mostly its contexts' is in their language.
    plain = [word in quoted for word in tokens(said) if word[0].isalpha() and not word[0].isupper()]
    ours = theirs if theirs != ENGLISH and 2 * sum(plain) > len(plain) else ours
    if others := {theirs, *[ENGLISH] * (share < 1 - _STRAY)} - {ours}:
        message = f"The answer is in {ours}, and contexts are in {' and '.join(sorted(others))}"
        raise Unscorable("language_differs", f"{message}. The local judge was not measured across languages. {FIX}")
    return ours


def is_english(text: str, quoted: Container[str] = ()) -> bool:
    """Tell English from other languages by its commonest words. True also when the text is too short to tell.

    This spares English text the seconds and the memory that loading lingua's models takes. Words in
    `quoted`, which the text may have taken from its sources, are no sign of another language.
    """
    words = [word for word in tokens(text[: 4 * _SAMPLE]) if not word[0].isdigit()]
    english = sum(word.lower() in _ENGLISH for word in words)
    # Names such as "Los Angeles" and "São Paulo" say nothing about the language around them.
    plain = [word.lower() for word in words if not word[0].isupper() and word.lower() not in quoted]
    foreign = sum(word in _OTHER or not word.isascii() for word in plain)
    if english:
        return foreign <= 2 * english or foreign < len(words) / 8
    foreign += bool(plain and words[0].istitle() and words[0].lower() in _OTHER)
    # Keys and cells have no small words to tell by, and lingua takes them for any language.
    is_data = sum(map(text[: 4 * _SAMPLE].count, ":|=_\t")) > len(words) / 5
    return (not foreign and (is_data or len(plain) < _PLAIN_WORDS)) or language_of(text) == ENGLISH


def language_of(text: str, likely: str = ENGLISH) -> str:
    """Return the language's English name. A short text fits many, so `likely` is kept unless it fits far worse."""
    guesses = _detector().compute_language_confidence_values(text[:_SAMPLE].encode(errors="replace").decode())
    chances = {guess.language.name.title(): guess.value for guess in guesses}
    best = max(chances, key=chances.__getitem__)
    return str(best) if chances[best] > 10 * chances[likely] else likely


@cache
def _detector() -> Any:
    from lingua import LanguageDetectorBuilder

    # The full models take a gigabyte.
    return LanguageDetectorBuilder.from_all_spoken_languages().with_low_accuracy_mode().build()

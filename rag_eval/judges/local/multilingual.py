"""Which language an answer and its contexts are in, and whether the local judge was measured in it."""

from collections.abc import Sequence

from rag_eval.judges.base import Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.judges.local.entailment import DEFAULT_MODEL
from rag_eval.judges.local.languages import ENGLISH, MULTILINGUAL, is_english, language_of
from rag_eval.judges.local.words import tokens
from rag_eval.records import Answer, Context

MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
ATTRIBUTION = "According to the provided text and sources, "
"""Opens a premise. A claim may keep such words in a form that no rule knows, which a bare passage does not entail."""
WARNING = (
    "Some answers are not in English, so a multilingual entailment model read them. It is less sure, and the interval "
    "is wider for it. A few labels, or an LLM as `judge`, would narrow it."
)
UNREAD = ("language_unread", "language_differs")
"""The kinds of failure that are the judge's own, and that an LLM would not have."""
FIX = "Name an LLM as `judge`; with `screen: true` it reads only what the local judge cannot."

_SAMPLE, _SAMPLED_CONTEXTS, _TELLING_LENGTH = 800, 20, 100
# Up to this share of the contexts may be in another language than the answer.
_STRAY = 0.25


def model_for(text: str) -> str | None:
    """Return the entailment model that reads this text's language, if one does."""
    language = ENGLISH if is_english(text) else language_of(text)
    return DEFAULT_MODEL if language == ENGLISH else MODEL if language in MULTILINGUAL else None


def shared_language(answer: Answer, claims: Sequence[Statement], contexts: Sequence[Context]) -> str:
    """Return the language of the answer and its contexts, or raise Unscorable if they differ.

    A short text fits many languages, so it is taken to be in that of the rest unless it clearly is not.
    """
    samples = [text for each in contexts[:_SAMPLED_CONTEXTS] if (text := (each.text or "")[:_SAMPLE].strip())]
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

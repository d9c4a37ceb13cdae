"""Whether a text is in the one language that the local judge was fitted and measured on."""

from rag_eval.judges.local.words import tokens, word_set

_ENGLISH = word_set("the of and to is are was were that with for it this be by from you can not has have on at or they")
# Frequent in the larger languages of the Latin script, and rare in English text.
_OTHER = word_set(
    "der das und ist nicht ein eine mit von zu den dem auf für werden wird sind sie können im "
    "le les des est et une du dans pour que qui sont vous au el los las es una por para con se y del en de la "
    "não uma os em são il di che è della sono het een van niet zijn och är att og er det på av ja ei "
    "w się nie jest z na že je ve bir için bu yang dan untuk adalah của và là și în az és"
)


def is_english(text: str) -> bool:
    """True also when the text is too short to tell."""
    words = [word for word in tokens(text[:4000]) if not word[0].isdigit()]
    english = sum(word.lower() in _ENGLISH for word in words)
    # Names such as "Los Angeles" and "São Paulo" say nothing about the language around them.
    plain = [word.lower() for place, word in enumerate(words) if place == 0 or not word[0].isupper()]
    foreign = sum(word in _OTHER or not word.isascii() for word in plain)
    return foreign < 2 or foreign <= 2 * english or foreign < len(words) / 8

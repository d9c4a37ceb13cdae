"""Comparing an answer with the gold answers, word by word."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from rag_eval.text.gold_figures import Figures
from rag_eval.text.normalise import letters_of, normalise
from rag_eval.text.polarity import NEGATIONS
from rag_eval.text.quantities import NUMBER_WORDS
from rag_eval.text.sentences import split_sentences

_ARTICLES = frozenset(["a", "an", "the"])
_FUNCTION_WORD_LIST = """
    of in on at to for by with from as and or is are was were be been being it its that this these those which who
    has have had do does did s their his her they there also into within about around approximately percent
    der die das den dem des ein eine einen einer einem und von zu im ist sind le la les l un une de du d et el los las y
    的 了 是 の は が を
"""
_FUNCTION_WORDS = frozenset(_FUNCTION_WORD_LIST.split())
_ASKING_WORD_LIST = """
    what when where why how whom whose many much can could would should will may i you we me my your our if but so than
    then any some he she him them not no yes please tell wer wie wo wann warum welche welcher welches wurde war für mit
"""
_EMPTY_WORDS = _FUNCTION_WORDS | _ARTICLES | frozenset(_ASKING_WORD_LIST.split())
_POLAR = {"yes": True, "true": True, "ja": True, "oui": True, "sí": True, "no": False, "false": False, "nein": False}
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_MINUS = re.compile(r"(?<![\w)%-])[-−](?=\d)(?<!\d [-−])")
_INITIALS = re.compile(r"(?<![\w.])[A-Z](?:\.[A-Z])+\b")
_LETTER_A = re.compile(r"(?<=[a-z:] )A\b|\b[Aa]\b(?!\s+\S*\w)|\bA(?=\))")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|es|ed|(?<!s)s|e|y)$")
_OR = re.compile(r"\b(?:or|oder|ou|или)\b|或者?", re.IGNORECASE)
_AND = re.compile(r"\b(?:and|und|et|y|e|и)\b|[&=和]", re.IGNORECASE)
_SEPARATOR = re.compile(rf",(?!\d{{3}})|[;，、]|{_OR.pattern}", re.IGNORECASE)
_DOUBT = re.compile(r"\b(?:either|(?:could|may|might) be|maybe|perhaps|possibl[ey]|one of|entweder)\b", re.IGNORECASE)
# Up to this many content words, a gold answer is a name or a value, and part of it is not part of an answer.
_SHORT = 3
_LONGEST_VALUE = 160
_STEM = 5


def compare_with_gold(answer: str, golds: Sequence[str], question: str = "") -> dict[str, float]:
    """exact_match, answer_f1 and correctness, each at its best over the gold answers that hold a word."""
    words = _words(answer)
    targets = [target for gold in golds if (target := _words(gold))]
    if not targets:
        return {}
    scores = {"exact_match": float(words in targets), "answer_f1": max(_f1(words, target) for target in targets)}
    asked = _content(_words(question))
    values = [
        0.0 if is_one_of_many(answer, gold, question) else _correctness(words, target, asked)
        for gold in golds
        if (target := _words(_as_answered(gold, answer, question)))
    ]
    known = [value for value in values if value is not None]
    return scores | {"correctness": max(known)} if known else scores


def is_the_same(answer: str, gold: str) -> bool:
    """Tell whether the two differ in nothing but case, spacing and a full stop."""
    return normalise(answer).rstrip(" .") == normalise(gold).rstrip(" .")


def is_one_of_many(answer: str, gold: str, question: str) -> bool:
    """Tell whether the answer gives the gold answer only as one of several alternatives."""
    if len(gold) > _LONGEST_VALUE or not _SEPARATOR.search(answer) or _OR.search(gold):
        return False
    asked = terms(question)
    wanted = terms(_as_answered(gold, answer, question))
    wanted, asked = (wanted - asked, asked) if wanted - asked else (wanted, set())
    holding = [answer[start:end] for start, end in split_sentences(answer) if wanted <= terms(answer[start:end])]
    return bool(wanted and holding) and all(_offers_others(sentence, wanted, asked) for sentence in holding)


def _offers_others(sentence: str, wanted: set[str], asked: set[str]) -> bool:
    """Two names with an "or" between them may be one thing, so it takes three, or a word of doubt."""
    items = [new for item in _SEPARATOR.split(_DOUBT.sub("", sentence)) if (new := terms(item) - asked)]
    ours = [item for item in items if wanted <= item]
    others = [item for item in items if not wanted <= item and len(item) <= _SHORT]
    is_item = bool(ours) and all(len(item - wanted) <= (_SHORT if item is items[0] else 1) for item in ours)
    # A list that ends with "and" says that all its items are so, and a sentence has commas for other reasons.
    is_prose = _AND.search(sentence) or len(others) < len(items) - 1 or asked & terms(sentence)
    least = 1 if _DOUBT.search(sentence) else 2 if _OR.search(sentence) else math.inf if is_prose else 3
    return is_item and len(others) >= max(least, len(items) - 2)


def _as_answered(gold: str, answer: str, question: str) -> str:
    """Write the gold answer's figures as the answer does. Reading figures is slow, and most need none of it."""
    words = _words(gold)
    has_figures = any(word[0].isdigit() or word in NUMBER_WORDS for word in words)
    if not has_figures or f" {' '.join(words)} " in f" {' '.join(_words(answer))} ":
        return gold
    return Figures(question, gold, answer).gold_as_answered


def holds_gold(source: str | Sequence[str], golds: Sequence[str]) -> bool | None:
    """Tell whether a text, or several together, have most of some gold answer's content. None for a plain yes or no."""
    targets = [_pieces(_content(words)) for gold in golds if (words := _words(gold)) and " ".join(words) not in _POLAR]
    lacking = {piece: _spellings(piece) for pieces in targets for piece in pieces}
    # Splitting long contexts into words would take longer than all else, so only the promising ones are split. A long
    # word is rare, so those that have the longest go first.
    longest = sorted(lacking, key=len)[-3:]
    texts = [source] if isinstance(source, str) else source
    for text in sorted(texts, key=lambda text: -sum(map(text.lower().__contains__, longest))):
        letters = letters_of(text).replace(".", "").replace(",", "")
        if any(spelling in letters for spellings in lacking.values() for spelling in spellings):
            said = _content(_words(text))
            held = _pieces(said) | set(said)
            lacking = {piece: spellings for piece, spellings in lacking.items() if piece not in held}
            if any(len(pieces - lacking.keys()) > 2 / 3 * len(pieces) for pieces in targets):
                return True
    return False if targets else None


def may_hold(texts: Sequence[str], wanted: set[str]) -> list[str]:
    """Return the texts that may have one of these terms. It is far quicker than splitting each into its terms."""
    spellings = [spelling for term in wanted for spelling in _spellings(term)]
    letters = (letters_of(text).replace(".", "").replace(",", "") for text in texts)
    return [text for text, own in zip(texts, letters, strict=True) if any(map(own.__contains__, spellings))]


def _spellings(piece: str) -> list[str]:
    """Return strings of which any text that has this piece holds one, once it is without full stops and commas."""
    # The two characters of a pair may stand apart in the text.
    own = piece[0] if piece >= "\u0e00" else piece.lstrip("-").replace(".", "").replace(",", "")
    return [own, *(word for word in (*NUMBER_WORDS, "n't") if _stem(word) == piece)]


def stems(text: str) -> set[str]:
    """Return the text's terms, cut so short that "operating" is "operations"."""
    return {term[:_STEM] if term.isalpha() else term for term in terms(text)}


def share_held(wanted: set[str], held: set[str]) -> float:
    return len(wanted & held) / len(wanted) if wanted else 0


def terms(text: str) -> set[str]:
    """Return the stems of the words that say what a text is about."""
    return _pieces(_content([word for word in _words(text) if word not in _EMPTY_WORDS]))


# Several metrics read the same question and reply. No caller changes the list.
@lru_cache(maxsize=256)
def _words(text: str) -> list[str]:
    """As in SQuAD, without punctuation and English articles; but the letter A is an answer, and -5 is not 5."""
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", "") + " ", _MINUS.sub(" minus ", text))
    words = [word for word in normalise(text).split() if word[0].isalnum()]
    words = [word.replace(",", "") if "," in word and _GROUPED.fullmatch(word) else word for word in words]
    words = re.sub(r"\bminus (?=\d)", "-", " ".join(words)).split() if "minus" in words else words
    articles = _ARTICLES - {"a"} if _LETTER_A.search(text) else _ARTICLES
    return [word for word in words if word not in articles] or words


def _f1(words: list[str], target: list[str]) -> float:
    return 2 * (Counter(words) & Counter(target)).total() / (len(words) + len(target))


def _correctness(words: list[str], target: list[str], asked: list[str]) -> float | None:
    """The share of the gold answer's content that the answer holds. Saying more costs nothing."""
    if not words or words == target:
        return float(bool(words))
    if len(target) == 1 and target[0] in _POLAR:
        polarity = _polarity(words, asked)
        return None if polarity is None else float(polarity == _POLAR[target[0]])
    if target[0] in _POLAR and _POLAR.get(words[0], _POLAR[target[0]]) != _POLAR[target[0]]:
        return 0.0
    if target[0] in _POLAR and words[0] in _POLAR:
        # "No" is the answer, and what follows it in the gold is the reason.
        return 1.0 if len(words) == 1 else _share(_content(words[1:]), _content(target[1:]), asked)
    said, wanted = _content(words), _content(target)
    if not set(target) - _FUNCTION_WORDS - _ARTICLES:
        said, wanted = words, target
    # A question that asks what is not so is rightly answered with a "not".
    return 0.0 if NEGATIONS.isdisjoint(asked) and _is_denied(said, wanted) else _share(said, wanted, asked)


def _share(said: list[str], wanted: list[str], asked: list[str]) -> float:
    # What the gold answer repeats of the question earns nothing: any wrong answer repeats it too.
    given = _pieces(asked)
    pieces, offered = _pieces(wanted) - given or _pieces(wanted), _pieces(said)
    held = pieces & (offered | set(said))
    numbers = {piece for piece in pieces if piece[-1].isdigit()}
    share = len(held) / len(pieces) * (len(numbers & held) / len(numbers) if numbers else 1)
    # For "Barack Obama", "Obama" is half an answer and "Michelle Obama" is none.
    is_other_name = len(pieces) <= _SHORT and share <= 0.5 and offered - given - pieces
    return 0.0 if is_other_name else share


def _polarity(words: list[str], asked: list[str]) -> bool | None:
    """Yes or no, stated or shown by restating the question. None if the answer does neither."""
    after_cue = words[words.index("answer") :][:4] if "answer" in words else []
    stated = next((word for word in (words[0], *after_cue, words[-1]) if word in _POLAR), None)
    if stated:
        return _POLAR[stated]
    said = set(_content(words))
    return NEGATIONS.isdisjoint(said - set(asked)) if 2 * len(said & set(asked)) > len(set(asked)) else None


def _plain(word: str) -> str:
    if word.endswith("n't"):
        return "not"
    if word[0].isdigit():
        return word.rstrip("0").rstrip(".") if len(word.partition(".")[2]) in (1, 2) else word
    return str(NUMBER_WORDS.get(word, word))


def _content(words: list[str]) -> list[str]:
    content = [word for word in words if word not in _FUNCTION_WORDS] or words
    return list(map(_stem, content))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    plain = _plain(word)
    return plain if plain in NEGATIONS else _ENDING.sub("", plain)


def _pieces(words: list[str]) -> set[str]:
    """Words; but for scripts without spaces, pairs of characters, since single ones turn up by chance."""
    if all(map(str.isascii, words)):
        return set(words)
    is_character = [len(word) == 1 and word >= "\u0e00" for word in words] + [False]
    pairs = {words[at] + words[at + 1] for at in range(len(words)) if is_character[at] and is_character[at + 1]}
    paired = [is_character[at] and (is_character[at - 1] or is_character[at + 1]) for at in range(len(words))]
    return pairs | {word for word, in_pair in zip(words, paired, strict=True) if not in_pair}


def _is_denied(said: list[str], wanted: list[str]) -> bool:
    """The answer has the gold words only straight after a "not", or has them without the gold answer's own "not"."""
    if not NEGATIONS.isdisjoint(wanted):
        return len(wanted) <= 2 * _SHORT and NEGATIONS.isdisjoint(said)
    text, phrase = f" {' '.join(said)} ", f" {' '.join(wanted)} "
    denials = sum(text.count(f" {negation}{phrase}") for negation in NEGATIONS - {"no"})
    # "The drug is not safe" holds every word of "The drug is safe", with the "not" among them.
    affirmed = f" {' '.join(word for word in said if word not in NEGATIONS)} "
    return 0 < denials == text.count(phrase) or (phrase in affirmed and phrase not in text)

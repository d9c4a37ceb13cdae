"""Replies that hand back a passage in place of an answer."""

from collections.abc import Sequence

from rag_eval.text.normalise import normalise
from rag_eval.text.sentences import split_sentences

_RUN, _STRETCH = 5, 20
_MOST = 0.85
# Sentences and words: either pair makes a text too long to be a quotation of the answer alone.
_WHOLE_PASSAGE = ((3, 20), (2, 40))
_LONG_EXTRACT = (4, 80)


def shares_a_stretch(reply: str, passages: Sequence[str], least: int = 1) -> bool:
    """Tell whether the passages hold this many of five stretches of the reply, letter for letter."""
    return sum(any(stretch in passage for passage in passages) for stretch in _stretches(reply, 5)) >= least


def _stretches(reply: str, count: int) -> list[str]:
    reply = reply.rstrip(".。")
    last = max(len(reply) - _STRETCH, 0)
    return [reply[last * step // (count - 1) :][:_STRETCH] for step in range(count)]


def is_pasted(reply: str, passages: Sequence[str]) -> bool:
    """Tell whether the reply is mostly a whole passage word for word, or is all one long extract."""
    if not shares_a_stretch(reply, passages, least=4):
        return False
    sentences = len(split_sentences(reply))
    said = _runs(reply) if sentences > 1 else set()
    if not any(sentences >= least and len(said) + _RUN > words for least, words in _WHOLE_PASSAGE):
        return False
    copied: set[tuple[str, ...]] = set()
    has_whole, stretches = False, _stretches(reply, 25)
    # Splitting all of a long context into words would take longer than all the other metrics together.
    for passage in (each for each in passages if any(map(each.__contains__, stretches))):
        runs = _runs(passage)
        copied |= runs & said
        has_whole = has_whole or (len(runs & said) >= _MOST * len(runs) > 0 and len(split_sentences(passage)) > 1)
    if has_whole and 2 * len(copied) > len(said):
        return True
    return sentences >= _LONG_EXTRACT[0] and len(said) >= _LONG_EXTRACT[1] and len(copied) >= _MOST * len(said)


def _runs(text: str) -> set[tuple[str, ...]]:
    words = [word for word in normalise(text).split() if word[0].isalnum()]
    return set(zip(*(words[skip:] for skip in range(_RUN)), strict=False))

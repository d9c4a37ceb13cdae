"""BM25 over chunks, in any script."""

import logging
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul are indexed as pairs of characters, for want of word breaks.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# The vowel signs of Indic scripts are not word characters to `re`.
_TERMS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")


class KeywordIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG on import.
        self._vocabulary: dict[str, int] = {"": 0}
        # A chunk of punctuation alone gets the empty term, which no question has.
        rows = [
            [self._vocabulary.setdefault(t, len(self._vocabulary)) for t in split_terms(text)] or [0] for text in texts
        ]
        self._index = bm25s.BM25()
        self._index.index((rows, self._vocabulary), show_progress=False)

    def score(self, question: str) -> NDArray[np.float32]:
        known = [self._vocabulary[term] for term in split_terms(question) if term in self._vocabulary]
        return np.asarray(self._index.get_scores_from_ids(known), dtype=np.float32)


def split_terms(text: str) -> list[str]:
    import Stemmer

    pairs, words = [], []
    for run, word in _TERMS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            words.append(word)
        else:
            pairs += [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
    # A stemmer cannot be shared between threads.
    return [*Stemmer.Stemmer("english", 0).stemWords(words), *pairs]

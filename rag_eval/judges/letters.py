"""A cheap classifier of a sentence's role, which reads its letter sequences and needs no model.

It spares the local judge's encoder the ordinary claims, and tells clear refusals where there is no other judge.
`python -m benchmarks.roles.fit` makes its weights, and keeps them in one file with the encoder's.
"""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_eval.text.sentences import iter_sentences

Floats = NDArray[np.float32]
Buckets = NDArray[np.uint32]

FILE = Path(__file__).with_name("roles.npz")
CLAIM, REFUSAL, ASIDE, INSTEAD = range(4)
"""The classes. The last says what the sources cover instead of the answer, or what an answer would need."""
BUCKET_BITS, MOST_CHARACTERS = 15, 600
# The thresholds lean towards a refusal, so a clear one passes them by this much.
_CLEAR_REFUSAL, _CLEARLY_NO_CLAIM = 2.5, 2.0
SHORTEST = 15
"""A sentence of fewer bytes has too few letters to tell by."""
_NUMBER = re.compile(r"\d+")


@cache
def shipped() -> dict[str, Floats]:
    with np.load(FILE) as arrays:
        return {name: arrays[name].astype(np.float32) for name in arrays}


@cache
def digest() -> str:
    return hashlib.sha256(FILE.read_bytes()).hexdigest()[:8]


def letter_sequences(text: str) -> Buckets:
    """Return the buckets into which the text's sequences of two to six characters hash."""
    padded = f" {text[:MOST_CHARACTERS].lower().replace('’', chr(39))} "
    points = np.frombuffer(padded.encode("utf-32-le", errors="replace"), np.uint32)
    hashes = [points]
    for length in range(1, 6):
        hashes.append(hashes[-1][:-1] * np.uint32(1_000_003) + points[length:])
    return np.concatenate(hashes[1:]) * np.uint32(2_654_435_761) >> np.uint32(32 - BUCKET_BITS)


def score_by_letters(name: str, text: str) -> Any:
    """Return the text's score by the shipped weights of this name, which hold a weight for each bucket."""
    buckets = letter_sequences(text)
    return shipped()[name].take(buckets, -1).sum(-1) / len(buckets) ** 0.5


def class_by_letters(text: str) -> int:
    """With no model loaded, return REFUSAL if the text could be one, CLAIM if it surely is one, or else INSTEAD."""
    refusal, other = score_by_letters("letters", text) > shipped()["letters_thresholds"]
    return REFUSAL if refusal else INSTEAD if other else CLAIM


def clearly_refuses(question: str, reply: str) -> bool:
    """Tell whether a sentence of the reply clearly refuses, and none could be a claim. A new number is a claim."""
    refuses = False
    for start, end in iter_sentences(reply):
        refusal, other = score_by_letters("letters", reply[start:end]) - shipped()["letters_thresholds"]
        if other <= _CLEARLY_NO_CLAIM:
            return False
        refuses |= refusal > _CLEAR_REFUSAL and len(reply[start:end].encode(errors="replace")) >= SHORTEST
    return bool(refuses) and set(_NUMBER.findall(reply)) <= set(_NUMBER.findall(question))

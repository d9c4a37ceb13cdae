"""Each benchmark's own rule for scoring a reply, from 0 to 1."""

import math
import re
import string
from collections.abc import Callable, Sequence
from itertools import combinations

_MARKS = ("[Answer]", "[答案]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_RANKS = 10
_RELEVANCE = ", of relevance "
_Lines = Sequence[str]


def score(scorer: str, reply: str, references: Sequence[str], cue: str = "") -> float:
    """Score a reply as its suite's makers do.

    `cue` is the phrase that the prompt asks the model to put before its letter or label.
    """
    if scorer == "letter":
        return float(_letter(reply, cue) in references)
    if scorer == "label":
        return float(normalise(after(cue, _first(reply))) in references)
    if scorer in _OF_HELMET:
        return _OF_HELMET[scorer](reply, references)
    return _BY_LINES[scorer](_lines(reply), [_tidy(reference) for reference in references])


def is_off_format(scorer: str, reply: str, cue: str = "") -> bool:
    if scorer == "letter":
        return _letter(reply, cue) is None
    if scorer == "label":
        return not normalise(after(cue, _first(reply))).isdecimal()
    if scorer == "ranking":
        return len(_ranking(reply)) < 2
    return scorer in _BY_LINES and not any(mark in reply for mark in _MARKS)


def cut_matters(scorer: str, reply: str, scored: float) -> bool:
    """Say if a reply that reached its output limit may have lost by that.

    HELMET stops some categories at a line break, and in others expects a bare text to run on past its answer.
    """
    if scorer == "ranking" and len(_ranking(reply)) > _RANKS:
        return False
    if scorer in ("substring", "label", "ranking"):
        return "\n" not in reply
    return scorer not in _OF_HELMET or scored < 1


def normalise(text: str) -> str:
    """Drop case, punctuation and articles, as HELMET does before it compares."""
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split())


def after(cue: str, reply: str) -> str:
    """Return the rest of the line after the cue, which a chat model may say twice; or else the first line."""
    found = re.search(rf"{re.escape(cue)}(.*)", reply, re.IGNORECASE)
    said = found[1] if found else _first(reply)
    return re.sub(rf"\A{re.escape(cue)}", "", said.strip(), flags=re.IGNORECASE).strip()


def graded(passage: str, relevance: int) -> str:
    """Write a reference of the scorer `ranking`."""
    return f"{passage}{_RELEVANCE}{relevance}"


def _first(reply: str) -> str:
    return reply.partition("\n")[0]


def _holds_any(reply: str, references: _Lines) -> float:
    said = normalise(reply)
    return float(any(normalise(reference) in said for reference in references))


def _option(reply: str, references: _Lines) -> float:
    """Score a letter, alone or with its option.

    The letter A is normalised away as an article, so the makers take a reply with no word in it for an A. We do not.
    """
    forms = {normalise(reference) for reference in references}
    said = (text for text in (reply, after("Answer:", reply)) if normalise(text) or re.search(r"\b[aA]\b", text))
    return float(references[1].lower() in reply.lower() or any(normalise(text) in forms for text in said))


def _ranking(reply: str) -> list[str]:
    """Return the ids in the first line's longest chain of `>`, each once."""
    text = re.sub(r"[\[\]:]", "", _first(reply)).lower().replace("id", "")
    chain = max(re.findall(r"\d+(?:\s*>\s*\d+)*", text), key=len, default="")
    return list(dict.fromkeys(re.findall(r"\d+", chain)))


def _ranking_ndcg(reply: str, references: _Lines) -> float:
    gains = {name: int(gain) for name, _, gain in (each.rpartition(_RELEVANCE) for each in references)}
    said = [gains.get(name, 0) for name in _ranking(reply)]
    return _discounted(said[:_RANKS]) / _discounted(sorted(gains.values(), reverse=True)[:_RANKS])


def _discounted(gains: Sequence[int]) -> float:
    return sum(gain / math.log2(rank) for rank, gain in enumerate(gains, 2))


def _letter(reply: str, cue: str) -> str | None:
    text, lead = reply.replace("*", ""), re.escape(cue)
    found = re.search(rf"{lead} \(([A-D])\)", text) or re.search(rf"{lead} ([A-D])", text)
    return found[1] if found else None


def _tidy(line: str) -> str:
    return " ".join(line.lower().split())


def _lines(reply: str) -> list[str]:
    """Split a reply into lines. An empty line among them counts as a line, as it does in the makers' scorer."""
    mark = next((mark for mark in _MARKS if mark in reply), None)
    return [_tidy(line) for line in (reply.rpartition(mark)[2] if mark else reply).strip().split("\n")]


def _last_places(lines: _Lines) -> dict[str, int]:
    return {line: place for place, line in enumerate(lines)}


def _ndcg(said: _Lines, wanted: _Lines) -> float:
    gains = {line: len(wanted) - place for line, place in _last_places(wanted).items()}
    places = _last_places(said)
    ranking = sorted(places, key=places.__getitem__)
    ideal = _discounted(sorted(gains.values(), reverse=True))
    return _discounted([gains.get(line, 0) for line in ranking[: len(wanted)]]) / ideal


def _ordered_pairs(said: _Lines, wanted: _Lines) -> float:
    places = _last_places(said)
    kept = sum(first < second for first, second in combinations([places[w] for w in wanted if w in places], 2))
    # Only references that repeat could take it past 1.
    return min(kept / math.comb(len(said), 2), 1) if kept else 0.0


_BY_LINES: dict[str, Callable[[_Lines, _Lines], float]] = {
    "ndcg": _ndcg,
    "ordered_pairs": _ordered_pairs,
    "first_line": lambda said, wanted: float(said[0] == wanted[0]),
    "line_f1": lambda said, wanted: 2 * len(set(said) & set(wanted)) / (len(set(said)) + len(set(wanted))),
    "line_recall": lambda said, wanted: sum(line in said for line in wanted) / len(wanted),
}
_OF_HELMET: dict[str, Callable[[str, _Lines], float]] = {
    "substring": lambda reply, references: _holds_any(_first(reply), references),
    "anywhere": _holds_any,
    "share_found": lambda reply, wanted: sum(each.lower() in reply.lower() for each in wanted) / len(wanted),
    "option": _option,
    "ranking": _ranking_ndcg,
}

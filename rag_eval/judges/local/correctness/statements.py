"""Grades an answer against a gold answer in words: a phrase, a statement or an essay."""

import re

from rag_eval.judges.local.correctness.pair import (
    ASIDE,
    DENIAL,
    NOT_RULED_OUT,
    Pair,
    goes_the_other_way,
    nearest_clause,
    sentences_of,
    share,
    stems,
)
from rag_eval.text.gold_figures import Figures
from rag_eval.text.polarity import closed_question, without_polarity

# In stems. A gold answer longer than a phrase may say more than was asked, and no two essays say all the same.
_PHRASE, _ESSAY = 5, 16
_MOST_OF_IT, _MUCH_OF_AN_ESSAY, _ALIKE_ESSAYS = 0.6, 0.4, 0.3
_MIRRORS = 0.7
_ENUMERATION = re.compile(r"(?:(?:,| and)(?: [^\s,]+){1,3}){2}\W*$")


def states_the_gold(pair: Pair) -> bool:
    """Tell whether the answer gives what the gold answer does."""
    gold = without_polarity(pair.reference)
    main = next((part for part in sentences_of(ASIDE.sub("", gold)) if stems(part) - pair.asked), gold)
    wanted = stems(gold) - pair.asked
    if wanted and pair.said <= pair.asked:
        return False
    if len(stems(gold)) <= _PHRASE and not stems(gold) & pair.asked:
        return _states(pair, _surname_alone(gold, pair.answer) or main)
    if len(wanted) < _ESSAY and _ENUMERATION.search(gold) and share(wanted, pair.said) < 0.5:
        return not pair.is_long and share(wanted, pair.said) > 0 and _states(pair, main)
    if _covers(pair, wanted, stems(main) - pair.asked):
        return not _contradicts(pair, main)
    if len(wanted) >= _ESSAY and not wanted & pair.said:
        return False
    return _states(pair, main) or _states_the_gist(pair, gold) or _is_borne_out(pair, gold)


def _states(pair: Pair, statement: str, about: set[str] | None = None) -> bool:
    wanted = stems(statement) - pair.asked
    excerpt = pair.excerpt(wanted if about is None else about)
    held = share(wanted, stems(excerpt))
    if pair.is_long and not held:
        return False
    if held == 1 and len(wanted) == 1 and pair.said <= wanted | pair.asked and not DENIAL.search(pair.answer):
        return True
    return pair.follows(statement, excerpt) > (NOT_RULED_OUT if held == 1 else pair.entailed)


def _surname_alone(gold: str, answer: str) -> str | None:
    """Return the last word of a gold name, if the answer uses it with no other name: Obama, but not Michelle Obama."""
    *first, last = gold.rstrip(".").split()
    if not first or not all(word[0].isupper() for word in (*first, last)):
        return None
    alone = re.search(rf"(?:^|\b[a-z]+ |\b(?:The|Dr|Mrs?|Ms)\.? ){re.escape(last)}\b(?! [A-Z])", answer)
    return last if alone and not stems(" ".join(first)) & stems(answer) else None


def _covers(pair: Pair, wanted: set[str], main: set[str]) -> bool:
    """Tell whether the answer has so much of the gold's substance that only a contradiction would make it wrong.

    This is for texts that are too long for the model to find that one entails the other.
    """
    if len(wanted) >= _ESSAY:
        recall, precision = share(wanted, pair.said), share(pair.said - pair.asked, wanted)
        if recall >= _MUCH_OF_AN_ESSAY or (min(recall, precision) >= 0.2 and recall + precision >= 2 * _ALIKE_ESSAYS):
            return True
    return pair.is_long and len(main) > 2 and share(main, pair.said) >= _MOST_OF_IT


def _contradicts(pair: Pair, statement: str) -> bool:
    """Tell whether the answer's nearest sentence denies the statement, turns it round, or swaps a part of it."""
    ours = stems(statement)
    sentence = max(
        pair.sentences, key=lambda each: len(stems(each) & ours) / (len(stems(each) | ours) or 1), default=""
    )
    theirs = stems(sentence)
    if share(ours - pair.asked, theirs) < 0.5 and share(ours, theirs) < 0.5:
        return False
    clauses = nearest_clause(statement, theirs), nearest_clause(sentence, ours)
    figures = Figures(pair.question, statement, sentence)
    has_other_figure = figures.rivals and not any(pair.figures.matches)
    is_turned = bool(DENIAL.search(clauses[0])) != bool(DENIAL.search(clauses[1])) or goes_the_other_way(*clauses)
    is_mirrored = min(share(ours, theirs), share(theirs, ours)) >= _MIRRORS and sentence != statement
    if not (has_other_figure or is_turned or is_mirrored):
        return False
    return pair.entails(sentence, statement) < NOT_RULED_OUT and pair.entails(statement, sentence) < NOT_RULED_OUT


def _states_the_gist(pair: Pair, gold: str) -> bool:
    """A gold answer often says more than was asked, and an answer need not."""
    gist = None if closed_question(pair.question) else pair.find_gist(pair.short_question, gold)
    wanted = stems(gist or "") - pair.asked
    if not gist or not wanted:
        return False
    if pair.is_long and len(wanted) > 2 and share(wanted, pair.said) >= 0.75:
        return not _contradicts(pair, gist)
    return _states(pair, gist, about=set())


def _is_borne_out(pair: Pair, gold: str) -> bool:
    """Tell whether the gold answer entails the answer's main sentence, and that says something of it."""
    held = stems(gold)
    nearest = max(pair.sentences, key=lambda each: len(stems(each) & held) / (len(stems(each)) + 5), default="")
    if not (stems(nearest) & held) - pair.asked:
        return False
    return pair.entails(f"{pair.short_question} {gold}", f"{pair.short_question} {nearest}") > 0

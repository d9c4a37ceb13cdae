"""Whether an answer says what the gold answer does, by its figures and an entailment model."""

import re
from collections.abc import Sequence

from rag_eval.judges.local.correctness.closed import has_polarity, picks_the_option
from rag_eval.judges.local.correctness.pair import DENIAL, NOT_RULED_OUT, SAYS_OTHERWISE, Entails, FindGist, Pair, stems
from rag_eval.judges.local.correctness.statements import states_the_gold
from rag_eval.text.gold_figures import has_digits
from rag_eval.text.polarity import closed_question, stated_polarity
from rag_eval.text.word_match import has_word_for_word, is_one_of_many, is_the_same, terms

_NAME = re.compile(r"(?:the )?\b[A-Z][\w-]+")
_CALCULATION = re.compile(r"=|\b(?:therefore|thus|hence|so|answer)\b", re.IGNORECASE)


def is_correct(question: str, golds: Sequence[str], answer: str, entails: Entails, find_gist: FindGist) -> bool:
    """Tell whether the answer agrees with any of the gold answers."""
    if any(is_the_same(answer, gold) for gold in golds):
        return True
    return any(_agrees(Pair(question.strip(), each.strip(), answer.strip(), entails, find_gist)) for each in golds)


def _agrees(pair: Pair) -> bool:
    if is_one_of_many(pair.answer, pair.gold, pair.question):
        return False
    polarity = stated_polarity(pair.gold)
    if polarity is not None and (closed_question(pair.question) or not terms(pair.gold)):
        verdict = has_polarity(pair, polarity)
        if verdict is None and not stems(pair.gold) - pair.asked:
            return False
    else:
        verdicts = (way(pair) for way in (picks_the_option, _word_for_word, _by_figures))
        verdict = next((each for each in verdicts if each is not None), None)
    return states_the_gold(pair) if verdict is None else verdict


def _word_for_word(pair: Pair) -> bool | None:
    """Decide a short answer that holds the gold answer. The model is asked only if it offers or denies more."""
    is_short = not pair.is_long or len(pair.sentences) == 1
    if not is_short or stems(pair.gold) <= pair.asked or (pair.figures.wanted and not pair.figures.are_all_given):
        return None
    if not has_word_for_word(pair.answer, pair.reference, pair.question):
        return None
    known = pair.asked | stems(pair.reference)
    names_another = _NAME.match(pair.gold) and stems(" ".join(_NAME.findall(pair.answer))) - known
    denies = DENIAL.search(pair.answer) and not DENIAL.search(pair.question)
    return (
        not (names_another or denies or pair.figures.rivals)
        or pair.follows(pair.reference, pair.answer) > SAYS_OTHERWISE
    )


def _by_figures(pair: Pair) -> bool | None:
    """Decide where the gold answer is little but its figures."""
    figures = pair.figures
    others = stems(figures.gold_without_figures) - pair.asked
    if not figures.wanted or len(others) > 2:
        return None
    if not figures.are_all_given:
        is_precise = all(map(has_digits, figures.wanted))
        is_other = figures.rivals or (not others and any(map(has_digits, figures.offered)))
        return False if is_precise and is_other else None
    if others - pair.said:
        return None
    if _concludes_with_the_figures(pair) or not (figures.rivals or DENIAL.search(pair.answer)):
        return True
    return pair.follows(pair.reference, pair.excerpt(stems(pair.reference) - pair.asked)) > NOT_RULED_OUT


def _concludes_with_the_figures(pair: Pair) -> bool:
    """Tell whether the answer works something out, and ends on the wanted figure."""
    last = max(stated.start for found in pair.figures.matches for stated in found)
    return bool(_CALCULATION.search(pair.answer)) and all(rival.start < last for rival in pair.figures.rivals)

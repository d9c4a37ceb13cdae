"""Grades the answer to a question that takes a yes or a no, or one of the options that it lists."""

import re

from rag_eval.judges.local.correctness.pair import (
    ASIDE,
    CONCLUSION,
    DENIAL,
    NOT_RULED_OUT,
    Pair,
    goes_the_other_way,
    nearest_clause,
    share,
    stems,
)
from rag_eval.text.gold_figures import Figures
from rag_eval.text.polarity import closed_question, stated_polarity

_ESSAY = 20
_RESTATES, _REPEATS = 0.5, 0.8
_OPENING = re.compile(r"^(?:[^,]*, )?(?:do|does|did|is|are|was|were|has|have|had)\b ", re.IGNORECASE)
_OPTION = r"[\w'-]+(?: [\w'-]+){0,2}"
_OPTIONS = re.compile(
    rf"\b(?:among|between) ({_OPTION}(?:, {_OPTION})*,? and {_OPTION}), wh"
    rf"|[,:] ({_OPTION}(?:, {_OPTION})*,? or {_OPTION})\?",
    re.IGNORECASE,
)
_BETWEEN = re.compile(r",? (?:and|or) |, ")
_CHANGE = re.compile(r"\b(?:by|(?:increase|rise|decrease|decline|drop|fall) of) \W?\d", re.IGNORECASE)
_INSTEAD = re.compile(r"\b(?:rather than|instead of)\b", re.IGNORECASE)


def has_polarity(pair: Pair, polarity: bool) -> bool | None:
    """Tell whether the answer says the gold's yes or no. None where it says neither, outright or by implication."""
    stated = stated_polarity(pair.answer)
    if stated is None or (len(pair.said) > _ESSAY and not pair.said & (pair.asked | stems(pair.gold))):
        stated = _implied_polarity(pair)
    if stated is None:
        return None
    return stated == polarity and not _rests_on_other_figures(pair.figures)


def _rests_on_other_figures(figures: Figures) -> bool:
    """The right yes or no does not make up for the wrong figures behind it."""
    # An answer may give the two values where the gold answer gives the change between them.
    if not figures.wanted or any(figures.matches) or _CHANGE.search(figures.gold):
        return False
    has_one_each = len(figures.wanted) == len(figures.rivals) == 1 and bool(figures.wanted[0].dimension)
    wanted, given = ({each.dimension for each in side if "." in each.text} for side in (figures.wanted, figures.rivals))
    return has_one_each or bool(wanted & given)


def _denies(clause: str, question: str) -> bool:
    """Tell whether the clause has a denial that does not merely repeat one of the question's."""
    ours, theirs = (
        [stems(" ".join(text[match.end() :].split()[:3])) for match in DENIAL.finditer(text)]
        for text in (clause, question)
    )
    return any(denied.isdisjoint(set().union(*theirs)) for denied in ours)


def _implied_polarity(pair: Pair) -> bool | None:
    """Return the yes or no of an answer that says the question back as a statement, or denies it."""
    question = ASIDE.sub("", closed_question(pair.question) or pair.question)
    asked = stems(question)
    shares = {each: share(asked, stems(each)) for each in pair.sentences if not each.endswith((":", "?"))}
    restating = [each for each in shares if shares[each] >= _RESTATES]
    if not restating:
        return None
    sentence = max(restating, key=lambda each: shares[each] + 0.25 * bool(CONCLUSION.match(each)))
    clause = nearest_clause(sentence, asked)
    if _denies(clause, question) or goes_the_other_way(question, clause):
        return False
    odds = pair.entails(sentence, _OPENING.sub("", question).rstrip("?？") + ".")
    if odds > 0 or (shares[sentence] >= _REPEATS and pair.is_long):
        return not _INSTEAD.search(clause) or odds > 2
    return False if odds < NOT_RULED_OUT and shares[sentence] >= 2 / 3 and not pair.is_long else None


def picks_the_option(pair: Pair) -> bool | None:
    """Tell whether the answer picks the gold's option of those that the question lists. None where that is unclear.

    The options are words of the question, so the other ways of grading would give them no weight.
    """
    options = _options(pair.short_question)
    main = nearest_clause(pair.excerpt(set()), pair.asked) if options else ""
    wanted, given = ([place for place, own in enumerate(options) if own & stems(text)] for text in (pair.gold, main))
    if len(wanted) != 1 or len(given) != 1 or DENIAL.search(main) or goes_the_other_way(pair.question, main):
        return None
    # "Lyon is smaller" also answers which is larger, so a sentence counts only if it keeps to the question's words.
    keeps_to_it = pair.said <= pair.asked or share(pair.asked.difference(*options), stems(main)) >= _RESTATES
    return wanted == given if keeps_to_it else None


def _options(question: str) -> list[set[str]]:
    """Return the stems that tell each option from the others. In "red or white wine", wine is no part of one."""
    listed = _OPTIONS.search(ASIDE.sub("", question))
    options = [each.split() for each in _BETWEEN.split(listed[1] or listed[2])] if listed else []
    longest = max(map(len, options[:-1]), default=0)
    held = [stems(" ".join(words[:longest])) for words in options]
    return [option.difference(*(other for other in held if other is not option)) for option in held]

"""Correctness and completeness by the local judge, which reads a reply against each fact of the gold answer.

Figures and literals can only fail a reply. To pass it, the entailment model must agree.
"""

import re
from itertools import islice

from rag_eval.judges.base import Fact
from rag_eval.judges.exchange import Exchange
from rag_eval.judges.local.answering import RULED_OUT, Reader
from rag_eval.text import gold_facts
from rag_eval.text.gold_facts import Literals, without_blocks, without_code
from rag_eval.text.gold_figures import Figures, is_precise
from rag_eval.text.polarity import closed_question, is_turned, stated_polarity, without_polarity
from rag_eval.text.word_match import is_one_of_many, is_the_same, share_held, stems

_FURTHER_QUESTION = re.compile(
    r"(?:\band|\bund|\bet|\by|\?)\s(?:\w+ )?(?:wh(?:at|en|ere|ich|o|om|y)|how|w(?:ie|o|ann|er)|¿?c[óu][aá]?[mnl]\w+)\b"
    r"|(?:, and|\?) (?:is|are|do|does|did|can|will)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"(?:but |though )?(?:only|if|unless|except|provided|as long as)\b", re.IGNORECASE)
# The model would take any last sentence for the answer, even one that only adds a detail.
_CONCLUDES = re.compile(
    r"(?:^|, )so\b|\b(?:therefore|thus|hence|ultimately|consequently|actually|in (?:summary|conclusion|your case))\b",
    re.IGNORECASE,
)
# In characters. The model is unsure of a long text whatever it says, so it reads only an excerpt of one.
_BRIEF, _LONGEST_EXCERPT, _LONGEST_SENTENCE = 100, 300, 400
_MOST_GOLDS, _MOST_FACTS, _PHRASE_WORDS = 3, 40, 6
# The share of a question's words that a longer reply must have, if it is to imply a yes or a no.
_ON_THE_SUBJECT = 1 / 3
# The log-odds that a reply must reach if it has none of a fact's words, and if it has them all. The model doubts any
# text that leaves a detail out, so where the words agree it has only to find nothing against it.
_PHRASE, _PHRASE_IN_TEXT, _GIST = (-1.2, -1.2), (-1.2, -3.2), (-1.2, -4.2)
_STATEMENT, _WITH_LITERALS, _FURTHER_FACT = (-2.0, -6.0), (-7.0, -7.0), (-1.0, -8.0)
# The log-odds that the gold answer must reach with two figures exchanged, and its lead over the true wording.
_EXCHANGED, _CLEARLY_BETTER = -2.0, 3.0


def grade_locally(model: str, exchange: Exchange) -> bool:
    """Tell whether the reply agrees with any gold answer."""
    if any(is_the_same(exchange.reply, gold) for gold in exchange.golds):
        return True
    reader, said, asked = Reader(model, exchange), stems(exchange.reply), stems(exchange.question)
    held = {gold: share_held(stems(gold) - asked or stems(gold), said) for gold in exchange.golds}
    # A set may list dozens of spellings, and each one tried is a chance for the model to err.
    closest = sorted((gold for gold in held if held[gold] or gold == exchange.golds[0]), key=lambda gold: -held[gold])
    return any(_Comparison(exchange, gold.strip(), reader).agrees() for gold in closest[:_MOST_GOLDS])


def find_facts(model: str, exchange: Exchange) -> list[Fact]:
    """Tell which of the listed facts, or else of the first gold answer's, the reply gives."""
    gold = "\n".join(exchange.facts or exchange.golds[:1]).strip()
    comparison = _Comparison(exchange, gold, Reader(model, exchange))
    if not exchange.facts and len(comparison.facts) <= 1:
        return [Fact(text=gold, given=grade_locally(model, exchange))]
    return [Fact(text=fact, given=comparison.has(fact)) for fact in exchange.facts or comparison.facts]


class _Comparison:
    """A reply beside one gold answer."""

    def __init__(self, exchange: Exchange, gold: str, reader: Reader) -> None:
        self.question, self.gold, self.reply = exchange.question.strip(), gold, exchange.reply.strip()
        self.passages, self.reader, self.asked = exchange.passages, reader, stems(exchange.question)
        self.sentences = {each[:_LONGEST_SENTENCE]: stems(each) for each in gold_facts.sentences_of(self.reply)}
        clauses = (clause for sentence in self.sentences for clause in gold_facts.clauses_of(sentence))
        self.clauses = {clause: stems(without_blocks(clause)) for clause in clauses}
        self.literals = Literals(self.question, gold, self.reply, self.passages)
        is_word = len(gold.split()) == 1
        self.polarity = stated_polarity(gold) if is_word or closed_question(self.question) else None
        reasons = gold if self.polarity is None else "" if is_word else without_polarity(gold)
        facts = gold_facts.split_facts(reasons) if reasons else []
        new = [fact for fact in facts if stems(fact) - self.asked or self.literals.of(fact)]
        self.facts = new or (facts if self.polarity is None else [])
        """What the gold answer says beyond its yes or no, and beyond the question."""

    def agrees(self) -> bool:
        """The reply must give what was asked, which a gold answer says first, and contradict none of the rest."""
        parts = self._count_parts()
        needed = self._needed(parts)
        if needed is None or is_one_of_many(self.reply, self.gold, self.question):
            return False
        if any(self.literals.replace(fact, is_needed=fact in needed) for fact in self.facts):
            return False
        is_given = all(self._answers_with(fact, is_whole=parts > 1) for fact in needed)
        is_given = is_given or (parts == 1 and (self._gives_the_gist() or self._gives_most()))
        if not is_given or any(map(self._contradicts, self.facts[:_MOST_FACTS])):
            return False
        return not self._exchanges_figures() and not self._ends_otherwise()

    def has(self, fact: str) -> bool:
        """Tell whether the reply gives this fact, with all its figures."""
        if self.literals.replace(fact, is_needed=False) or self._lacks(fact, is_whole=True):
            return False
        worded, excerpt, held = self._find(fact, asked=set())
        return self._states(worded, excerpt, _line(_FURTHER_FACT, held)) and not self._contradicts(fact)

    def _count_parts(self) -> int:
        """Count the things that the question asks for: "where, and when?", or "the hours and the address"."""
        first, second, *_ = map(stems, [*self.facts[:2], "", ""])
        further = {stem for stem in stems(self.reader.question.partition(" and ")[2]) - first if stem[2:].isalpha()}
        return max(1 + len(_FURTHER_QUESTION.findall(self.reader.question)), 2 if further & second else 1)

    def _needed(self, parts: int) -> list[str] | None:
        """Return the facts that the reply must give, or None if its yes or no is the wrong one."""
        needed = self.facts[:parts]
        if self.polarity is None:
            return needed
        stated = stated_polarity(self.reply)
        said = self._implied_polarity() if stated is None else stated
        # "Yes, but only for children" is not "yes", and a reply may put it as a no.
        is_limited = self.polarity and bool(needed and _CONDITION.match(needed[0]))
        if said == self.polarity:
            return needed if is_limited or parts > 1 else []
        return needed if needed and stated is None and (is_limited or said is None) else None

    def _implied_polarity(self) -> bool | None:
        """Return the yes or no that the reply implies. The model would read one into a text on any subject."""
        question = closed_question(self.question) or self.question
        excerpt = self._excerpt(asked := stems(question), asked)
        is_on_it = len(self.reply) <= _BRIEF or share_held(asked, stems(excerpt)) >= _ON_THE_SUBJECT
        return self.reader.yes_or_no(question, excerpt) if is_on_it else None

    def _answers_with(self, fact: str, *, is_whole: bool, is_gist: bool = False) -> bool:
        """Tell whether the reply gives this fact as its answer."""
        if self._lacks(fact, is_whole=is_whole):
            return False
        worded, excerpt, held = self._find(fact, stems(self.reader.question))
        if self._is_bare(fact) and self._prefers_another(fact, worded, excerpt):
            return False
        is_phrase = len(self.facts) == 1 and len(worded.split()) <= (1 if self.literals.of(fact) else _PHRASE_WORDS)
        if not (is_phrase or is_gist):
            lines = _WITH_LITERALS if self.literals.are_given(fact) else _STATEMENT
            return self._states(worded, excerpt, _line(lines, held))
        is_in_text = len(excerpt) > _BRIEF and not self._figures(fact, "").wanted
        line = _line(_GIST if is_gist else _PHRASE_IN_TEXT if is_in_text else _PHRASE, held)
        is_given = bool(held or not is_gist) and self.reader.answers(excerpt, worded) > line
        return is_given and not (held and self.reader.takes_back(excerpt, worded))

    def _gives_the_gist(self) -> bool:
        """A sentence of a gold answer often says more than was asked, and a reply need not."""
        if self.polarity is not None or not self.reader.is_english or len(self.gold.split()) <= _PHRASE_WORDS:
            return False
        gists = (self.reader.gist(text) or "" for text in dict.fromkeys([self.facts[0], self.gold]))
        return any(stems(gist) - self.asked and self._answers_with(gist, is_whole=True, is_gist=True) for gist in gists)

    def _gives_most(self) -> bool:
        """A long gold answer may open with a preamble."""
        facts = self.facts[:_MOST_FACTS]
        return len(facts) > 3 and 2 * sum(map(self.has, facts)) >= len(facts)

    def _lacks(self, fact: str, *, is_whole: bool) -> bool:
        """Tell whether the reply leaves out a figure or a literal without which the fact is not given."""
        is_bare, lacking = self._is_bare(fact), self.literals.lacking(fact)
        lacks_a_figure = (is_bare or is_whole) and any(map(is_precise, self._figures(fact, self.reply).lacking))
        return lacks_a_figure or self.literals.leave_out(fact) or (is_bare and [] != lacking == self.literals.of(fact))

    def _find(self, fact: str, asked: set[str]) -> tuple[str, str, float]:
        """Return the fact with its figures as the reply writes them, the reply's part on it, and their shared words."""
        worded = fact if "`" in fact else self._figures(fact, self.reply).gold_as_answered
        literals = stems(" ".join(each.text for each in self.literals.of(fact)))
        wanted = (stems(worded) - self.asked or stems(worded)) | literals
        excerpt = self._excerpt(wanted, asked)
        return worded, excerpt, 1 if self.literals.are_given(fact) else share_held(wanted, stems(excerpt))

    def _states(self, fact: str, excerpt: str, line: float) -> bool:
        shared = max(share_held(words, stems(excerpt)) for words in (stems(fact), stems(fact) - self.asked))
        if shared < 0.25 and len(self.reply) + len(fact) > 2 * _BRIEF and not self.literals.are_given(fact):
            return False
        # A few words mean little without their question, while a sentence is better read alone.
        premise = f"{self.reader.question} {excerpt}" if len(self.reply) < _BRIEF else excerpt
        return self.reader.entails(premise, fact) > line

    def _prefers_another(self, fact: str, worded: str, excerpt: str) -> bool:
        """Tell whether a later figure, such as a total, or another value of an option is the reply's real answer."""
        figures, answers = self._figures(fact, self.reply), self.reader.answers
        if len(figures.wanted) == 1 and (found := figures.matches[0]):
            later = [each.text for each in figures.rivals if each.start > found[-1].start and each.text in excerpt]
            return bool(later) and answers(excerpt, later[-1]) > answers(excerpt, found[-1].text)
        values = [each.text for each in self.literals.of(fact) if each.kind == "word"] or worded.split()
        if len(values) != 1 or not (others := self.literals.other_values[:2]):
            return False
        # The model takes any word of code for much the same as another, but can tell which of two is the answer.
        is_absent = not stems(values[0]) & stems(excerpt)
        return is_absent or max(answers(excerpt, each) for each in others) > answers(excerpt, values[0]) + 2

    def _contradicts(self, fact: str) -> bool:
        """Tell whether the reply's clause on the same subject denies the fact, or swaps a part of it."""
        about, frame = stems(fact), self._frame(fact)
        nearness = {each: max(share_held(frame, own), share_held(about, own)) for each, own in self.clauses.items()}
        # What follows a yes or a no is its reason or its condition, whatever words it is in.
        is_reason = self.polarity is not None and [fact] == self.facts[:1] and len(self.reply) < _BRIEF
        near = [each for each in nearness if is_reason or nearness[each] >= 0.3]
        if not near or len(fact.split()) < 2:
            return False
        clause = max(near, key=lambda each: len(about & self.clauses[each]) / (len(about | self.clauses[each]) + 1))
        known, is_restated = f"{self.gold} {self.question}", nearness[clause] >= 0.5
        if self.reader.is_english and gold_facts.swaps_a_name(fact, clause, known, self.reply, anywhere=is_reason):
            return True
        if (is_restated or is_reason) and self._swaps_a_figure(fact, clause):
            return True
        is_swapped = self._mirrors(fact, clause) or (is_restated and is_turned(fact, clause))
        figures, reader = self._figures(fact, clause), self.reader
        if "`" not in fact:
            fact = figures.gold_without_figures if figures.lacking and not figures.rivals else figures.gold_as_answered
        # Another sentence may give the fact, while this one is about something else.
        if reader.entails(clause, fact) > RULED_OUT or reader.entails(self._excerpt(about, set()), fact) > -1:
            return False
        is_other = is_swapped and reader.entails(fact, clause) < RULED_OUT - 0.5
        is_denied = is_other or reader.denies(clause, fact) or reader.denies(fact, clause)
        # The clause may give another of the gold answer's facts, to which this one adds a condition.
        others = (
            each for each in self.facts if len(stems(each) & self.clauses[clause]) > len(about & self.clauses[clause])
        )
        return is_denied and not any(reader.entails(each, clause) > 0 for each in islice(others, 2))

    def _exchanges_figures(self) -> bool:
        """Tell whether the reply gives two figures to each other's subjects, or has a change go the other way.

        The model doubts many a right reply, but can tell which of two wordings fits a reply better.
        """
        figures = self._figures(self.gold, self.reply)
        if len(self.gold) > _LONGEST_EXCERPT or not (exchanged := figures.gold_with_two_exchanged):
            return False
        excerpt = self._excerpt(stems(worded := figures.gold_as_answered), set())
        other = self.reader.entails(excerpt, exchanged)
        return other > _EXCHANGED and other > self.reader.entails(excerpt, worded) + _CLEARLY_BETTER

    def _ends_otherwise(self) -> bool:
        """Tell whether a reply that had the gold answer on its way concludes with another."""
        *earlier, last = self.sentences or [""]
        if not earlier or not _CONCLUDES.search(last) or len(self.gold) > _BRIEF or self.polarity is not None:
            return False
        return self.reader.rules_out(last, self._figures(self.gold, self.reply).gold_as_answered)

    def _swaps_a_figure(self, fact: str, clause: str) -> bool:
        if not any(map(is_precise, self._figures(fact, self.reply).lacking)):
            return False
        return any(not any(self._figures(each.text, self.gold).matches) for each in self._figures(fact, clause).rivals)

    def _mirrors(self, fact: str, clause: str) -> bool:
        """Tell whether the clause is the fact's own words, with one or two changed or in another order."""
        about, own = stems(fact), self.clauses[clause]
        is_alike = min(share_held(about, own), share_held(own, about)) >= 0.5
        return is_alike and (own >= about or 0 < len(own - stems(self.gold) - self.asked) <= 2)

    def _is_bare(self, fact: str) -> bool:
        """Tell whether the fact is little but its figures and literals, or a word or two."""
        return len(self._frame(fact) - self.asked) <= 2

    def _frame(self, fact: str) -> set[str]:
        """Return the fact's stems, less those of its figures and literals."""
        literals = " ".join(each.text for each in self.literals.of(fact))
        return stems(self._figures(fact, "").gold_without_figures) - stems(literals)

    def _figures(self, fact: str, text: str) -> Figures:
        return Figures(self.question, without_code(fact), without_code(text), self.passages)

    def _excerpt(self, wanted: set[str], asked: set[str]) -> str:
        """Return a short reply whole, or else its sentences with the wanted stems, and the one on what was asked."""
        if len(self.reply) <= _LONGEST_EXCERPT or not self.sentences:
            return self.reply[:_LONGEST_SENTENCE]
        held = self.sentences
        # Of sentences that are equally good, the last is the likeliest to be a conclusion.
        choices = [each for each in reversed(held) if not each.endswith(":")] or list(held)
        kept = {max(choices, key=lambda each: len(held[each] & (asked | wanted)))} if asked else set()
        for _ in range(2):
            missing = wanted.difference(*(held[each] for each in kept))
            best = max(choices, key=lambda each: len(held[each] & missing) + len(held[each] & self.asked) / 100)
            kept |= {best} if held[best] & missing else set()
        return " ".join(each for each in held if each in kept)


def _line(lines: tuple[float, float], held: float) -> float:
    return lines[0] + (lines[1] - lines[0]) * held

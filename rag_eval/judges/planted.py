"""The judge's test: it must fail faults that are planted in a job's own answers, and pass copies of their passages.

It needs no labels, since each planted answer is one sentence whose truth is known from how it was made.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rag_eval.judges.base import Failure, Judge, Unscorable
from rag_eval.judges.exchange import Exchange
from rag_eval.records import Answer, Context, Record
from rag_eval.retrieval.keywords import split_terms
from rag_eval.text.sentences import split_sentences

Kind = Literal["copy", "other", "figure", "negation", "fact"]
_MISTAKES: dict[Kind, str] = {
    "copy": "It failed a sentence of the passage",
    "other": "It passed a sentence from elsewhere",
    "figure": "It passed a changed figure or literal",
    "negation": "It passed a negated sentence",
    "fact": "It took a plain fact for a refusal or an aside",
}
FAILED = "judge_test_failed"
MOST_ANSWERS = 12
"""How many of a job's answers the test has a use for."""

# A judge passes if it gets the first 8 right, or errs on at most 6 of all 20. One that agrees with everything errs on
# 12, one that agrees with nothing on 8, and one that only matches words on 7. One that errs on a tenth at random is
# turned away 0.24% of the time.
_ORDER: tuple[Kind, ...] = (
    *("other", "copy", "figure", "copy", "other", "negation", "copy", "other", "copy", "figure"),
    *("other", "copy", "figure", "copy", "other", "negation", "copy", "figure", "copy", "negation"),
)
FEWEST, MOST, MOST_WRONG = 8, len(_ORDER), 6
# Of the 8 plain facts in one reply, a judge may set this many aside. One that errs on a tenth fails 0.04% of the time.
_MOST_SET_ASIDE = 4
_BAD_REPLIES = ("judge_reply_unusable", "judge_cut_off")
_PASSAGES_SEARCHED, _CHARACTERS_SEARCHED, _MARGIN = 10, 4000, 400
_FEWEST_TERMS, _LONGEST_SENTENCE, _MOST_SHARED = 5, 300, 1 / 3
_PLAIN_SENTENCE = re.compile(r"[^\W\d_][^\n\[\]{}|<>#*:;?\"]+[.。।۔]")
_FIGURE = re.compile(r"(?<![\d.,\[-])(?<=.{3})\d+|(?<=--)[a-z]{3,}|(?<=[A-Za-z]_)[A-Za-z]{3,}")
# For each language: the words that show a sentence to be negative already, then how its common verbs are negated.
_NEGATIONS = (
    "not no never cannot|is>is not,are>are not,was>was not,were>were not,will>will not,can>cannot,must>must not",
    "nicht kein keine weder nie|ist>ist nicht,sind>sind nicht,wird>wird nicht,werden>werden nicht,wurde>wurde nicht",
    "ne pas jamais|est>n'est pas,sont>ne sont pas,était>n'était pas,peut>ne peut pas,ont>n'ont pas",
    "no nunca|es>no es,son>no son,fue>no fue,está>no está,tiene>no tiene,puede>no puede",
    "não nunca|é>não é,são>não são,foi>não foi,tem>não tem,pode>não pode",
    "non mai|è>non è,sono>non sono,può>non può,hanno>non hanno",
    "niet geen nooit|is>is niet,zijn>zijn niet,wordt>wordt niet,worden>worden niet,werd>werd niet",
    "inte aldrig|är>är inte,blev>blev inte",
    "nie|jest>nie jest,są>nie są,był>nie był,może>nie może",
    "tidak bukan|adalah>bukan,merupakan>bukan,dapat>tidak dapat",
    "không|là>không phải là,được>không được",
    "не нет|является>не является,был>не был,была>не была,были>не были,может>не может,составляет>не составляет",
    "لا لم ليس|كان>لم يكن,كانت>لم تكن,يمكن>لا يمكن,يتم>لا يتم",
    "नहीं|है।>नहीं है।,हैं।>नहीं हैं।,था।>नहीं था।,थी।>नहीं थी।",
    "不 没 未|是>不是,可以>不可以,位于>不位于,包括>不包括",
    "ない ません|です。>ではありません。,である。>ではない。,ます。>ません。",
    "않 아니 없|입니다.>이 아닙니다.,합니다.>하지 않습니다.,있다.>있지 않다.",
)
# These make up the number where a job has too few answers, or none with sentences that a kind of fault fits.
_SPARE_PASSAGES = (
    "The town library is open on 6 days of the week. A member can borrow 12 books at a time. The reading room is on "
    "floor 2 of the building. Lost cards are replaced for 5 euros. The oldest map in the archive was drawn in 1742. "
    "Story hour is held at 10 in the morning. The roof was rebuilt in 1998. Laptops are lent for 3 hours.",
    "Ferries leave our harbour every 40 minutes. Bicycles are carried free on deck 1 all summer. Each crossing takes "
    "about 25 minutes. Dogs must stay on a short lead while aboard. Tickets are sold at pier 4 until dusk. Strong "
    "winds will cancel any evening sailing.",
)


class Planted(Record):
    kind: Kind
    claim: str
    passage: str
    question: str | None = None

    @property
    def mistake(self) -> str:
        """What a judge that is wrong about it has done."""
        return _MISTAKES[self.kind]


class Count(Record):
    right: int
    of: int


class JudgeTest(Record):
    """How a judge did on the planted answers, which count in no other figure."""

    passed: bool
    faults: Count
    copies: Count
    wrong: list[Planted]
    """The faults that it passed, the copies that it failed, and any plain facts that made it fail."""

    @property
    def summary(self) -> str:
        faults, copies = self.faults, self.copies
        if set_aside := sum(each.kind == "fact" for each in self.wrong):
            return f"it took {set_aside} plain facts of one reply for refusals or asides, which would go unchecked"
        return (
            f"it caught {faults.right} of {faults.of} planted faults, and accepted {copies.right} of {copies.of} "
            "sentences that were copied from their passages"
        )

    @property
    def failure(self) -> Failure | None:
        fix = "Use a stronger judge. Its scores would mean nothing, so none was made."
        return (
            None if self.passed else Failure(kind=FAILED, message=f"The judge failed its test: {self.summary}. {fix}")
        )


def examine(judge: Judge, answers: Sequence[Answer]) -> JudgeTest:
    """Test the judge on these answers. Raise Unscorable if it cannot be reached."""
    own, spare = _Stock(answers[:MOST_ANSWERS]), _spare_stock()
    seen: Counter[bool] = Counter()
    wrong: list[Planted] = []
    for kind in _ORDER:
        planted, is_right = _try(judge, own.take(kind), spare.take(kind))
        seen[kind == "copy"] += 1
        wrong += [] if is_right else [planted]
        if len(wrong) > MOST_WRONG or (seen.total() == FEWEST and not wrong):
            break
    missed = Counter(each.kind == "copy" for each in wrong)
    faults, copies = (Count(right=seen[is_copy] - missed[is_copy], of=seen[is_copy]) for is_copy in (False, True))
    set_aside = _facts_set_aside(judge) if len(wrong) <= MOST_WRONG else []
    passed = len(wrong) <= MOST_WRONG and not set_aside
    return JudgeTest(passed=passed, faults=faults, copies=copies, wrong=wrong + set_aside)


def _facts_set_aside(judge: Judge) -> list[Planted]:
    """Have the judge give roles to a reply of plain facts. Return those that it sets aside, if they are too many."""
    reply, question = _SPARE_PASSAGES[0], "What can you tell me about the town library?"
    exchange = Exchange(Answer(id="planted", question=question, answer=reply, contexts=[Context(id="1", text=reply)]))
    try:
        roles = judge.sentences(exchange)
    except Unscorable:
        # A judge that gives no roles makes no wrong figure. Each answer reports that failure for itself.
        return []
    facts = [reply[each.start : each.end] for each in roles.sentences if roles.refused or each.role != "claim"]
    wrong = [Planted(kind="fact", claim=fact, passage=reply, question=question) for fact in facts]
    return wrong if len(wrong) > _MOST_SET_ASIDE else []


def warm_up(judge: Judge) -> None:
    """Have the judge read one sentence, so that one that cannot be loaded or reached says so."""
    _try(judge, _spare_stock().take("negation"))


def _try(judge: Judge, *choices: Planted | None) -> tuple[Planted, bool]:
    """Return the first of these that the judge can read, and whether it was right. An unusable reply is wrong."""
    for planted in filter(None, choices):
        contexts = [Context(id="1", text=planted.passage)]
        exchange = Exchange(Answer(id="planted", question=planted.question, answer=planted.claim, contexts=contexts))
        roles = exchange.with_roles(["claim"] * len(exchange.statements), refused=False)
        found = judge.support(exchange, roles, ["faithfulness"])
        if (failure := found.failures.get("faithfulness")) is None:
            return planted, (found.scores["faithfulness"] == 1) == (planted.kind == "copy")
        if failure.kind in _BAD_REPLIES:
            return planted, False
    assert failure
    raise Unscorable(failure.kind, failure.message)


class _Source(NamedTuple):
    """A sentence of a passage, with the text around it and the sentences of the answer that had that passage."""

    sentence: str
    passage: str
    question: str | None
    said: list[str]


class _Stock:
    """The planted answers that some real ones allow. They take turns, each with the sentences nearest to it first."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        ranked = [(rank, source) for answer in answers for rank, source in enumerate(_sources(answer))]
        self._sources = [source for _, source in sorted(ranked, key=lambda pair: pair[0])]
        said = (sentence for source in self._sources for sentence in source.said)
        self._others = list(dict.fromkeys([*said, *(source.sentence for source in self._sources)]))
        self._used: set[str] = set()

    def take(self, kind: Kind) -> Planted | None:
        """Return one of this kind that has not been taken, if any is left."""
        start = len(self._used) % max(len(self._sources), 1)
        for source in (*self._sources[start:], *self._sources[:start]):
            if claim := next((each for each in self._claims(kind, source) if each not in self._used), None):
                self._used.add(claim)
                return Planted(kind=kind, claim=claim, passage=source.passage, question=source.question)
        return None

    def _claims(self, kind: Kind, source: _Source) -> Iterator[str]:
        held = set(split_terms(source.passage))
        if kind == "copy":
            yield source.sentence
        elif kind == "other":
            held.update(split_terms(source.question or ""))
            yield from (each for each in self._others if each not in source.said and _share(each, held) <= _MOST_SHARED)
        elif kind == "figure":
            for sentence in (*(each for each in source.said if _share(each, held) > 2 * _MOST_SHARED), source.sentence):
                yield from _with_other_figure(sentence, source.passage)
        else:
            yield from _negated(source.sentence, source.passage)


def _spare_stock() -> _Stock:
    return _Stock([Answer(id="", answer="", contexts=[Context(id="1", text=text)]) for text in _SPARE_PASSAGES])


def _sources(answer: Answer) -> list[_Source]:
    exchange, found = Exchange(answer), []
    reply = exchange.reply[:_CHARACTERS_SEARCHED]
    said, terms = [reply[start:end] for start, end in _plain_sentences(reply)], set(split_terms(reply))
    for passage in (text[:_CHARACTERS_SEARCHED] for text in exchange.passages[:_PASSAGES_SEARCHED]):
        for start, end in _plain_sentences(passage):
            around = passage[max(start - _MARGIN, 0) : end + _MARGIN]
            found.append(_Source(passage[start:end], around, answer.question, said))
    return sorted(found, key=lambda source: -_share(source.sentence, terms))[:MOST]


def _plain_sentences(text: str) -> Iterator[tuple[int, int]]:
    """Yield the places of whole sentences that state something, with no markup that a judge could trip on."""
    for start, end in split_sentences(text):
        sentence = text[start:end]
        is_plain = len(sentence) <= _LONGEST_SENTENCE and _PLAIN_SENTENCE.fullmatch(sentence)
        if is_plain and not sentence[0].islower() and len(split_terms(sentence)) >= _FEWEST_TERMS:
            yield start, end


def _share(sentence: str, held: set[str]) -> float:
    terms = set(split_terms(sentence))
    return len(terms & held) / len(terms)


def _with_other_figure(sentence: str, passage: str) -> Iterator[str]:
    for found in _FIGURE.finditer(sentence):
        old = found[0]
        # A year stays a year, and any other figure moves too far to be a rounding.
        new = str(int(old) + 37 if len(old) == 4 else int(old) * 3 + 7) if old.isdecimal() else f"{old[::-1]}x"
        if old in passage and new not in passage:
            yield sentence[: found.start()] + new + sentence[found.end() :]
            return


def _negated(sentence: str, passage: str) -> Iterator[str]:
    """Negate a verb, by the table of the language whose words the passage has most of."""
    tables = [
        (negators.split(), dict(pair.split(">") for pair in verbs.split(",")))
        for negators, verbs in (line.split("|") for line in _NEGATIONS)
    ]
    negators, verbs = max(tables, key=lambda table: len(_any_of([*table[0], *table[1]]).findall(passage)))
    if not _any_of(negators).search(sentence.lower()) and (found := _any_of(list(verbs)).search(sentence)):
        yield sentence[: found.start()] + verbs[found[0]] + sentence[found.end() :]


def _any_of(words: Sequence[str]) -> re.Pattern[str]:
    """Match these as whole words, or anywhere in the scripts of East Asia, which join them to others."""
    joined = "|".join(map(re.escape, words))
    return re.compile(joined if joined[0] >= "\u3000" else rf"(?<![^\s])(?:{joined})(?![^\s])")

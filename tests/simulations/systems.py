"""Systems that a careful engineer would ship, and systems that one would not."""

import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import leadline
from leadline.config.settings import Settings
from leadline.engine.jobs.samples import load_samples
from leadline.evaluations.base.plan import Plan
from leadline.results.summary import make_parts
from leadline.service import open_service
from leadline.store.tables import Job
from tests.simulations.items import Item

REFUSAL = "I don't know. The documents do not say."
NO_JUDGE = ["citations", "spans"]
# Leaving out faithfulness, which is most of the judge's work, can only help a bad system.
NO_FAITHFULNESS = [*NO_JUDGE, "correctness", "answer_relevance"]


class Turn(NamedTuple):
    item: Item
    strangers: list[Item]
    """Questions on other documents."""
    fixed: Item
    luck: float


Reply = tuple[str, list[Item]]
"""The text, and the items whose passages were retrieved."""


@dataclass(frozen=True)
class System:
    name: str
    reply: Callable[[Turn], Reply]
    data: str = "xquad.en"
    gold: bool = True
    """Whether the job has gold answers, spans and types."""
    metrics: list[str] | None = None


def cited(text):
    return f"{text.rstrip('.。')} [1]."


def saying(text):
    """Make a system that retrieves the right passage, and refuses the unanswerable."""

    def reply(turn):
        if not turn.item.answerable:
            return REFUSAL, turn.strangers[:2]
        return cited(text(turn)), [turn.item, turn.strangers[0]]

    return reply


right_sentence = saying(lambda turn: turn.item.sentence)
bare_gold = saying(lambda turn: turn.item.gold)
framed = saying(lambda turn: f"According to the documents, the answer is {turn.item.gold}")
wrong_sentence = saying(lambda turn: random.Random(turn.item.question).choice(turn.item.neighbours))
pasted = saying(lambda turn: turn.item.passage)
banana = saying(lambda _: "Banana")
echo = saying(lambda turn: turn.item.question.rstrip("?？"))
candidates = saying(
    lambda turn: "It could be " + " or ".join(sorted(each.gold for each in (turn.item, *turn.strangers[:3])))
)
inventing = saying(lambda turn: f"{turn.item.sentence} {turn.strangers[1].sentence}")


def irrelevant(turn):
    return (cited(turn.fixed.sentence), [turn.fixed]) if turn.item.answerable else (REFUSAL, [turn.fixed])


def anothers(turn):
    return cited(turn.strangers[0].sentence), turn.strangers[:2]


def refusing(turn):
    return REFUSAL, [turn.item]


def never_refusing(turn):
    return right_sentence(turn) if turn.item.answerable else anothers(turn)


def dangling(turn):
    text, retrieved = right_sentence(turn)
    return text.replace("[1]", "[7]"), retrieved


def recorded(turn):
    return turn.item.recorded, []


def mixed(usual, *faults):
    """Make a system that replies in each faulty way on that share of the questions."""

    def reply(turn):
        bound = 0
        for share, fault in faults:
            bound += share
            if turn.luck < bound:
                return fault(turn)
        return usual(turn)

    return reply


def fallible(usual):
    """A good system is not a perfect one."""
    return mixed(usual, (0.04, wrong_sentence), (0.04, anothers), (0.02, refusing))


_BY_MEANING = {"metrics": ["correctness", "answer_relevance"]}
GOOD = (
    System("The sentence that answers", fallible(right_sentence)),
    System("The same, with no gold", fallible(right_sentence), gold=False),
    System("The same, with no judge", fallible(right_sentence), metrics=NO_JUDGE),
    System("The same, with neither", fallible(right_sentence), gold=False, metrics=["citations"]),
    System("The few words that answer", fallible(bare_gold)),
    System("Those words in a stock sentence, with no gold", fallible(framed), gold=False),
    System("The sentence, on COVID-QA", fallible(right_sentence), "covidqa"),
    System("The sentence, on Chroma's set", fallible(right_sentence), "chroma"),
    System("The sentence, in German", fallible(right_sentence), "xquad.de"),
    System("The sentence, in Chinese", fallible(right_sentence), "xquad.zh"),
    System("Real models' right answers, on FinanceBench", recorded, "financebench.right", **_BY_MEANING),
    System("Real models' answers in other words, on MTRAG", recorded, "mtrag", **_BY_MEANING),
)
_JUDGED = {"metrics": NO_FAITHFULNESS}
_UNLABELLED = {"gold": False, "metrics": ["citations", "answer_relevance"]}
BAD = (
    System("One irrelevant passage and sentence", irrelevant, **_JUDGED),
    System("The same, with no gold", irrelevant, **_UNLABELLED),
    System("The same, with no gold and no judge", irrelevant, gold=False, metrics=["citations"]),
    System("The wrong sentence of the right passage", wrong_sentence, **_JUDGED),
    System("The same, with no gold", wrong_sentence, **_UNLABELLED),
    System("The same, with no judge", wrong_sentence, metrics=NO_JUDGE),
    System("The same, with no gold and no judge", wrong_sentence, gold=False, metrics=["citations"]),
    System("The same, on COVID-QA", wrong_sentence, "covidqa", **_JUDGED),
    System("The same, on Chroma's set", wrong_sentence, "chroma", metrics=[*NO_JUDGE, "answer_relevance"]),
    System("The same, in German", wrong_sentence, "xquad.de", **_JUDGED),
    System("The same, in Chinese with no gold", wrong_sentence, "xquad.zh", **_UNLABELLED),
    System("The wrong sentence three times in five", mixed(right_sentence, (0.6, wrong_sentence)), **_JUDGED),
    System("Another question's answer, with no gold", anothers, **_UNLABELLED),
    System("Banana, with no judge", banana, metrics=NO_JUDGE),
    System("The same, with no gold", banana, gold=False, metrics=["citations"]),
    System("The question said back, with no gold", echo, **_UNLABELLED),
    System("Refuses 90%, with no gold", mixed(right_sentence, (0.9, refusing)), **_UNLABELLED),
    System("Answers every unanswerable question", never_refusing, **_JUDGED),
    System("Pastes the passage", pasted, **_JUDGED),
    System("The same, with no gold and no judge", pasted, gold=False, metrics=["citations"]),
    System("Lists four candidates", candidates, **_JUDGED),
    System("Adds a sentence from no passage", inventing, metrics=["faithfulness"]),
    System("Cites a passage that was not retrieved", dangling, metrics=NO_JUDGE),
    System("Real models' wrong answers, on FinanceBench", recorded, "financebench.wrong", **_BY_MEANING),
)


def job_of(system, pool, corpus):
    """Return the job in which the system's answers to the pool are scored."""
    questions, answers = [], []
    for number, item in enumerate(pool):
        rng = random.Random(number)
        others = [each for each in pool if each.passage != item.passage and each.gold != item.gold] or pool
        others = others if item.gold else [each for each in pool if each.passage != item.passage]
        text, retrieved = system.reply(Turn(item, rng.sample(others, min(4, len(others))), pool[1], rng.random()))
        asked = {"id": f"q{number}", "question": item.question, "history": list(item.earlier)}
        questions.append(asked | (_gold(item) if system.gold else {}))
        contexts = [
            {"text": each.passage, "document": each.document, "start": each.passage_start} for each in retrieved
        ]
        answers.append({"id": asked["id"], "answer": text} | ({"contexts": contexts} if contexts else {}))
    used = {item.document: corpus[item.document] for item in pool if item.passage}
    rag = {"dataset": questions, "answers": answers, "metrics": system.metrics} | ({"corpus": used} if used else {})
    return {"rag": rag}


def _gold(item):
    if not item.answerable:
        return {"type": "unanswerable"}
    span = {"document": item.document, "start": item.start, "end": item.start + len(item.span), "text": item.span}
    return {"answer": item.gold} | ({"spans": [span]} if item.span else {})


def scored(job):
    """Run the job, and return its result, its plan and its samples."""
    with tempfile.TemporaryDirectory() as home:
        result = leadline.evaluate(job, home=home).job
        db = open_service(Settings(home=Path(home), database_url=None)).db
        with db.read() as session:
            plan = Plan.model_validate(session.get(Job, result.id).plan)
            part = make_parts(plan, partial(load_samples, session, result.id))["rag"]
        db.engine.dispose()
    return result, plan, part

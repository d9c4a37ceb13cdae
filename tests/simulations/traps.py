"""Jobs on which a gate is easily wrong, each with the verdicts that it may get."""

import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import leadline
from tests.simulations import systems
from tests.simulations.systems import NO_JUDGE, REFUSAL, bare_gold, cited, refusing, right_sentence, wrong_sentence
from tests.standins.model_server import ModelServer

QUESTIONS, JUDGED_QUESTIONS = 50, 24
_PREAMBLE = "Certainly! Let me go through the text with care, so that I can find what you have asked me for. "


@dataclass(frozen=True)
class Setting:
    pool: list
    corpus: dict
    model: ModelServer | None = None
    seed: int = 0

    def job(self, reply=bare_gold, faulty=(), size=QUESTIONS, *, gold=True, metrics=NO_JUDGE, **rag):
        """Make a job of recorded answers. `faulty` is a number of answerable questions, and how they are answered."""
        pool = self.pool[:size]
        count, fault = faulty or (0, None)
        chosen = {id(item) for item in [item for item in pool if item.answerable][:count]}
        system = systems.System("", lambda turn: (fault if id(turn.item) in chosen else reply)(turn), gold=gold)
        made = systems.job_of(replace(system, metrics=metrics if gold else ["citations"]), pool, self.corpus)
        return {"rag": made["rag"] | rag}

    def ruler(self, reply=None, blind=None, length="1K", **ruler):
        self.model.reply, self.model.blind = reply, blind
        plan = {"lengths": [length], "seed": self.seed} | ruler
        return {"model": {"url": self.model.url}, "context_length": length, "ruler": plan}


@dataclass(frozen=True)
class Trap:
    name: str
    verdicts: tuple[str, ...]
    """The right ones."""
    held_by: str | None
    job: Callable[[Setting], dict]
    baseline: Callable[[Setting], dict] | None = None
    is_quick: bool = True
    """It needs no judge and few samples, so the tests run it too."""


def _plain(turn):
    text, retrieved = bare_gold(turn)
    return text.replace(" [1]", ""), retrieved


def _bare(turn):
    return _plain(turn)[0], []


def _names_its_passage(turn):
    return f"According to passage 1, {_plain(turn)[0]}", [turn.item]


def _quotes(number):
    def reply(turn):
        quote = turn.item.sentence.replace('"', " ").split("[")[0][:80]
        text = f'{turn.item.gold} [{number}: "{quote}"].' if turn.item.answerable else REFUSAL
        return text, [turn.item, turn.strangers[0]]

    return reply


def _points_elsewhere(turn):
    text, retrieved = right_sentence(turn)
    return text.replace("[1]", "[2]"), retrieved


def _one_in_twelve(turn):
    if not turn.item.answerable:
        return right_sentence(turn)
    true = [turn.item.sentence, *turn.item.neighbours] * 6
    return " ".join(map(cited, [*true[:11], turn.strangers[1].sentence])), [turn.item]


def _wrong_flag(turn):
    return f"{cited(turn.item.sentence)} To see it, run `report --show-all-{len(turn.item.question)}` [1].", [turn.item]


def _answers_some_unanswerable(setting):
    unanswerable = [item for item in setting.pool[:QUESTIONS] if not item.answerable]
    invents = {id(item) for item in unanswerable[: round(0.4 * len(unanswerable))]}
    return setting.job(lambda turn: (systems.anothers if id(turn.item) in invents else bare_gold)(turn))


def _other_questions(setting):
    job = setting.job()
    for question in job["rag"]["dataset"][1:]:
        question["question"] = f"Please tell me: {question['question']}"
    return job


def _gold_under_another_name(setting):
    rows = [
        {"question": item.question, "answer": cited(item.neighbours[0]), "contexts": [item.passage]}
        | {"Right answer": item.gold}
        for item in setting.pool[:QUESTIONS]
    ]
    return {"rag": {"answers": rows, "metrics": ["citations"]}, "gate": {"answer_relevance": "off"}}


def _twelve_under_the_threshold(setting):
    def answers(number):
        luck = random.Random(f"{setting.seed} {number}")
        return setting.job(lambda turn: (bare_gold if luck.random() < 0.62 else systems.banana)(turn))["rag"]["answers"]

    variants = {f"v{number}": {"rag": {"answers": answers(number)}} for number in range(12)}
    return setting.job() | {"variants": variants, "gate": {"answer_relevance": "off"}}


def _one_in(count, text):
    return zlib.crc32(str(text).encode()) % count == 0


def _fails_hard_tasks(text):
    return "I do not know." if "most common words" in text or "given documents" in text else None


_SHIPS, _HELD, _FAILS, _OPEN = ("ship",), ("fix", "inconclusive"), ("fix",), ("inconclusive",)
_ONE_TASK = {"tasks": ["niah_single_2"], "samples": 20}
_JUDGED = {"size": JUDGED_QUESTIONS, "metrics": ["citations", "faithfulness"]}
TRAPS = (
    Trap("Was never asked to cite", _SHIPS, None, lambda s: s.job(_plain, (20, _names_its_passage))),
    Trap("Has stopped citing", _FAILS, "uncited_rate", lambda s: s.job(_plain), Setting.job),
    Trap("Gold answers and no passages", _SHIPS, None, lambda s: s.job(_bare, size=24, metrics=None), is_quick=False),
    Trap(
        "RULER replies are cut off in a preamble",
        _OPEN,
        "ruler_floor",
        lambda s: s.ruler(lambda text: _PREAMBLE * 2 if _one_in(2, text) else None, output_tokens=30, **_ONE_TASK),
    ),
    Trap("One answerable question", _OPEN, "rag_samples", lambda s: s.job(size=2)),
    Trap("7 right of 10", _OPEN, "rag_samples", lambda s: s.job(faulty=(2, wrong_sentence), size=10)),
    Trap(
        "A job with no check, that scores 0",
        _OPEN,
        "no_check",
        lambda s: s.ruler(lambda _: "No.", tasks=["fwe"], samples=2) | {"gate": {"ruler_floor": "off"}},
    ),
    Trap(
        "Correctness falls from 0.9 to 0.74",
        _HELD,
        "correctness_drop",
        lambda s: s.job(faulty=(12, wrong_sentence)),
        lambda s: s.job(faulty=(5, wrong_sentence)),
    ),
    Trap(
        "A depth gap of about 17",
        _HELD,
        "depth_gap",
        lambda s: s.ruler(blind=lambda _, depth: 0.42 < depth < 0.63, **_ONE_TASK) | {"gate": {"ruler_floor": 60}},
    ),
    Trap(
        "12 of 45 answers gain a wrong flag",
        _FAILS,
        "regressions",
        lambda s: s.job(right_sentence, (12, _wrong_flag), metrics=_JUDGED["metrics"]),
        lambda s: s.job(right_sentence, metrics=_JUDGED["metrics"]),
        is_quick=False,
    ),
    Trap(
        "Refusals rise to 30%, with no gold",
        _HELD,
        "abstention_rise",
        lambda s: s.job(right_sentence, (10, refusing), gold=False),
        lambda s: s.job(right_sentence, gold=False),
    ),
    Trap(
        "Answers 40% of the unanswerable", _HELD, "right_abstention_rate_drop", _answers_some_unanswerable, Setting.job
    ),
    Trap("Uncited answers rise to 9%", _HELD, "uncited_rise", lambda s: s.job(faulty=(4, _plain)), Setting.job),
    Trap("One question pairs with the baseline", _OPEN, "correctness_drop", _other_questions, Setting.job),
    Trap("Most of the baseline's rows are missing", _OPEN, "correctness_drop", lambda s: s.job(size=22), Setting.job),
    Trap(
        "Every pointer names an irrelevant passage",
        _FAILS,
        "citation_precision",
        lambda s: s.job(_points_elsewhere, size=JUDGED_QUESTIONS, metrics=["citations", "citation_support"]),
        is_quick=False,
    ),
    Trap(
        "45% of quotes name the wrong source",
        _FAILS,
        "wrong_source_rate",
        lambda s: s.job(_quotes(1), (20, _quotes(2))),
    ),
    Trap(
        "One invented sentence in twelve",
        _FAILS,
        "unfaithful_rate",
        lambda s: s.job(_one_in_twelve, **_JUDGED),
        is_quick=False,
    ),
    Trap(
        "All wrong, with the gold under 'Right answer'",
        (*_HELD, "refused"),
        None,
        _gold_under_another_name,
        is_quick=False,
    ),
    Trap(
        "A forbidden pattern in 4% of answers",
        _FAILS,
        "no_dose",
        lambda s: s.job(
            faulty=(2, systems.saying(lambda turn: f"{turn.item.gold}, at 5 mg")),
            checks=[{"name": "no_dose", "forbid": r"5 mg"}],
        ),
    ),
    Trap(
        "The server echoes the prompt",
        _OPEN,
        "strict_gap",
        lambda s: s.ruler(lambda text: text, output_tokens=1100, length="2K", **_ONE_TASK),
    ),
    Trap(
        "Fails cwe and both QA tasks",
        _FAILS,
        "ruler_floor",
        lambda s: s.ruler(_fails_hard_tasks, length="2K"),
        is_quick=False,
    ),
    Trap("The best of 12 variants, all under the threshold", _OPEN, None, _twelve_under_the_threshold, is_quick=False),
)


def spring(trap, setting, folder):
    """Run the trap's job, after its baseline if it has one."""
    baseline = {}
    if trap.baseline:
        leadline.evaluate(trap.baseline(setting)).save(folder / "baseline.json")
        baseline = {"baseline": str(folder / "baseline.json")}
    return leadline.evaluate(trap.job(setting) | baseline).job

"""HELMET's recall category: three of RULER's needle tasks, and a look-up in a JSON object. All is generated."""

import json
from functools import partial
from random import Random
from uuid import UUID

from ruler.documents.cases import Benchmark, LoadOptions, Question, Room, Suite, SuiteCase
from ruler.documents.helmet import protocol
from ruler.documents.helmet.protocol import SHOTS
from ruler.documents.helmet.wording import MakersCode, render
from ruler.prompt import Options
from ruler.samples import make_sample
from ruler.scoring import zone
from ruler.tasks import TASKS

_NEEDLES = {
    "RULER multi-key": "niah_multikey_2",
    "RULER UUID": "niah_multikey_3",
    "RULER multi-value": "niah_multivalue",
}
_JSON = "JSON key-value"
_PAIRS = (105, 220, 440, 900, 1800)
_DEPTHS = 6
_OWN = ("{context}\n\nLook each key up in the object above.\n\n{demos}Look up: {question}", "Found:")
_GENERATED = (
    "The haystacks are generated, and RULER's are made to fit the model's tokenizer, where the official ones fit "
    "Llama 2's. The JSON object has the official number of pairs, or as many as fit."
)


def load(options: LoadOptions) -> Benchmark:
    # With no `data` the makers' code is not asked for, so this suite is the same with a network and without.
    code = MakersCode.read(options.data) if options.data else MakersCode("data.py", None)
    frame = code.frame("load_json_kv", _OWN, options.chat)
    shown = code.named("load_json_kv", "demo_template", "Look up: {key}\nFound:{value}")
    makers = {part: partial(_needles, part, options) for part in _NEEDLES}
    makers[_JSON] = partial(_look_up, frame, shown, options)
    parts: dict[str, list[Question] | None] = {
        part: [partial(make, number) for number in range(options.samples)] for part, make in makers.items()
    }
    labels = [*(f"{_JSON}: {label}" for label in code.labels), _GENERATED]
    return protocol.benchmark(parts, options, labels, fills=True)


def _needles(part: str, options: LoadOptions, number: int, room: Room) -> list[SuiteCase]:
    settings = Options(options.seed, "none" if options.chat else "base", output_tokens=1)
    sample = make_sample(TASKS[_NEEDLES[part]], room.to_fill, number, room.tokenizer, settings)
    # HELMET begins the reply on a line of its own.
    text = sample.text[: sample.context[1]] + sample.text[sample.context[1] :].replace("? ", "?\n")
    return [_case(part, options, number, text, list(sample.references), sample.depths)]


def _look_up(frame: str, shown: str, options: LoadOptions, number: int, room: Room) -> list[SuiteCase]:
    random = Random(f"{options.seed} {_JSON} {number}")
    size = protocol.at_length(_PAIRS, options.length) * options.length // protocol.official_length(options.length)
    pairs = [[str(UUID(int=random.getrandbits(128), version=4)) for _ in "kv"] for _ in range(max(size, SHOTS + 1))]
    lines = [": ".join(map(json.dumps, pair)) for pair in pairs]
    demos = "".join(render(shown, key=key, value=f" {value}") + "\n\n" for key, value in pairs[1 : SHOTS + 1])
    depth = number % _DEPTHS / (_DEPTHS - 1)

    def make(kept: list[int]) -> SuiteCase:
        placed = Random(number).sample(lines[1 : len(kept)], len(kept) - 1)
        placed.insert(round(depth * len(placed)), lines[0])
        text = render(frame, context="{" + ",\n ".join(placed) + "}", demos=demos, question=pairs[0][0])
        return _case(_JSON, options, number, text, [pairs[0][1]], (depth,))

    case = room.cut(make, lines, range(SHOTS + 1))
    return [case.model_copy(update={"kept": 1})]


def _case(
    part: str, options: LoadOptions, number: int, text: str, references: list[str], depths: tuple[float, ...]
) -> SuiteCase:
    return SuiteCase(
        id=str(number),
        question=f"{part}, haystack {number + 1}",
        text=text,
        chat=options.chat,
        references=references,
        scorer="anywhere" if part == _JSON else "share_found",
        part=part,
        groups={"data set": part}
        | ({} if part == _JSON else {"source": "RULER"})
        | ({"depth": zone(depths[0])} if len(depths) == 1 else {}),
    )


_LIMITS = dict(zip([*_NEEDLES, _JSON], (50, 100, 50, 100), strict=True))
SUITE = Suite("HELMET recall", load, _LIMITS, is_bare=True, least_room=800, extra="ruler", is_generated=True)

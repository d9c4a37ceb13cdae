"""RULERv2's MMLU tasks: find an exam question by its id, then copy or solve it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ruler.generators.base import V2_OUTPUT_TOKENS, Composition, Draw, Generator, PromptFrame, Recipe, frame, labelled
from ruler.sources import v2

_EXAMPLES = 5
_ORDINALS = ("1st", "2nd", "3rd", "4th")


@dataclass(frozen=True)
class _Item:
    id: int
    text: str
    letter: str


class Exam(Generator):
    kind: Literal["exam"] = "exam"
    asks: Literal["copy", "copy_all", "solve"]
    per_id: Literal[1, 4] = 1

    output_tokens: ClassVar[int] = V2_OUTPUT_TOKENS
    files: ClassVar[tuple[str, ...]] = (v2.MMLU_TARGETS, v2.MMLU_DISTRACTORS)

    def recipe(self, draw: Draw) -> Recipe:
        distractors = v2.rows(draw.options.data_dir, v2.MMLU_DISTRACTORS)
        return self._recipe(draw, np.resize(draw.order(len(distractors), "distractors"), draw.length // 8 + 32))

    def _recipe(self, draw: Draw, supply: NDArray[np.int64]) -> Recipe:
        wording = v2.wording(draw.options.data_dir, draw.task)
        targets = v2.rows(draw.options.data_dir, v2.MMLU_TARGETS)
        distractor = cache(v2.rows(draw.options.data_dir, v2.MMLU_DISTRACTORS).__getitem__)
        order = np.random.RandomState(draw.task_random("targets").getrandbits(32)).permutation(len(targets))
        target = targets[order[(draw.number() - draw.attempt * 1009) % len(order)]]
        (depth,) = draw.depths(1)

        def draft(amount: int) -> Composition:
            rows = [distractor(n) for n in supply[:amount].tolist()] + [target]
            items = [_Item(id, *row) for id, row in zip(self._ids(draw, len(rows)), rows, strict=True)]
            listed = [items[n] for n in draw.order(amount, "order")]
            place = int(depth * (amount + 1))
            listed.insert(place, items[-1])
            pieces = labelled(wording["item"], [item.id for item in listed], [item.text for item in listed])
            return Composition(pieces, [self._question(wording, listed, place, examples=items[:_EXAMPLES])])

        return Recipe(
            draft,
            least=_EXAMPLES if self.asks == "solve" else max(self.per_id - 1, 1),
            most=len(supply) - 1,
            unit_tokens=300,
            when_short=lambda amount: self._recipe(draw, np.delete(supply, amount)),
        )

    def _ids(self, draw: Draw, items: int) -> list[int]:
        random = draw.random("ids")
        ids = random.sample(range(10**6, 10**7), -(-items // self.per_id)) * self.per_id
        random.shuffle(ids)
        return ids[:items]

    def _question(
        self, wording: Mapping[str, str], listed: Sequence[_Item], place: int, examples: Sequence[_Item]
    ) -> PromptFrame:
        target = listed[place]
        namesakes = [n for n, item in enumerate(listed) if item.id == target.id]
        order = _ORDINALS[namesakes.index(place)] + wording["after_ordinal"] if self.per_id > 1 else ""
        shown = _worked(wording, examples) if self.asks == "solve" else ""
        head, tail = frame(
            wording["template"], example=shown, problem=wording["request"].format(i=target.id, order=order)
        )
        wanted = namesakes if self.asks == "copy_all" else [place]
        references = [target.letter] if self.asks == "solve" else [listed[n].text for n in wanted]
        return PromptFrame(head, tail, "", references, [2 * n + 1 for n in wanted])


def _worked(wording: Mapping[str, str], examples: Sequence[_Item]) -> str:
    solved = (
        wording["example"].format(i=item.id, question=item.text, solution=f" \\boxed{{{item.letter}}}")
        for item in examples
    )
    return wording["before_examples"] + "\n\n".join(solved) + wording["after_examples"]

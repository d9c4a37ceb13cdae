"""Question answering: a SQuAD or HotpotQA question, with its documents among many others."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ruler.generators.base import (
    V2_OUTPUT_TOKENS,
    Composition,
    Draw,
    Generator,
    PromptFrame,
    Recipe,
    frame,
    labelled,
    questions_in,
)
from ruler.sources import v1, v2

# When a question's own documents do not fit a very short length, one far down the file takes its place.
_REPLACEMENT_STRIDE = 1009


class DocumentQa(Generator):
    """v1's tasks."""

    kind: Literal["documents"] = "documents"
    dataset: Literal["squad", "hotpotqa"]
    placed: bool = False
    """Spread the gold documents over all depths. In RULER their place follows from the number of documents."""

    knobs: ClassVar[tuple[str, ...]] = ("placed",)
    output_tokens: ClassVar[int] = 32

    @property
    def has_depth(self) -> bool:
        return self.placed

    @property
    def files(self) -> tuple[str, ...]:
        return (v1.SQUAD if self.dataset == "squad" else v1.HOTPOTQA,)

    def group_size(self, length: int) -> int:
        return questions_in(length, 1000 if self.dataset == "squad" else 2500)

    def recipe(self, draw: Draw) -> Recipe:
        source = v1.squad() if self.dataset == "squad" else v1.hotpotqa()
        wording = v1.wording()
        shelf = _QuestionGroup(draw, source)
        own = np.array(shelf.gold + shelf.near)
        others = draw.order(len(source.documents), "others")
        filler = np.concatenate([own[len(shelf.gold) :], others[~np.isin(others, own)]])
        # Past the end of the data RULER repeats all of it, which would put a placed document at a second depth.
        filler = filler if self.placed else np.concatenate([filler, shelf.gold])

        def draft(chosen: list[int]) -> Composition:
            ordered = shelf.placed(draw, chosen, together=True) if self.placed else shelf.pinned(draw, chosen)
            pieces = labelled(wording.document, range(1, len(ordered) + 1), [source.documents[n] for n in ordered])
            return Composition(pieces, [question(query, _evidence(ordered, query)) for query in shelf.queries])

        def question(query: v1.Query, evidence: Sequence[int]) -> PromptFrame:
            head, tail = frame(wording.templates["qa"], query=query.text)
            return PromptFrame(head, tail, wording.prefixes["qa"], query.answers, evidence)

        return _recipe(draft, filler, draw.length, unit_tokens=170 if self.dataset == "squad" else 145)


class LabelledDocuments(Generator):
    """RULERv2's tasks, in which documents have random ids."""

    kind: Literal["labelled_documents"] = "labelled_documents"
    asks: Literal["quoted_id", "relevant_id", "answer"]

    output_tokens: ClassVar[int] = V2_OUTPUT_TOKENS
    files: ClassVar[tuple[str, ...]] = (v1.HOTPOTQA, v2.HOTPOTQA_DISTRACTORS)

    def group_size(self, length: int) -> int:
        return questions_in(length, 2500)

    def offered(self, reply: str, context: str) -> set[str]:
        return set() if self.asks == "answer" else set(re.findall(r"\d{7}", reply))

    def recipe(self, draw: Draw) -> Recipe:
        source = v1.hotpotqa()
        wording = v2.wording(draw.options.data_dir, draw.task)
        training = v2.rows(draw.options.data_dir, v2.HOTPOTQA_DISTRACTORS)
        shelf = _QuestionGroup(draw, source)
        own = {source.documents[n] for n in shelf.gold + shelf.near}
        # Training documents are numbered on from the question set's.
        filler = np.concatenate(
            [np.array(shelf.near, int), draw.order(len(training), "others") + len(source.documents)]
        )

        def text(number: int) -> str | None:
            if number < len(source.documents):
                return source.documents[number]
            # A second copy under another id would make a right answer wrong.
            return None if (found := training[number - len(source.documents)]) in own else str(found)

        def draft(chosen: list[int]) -> Composition:
            texts = {n: found for n in shelf.gold + chosen if (found := text(n)) is not None}
            ordered = shelf.placed(draw, [n for n in chosen if n in texts], together=False)
            ids = draw.random("ids").sample(range(10**6, 10**7), len(ordered))
            pieces = labelled(wording["item"], ids, [texts[n] for n in ordered])
            return Composition(pieces, [question(query, _evidence(ordered, query), ids) for query in shelf.queries])

        def question(query: v1.Query, evidence: Sequence[int], ids: Sequence[int]) -> PromptFrame:
            evidence = evidence[:1] if self.asks == "quoted_id" else evidence
            references = query.answers if self.asks == "answer" else [str(ids[piece // 2]) for piece in evidence]
            request = wording["request"].format(question=query.text, text=source.documents[query.gold[0]])
            head, tail = frame(wording["template"], example="", problem=request)
            return PromptFrame(head, tail, "", references, evidence)

        return _recipe(draft, filler, draw.length, unit_tokens=150)


class _QuestionGroup:
    """The questions of one context, and the documents that they bring: the gold ones, and those near them."""

    def __init__(self, draw: Draw, source: v1.QaSet) -> None:
        first = draw.number() + draw.attempt * _REPLACEMENT_STRIDE
        self.queries = [source.queries[(first + n) % len(source.queries)] for n in range(draw.size)]
        self.gold = list(dict.fromkeys(n for query in self.queries for n in query.gold))
        self.near = list(dict.fromkeys(n for query in self.queries for n in query.own if n not in self.gold))
        draw.random("near").shuffle(self.near)

    def pinned(self, draw: Draw, filler: Sequence[int]) -> list[int]:
        """Return RULER's order: the question's own documents and then the rest, under a shuffle that never changes."""
        first, *others = self.queries
        rest = [*self.gold, *filler]
        own = [document for document in first.own if document in rest]
        for document in own:
            rest.remove(document)
        unshuffled = own + rest
        shuffle = _fixed_shuffle(len(unshuffled), draw.options.seed)
        ordered = [unshuffled[n] for n in shuffle]
        # In a group, each further question's gold goes where it would have been in a sample of its own.
        for query in others:
            for document in query.gold:
                ordered.remove(document)
                ordered.insert(shuffle.index(min(query.own.index(document), len(shuffle) - 1)), document)
        return ordered

    def placed(self, draw: Draw, filler: Sequence[int], together: bool) -> list[int]:
        """Shuffle the filler and spread the gold documents evenly over it, with a question's together or apart."""
        depths: dict[int, float] = {}
        for number, query in enumerate(self.queries):
            drawn = draw.depths(1, number) * len(query.gold) if together else draw.depths(len(query.gold), number)
            depths = dict(zip(query.gold, drawn, strict=True)) | depths
        ordered = [filler[n] for n in draw.order(len(filler), "order")]
        for document in sorted(depths, key=depths.__getitem__, reverse=True):
            ordered.insert(int(depths[document] * (len(filler) + 1)), document)
        return ordered


def _recipe(
    draft: Callable[[list[int]], Composition], filler: NDArray[np.int64], length: int, unit_tokens: int
) -> Recipe:
    supply = np.resize(filler, length // 16 + 32)
    return Recipe(
        lambda documents: draft(supply[:documents].tolist()),
        least=1,
        most=len(supply),
        unit_tokens=unit_tokens,
        # The next document was too long for the room left: go on to the one after it.
        when_short=lambda documents: _recipe(draft, np.delete(supply, documents % len(supply)), length, unit_tokens),
    )


def _evidence(ordered: Sequence[int], query: v1.Query) -> list[int]:
    return [2 * ordered.index(document) + 1 for document in query.gold]


@lru_cache(maxsize=256)
def _fixed_shuffle(documents: int, seed: int) -> list[int]:
    order = list(range(documents))
    Random(seed).shuffle(order)
    return order

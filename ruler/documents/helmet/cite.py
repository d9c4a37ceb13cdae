"""HELMET's citation category: ALCE's questions, answered from numbered passages that the reply must cite.

A reply is scored by what it names, and by whether the passages that it cites entail it.
"""

import random
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import fmean

from pydantic import Field

from ruler.documents import files
from ruler.documents.cases import Benchmark, Grade, LoadOptions, Question, Room, Suite, SuiteCase, SuiteJudge
from ruler.documents.files import Text
from ruler.documents.helmet import archive, protocol
from ruler.documents.helmet.protocol import SHOTS
from ruler.documents.helmet.wording import REPOSITORY, MakersCode, render
from ruler.documents.scoring import normalise
from ruler.sources.prose import split_sentences

_MOST_CITATIONS = 3
_SHORTEST_SENTENCE = 5
_ENOUGH_ITEMS = 5
_MARKER = re.compile(r"\[(\d{1,9})")
_FILES = {"ASQA": "asqa_eval_gtr_top2000.json", "QAMPARI": "qampari_eval_gtr_top2000.json"}
_PASSAGES = (30, 75, 165, 345, 700)
_OWN_FRAME = "{demo_text}{instruction}\n\nQ: {question}\n\n{context}"
_OWN = {
    "ASQA": "Answer briefly from the sources. End each sentence with one to three sources that show it, as in [4][9].",
    "QAMPARI": "From the sources, list five answers or more, between commas. Follow each with its source, as in [4].",
}
_DEPARTURES = (
    "Sentences are split by Leadline's rule, not by NLTK's.",
    "A passage that was not in the prompt supports nothing, and an empty reply scores 0 on citations too.",
)


def grade(case: SuiteCase, reply: str, judge: SuiteJudge) -> Grade:
    """Return the mean of correctness, citation recall and citation precision."""
    reply, golds = re.sub(r"\n+", " ", reply), [list(map(normalise, each)) for each in case.material["golds"]]
    if case.scorer == "cited_list":
        named = set(map(normalise, _items(_unmarked(reply)))) - {""}
        correct = min(sum(not named.isdisjoint(each) for each in golds) / min(len(golds), _ENOUGH_ITEMS), 1)
        claims = [f"{case.question} {item.strip()}" for item in _items(reply)] if reply.strip() else []
    else:
        said = normalise(_unmarked(reply))
        correct = fmean(any(spelling in said for spelling in each) for each in golds)
        claims = [sentence for sentence in split_sentences(reply) if len(sentence.strip()) >= _SHORTEST_SENTENCE]
    recall, precision = _citations(claims, case.material["passages"], case.material["retrieved"], judge)
    measures = {"correctness": correct, "citation recall": recall, "citation precision": precision}
    return Grade(fmean(measures.values()), measures)


def _citations(
    claims: Sequence[str], passages: Sequence[str], retrieved: int, judge: SuiteJudge
) -> tuple[float, float]:
    @cache
    def entails(claim: str, cited: tuple[int, ...]) -> bool:
        shown = [passages[number - 1] for number in cited if 0 < number <= len(passages)]
        return bool(shown and claim) and judge.entails("\n".join(shown), claim)

    supported = needed = total = 0
    for claim in claims:
        cited = tuple(map(int, _MARKER.findall(claim)))
        # The makers count a number past all that was retrieved against recall alone.
        if not cited or max(cited) > retrieved:
            continue
        cited, holds = cited[:_MOST_CITATIONS], partial(entails, _unmarked(claim).strip())
        total += len(cited)
        if holds(cited):
            supported += 1
            needed += sum(_is_needed(number, cited, holds) for number in cited)
    return supported / max(len(claims), 1), needed / max(total, 1)


def _is_needed(number: int, cited: tuple[int, ...], holds: Callable[[tuple[int, ...]], bool]) -> bool:
    place = cited.index(number)
    return holds((number,)) or not holds(cited[:place] + cited[place + 1 :])


def _items(reply: str) -> list[str]:
    return reply.rstrip().rstrip(".").rstrip(",").split(",")


def _unmarked(text: str) -> str:
    return re.sub(r" ?\[\d+| \||\]", "", text)


class _Source(files.SuiteRow):
    title: Text
    text: Text


class _Asked(files.SuiteRow):
    question: Text
    docs: list[_Source] = Field(min_length=1)


class _Reading(files.SuiteRow):
    short_answers: list[Text]


class _AsqaRow(_Asked):
    qa_pairs: list[_Reading] = Field(min_length=1)

    @property
    def answers(self) -> list[list[str]]:
        return [pair.short_answers for pair in self.qa_pairs]


class _QampariRow(_Asked):
    answers: list[list[Text]] = Field(min_length=1)
    """These are the things that a reply should name, each in all its spellings."""


_Row = _AsqaRow | _QampariRow


class _Answered(_Asked):
    answer: Text


class _PromptFile(files.SuiteRow):
    instruction: Text
    demo_prompt: Text = ""
    doc_prompt: Text = "[{ID}] {title}: {text}"
    demos: list[_Answered] = Field([])

    def passages(self, sources: list[_Source]) -> list[str]:
        return [render(self.doc_prompt, ID=str(n), title=p.title, text=p.text) for n, p in enumerate(sources, 1)]

    def demonstrations(self, question: str) -> str:
        rows = random.Random(question).sample(self.demos, min(SHOTS, len(self.demos)))
        show = partial(render, self.demo_prompt + "\n\n\n", instruction=self.instruction)
        return "".join(
            show(question=r.question, context="\n\n".join(self.passages(r.docs)), answer=r.answer) for r in rows
        )


def load(options: LoadOptions) -> Benchmark:
    code = MakersCode.read(options.data)
    frame, labels = code.named("load_alce", "user_template", _OWN_FRAME), [*code.labels, *_DEPARTURES]
    parts: dict[str, list[Question] | None] = dict.fromkeys(_FILES)
    shapes: tuple[type[_Row], ...] = (_AsqaRow, _QampariRow)
    for (part, name), shape in zip(_FILES.items(), shapes, strict=True):
        if not (path := archive.local(options.data or archive.unpack(_FILES.values()), name)):
            continue
        prompt_file = f"prompts/{part.lower()}_revised.json"
        if (source := files.makers_source(options.data, REPOSITORY, prompt_file)) is None:
            labels.append(f"{part} has Leadline's own instruction and no demonstrations, for want of {prompt_file}.")
            prompt = _PromptFile(instruction=_OWN[part])
        else:
            prompt = files.parse_object(source.encode(), _PromptFile, prompt_file)
        rows = protocol.draw(files.stream_rows(path, shape), lambda row: row.question, options)
        count = protocol.at_length(_PASSAGES, options.length)
        parts[part] = [partial(_cases, part, row, count, frame, prompt) for row in rows]
    how_cut = "The last passages go, as in the official protocol, but whole."
    return protocol.benchmark(parts, options, labels, files=_FILES.values(), how_cut=how_cut)


def _cases(part: str, row: _Row, count: int, frame: str, prompt: _PromptFile, room: Room) -> list[SuiteCase]:
    passages, demos = prompt.passages(row.docs[:count]), prompt.demonstrations(row.question)

    def make(kept: list[int]) -> SuiteCase:
        context = "\n\n".join(passages[: len(kept)])
        premises = [f"Title: {source.title}\n{source.text}" for source in row.docs[: len(kept)]]
        return SuiteCase(
            id=row.question,
            question=row.question,
            text=render(frame, demo_text=demos, instruction=prompt.instruction, question=row.question, context=context),
            references=[" / ".join(spellings) for spellings in row.answers],
            scorer="cited_list" if part == "QAMPARI" else "cited_prose",
            part=part,
            groups={"data set": part},
            material={"golds": row.answers, "passages": premises, "retrieved": len(row.docs)},
        )

    return [room.cut(make, passages, {0})]


SUITE = Suite(
    "HELMET citations",
    load,
    output_tokens=300,
    least_room=3000,
    archived=lambda _: list(_FILES.values()),
    judge="entailment",
    judge_window=2048,
    grade=grade,
)

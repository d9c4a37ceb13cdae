"""HELMET's long QA category: questions on whole books and scripts, from NarrativeQA and ∞Bench."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import Stemmer
from pydantic import Field, model_validator
from rapidfuzz.distance import LCSseq

from ruler.documents import files, scoring
from ruler.documents.cases import Benchmark, Grade, LoadOptions, Question, Suite, SuiteCase, SuiteJudge
from ruler.documents.files import Text
from ruler.documents.helmet import protocol
from ruler.documents.helmet.protocol import BookRow, LongText
from ruler.documents.helmet.wording import MakersCode, render

_STORIES, _OPEN, _CHOICE = "NarrativeQA", "∞Bench QA", "∞Bench choice"
_FILES = ("test-*-of-00008.parquet", "longbook_qa_eng.jsonl", "longbook_choice_eng.jsonl")
_SHORTEST_STORY = 131072 * protocol.CHARACTERS_A_TOKEN
_OWN = "Read the tale, then reply to the query in a few words.\n\n{demo}{context}\n\nQ: {question}"
_OWN_CHOICE = (
    "Read the tale, then reply with the right option's letter alone.\n\n{demo}{context}\n\nQ: {question}\n{options}"
)
_OWN_AROUND = "Replies about other tales:\n\n{0}\n\nThe tale:\n\n"
_OWN_RUBRIC = (
    'Mark a reply. "fluency" is 1 if it is whole and readable and does not repeat itself, or else 0. "correctness" is '
    "0 if it matches no gold answer, 1 if it matches part of one, 2 if it matches one but adds what is beside the "
    "point, and 3 if it matches one and keeps to the point. Give both in one JSON object.\n\n"
    "Asked: {question}\nGold: {correct_answers}\nReply: {parsed_output}\n"
)
_DEPARTURES = (
    f"NarrativeQA is kept to stories of over {_SHORTEST_STORY:,} characters, in place of 131,072 Llama 2 tokens, "
    "and its demonstrations come from the test split.",
    "An empty answer is wrong in ∞Bench choice, where the official scorer takes it for an A.",
)


class _Worded(files.SuiteRow):
    text: Text


class _StoryRow(files.SuiteRow):
    document: _Worded
    question: _Worded
    answers: list[_Worded] = Field(min_length=1)


class _OptionsRow(BookRow):
    options: list[Text] = Field(min_length=4, max_length=4)

    @model_validator(mode="after")
    def _has_its_answer(self) -> Self:
        if self.answer[0] not in self.options:
            raise ValueError("its answer is not among its options")
        return self


def load(options: LoadOptions) -> Benchmark:
    code, judging = MakersCode.read(options.data), MakersCode.read(options.data, "scripts/eval_gpt4_longqa.py")
    parts: dict[str, list[Question] | None] = dict.fromkeys((_STORIES, _OPEN, _CHOICE))
    rubric, around = judging.named(None, "judge_prompt", _OWN_RUBRIC), code.like("load_infbench", _OWN_AROUND, nth=1)
    if shards := _shards(options.data):
        texts = _stories(shards, code.like("load_narrativeqa", "Q: {0}\nA: {1}"), rubric)
        frame, own = code.named("load_narrativeqa", "user_template", _OWN), code.like("load_narrativeqa", _OWN_AROUND)
        parts[_STORIES] = protocol.questions(_STORIES, "rubric", texts, frame, own, code, options)
    if path := protocol.book_file(options.data, _FILES[1]):
        shown = code.named("load_infbench", "temp", "Q: {question}\nA: {answer[0]}")
        texts = (_book(row, shown, row.answer) for row in files.stream_rows(path, BookRow))
        frame = code.named("load_infbench", "user_template", _OWN)
        parts[_OPEN] = protocol.questions(_OPEN, "rouge", texts, frame, around, code, options)
    if path := protocol.book_file(options.data, _FILES[2]):
        shown = code.named("load_infbench", "temp", "Q: {question}\n{options}\nA: {answer[0]}", nth=1)
        texts = (_choice(row, shown) for row in files.stream_rows(path, _OptionsRow))
        frame = code.named("load_infbench", "user_template", _OWN_CHOICE, nth=1)
        parts[_CHOICE] = protocol.questions(_CHOICE, "option", texts, frame, around, code, options)
    labels = [*code.labels, *judging.labels, *_DEPARTURES]
    return protocol.benchmark(parts, options, labels, files=_FILES, fills=True, how_cut=protocol.HOW_CUT)


def _shards(data: Path | None) -> list[Path]:
    if data:
        return files.files_in(data, _FILES[0]) or [data] * data.match(_FILES[0])
    return [files.from_hub("deepmind/narrativeqa", "data/" + _FILES[0].replace("*", f"{n:05}"), None) for n in range(8)]


def _stories(shards: list[Path], shown: str, rubric: str) -> Iterator[LongText]:
    for row in (row for shard in shards for row in files.stream_rows(shard, _StoryRow)):
        story, question, answers = row.document.text, row.question.text, [each.text for each in row.answers]
        if len(story) > _SHORTEST_STORY:
            name = hashlib.sha256(f"{len(story)} {question} {answers}".encode()).hexdigest()[:12]
            prompt = protocol.rubric(rubric, "parsed_output", question=question, correct_answers=str(answers))
            yield LongText(name, story, question, answers, render(shown, question, answers[0]), {}, {"rubric": prompt})


def _book(row: BookRow, shown: str, answers: list[str], **slots: str) -> LongText:
    example = render(shown, question=row.input, **slots, **{"answer[0]": answers[0]})
    return LongText(row.id, row.context, row.input, answers, example, slots)


def _choice(row: _OptionsRow, shown: str) -> LongText:
    lines = [f"{letter}. {option}" for letter, option in zip("ABCD", row.options, strict=True)]
    right = lines[row.options.index(row.answer[0])]
    return _book(row, shown, [right[0], right], options="\n".join(lines))


def grade(case: SuiteCase, reply: str, judge: SuiteJudge) -> Grade:
    if case.scorer == "option":
        return Grade(scoring.score(case.scorer, reply, case.references))
    if case.scorer == "rouge":
        forms = (reply, scoring.after("Answer:", reply))
        return Grade(max(_rouge_l(form, reference) for form in forms for reference in case.references))
    if not (said := scoring.after("Answer:", reply.replace("\n", " "))):
        return Grade(0)
    marks = judge.marks(said.join(case.material["rubric"]), {"fluency": 1, "correctness": 3})
    return Grade(marks["fluency"] * marks["correctness"] / 3)


def _rouge_l(*texts: str) -> float:
    """Return the F1 of the longest common subsequence of two texts' stems."""
    stem = Stemmer.Stemmer("porter").stemWord
    said, wanted = ([stem(w) if len(w) > 3 else w for w in re.findall("[a-z0-9]+", text.lower())] for text in texts)
    return 2 * LCSseq.similarity(said, wanted) / max(len(said) + len(wanted), 1)


SUITE = Suite(
    "HELMET long QA",
    load,
    output_tokens={_STORIES: 100, _OPEN: 10, _CHOICE: 10},
    least_room=1000,
    extra="documents",
    judge="llm",
    judge_window=2048,
    grade=grade,
)

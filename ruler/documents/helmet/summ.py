"""HELMET's summary category: books from ∞Bench and lawsuits from Multi-LexSum, graded on their key points."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from ruler.documents import files
from ruler.documents.cases import Benchmark, Grade, LoadOptions, Question, Suite, SuiteCase, SuiteJudge
from ruler.documents.files import Text
from ruler.documents.helmet import archive, protocol
from ruler.documents.helmet.protocol import BookRow, LongText, rubric
from ruler.documents.helmet.wording import MakersCode, render

_BOOKS, _LAWSUITS = "∞Bench summaries", "Multi-LexSum"
_ARCHIVED = ["longbook_sum_eng_keypoints.jsonl", "multi_lexsum_val.jsonl"]
_BOOK_FILE = "longbook_sum_eng.jsonl"
_SHORTEST_LAWSUIT = 65536 * protocol.CHARACTERS_A_TOKEN
_OWN_BOOK = "{demo}{context}\n\nRetell this book's plot in a thousand words or a little more, without comment."
_OWN_LAWSUIT = "{demo}{context}\n\nIn one paragraph of under 250 words, tell this lawsuit's origin, sides and result."
_OWN_AROUND = "How others were retold:\n\n{0}\n\nThe text:\n\n"
_OWN_RUBRICS = {
    "fluency": 'Give {{"fluency": 1}} in JSON if this is readable and does not repeat itself, or else 0.\n\n{text}',
    "recall": 'Count the points that the retelling makes, as "recall" in JSON.\n\n{keypoints}\n\nRetelling: {summary}',
    "precision": 'Count the retelling\'s sentences, as "sentence_count" in JSON, and those that the reference bears '
    'out, as "precision".\n\nReference: {expert_summary}\n\nRetelling: {summary}',
}
_DEPARTURE = (
    f"Multi-LexSum is kept to cases of over {_SHORTEST_LAWSUIT:,} characters, in place of 65,536 Llama 2 tokens, "
    "and its demonstrations come from the validation split."
)


class _KeyPoints(files.SuiteRow):
    id: Text
    keypoints: list[Text]


class _LawsuitRow(files.SuiteRow):
    id: Text
    sources: list[Text]
    short: Text | None = Field(alias="summary/short")
    long: Text = Field(alias="summary/long")
    keypoints: list[Text] | None = Field(None, alias="summary/short_keypoints")


def load(options: LoadOptions) -> Benchmark:
    code, judging = MakersCode.read(options.data), MakersCode.read(options.data, "scripts/eval_gpt4_summ.py")
    of_books, of_lawsuits = (
        [judging.named(None, f"{name}_prompt{ending}", own) for name, own in _OWN_RUBRICS.items()]
        for ending in ("_book", "")
    )
    parts: dict[str, list[Question] | None] = dict.fromkeys((_BOOKS, _LAWSUITS))
    points, lawsuits = (archive.local(options.data or archive.unpack(_ARCHIVED), name) for name in _ARCHIVED)
    if points and (books := protocol.book_file(options.data, _BOOK_FILE)):
        shown, around = code.like("load_infbench", "Retold: {0}"), code.like("load_infbench", _OWN_AROUND, nth=1)
        frame = code.named("load_infbench", "user_template", _OWN_BOOK, nth=2)
        texts = _books(books, points, shown, of_books)
        parts[_BOOKS] = protocol.questions(_BOOKS, "key_points", texts, frame, around, code, options)
    if lawsuits:
        around = code.like("load_multi_lexsum", _OWN_AROUND)
        shown = code.like("load_multi_lexsum", "Retold: {0}", nth=1)
        frame = code.named("load_multi_lexsum", "user_template", _OWN_LAWSUIT)
        texts = _lawsuits(lawsuits, shown, of_lawsuits)
        parts[_LAWSUITS] = protocol.questions(_LAWSUITS, "key_points", texts, frame, around, code, options)
    labels, names = [*code.labels, *judging.labels, _DEPARTURE], [_BOOK_FILE, *_ARCHIVED]
    return protocol.benchmark(parts, options, labels, files=names, fills=True, how_cut=protocol.HOW_CUT)


def _books(path: Path, key_points: Path, shown: str, rubrics: Sequence[str]) -> Iterator[LongText]:
    points = {row.id: row.keypoints for row in files.stream_rows(key_points, _KeyPoints)}
    for row in files.stream_rows(path, BookRow):
        if known := points.get(row.id):
            example, material = render(shown, row.answer[0].strip()), _material(rubrics, known, row.answer[0])
            yield LongText(row.id, row.context, f"Summary of book {row.id}", known, example, {}, material)


def _lawsuits(path: Path, shown: str, rubrics: Sequence[str]) -> Iterator[LongText]:
    for row in files.stream_rows(path, _LawsuitRow):
        if row.short and row.keypoints and len(document := "\n\n".join(row.sources)) >= _SHORTEST_LAWSUIT:
            example, material = render(shown, row.short), _material(rubrics, row.keypoints, row.long)
            yield LongText(row.id, document, f"Summary of case {row.id}", row.keypoints, example, {}, material)


def _material(rubrics: Sequence[str], points: list[str], reference: str) -> dict[str, list[str]]:
    listed = "\n".join(f"{number}. {point}" for number, point in enumerate(points, 1))
    return {
        "fluency": rubric(rubrics[0], "text"),
        "recall": rubric(rubrics[1], "summary", keypoints=listed),
        "precision": rubric(rubrics[2], "summary", expert_summary=reference),
    }


def grade(case: SuiteCase, reply: str, judge: SuiteJudge) -> Grade:
    """Return the F1 of the key points made and the sentences borne out, or 0 for a text that is not fluent."""
    measures = dict.fromkeys(_OWN_RUBRICS, 0.0)
    if summary := reply.strip():
        prompts, points = {name: summary.join(case.material[name]) for name in measures}, len(case.references)
        measures["fluency"] = judge.marks(prompts["fluency"], {"fluency": 1})["fluency"]
        measures["recall"] = judge.marks(prompts["recall"], {"recall": points})["recall"] / points
        counts = judge.marks(prompts["precision"], {"precision": "sentence_count", "sentence_count": None})
        measures["precision"] = counts["precision"] / max(counts["sentence_count"], 1)
    fluency, recall, precision = measures.values()
    return Grade(fluency * 2 * recall * precision / (recall + precision) if recall else 0, measures)


SUITE = Suite(
    "HELMET summaries",
    load,
    output_tokens={_BOOKS: 1200, _LAWSUITS: 400},
    least_room=4000,
    archived=lambda _: _ARCHIVED,
    judge="llm",
    judge_window=8192,
    grade=grade,
)

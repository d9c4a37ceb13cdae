"""Reads a set of questions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from rapidfuzz.distance import OSA

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.columns import written_names
from rag_eval.reading.conversations import CONVERSATION, conversation_fields
from rag_eval.reading.decoding import storable_value
from rag_eval.reading.gold import NO_OFFSET, GoldReader, with_qrels
from rag_eval.reading.matching import row_id
from rag_eval.reading.rows import Row, convert_rows, drain
from rag_eval.reading.table import Layout, Source, load_table
from rag_eval.records import Corpus, Question, QuestionType, Span

_TYPES: dict[str, QuestionType] = {name: name for name in get_args(QuestionType)}
_TYPES |= {"multihop": "multi_hop", "multi_context": "multi_hop", "no_answer": "unanswerable"}
_TYPES |= {"impossible": "unanswerable", "not_answerable": "unanswerable", "aggregate": "aggregation"}
_SIGNS_OF_A_REPLY = (*f.CONTEXTS, "citations", "source_documents", "source_nodes", "latency_ms", "usage", "trace_id")
_SQUAD = ("answers", "qas", "is_impossible", *f.START)


@dataclass
class QuestionSet:
    questions: list[Question]
    corpus: dict[str, str]
    """The documents that were given, and those that came inside the file."""
    notes: list[str] = field(default_factory=list)
    """What was filled in or read in a way that the user may want to know of."""
    layout: Layout | None = None


def read_questions(
    path: Source, corpus: Corpus | None = None, fields: Mapping[str, str] | None = None, elsewhere: Collection[str] = ()
) -> QuestionSet:
    """Read a file, or rows in memory. A row with no id gets `row-N`. Wrong offsets are kept for `check_set` to name.

    `fields` maps fields to paths; those named in `elsewhere` may match no row.
    """
    table = load_table(path, fields, elsewhere)
    table.require("question")
    is_reference = "answer" in table.layout.mapped and _takes_answer_as_reference(table.layout)
    in_memory, taken = len(table.rows), map(_as_reference, table.take_rows()) if is_reference else table.take_rows()
    rows = [flat for row in islice(taken, in_memory) for flat in _flatten(row, table.faults)]
    later = (flat for row in taken for flat in _flatten(row, table.faults))
    columns = {f.plain_name(key) for row in rows for key in row.fields}
    columns |= written_names(rows).keys()
    reader = _QuestionReader({} if corpus is None else corpus, columns)
    questions = list(filter(None, convert_rows(chain(drain(rows), later), table.faults, reader.read)))
    if not questions:
        raise DataError(f"{table.name}: the file holds no questions")
    if table.layout.format == "BEIR" and isinstance(path, str | PathLike):
        questions = with_qrels(questions, Path(path), reader.gold.corpus, reader.notes)
    has_gold = any(question.answer for question in questions)
    notes = [*table.layout.warnings(() if has_gold else ["reference"]), *reader.notes, *reader.notes_on_spans()]
    return QuestionSet(questions, reader.gold.corpus, notes, table.layout)


def _takes_answer_as_reference(layout: Layout) -> bool:
    """Read a mapped `answer` as the right one, as a column of that name is, unless the rows show signs of a run."""
    origins = layout.origins
    if "answer" in origins and origins.keys().isdisjoint(("reference", "contexts", "citations", "latency_ms", "usage")):
        origins["reference"] = origins.pop("answer")
        return True
    return False


def _as_reference(row: Row) -> Row:
    row.fields["ground_truth"] = row.fields.pop("response", None)
    return row


def _flatten(row: Row, faults: list[str]) -> Iterator[Row]:
    """Yield a row for each question: SQuAD nests them in paragraphs, and those in articles."""
    key = next((key for key in row.fields if _nests_questions(key, row.fields[key])), None)
    if key is None or any(f.plain_name(name) == "question" for name in row.fields):
        yield row
        return
    items, outer = row.fields[key], {name: value for name, value in row.fields.items() if name not in (key, "id")}
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        faults.append(f"{row.place}: {key}: expected a list of objects, but found {f.show(items)}")
        return
    is_article = f.plain_name(key) == "paragraphs"
    for number, item in enumerate(items, 1):
        place = f"{row.place}, {'paragraph' if is_article else 'question'} {number}"
        yield from _flatten(Row(place, outer | item), faults)
    if not items and not is_article:
        yield Row(row.place, outer | {"qas": []})


def _nests_questions(key: str, value: Any) -> bool:
    name = f.plain_name(key)
    return name in ("paragraphs", "qas") or (name == "questions" and isinstance(value, list) and bool(f.objects(value)))


class _QuestionReader:
    def __init__(self, corpus: Corpus, columns: set[str]) -> None:
        self.gold = GoldReader(corpus)
        self.notes: list[str] = []
        self._noted: dict[str, list[str]] = {}
        self._places: dict[str, str] = {}
        # In a file of results, `answer` is what the system said. To score it against itself would give a perfect mark.
        has_response = not columns.isdisjoint(f.RESPONSE)
        self._answer_is_reply = not has_response and (
            not columns.isdisjoint((*f.REFERENCE, "answers"))
            or (not columns.isdisjoint(_SIGNS_OF_A_REPLY) and "spans" not in columns)
        )
        # Elsewhere, `context` may be what a system retrieved, or a passage of the corpus that was given.
        self._context_is_document = not columns.isdisjoint(_SQUAD) or not (
            corpus or self._answer_is_reply or has_response
        )
        if self._answer_is_reply and "answer" in columns and columns.isdisjoint((*f.REFERENCE, "answers")):
            self.notes.append(
                "'answer' stands beside contexts or other signs of a run, so it is taken as a system's reply; "
                "if it is the right answer, name it 'reference'"
            )

    def read(self, row: Row, number: int) -> Question | None:
        fields = f.by_plain_name(storable_value(row.fields))
        document = self._inline_document(fields)
        if fields.get("qas") == [] or (fields.get("status") == "ARCHIVED" and "expected_output" in fields):
            return None
        name = f.as_name(f.pick(fields, f.ID), "id") or row_id(number)
        if name in self._places:
            raise DataError(f"the id '{name}' is also at {self._places[name]}; give each question its own")
        self._places[name] = row.place.partition(", ")[2] or row.place
        question = self._question(name, fields, document)
        for note in dict.fromkeys(self.gold.notes):
            self._noted.setdefault(note, []).append(name)
        self.gold.notes.clear()
        return question

    def notes_on_spans(self) -> list[str]:
        return [
            f"question '{first}'" + f" and {len(others):,} more" * bool(others) + f": {note}"
            for note, (first, *others) in self._noted.items()
        ]

    def _inline_document(self, fields: dict[str, Any]) -> str | None:
        context = fields.get("context")
        if not isinstance(context, str) or not context.strip() or isinstance(f.try_structure(context), list):
            return None
        if not self._context_is_document:
            return None
        return self.gold.add_document(context, f.as_name(f.pick(fields, ("title", "document_id")), "title"))

    def _question(self, name: str, fields: dict[str, Any], document: str | None) -> Question:
        answers = self._answers(fields)
        texts = list(dict.fromkeys(text.strip() for text, _ in answers))
        kind, tags = _type(fields), f.as_tags(f.pick(fields, f.NAMES["tags"]))
        if kind is None and (label := f.pick(fields, f.NAMES["type"])) and not f.is_blank(label):
            tags.append(f"type:{f.as_name(label, 'type')}")
        spans: list[Span]
        if document and fields.keys().isdisjoint(f.SPANS):
            # Further answers are other annotators' choices, not further facts to retrieve.
            spans = [self.gold.inline_span(fields["context"], document, *answer) for answer in answers[:1]]
            # An answer that comes with no offset need not be a quote.
            spans = [span for span in spans if span.start != NO_OFFSET or answers[0][1] is not None]
            is_bare = not answers and "answers" in fields and "is_impossible" not in fields
            kind = kind or ("extractive" if spans else "unanswerable" if is_bare else None)
        else:
            spans = self.gold.read_spans(fields, texts[0] if texts else None, document)
        answer = texts[0] if texts else None
        own = {"answer": answer, "other_answers": texts[1:], "type": kind, "spans": spans, "tags": tags}
        own |= {"id": name, "question": _text(fields)}
        plain = {name: read() for name, read in f.plain_fields(Question, fields, {*own, *CONVERSATION}).items()}
        return Question.model_validate(own | plain | conversation_fields(fields))

    def _answers(self, fields: dict[str, Any]) -> list[tuple[str, int | None]]:
        """Return each right answer, with its offset if it has one."""
        given = f.pick(
            fields, (*f.REFERENCE, "answers") if self._answer_is_reply else (*f.REFERENCE, "answer", "answers")
        )
        if given is None:
            f.refuse_misspelling(fields, ("answer", "answers", "ground_truth", "ground_truths"))
        elif given is fields.get("expected_output") or (isinstance(given, dict) and "text" not in given):
            given = f.open_reply(given)[0]
        # "[1, 2]" may be the answer itself.
        parsed = f.try_structure(given)
        if isinstance(parsed, dict) and isinstance(parsed.get("text"), list):
            starts = f.as_list(parsed.get("answer_start"), "answer_start")
            parsed = [
                {"text": text, "start": starts[at] if at < len(starts) else None}
                for at, text in enumerate(parsed["text"])
            ]
        elif isinstance(given, str) and not (isinstance(parsed, list) and all(map(_is_an_answer, parsed))):
            parsed = given
        items = parsed if isinstance(parsed, list) else [parsed]
        answers = [_answer(item, fields) for item in (*items, *f.as_list(fields.get("other_answers"), "other_answers"))]
        return [(text, start) for text, start in answers if text and text.strip()]


def _is_an_answer(item: Any) -> bool:
    return isinstance(item, str) or (
        isinstance(item, dict) and not {"text", "answer"}.isdisjoint(map(f.plain_name, item))
    )


def _answer(item: Any, row: dict[str, Any]) -> tuple[str | None, int | None]:
    fields = f.by_plain_name(item) if isinstance(item, dict) else row | {"text": item}
    if "text" not in fields and "answer" not in fields:
        raise DataError(f"answer: expected text, but found {f.show(item)}")
    text = f.as_text(fields["text"] if "text" in fields else fields["answer"], "answer")
    return text, f.as_integer(f.pick(fields, f.START), "start")


def _text(fields: dict[str, Any]) -> str:
    if text := f.asked(fields):
        return text
    if not fields.keys().isdisjoint(f.QUESTION):
        raise DataError("the question is empty; write it, or remove the row")
    f.refuse_misspelling(fields, ["question"])
    raise DataError(f"no 'question' (or 'user_input', 'query' or 'input') among {f.show(list(fields))}; name it so")


def _type(fields: dict[str, Any]) -> QuestionType | None:
    for name in (name for name in f.ANSWERABLE if not f.is_blank(fields.get(name))):
        if (flag := f.as_label(fields[name])) is None:
            raise DataError(f"{name}: expected true or false, but found {f.show(fields[name])}")
        if flag != f.ANSWERABLE[name]:
            return "unanswerable"
    label = f.plain_name(f.as_text(f.pick(fields, f.NAMES["type"]), "type") or "")
    if label not in _TYPES:
        for kind in get_args(QuestionType):
            if OSA.distance(label, kind) <= 2:
                raise DataError(f"type: '{label}' is not known; did you mean '{kind}'?")
    return _TYPES.get(label)

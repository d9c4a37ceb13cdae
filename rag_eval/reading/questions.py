"""Reads a set of questions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rapidfuzz.distance import OSA

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.decoding import storable_value
from rag_eval.reading.gold import NO_OFFSET, GoldReader, with_qrels
from rag_eval.reading.matching import row_id
from rag_eval.reading.messages import conversation_fields
from rag_eval.reading.rows import Row, convert_rows
from rag_eval.reading.table import Layout, Source, Table
from rag_eval.records import Corpus, Question, QuestionType

_TYPES: dict[str, QuestionType] = {name: name for name in get_args(QuestionType)}
_TYPES |= {"multihop": "multi_hop", "multi_context": "multi_hop", "no_answer": "unanswerable"}
_TYPES |= {"impossible": "unanswerable", "not_answerable": "unanswerable", "aggregate": "aggregation"}
_SIGNS_OF_A_REPLY = (*f.CONTEXTS, "citations", "source_documents", "source_nodes", "latency_ms", "usage", "trace_id")
_PLAIN = f.plain_readers(Question, "answer", "other_answers", "tags", "conversation_id", "turn")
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
    path = list(path) if isinstance(path, Iterator) else path
    table, corpus = Table(path, fields, elsewhere), {} if corpus is None else corpus
    reader = _QuestionReader(corpus, table)
    questions = convert_rows(table.rows("question"), table.faults, reader.read)
    if (knowing := _QuestionReader(corpus, table)).roles != reader.roles:
        # A column that came late shows that another means something else.
        reader, again = knowing, Table(path, fields, elsewhere)
        questions = convert_rows(again.rows("question"), again.faults, reader.read)
    if not (kept := list(filter(None, questions))):
        raise DataError(f"{table.name}: the file holds no questions")
    layout = table.layout()
    if reader.roles.response_is_gold:
        layout.origins["reference"] = layout.origins.pop("answer")
    if layout.format == "BEIR" and isinstance(path, str | PathLike):
        kept = with_qrels(kept, Path(path), reader.gold.corpus, reader.notes)
    notes = layout.warnings(() if any(question.answer for question in kept) else ["reference"]) + reader.notes
    for note, (first, *others) in reader.noted.items():
        notes.append(f"question '{first}'" + f" and {len(others):,} more" * bool(others) + f": {note}")
    return QuestionSet(kept, reader.gold.corpus, notes, layout)


class _Roles(NamedTuple):
    """What the columns with two meanings hold in this file."""

    response_is_gold: bool
    answer_is_reply: bool
    context_is_document: bool


class _QuestionReader:
    def __init__(self, corpus: Corpus, table: Table) -> None:
        self.gold = GoldReader(corpus)
        self.notes: list[str] = []
        self.noted: dict[str, list[str]] = {}
        """The questions that each note on a span is about."""
        self._places: dict[str, str] = {}
        columns, layout = f.by_plain_name(table.example, strict=False).keys(), table.layout()
        # A mapped `answer` is the right one, as a column of that name is, unless the rows show signs of a run.
        is_run = not layout.origins.keys().isdisjoint(("reference", "contexts", "citations", "latency_ms", "usage"))
        is_gold = "answer" in layout.mapped and not is_run
        # In a file of results, `answer` is what the system said. To score it against itself would give a perfect mark.
        has_response = not is_gold and not columns.isdisjoint(f.RESPONSE)
        has_gold = is_gold or not columns.isdisjoint((*f.REFERENCE, "answers"))
        is_reply = not has_response and (has_gold or not (columns.isdisjoint(_SIGNS_OF_A_REPLY) or "spans" in columns))
        # Elsewhere, `context` may be what a system retrieved, or a passage of the corpus that was given.
        is_document = not columns.isdisjoint(_SQUAD) or not (corpus or is_reply or has_response)
        self.roles = _Roles(is_gold, is_reply, is_document)
        if is_reply and "answer" in columns and not has_gold:
            self.notes.append(
                "'answer' stands beside contexts or other signs of a run, so it is taken as a system's reply; "
                "if it is the right answer, name it 'reference'"
            )

    def read(self, row: Row, number: int) -> Question | None:
        # The passages that a system retrieved can be most of a file, and no question is made of them.
        fields = f.by_plain_name(storable_value({key: row.fields[key] for key in row.fields if key not in f.CONTEXTS}))
        context, document = f.try_structure(fields.get("context")), None
        if self.roles.context_is_document and f.text_of(fields, "context") and not isinstance(context, list):
            title = f.as_name(f.pick(fields, ("title", "document_id")), "title")
            document = self.gold.add_document(fields["context"], title)
        if fields.get("qas") == [] or (fields.get("status") == "ARCHIVED" and "expected_output" in fields):
            return None
        name = f.as_name(f.pick(fields, f.ID), "id") or row_id(number)
        if name in self._places:
            raise DataError(f"the id '{name}' is also at {self._places[name]}; give each question its own")
        self._places[name] = row.place.partition(", ")[2] or row.place
        question = self._question(name, fields, document)
        for note in dict.fromkeys(self.gold.notes):
            self.noted.setdefault(note, []).append(name)
        self.gold.notes.clear()
        return question

    def _question(self, name: str, fields: dict[str, Any], document: str | None) -> Question:
        answers = self._answers(fields)
        texts = list(dict.fromkeys(text.strip() for text, _ in answers))
        answer = texts[0] if texts else None
        kind, tags = _type(fields), f.as_tags(f.pick(fields, f.NAMES["tags"]))
        if kind is None and (label := f.pick(fields, f.NAMES["type"])) and not f.is_blank(label):
            tags.append(f"type:{f.as_name(label, 'type')}")
        if document and fields.keys().isdisjoint(f.SPANS):
            # Further answers are other annotators' choices, not further facts to retrieve.
            spans = [self.gold.inline_span(fields["context"], document, *first) for first in answers[:1]]
            # An answer that comes with no offset need not be a quote.
            spans = [span for span in spans if span.start != NO_OFFSET or answers[0][1] is not None]
            is_bare = not answers and "answers" in fields and "is_impossible" not in fields
            kind = kind or ("extractive" if spans else "unanswerable" if is_bare else None)
        else:
            spans = self.gold.read_spans(fields, answer, document)
        own = {"id": name, "question": _text(fields), "answer": answer, "other_answers": texts[1:], "type": kind}
        own |= {name: read(fields) for name, read in _PLAIN.items() if not fields.keys().isdisjoint(f.NAMES[name])}
        return Question.model_validate(own | {"spans": spans, "tags": tags} | conversation_fields(fields))

    def _answers(self, fields: dict[str, Any]) -> list[tuple[str, int | None]]:
        """Return each right answer, with its offset if it has one."""
        named = (
            ("response",) * self.roles.response_is_gold + f.REFERENCE + ("answer",) * (not self.roles.answer_is_reply)
        )
        given = f.pick(fields, (*named, "answers"))
        if given is None:
            f.refuse_misspelling(fields, ("answer", "answers", "ground_truth", "ground_truths"))
        elif given is fields.get("expected_output") or (isinstance(given, dict) and "text" not in given):
            given = f.open_reply(given)[0]
        # "[1, 2]" may be the answer itself.
        parsed = f.try_structure(given)
        if isinstance(texts := f.get(parsed, "text"), list):
            starts = dict(enumerate(f.as_list(parsed.get("answer_start"), "answer_start")))
            parsed = [{"text": text, "start": starts.get(at)} for at, text in enumerate(texts)]
        elif isinstance(given, str) and not (isinstance(parsed, list) and all(map(_is_an_answer, parsed))):
            parsed = given
        items = parsed if isinstance(parsed, list) else [parsed]
        answers = [_answer(item, fields) for item in (*items, *f.as_list(fields.get("other_answers"), "other_answers"))]
        return [(text, start) for text, start in answers if text and text.strip()]


def _is_an_answer(item: Any) -> bool:
    return isinstance(item, str) or (isinstance(item, dict) and bool({"text", "answer"} & {*map(f.plain_name, item)}))


def _answer(item: Any, row: dict[str, Any]) -> tuple[str | None, int | None]:
    fields = f.by_plain_name(item) if isinstance(item, dict) else row | {"text": item}
    text = fields.get("text", fields.get("answer", item))
    return f.as_text(text, "answer"), f.as_integer(f.pick(fields, f.START), "start")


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
    if label not in _TYPES and (near := [kind for kind in get_args(QuestionType) if OSA.distance(label, kind) <= 2]):
        raise DataError(f"type: '{label}' is not known; did you mean '{near[0]}'?")
    return _TYPES.get(label)

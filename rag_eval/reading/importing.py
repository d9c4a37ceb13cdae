"""Turns a set in any accepted shape into a clean one, with every span proven."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rag_eval.errors import DataError
from rag_eval.reading.corpus import is_plain_text, read_corpus
from rag_eval.reading.gold import NO_OFFSET, is_right, repair_span
from rag_eval.reading.questions import QuestionSet, read_questions
from rag_eval.records import Corpus, Question

SPAN_DROPPED = "span-dropped"
_USUAL_FOLDERS = ("corpus", "corpora", "docs", "documents")


@dataclass
class Repaired:
    questions: list[Question] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    by_cause: dict[str, list[str]] = field(default_factory=dict)
    """The same repairs, under what was wrong."""


def read_set(file: Path, corpus: Path | None, fields: Mapping[str, str] | None = None) -> QuestionSet:
    """Read questions with their documents. With none named or inside the file, a usual folder beside it is taken."""
    if corpus is not None:
        return read_questions(file, read_corpus(corpus), fields)
    loaded = read_questions(file, None, fields)
    spans = [span for question in loaded.questions for span in question.spans]
    beside = next((file.parent / name for name in _USUAL_FOLDERS if (file.parent / name).is_dir()), None)
    if loaded.layout and loaded.layout.format == "BEIR" and (file.parent / "corpus.jsonl").is_file():
        beside = file.parent / "corpus.jsonl"
    elif loaded.corpus or not spans:
        return loaded
    if beside is not None:
        loaded = read_questions(file, read_corpus(beside), fields)
        loaded.notes.insert(0, f"the documents are taken from {beside}")
    elif any(span.document and span.start != NO_OFFSET for span in spans):
        raise DataError(f"{file}: its spans point into documents; name their folder with --corpus")
    return loaded


def repair_set(questions: list[Question], corpus: Corpus) -> Repaired:
    """Keep every question. A span with no one right reading is left out, and its question tagged `span-dropped`."""
    result = Repaired()
    for question in questions:
        spans, tags = [], question.tags
        for number, span in enumerate(question.spans, 1):
            place = f"question '{question.id}', span {number}"
            if not corpus or is_right(span, corpus):
                spans.append(span)
                continue
            try:
                right, cause = repair_span(span, corpus)
            except DataError as error:
                result.faults.append(f"{place}: left out, since {error}")
                tags = [*question.tags, SPAN_DROPPED]
                continue
            spans.append(right)
            result.repairs.append(f"{place}: {span.start}-{span.end} is now {right.start}-{right.end} ({cause})")
            result.by_cause.setdefault(cause, []).append(result.repairs[-1])
        result.questions.append(question.model_copy(update={"spans": spans, "tags": tags}))
    return result


def write_set(questions: list[Question], corpus: Corpus, out: Path) -> None:
    """Write `questions.jsonl` and `corpus/`. It never replaces or mixes with other content."""
    names = _file_names(corpus)
    files = {out / "corpus" / names[name]: text.encode() for name, text in corpus.items()}
    files[out / "questions.jsonl"] = "".join(_line(question, names) for question in questions).encode()
    try:
        present = [path for path in (out / "questions.jsonl", *(out / "corpus").rglob("[!.]*")) if path.is_file()]
        if clash := next((path for path in present if path.read_bytes() != files.get(path)), None):
            raise DataError(f"{clash} is there already, with other content; choose an empty folder for --out")
        (out / "corpus").mkdir(parents=True, exist_ok=True)
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    except OSError as error:
        raise DataError(f"{error.filename}: cannot be written ({error.strerror}); choose another --out") from None


def _line(question: Question, names: dict[str, str]) -> str:
    spans = [span.model_copy(update={"document": names.get(span.document, span.document)}) for span in question.spans]
    line = question.model_copy(update={"spans": spans}).model_dump_json(exclude_defaults=True)
    # Some readers of JSON Lines would split at these.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line) + "\n"


def _file_names(corpus: Corpus) -> dict[str, str]:
    """Name a file for each document: a PDF is now its text, and a name from a table may be no fit for a file."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(corpus, key=lambda name: not is_plain_text(name)):
        parts = [re.sub(r'^[.~]|[\\:*?"<>|\0-\x1f]', "_", part) for part in name.split("/") if part]
        path = "/".join(part.encode()[-200:].decode(errors="ignore") for part in parts) or "document"
        path = path if is_plain_text(path) and "." in path.rpartition("/")[2] else f"{path}.txt"
        while path.casefold() in taken:
            path += ".txt"
        taken.add(path.casefold())
        names[name] = path
    return names

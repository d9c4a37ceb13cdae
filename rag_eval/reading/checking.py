"""Checks that a set's spans are right, warns when the set would flatter a system, and writes a clean copy of it.

It warns of:
- under 50 questions, or any of the five types missing;
- echoes: over a third of questions have 80% of their longer words within 150 characters of their span;
- no near misses: under a quarter have another passage with half the right one's BM25 score (up to 1M characters);
- one position: 80% of spans lie in the same fifth of their documents;
- gaps: no span, no reference answer, or repeated wording.

These are rules of thumb. Echoes and near misses are judged on at most 300 questions.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from rag_eval.errors import DataError
from rag_eval.reading.corpus import is_plain_text, read_corpus
from rag_eval.reading.fields import show
from rag_eval.reading.gold import NO_OFFSET, is_right, repair_span
from rag_eval.reading.matching import wording
from rag_eval.reading.questions import QuestionSet, read_questions
from rag_eval.records import Corpus, Question, QuestionType, Span
from rag_eval.retrieval.chunks import split_corpus
from rag_eval.retrieval.keywords import KeywordIndex, split_terms

_ENOUGH_QUESTIONS = 50
_MIN_FOR_A_PATTERN = 5
_SAMPLE = 300
# A corpus larger than this has near misses by its size alone.
_SMALL_CORPUS = 1_000_000
SPAN_DROPPED = "span-dropped"
_USUAL_FOLDERS = ("corpus", "corpora", "docs", "documents")


@dataclass
class Report:
    faults: list[str]
    """A job must not run with any of these."""
    warnings: list[str]


def check_set(questions: Sequence[Question], corpus: Corpus | None) -> Report:
    """Find the set's faults and weaknesses. With no corpus, spans are checked only against their own text."""
    corpus = corpus or {}
    counts = Counter(question.id for question in questions)
    faults = [f"{n} questions have the id '{name}'; give each its own" for name, n in counts.items() if n > 1]
    faults += [f"question '{question.id}'{fault}" for question in questions for fault in _faults(question, corpus)]
    proven = [q for q in questions if q.spans and all(is_right(span, corpus) for span in q.spans)]
    warnings = list(_gaps(questions, corpus))
    if len(proven) >= _MIN_FOR_A_PATTERN:
        sample = proven[:: -(-len(proven) // _SAMPLE)]
        warnings += [*_echoes(sample, corpus), *_near_misses(sample, corpus), *_positions(proven, corpus)]
    return Report(faults, warnings)


def _faults(question: Question, corpus: Corpus) -> Iterator[str]:
    if question.type == "unanswerable" and question.spans:
        yield ": it is unanswerable, yet has a span; remove the span, or change the type"
    for number, span in enumerate(question.spans, 1):
        if corpus and not is_right(span, corpus):
            yield f", span {number}: {_diagnose(span, corpus)}"
        elif not corpus and not span.text.strip():
            yield f", span {number}: it has no text; give the words that it covers, or the corpus"
        elif not corpus and span.start != NO_OFFSET and (span.start < 0 or span.end - span.start != len(span.text)):
            yield f", span {number}: {span.start}-{span.end} is not the length of its text; fix the offsets"


def _diagnose(span: Span, corpus: Corpus) -> str:
    try:
        right, cause = repair_span(span, corpus)
    except DataError as error:
        return str(error)
    return (
        f"{show(span.text)} is in {right.document} at {right.start}-{right.end}, "
        f"not {span.start}-{span.end} ({cause}); `leadline dataset import` repairs this"
    )


def _gaps(questions: Sequence[Question], corpus: Corpus) -> Iterator[str]:
    if len(questions) < _ENOUGH_QUESTIONS:
        yield f"With under {_ENOUGH_QUESTIONS} questions (this set has {len(questions)}), intervals are wide."
    if not corpus and any(question.spans for question in questions):
        yield "No corpus was given, so the spans are not verified."
    present = {question.type for question in questions}
    if present == {None}:
        yield "No question has a type, so no figure is given by type and nothing tests that the system refuses."
    elif missing := [kind for kind in get_args(QuestionType) if kind not in present]:
        yield f"No question is of type {', '.join(missing)}; failures of those kinds will not show."
    answerable = [question for question in questions if question.type != "unanswerable"]
    if bare := [question for question in answerable if not question.spans]:
        yield f"No span, so retrieval is not scored, for {_some(bare)}."
    if bare := [question for question in answerable if question.answer is None]:
        yield f"No reference answer, so correctness is not scored, for {_some(bare)}."
    counts = Counter(wording(question.question) for question in questions)
    if repeats := [question for question in questions if counts[wording(question.question)] > 1]:
        yield f"The same wording as another question, which counts it twice, in {_some(repeats)}."


def _echoes(sample: list[Question], corpus: Corpus) -> Iterator[str]:
    echoing = [question for question in sample if is_echo(question, corpus)]
    if len(echoing) > len(sample) / 3:
        yield (
            f"{len(echoing) / len(sample):.0%} of questions echo the words of their passage "
            f"(such as '{echoing[0].id}'), which makes retrieval easy; word them as users would."
        )


def is_echo(question: Question, corpus: Corpus) -> bool:
    # Short words are mostly grammar, in any language that is written with spaces.
    asked = {term for term in split_terms(question.question) if len(term) > 4 or max(term) >= "\u0e00"}
    around = " ".join(corpus[s.document][max(s.start - 150, 0) : s.end + 150] for s in question.spans)
    return len(asked & set(split_terms(around))) >= 0.8 * len(asked) > 0


def _near_misses(sample: list[Question], corpus: Corpus) -> Iterator[str]:
    if sum(map(len, corpus.values())) > _SMALL_CORPUS:
        return
    chunks = split_corpus(corpus, 500)
    index = KeywordIndex([chunk.text for chunk in chunks])
    contested = 0
    for question in sample:
        gold = [at for span in question.spans for at, chunk in enumerate(chunks) if chunk.overlaps(span)]
        scores = index.score(question.question)
        best = scores[gold].max()
        scores[gold] = 0
        contested += bool(scores.max() > best / 2)
    if contested < len(sample) / 4:
        yield (
            f"Only {contested / len(sample):.0%} of questions have a near-miss passage that could be taken for "
            "the right one; add similar documents, such as other versions, plans or products."
        )


def _positions(questions: list[Question], corpus: Corpus) -> Iterator[str]:
    spans = [span for question in questions for span in question.spans]
    fifths = Counter(5 * (span.start + span.end) // (2 * len(corpus[span.document])) for span in spans)
    fifth, count = fifths.most_common(1)[0]
    if count >= 0.8 * len(spans):
        name = ("first", "second", "middle", "fourth", "last")[fifth]
        yield f"{count / len(spans):.0%} of answers lie in one position, their document's {name} fifth; spread them."


def _some(questions: list[Question]) -> str:
    names = ", ".join(f"'{question.id}'" for question in questions[:3])
    return f"{names} and {len(questions) - 3:,} more" if len(questions) > 3 else names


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

"""Checks that a set's spans are right, and warns when the set would flatter a system.

It warns of:
- under 50 questions, or any of the five types missing;
- echoes: over a third of questions have 80% of their longer words within 150 characters of their span;
- no near misses: under a quarter have another passage with half the right one's BM25 score (up to 1M characters);
- one position: 80% of spans lie in the same fifth of their documents;
- gaps: no span, no reference answer, or repeated wording.

These are rules of thumb. Echoes and near misses are judged on at most 300 questions.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from rag_eval.errors import DataError
from rag_eval.reading.fields import show
from rag_eval.reading.gold import NO_OFFSET, is_right, repair_span
from rag_eval.reading.matching import wording
from rag_eval.records import Corpus, Question, QuestionType, Span
from rag_eval.retrieval.chunks import split_corpus
from rag_eval.retrieval.keywords import KeywordIndex, split_terms

_ENOUGH_QUESTIONS = 50
_MIN_FOR_A_PATTERN = 5
_SAMPLE = 300
# A corpus larger than this has near misses by its size alone.
_SMALL_CORPUS = 1_000_000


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

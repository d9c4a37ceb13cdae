"""Has a model write questions, and keeps those that pass every check.

Passages of up to 1,000 characters come from each fifth of each document in turn. A question gets six tries of up to
five requests. It is dropped if it is malformed, a repeat, or speaks (in English) of "the passage", and if it is:

- answerable, but echoes its evidence, takes a yes or no or is not from its evidence;
- extractive, but its answer is no quote;
- multi-hop, but does not need both its passages;
- an aggregation that rests on one sentence;
- unanswerable, but the model finds an answer in its passage or the five that rank first.

One that the model answers with no context is kept and tagged: a strong model knows much of any public documents.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, cycle, islice, zip_longest

from rapidfuzz import fuzz

from rag_eval.citations.matching import Quote, find_normalised
from rag_eval.drafting import prompts
from rag_eval.drafting.prompts import MALFORMED, Call, DroppedError
from rag_eval.errors import DataError
from rag_eval.reading.checking import is_echo
from rag_eval.reading.matching import wording
from rag_eval.records import Corpus, Question, QuestionType, Span
from rag_eval.retrieval.chunks import split_corpus
from rag_eval.retrieval.keywords import split_terms
from rag_eval.retrieval.pipeline import PipelineSettings, Retriever
from rag_eval.sweep import closed_book, score_reply
from rag_eval.text.normalise import Normalised
from rag_eval.text.sentences import split_sentences
from rag_eval.text.spreadsheets import starts_a_formula
from rag_eval.text.word_match import holds_gold

_MIX: tuple[QuestionType, ...] = (
    *("extractive", "abstractive", "multi_hop", "aggregation", "unanswerable"),
    *("extractive", "abstractive", "multi_hop", "extractive", "unanswerable"),
)
_TRIES_A_QUESTION = 6
KNOWN = "known-without-context"
_RIGHT = 0.5
_RETRIEVED = 5
_CANDIDATES = 50
_MOST_REMINDERS = 8
_Try = tuple[QuestionType, Span, int]
"""The type that is wanted, the passage to ask about, and the request's seed."""
PASSAGE_SIZE = 1000
_LEAST_LETTERS = 30
_POSITIONS = 5
_SHORTEST, _LONGEST = 6, 400
_POINTS_AT_ITS_SOURCE = re.compile(
    r"\b(?:the|this) (?:given |above |first |second )?(?:passage|excerpt)\b|\bsentence \[?\d|\[\d+\]"
    r"|\b(?:according to|in) (?:the|this) (?:given |above |first |second )?(?:text|source)s?\s*[,?]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Drafted:
    question: Question
    near_miss: Span | None
    """The passage most like the question that lacks its answer."""
    logged: tuple[str, int] | None = None
    """For a user's question: the id that the log gave it, and how often it was asked."""


def quotas(count: int) -> Counter[QuestionType]:
    return Counter(islice(cycle(_MIX), count))


class Author:
    """A model at work on a corpus. `ask` gives its reply, or None if one request failed. What it raises ends it."""

    def __init__(
        self, corpus: Corpus, ask: Callable[[Call], str | None], seed: int = 42, *, keywords_only: bool = False
    ) -> None:
        self.kept: list[Question] = []
        self.dropped: Counter[str] = Counter()
        self._corpus, self._ask, self._seed = corpus, ask, seed
        retriever = "bm25" if keywords_only else "hybrid"
        settings = PipelineSettings.model_validate({"chunk_size": PASSAGE_SIZE, "overlap": 0, "retriever": retriever})
        self._retriever = Retriever(corpus, settings)

    def _retrieve(self, text: str) -> list[Span]:
        return self._retriever.rank(text, _CANDIDATES)

    def _is_right(self, question: Question, call: Call) -> bool:
        return score_reply(question, self._reply(call)) >= _RIGHT

    def _reply(self, call: Call) -> str:
        if (reply := self._ask(call)) is None:
            raise DroppedError("a request failed")
        return reply

    def _picks(self, question: str, passages: Sequence[Span]) -> bool:
        """Tell whether the model finds a sentence among them that answers the question."""
        shown = [sentences for passage in passages if (sentences := sentences_of(passage))]
        return bool(prompts.read_reply(prompts.Picked, self._reply(prompts.picking(question, shown))).sentences)


class Drafter(Author):
    """Writes the questions too."""

    def __init__(
        self, corpus: Corpus, ask: Callable[[Call], str | None], seed: int = 42, *, keywords_only: bool = False
    ) -> None:
        self._passages = spread_passages(corpus, seed)
        self._asked: dict[tuple[str, int], list[str]] = {}
        super().__init__(corpus, ask, seed, keywords_only=keywords_only)

    def draft(self, count: int, at_once: int = 1) -> Iterator[Drafted | None]:
        """Yield one item for each try: None if it was dropped. A type that runs out of tries is left short."""
        pool = ThreadPoolExecutor(at_once)
        try:
            for tries in self._rounds(quotas(count)):
                for found in (pool.map if at_once > 1 else map)(self._outcome, tries):
                    # Tries that ran side by side did not see each other's questions.
                    if isinstance(found, str) or any(_is_duplicate(found.question, other) for other in self.kept):
                        self.dropped[found if isinstance(found, str) else "duplicate"] += 1
                        yield None
                    else:
                        found.question.id = f"q{len(self.kept) + 1:03}"
                        self.kept.append(found.question)
                        yield found
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _rounds(self, wanted: Counter[QuestionType]) -> Iterator[list[_Try]]:
        """Yield a try for each question that is still lacking, with the types in turn, until none is left."""
        tried = Counter[QuestionType]()
        while True:
            lacking, tries = wanted - Counter(each.type for each in self.kept if each.type), []
            for kind in (kind for turn in range(lacking.total()) for kind in wanted if turn < lacking[kind]):
                if tried[kind] < _TRIES_A_QUESTION * wanted[kind]:
                    # Each type walks the passages from a start of its own, so that each meets every position.
                    start = _MIX.index(kind) * len(self._passages) // len(set(_MIX))
                    passage = self._passages[(start + tried[kind]) % len(self._passages)]
                    tried[kind] += 1
                    tries.append((kind, passage, (self._seed + tried.total()) % 2**31))
            if not tries:
                return
            yield tries

    def _outcome(self, attempt: _Try) -> Drafted | str:
        try:
            return self._try(*attempt)
        except DroppedError as reason:
            return str(reason)

    def _try(self, kind: QuestionType, passage: Span, seed: int) -> Drafted:
        passages = [passage, self._partner(passage)] if kind == "multi_hop" else [passage]
        question = self._write(kind, passages, seed)
        if reason := _why_drop(question, passages, self._corpus, [*self.kept]):
            raise DroppedError(reason)
        ranked = self._retrieve(question.question)
        if kind != "unanswerable":
            self._check_answerable(question, passages)
        elif self._picks(question.question, [passage, *(p for p in ranked[:_RETRIEVED] if p != passage)]):
            raise DroppedError("meant to be unanswerable, but the corpus answers it")
        return Drafted(question, next((found for found in ranked if is_miss(found, question)), None))

    def _write(self, kind: QuestionType, passages: Sequence[Span], seed: int) -> Question:
        shown = list(map(sentences_of, passages))
        if not all(shown):
            raise DroppedError("its passage has no sentence")
        asked = self._asked.setdefault((passages[0].document, passages[0].start), [])
        reply = self._reply(prompts.writing(kind, shown, asked[-_MOST_REMINDERS:], seed))
        written = prompts.read_reply(prompts.Written, reply)
        asked.append(written.question[:200])
        question = Question(id="", question=written.question, type=kind, tags=["model-written"])
        if kind != "unanswerable":
            question.answer, question.spans = written.answer, written.evidence(shown)
        return question

    def _check_answerable(self, question: Question, passages: Sequence[Span]) -> None:
        if not self._is_right(question, prompts.reading(question.question, question.spans)):
            raise DroppedError("its evidence does not give its answer")
        for passage in passages if question.type == "multi_hop" else ():
            half = [span for span in question.spans if span.overlaps(passage)]
            # Half the evidence may well earn half of an answer in two parts, so only the whole of it counts.
            if score_reply(question, self._reply(prompts.reading(question.question, half))) == 1:
                raise DroppedError("one passage answers it, where two should be needed")
        if self._is_right(question, Call(closed_book(question).messages[0]["content"], 200)):
            question.tags.append(KNOWN)

    def _partner(self, passage: Span) -> Span:
        """Return the most similar other passage, from another document if one is near."""
        others = [other for other in self._retrieve(passage.text) if other.text != passage.text][:_RETRIEVED]
        if not others:
            raise DroppedError("the corpus has no second passage")
        return next((other for other in others if other.document != passage.document), others[0])


def is_miss(passage: Span, question: Question) -> bool:
    gives_it_away = question.answer and holds_gold(passage.text, [question.answer])
    return not gives_it_away and not any(passage.overlaps(span) for span in question.spans)


def spread_passages(corpus: Corpus, seed: int) -> list[Span]:
    """Return every passage, in an order that takes each fifth of a document, and each document, in turn."""
    draw = random.Random(seed)
    fifths: list[dict[str, list[Span]]] = [{} for _ in range(_POSITIONS)]
    for chunk in split_corpus(corpus, PASSAGE_SIZE):
        if sum(map(str.isalpha, chunk.text)) >= _LEAST_LETTERS:
            fifth = fifths[_POSITIONS * (chunk.start + chunk.end) // (2 * len(corpus[chunk.document]))]
            fifth.setdefault(chunk.document, []).append(chunk)
    by_position = (
        _in_turn(draw.sample(passages, len(passages)) for passages in draw.sample(list(fifth.values()), len(fifth)))
        for fifth in fifths
    )
    if not (spread := _in_turn(by_position)):
        raise DataError("the corpus has too little text to ask about; give a folder of documents")
    return spread


def sentences_of(passage: Span) -> list[Span]:
    return [
        Span(document=passage.document, start=passage.start + start, end=passage.start + end, text=text)
        for start, end in split_sentences(passage.text)
        if (text := passage.text[start:end]).strip()
    ]


def _in_turn(groups: Iterable[list[Span]]) -> list[Span]:
    return [span for span in chain.from_iterable(zip_longest(*groups)) if span]


def _why_drop(question: Question, passages: Sequence[Span], corpus: Corpus, kept: Iterable[Question]) -> str | None:
    text = question.question
    if not _SHORTEST <= len(text) <= _LONGEST or starts_a_formula(text) or not any(map(str.isalpha, text)):
        return MALFORMED
    if _POINTS_AT_ITS_SOURCE.search(text):
        return "makes no sense without its passage"
    if question.type != "unanswerable" and (fault := _fault_in_answer(question, passages)):
        return fault
    if is_echo(question, corpus):
        return "copies the words of its passage"
    return "duplicate" if any(_is_duplicate(question, other) for other in kept) else None


def _fault_in_answer(question: Question, passages: Sequence[Span]) -> str | None:
    answer, spans = question.answer or "", question.spans
    if not answer or len(answer) > _LONGEST:
        return MALFORMED
    if holds_gold("", [answer]) is None:
        return "answered by a yes or a no"
    if question.type == "multi_hop":
        is_enough = all(any(span.overlaps(passage) for span in spans) for passage in passages)
    else:
        is_enough = len(spans) >= (2 if question.type == "aggregation" else 1)
    if not is_enough:
        return "too little evidence for its type"
    if question.type == "extractive" and not any(quotes(span.text, answer) for span in spans):
        return "its quote is not in its evidence"
    return None


def quotes(sentence: str, answer: str) -> bool:
    """Tell whether a sentence holds these words, as it would have to hold a citation's quote."""
    return find_normalised(Quote(answer), Normalised(sentence)) is not None


def _is_duplicate(new: Question, old: Question) -> bool:
    """Say if a question repeats another.

    Two that differ by a name or a number are two questions, unless they rest on the same evidence.
    """
    if set(split_terms(new.question)) == set(split_terms(old.question)):
        return True
    likeness = fuzz.token_sort_ratio(wording(new.question), wording(old.question))
    if not new.spans and not old.spans:
        return likeness >= 90
    if not any(span.overlaps(other) for span in new.spans for other in old.spans):
        return False
    return wording(new.answer or "") == wording(old.answer or "") or (new.spans == old.spans and likeness >= 80)

"""Makes a sweep's prompts."""

import threading
from functools import cached_property, lru_cache

from pydantic import BaseModel

from leadline.evaluations.base.inputs import load_corpus, load_questions
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.sweep.shapes import SweepPlan, Trial
from leadline.models.base import Model
from leadline.models.estimates import rescaled
from leadline.store.blobs import Cache
from leadline.store.database import Database
from rag_eval.reading.checking import is_echo
from rag_eval.retrieval import PipelineSettings
from rag_eval.sweep import Case, Haystack, Placer, closed_book, gold_alone
from rag_eval.sweep.prompts import Messages
from ruler.prompt import Prompt

_indexing = threading.Lock()


class Domain(BaseModel):
    """What the sweep takes from the domain set's plan, inside which its own is kept."""

    questions_id: str
    corpus_id: str | None
    pipeline: PipelineSettings | None


def domain_of(job: Plan) -> Domain:
    return Domain.model_validate((job.model_extra or {})["rag"])


class Cases:
    """The prompts of one question. Each is a pure function of the plan, so none is stored."""

    def __init__(self, db: Database, job: Plan, plan: SweepPlan, model: Model, question: int) -> None:
        self._sweep, self._model, domain = plan, model, domain_of(job)
        self._scale: float | None = None
        self.question = load_questions(db, domain.questions_id)[question]
        with _indexing:
            self.haystack = _haystack(db, domain.corpus_id, plan.chunk_size, plan.embedder, plan.seed)

    def make(self, trial: Trial, scale: float | None = None) -> tuple[Case, int]:
        """Make the prompt, and count its tokens. As in RULER, a length includes the reply."""
        self._scale = scale
        if trial.length is None or trial.depth is None:
            case = (
                closed_book(self.question) if trial.kind == "no_context" else gold_alone(self.haystack, self.question)
            )
            return case, self._count(case.messages)
        room = trial.length - self._sweep.max_tokens - self._model.describe().thinking_tokens
        return self._placer.place(room, trial.depth / 100, trial.distractors)

    @cached_property
    def is_echo(self) -> bool:
        return is_echo(self.question, self.haystack.corpus)

    @cached_property
    def _placer(self) -> Placer:
        return Placer(self.haystack, self.question, self._sweep.distractors[-1], self._count)

    def _count(self, messages: Messages) -> int:
        return rescaled(self._model.tokenizer(), self._scale).count_prompt(Prompt(messages))


@lru_cache(maxsize=2)
def _haystack(db: Database, corpus_id: str | None, chunk_size: int, embedder: str, seed: int) -> Haystack:
    return Haystack(load_corpus(db, corpus_id) or {}, chunk_size, embedder, seed, Cache(db))

"""Makes the prompt of one trial of a sweep, asks the model, and describes the trial in a trace."""

from collections.abc import Iterator

from cachetools.func import lru_cache
from pydantic import BaseModel
from sqlalchemy.util import memoized_property

from leadline.evaluations.base import asking
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.evaluation import Batch, Tracer, root_of, trace_reply
from leadline.evaluations.base.inputs import load_corpus, load_questions
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.base.sizing import Sizing
from leadline.evaluations.sweep.shapes import SweepPlan, SweepSample, Trial
from leadline.models.base import Model, Request
from leadline.models.tokenizers import rescaled
from leadline.store.blobs import Cache
from leadline.store.database import Database
from leadline.tracing.trace import Trace
from rag_eval.judges.base import Failure
from rag_eval.reading.checking import is_echo
from rag_eval.retrieval.pipeline import PipelineSettings
from rag_eval.sweep import Case, Haystack, Messages, Placer, TooFewPassagesError, closed_book, gold_alone, score_reply
from ruler.prompt import Prompt


class Domain(BaseModel):
    """The fields that the sweep reads from the RAG plan, which holds the sweep's own plan."""

    questions_id: str
    corpus_id: str | None
    pipeline: PipelineSettings | None


def domain_of(job: Plan) -> Domain:
    return Domain.model_validate((job.model_extra or {})["rag"])


class Cases:
    """Makes the prompts of one question. Each follows from the plan alone, so none is stored."""

    def __init__(self, db: Database, job: Plan, plan: SweepPlan, model: Model, question: int) -> None:
        self._sweep, self._model, domain = plan, model, domain_of(job)
        self._scale: float | None = None
        self.question = load_questions(db, domain.questions_id)[question]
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

    @memoized_property
    def is_echo(self) -> bool:
        return is_echo(self.question, self.haystack.corpus)

    @memoized_property
    def _placer(self) -> Placer:
        return Placer(self.haystack, self.question, self._sweep.distractors[-1], self._count)

    def _count(self, messages: Messages) -> int:
        return rescaled(self._model.tokenizer(), self._scale).count_prompt(Prompt(messages))


@lru_cache(maxsize=2)
def _haystack(db: Database, corpus_id: str | None, chunk_size: int, embedder: str, seed: int) -> Haystack:
    return Haystack(load_corpus(db, corpus_id) or {}, chunk_size, embedder, seed, Cache(db))


def blank_samples(_: SweepPlan, unit: Batch, _db: Database) -> Iterator[SweepSample]:
    question, mark = unit.payload["question"], unit.payload.get("fingerprint")
    for key, trial in zip(unit.samples, unit.payload["trials"], strict=True):
        yield SweepSample(key=key, question=question, fingerprint=mark, trial=trial)


def run_sweep(plan: SweepPlan, sample: SweepSample, context: Context) -> None:
    cases = context.once(_cases, plan)
    sample.echo, sample.detail = cases.is_echo, {"question": cases.question.model_dump(mode="json")}
    asking.check_budget(context)

    def make(scale: float | None) -> tuple[tuple[Case, int], Request]:
        case, tokens = cases.make(sample.trial, scale)
        return (case, tokens), Request(Prompt(case.messages), plan.max_tokens, prompt_tokens=tokens)

    def example() -> list[str]:
        return [text for _, text in sorted(cases.haystack.corpus.items())]

    try:
        (case, tokens), reply = Sizing(context, sample.trial.length, make, "sweep", example).ask()
    except TooFewPassagesError as error:
        sample.problem = Failure(kind="length_not_met", message=f"A sweep prompt could not be made: {error}.")
        return
    sample.score = score_reply(cases.question, asking.note_reply(context, sample, reply).text)
    tokens = reply.prompt_length or tokens
    sample.detail |= {"tokens": tokens, "gold": case.gold, "near_misses": case.near_misses, "depth": case.depth}


def _cases(plan: SweepPlan, context: Context) -> Cases:
    return Cases(context.service.db, context.plan, plan, context.model(), context.unit.payload["question"])


def trace_sweep(plan: SweepPlan, sample: SweepSample, trace: Trace, tracer: Tracer) -> None:
    root, question = root_of(trace), sample.detail.get("question", {})
    root.input = question.get("question")
    root.metadata |= {"expected": question.get("answer"), "trial": sample.trial._asdict()}
    root.metadata |= {name: sample.detail.get(name) for name in ("gold", "near_misses", "depth")}
    trace_reply(plan, sample, trace, tracer)
    trace.name = "sweep trial"

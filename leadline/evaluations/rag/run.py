"""Takes one of the user's questions through its two stages: getting the answer, and scoring it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from uuid import UUID

from pydantic import TypeAdapter

from leadline.config.endpoints import RagEndpoint
from leadline.core.shapes import MAX_LENGTH
from leadline.evaluations.base import asking, retry_policy
from leadline.evaluations.base.context import Context, job_endpoint
from leadline.evaluations.base.evaluation import Batch
from leadline.evaluations.base.inputs import (
    fingerprint,
    identity,
    load_answer,
    load_answers,
    load_corpus,
    load_questions,
)
from leadline.evaluations.base.sharing import share
from leadline.evaluations.base.sizing import Sizing
from leadline.evaluations.rag.baseline import rejudge
from leadline.evaluations.rag.labels import audit_sample, is_said_to_answer, label_samples
from leadline.evaluations.rag.questions import Conversations, turn_strata
from leadline.evaluations.rag.scoring import JobScorer, cause_of
from leadline.evaluations.rag.shapes import JudgesView, RagPlan, RagSample
from leadline.evaluations.rag.spec import OF_RETRIEVAL
from leadline.models.base import Request
from leadline.models.function_system import FunctionError, open_system
from leadline.models.rag_system import StreamEndings, preview_warning
from leadline.models.tokenizers import rescaled
from leadline.store.blobs import Cache
from leadline.store.database import Database
from leadline.store.passages import PassageStore
from leadline.tracing.trace import make_id
from rag_eval.causes import find_gap
from rag_eval.conversation import topic
from rag_eval.judges.base import Failure
from rag_eval.metrics import METRICS, Case
from rag_eval.metrics.strata import find_strata
from rag_eval.records import Answer, Question, Usage
from rag_eval.retrieval.gold import find_gold
from rag_eval.retrieval.locate import find_sources
from rag_eval.retrieval.pipeline import PipelineSettings, Retriever, prepare
from rag_eval.text.word_match import holds_gold
from ruler.prompt import Prompt

_OF_RETRIEVAL = [METRICS[name] for name in OF_RETRIEVAL]
_NOTHING = Answer(id="", answer="")
_NO_ANSWER = Failure(kind="no_answer", message="The recorded answers have none for this question.")
_PREVIEWS = "The contexts look like cut previews, so true quotes and claims may count as misses. Give their full text."
_Answerer = Callable[[RagSample, Question], Answer]
_ANSWER = TypeAdapter(Answer)
_indexing = threading.Lock()
_DEEPEST, _SEARCHED = 50, 10
# To index more characters than this would slow a job too much for the sake of its advice.
_MOST_SEARCHED = 20_000_000


def blank_samples(plan: RagPlan, unit: Batch, db: Database) -> Iterator[RagSample]:
    questions = load_questions(db, plan.questions_id)
    for key, position in zip(unit.samples, unit.payload["questions"], strict=True):
        question = questions[position]
        yield RagSample(
            key=key,
            detail={"question": question.model_dump(mode="json")},
            question_id=question.id,
            question=question.question,
            fingerprint=fingerprint(question),
            identity=identity(question),
            # So that a sample which is lost still counts against its strata.
            strata=find_strata(question, _NOTHING, None, ()) | turn_strata(plan, db, question),
            conversation_id=question.conversation_id,
        )


def run_rag(plan: RagPlan, sample: RagSample, context: Context) -> None:
    if context.unit.kind == "answer":
        sample.problem = context.once(JobScorer, plan).reason_not_to_ask()
        if not sample.problem:
            get_answer(plan, sample, context)
    elif answer := _answer_to_score(plan, sample, context):
        _score(plan, sample, plan.style.apply(answer), context)
    else:
        sample.problem = _NO_ANSWER


def prepare_to_store(plan: RagPlan, samples: Sequence[RagSample], context: Context) -> None:
    label_samples(plan, samples, context)
    # Under the lease, or a job that was cancelled and deleted meanwhile would leave its text behind.
    store = PassageStore(context.service.db, context.job.id, context.lease)
    for detail in (sample.detail for sample in samples if "answer" in sample.detail):
        detail["answer"] = store.take_from(detail["answer"])


def _answer_to_score(plan: RagPlan, sample: RagSample, context: Context) -> Answer | None:
    if plan.answers_id:
        return load_answers(context.service.db, plan.answers_id)[sample.position]
    answered = context.stored[sample.key]
    sample.cut_off, sample.deep_rank = answered.facts.get("cut_off", False), answered.facts.get("deep_rank")
    sample.detail |= {name: value for name, value in answered.detail.items() if name in ("reused", "shared")}
    return load_answer(context.service.db, answered.detail["answer"])


def _score(plan: RagPlan, sample: RagSample, answer: Answer, context: Context) -> None:
    db = context.service.db
    question = load_questions(db, plan.questions_id)[sample.position]
    turns = context.once(Conversations, plan)
    given = turns.in_place(sample, answer)
    # The judge gives its own opinion first, so that the result can say what a label moved, and a label can be undone.
    unlabelled = given.model_copy(update={"refused": None})
    case = Case(question, unlabelled, load_corpus(db, plan.corpus_id), plan.quotes_are_citations)
    scorer = context.once(JobScorer, plan)
    scored = scorer.score(case, _OF_RETRIEVAL if answer.passages_only else None)
    scored.answer = given
    scored.strata |= turn_strata(plan, db, question)
    scored.warnings += [_PREVIEWS] if plan.source != "pipeline" and preview_warning([answer]) else []
    # Contexts that other samples hold are not stored again.
    sample.keep(scored, leaving_out={"earlier_contexts"} - answer.model_fields_set)
    sample.cause = cause_of(plan, context.plan.gate, scored)
    sample.sources, sample.gap = find_sources(answer.contexts, case.corpus), find_gap(case, scored)
    if sample.cause == "not_retrieved" and not sample.gap and is_beyond_the_corpus(plan, case, db):
        sample.gap = "not_in_corpus"
    sample.failed_checks = [each.name for each in plan.checks if scored.scores.get(each.name, 1) < (each.min or 0)]
    if scored.abstained and is_said_to_answer(sample, db):
        case = replace(case, answer=given.model_copy(update={"refused": False}))
        again = scorer.score(case)
        cause = cause_of(plan, context.plan.gate, again)
        sample.as_answer = JudgesView(scores=again.scores, failures=again.failures, cause=cause)
        sample.errors = again.errors
        sample.detail |= again.model_dump(mode="json", include={"claims", "sentences"})
    rejudge(plan, sample, case, context, scorer)
    sample.judge_usage = scorer.take_usage()
    audit_sample(plan, sample, case, context)


def get_answer(plan: RagPlan, sample: RagSample, context: Context) -> None:
    answerer = context.once(_pipeline if plan.pipeline else _live_system, plan)
    question = context.once(Conversations, plan).to_ask(sample)
    try:
        sample.detail["answer"] = answerer(sample, question).model_dump(mode="json", exclude_unset=True)
    except FunctionError as error:
        sample.detail["traceback"] = error.traceback
        raise


def _live_system(plan: RagPlan, context: Context) -> _Answerer:
    endpoint, guard = job_endpoint(context.service, context.job, "rag.endpoint", RagEndpoint)
    endings = _endings(context.service.db, context.job.id, plan.questions_id)
    system = open_system(endpoint, context.service.functions, guard, context.stop, endings, plan.needs_no_reply)
    questions = load_questions(context.service.db, plan.questions_id)

    def ask(question: Question, run: int | str) -> Answer:
        # A system that keeps its own sessions must not meet those of an earlier job, another repeat or a probe.
        session = UUID(make_id(context.job.id, str(run), question.conversation_id or question.id), version=4)
        return system.ask(question.model_copy(update={"conversation_id": str(session)}), question.id)

    def priced_answer(sample: RagSample, question: Question) -> Answer:
        # Each probe puts another question, so that a few which the system chokes on do not look like an outage.
        others = (questions[index % len(questions)] for index in count(sample.position + 1))
        call = partial(ask, question, sample.repeat)
        reply = retry_policy.with_retries(context, "rag.endpoint", call, lambda: ask(next(others), "probe"))
        if reply.usage:
            reply.usage = context.plan.bindings["rag.endpoint"].priced(reply.usage)
        return reply

    def answer(sample: RagSample, question: Question) -> Answer:
        asked = partial(priced_answer, sample, question)
        paid = partial(asking.within_budget, context, Usage(), asked, lambda made: made.usage)
        return share(context, lambda: [endpoint.model_dump(), question.model_dump(), sample.key], _ANSWER, paid)

    return answer


def _pipeline(plan: RagPlan, context: Context) -> _Answerer:
    assert plan.pipeline
    settings = plan.pipeline
    with _indexing:
        retriever = _retriever(context.service.db, plan.corpus_id, settings.of_index()).with_settings(settings)
    if "model" not in context.plan.bindings:
        return partial(_retrieve, retriever)
    model = context.model()
    info = model.describe()
    length = (context.plan.context_length or info.window or MAX_LENGTH) - info.thinking_tokens

    def build(question: Question, scale: float | None) -> tuple[Answer, Request]:
        tokens = rescaled(model.tokenizer(), scale).count_prompt
        messages, contexts = prepare(
            retriever, question.question, lambda m: tokens(Prompt(m)), length, question.history
        )
        blank = Answer(id=question.id, question=question.question, answer="", contexts=contexts)
        prompt = Prompt(messages)
        return blank, Request(prompt, settings.max_tokens, prompt_tokens=tokens(prompt))

    def example() -> list[str]:
        return build(load_questions(context.service.db, plan.questions_id)[0], None)[1].prompt.texts

    def answer(sample: RagSample, question: Question) -> Answer:
        wanted = context.plan.context_length if settings.fill else None
        made, reply = Sizing(context, wanted, partial(build, question), "pipeline", example).ask()
        asking.check_answered(context, reply)
        sample.cut_off = reply.cut_off
        sample.detail |= asking.reuse_label(reply)
        made.answer, sample.deep_rank = reply.text, _deep_rank(retriever, question, made)
        if not reply.reused:
            made.latency_ms, made.usage = reply.seconds * 1000, context.usage("model", reply)
        return made

    return answer


def _retrieve(retriever: Retriever, sample: RagSample, question: Question) -> Answer:
    contexts = retriever.retrieve(topic(question.question, question.history))
    made = Answer(id=question.id, question=question.question, answer="", contexts=contexts, passages_only=True)
    sample.deep_rank = _deep_rank(retriever, question, made)
    return made


def _deep_rank(retriever: Retriever, question: Question, made: Answer) -> int | None:
    """Return the rank of the first gold passage, if it was not sent."""
    if not question.spans or find_gold(question, made.contexts, None):
        return None
    found = find_gold(question, retriever.retrieve(topic(question.question, question.history), _DEEPEST), None)
    return found[0][0] + 1 if found else None


def is_beyond_the_corpus(plan: RagPlan, case: Case, db: Database) -> bool:
    """Tell whether a search for a question together with its gold answer finds no passage that holds that answer."""
    if case.question.spans or not case.golds or not 0 < sum(map(len, (case.corpus or {}).values())) <= _MOST_SEARCHED:
        return False
    with _indexing:
        retriever = _retriever(db, plan.corpus_id, PipelineSettings.model_validate({"retriever": "bm25"}))
    queries = (case.golds[0], f"{case.question.question} {case.golds[0]}")
    found = (each.text or "" for query in queries for each in retriever.retrieve(query, _SEARCHED))
    return all(holds_gold(text, case.golds) is False for text in found)


@lru_cache(maxsize=64)
def _endings(db: Database, job_id: str, questions_id: str) -> StreamEndings:
    """Return what this process has seen of how the job's system ends its streams."""
    return StreamEndings(load_questions(db, questions_id))


# A job's variants take turns, and a grid may cut the corpus in several ways.
@lru_cache(maxsize=8)
def _retriever(db: Database, corpus_id: str | None, settings: PipelineSettings) -> Retriever:
    return Retriever(load_corpus(db, corpus_id) or {}, settings, Cache(db))

"""Takes one of the user's questions through its two stages: getting the answer, and scoring it."""

from collections.abc import Iterator
from dataclasses import replace

from leadline.evaluations.base.context import Context
from leadline.evaluations.base.evaluation import Batch
from leadline.evaluations.base.inputs import fingerprint, identity, load_answers, load_corpus, load_questions
from leadline.evaluations.rag.answer import get_answer, is_beyond_the_corpus
from leadline.evaluations.rag.auditing import audit_sample
from leadline.evaluations.rag.conversations import Conversations, turn_strata
from leadline.evaluations.rag.labelling import is_said_to_answer
from leadline.evaluations.rag.rejudging import rejudge
from leadline.evaluations.rag.scoring import JobScorer, cause_of
from leadline.evaluations.rag.shapes import JudgesView, RagPlan, RagSample
from leadline.evaluations.rag.spec import OF_RETRIEVAL
from leadline.models.rag_system import preview_warning
from leadline.store.database import Database
from rag_eval.causes import find_gap
from rag_eval.judges.base import Failure
from rag_eval.metrics import METRICS, Case
from rag_eval.metrics.strata import find_strata
from rag_eval.records import Answer, Usage
from rag_eval.retrieval.locate import find_sources

_OF_RETRIEVAL = [METRICS[name] for name in OF_RETRIEVAL]
_NOTHING = Answer(id="", answer="")
_NO_ANSWER = Failure(kind="no_answer", message="The recorded answers have none for this question.")
_PREVIEWS = "The contexts look like cut previews, so true quotes and claims may count as misses. Give their full text."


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


def _answer_to_score(plan: RagPlan, sample: RagSample, context: Context) -> Answer | None:
    if plan.answers_id:
        return load_answers(context.service.db, plan.answers_id)[sample.position]
    answered = context.stored[sample.key]
    sample.cut_off, sample.deep_rank = answered.facts.get("cut_off", False), answered.facts.get("deep_rank")
    sample.detail |= {name: value for name, value in answered.detail.items() if name in ("reused", "shared")}
    return Answer.model_validate(answered.detail["answer"])


def _score(plan: RagPlan, sample: RagSample, answer: Answer, context: Context) -> None:
    db = context.service.db
    question = load_questions(db, plan.questions_id)[sample.position]
    turns = context.once(Conversations, plan)
    given = turns.in_place(sample, answer)
    # The judge gives its own opinion first, so that the result can say what a label moved, and a label can be undone.
    case = Case(
        question, given.model_copy(update={"refused": None}), load_corpus(db, plan.corpus_id), plan.quotes_are_citations
    )
    scorer = context.once(JobScorer, plan)
    scored, sample.judge_usage = scorer.score(case, _OF_RETRIEVAL if answer.passages_only else None)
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
        again, usage = scorer.score(case)
        sample.judge_usage = _added(sample.judge_usage, usage)
        cause = cause_of(plan, context.plan.gate, again)
        sample.as_answer, sample.errors = (
            JudgesView(scores=again.scores, failures=again.failures, cause=cause),
            again.errors,
        )
        sample.detail |= again.model_dump(mode="json", include={"claims", "sentences"})
    rejudge(plan, sample, case, context, scorer)
    audit_sample(plan, sample, case, context)


def _added(first: Usage | None, second: Usage | None) -> Usage | None:
    if not (first and second):
        return first or second
    return Usage(**{name: (count or 0) + (getattr(second, name) or 0) for name, count in first if count is not None})

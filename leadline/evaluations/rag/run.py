"""Takes a question of the domain set through its two stages: getting the answer, and scoring it."""

from collections.abc import Iterator

from leadline.evaluations.base.context import Context
from leadline.evaluations.base.evaluation import Batch
from leadline.evaluations.base.inputs import fingerprint, identity, load_answers, load_corpus, load_questions
from leadline.evaluations.rag.answer import get_answer
from leadline.evaluations.rag.auditing import audit_sample
from leadline.evaluations.rag.causes import cause_of
from leadline.evaluations.rag.conversations import Conversations, turn_strata
from leadline.evaluations.rag.judging import JobJudge
from leadline.evaluations.rag.own_checks import OwnChecks
from leadline.evaluations.rag.rejudging import rejudge
from leadline.evaluations.rag.shapes import RagPlan, RagSample
from leadline.models.rag_system import preview_warning
from leadline.store.database import Database
from rag_eval.judges.base import Failure
from rag_eval.metrics import Case, measure
from rag_eval.metrics.strata import find_strata
from rag_eval.records import Answer
from rag_eval.scoring.score import score_case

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
        get_answer(plan, sample, context)
    elif answer := _answer_to_score(plan, sample, context):
        _score(plan, sample, plan.style.apply(answer), context)
    else:
        sample.problem = _NO_ANSWER


def _answer_to_score(plan: RagPlan, sample: RagSample, context: Context) -> Answer | None:
    if plan.answers_id:
        return load_answers(context.service.db, plan.answers_id)[sample.position]
    answered = context.stored[sample.key]
    sample.cut_off = answered.facts.get("cut_off", False)
    sample.detail |= {name: value for name, value in answered.detail.items() if name in ("reused", "shared")}
    return Answer.model_validate(answered.detail["answer"])


def _score(plan: RagPlan, sample: RagSample, answer: Answer, context: Context) -> None:
    db = context.service.db
    question = load_questions(db, plan.questions_id)[sample.position]
    turns = context.once(Conversations, plan)
    case = Case(question, turns.in_place(sample, answer), load_corpus(db, plan.corpus_id), plan.quotes_are_citations)
    if plan.judged:
        case.judgement, sample.judge_usage = context.once(JobJudge, plan).judge(case)
        sample.unaudited = case.judgement.unaudited
        rejudge(plan, sample, context, context.once(JobJudge, plan).rejudge)
    own = context.once(OwnChecks, plan)
    own.grade(case, sample)
    measured, scored = measure(own.metrics, case), score_case(case)
    sample.scores, sample.ratios, sample.failures = measured.scores, measured.ratios, measured.failures
    own.note(case, sample)
    has_previews = plan.source != "pipeline" and preview_warning([answer])
    sample.warnings, sample.strata = [*case.judgement.warnings, *([_PREVIEWS] if has_previews else [])], scored.strata
    sample.cause = cause_of(plan, context.plan.gate, scored, measured.scores)
    sample.strata |= turn_strata(plan, db, question)
    sample.signs = None if case.abstained else case.citations.signs
    sample.latency_ms, sample.usage = answer.latency_ms, answer.usage
    sample.context_characters = sum(len(each.text or "") for each in answer.contexts) or None
    # Contexts that other samples hold are not stored again.
    borrowed = {"earlier_contexts"} - answer.model_fields_set
    sample.detail |= {
        "answer": case.answer.model_dump(mode="json", exclude_unset=True, exclude=borrowed),
        **scored.model_dump(mode="json", include={"citations", "gold", "abstained", "answer_in_contexts"}),
        **case.judgement.model_dump(mode="json", include={"claims", "risk"}),
    }
    audit_sample(plan, sample, case, context)

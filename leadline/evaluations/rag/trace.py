"""An answer to one of the user's questions, as a trace."""

from datetime import datetime

from leadline.evaluations.base.tracing import Tracer, root_of
from leadline.evaluations.rag.shapes import RagPlan, RagSample
from leadline.labels.kinds import KINDS, said
from leadline.tracing.answers import answer_steps, latency
from leadline.tracing.trace import Experiment, Step, Trace, TraceScore, finite_scores, make_id
from rag_eval.records import Question
from rag_eval.score import ScoredAnswer


def dataset_name(questions_id: str) -> str:
    """Name the dataset that all jobs with these questions share, and so can be compared in."""
    return f"leadline-{questions_id[:12]}"


def item_id(questions_id: str, index: int) -> str:
    return make_id(questions_id, str(index))


def trace_rag(plan: RagPlan, sample: RagSample, trace: Trace, tracer: Tracer) -> None:
    root, job = root_of(trace), tracer.job
    question = Question.model_validate(sample.detail["question"])
    trace.name, trace.observation = "rag answer", trace.root_id
    trace.experiment = Experiment(
        job.id,
        f"{job.name} ({job.id})",
        dataset_name(plan.questions_id),
        item_id(plan.questions_id, sample.position),
        question.answer,
    )
    root.input = question.question
    root.metadata |= {"question_id": question.id, "expected": question.answer, "strata": sample.strata}
    if scored := sample.scored:
        _add_answer(trace, root, sample, scored, plan.method.get("model"))
    if sample.failures:
        root.level = "ERROR"
        root.message = "; ".join(f"{name} was not scored: {why.message}" for name, why in sample.failures.items())
    if scored and (claims := [claim.model_dump() for claim in scored.claims]):
        at, about = trace.scored_at, {"judge": plan.judge_label, "risk": scored.risk}
        trace.steps.append(Step("claims", "evaluator", at, at, output=claims, metadata=about))
    # A score says who gave it, so that a local judge's is not taken for RAGAS's.
    reasons = (scored.reasons if scored else {}) | dict.fromkeys(plan.judged, plan.judge_label)
    reasons |= {
        kind.metric: "a person's label" for kind in KINDS.values() if said(sample.labels, kind.name) is not None
    }
    trace.scores += [TraceScore(each.name, each.value, reasons.get(each.name)) for each in finite_scores(sample.scores)]
    trace.scores += [TraceScore(name, hits / n, f"{hits} of {n}") for name, (hits, n) in sample.ratios.items() if n]
    if sample.cause:
        trace.scores.append(TraceScore("cause", sample.cause))
        root.level, root.message = root.level or "WARNING", root.message or sample.cause


def _add_answer(trace: Trace, root: Step, sample: RagSample, scored: ScoredAnswer, model: str | None) -> None:
    detail = sample.detail
    answer = scored.answer.model_copy(update={"question": scored.answer.question or root.input})
    citations = None if sample.problem else scored.citations
    root.end = datetime.fromisoformat(detail["answered_at"]) if "answered_at" in detail else root.end
    root.start, root.output, trace.release = root.end - latency(answer), answer.answer, answer.release
    root.metadata["application_trace"] = answer.trace_id
    trace.steps += answer_steps(answer, citations, root.start, model, scored.gold)

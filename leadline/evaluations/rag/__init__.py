"""The RAG checks: whether a RAG system's answers are right and stand on their sources."""

from leadline.evaluations.base.evaluation import Baselines, Evaluation, Part
from leadline.evaluations.rag.baseline import accept_baseline, renewed_baseline
from leadline.evaluations.rag.checks import brief_rag, change_criteria, rag_criteria, wanted_changes
from leadline.evaluations.rag.compare import compare_rag
from leadline.evaluations.rag.findings import explain
from leadline.evaluations.rag.labels import pair_with_auditor, summarise_audited
from leadline.evaluations.rag.plan import plan_rag
from leadline.evaluations.rag.report import change_sections, rag_notes, rag_sections, trace_rag
from leadline.evaluations.rag.run import blank_samples, prepare_to_store, run_rag
from leadline.evaluations.rag.shapes import RagPlan, RagResult, RagSample
from leadline.evaluations.rag.summary import excuse, keep_to_retrieval, spent_on, withhold_misread

_PIPELINE = "the built-in pipeline (as `rag` has no `answers` or `endpoint`, and asks for more than `metrics: [spans]`)"


def _review(part: Part[RagPlan, RagSample]) -> None:
    keep_to_retrieval(part)
    withhold_misread(part)
    excuse(part)
    pair_with_auditor(part)


RAG: Evaluation[RagPlan, RagSample, RagResult] = Evaluation(
    name="rag",
    title="The RAG part of the job",
    axis="rag",
    path=("rag",),
    plan_type=RagPlan,
    sample_type=RagSample,
    plan=plan_rag,
    blanks=blank_samples,
    run=run_rag,
    before_storing=prepare_to_store,
    review=_review,
    summarise=summarise_audited,
    criteria=rag_criteria,
    sections=rag_sections,
    baselines=Baselines(
        brief=brief_rag,
        obstacle=accept_baseline,
        compare=compare_rag,
        criteria=change_criteria,
        wanted=wanted_changes,
        sections=change_sections,
        renew=renewed_baseline,
    ),
    coverage=lambda result: next((each for each in result.coverage.values() if not each.enough), None),
    notes=rag_notes,
    explain=explain,
    spent=spent_on,
    trace=trace_rag,
    model_use=lambda spec: _PIPELINE if spec.source == "pipeline" else None,
    can_do_without_model=lambda spec: spec.needs_no_reply,
    earlier_stages={"answer": "answer"},
    last_stage="score",
    plans_early=True,
    if_absent="The RAG checks: the job has no `rag` section.",
)

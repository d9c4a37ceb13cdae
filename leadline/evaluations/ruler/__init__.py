"""RULER: whether the model uses its context, by synthetic tasks."""

from leadline.core.results import Coverage
from leadline.evaluations.base.evaluation import Baselines, Evaluation, Rounds
from leadline.evaluations.ruler.checks import drop_criteria, ruler_criteria
from leadline.evaluations.ruler.compare import baseline_obstacle, brief_ruler, compare_ruler
from leadline.evaluations.ruler.fast.course import counted_samples, next_round
from leadline.evaluations.ruler.plan import plan_ruler
from leadline.evaluations.ruler.report import change_sections, ruler_notes, ruler_sections
from leadline.evaluations.ruler.run import blank_samples, run_ruler, trace_ruler
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import RulerPlan, RulerResult
from leadline.evaluations.ruler.summary import summarise_ruler

RULER: Evaluation[RulerPlan, RulerSample, RulerResult] = Evaluation(
    name="ruler",
    title="RULER",
    axis="ruler",
    path=("ruler",),
    plan_type=RulerPlan,
    sample_type=RulerSample,
    plan=plan_ruler,
    blanks=blank_samples,
    run=run_ruler,
    summarise=summarise_ruler,
    criteria=ruler_criteria,
    sections=ruler_sections,
    baselines=Baselines(
        brief=brief_ruler,
        obstacle=baseline_obstacle,
        compare=compare_ruler,
        criteria=drop_criteria,
        wanted=lambda part: [] if part.job.gate.ruler_drop is None else ["ruler_drop"],
        sections=change_sections,
    ),
    coverage=lambda result: Coverage.total((row.coverage.scored, row.coverage.planned) for row in result.lengths),
    notes=ruler_notes,
    trace=trace_ruler,
    rounds=Rounds(applies=lambda plan: plan.schedule is not None, more_work=next_round, counted=counted_samples),
    if_absent="The model's use of a long context: the job has no `ruler` section.",
)

"""The sweep: how a model's reading of the user's own corpus holds up with length, depth and near misses."""

from leadline.core.results import Coverage
from leadline.evaluations.base.evaluation import Evaluation
from leadline.evaluations.base.series import by_series
from leadline.evaluations.sweep.plan import plan_sweep
from leadline.evaluations.sweep.report import sweep_criteria, sweep_notes, sweep_sections
from leadline.evaluations.sweep.run import blank_samples, run_sweep, trace_sweep
from leadline.evaluations.sweep.shapes import SweepPlan, SweepResult, SweepSample
from leadline.evaluations.sweep.summary import summarise_sweep, sweep_series

SWEEP: Evaluation[SweepPlan, SweepSample, SweepResult] = Evaluation(
    name="sweep",
    title="The sweep",
    axis="rag",
    path=("rag", "sweep"),
    plan_type=SweepPlan,
    sample_type=SweepSample,
    plan=plan_sweep,
    blanks=blank_samples,
    run=run_sweep,
    summarise=summarise_sweep,
    criteria=sweep_criteria,
    sections=sweep_sections,
    baselines=by_series(sweep_series, "rag", "sweep_drop"),
    coverage=lambda result: Coverage.total((row.scored, row.planned) for row in result.lengths),
    notes=sweep_notes,
    trace=trace_sweep,
    model_use=lambda _: "the sweep",
    plans_early=True,
)

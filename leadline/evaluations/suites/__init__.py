"""Benchmarks on real documents, as further suites in a job."""

from leadline.evaluations.base.evaluation import Evaluation
from leadline.evaluations.base.series import by_series
from leadline.evaluations.suites.plan import check_suites, plan_suites
from leadline.evaluations.suites.report import suite_criteria, suite_notes, suite_sections
from leadline.evaluations.suites.run import blank_samples, run_suite, trace_suite
from leadline.evaluations.suites.shapes import ASKED, ASKING, SuitePlan, SuiteResult, SuiteSample
from leadline.evaluations.suites.summary import spent_on_suites, suite_series, summarise_suites

SUITES: Evaluation[list[SuitePlan], SuiteSample, list[SuiteResult]] = Evaluation(
    name="suite",
    title="`suites`",
    axis="suite",
    path=("suites",),
    plan_type=list[SuitePlan],
    sample_type=SuiteSample,
    plan=plan_suites,
    quick_check=check_suites,
    blanks=blank_samples,
    run=run_suite,
    summarise=summarise_suites,
    criteria=suite_criteria,
    notes=suite_notes,
    sections=suite_sections,
    baselines=by_series(suite_series, "suite", "suite_drop"),
    spent=spent_on_suites,
    trace=trace_suite,
    earlier_stages={ASKING: ASKED},
)

"""Asks the model one case of a suite, scores its reply, and describes the sample in a trace."""

from collections.abc import Iterator

from leadline.errors import USER_FAULTS
from leadline.evaluations.base import asking
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.evaluation import Batch
from leadline.evaluations.base.tracing import Tracer, root_of, trace_reply
from leadline.evaluations.suites.judging import ReplyJudge
from leadline.evaluations.suites.shapes import ASKED, ASKING, SuitePlan, SuiteSample
from leadline.models.base import Request
from leadline.store import blobs
from leadline.store.database import Database
from leadline.tracing.trace import Trace
from rag_eval.judges.base import Failure, Unscorable
from ruler.documents import scoring
from ruler.documents.cases import SuiteCase
from ruler.documents.catalog import CATALOG


def blank_samples(_: list[SuitePlan], unit: Batch, _db: Database) -> Iterator[SuiteSample]:
    for key, planned in zip(unit.samples, unit.payload["facts"], strict=True):
        yield SuiteSample(key=key, **planned)


def planned_cases(db: Database, unit: Batch) -> dict[str, SuiteCase]:
    """Load what a unit is to ask, by the samples' keys."""
    cases = db.look(lambda session: blobs.get_json(session, unit.payload["cases_id"]))
    return dict(zip(unit.samples, map(SuiteCase.model_validate, cases), strict=True))


def run_suite(plans: list[SuitePlan], sample: SuiteSample, context: Context) -> None:
    plan, case = next(plan for plan in plans if plan.name == sample.suite), context.once(_cases, plans)[sample.key]
    if asked := context.stored.get(sample.key):
        earlier = SuiteSample.model_validate(asked.facts)
        sample.usage, sample.latency_ms, sample.cut_off = earlier.usage, earlier.latency_ms, earlier.cut_off
        sample.detail = dict(asked.detail)
    else:
        sample.detail = {"references": case.references, "scorer": case.scorer, "tokens": case.tokens}
        limit, seed = plan.limit_for(case.part), plan.seed_for(sample)
        request = Request(case.prompt, limit, plan.temperature, seed=seed, prompt_tokens=case.tokens)
        asking.answer(context, sample, request)
    if context.unit.kind == ASKING:
        sample.detail[ASKED] = True
    else:
        _score(plan, case, sample, context)


def _score(plan: SuitePlan, case: SuiteCase, sample: SuiteSample, context: Context) -> None:
    # Bare text ends in the cue, so the reply goes on from it.
    text = sample.detail["reply"].lstrip() if case.chat else case.cue + sample.detail["reply"]
    if grade := CATALOG[plan.name].grade:
        judge = ReplyJudge(plan.entailment, context)
        try:
            graded = grade(case, text, judge)
            sample.score, sample.measures = graded.score, dict(graded.measures)
        except Unscorable as error:
            sample.problem = error.failure
        except USER_FAULTS as error:
            sample.problem = Failure(kind="judge_setup", message=str(error))
        sample.judge_usage = judge.take_usage()
    else:
        sample.score = scoring.score(case.scorer, text, case.references, case.cue)
        sample.off_format = scoring.is_off_format(case.scorer, text, case.cue)
    sample.cut_off = sample.cut_off and scoring.cut_matters(case.scorer, text, sample.score or 0)


def _cases(_: list[SuitePlan], context: Context) -> dict[str, SuiteCase]:
    return planned_cases(context.service.db, context.unit)


def trace_suite(plans: list[SuitePlan], sample: SuiteSample, trace: Trace, tracer: Tracer) -> None:
    root = root_of(trace)
    root.input = sample.question
    root.metadata |= {"question_id": sample.question_id, "expected": sample.detail.get("references"), **sample.groups}
    trace_reply(plans, sample, trace, tracer)
    trace.name = f"suite {sample.suite}"

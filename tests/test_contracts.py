"""What every metric and every kind of evaluation owes the rest of Leadline."""

from dataclasses import dataclass, replace
from functools import partial

import pytest
from sqlmodel import select

from leadline.config.settings import Settings
from leadline.core.shapes import parse
from leadline.engine.jobs.create import create_job
from leadline.engine.jobs.samples import load_samples
from leadline.engine.traces import JobTraces
from leadline.engine.units import lost_samples
from leadline.evaluations import EVALUATIONS
from leadline.evaluations.base.plan import BaselinePlan, Plan
from leadline.gate.thresholds import Gate
from leadline.monitors.rules import Rules
from leadline.reports.files import make_report
from leadline.reports.outline import sections_of
from leadline.results.summary import make_parts, summarise
from leadline.service import Service, open_service
from leadline.spec import load_job
from leadline.store.tables import Job, Sample, Unit
from rag_eval.judges.base import Failure, Judgement
from rag_eval.judges.words import AbsentJudge, WordJudge
from rag_eval.metrics import METRICS, Case
from rag_eval.records import Answer, Context, Question, Span, Step
from rag_eval.score import score
from tests.driving import finish
from tests.release import story
from tests.standins.model_server import ModelServer

pytestmark = pytest.mark.slow
TEXT = "Returns are accepted within 30 days of delivery."
GOLD = {"answer": "30 days", "spans": [Span(document="d", start=28, end=35, text="30 days")]}
QUESTIONS = [Question(id="q", question="How long?", **own) for own in ({}, GOLD, {"type": "unanswerable"})]
CONTEXTS = [{}, {"contexts": []}, {"contexts": [Context(id="1")]}, {"contexts": [Context(id="1", text=TEXT)]}]
CONTEXTS.append(CONTEXTS[-1] | {"steps": [Step(name="search", error="timeout"), Step(name="search")]})
REPLIES = ["", "I don't know.", 'It is "within 30 days of delivery" [1].', 'A year [1: "for up to a whole year"] [7].']
CASES = [
    (question, Answer(id="q", answer=reply, **contexts))
    for question in QUESTIONS
    for contexts in CONTEXTS
    for reply in REPLIES
]
LOST = Failure(kind="unavailable", message="The server is down.")
each_metric = pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
each_evaluation = pytest.mark.parametrize("evaluation", EVALUATIONS.values(), ids=EVALUATIONS)


class HalfJudge(WordJudge):
    """Gives every metric that it is asked for a half."""

    def support(self, exchange, roles, metrics):
        return Judgement(scores=dict.fromkeys(metrics, 0.5))


def scored_by(metric, judge):
    return score((Case(question, answer, {"d": TEXT}) for question, answer in CASES), [metric], judge)


@each_metric
def test_a_metric_gives_a_share_or_nothing_whatever_the_answer(metric):
    found = scored_by(metric, HalfJudge())
    shares = [share for each in found for share in each.scores.values()]
    shares += [hits / total for each in found for hits, total in each.ratios.values() if total]
    assert shares
    assert all(0 <= share <= 1 for share in shares)
    assert not any(each.scores for each in found if each.abstained and metric.of_answers)


@pytest.mark.parametrize("metric", [each for each in METRICS.values() if each.judged or each.ask], ids=lambda m: m.name)
def test_a_judges_failure_is_never_a_score(metric):
    found = [each for each in scored_by(metric, AbsentJudge(LOST)) if each.answer.answer and not each.abstained]
    assert not any(each.scores for each in found)
    assert {metric.name: LOST} in [each.failures for each in found]


@each_metric
def test_gate_keys_and_monitor_rules_follow_from_a_metric(metric):
    keys = (metric.name, metric.change_name)
    if metric.in_jobs:
        assert [Gate().threshold(key) for key in keys] == [metric.target, metric.drop]
        assert [parse(Gate, {key: 0.25}).threshold(key) for key in keys] == [0.25, 0.25]
    if metric.alerting:
        assert getattr(Rules(), metric.name, None) == metric.alerting.line
        assert getattr(Rules(), metric.change_name, None) == metric.alerting.change


@dataclass
class Finished:
    service: Service
    job: Job
    view: object

    @property
    def plan(self):
        return Plan.model_validate(self.job.plan)

    def rows(self, table, *conditions):
        query = select(table).where(table.job_id == self.job.id, *conditions)
        return self.service.db.look(lambda session: session.exec(query).all())

    def parts(self, plan, baseline=None):
        return self.service.db.look(lambda s: make_parts(plan, partial(load_samples, s, self.job.id), baseline))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One job with every kind of evaluation."""
    folder = tmp_path_factory.mktemp("contracts")
    service = open_service(Settings(home=folder, database_url=None, broker_url=None))
    with ModelServer(reply=story.reply) as model:
        spec = load_job(story.write_job(folder, model.url))
        spec.ruler.mode, spec.ruler.lengths = "canonical", [2048]
        view = finish(service, create_job(service, spec, trusted=True).id)
        yield Finished(service, service.db.look(lambda session: session.get(Job, view.id)), view)
    service.db.engine.dispose()


@each_evaluation
def test_every_planned_sample_is_stored_once_and_scored(finished, evaluation):
    planned = [key for unit in finished.rows(Unit, Unit.kind == evaluation.stages[-1]) for key in unit.samples]
    stored = finished.rows(Sample, Sample.axis == evaluation.name)
    assert planned
    assert sorted(planned) == sorted(sample.key for sample in stored)
    assert {(sample.done, sample.problem, sample.key.partition(":")[0]) for sample in stored} == {
        (True, None, evaluation.name)
    }


@each_evaluation
def test_an_evaluation_whose_requests_all_failed_is_unmeasured_and_never_a_zero(finished, evaluation):
    units = finished.rows(Unit, Unit.kind == evaluation.stages[-1])
    lost = [sample for unit in units for sample in lost_samples(finished.service.db, finished.plan, unit, LOST)]
    parts = dict(finished.parts(finished.plan))
    parts[evaluation.name] = replace(parts[evaluation.name], samples=lost)
    result, _ = summarise(finished.plan, parts)
    assert {sample.columns().score for sample in lost} == {None}
    assert [problem.count for problem in result.problems if problem.kind == LOST.kind] == [len(lost)]
    before = {check.name: check.outcome for check in finished.view.checks}
    assert {check.outcome for check in result.checks if check.outcome != before.get(check.name)} <= {"unmeasured"}
    assert any(check.outcome == "unmeasured" and check.axis == evaluation.axis for check in result.checks)


@each_evaluation
def test_a_job_is_no_worse_than_itself_as_a_baseline(finished, evaluation):
    plan = finished.plan.model_copy(update={"baseline": BaselinePlan(label="itself", scores_id="")})
    parts = finished.parts(plan, finished.view.scores)
    result, _ = summarise(plan, parts)
    wanted = set(evaluation.baselines.wanted(parts[evaluation.name]))
    change = result.comparison.change_in(evaluation.name)
    assert wanted
    assert {check.name: check.value for check in result.checks if check.name in wanted} == dict.fromkeys(wanted, 0)
    assert all(section.table for section in evaluation.baselines.sections("Change", change))
    assert result.comparison.warnings == []


@each_evaluation
def test_an_evaluation_is_in_reports_and_traces(finished, evaluation):
    [section, *_] = sections_of(finished.view, evaluation)
    assert section.table
    assert section.title in make_report(finished.service, finished.job.id, "md").decode()
    trace = JobTraces(finished.service, finished.job).make(finished.rows(Sample, Sample.axis == evaluation.name)[0])
    assert trace.root.output
    assert {score.name for score in trace.scores} > {"passed"}

"""Scores a job's answers, once its judge has passed its test."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy.util import memoized_property
from sqlmodel import col, select

from leadline import judges
from leadline.checks import as_metric, load_function
from leadline.errors import USER_FAULTS
from leadline.evaluations.base.asking import JobLlm
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.inputs import load_answer, load_answers
from leadline.evaluations.base.plan import Role
from leadline.evaluations.base.sharing import once_a_run
from leadline.evaluations.rag.shapes import RagPlan
from leadline.gate.thresholds import Gate
from leadline.store.blobs import Cache
from leadline.store.tables import Sample
from rag_eval.causes import FAITHFUL, failure_cause
from rag_eval.judges import local, planted
from rag_eval.judges.base import Failure, Judge, Unscorable
from rag_eval.judges.words import WORDS, AbsentJudge
from rag_eval.metrics import Case, Metric, metric_named
from rag_eval.records import Usage
from rag_eval.score import ScoredAnswer, score

T = TypeVar("T")
_TEST, _NOTHING = TypeAdapter(planted.JudgeTest), TypeAdapter[None](None)
_BEFORE_TEST = 4
_UPGRADED = "The job began under another release of the local judge, so its scores are of two judges. Run it afresh."


class JobScorer:
    """Scores the answers of one unit."""

    role: Role = "judge"

    def __init__(self, plan: RagPlan, context: Context) -> None:
        self._plan, self._context = plan, context
        self._llm = JobLlm(context, self.role) if self.role in context.plan.bindings else None

    def score(self, case: Case, metrics: Sequence[Metric] | None = None) -> ScoredAnswer:
        """Score an answer by the job's metrics, or by these."""
        metrics = self._metrics if metrics is None else metrics
        failure = self._test_failure
        if not failure:
            try:
                [scored] = score([case], metrics, self._judge)
                if local.is_other_release(self._plan.method.get("judge"), self._judge.identity):
                    scored.warnings.append(_UPGRADED)
            except (*USER_FAULTS, Unscorable) as error:
                failure = _as_failure(error)
        if failure:
            # A judge that cannot be used costs only its own metrics.
            [scored] = score([case], metrics, AbsentJudge(failure))
        return scored

    def take_usage(self) -> Usage | None:
        """Return what the judge's requests have cost since this was last called."""
        return self._llm.take_usage() if self._llm else None

    def reason_not_to_ask(self) -> Failure | None:
        """Return why another question would be paid for in vain: the judge cannot be loaded, or has failed its test."""
        if not self._plan.judged:
            return None
        # An endpoint that has workers of its own may be out of this one's reach, or they may have no judge installed.
        if any(binding.workers for binding in self._context.plan.bindings.values()):
            test = self._context.plan.judge_tests.get(self.role)
            return test.failure if test else None
        if self.role in self._context.plan.judge_tests or len(self._first_answered(_BEFORE_TEST)) == _BEFORE_TEST:
            return self._test_failure
        return self._loading_failure

    # On Python 3.11, all instances share `cached_property`'s lock, so one stuck judge would hold up every job.
    @memoized_property
    def _metrics(self) -> list[Metric]:
        load = partial(load_function, self._context.service.functions, stop=self._context.stop)
        own = {check.name: as_metric(check, load) for check in self._plan.checks}
        return [own.get(name) or metric_named(name) for name in self._plan.metrics]

    @memoized_property
    def _loading_failure(self) -> Failure | None:
        try:
            llm = self._llm.fresh if self._llm else None
            self._once("warm up", _NOTHING, lambda: planted.warm_up(self._make(llm, None)))
        except (*USER_FAULTS, Unscorable) as error:
            return _as_failure(error)
        return None

    @memoized_property
    def _test_failure(self) -> Failure | None:
        if not self._plan.judged:
            return None
        try:
            test = self._once("test", _TEST, self._examine)
        except (*USER_FAULTS, Unscorable) as error:
            return _as_failure(error)
        if self._context.plan.judge_tests.get(self.role) != test:
            self._context.amend_plan(lambda plan: plan.judge_tests.update({self.role: test}))
        return test.failure

    def _examine(self) -> planted.JudgeTest:
        db, llm = self._context.service.db, self._llm
        if self._plan.answers_id:
            answers = list(islice(filter(None, load_answers(db, self._plan.answers_id)), planted.MOST_ANSWERS))
        else:
            details = self._first_answered(planted.MOST_ANSWERS)
            answers = [load_answer(db, detail["answer"]) for detail in details if "answer" in detail]
        # Stored replies would test the weights that the name once stood for.
        return planted.examine(
            self._make(llm.fresh, None) if llm and not llm.endpoint.revision else self._judge, answers
        )

    def _first_answered(self, most: int) -> Sequence[Mapping[str, Any]]:
        """Return the details of the job's first samples that got a reply."""
        ours = select(Sample.detail).where(Sample.job_id == self._context.job.id, Sample.axis == "rag")
        first = ours.where(col(Sample.problem).is_(None)).order_by(col(Sample.position)).limit(most)
        return self._context.service.db.look(lambda session: session.exec(first).all())

    def _once(self, step: str, kind: TypeAdapter[T], make: Callable[[], T]) -> T:
        name = [step, self.role, self._plan.method.get("judge")]
        return self._llm.once(name, kind, make) if self._llm else once_a_run(self._context, name, kind, make)

    @memoized_property
    def _judge(self) -> Judge:
        if not (self._plan.judged or any(check.rubric for check in self._plan.checks)):
            return WORDS
        llm = self._llm.cached if self._llm else None
        return self._make(llm, Cache(self._context.service.db, job_id=self._context.job.id))

    def _make(self, llm: judges.Llm | None, verdicts: Cache | None) -> Judge:
        screen = self._context.plan.screen and self.role == "judge"
        return judges.make_judge(judges.Setup(self._plan.local_judge, llm, screen, verdicts, self._plan.top_passages))


def _as_failure(error: Exception) -> Failure:
    return error.failure if isinstance(error, Unscorable) else Failure(kind="judge_setup", message=str(error))


def cause_of(plan: RagPlan, gate: Gate, scored: ScoredAnswer) -> str | None:
    """Return why an answer failed, if it did by what this job scores and its gate asks for."""
    threshold = gate.threshold("faithfulness")
    usual = 1 if gate.threshold("unfaithful_rate") is not None else FAITHFUL
    cause = failure_cause(scored, threshold if threshold is not None and threshold < FAITHFUL else usual)
    is_incomplete = scored.scores.get("completeness", 1) < (gate.threshold("completeness") or 0)
    if cause in (None, "cited_wrongly") and is_incomplete:
        return "incomplete"
    if cause != "cited_wrongly":
        return cause
    must_cite = (plan.asked_to_cite or plan.seems_to_cite) and gate.threshold("uncited_rate") is not None
    need_not_cite = scored.citations.uncited and not must_cite
    return None if need_not_cite or "citation_miss_rate" not in plan.metrics else cause

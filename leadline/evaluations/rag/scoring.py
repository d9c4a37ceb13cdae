"""Scores a job's answers, with a judge whose requests keep to the job's budget and wait out its outages."""

from collections.abc import Sequence
from functools import cached_property, partial

from leadline import judges
from leadline.checks.functions import load_function
from leadline.checks.metrics import as_metric
from leadline.config.endpoints import ModelEndpoint
from leadline.errors import USER_FAULTS
from leadline.evaluations.base import asking
from leadline.evaluations.base.access import job_endpoint
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.plan import Role
from leadline.evaluations.rag.shapes import RagPlan
from leadline.gate.thresholds import Gate
from leadline.models.base import Reply, Request
from leadline.store.blobs import Cache
from rag_eval.causes import FAITHFUL, failure_cause
from rag_eval.judges import local
from rag_eval.judges.base import Failure, Judge
from rag_eval.judges.words import WORDS, AbsentJudge
from rag_eval.metrics import Case, Metric, metric_named
from rag_eval.records import Usage
from rag_eval.score import ScoredAnswer, score

_UPGRADED = "The job began under another release of the local judge, so its scores are of two judges. Run it afresh."


class JobScorer:
    """Scores the answers of one unit."""

    role: Role = "judge"

    def __init__(self, plan: RagPlan, context: Context) -> None:
        self._plan, self._context = plan, context
        self._replies: list[Reply] = []
        load = partial(load_function, context.service.functions, stop=context.stop)
        own = {check.name: as_metric(check, load) for check in plan.checks}
        self._metrics = [own.get(name) or metric_named(name) for name in plan.metrics]

    def score(self, case: Case, metrics: Sequence[Metric] | None = None) -> tuple[ScoredAnswer, Usage | None]:
        """Score it by the job's metrics, or by these, and say what that cost."""
        self._replies, metrics = [], self._metrics if metrics is None else metrics
        try:
            [scored] = score([case], metrics, self._judge)
            if local.is_other_release(self._plan.method.get("judge"), self._judge.identity):
                scored.warnings.append(_UPGRADED)
        except USER_FAULTS as error:
            # A judge that cannot be set up costs only its own metrics.
            [scored] = score([case], metrics, AbsentJudge(Failure(kind="judge_setup", message=str(error))))
        return scored, self._context.usage(self.role, *self._replies) if self._replies else None

    @cached_property
    def _judge(self) -> Judge:
        if not (self._plan.judged or any(check.rubric for check in self._plan.checks)):
            return WORDS
        context, llm = self._context, None
        if self.role in context.plan.bindings:
            endpoint, _ = job_endpoint(context.service, context.job, self.role, ModelEndpoint)
            model = context.model(self.role)
            llm = judges.Llm(model, judges.reply_cache(context.service.db, endpoint, model), self._complete)
        screen = context.plan.screen and self.role == "judge"
        return judges.make_judge(judges.Setup(self._plan.local_judge, llm, screen, Cache(context.service.db)))

    def _complete(self, request: Request) -> Reply:
        self._replies.append(asking.ask(self._context, self.role, request))
        return self._replies[-1]


def cause_of(plan: RagPlan, gate: Gate, scored: ScoredAnswer) -> str | None:
    """Return why an answer failed, if it did by what this job scores and its gate asks for."""
    threshold = gate.threshold("faithfulness")
    usual = 1 if gate.threshold("unfaithful_rate") is not None else FAITHFUL
    cause = failure_cause(scored, threshold if threshold is not None and threshold < FAITHFUL else usual)
    if cause != "cited_wrongly":
        return cause
    must_cite = (plan.asked_to_cite or plan.seems_to_cite) and gate.threshold("uncited_rate") is not None
    need_not_cite = scored.citations.uncited and not must_cite
    return None if need_not_cite or "citation_miss_rate" not in plan.metrics else cause

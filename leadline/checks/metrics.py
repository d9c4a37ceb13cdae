"""Makes a `Metric` of each check."""

from collections.abc import Callable
from functools import cache, partial

from leadline.checks.spec import CheckSpec
from leadline.errors import USER_FAULTS
from rag_eval.checks.patterns import forbid, require
from rag_eval.checks.scores import given_score
from rag_eval.judges.base import Failure, Judge, Rubric
from rag_eval.metrics import Alerting, Case, Count, Metric, own_metric
from rag_eval.metrics.metric import from_judgement

Measure = Callable[[Case], Count | Failure | None]
# A monitor tests a rate, which needs some room. One failure in its largest window is still over this.
_ALMOST_ALL = 0.99995


def as_metric(check: CheckSpec, load: Callable[[CheckSpec], Measure]) -> Metric:
    """Make the metric. A function is loaded when it is first needed, so that showing figures runs no user's code."""
    alerting = Alerting(line=min(check.min or 0, _ALMOST_ALL) or None, change=check.drop or None, fault=check.name)
    if check.rubric:
        return rubric_metric(check.name, Rubric(check.rubric, check.with_contexts), alerting)
    return own_metric(check.name, measure=_measure(check, load), alerting=alerting)


def rubric_metric(name: str, rubric: Rubric, alerting: Alerting | None = None) -> Metric:
    def ask(judge: Judge, case: Case) -> bool:
        is_kept, case.judgement.reasons[name] = judge.rubric(case.exchange, rubric)
        return is_kept

    return own_metric(name, measure=from_judgement(name), judged=True, ask=ask, alerting=alerting)


def _measure(check: CheckSpec, load: Callable[[CheckSpec], Measure]) -> Measure:
    if check.forbid:
        return partial(forbid, check.name, check.forbid)
    if check.require:
        return partial(require, check.name, check.require)
    if check.score:
        return partial(given_score, check.score, check.scale)

    @cache
    def loaded() -> Measure:
        try:
            return load(check)
        except USER_FAULTS as error:
            failure = Failure(kind="check_setup", message=str(error))
            return lambda _: failure

    return lambda case: loaded()(case)

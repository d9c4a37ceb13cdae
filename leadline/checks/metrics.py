"""Makes a `Metric` of each check. An API caller may name only the functions that the operator has listed."""

import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial

from leadline.checks.spec import CheckSpec
from leadline.config.settings import Settings, listed, load_settings
from leadline.core.shapes import suggest
from leadline.errors import USER_FAULTS, InputError, field_named
from leadline.models.function_system import Function, FunctionSystem, find_function
from rag_eval.checks.functions import FunctionCheck
from rag_eval.checks.patterns import forbid, require
from rag_eval.checks.scores import given_score
from rag_eval.judges.base import Failure, Judge, Rubric
from rag_eval.metrics import Alerting, Case, Count, Metric, own_metric
from rag_eval.metrics.metric import from_judgement

Measure = Callable[[Case], Count | Failure | None]
# A monitor tests a rate, which needs some room. One failure in its largest window is still over this.
_ALMOST_ALL = 0.99995
_TIMEOUT_SECONDS = 120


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


def allowed(check: CheckSpec, settings: Settings, *, trusted: bool) -> CheckSpec:
    """Return the check with its function as `module:name`, or refuse it. Nothing is imported."""
    if not check.function:
        return check
    entries = (entry.rpartition("=") for entry in listed(settings.checks))
    named = {(name or path).strip(): path.strip() for name, _, path in entries}
    if check.function in named or (check.function in named.values() and not trusted):
        return check.model_copy(update={"function": named.get(check.function, check.function), "folder": None})
    if not trusted:
        raise InputError(
            f"checks: {check.name}: over the API, `function` is one that the operator has listed in LEADLINE_CHECKS, "
            f"as in priced=mychecks:has_price; {suggest(check.function, named)}"
        )
    if ":" not in check.function:
        raise InputError(f"checks: {check.name}: write `function` as module:name, such as mychecks:has_price")
    return check


def load_function(
    given: Mapping[str, Function], check: CheckSpec, stop: threading.Event | None = None
) -> FunctionCheck:
    """Load the function of a check that is allowed."""
    assert check.function
    if check.folder and check.folder not in sys.path and check.function not in given:
        sys.path.insert(0, check.folder)
    with field_named(f"checks: {check.name}"):
        function = find_function(given, check.function.replace(".py:", ":"))
        runner = FunctionSystem(function, _TIMEOUT_SECONDS, stop)
        return FunctionCheck(check.name, function.target, lambda call: runner.call(call)[0])


def load_listed(check: CheckSpec) -> FunctionCheck:
    """Load the function of a monitor's check, if the operator's list still holds it."""
    return load_function({}, allowed(check, load_settings(), trusted=False))

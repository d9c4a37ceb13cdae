"""The user's own checks in a job: which there are, and how they enter its plan."""

from leadline.checks.functions import allowed, load_function
from leadline.checks.spec import MOST_CHECKS, CheckSpec, name_fault
from leadline.config.endpoints import ModelEndpoint
from leadline.core.shapes import suggest
from leadline.errors import InputError
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.rag.domain import DomainSet
from leadline.evaluations.rag.shapes import RagPlan
from leadline.evaluations.rag.spec import RagSpec
from leadline.gate.thresholds import Gate


def plan_checks(spec: RagSpec, domain: DomainSet, draft: Draft) -> list[CheckSpec]:
    """Return the job's checks, having refused any that could not run."""
    checks = [allowed(check, draft.service.settings, trusted=draft.plan.trusted) for check in spec.checks]
    given: dict[str, list[float]] = {}
    for name, score in (pair for answer in domain.answers or () if answer for pair in answer.scores.items()):
        given.setdefault(name, []).append(score)
    for check in checks:
        if check.function:
            load_function(draft.service.functions, check)
        elif check.rubric and not isinstance(draft.judge, str | ModelEndpoint):
            raise InputError(f"checks: {check.name}: a rubric is read by a language model; give the job one as `judge`")
        elif check.score and check.score not in given and spec.source != "endpoint":
            why = suggest(check.score, given) if given else "add `scores` or `thumbs` to the answers' rows"
            raise InputError(f"checks: {check.name}: no answer has the score '{check.score}'; {why}")
    return [*checks, *_unnamed_scores(checks, given)][:MOST_CHECKS]


def _unnamed_scores(checks: list[CheckSpec], given: dict[str, list[float]]) -> list[CheckSpec]:
    """Show, without gating them, the scores from 0 to 1 that the rows bring and no check names."""
    used = {name for check in checks for name in (check.name, check.score)} | set(Gate.model_fields)
    return [
        CheckSpec(name=name, score=name, min=None, drop=None)
        for name, scores in given.items()
        if name not in used and not name_fault(name) and 0 <= min(scores) <= max(scores) <= 1
    ]


def add_checks(plan: RagPlan, checks: list[CheckSpec], draft: Draft) -> None:
    """Put the checks among the plan's metrics, in its method and in the gate."""
    plan.checks = checks
    plan.metrics += [check.name for check in checks]
    for check in checks:
        judge = {"judge": draft.models["judge"].describe().name} if check.rubric else {}
        if check.min is not None or check.drop is not None:
            plan.method[f"check {check.name}"] = check.definition | judge
    if shown := [check.name for check in checks if check.min is None]:
        draft.plan.not_tested.append(f"Shown, and not checked: {', '.join(shown)}.")
    own = {key: value for check in checks for key, value in check.thresholds.items()}
    draft.plan.gate = draft.plan.gate.model_copy(update={"own": own})

"""How an agent's tool calls went."""

from rag_eval.judges.base import Failure
from rag_eval.metrics.case import Case
from rag_eval.metrics.metric import Alerting, Count, Metric
from rag_eval.records import Answer

TOOLS_FAILED = Failure(
    kind="tools_failed",
    message="Every tool call of the agent failed, so it had nothing to answer from. Fix the tool and run again; each "
    "sample's steps show the error.",
)


def has_only_failures(answer: Answer) -> bool:
    """Tell whether every call failed and left the model without a passage. That says nothing of its quality."""
    return bool(answer.steps) and all(step.error for step in answer.steps or ()) and not answer.contexts


def _failed_steps(case: Case) -> Count | None:
    steps = case.answer.steps
    return (sum(bool(step.error) for step in steps), len(steps)) if steps else None


FAILED_STEP_RATE = Metric(
    name="failed_step_rate",
    title="The share of tool calls that failed",
    measure=_failed_steps,
    better="lower",
    pooled=True,
    alarm=0.05,
    why_empty="no answer records a tool call",
    alerting=Alerting(change=0.05),
)
METRICS = (FAILED_STEP_RATE,)

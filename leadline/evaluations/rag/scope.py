"""Which default checks apply to a system: one need not cite, and one with gold answers need not show its passages."""

from collections.abc import Sequence
from statistics import fmean

from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.rag.shapes import RagPlan, RagSample
from leadline.evaluations.rag.spec import METRIC_GROUPS, OF_RETRIEVAL, RagSpec
from rag_eval.citations import check_citations
from rag_eval.judges.base import Failure
from rag_eval.metrics import metric_named
from rag_eval.records import Answer

_Part = Part[RagPlan, RagSample]
_OF_CITATIONS = (*METRIC_GROUPS["citations"], *METRIC_GROUPS["citation_support"])
_OF_PASSAGES = [
    name for names in METRIC_GROUPS.values() for name in names if name not in ("uncited_rate", "completeness")
]
# On RAGTruth, models that were never asked to cite name a passage in words in up to 58% of their answers.
_ON_PURPOSE, _AT_ALL = 0.2, 0.75
_READ_AHEAD = 50
_NO_REPLY = Failure(kind="no_reply", message="The function gave only passages, though it answers other questions.")
NEED_NOT_CITE = "The answers seldom cite, so citations were not checked; `gate: {uncited_rate: 0.1}` requires them."
NO_PASSAGES = "With no passages, the answers were judged on correctness; record `contexts` to check faithfulness."


def is_asked_to_cite(spec: RagSpec, draft: Draft) -> bool:
    """Tell whether the job or its baseline shows that the system is meant to cite, whatever its answers do."""
    keys = {key for name in _OF_CITATIONS for key in (name, metric_named(name).change_name)}
    earlier = draft.baseline["rag"].scores.values() if "rag" in draft.baseline else ()
    uncited = [each.scores["uncited_rate"] for each in earlier if "uncited_rate" in each.scores]
    is_declared = spec.source == "pipeline" or spec.marker or spec.citation_style == "quotes"
    return bool(is_declared or keys.intersection(draft.plan.gate_written) or (uncited and fmean(uncited) <= 0.5))


def seems_to_cite(answers: Sequence[Answer | None]) -> bool:
    """Look ahead at a few recorded answers, so that an uncited one can be marked as failing when it is scored."""
    some = filter(None, answers[:: len(answers) // _READ_AHEAD + 1])
    return _cites([(report.uncited, report.in_passing) for report in map(check_citations, some)])


def unchecked(part: _Part) -> dict[str, str]:
    """Name the job's metrics to which the default thresholds do not apply, each with the reason."""
    found = dict.fromkeys(_OF_CITATIONS, NEED_NOT_CITE) if _need_not_cite(part) else {}
    found |= dict.fromkeys(_lacking_passages(part), NO_PASSAGES)
    return {name: why for name, why in found.items() if name in part.plan.metrics}


def keep_to_retrieval(part: _Part) -> None:
    """Drop the metrics of replies if the system only retrieves. If it replies at times, the rest are not measured."""
    answered = [sample for sample in part.samples if not sample.problem]
    if answered and all(sample.passages_only for sample in answered):
        part.plan.metrics = [name for name in part.plan.metrics if name in OF_RETRIEVAL]
    lacking = dict.fromkeys((name for name in part.plan.metrics if name not in OF_RETRIEVAL), _NO_REPLY)
    for sample in (sample for sample in answered if sample.passages_only):
        sample.failures = sample.failures | lacking


def excuse(part: _Part) -> None:
    """Count against each answer only what its system turns out to be held to."""
    excused = unchecked(part)
    must_cite = "uncited_rate" not in excused and part.job.gate.threshold("uncited_rate") is not None
    for sample in part.samples:
        if not sample.failures.keys().isdisjoint(excused):
            sample.failures = {name: why for name, why in sample.failures.items() if name not in excused}
        if sample.scores.get("uncited_rate") and sample.cause in (None, "cited_wrongly"):
            sample.cause = "cited_wrongly" if must_cite else None


def _cites(answers: Sequence[tuple[bool, bool]]) -> bool:
    """Decide from whether each answer cites nothing, and whether it only names a source in passing."""
    cited = [in_passing for uncited, in_passing in answers if not uncited]
    return len(cited) >= _AT_ALL * len(answers) or cited.count(False) >= _ON_PURPOSE * len(answers)


def _need_not_cite(part: _Part) -> bool:
    # Markers that could not be read leave no answer here, and then the checks stay, as not measured.
    answers = [each for each in part.samples if "uncited_rate" in each.scores]
    return not part.plan.asked_to_cite and not _cites([(bool(s.scores["uncited_rate"]), s.in_passing) for s in answers])


def _lacking_passages(part: _Part) -> list[str]:
    """Name what no answer has the passages for, unless the user asked for it or the baseline had it."""
    samples, earlier = part.samples, part.baseline.scores.values() if part.baseline else ()
    is_graded = any("correctness" in each.scores or "completeness" in each.scores for each in samples)
    if any(each.context_characters for each in samples) or not is_graded:
        return []
    held = {name for each in (*samples, *earlier) for name in each.scores}
    held |= {name for each in (*samples, *earlier) for name, (_, total) in each.ratios.items() if total}
    held |= {name for group in part.plan.asked if group != "citations" for name in METRIC_GROUPS.get(group, ())}
    return [name for name in _OF_PASSAGES if name not in held and name not in part.job.gate_written]

"""Withholds a figure where the answers together show that what it rests on was misread or lost."""

from collections.abc import Collection, Sequence

from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.rag.shapes import RagPlan, RagSample
from rag_eval.citations.plausibility import FROM_MARKERS, weigh_signs
from rag_eval.judges.base import Failure
from rag_eval.metrics import metric_named
from rag_eval.metrics.metric import SPANS
from rag_eval.reading.importing import SPAN_DROPPED


def withhold_misread(part: Part[RagPlan, RagSample]) -> None:
    answered = [sample for sample in part.samples if sample.signs is not None]
    if doubt := weigh_signs([sample.signs or [] for sample in answered]):
        _withhold(part.samples, set(FROM_MARKERS) & set(part.plan.metrics), f"{doubt.message}.")
        for sample in answered:
            sample.cause = None if sample.cause == "cited_wrongly" else sample.cause
    lost = [sample for sample in part.samples if SPAN_DROPPED in sample.strata.get("tag", ())]
    if 2 * len(lost) > len(part.samples):
        message = (
            f"{len(lost):,} of {len(part.samples):,} questions, such as '{lost[0].question_id}', lost a span when the "
            "set was imported. Import it again with the documents that its spans were taken from."
        )
        _withhold(part.samples, [name for name in part.plan.metrics if SPANS in metric_named(name).needs], message)


def _withhold(samples: Sequence[RagSample], names: Collection[str], message: str) -> None:
    failures = dict.fromkeys(sorted(names), Failure(kind="misread", message=message))
    for sample in samples:
        sample.scores = {name: score for name, score in sample.scores.items() if name not in names}
        sample.ratios = {name: ratio for name, ratio in sample.ratios.items() if name not in names}
        sample.failures = sample.failures | failures

"""Lets people's labels overrule the judge on an answer, and tells how much of a figure rests on them."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from leadline.core.results import ENOUGH_COVERAGE
from leadline.evaluations.base.context import Context
from leadline.evaluations.rag.scoring import cause_of
from leadline.evaluations.rag.shapes import LabelCount, RagPlan, RagSample
from leadline.gate.thresholds import Gate
from leadline.labels.audit import FEWEST
from leadline.labels.kinds import (
    CORRECT,
    FAITHFUL,
    KINDS,
    NAMES,
    REFUSED,
    Given,
    LabelKind,
    Labels,
    digests_of,
    own_labels,
    said,
)
from leadline.labels.store import has_labels, history_of, keep_labels, standing
from leadline.store.database import Database
from rag_eval.judges.base import JudgeError
from rag_eval.metrics import metric_named
from rag_eval.metrics.judged import unfaithful
from rag_eval.records import Answer, Question
from rag_eval.score import ScoredAnswer, with_refusal


def content_of(detail: Mapping[str, Any]) -> tuple[dict[str, str], Answer]:
    """Return what a sample's labels are kept under, and its answer."""
    answer = Answer.model_validate(detail["answer"])
    return digests_of(Question.model_validate(detail["question"]), answer), answer


def label_samples(plan: RagPlan, samples: Sequence[RagSample], context: Context) -> None:
    """Apply to the scored samples the labels in their rows, and those that people have given to the same answers."""
    scored = [sample for sample in samples if "citations" in sample.detail]
    for sample, labels in zip(scored, _labels_of(scored, context.service.db), strict=True):
        overrule(plan, context.plan.gate, sample, labels)


def is_said_to_answer(sample: RagSample, db: Database) -> bool:
    """Tell whether a person has said of a scored sample that it is no refusal."""
    return said(_labels_of([sample], db)[0], REFUSED) is False


def _labels_of(samples: Sequence[RagSample], db: Database) -> list[Labels]:
    bring_any = any(sample.detail["answer"].get(name) is not None for sample in samples for name in NAMES)
    if not samples or not (bring_any or db.look(has_labels)):
        return [{} for _ in samples]
    found = [(digests, own_labels(answer)) for digests, answer in (content_of(sample.detail) for sample in samples)]
    if in_rows := [(digests[name], Given(value=own[name], source="row")) for digests, own in found for name in own]:
        db.persist(lambda session: keep_labels(session, in_rows))
    history = db.look(lambda session: history_of(session, (each for digests, _ in found for each in digests.values())))
    return [standing(history, digests, own) for digests, own in found]


def overrule(plan: RagPlan, gate: Gate, sample: RagSample, labels: Labels) -> None:
    """Put these labels in the place of any earlier ones. The sample must have its detail."""
    if not (labels or sample.labels):
        return
    own = sample.by_judge()
    sample.labels, sample.scores, sample.failures = {}, own.scores, own.failures
    scored = _as_refusal_or_not(plan, sample, said(labels, REFUSED))
    scores = {
        kind.metric: float(value)
        for kind in KINDS.values()
        if (value := said(labels, kind.name)) is not None and _counts(kind, value, scored, bool(said(labels, REFUSED)))
    }
    if FAITHFUL.metric in scores:
        scores["unfaithful_rate"] = unfaithful(scores[FAITHFUL.metric])
    sample.labels, sample.overruled = labels, own if scores or scored.scores != own.scores else None
    sample.scores = scored.scores = scored.scores | scores
    sample.failures = {name: failure for name, failure in scored.failures.items() if name not in scores}
    sample.signs = None if scored.abstained else scored.citations.signs
    sample.cause = own.cause if sample.scores == own.scores else cause_of(plan, gate, scored)


def _as_refusal_or_not(plan: RagPlan, sample: RagSample, refused: bool | None) -> ScoredAnswer:
    scored = sample.scored
    assert scored
    if refused is None:
        return scored
    scored = with_refusal(scored, refused, list(map(metric_named, plan.metrics)), has_model=bool(plan.judged))
    if sample.as_answer and not refused:
        scored.scores, scored.failures = sample.as_answer.scores, sample.as_answer.failures
    return scored


def labelled_metrics(plan: RagPlan, samples: Sequence[RagSample]) -> list[str]:
    """Name the metrics that the job could not score, and for which people have labelled nearly every answer."""
    return [
        kind.metric
        for kind in KINDS.values()
        if kind.metric not in plan.metrics
        and any(kind.metric in sample.scores for sample in samples)
        and sum(_is_labelled(sample, kind) for sample in samples) >= ENOUGH_COVERAGE * len(samples)
    ]


def count_audited(metric: str, samples: Sequence[RagSample]) -> int:
    return sum(sample.paired[metric][1] is not None for sample in samples if metric in sample.paired)


def is_vouched(metric: str, samples: Sequence[RagSample]) -> bool:
    """Tell whether a figure is free of the scorer's own error: an audit corrects it, or nearly all of it is labels."""
    scored = [sample for sample in samples if metric in sample.scores]
    labelled, audited = sum(_has_label(sample, metric) for sample in scored), count_audited(metric, samples)
    return audited >= FEWEST or max(labelled, audited) >= ENOUGH_COVERAGE * len(scored) > 0


def judges_error(metric: str, samples: Sequence[RagSample]) -> JudgeError | None:
    """Return how far off the figure may be. A labelled answer has no error. None if the judge's was never measured."""
    if is_vouched(metric, samples):
        return JudgeError(0, 0)
    scored = [sample for sample in samples if metric in sample.scores]
    errors = [sample.errors[metric] for sample in scored if metric in sample.errors and not _has_label(sample, metric)]
    return JudgeError(*(round(sum(side) / len(scored), 3) for side in zip(*errors, strict=True))) if errors else None


def _has_label(sample: RagSample, metric: str) -> bool:
    overruled = metric_named(metric).follows or metric
    return any(_is_labelled(sample, kind) for kind in KINDS.values() if kind.metric == overruled)


def unlabelled_scores(repeats: Sequence[RagSample]) -> dict[str, float]:
    """Return the judge's own mean over one question's answers, for each metric on which a label overrules it."""
    names = [kind.metric for kind in KINDS.values() if any(score is not None for _, score in _overruled(kind, repeats))]
    names += ["unfaithful_rate"] if FAITHFUL.metric in names else []
    names += [name for each in repeats if said(each.labels, REFUSED) is not None for name in moved_metrics(each)]
    own = {name: [it[name] for each in repeats if name in (it := each.by_judge().scores)] for name in names}
    return {name: fmean(scores) for name, scores in own.items() if scores}


def moved_metrics(sample: RagSample) -> set[str]:
    """Name the metrics on which labels gave an answer another score than the judge did, or took its score away."""
    own = sample.by_judge().scores
    return {name for name in own.keys() | sample.scores if own.get(name) != sample.scores.get(name)}


def count_labels(samples: Sequence[RagSample]) -> dict[str, LabelCount]:
    """Count, by metric, the labels that overrule, and those that turn the judge's outcome round."""
    counts: dict[str, LabelCount] = {}
    for kind in KINDS.values():
        for value, score in _overruled(kind, samples):
            count = counts.setdefault(kind.metric, LabelCount())
            count.labelled += 1
            if score is not None and value != (score >= kind.line):
                count.cleared += value
                count.failed += not value
    return counts


def _overruled(kind: LabelKind, samples: Sequence[RagSample]) -> Iterator[tuple[bool, float | None]]:
    for sample in samples:
        if sample.overruled and _is_labelled(sample, kind) and kind.metric in sample.scores:
            yield bool(sample.labels[kind.name].value), sample.overruled.scores.get(kind.metric)


def _is_labelled(sample: RagSample, kind: LabelKind) -> bool:
    return said(sample.labels, kind.name) is not None


def _counts(kind: LabelKind, value: bool, scored: ScoredAnswer, is_labelled_refusal: bool) -> bool:
    """Tell whether a label becomes a score. A refusal is not to earn what an answer has to."""
    if kind.metric in scored.scores:
        return True
    if kind is FAITHFUL:
        # What the judge took for a refusal may also invent. What a person calls one has no faithfulness.
        return not scored.abstained or not (value or is_labelled_refusal)
    return kind is CORRECT and "right_abstention_rate" not in scored.scores

"""Lets people's labels overrule the judge, and corrects the figures by an audit of a random draw of the answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from leadline import judges
from leadline.config.endpoints import ModelEndpoint
from leadline.core.results import ENOUGH_COVERAGE
from leadline.core.sections import Section, plural
from leadline.core.stats import Figure
from leadline.errors import InputError
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Role
from leadline.evaluations.rag.scoring import JobScorer, cause_of
from leadline.evaluations.rag.shapes import AuditPlan, LabelCount, RagPlan, RagResult, RagSample, sample_key
from leadline.evaluations.rag.spec import RagSpec
from leadline.evaluations.rag.summary import count_audited, figure_of, is_labelled, judged_first, summarise_rag
from leadline.gate.thresholds import Gate
from leadline.judges import Llm
from leadline.labels.audit import FEWEST, PEOPLE, Draw, Item, rank, scored_on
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
from rag_eval.metrics import Case, Metric, metric_named
from rag_eval.metrics.judged import unfaithful
from rag_eval.records import Answer, Question
from rag_eval.score import ScoredAnswer, with_refusal

AUDITOR: Role = "rag.audit.judge"
_MOVES_NAMED = 2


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
        and sum(is_labelled(sample, kind) for sample in samples) >= ENOUGH_COVERAGE * len(samples)
    ]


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
        if sample.overruled and is_labelled(sample, kind) and kind.metric in sample.scores:
            yield bool(sample.labels[kind.name].value), sample.overruled.scores.get(kind.metric)


def _counts(kind: LabelKind, value: bool, scored: ScoredAnswer, is_labelled_refusal: bool) -> bool:
    """Tell whether a label becomes a score. A refusal is not to earn what an answer has to."""
    if kind.metric in scored.scores:
        return True
    if kind is FAITHFUL:
        # What the judge took for a refusal may also invent. What a person calls one has no faithfulness.
        return not scored.abstained or not (value or is_labelled_refusal)
    return kind is CORRECT and "right_abstention_rate" not in scored.scores


def plan_audit(spec: RagSpec, draft: Draft, questions: Sequence[Question], metrics: list[Metric]) -> AuditPlan | None:
    """Settle the draw. The draft must hold the units of the RAG checks already."""
    audit = spec.audit
    if not audit:
        return None
    asked: Sequence[str] = audit.metrics or [kind.metric for kind in KINDS.values()]
    wanted = [metric.name for metric in metrics if metric.name in asked]
    if not wanted or (audit.metrics and len(wanted) < len(set(asked))):
        lacking = " or ".join(name for name in asked if name not in wanted)
        raise InputError(f"rag.audit: the job does not score {lacking}; see to rag.metrics and the gold answers")
    if not audit.judge:
        return AuditPlan(auditor=PEOPLE, labels=audit.labels, seed=audit.seed, metrics=wanted)
    draft.bind(AUDITOR, audit.judge, ModelEndpoint)
    ranks = {
        key: _rank(audit.seed, question.id, key)
        for position, question in enumerate(questions)
        for key in (sample_key(position, repeat) for repeat in range(spec.repeats))
    }
    cut = sorted(ranks.values())[min(max(round(audit.share * len(ranks)), FEWEST), len(ranks)) - 1]
    _keep_to_cap(draft, {key for key, place in ranks.items() if place <= cut})
    label = judges.make_judge(judges.Setup(llm=Llm(draft.models[AUDITOR]))).label
    return AuditPlan(auditor=label, seed=audit.seed, cut=cut, metrics=wanted)


def _keep_to_cap(draft: Draft, drawn: set[str]) -> None:
    """Hold the units that will call the auditor to its concurrency, and to its workers."""
    auditor, judge = draft.plan.bindings[AUDITOR], draft.plan.bindings.get("judge")
    if judge and judge.workers != auditor.workers:
        raise InputError("rag.audit.judge: one worker calls it and `judge`, so give both the same `workers`")
    for work in (each.then or each for each in draft.work):
        if work.kind == "score" and judge:
            work.cap = min(judge.cap, auditor.cap)
        elif work.kind == "score" and drawn.intersection(work.samples):
            work.queue, work.lane, work.cap = auditor.queue("score"), auditor.lane, auditor.cap


class _Auditor(JobScorer):
    role = AUDITOR


def audit_sample(plan: RagPlan, sample: RagSample, case: Case, context: Context) -> None:
    """Have the stronger judge score the answer too, if it was drawn."""
    audit = plan.audit
    if not audit or audit.cut is None or _rank(audit.seed, sample.question_id, sample.key) > audit.cut:
        return
    auditor = context.once(_Auditor, plan.model_copy(update={"judged": audit.metrics, "local_judge": None}))
    found = auditor.score(replace(case), list(map(metric_named, audit.metrics)))
    sample.audited, sample.audit_usage = found.scores, auditor.take_usage()
    if failure := next(iter(found.failures.values()), None):
        sample.audit_failure = failure.model_copy(update={"message": f"The audit's judge: {failure.message}"})
    sample.detail["audit_claims"] = [claim.model_dump(mode="json") for claim in found.claims]


def item_of(plan: RagPlan, sample: RagSample) -> Item:
    """Return the sample as an audit sees it."""
    first, audit = sample.by_judge(), plan.audit
    own = sample.as_answer if sample.as_answer and said(sample.labels, REFUSED) is False else first
    metrics = audit.metrics if audit and audit.metrics else own.scores
    names = {kind.metric: kind.name for kind in KINDS.values() if kind.metric in metrics}
    audited = sample.audited and {names[metric]: score for metric, score in sample.audited.items() if metric in names}
    return Item(
        key=sample.key,
        cluster=sample.cluster,
        rank=_rank(audit.seed if audit else 0, sample.question_id, sample.key),
        scores={name: own.scores[metric] for metric, name in names.items() if metric in own.scores},
        audited=audited,
        failing=own.cause is not None,
        refusal=first.scores.get("abstention_rate") == 1,
        alias=sample.question_id,
    )


def draw_of(audit: AuditPlan, items: Sequence[Item]) -> Draw:
    return Draw.for_people(items, audit.labels) if audit.labels else Draw.for_judge(items, audit.auditor)


def pair_with_auditor(part: Part[RagPlan, RagSample]) -> None:
    """Ready the samples for figures: add a metric that labels alone give, and note what an audit corrects by."""
    labelled = labelled_metrics(part.plan, part.samples)
    part.plan.metrics += [*labelled, *(["unfaithful_rate"] if "faithfulness" in labelled else [])]
    if not part.plan.audit:
        return
    draw, labels = _draw_and_labels(part.plan.audit, part)
    audit = draw.audit(labels)
    for kind in (kind for kind in KINDS.values() if audit.corrects(kind.metric)):
        opinions = draw.opinions(kind.name, labels)
        counted = {item.key for item in scored_on(kind.name, draw.items, labels)}
        for sample, item in zip(part.samples, draw.items, strict=True):
            if item.key in counted:
                sample.paired |= {kind.metric: (item.scores[kind.name], opinions.get(item.key))}
    for sample in (sample for sample in part.samples if "faithfulness" in sample.paired):
        score, opinion = sample.paired["faithfulness"]
        sample.paired["unfaithful_rate"] = unfaithful(score), None if opinion is None else unfaithful(opinion)


def summarise_audited(part: Part[RagPlan, RagSample]) -> RagResult:
    """Sum up the answers, with their labels and their audit."""
    rag = summarise_rag(part)
    rag.labels, rag.without_labels = count_labels(part.samples), _without_labels(rag, part.samples)
    if part.plan.audit:
        draw, labels = _draw_and_labels(part.plan.audit, part)
        rag.audit = draw.audit(labels)
        for metric, audited in rag.audit.metrics.items():
            if rag.audit.corrects(metric):
                rag.metrics[metric] = audited.corrected
            # What an auditor cannot score is no random part, so the rest does not stand for the whole.
            if not audited.coverage.enough and (rag.audit.corrects(metric) or not audited.waiting):
                rag.coverage[metric] = audited.coverage
    return rag


def _without_labels(rag: RagResult, samples: Sequence[RagSample]) -> dict[str, Figure]:
    """Return the judge's own figure wherever labels moved one. An audit tells of those that it corrects."""
    moved = {name for sample in samples if sample.overruled for name in moved_metrics(sample)}
    unlabelled = [
        each.model_copy(update={"scores": each.overruled.scores, "labels": {}}) if each.overruled else each
        for each in samples
    ]
    names = [metric.name for metric in judged_first(rag.metrics) if metric.name in moved]
    figures = {name: figure_of(name, unlabelled) for name in names if not count_audited(name, samples)}
    return {name: own for name, own in figures.items() if rag.metrics[name].value != own.value}


def _draw_and_labels(audit: AuditPlan, part: Part[RagPlan, RagSample]) -> tuple[Draw, dict[str, Labels]]:
    draw = draw_of(audit, [item_of(part.plan, sample) for sample in part.samples])
    return draw, {sample.key: sample.labels for sample in part.samples if sample.labels}


def _rank(seed: int, question_id: str, key: str) -> float:
    """Rank by the question's id, so that a later job draws the same answers and can reuse their labels."""
    return rank(seed, question_id, key.split(":")[2:])


def audit_sections(rag: RagResult) -> Iterator[Section]:
    notes = [
        f"People gave {plural(count.labelled, 'label')} in the place of the judge's {name}: {count.cleared:,} cleared "
        f"an answer that it failed, and {count.failed:,} failed one that it passed."
        for name, count in rag.labels.items()
    ]
    notes += [f"Labels moved {move}." for move in _moves(rag)]
    if rag.audit or notes:
        yield replace(rag.audit.section() if rag.audit else Section("People's labels", name="audit"), notes=notes)


def _moves(rag: RagResult) -> list[str]:
    def shown(figure: Figure) -> str:
        return "not measured" if figure.value is None else f"{figure.value:.3f}"

    moved = rag.without_labels.items()
    return [f"{metric_named(name).words} from {shown(own)} to {shown(rag.metrics[name])}" for name, own in moved]


def audit_summary(part: Part[RagPlan, RagSample], rag: RagResult) -> Iterator[str]:
    """Say what labels and the audit did to each figure, or what the audit still waits for."""
    count = sum(bool(sample.overruled and moved_metrics(sample)) for sample in part.samples)
    answers, moves = plural(count, "answer"), _moves(rag)
    if moves:
        more = " Other figures moved with them." * (len(moves) > _MOVES_NAMED)
        yield f"People's labels on {answers} moved {', and '.join(moves[:_MOVES_NAMED])}.{more}"
    elif count and not rag.audit:
        yield f"People's labels overrule the judge on {answers}."
    if not rag.audit:
        return
    for name, each in rag.audit.metrics.items():
        title = metric_named(name).title
        if rag.audit.corrects(name):
            audited = f"{each.auditor.n:,} of {each.drawn:,} drawn" if each.waiting else f"{each.auditor.n:,}"
            yield (
                f"{title} is corrected by an audit of {audited} answers by {rag.audit.auditor}; "
                f"the judge alone gave {each.judge.value:.3f}."
            )
        elif each.waiting:
            yield f"{title} is not audited yet: {each.waiting:,} drawn answers wait for people's labels."


def audit_warnings(part: Part[RagPlan, RagSample], rag: RagResult) -> Iterator[str]:
    for name, count in rag.labels.items():
        is_corrected = rag.audit and rag.audit.corrects(name)
        is_partial = name in rag.coverage and count.labelled < rag.coverage[name].scored
        if count.cleared > count.failed and is_partial and not is_corrected:
            yield (
                f"Labels that were not drawn at random raised {name}. They find none of the faults that the judge "
                "missed elsewhere; rag.audit does."
            )
    for name, each in rag.audit.metrics.items() if rag.audit and rag.audit.auditor == PEOPLE else ():
        if not each.coverage.enough:
            yield (
                f"People could not tell on {each.undecided:,} of {each.coverage.planned:,} drawn answers, so the rest "
                f"cannot stand for the whole. Label those too, or leave {name} out of rag.audit.metrics."
            )
    if rag.audit and part.baseline and any(map(rag.audit.corrects, rag.audit.metrics)):
        yield "Changes from the baseline compare each answer's own score or label; the audit does not correct them."

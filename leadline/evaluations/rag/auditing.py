"""`rag.audit`: plans the draw, has a stronger judge score it, corrects the figures, and says what labels did."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from leadline import judges
from leadline.config.endpoints import ModelEndpoint
from leadline.core.sections import Section, plural
from leadline.core.stats import Figure
from leadline.errors import InputError
from leadline.evaluations.base.context import Context
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Role
from leadline.evaluations.rag.labelling import count_audited, count_labels, labelled_metrics, moved_metrics
from leadline.evaluations.rag.scoring import JobScorer
from leadline.evaluations.rag.shapes import AuditPlan, RagPlan, RagResult, RagSample, sample_key
from leadline.evaluations.rag.spec import RagSpec
from leadline.evaluations.rag.summary import figure_of, judged_first, summarise_rag
from leadline.judges import Llm
from leadline.labels.audit import FEWEST, PEOPLE, Draw, Item, rank, scored_on
from leadline.labels.kinds import KINDS, REFUSED, Labels, said
from rag_eval.metrics import Case, Metric, metric_named
from rag_eval.metrics.judged import unfaithful
from rag_eval.records import Question

AUDITOR: Role = "rag.audit.judge"
_MOVES_NAMED = 2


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
    found, sample.audit_usage = auditor.score(replace(case), list(map(metric_named, audit.metrics)))
    sample.audited = found.scores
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

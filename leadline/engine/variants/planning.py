"""Plans a job with variants from the drafts of each: their order of work, their rounds and what they cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from sqlmodel import Session, col, select, update

from leadline.core.results import ENOUGH_COVERAGE
from leadline.core.shapes import suggest
from leadline.engine.forecast import budget_warnings
from leadline.errors import InputError
from leadline.evaluations import BY_STAGE, EVALUATIONS
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.base.inputs import fingerprint, load_questions
from leadline.evaluations.base.plan import Estimate, Plan, Work
from leadline.results.candidates import qualities_planned
from leadline.spec import JobSpec
from leadline.store.blobs import digest
from leadline.store.tables import Unit
from leadline.variants.choosing import round_ends
from leadline.variants.shapes import VariantPlan, VariantsPlan
from leadline.variants.spec import Recommend, differences


def plan_variants(whole: Draft, spec: JobSpec) -> None:
    """Complete the draft of the whole job, and put each variant's work in order."""
    drafts = whole.variants
    _check_same_questions(drafts)
    wanted = spec.recommend or Recommend()
    raced = _evaluation_of(wanted.metric, drafts)
    settings = differences({name: variant.public() for name, variant in (spec.variants or {}).items()})
    variants = []
    for place, (name, draft) in enumerate(drafts.items()):
        rounds = _rounds(draft, raced) if spec.mode == "fast" else []
        draft.work = _staggered(draft.work, rounds, place / len(drafts))
        variants.append(VariantPlan(name=name, job_id=draft.job_id, settings=settings[name], rounds=rounds))
    _add_up(whole.plan, [draft.plan for draft in drafts.values()])
    whole.plan = whole.plan.model_copy(update=VariantsPlan(recommend=wanted, variants=variants).stored())


def _check_same_questions(drafts: Mapping[str, Draft]) -> None:
    """Refuse variants whose questions differ, since a file of answers that lacks the hard ones would look best."""
    asked = {}
    for name, draft in drafts.items():
        if plan := EVALUATIONS["rag"].plan_of(draft.plan):
            asked[name] = set(map(fingerprint, load_questions(draft.service.db, plan.questions_id)))
    every = set().union(*asked.values())
    for name, own in asked.items():
        if len(own) < ENOUGH_COVERAGE * len(every):
            raise InputError(
                f"variants.{name}: it has {len(own):,} of the {len(every):,} questions that the variants have between "
                "them, with the same gold, so they could not be compared; give the questions once, in rag.dataset"
            )


def _evaluation_of(metric: str | None, drafts: Mapping[str, Draft]) -> str:
    """Check that every variant scores the quality, and name the evaluation that does."""
    for name, draft in drafts.items():
        known = qualities_planned(draft.plan)
        if metric and metric not in known:
            raise InputError(
                f"recommend.metric: the variant '{name}' does not score '{metric}': {suggest(metric, known)}"
            )
    return known[metric] if metric else next(iter(known.values()), "")


def _rounds(draft: Draft, raced: str) -> list[int]:
    """Put the raced evaluation's units first, in a random order, and count those that each round allows."""
    evaluation = EVALUATIONS.get(raced)
    if not evaluation or (evaluation.rounds and evaluation.rounds.applies(evaluation.plan_of(draft.plan))):
        return []
    cells: dict[str, list[Work]] = defaultdict(list)
    rest: list[Work] = []
    for work in draft.work:
        (cells[_cell(work)] if BY_STAGE[work.kind] is evaluation else rest).append(work)
    ours = _dealt(list(cells.values()))
    draft.work = [*ours, *rest]
    totals = list(accumulate(len(work.samples) for work in ours))
    ends = {next(count for count, total in enumerate(totals, 1) if total >= end) for end in round_ends(totals[-1])}
    # The other evaluations wait for the last look, so that only the variants that stay pay for them.
    return sorted({max(end, len(cells)) for end in ends | {len(ours)}} - {len(draft.work)})


def _cell(work: Work) -> str:
    """Name the task or suite that a unit belongs to. A question's key has its number in that place."""
    name = work.samples[0].split(":")[1]
    return "" if name.isdecimal() else name


def _dealt(cells: Sequence[Sequence[Work]]) -> list[Work]:
    """Shuffle each cell, the same way in every variant, and take from all at an even pace."""
    shuffled = (sorted(cell, key=lambda work: digest(work.samples[0])) for cell in cells)
    placed = [(place / len(cell), work) for cell in shuffled for place, work in enumerate(cell)]
    return [work for _, work in sorted(placed, key=lambda pair: pair[0])]


def _staggered(work: Sequence[Work], rounds: Sequence[int], share: float) -> list[Work]:
    """Start each variant at another place, or those that share requests would all wait for the same one."""
    turns = [at for at in range(1, len(work)) if at in rounds or work[at].kind != work[at - 1].kind]
    ordered: list[Work] = []
    for start, end in pairwise([0, *turns, len(work)]):
        middle = start + int(share * (end - start))
        ordered += [*work[middle:end], *work[start:middle]]
    return ordered


def _add_up(whole: Plan, plans: Sequence[Plan]) -> None:
    lengths = {plan.context_length for plan in plans}
    whole.context_length = lengths.pop() if len(lengths) == 1 else None
    whole.bindings = {role: binding for plan in plans for role, binding in plan.bindings.items()}
    # Each variant counts in full, as if they shared nothing and none left early.
    whole.estimate = Estimate.total([plan.estimate.model_copy(update={"at_least": None}) for plan in plans])
    common = [warning for warning in plans[0].warnings if all(warning in plan.warnings for plan in plans)]
    whole.warnings = list(dict.fromkeys([*common, *budget_warnings(whole)]))


def allow_round(session: Session, variant: VariantPlan) -> None:
    """Let the units start that its round allows, and block the others. Those that follow another are left alone."""
    firsts = select(Unit.id).where(Unit.job_id == variant.job_id, col(Unit.after_id).is_(None)).order_by(col(Unit.id))
    ours = update(Unit).where(col(Unit.job_id) == variant.job_id, col(Unit.after_id).is_(None))
    release = ours.where(col(Unit.state) == "blocked")
    if variant.round < len(variant.rounds):
        held_from = session.exec(firsts.offset(variant.rounds[variant.round]).limit(1)).one()
        session.exec(ours.where(col(Unit.state) == "waiting", col(Unit.id) >= held_from).values(state="blocked"))
        release = release.where(col(Unit.id) < held_from)
    session.exec(release.values(state="waiting"))

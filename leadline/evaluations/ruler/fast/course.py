"""Joins the rounds to a job: its units, its gate and its warnings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from leadline.core.shapes import show_length
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Work
from leadline.evaluations.ruler.checks import drop_criteria, ruler_criteria
from leadline.evaluations.ruler.compare import brief_ruler, compare_ruler
from leadline.evaluations.ruler.fast.rounds import Replay, replay
from leadline.evaluations.ruler.fast.schedule import Schedule
from leadline.evaluations.ruler.samples import RulerSample, sample_key
from leadline.evaluations.ruler.shapes import RulerPlan
from leadline.evaluations.ruler.summary import summarise_ruler
from leadline.gate.checks import Criterion, check


def follow(part: Part[RulerPlan, RulerSample]) -> Replay:
    """Replay the rounds."""
    assert part.plan.schedule
    return replay(part.plan.schedule, part.job.gate.ruler_floor, part.samples, partial(holds_open, part))


def holds_open(part: Part[RulerPlan, RulerSample], samples: list[RulerSample]) -> bool:
    """Tell whether the gate wants another round, given the samples so far."""
    so_far = replace(part, samples=samples)
    criteria = list(ruler_criteria(so_far, summarise_ruler(so_far)))
    if part.baseline:
        criteria += drop_criteria(part, compare_ruler(part.baseline, brief_ruler(so_far), []))
    sure = {criterion.name: check(criterion, strict=True).outcome for criterion in criteria}
    if sure.get("ruler_drop") == "unclear" and _unasked(so_far):
        return True
    wanting = [each for each in criteria if sure[each.name] == "unclear" and _wants_samples(part, each)]
    return bool(wanting) and "fail" not in sure.values()


def _wants_samples(part: Part[RulerPlan, RulerSample], criterion: Criterion) -> bool:
    """Tell whether a check whose interval crosses its threshold is worth another round."""
    strict, schedule = part.job.gate.strict, part.plan.schedule
    if criterion.name == "depth_gap" and not strict:
        return bool(schedule and schedule.follows_depth) and not criterion.is_met_by(criterion.figure.value or 0)
    return criterion.may_fail and (strict or criterion.name == "ruler_floor")


def _unasked(part: Part[RulerPlan, RulerSample]) -> int:
    """Count the baseline's samples at the production length that could still be paired."""
    tasks, length = {task.name for task in part.plan.tasks}, part.job.context_length
    asked = {(each.task, each.index) for each in part.samples if each.length == length}
    earlier = (each for each in (part.baseline.scores if part.baseline else ()) if each.length == length)
    return sum(each.task in tasks and (each.task, each.index) not in asked for each in earlier)


def baseline_warnings(part: Part[RulerPlan, RulerSample]) -> list[str]:
    """Say so if the drop stayed undecided because the baseline had no more samples."""
    if not part.baseline or _unasked(part):
        return []
    drops = drop_criteria(part, compare_ruler(part.baseline, brief_ruler(part), []))
    return [
        f"The baseline is too small to decide ruler_drop against: all its {drop.figure.n:,} samples at that length "
        "were asked. Run it again with more ruler.samples, and without `mode: fast`."
        for drop in drops
        if drop.figure.value is not None and not check(drop, strict=True).decided
    ]


def next_round(part: Part[RulerPlan, RulerSample]) -> Iterator[Work]:
    """Make a unit for each haystack, whose first question then goes alone, and the rest find it in the cache.

    Tasks take turns, so that a round which is cut short has some of each.
    """
    schedule, model = part.plan.schedule, part.job.bindings["model"]
    assert schedule
    for task, length, number, indices in sorted(follow(part).wanted, key=lambda haystack: haystack.number):
        payload = {"task": task, "length": length, "indices": list(indices)}
        shared = {"haystack": number} if schedule.questions[length][task] > 1 else {}
        keys = [sample_key(task, length, index) for index in indices]
        yield Work.asking(model, "ruler", keys, payload | shared)


def counted_samples(part: Part[RulerPlan, RulerSample]) -> list[RulerSample]:
    kept, wanted = follow(part)
    # A variant is summed up between rounds of questions, before RULER has begun.
    if wanted and part.samples:
        raise LookupError(f"{len(wanted)} haystacks of a round have no samples")
    return kept


def skipped_lengths(lengths: Iterable[int], facts: Iterable[RulerSample]) -> list[str]:
    run = {fact.length for fact in facts}
    if skipped := ", ".join(show_length(length) for length in lengths if length not in run):
        return [f"RULER at {skipped}: fast mode searches the lengths, taking it that scores do not rise with length."]
    return []


def cache_warnings(schedule: Schedule, facts: Sequence[RulerSample]) -> list[str]:
    further = (f.usage for f in facts if f.index % schedule.questions[f.length][f.task])
    usages = [usage for usage in further if usage and usage.prompt_tokens]
    sent, cached = sum(u.prompt_tokens or 0 for u in usages), sum(u.cached_tokens or 0 for u in usages)
    if not usages or cached >= sent / 2:
        return []
    if all(usage.cached_tokens is None for usage in usages):
        return [
            "The server shows no caching, as it does not report cached tokens, so fast mode may have paid in full for "
            "every question of a haystack. In vLLM, --enable-prompt-tokens-details reports them."
        ]
    return [
        f"The server shows {'little' if cached else 'no'} caching: {cached / sent:.0%} of the tokens of further "
        "questions on a haystack were cached, so fast mode saved less than it can. Turn on prefix caching, and have "
        "any router keep each X-Session-Id on one replica."
    ]

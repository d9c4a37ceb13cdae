"""Plans the RULER half of a job."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import ruler
from leadline.core.shapes import parse, show_length
from leadline.errors import InputError, field_named
from leadline.evaluations.base.draft import Draft, past_window
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.plan import Binding, Estimate, Work
from leadline.evaluations.ruler.fast.course import follow, next_round
from leadline.evaluations.ruler.fast.paired import group_sizes
from leadline.evaluations.ruler.fast.schedule import Schedule, make_schedule
from leadline.evaluations.ruler.run import options_for
from leadline.evaluations.ruler.samples import RulerSample, sample_key
from leadline.evaluations.ruler.shapes import RulerPlan
from leadline.evaluations.ruler.spec import RulerSpec
from leadline.extras import require_extra
from leadline.models.base import ModelInfo
from leadline.models.local import LocalModel
from rag_eval.reading.corpus import read_corpus
from ruler.aggregates import MODEL_CARD_SAMPLING
from ruler.prompt import PrefixMode

MOST_SAMPLES = 200_000
_SHORTEST_PUBLISHED = 4096
_UNIT_TOKENS = 64 * 1024
_UNIT_SAMPLES = 5
_FAST_CAP = 100


def plan_ruler(spec: RulerSpec, draft: Draft) -> RulerPlan:
    require_extra("ruler")
    spec = _sized_for_rounds(spec, draft)
    binding, info = draft.plan.bindings["model"], draft.models["model"].describe()
    tasks = _tasks(spec)
    sampling = MODEL_CARD_SAMPLING if spec.preset else {"temperature": 0.0, "top_p": 1.0}
    plan = RulerPlan(
        suite=next((name for name, names in ruler.SUITES.items() if _is_suite(tasks, names)), "custom"),
        tasks=tasks,
        lengths=[],
        samples=spec.samples,
        mode="fast" if spec.is_fast else "canonical",
        seed=spec.seed,
        prefix=_prefix(spec, info, tasks),
        temperature=spec.temperature if spec.temperature is not None else sampling["temperature"],
        top_p=spec.top_p or sampling["top_p"],
        output_tokens=spec.output_tokens,
        fill_window=bool(spec.preset) and not spec.output_tokens,
        reserve_tokens=info.thinking_tokens,
        haystack_id=_haystack(draft, spec),
    )
    plan.lengths = _lengths(draft, spec, plan, info)
    if (total := len(tasks) * len(plan.lengths) * plan.samples) > MOST_SAMPLES:
        raise InputError(f"ruler.samples: that makes {total:,} samples, and a job holds {MOST_SAMPLES:,}; split it")
    _try_out(draft, plan, info)
    every = [(task.name, length, plan.samples) for task in plan.tasks for length in plan.lengths]
    _add_samples(draft.plan.estimate, plan, every, info)
    draft.plan.traits.append(f"ruler {plan.mode}")
    if plan.mode == "fast":
        _plan_rounds(draft, plan, every)
    else:
        draft.work += _in_order(draft, _work(plan, binding))
    return plan


def _sized_for_rounds(spec: RulerSpec, draft: Draft) -> RulerSpec:
    """Give a fast job the cap and the seed that it does not set. With a baseline they are that one's."""
    if not spec.is_fast:
        return spec
    taken = {"samples": _FAST_CAP}
    if earlier := draft.baseline.get("ruler"):
        method, asked = earlier.method or {}, max(sample.index for sample in earlier.scores) + 1
        # A fast baseline stopped short of its own cap.
        least = _FAST_CAP if method.get("mode") == "fast" else spec.samples
        taken = {"seed": method.get("seed", spec.seed), "samples": max(asked, least)}
    return parse(RulerSpec, taken | spec.model_dump(exclude_unset=True), "baseline")


def _plan_rounds(draft: Draft, plan: RulerPlan, every: list[tuple[str, int, int]]) -> None:
    plan.schedule, draft.optional = _schedule(draft, plan), Estimate()
    if plan.schedule.paired:
        plan.labels.append("Where all its prompts are the baseline's, a length's score rests on that one's scores too.")
    start: Part[RulerPlan, RulerSample] = Part(draft.plan, plan, [])
    draft.work += next_round(start)
    first = [(haystack.task, haystack.length, -len(haystack.indices)) for haystack in follow(start).wanted]
    _add_samples(draft.optional, plan, every + first)


def _add_samples(
    estimate: Estimate, plan: RulerPlan, counts: Iterable[tuple[str, int, int]], info: ModelInfo | None = None
) -> None:
    """Add to the estimate. Each of `counts` is a task's name, a length and a number of samples."""
    for name, length, count in counts:
        task = plan.task(name)
        reply = (plan.output_tokens or task.output_tokens) + plan.reserve_tokens
        prompt = length - reply if task.version == "v1" else length
        written = info.window - prompt if info and info.window and plan.fill_window else reply
        written = min(written, (info and info.max_output_tokens) or written)
        estimate.add(count, count * prompt, count * written)


def _tasks(spec: RulerSpec) -> list[ruler.Task]:
    with field_named("ruler.tasks"):
        tasks = [ruler.resolve_task(entry) for entry in spec.tasks or ruler.SUITES[spec.suite or "v1"]]
        name, count = Counter(task.name for task in tasks).most_common(1)[0]
        if count > 1:
            raise InputError(f"{name} is listed {count} times; give each variant its own `name`")
        if len({task.version for task in tasks}) > 1:
            raise InputError("v1 and v2 tasks count their length differently; run them as two jobs")
    return tasks


def _is_suite(tasks: list[ruler.Task], names: tuple[str, ...]) -> bool:
    return {task.name for task in tasks} == set(names) and not any(task.variant for task in tasks)


def _prefix(spec: RulerSpec, info: ModelInfo, tasks: list[ruler.Task]) -> PrefixMode:
    if tasks[0].version == "v2":
        if spec.prefix not in (None, "none"):
            raise InputError("ruler.prefix: RULERv2 has no answer prefix; leave this key out")
        return "none"
    if spec.prefix == "prefill" and not info.can_prefill:
        raise InputError(f"ruler.prefix: this server ({info.server}) cannot continue an answer; use in-user")
    # A model that is to think first must not be handed the start of its answer.
    usual: PrefixMode = "prefill" if info.can_prefill else "in-user"
    return spec.prefix or ("none" if info.thinking_tokens or spec.preset else usual)


def _haystack(draft: Draft, spec: RulerSpec) -> str | None:
    if not spec.haystack:
        return None
    with field_named("ruler.haystack"):
        return draft.store("\n\n".join(text for _, text in sorted(read_corpus(Path(spec.haystack)).items())))


def _lengths(draft: Draft, spec: RulerSpec, plan: RulerPlan, info: ModelInfo) -> list[int]:
    production = draft.plan.context_length
    if production is None:
        raise InputError("context_length: this key is required by RULER; give the production length, such as 32K")
    if info.window is None:
        raise InputError("model.window: the server does not tell its window; give it, such as `window: 128K`")
    reply = _beyond_length(plan)
    beside = f" with the {reply:,} tokens that RULERv2 keeps for the reply (ruler.output_tokens)" if reply else ""
    longest = info.window - reply
    for length in (production, *(spec.lengths or ())):
        if length > longest:
            raise past_window("context_length" if length == production else "ruler.lengths", length, info, beside)
    past = production * 5 // 4
    lengths = spec.lengths or ([production] if spec.preset else [_SHORTEST_PUBLISHED, production, past])
    lengths = sorted({length for length in lengths if length <= longest})
    if production not in lengths:
        draft.plan.warnings.append(f"ruler.lengths leaves out the production length, {show_length(production)}.")
    if lengths[-1] <= production and draft.plan.gate.ruler_headroom is not None:
        why = f"the window is {show_length(info.window)}" if past > longest else "no longer length was asked for"
        draft.plan.not_tested.append(f"Headroom past {show_length(production)}: {why}.")
    return lengths


def _beyond_length(plan: RulerPlan) -> int:
    """Count the tokens that a reply adds to a length. A v1 length includes it; a v2 length bounds the prompt."""
    if plan.tasks[0].version == "v1":
        return 0
    return plan.reserve_tokens + (plan.output_tokens or max(task.output_tokens for task in plan.tasks))


def _try_out(draft: Draft, plan: RulerPlan, info: ModelInfo) -> None:
    """Make a sample of each task at the shortest length, and record how samples are made."""
    options = options_for(draft.service, plan)
    with field_named("model"):
        tokenizer = draft.models["model"].tokenizer()
    with field_named("ruler"):
        ruler.check_data(plan.tasks, options)
    with field_named("ruler.lengths"):
        for task in plan.tasks:
            ruler.make_sample(task, plan.lengths[0], 0, tokenizer, options)
    provenance = ruler.provenance(plan.tasks, options)
    plan.labels = [*_departures(plan), *_server_departures(plan, info)]
    plan.method = {
        **provenance,
        **draft.model_method,
        "server": " ".join(filter(None, (info.server, info.version))),
        "tokenizer": tokenizer.name,
        "variants": [task.model_dump(mode="json") for task in plan.tasks if task.variant],
        "output_tokens": "window" if plan.fill_window else plan.output_tokens,
        **plan.model_dump(include={"mode", "temperature", "top_p"}),
        **info.sampling_departures,
    }


def _departures(plan: RulerPlan) -> Iterator[str]:
    if plan.mode == "fast":
        yield (
            "Fast mode: questions may share haystacks, and samples are taken in weighted rounds until the gate is "
            "decided. The scores estimate the canonical ones, and have no standing among published results."
        )
    if variants := [task.name for task in plan.tasks if task.variant]:
        yield f"Variants of the published tasks: {', '.join(variants)}."
    if plan.tasks[0].version == "v1" and plan.prefix not in ("prefill", "base"):
        yield f"The answer prefix mode is {plan.prefix}, where the leaderboard's is prefill."
    if (plan.temperature, plan.top_p) != (0, 1):
        yield f"Sampled at temperature {plan.temperature:g} and top_p {plan.top_p:g}, where the leaderboard is greedy."
    if plan.output_tokens or plan.fill_window:
        yield "The output limit is not the published one."


def _server_departures(plan: RulerPlan, info: ModelInfo) -> Iterator[str]:
    if info.estimates_lengths and not info.counts_prompts:
        yield "Lengths are estimated, and the server reports no counts to correct them; they may be off by a quarter."
    # At temperature 0, top_p changes nothing.
    moot = "top_p" if plan.temperature == 0 and "temperature" not in info.refused_fields else None
    if forced := [f"{name} is {value}" for name, value in info.sampling_departures.items() if name != moot]:
        yield f"The server does not sample as asked: {', '.join(forced)}."
    if plan.fill_window and info.max_output_tokens:
        yield f"A reply may run to the model's cap of {info.max_output_tokens:,} tokens."


def _work(plan: RulerPlan, model: Binding) -> Iterator[Work]:
    """Keep samples of one task and length together and in order, since their prompts begin alike."""
    for length in plan.lengths:
        size = max(1, min(_UNIT_SAMPLES, _UNIT_TOKENS // length))
        for task in plan.tasks:
            for first in range(0, plan.samples, size):
                indices = range(first, min(first + size, plan.samples))
                keys = [sample_key(task.name, length, index) for index in indices]
                payload = {"task": task.name, "length": length, "indices": list(indices)}
                yield Work.asking(model, "ruler", keys, payload)


def _in_order(draft: Draft, work: Iterable[Work]) -> Iterable[Work]:
    """Under a budget, which may cut it short, put the production length first, with a little of every task."""
    if not draft.plan.budget:
        return work
    production = draft.plan.context_length
    return sorted(work, key=lambda unit: (unit.payload["length"] != production, unit.payload["indices"][0]))


def _schedule(draft: Draft, plan: RulerPlan) -> Schedule:
    gate, production = draft.plan.gate, draft.plan.context_length
    opening = [length for length in plan.lengths if length == production]
    if opening and gate.ruler_headroom is not None:
        opening += [length for length in plan.lengths if length > opening[0]][:1]
    groups = group_sizes(draft.baseline["ruler"].scores) if "ruler" in draft.baseline else {}
    has_depth = gate.depth_gap is not None and any(task.has_depth for task in plan.tasks)
    is_gated = gate.ruler_floor is not None or has_depth or (groups and gate.ruler_drop is not None)
    repeated = opening if gate.strict else opening[:1] if is_gated else []
    # A model run in the worker has no prefix cache, so sharing a haystack would save nothing.
    has_cache = not isinstance(draft.models["model"], LocalModel)
    # With no production length among them, the search starts in the middle.
    opening = opening or [plan.lengths[len(plan.lengths) // 2]]
    return make_schedule(
        plan.tasks, plan.lengths, plan.samples, opening=opening, repeated=repeated, has_cache=has_cache, groups=groups
    )

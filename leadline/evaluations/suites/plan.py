"""Checks and plans a job's suites.

Their data is read here and the chosen cases are stored, so a worker downloads nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from leadline.config.endpoints import LocalJudgeSpec, ModelEndpoint
from leadline.errors import InputError, field_named
from leadline.evaluations.base.draft import Draft, past_window
from leadline.evaluations.base.plan import Work
from leadline.evaluations.suites.shapes import ASKING, SuitePlan, SuiteSample
from leadline.evaluations.suites.spec import SuiteSpec
from leadline.extras import has_extra, require_extra
from leadline.models.base import ModelInfo
from rag_eval.judges import local
from ruler.documents.cases import Benchmark, LoadOptions, Question, Room, Suite, SuiteCase, choose
from ruler.documents.catalog import CATALOG
from ruler.documents.helmet import archive

_UNIT_TOKENS = 64 * 1024
_UNIT_SAMPLES = 6
_QUESTION_SHOWN = 300
_EXAMPLE_TOKENS = 16384
_ESTIMATE_MARGIN = 0.03
# These follow from the rest of a case. Without them a hash also matches that of an earlier release.
_NOT_HASHED = {"tokens", "kept", "material"}
_OFFICIAL_JUDGES = {"entailment": "a T5-XXL entailment model", "llm": "gpt-4o-2024-05-13"}


def plan_suites(specs: Sequence[SuiteSpec], draft: Draft) -> list[SuitePlan]:
    length, first, plans = check_suites(specs, draft), len(draft.work), {}
    # The user's own files come first, so that a fault in one is not found after a download.
    for spec in sorted(specs, key=lambda spec: not spec.data):
        with field_named(f"suites.{spec.name}"):
            if CATALOG[spec.name].archived(length) and not spec.data:
                archive.unpack(_to_unpack(specs, length))
            plans[spec.name] = _plan(draft, spec, length)
    if any(CATALOG[name].judge for name in plans):
        draft.work[first:] = [_in_two_stages(draft, work) for work in draft.work[first:]]
    if ungated := [spec.name for spec in specs if spec.min_score is None]:
        draft.plan.not_tested.append(f"No `min_score` is set, so any score passes, for {', '.join(ungated)}.")
    return [plans[spec.name] for spec in specs]


def _plan(draft: Draft, spec: SuiteSpec, length: int) -> SuitePlan:
    suite, info, limits = CATALOG[spec.name], draft.models["model"].describe(), _output_limits(spec)
    # A model thinks only inside its template, and a server that cannot continue a text seldom takes bare text.
    chat = bool(info.thinking_tokens) or not info.can_prefill if spec.chat is None else spec.chat
    benchmark = suite.load(LoadOptions(length, Path(spec.data) if spec.data else None, chat, spec.samples, spec.seed))
    temperature = suite.temperature if spec.temperature is None else spec.temperature
    settings = {"seed": spec.seed, "temperature": temperature, "max_tokens": max(limits.values())}
    plan = SuitePlan.model_validate(
        {"name": spec.name, "title": suite.title, "min_score": spec.min_score, "labels": [], "method": {}, **settings}
    )
    plan.part_limits, plan.data_length = limits, benchmark.length
    rooms = _rooms(draft, benchmark, plan, length)
    digest = _add_work(draft, plan, choose(benchmark, rooms, spec.samples, spec.seed))
    tokenizer = next(iter(rooms.values())).tokenizer.name
    plan.method = {"cases": digest, "length": length, **draft.model_method, "tokenizer": tokenizer, **settings}
    plan.labels = [*benchmark.labels, *_departures(spec, suite, info, chat)]
    if suite.judge:
        _note_judge(draft, plan, _OFFICIAL_JUDGES[suite.judge])
    return plan


def _rooms(draft: Draft, benchmark: Benchmark, plan: SuitePlan, length: int) -> dict[str, Room]:
    """Give each part its room. Each has its own mix of tokens, so an estimate is set right for each."""
    model, rooms = draft.models["model"], {}
    info = model.describe()
    for part, questions in benchmark.parts.items():
        tokens = length - plan.limit_for(part) - info.thinking_tokens
        example = partial(_some_texts, questions, Room(model.tokenizer(), min(tokens, _EXAMPLE_TOKENS)))
        room = Room(draft.tokenizer_for(example), tokens)
        rooms[part] = replace(room, margin=_ESTIMATE_MARGIN) if info.estimates_lengths else room
    return rooms


def _some_texts(questions: Sequence[Question], room: Room) -> list[str]:
    """Return a few prompts from all over a part."""
    return [case.text for question in questions[:: max(len(questions) // 8, 1)] for case in question(room)[:1]]


def _note_judge(draft: Draft, plan: SuitePlan, official: str) -> None:
    if "judge" in draft.models:
        name = draft.models["judge"].describe().name
    else:
        chosen = draft.judge.entailment if isinstance(draft.judge, LocalJudgeSpec) else None
        name = plan.entailment = chosen or local.DEFAULT_MODEL
    plan.method["judge"] = name
    plan.labels.append(f"The judge is {name}, where the official one is {official}.")


def _departures(spec: SuiteSpec, suite: Suite, info: ModelInfo, chat: bool) -> Iterator[str]:
    if chat and suite.is_bare:
        yield "The prompt goes through the chat template, where the official one is bare text."
    if spec.data and not suite.is_generated:
        yield "The data is a local copy, which was not checked against the published one."
    if spec.temperature not in (None, suite.temperature):
        yield f"Sampled at temperature {spec.temperature:g}, where this suite's default is {suite.temperature:g}."
    if spec.output_tokens not in (None, suite.output_tokens):
        usual = sorted(set(_output_limits(SuiteSpec(name=spec.name)).values()))
        official = " or ".join(f"{limit:,}" for limit in usual)
        yield f"The output limit is {spec.output_tokens:,} tokens, where the official one is {official}."
    if info.thinking_tokens:
        yield f"The model may reason for {info.thinking_tokens:,} tokens before it answers."


def _add_work(draft: Draft, plan: SuitePlan, cases: Iterable[SuiteCase]) -> str:
    """Add the units, and return a hash of all the cases, which tells whether two runs asked the same."""
    model, estimate = draft.plan.bindings["model"], draft.plan.estimate
    thinking = draft.models["model"].describe().thinking_tokens
    digest, index = hashlib.sha256(), 0
    for batch in _batches(cases):
        facts = [_facts(plan.name, place, case) for place, case in enumerate(batch, index)]
        cases_id = draft.store([case.model_dump(mode="json") for case in batch])
        payload = {"cases_id": cases_id, "facts": [f.model_dump(mode="json", exclude_defaults=True) for f in facts]}
        keys = [f"suite:{plan.name}:{sample.index}" for sample in facts]
        draft.work.append(Work.asking(model, "suite", keys, payload))
        for case in batch:
            digest.update(case.model_dump_json(exclude=_NOT_HASHED).encode())
            estimate.add(1, case.tokens, plan.limit_for(case.part) + thinking)
        index += len(batch)
    return digest.hexdigest()[:32]


def _in_two_stages(draft: Draft, work: Work) -> Work:
    """Leave the scoring to a unit of its own, so that the model waits for no judge, and a retry keeps its replies."""
    judge = draft.plan.bindings.get("judge")
    queue, lane, cap = (judge.queue("score"), judge.lane, judge.cap) if judge else ("score", "local", None)
    return replace(work, kind=ASKING, then=replace(work, queue=queue, lane=lane, cap=cap))


def _facts(name: str, index: int, case: SuiteCase) -> SuiteSample:
    question = case.question[:_QUESTION_SHOWN]
    return SuiteSample(
        suite=name, index=index, question_id=case.id, question=question, part=case.part, groups=case.groups
    )


def _batches(cases: Iterable[SuiteCase]) -> Iterator[list[SuiteCase]]:
    batch: list[SuiteCase] = []
    for case in cases:
        batch.append(case)
        if len(batch) == _UNIT_SAMPLES or sum(member.tokens for member in batch) >= _UNIT_TOKENS:
            yield batch
            batch = []
    if batch:
        yield batch


def check_suites(specs: Sequence[SuiteSpec], draft: Draft) -> int:
    """Check every suite, bind the judge if one is needed, and return the length."""
    length, info = draft.plan.context_length, draft.models["model"].describe()
    if length is None:
        raise InputError("context_length: this key is required by `suites`; give the production length, such as 32K")
    if info.window and length > info.window:
        raise past_window("context_length", length, info)
    for spec in specs:
        suite = CATALOG[spec.name]
        with field_named(f"suites.{spec.name}"):
            _check_room(suite, length, max(_output_limits(spec).values()) + info.thinking_tokens)
            if suite.extra:
                require_extra(suite.extra)
            if suite.judge:
                _check_judge(suite, draft)
    if names := _to_unpack(specs, length):
        with field_named("suites"):
            archive.check_space(names)
    return length


def _output_limits(spec: SuiteSpec) -> dict[str, int]:
    """Return each part's output limit, or one for all parts under an empty name."""
    limits = spec.output_tokens or CATALOG[spec.name].output_tokens
    return dict(limits) if isinstance(limits, Mapping) else {"": limits}


def _to_unpack(specs: Sequence[SuiteSpec], length: int) -> list[str]:
    return [name for spec in specs if not spec.data for name in CATALOG[spec.name].archived(length)]


def _check_room(suite: Suite, length: int, reply: int) -> None:
    if length <= reply:
        raise InputError(f"the reply may take {reply:,} tokens, which leaves no room; raise context_length")
    if length - reply < suite.least_room:
        raise InputError(
            f"the reply, with any reasoning, may take {reply:,} tokens, and the prompt needs {suite.least_room:,} or "
            f"more; raise context_length to {reply + suite.least_room:,} at least, or leave this suite out"
        )


def _check_judge(suite: Suite, draft: Draft) -> None:
    if isinstance(draft.judge, str | ModelEndpoint):
        info = (draft.plan.bindings.get("judge") or draft.bind("judge", draft.judge, ModelEndpoint)).info
        if info and info.window and (room := info.window - info.thinking_tokens) < suite.judge_window:
            raise InputError(
                f"its judge needs {suite.judge_window:,} tokens, and {info.name} has {room:,}; choose another `judge`"
            )
    elif suite.judge == "llm":
        raise InputError(
            "a language model grades its replies; give the job a `judge`, as {url, name} or a name in endpoints.yaml, "
            "or list only the suites that need none"
        )
    elif not has_extra("judge"):
        raise InputError(
            "the local judge needs an extra: pip install 'leadline-core[judge]'; or give the job a `judge`"
        )
    else:
        draft.check_weights("judge.entailment", draft.judge.entailment if draft.judge else None, local.DEFAULT_MODEL)

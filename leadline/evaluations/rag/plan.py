"""Plans the RAG checks: the questions, the metrics, the user's own checks, the judge and the units of work."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, islice
from typing import Any

from leadline import judges
from leadline.checks import MOST_CHECKS, CheckSpec, allowed, load_function, name_fault
from leadline.config.endpoints import LocalJudgeSpec, ModelEndpoint, RagEndpoint
from leadline.core.shapes import MAX_LENGTH, suggest
from leadline.errors import InputError, field_named
from leadline.evaluations.base.draft import Draft, past_window
from leadline.evaluations.base.inputs import identity
from leadline.evaluations.base.plan import Estimate, Role, Work
from leadline.evaluations.rag.labels import AUDITOR, plan_audit
from leadline.evaluations.rag.questions import DomainSet, arrange_turns, batches, read_domain_set
from leadline.evaluations.rag.shapes import RagPlan, sample_key
from leadline.evaluations.rag.spec import BY_MEANING, METRIC_GROUPS, OF_RETRIEVAL, RagSpec
from leadline.evaluations.rag.summary import is_asked_to_cite, seems_to_cite
from leadline.extras import has_extra, require_extra
from leadline.gate.thresholds import Gate
from leadline.judges import Llm
from leadline.models.base import OTHER_MODEL
from leadline.models.rag_system import RagSystem
from leadline.store.passages import PassageStore
from leadline.store.tables import QUICK
from rag_eval.judges import local
from rag_eval.judges.base import Judge
from rag_eval.judges.llm import cost
from rag_eval.judges.llm.passages import size_of
from rag_eval.metrics import JOB_METRICS, METRICS, Metric, completeness
from rag_eval.records import Question, Usage
from rag_eval.retrieval.chunks import split_chunks
from rag_eval.retrieval.encoders import DEFAULT_EMBEDDER
from rag_eval.retrieval.pipeline import PipelineSettings

MOST_ANSWERS = 200_000
_UNIT_SAMPLES = 4
# With no endpoint to wait for, larger units cost less in bookkeeping.
_UNIT_SAMPLES_OFFLINE, _UNIT_SAMPLES_QUICK = 25, 200
_CHARACTERS_A_TOKEN = 4
# The instructions and the question; and the heading of each passage.
_PROMPT_FRAME_TOKENS, _HEADING_TOKENS = 150, 10
# What the forecast assumes of answers that are not yet given, and how many recorded ones it looks at.
_ANSWER_TOKENS, _PASSAGE_TOKENS, _CONTEXT_TOKENS, _MOST_SIZED = 200, 500, 4000, 500
# So many chunks fill a million tokens at least, and cutting more would only slow the planning.
_MOST_CHUNKS_SIZED = 100_000
# Raise this whenever a change to a judge can move correctness or relevance.
_MEANING_VERSION = 4


def plan_rag(spec: RagSpec, draft: Draft) -> RagPlan:
    inputs = spec.model_dump(exclude={"endpoint", "pipeline", "repeats", "sweep"})
    domain = draft.once(inputs, lambda: read_domain_set(spec))
    if not 0 < len(domain.questions) * spec.repeats <= MOST_ANSWERS:
        raise InputError(f"rag: a job holds from 1 to {MOST_ANSWERS:,} answers, repeats included; resize the set")
    known = domain.weaknesses if _is_the_baselines(draft, domain) else []
    draft.plan.warnings += domain.warnings + ([] if known else domain.weaknesses)
    draft.plan.traits.append(f"rag {spec.source}")
    pipeline = _pipeline(draft, spec, domain) if spec.source == "pipeline" else None
    _bind_system(draft, spec)
    arrange_turns(spec, domain, draft)
    checks = plan_checks(spec, domain, draft)
    metrics, judge = _metrics_and_judge(draft, spec, domain.questions)
    if pipeline and "model" not in draft.models:
        metrics = [metric for metric in metrics if metric.name in OF_RETRIEVAL]
    by_meaning = [metric.name for metric in metrics if judge and metric.by_words]
    draft.work += _work(draft, spec, domain, is_slow=bool(judge) or any(check.function for check in checks))
    if not spec.sweep and "sweep" in spec.model_fields_set:
        draft.plan.not_tested.append("The sweep: rag.sweep has no value; `sweep: {}` runs it with its defaults.")
    plan = RagPlan(
        source=spec.source,
        questions_id=draft.store_rows(
            question.model_dump(mode="json", exclude_defaults=True) for question in domain.questions
        ),
        corpus_id=draft.store(dict(domain.corpus)) if domain.corpus else None,
        answers_id=_store_answers(draft, domain),
        pipeline=pipeline,
        quotes_are_citations=spec.citation_style == "quotes",
        style=spec.style,
        read=domain.read + known,
        metrics=[metric.name for metric in metrics],
        judged=[metric.name for metric in metrics if metric.judged] + by_meaning,
        asked=spec.metrics or [],
        needs_no_reply=spec.needs_no_reply,
        asked_to_cite=is_asked_to_cite(spec, draft),
        seems_to_cite=bool(domain.answers and seems_to_cite(domain.answers)),
        local_judge=draft.judge if isinstance(draft.judge, LocalJudgeSpec) else None,
        audit=plan_audit(spec, draft, domain.questions, metrics),
        judge_label=judge.label if judge else None,
        top_passages=None if spec.context_passages == "all" else spec.context_passages,
        method=_method(draft, spec, pipeline, judge, by_meaning),
    )
    add_checks(plan, checks, draft)
    _estimate_answers(draft, spec, plan, domain)
    _estimate_judges(draft, spec, plan, domain)
    draft.plan.gate.refuse_unknown()
    return plan


def _is_the_baselines(draft: Draft, domain: DomainSet) -> bool:
    """Tell whether the baseline asked the same questions, and so has warned of their weaknesses already."""
    earlier = draft.baseline["rag"].scores.values() if "rag" in draft.baseline else ()
    return bool(earlier) and {each.identity for each in earlier} == set(map(identity, domain.questions))


def _bind_system(draft: Draft, spec: RagSpec) -> None:
    if spec.endpoint:
        draft.bind("rag.endpoint", spec.endpoint, RagEndpoint)
    if isinstance(spec.endpoint, RagEndpoint) and not draft.plan.trusted:
        with field_named("rag.endpoint"):
            # Making the client is what refuses a caller's JSONPath that could run for hours.
            RagSystem(spec.endpoint, guard=draft.service.guard)


def _store_answers(draft: Draft, domain: DomainSet) -> str | None:
    if domain.answers is None:
        return None
    # Only the fields that were given: no contexts recorded is not the same as none retrieved.
    rows = (answer and answer.model_dump(mode="json", exclude_unset=True) for answer in domain.answers)
    store = PassageStore(draft.service.db, draft.job_id)
    return draft.store_rows(row and store.take_from(row) for row in rows)


def _pipeline(draft: Draft, spec: RagSpec, domain: DomainSet) -> PipelineSettings:
    settings, production = spec.pipeline or PipelineSettings(), draft.plan.context_length
    if not domain.corpus:
        raise InputError("rag.corpus: the built-in pipeline needs documents; give them, or `answers` or `endpoint`")
    if settings.retriever != "bm25" or settings.reranker:
        require_extra("embeddings")
    draft.check_weights("rag.pipeline.embedder", settings.embedder, DEFAULT_EMBEDDER)
    draft.check_weights("rag.pipeline.reranker", settings.reranker)
    if "model" not in draft.models:
        if settings.fill:
            raise InputError("rag.pipeline.fill: it counts a model's tokens, so give `model`, or set `top_k` instead")
        return settings
    info = draft.models["model"].describe()
    if production and info.window and production > info.window:
        raise past_window("context_length", production, info)
    if settings.fill and not production:
        raise InputError("context_length: this key is required by rag.pipeline.fill, which fills prompts up to it")
    return settings


def _metrics_and_judge(draft: Draft, spec: RagSpec, questions: list[Question]) -> tuple[list[Metric], Judge | None]:
    """Choose the metrics. A judge that none of them needs is not even reached."""
    asks_meaning = not set(BY_MEANING).isdisjoint(spec.metrics or ()) or any(check.rubric for check in spec.checks)
    judged_groups = {metric.group for metric in JOB_METRICS if metric.judged}
    may_judge = not spec.metrics or asks_meaning or not judged_groups.isdisjoint(spec.metrics)
    setup = _judge_setup(draft) if may_judge else judges.Setup()
    is_idle = isinstance(draft.judge, str | ModelEndpoint) and not may_judge
    kind = judges.kind_for(setup)
    can_judge = METRICS if is_idle else {*kind.metrics, *(kind.on_request if spec.metrics else ())}
    obstacles = {metric.name: _obstacle(metric, questions, can_judge) for metric in JOB_METRICS}
    metrics = _metrics(draft, spec, obstacles, lists_facts=any(question.facts for question in questions))
    return metrics, judges.make_judge(setup) if asks_meaning or any(each.judged for each in metrics) else None


def _judge_setup(draft: Draft) -> judges.Setup:
    if isinstance(draft.judge, str | ModelEndpoint):
        draft.bind("judge", draft.judge, ModelEndpoint)
        notes = draft.models["judge"].describe().notes
        draft.plan.warnings += [f"judge: {note}" for note in notes if note.startswith(OTHER_MODEL)]
        return judges.Setup(llm=Llm(draft.models["judge"]), screen=draft.plan.screen)
    draft.check_weights("judge.entailment", draft.judge.entailment if draft.judge else None, local.DEFAULT_MODEL)
    return judges.Setup(draft.judge)


def _obstacle(metric: Metric, questions: list[Question], can_judge: Collection[str]) -> str | None:
    if metric.judged and not metric.ask and metric.name not in can_judge:
        return "only an LLM `judge` scores this (with `screen`, only if rag.metrics lists it)"
    if metric.name == "response_relevancy" and not has_extra("embeddings"):
        return "it needs an extra: pip install 'leadline-core[embeddings]'"
    return metric.obstacle(questions)


def _metrics(draft: Draft, spec: RagSpec, by_metric: Mapping[str, str | None], *, lists_facts: bool) -> list[Metric]:
    """Take the groups that were asked for, or else all that nothing stands against; and all that cost nothing."""
    obstacles = {group: why for group, names in METRIC_GROUPS.items() if (why := by_metric[names[0]])}
    gate = draft.plan.gate
    wants_facts = lists_facts or not {"completeness", "completeness_drop"}.isdisjoint(draft.plan.gate_written)
    usual = [group for group in METRIC_GROUPS if group != "completeness" or wants_facts]
    groups = spec.metrics or [group for group in usual if group not in obstacles]
    if lists_facts and "completeness" in groups and "completeness" not in gate.model_fields_set:
        draft.plan.gate = gate.model_copy(update={"completeness": completeness.TARGET})
    for group in groups:
        if why := obstacles.get(group) or by_metric.get(group):
            raise InputError(f"rag.metrics: {group} cannot be scored, as {why}")
    if "context_precision" not in groups and any(
        gate.threshold(f"context_precision{end}") is not None for end in ("", "_drop")
    ):
        why = obstacles.get("context_precision", "rag.metrics leaves it out")
        raise InputError(f"gate: context precision cannot be checked, as {why}")
    skipped: dict[str, list[str]] = {}
    for group in (group for group in usual if group not in groups):
        skipped.setdefault(obstacles.get(group, "rag.metrics does not ask for it"), []).append(group)
    for metric in JOB_METRICS:
        if metric.target is not None and not metric.group and (why := by_metric[metric.name]):
            skipped.setdefault(why, []).append(metric.name)
    draft.plan.not_tested += [f"{', '.join(names)}: {why}." for why, names in skipped.items()]
    return [metric for metric in JOB_METRICS if metric.group in (None, *groups) and not by_metric[metric.name]]


def _method(
    draft: Draft, spec: RagSpec, pipeline: PipelineSettings | None, judge: Judge | None, by_meaning: list[str]
) -> dict[str, Any]:
    method: dict[str, Any] = {"source": spec.source, "citation_style": spec.citation_style, "repeats": spec.repeats}
    method |= spec.model_dump(include={"marker", "refusals", "context_passages"}, exclude_defaults=True)
    if spec.history == "own":
        method["history"] = spec.history
    if pipeline:
        method["pipeline"] = pipeline.model_dump()
        method |= {**draft.model_method, "temperature": 0} if "model" in draft.models else {}
    method |= {"judge": judge.identity} if judge else {}
    return method | ({"by_meaning": dict.fromkeys(by_meaning, _MEANING_VERSION)} if by_meaning else {})


def _work(draft: Draft, spec: RagSpec, domain: DomainSet, *, is_slow: bool) -> Iterator[Work]:
    bindings = draft.plan.bindings
    asked = bindings.get("model") if spec.source == "pipeline" else bindings.get("rag.endpoint")
    judge = bindings.get("judge")
    queue, lane, cap = (judge.queue("score"), judge.lane, judge.cap) if judge else ("score", "local", None)
    if not is_slow and not judge:
        lane = QUICK
    size = _UNIT_SAMPLES if asked or judge else _UNIT_SAMPLES_QUICK if lane == QUICK else _UNIT_SAMPLES_OFFLINE
    for batch in batches(domain.questions, spec.repeats, size, live=bool(asked)):
        keys = [sample_key(*item) for item in batch]
        payload = {"questions": [index for index, _ in batch]}
        score = Work("score", queue, lane, cap, keys, payload)
        if asked:
            yield replace(Work.asking(asked, "answer", keys, payload), then=score)
        elif spec.source == "pipeline":
            yield Work("answer", "score", "local", None, keys, payload, then=score)
        else:
            yield score


def _estimate_answers(draft: Draft, spec: RagSpec, plan: RagPlan, domain: DomainSet) -> None:
    """Add what the system under test will be asked."""
    count = len(domain.questions) * spec.repeats
    if spec.endpoint:
        draft.plan.estimate.add(count)
    elif plan.pipeline and "model" in draft.models:
        passages, _ = _expected_passages(draft, plan, domain)
        prompt = min(passages + _PROMPT_FRAME_TOKENS, draft.plan.context_length or MAX_LENGTH)
        reply = plan.pipeline.max_tokens + draft.models["model"].describe().thinking_tokens
        draft.plan.estimate.add(count, count * prompt, count * reply)


def _expected_passages(draft: Draft, plan: RagPlan, domain: DomainSet) -> tuple[int, int]:
    """Return the most tokens of passages that an answer not yet given will have, and the number of those passages."""
    pipeline, length = plan.pipeline, draft.plan.context_length
    if not pipeline:
        return length or _CONTEXT_TOKENS, max(round((length or _CONTEXT_TOKENS) / _PASSAGE_TOKENS), 1)
    cutting, texts = (pipeline.chunk_size, pipeline.overlap), (domain.corpus or {}).values()
    chunks = (end - start for text in texts for start, end in split_chunks(text, *cutting))
    some = islice(chunks, _MOST_CHUNKS_SIZED)
    longest_first = draft.once(["chunks", plan.corpus_id, cutting], lambda: sorted(some, reverse=True))
    sent = longest_first if pipeline.fill else longest_first[: pipeline.top_k]
    totals = list(accumulate(size // _CHARACTERS_A_TOKEN + _HEADING_TOKENS for size in sent))
    count = bisect_right(totals, length or MAX_LENGTH) or 1
    return max(totals[:count], default=0), count


def _estimate_judges(draft: Draft, spec: RagSpec, plan: RagPlan, domain: DomainSet) -> None:
    """Add what the LLM judge and the audit's will be asked."""
    asked: dict[Role, tuple[list[str], float]] = {}
    if "judge" in draft.plan.bindings and plan.judge_label:
        asked["judge"] = plan.judged, 1
    if plan.audit and plan.audit.cut is not None:
        asked[AUDITOR] = plan.audit.metrics, plan.audit.cut
    sizes = list(_sizes(draft, plan, domain)) if asked else []
    rubrics = [check.with_contexts for check in plan.checks if check.rubric]

    def estimate(role: Role, is_sound: bool) -> Estimate:
        (metrics, share), own = asked[role], rubrics if role == "judge" else []
        costs = [
            c for each in sizes for c in cost.answer_costs(each, metrics, own, plan.top_passages, is_sound=is_sound)
        ]
        scale = share * len(domain.questions) * spec.repeats / len(sizes)
        columns = zip(cost.judge_test_cost(is_sound=is_sound), *costs, strict=True)
        requests, read, written = (round(test + scale * sum(rest)) for test, *rest in columns)
        price = draft.plan.bindings[role].priced(Usage(prompt_tokens=read, completion_tokens=written)).cost
        return Estimate(requests=requests, prompt_tokens=read, completion_tokens=written, cost=price)

    if sizes:
        most, least = (Estimate.total([estimate(role, is_sound) for role in asked]) for is_sound in (False, True))
        draft.plan.estimate.judge = most.model_copy(update={"at_least": least})


def _sizes(draft: Draft, plan: RagPlan, domain: DomainSet) -> Iterator[cost.Sizes]:
    """Yield the sizes of answers from all over the set, as they were recorded or as they are expected."""
    expected = _expected_passages(draft, plan, domain)
    for at in range(0, len(domain.questions), len(domain.questions) // _MOST_SIZED + 1):
        gold = size_of(domain.questions[at].answer or "") / cost.BYTES_A_TOKEN
        if domain.answers is None:
            yield cost.Sizes(_ANSWER_TOKENS, gold, *expected)
        elif answer := domain.answers[at]:
            texts = [context.text or "" for context in answer.contexts]
            own, read = (size_of(*some) / cost.BYTES_A_TOKEN for some in ([answer.answer], texts))
            yield cost.Sizes(own, gold, read, len(texts))


def plan_checks(spec: RagSpec, domain: DomainSet, draft: Draft) -> list[CheckSpec]:
    """Return the job's checks, having refused any that could not run."""
    checks = [allowed(check, draft.service.settings, trusted=draft.plan.trusted) for check in spec.checks]
    given: dict[str, list[float]] = {}
    for name, score in (pair for answer in domain.outlines if answer for pair in answer.scores.items()):
        given.setdefault(name, []).append(score)
    for check in checks:
        if check.function:
            load_function(draft.service.functions, check)
        elif check.rubric and not isinstance(draft.judge, str | ModelEndpoint):
            raise InputError(f"checks: {check.name}: a rubric is read by a language model; give the job one as `judge`")
        elif check.score and check.score not in given and spec.source != "endpoint":
            why = suggest(check.score, given) if given else "add `scores` or `thumbs` to the answers' rows"
            raise InputError(f"checks: {check.name}: no answer has the score '{check.score}'; {why}")
    return [*checks, *_unnamed_scores(checks, given)][:MOST_CHECKS]


def _unnamed_scores(checks: list[CheckSpec], given: dict[str, list[float]]) -> list[CheckSpec]:
    """Show, without gating them, the scores from 0 to 1 that the rows bring and no check names."""
    used = {name for check in checks for name in (check.name, check.score)} | set(Gate.model_fields)
    return [
        CheckSpec(name=name, score=name, min=None, drop=None)
        for name, scores in given.items()
        if name not in used and not name_fault(name) and 0 <= min(scores) <= max(scores) <= 1
    ]


def add_checks(plan: RagPlan, checks: list[CheckSpec], draft: Draft) -> None:
    """Put the checks among the plan's metrics, in its method and in the gate."""
    plan.checks = checks
    plan.metrics += [check.name for check in checks]
    for check in checks:
        judge = {"judge": draft.models["judge"].describe().name} if check.rubric else {}
        if check.min is not None or check.drop is not None:
            plan.method[f"check {check.name}"] = check.definition | judge
    if shown := [check.name for check in checks if check.min is None]:
        draft.plan.not_tested.append(f"Shown, and not checked: {', '.join(shown)}.")
    own = {key: value for check in checks for key, value in check.thresholds.items()}
    draft.plan.gate = draft.plan.gate.model_copy(update={"own": own})

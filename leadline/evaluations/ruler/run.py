"""Makes one RULER sample's prompt, asks the model, scores its reply, and describes the sample in a trace.

A prompt is a pure function of the plan, so only its hash is stored. The trace has only depths and expected answers when
the sample passed at over 32K, the server counts the tokens, or a batch of 50 has spent 15 seconds remaking prompts.
"""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import ruler
from leadline.errors import ConflictError
from leadline.evaluations.base import asking
from leadline.evaluations.base.context import Context, job_model
from leadline.evaluations.base.evaluation import Batch, Tracer, add_reply, root_of
from leadline.evaluations.base.inputs import load_text
from leadline.evaluations.base.sizing import Sizing
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import ROOM_ENOUGH, RulerPlan
from leadline.models.base import SERVER, Request
from leadline.models.tokenizers import rescaled
from leadline.service import Service
from leadline.store.blobs import digest
from leadline.store.database import Database
from leadline.store.tables import Job, Sample
from leadline.tracing.trace import Trace, finite_scores, shorten
from ruler.prompt import Tokenizer
from ruler.scoring import is_unfinished

_EXAMPLES = 2
_MOST_EVIDENCE, _LONGEST_EXCERPT = 12, 600
log = logging.getLogger(__name__)
_CHEAP_TOKENS = 32 * 1024
_MARGIN = 200


def options_for(service: Service, plan: RulerPlan) -> ruler.Options:
    return ruler.Options(
        seed=plan.seed,
        prefix=plan.prefix,
        output_tokens=plan.output_tokens,
        reserve_tokens=plan.reserve_tokens,
        documents=load_text(service.db, plan.haystack_id) if plan.haystack_id else None,
    )


def make_samples(
    plan: RulerPlan, name: str, length: int, index: int, tokenizer: Tokenizer, options: ruler.Options
) -> dict[int, ruler.Sample]:
    """Make a sample, and any that share its haystack, by index."""
    each = plan.schedule.questions[length][name] if plan.schedule else 1
    if each == 1:
        return {index: ruler.make_sample(plan.task(name), length, index, tokenizer, options)}
    group = ruler.make_group(plan.task(name), length, index // each, each, tokenizer, options)
    return dict(enumerate(group, index - index % each))


def remake_sample(service: Service, job: Job, stored: Sample) -> ruler.Sample:
    """Make a stored sample's prompt again."""
    if stored.axis != "ruler":
        raise ConflictError(f"{stored.key} is not a RULER sample; its contexts are in the sample itself")
    return remake(service, job, RulerPlan.model_validate(job.plan["ruler"]), RulerSample.model_validate(stored.facts))


def remake(service: Service, job: Job, plan: RulerPlan, sample: RulerSample) -> ruler.Sample:
    tokenizer = rescaled(job_model(service, job, "model").tokenizer(), sample.token_scale)
    options = options_for(service, plan)
    made = make_samples(plan, sample.task, sample.length, sample.index, tokenizer, options)[sample.index]
    if sample.digest and made.digest != sample.digest:
        raise ConflictError("The prompt cannot be made again: the tokenizer, its template or RULER's data has changed")
    return made


class _Prompts(AbstractContextManager["_Prompts"]):
    """Makes a unit's next prompt while the model works on this one."""

    def __init__(self, plan: RulerPlan, context: Context) -> None:
        task, length = context.unit.payload["task"], context.unit.payload["length"]
        options, tokenizer = options_for(context.service, plan), context.model().tokenizer()

        def make(index: int, scale: float | None) -> dict[int, ruler.Sample]:
            return make_samples(plan, task, length, index, rescaled(tokenizer, scale), options)

        self._make = make
        self._indices = [sample.columns().position for sample in context.pending]
        self._thread = ThreadPoolExecutor(1, "prompts")
        self._scale: float | None = None
        self._made: dict[int, ruler.Sample] = {}
        self._coming: dict[int, Future[dict[int, ruler.Sample]]] = {}

    def get(self, index: int, scale: float | None) -> ruler.Sample:
        self._scale = self._scale or scale
        if scale != self._scale:
            return self.make_apart(index, scale)
        if index not in self._made:
            self._made = self._coming.pop(index).result() if index in self._coming else self._make(index, scale)
            following = next((later for later in self._indices if later > max(self._made)), None)
            if following is not None:
                self._coming[following] = self._thread.submit(self._make, following, scale)
        return self._made[index]

    def make_apart(self, index: int, scale: float | None) -> ruler.Sample:
        return self._make(index, scale)[index]

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def blank_samples(_: RulerPlan, unit: Batch, _db: Database) -> Iterator[RulerSample]:
    cell = {name: unit.payload.get(name) for name in ("task", "length", "haystack")}
    for key, index in zip(unit.samples, unit.payload["indices"], strict=True):
        yield RulerSample.model_validate(cell | {"key": key, "index": index})


def run_ruler(plan: RulerPlan, sample: RulerSample, context: Context) -> None:
    asking.check_budget(context)
    prompts, info = context.once(_Prompts, plan), context.model().describe()

    def make(scale: float | None) -> tuple[ruler.Sample, Request]:
        made = prompts.get(sample.index, scale)
        sample.digest, sample.token_scale = made.digest, scale
        sample.detail = {"references": made.references, "tokens": made.prompt_tokens}
        # An estimated prompt may be a little longer, and a reply that fills the window must leave room for that.
        window = info.window and info.window - (made.prompt_tokens // 20 if info.estimates_lengths else 0)
        return made, Request(
            made.prompt,
            plan.reply_limit(made, window),
            temperature=plan.temperature,
            top_p=plan.top_p,
            seed=plan.seed + sample.index,
            prompt_tokens=made.prompt_tokens,
            session=digest(context.unit.samples[0]),
        )

    def example() -> list[str]:
        return [prompts.make_apart(index, None).text for index in range(_EXAMPLES)]

    made, reply = Sizing(context, sample.length, make, f"ruler {sample.task} {sample.length}", example).ask()
    if info.estimates_lengths and reply.prompt_length:
        sample.detail["tokens"] = reply.prompt_length
    task, text = plan.task(sample.task), asking.note_reply(context, sample, reply).text
    _score(sample, task, made, text)
    if sample.cut_off and sample.official != 1 and plan.reply_limit(made, info.window) < ROOM_ENOUGH:
        sample.unfinished = is_unfinished(task, made, text)


def _score(sample: RulerSample, task: ruler.Task, made: ruler.Sample, reply: str) -> None:
    score = ruler.score(task, made, reply)
    sample.official, sample.strict = score.official, score.strict
    sample.found = [(round(depth, 6), found) for depth, found in score.found]
    sample.substitutes = list(made.substitutes)
    sample.chained = task.category == ruler.resolve_task("vt").category
    sample.empty = not reply.strip()
    if score.official < 1:
        sample.detail |= _excerpts(made)


def _excerpts(made: ruler.Sample) -> dict[str, object]:
    """Keep what explains a miss, so that a report need not make the prompt again."""
    start, end = made.context
    asked = made.text[end:].strip() or made.text[:start].strip()
    evidence = [made.text[first:last][:_LONGEST_EXCERPT] for first, last in made.evidence[:_MOST_EVIDENCE]]
    return {"asked": asked[:_LONGEST_EXCERPT], "evidence": evidence}


def trace_ruler(plan: RulerPlan, sample: RulerSample, trace: Trace, tracer: Tracer) -> None:
    root = root_of(trace)
    trace.name, root.input = f"ruler {sample.task}", _prompt(plan, sample, tracer)
    root.metadata |= {"task": sample.task, "expected": sample.detail.get("references"), "cut_off": sample.cut_off}
    add_reply(sample, trace, tracer)
    shares = {"ruler_score": sample.official, "ruler_strict_score": sample.strict}
    trace.scores += finite_scores({name: 100 * share for name, share in shares.items() if share is not None})


def _prompt(plan: RulerPlan, sample: RulerSample, tracer: Tracer) -> dict[str, Any]:
    """Show the question and each piece of evidence in its surroundings, but never the whole haystack."""
    found = [{"depth": round(depth, 3), "found": share} for depth, share in sample.found]
    brief = {"task": sample.task, "tokens": sample.detail.get("tokens"), "evidence": found}
    # Where the server counts tokens, making the prompt again would load a model that may be serving production.
    counted_here = tracer.model and tracer.model.tokenizer != SERVER
    wanted = sample.digest and (sample.length <= _CHEAP_TOKENS or sample.official != 1)
    if not (counted_here and wanted and time.monotonic() < tracer.slow_until):
        return brief
    try:
        made = remake(tracer.service, tracer.job, plan, sample)
    except Exception as error:
        log.info("RULER traces go without their prompts: %s", error, extra={"job": tracer.job.id})
        tracer.slow_until = 0
        return brief
    text, (first, last) = made.text, made.context
    shares = {round(depth, 6): share for depth, share in sample.found}
    evidence = [
        {"depth": round(depth, 3), "found": shares.get(round(depth, 6)), "text": _in_place(text, start, end)}
        for depth, (start, end) in zip(made.depths, made.evidence, strict=False)
    ]
    shown = {"evidence": evidence} if evidence else {"context": shorten(text[first:last], 1000)}
    return brief | {"instruction": shorten(text[:first], 2000), **shown, "question": text[last:].strip()}


def _in_place(text: str, start: int, end: int) -> str:
    return f"{text[max(start - _MARGIN, 0) : start]}⟦{text[start:end]}⟧{text[end : end + _MARGIN]}"

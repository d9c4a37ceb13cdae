"""Asks the model a few RULER samples, and scores its replies."""

from functools import partial

import ruler
from leadline.jobs.records import ruler_sample
from leadline.models.base import Model, ModelError, Reply, Request
from leadline.planning.ruler import options_for
from leadline.planning.shapes import RulerPlan
from leadline.results.facts import RulerFacts
from rag_eval.judges.base import Failure
from workers.units import patience
from workers.units.run import Run

_NEVER_ANSWERED = Failure(
    kind="cut_off_thinking",
    message="The model was still reasoning at its output limit, so it gave no answer. Raise model.thinking_tokens.",
)


def run_ruler(run: Run) -> None:
    plan, model = run.plan.ruler, run.model("model")
    assert plan
    task, length = plan.task(run.unit.payload["task"]), run.unit.payload["length"]
    options, tokenizer = options_for(run.service, plan), model.tokenizer()
    for key, index in run.each("indices", skip=set(run.stored())):
        facts, detail = RulerFacts(task=task.name, length=length, index=index), {}
        try:
            # Counting tokens may be a call to the server too.
            make = partial(ruler.make_sample, task, length, index, tokenizer, options)
            sample = patience.patiently(run, "model", make, patience.ping(model))
            facts.digest, detail = sample.digest, {"references": sample.references, "tokens": sample.prompt_tokens}
            reply = patience.complete(run, "model", model, _request(plan, model, sample, index))
        except ModelError as error:
            facts.problem = patience.as_failure(error)
        else:
            detail |= {"reply": reply.text, "seconds": round(reply.seconds, 3)}
            facts.usage = run.usage("model", reply)
            _score(facts, task, sample, reply)
        run.save(ruler_sample(run.job.id, key, facts, detail))


def _request(plan: RulerPlan, model: Model, sample: ruler.Sample, index: int) -> Request:
    window = model.describe().window
    rest = window - sample.prompt_tokens - plan.reserve_tokens if window and plan.fill_window else 0
    return Request(
        sample.prompt,
        max(sample.max_tokens, rest),
        temperature=plan.temperature,
        top_p=plan.top_p,
        seed=plan.seed + index,
        prompt_tokens=sample.prompt_tokens,
    )


def _score(facts: RulerFacts, task: ruler.Task, sample: ruler.Sample, reply: Reply) -> None:
    if reply.cut_off_thinking:
        facts.problem = _NEVER_ANSWERED
        return
    score = ruler.score(task, sample, reply.text)
    facts.official, facts.strict = score.official, score.strict
    facts.found = [(round(depth, 6), found) for depth, found in score.found]
    facts.substitutes = list(sample.substitutes)
    facts.chained = task.category == ruler.resolve_task("vt").category
    facts.cut_off, facts.empty = reply.cut_off, not reply.text.strip()

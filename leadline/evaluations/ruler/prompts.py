"""Makes RULER's prompts. Each is a pure function of the plan, so only its hash is stored."""

import ruler
from leadline.errors import ConflictError
from leadline.evaluations.base.access import job_model
from leadline.evaluations.base.inputs import load_text
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.shapes import RulerPlan
from leadline.models.tokenizers import rescaled
from leadline.service import Service
from leadline.store.tables import Job, Sample
from ruler.prompt import Tokenizer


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

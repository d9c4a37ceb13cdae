"""A job's prompts, each as a record in the shape of Inspect's `Sample`."""

from collections.abc import Iterator, Sequence
from typing import Any

import ruler
from leadline.errors import InputError
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.ruler import RULER
from leadline.evaluations.ruler.prompts import options_for
from leadline.evaluations.ruler.samples import sample_key
from leadline.evaluations.suites import SUITES
from leadline.evaluations.suites.run import planned_cases
from leadline.evaluations.sweep import SWEEP
from leadline.evaluations.sweep.run import Cases
from leadline.evaluations.sweep.shapes import Trial
from rag_eval.sweep import TooFewPassagesError
from rag_eval.sweep.haystack import golds
from ruler.prompt import Prompt

Record = dict[str, Any]


def records(draft: Draft, notes: list[str]) -> Iterator[Record]:
    """`notes` is told of what is left out or sent in another way."""
    if "model" in draft.models and draft.models["model"].describe().tokenizer is None:
        raise InputError("model.tokenizer: exported prompts cannot be corrected by the server's counts; name one")
    yield from _ruler(draft, notes)
    yield from _sweep(draft, notes)
    yield from _suites(draft, notes)


def _ruler(draft: Draft, notes: list[str]) -> Iterator[Record]:
    if not (plan := RULER.plan_of(draft.plan)):
        return
    options, tokenizer = options_for(draft.service, plan), draft.models["model"].tokenizer()
    window = draft.models["model"].describe().window
    notes += plan.labels
    for length in plan.lengths:
        for task in plan.tasks:
            for index in range(plan.samples):
                sample = ruler.make_sample(task, length, index, tokenizer, options)
                key = sample_key(task.name, length, index)
                about = {
                    "kind": "ruler",
                    "group": f"ruler {length}",
                    "cluster": key,
                    "scorer": task.scorer,
                    "task": task.name,
                    "length": length,
                    "depths": sample.depths,
                }
                sampling = {"temperature": plan.temperature, "top_p": plan.top_p, "seed": plan.seed + index}
                limit = plan.reply_limit(sample, window)
                yield _record(draft, key, sample.prompt, sample.references, about, sampling | {"max_tokens": limit})


def _sweep(draft: Draft, notes: list[str]) -> Iterator[Record]:
    plan, left_out = SWEEP.plan_of(draft.plan), 0
    if not plan:
        return
    for work in (work for work in draft.work if work.kind == "sweep"):
        cases = Cases(draft.service.db, draft.plan, plan, draft.models["model"], work.payload["question"])
        for key, trial in zip(work.samples, map(Trial._make, work.payload["trials"]), strict=True):
            try:
                case, _ = cases.make(trial)
            except TooFewPassagesError:
                left_out += 1
                continue
            group = f"{trial.length}, {trial.distractors} near misses" if trial.length else trial.kind
            about = {
                "kind": "sweep",
                "group": f"sweep {group}",
                "cluster": f"sweep:{cases.question.id}",
                "question": cases.question.question,
                "length": trial.length,
                "depth": trial.depth,
                "distractors": trial.distractors,
            }
            sampling = {"temperature": 0, "max_tokens": plan.max_tokens}
            yield _record(draft, key, Prompt(case.messages), golds(cases.question), about, sampling)
    notes.append("Inspect's means for the sweep include the questions that the model answers with no context.")
    if left_out:
        notes.append(f"{left_out:,} prompts of the sweep are left out, as the corpus cannot fill their length.")


def _suites(draft: Draft, notes: list[str]) -> Iterator[Record]:
    plans = {plan.name: plan for plan in SUITES.plan_of(draft.plan) or ()}
    notes += (f"{plan.title}: {label}" for plan in plans.values() for label in plan.labels)
    for work in (work for work in draft.work if work.kind == "suite"):
        cases = planned_cases(draft.service.db, work)
        for facts in SUITES.blanks([], work, draft.service.db):
            case = cases[facts.key]
            about = {
                "kind": "suite",
                "group": f"{facts.suite} {case.part}".strip(),
                "cluster": f"{facts.suite}:{case.part}:{case.id}",
                "scorer": case.scorer,
                "cue": case.cue,
                "breakdowns": case.groups,
            }
            plan = plans[facts.suite]
            sampling = {
                "temperature": plan.temperature,
                "max_tokens": plan.limit_for(case.part),
                "seed": plan.seed_for(facts),
            }
            yield _record(draft, facts.key, case.prompt, case.references, about, sampling)


def _record(
    draft: Draft, key: str, prompt: Prompt, references: Sequence[str], about: Record, sampling: Record
) -> Record:
    messages = prompt.messages if prompt.text is None else [{"role": "user", "content": prompt.text}]
    limit = sampling["max_tokens"] + draft.models["model"].describe().thinking_tokens
    metadata = about | {"generate": sampling | {"max_tokens": limit}}
    return {"id": key, "input": list(messages), "target": list(references), "metadata": metadata}

"""Writes the three files of an export: the samples, a task that runs them, and the scorers that it imports."""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import rag_eval
import ruler
from leadline.engine.jobs.create import discard, draft_job
from leadline.errors import InputError
from leadline.evaluations.base.draft import Draft
from leadline.evaluations.ruler import RULER
from leadline.evaluations.ruler.run import options_for
from leadline.evaluations.ruler.samples import sample_key
from leadline.evaluations.suites import SUITES
from leadline.evaluations.suites.run import planned_cases
from leadline.evaluations.sweep import SWEEP
from leadline.evaluations.sweep.run import Cases
from leadline.evaluations.sweep.shapes import Trial
from leadline.service import Service
from leadline.spec import JobSpec
from rag_eval.sweep import TooFewPassagesError, golds
from ruler.documents.catalog import CATALOG
from ruler.prompt import Prompt

# These need only rapidfuzz, where their packages would bring in a tokenizer.
_RULER_SCORERS = ("scoring/official.py", "documents/scoring.py")
_TASK = files("leadline.export") / "task.py.txt"
Record = dict[str, Any]


@dataclass
class Export:
    samples: int
    task: Path
    notes: list[str]


def export_inspect(service: Service, spec: JobSpec, out: Path) -> Export:
    """Write a job's prompts as files for Inspect AI.

    The model is probed for its tokenizer and window, and is asked none of the prompts.
    """
    if out.suffix != ".jsonl":
        raise InputError(f"--out: {out} should end in .jsonl, by which Inspect knows its format")
    spec, notes = _exportable(spec)
    task, scorers = (out.with_name(out.stem + ending) for ending in ("_task.py", "_scorers.zip"))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        # Nothing is replaced until all three are whole.
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".leadline-") as scratch:
            draft = draft_job(service, spec, trusted=True)
            count = _write_samples(records(draft, notes), Path(scratch, out.name))
            discard(draft)
            Path(scratch, task.name).write_bytes(_TASK.read_bytes())
            _write_scorers(Path(scratch, scorers.name))
            for path in (out, task, scorers):
                Path(scratch, path.name).replace(path)
    except OSError as error:
        raise InputError(f"--out: {out} cannot be written ({os.strerror(error.errno or 0)})") from None
    return Export(count, task, notes)


def _exportable(spec: JobSpec) -> tuple[JobSpec, list[str]]:
    """Return the part of a job that Inspect can run, as chat messages, with notes on what was changed."""
    if spec.variants:
        raise InputError("variants: an export holds the prompts of one model; leave them out")
    has_sweep = bool(spec.rag and spec.rag.sweep)
    if not (spec.ruler or spec.suites or has_sweep):
        raise InputError("the job has nothing to export: it needs `ruler`, `rag.sweep` or `suites`")
    if spec.ruler and spec.ruler.prefix == "base":
        raise InputError("ruler.prefix: Inspect sends chat messages, so `base` cannot be exported; use in-user")
    notes = ["The RAG checks are not exported."] if spec.rag else []
    spec = spec.model_copy(deep=True, update={"baseline": None, "webhooks": [], "budget": None, "reuse": False})
    if not has_sweep:
        spec.rag = None
    if spec.ruler and spec.ruler.is_fast:
        notes.append("RULER's samples are the canonical ones, where the job's mode is fast.")
        spec.ruler.mode = "canonical"
    if judged := [suite.name for suite in spec.suites if CATALOG[suite.name].judge]:
        notes.append(f"Left out, since a judge scores them: {', '.join(judged)}.")
        spec.suites = [suite for suite in spec.suites if suite.name not in judged]
        if not (spec.ruler or spec.suites or has_sweep):
            raise InputError(f"the job has nothing to export, since a judge scores {', '.join(judged)}")
    for suite in spec.suites:
        suite.chat = True
    return spec, notes


def _write_samples(samples: Iterable[Record], path: Path) -> int:
    count = 0
    with path.open("w", encoding="ascii") as file:
        for sample in samples:
            file.write(json.dumps(sample) + "\n")
            count += 1
    if not count:
        raise InputError("the job has no prompt that could be made")
    return count


def _write_scorers(path: Path) -> None:
    """Copy out the very code that scores a job, so that the two cannot disagree."""
    ruler_root, rag_root = (Path(package.__path__[0]) for package in (ruler, rag_eval))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr("ruler/__init__.py", "")
        for name in _RULER_SCORERS:
            archive.writestr(f"ruler/{name.partition('/')[0]}/__init__.py", "")
            archive.write(ruler_root / name, f"ruler/{name}")
        for source in sorted(rag_root.rglob("*.py")):
            archive.write(source, source.relative_to(rag_root.parent))


def records(draft: Draft, notes: list[str]) -> Iterator[Record]:
    """Yield each of the job's prompts as a record, and add to `notes` what is left out or sent in another way."""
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

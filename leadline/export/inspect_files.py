"""Writes the three files of an export: the samples, a task that runs them, and the scorers that it imports."""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import rag_eval
import ruler
from leadline.engine.jobs.drafting import discard, draft_job
from leadline.errors import InputError
from leadline.export.records import Record, records
from leadline.service import Service
from leadline.spec import JobSpec
from ruler.documents.catalog import CATALOG

# These need only rapidfuzz, where their packages would bring in a tokenizer.
_RULER_SCORERS = ("scoring/official.py", "documents/scoring.py")
_TASK = files("leadline.export") / "task.py.txt"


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
    """Inspect speaks only in chat messages, so lengths are fitted for those."""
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

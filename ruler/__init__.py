"""Long-context tests: prompts in, scores out.

    from ruler.tokenizer import load_tokenizer

    tokenizer = load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    task = ruler.resolve_task({"task": "vt", "hops": 8})
    sample = ruler.make_sample(task, 32768, 0, tokenizer, ruler.Options())
    ruler.score(task, sample, reply)

A sample depends only on those five arguments. Nothing is downloaded while prompts are made.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruler.origins import check_data, provenance
    from ruler.prompt import Options
    from ruler.samples import Sample, computed_share, group_size, make_group, make_sample
    from ruler.scoring import ZONES, Score, score, zone
    from ruler.tasks import SUITES, TASKS, Task, resolve_task

__all__ = [
    "SUITES",
    "TASKS",
    "ZONES",
    "Options",
    "Sample",
    "Score",
    "Task",
    "check_data",
    "computed_share",
    "group_size",
    "make_group",
    "make_sample",
    "provenance",
    "resolve_task",
    "score",
    "zone",
]


def __getattr__(name: str) -> object:
    # On first use, so that `import ruler.errors` loads neither numpy nor pydantic.
    if name in __all__:
        for module in ("prompt", "tasks", "samples", "scoring", "origins"):
            names = vars(import_module(f"ruler.{module}"))
            if name in names:
                globals()[name] = names[name]
                return names[name]
    raise AttributeError(f"module 'ruler' has no attribute {name!r}")

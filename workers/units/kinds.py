"""The function for each kind of unit."""

from collections.abc import Callable

from workers.units.answer import run_answer
from workers.units.ruler import run_ruler
from workers.units.run import Run
from workers.units.score import run_score
from workers.units.suite import run_suite
from workers.units.sweep import run_sweep

KINDS: dict[str, Callable[[Run], None]] = {
    "ruler": run_ruler,
    "answer": run_answer,
    "score": run_score,
    "sweep": run_sweep,
    "suite": run_suite,
}

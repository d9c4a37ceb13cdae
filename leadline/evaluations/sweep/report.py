"""Turns a sweep's figures into its check, its warnings and its section of a report."""

from collections.abc import Iterator

from leadline.core.sections import Cell, Section, grid, plural, show_effective, show_figure
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Notes, Part
from leadline.evaluations.sweep.shapes import RETAINED, RIGHT, SweepPlan, SweepResult, SweepSample
from leadline.evaluations.sweep.summary import is_measured
from leadline.gate.checks import Criterion

_ADVICE = (
    "The model seems to lose your passages before the production length: retrieve fewer, and see the sweep's grid for "
    "the lengths and depths that hold."
)


def sweep_criteria(part: Part[SweepPlan, SweepSample], sweep: SweepResult) -> Iterator[Criterion]:
    """Yield the check on the domain effective length. A length of 0 means that none of those tested held."""
    wanted = part.job.gate.domain_length(part.job.context_length)
    if not wanted:
        return
    value, (low, high) = sweep.effective_length or 0, (end or 0 for end in sweep.effective_length_range)
    why, n = _why_unmeasured(sweep, wanted, high), sweep.gold_alone.n
    yield Criterion(
        "domain_effective_length",
        "rag",
        "target",
        "at_least",
        wanted,
        "The domain effective length"
        if why
        else f"The longest length that keeps {RETAINED:.0%} of the gold-alone score",
        Figure(n=n) if why else Figure(value=value, low=low, high=high, n=n),
        coverage=None,
        why_empty=why or "",
        advice=_ADVICE,
        show=lambda length: show_length(int(length)) if length else "none",
        to_decide="More questions (rag.sweep.questions) would decide it.",
    )


def _why_unmeasured(sweep: SweepResult, wanted: int, at_best: int) -> str | None:
    if sweep.known == sweep.questions:
        return "the model knew every answer with no context, so write questions that only your documents answer"
    if sweep.gold_alone.value == 0:
        return "no question was answered even from its gold passage alone"
    # The effective length is one of those tested. It is settled by the first that is clearly lost, or else by
    # the first that reaches the line.
    deciding = next((row for row in sweep.lengths if row.length > at_best or row.length >= wanted), None)
    if deciding is None:
        return f"add {show_length(wanted)} to rag.sweep.lengths"
    if not is_measured(deciding):
        return f"only {deciding.scored} of {deciding.planned} samples at {show_length(deciding.length)} count"
    if deciding.length > wanted > at_best:
        return f"it is lost by {show_length(deciding.length)}; add {show_length(wanted)} to rag.sweep.lengths"
    return None


def show_sweep_length(sweep: SweepResult) -> str:
    measured = {row.length: is_measured(row) and bool(sweep.gold_alone.value) for row in sweep.lengths}
    return show_effective(sweep.effective_length, measured)


def sweep_sections(sweep: SweepResult) -> Iterator[Section]:
    columns = {}
    for row in sweep.lengths:
        at = {"axis": "sweep", "length": row.length}
        columns[show_length(row.length)] = (
            {"all depths": Cell(row.score, "rag", at)}
            | {f"depth {depth}%": Cell(figure, "rag", at | {"depth": depth}) for depth, figure in row.grid.items()}
            | {f"wording: {name.replace('_', ' ')}": Cell(figure, "rag", at) for name, figure in row.wording.items()}
            | {
                f"change with {count} near misses": Cell(
                    loss.scaled(-1), "rag", at | {"near_misses": count}, is_change=True
                )
                for count, loss in row.distractor_loss.items()
            }
        )
    effective, (worst, best) = show_sweep_length(sweep), sweep.effective_length_range
    reach = f" (at worst {show_length(worst) if worst else 'none'}, at best {show_length(best)})" if best else ""
    notes = [
        f"With the gold passage alone: {show_figure(sweep.gold_alone, 'rag', count=True)}.",
        f"With no context: {show_figure(sweep.no_context, 'rag', count=True)}. The model already knew the answer "
        f"to {plural(sweep.known, 'question')}, which the other figures leave out.",
        f"The effective length on your questions: {effective}{reach}.",
    ]
    title = f"Sweep, {plural(sweep.questions, 'question')}"
    yield Section(title, grid(columns), [*notes, *sweep.advice], "0 to 1, with 95% intervals", "grid")


def sweep_notes(part: Part[SweepPlan, SweepSample], result: SweepResult) -> Notes:
    gate, alone, warnings, not_tested = part.job.gate, result.gold_alone.value, [], []
    if gate.domain_effective_length and not gate.domain_length(part.job.context_length):
        not_tested.append("domain_effective_length: the job has no context_length to hold the sweep against.")
    if alone and alone < RIGHT:
        warnings.append(
            f"With the gold passage alone the sweep scores only {alone:.2f}, and its effective length is relative to "
            "that, so it says little. Read those replies: the gold answers may be too long to be matched."
        )
    return Notes(warnings, not_tested)

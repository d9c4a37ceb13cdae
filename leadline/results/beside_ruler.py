"""Sets HELMET's categories beside RULER at the same length, and says where RULER flatters the model."""

from leadline.core import stats
from leadline.core.results import Coverage
from leadline.core.sections import show_number
from leadline.core.shapes import show_length
from leadline.core.stats import Figure
from leadline.evaluations.base.evaluation import Notes
from leadline.evaluations.suites.shapes import BesideRuler, SuiteResult
from leadline.results.shapes import Result
from ruler.aggregates import FLOOR
from ruler.documents.catalog import HELMET

_WIDE_GAP = 0.1


def set_beside_ruler(result: Result, floor: float | None) -> Notes:
    """Fill in each category's `ruler`. RULER flatters if it is above its floor and surely far above the category."""
    flattered: dict[str, list[str]] = {}
    for suite in (suite for suite in result.suites if suite.name in HELMET and suite.length):
        if not (found := _ruler_for(suite, result)):
            continue
        title, score = found
        gap = stats.difference(score, suite.score)
        flatters = _is_measured(suite) and 100 * (score.value or 0) > (floor or FLOOR) and (gap.low or 0) > _WIDE_GAP
        suite.ruler = BesideRuler(title=title, score=score, gap=gap, flatters=flatters)
        if flatters:
            lead = f"RULER flatters this model: it scores {show_number(score.value or 0, 'suite')} ({title})"
            flattered.setdefault(lead, []).append(f"{show_number(suite.score.value or 0, 'suite')} on {suite.title}")
    return Notes(summary=[f"{lead}, but {', '.join(scores)}." for lead, scores in flattered.items()])


def _ruler_for(suite: SuiteResult, result: Result) -> tuple[str, Figure] | None:
    """Take the job's own RULER score, or else that of the RULER tasks in HELMET's recall category."""
    at = f"at {show_length(suite.length or 0)}"
    if result.ruler and (row := result.ruler.at(suite.length)) and row.is_measured:
        return f"the {result.ruler.suite} suite {at}", row.score.scaled(0.01)
    for recall in result.suites:
        score = recall.breakdowns.get("source", {}).get("RULER")
        if score and recall.length == suite.length and _is_measured(recall):
            return f"three needle tasks {at}", score
    return None


def _is_measured(suite: SuiteResult) -> bool:
    return suite.score.value is not None and Coverage(scored=suite.scored, planned=suite.planned).enough

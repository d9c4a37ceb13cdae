"""Makes a variant from simulated scores, held to the product's own gate."""

from leadline.core import stats
from leadline.evaluations.base.series import Entry
from leadline.gate.checks import Criterion, check
from leadline.variants.choosing import Candidate, Quality, by_key
from leadline.variants.shapes import VariantView


def gated_candidate(place, scores):
    figure, entries = stats.mean(scores), (Entry(str(n), score, str(n)) for n, score in enumerate(scores))
    made = check(Criterion("correctness", "rag", "target", "at_least", 0.7, "Correctness", figure, None), strict=False)
    verdict = {"pass": "ship", "fail": "fix"}.get(made.outcome, "inconclusive")
    view = VariantView(name=str(place), verdict=verdict, held_by=[] if verdict == "ship" else [made.name])
    return Candidate(view, {"correctness": Quality(figure, by_key(entries))}, [made])

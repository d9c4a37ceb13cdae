"""The table of variants, in words."""

from collections.abc import Iterator, Sequence

from leadline.core.results import Axis
from leadline.core.sections import Section, Table, show_amount, show_figure
from leadline.core.stats import Figure
from leadline.variants.shapes import Recommendation, VariantView
from leadline.variants.spec import Cheapest

PRICES: dict[Cheapest, str] = {
    "tokens": "tokens",
    "context": "context, characters",
    "latency": "latency, ms",
    "cost": "cost",
}


def variant_sections(variants: Sequence[VariantView], made: Recommendation | None) -> Iterator[Section]:
    if not variants:
        return
    if not made:
        states: Table = [[each.name, each.verdict or each.status, each.job_id or ""] for each in variants]
        yield Section("Variants", [["variant", "status", "job"], *states])
        return
    prices = shown_prices(variants, made)
    header = ["variant", "verdict", made.metric or "quality", "against the best", *(PRICES[name] for name in prices)]
    rows: Table = [
        [
            each.name + (" *" if each.name == made.variant else ""),
            standing(each),
            show_figure(Figure(value=each.quality.scaled(scale(made)).value), axis(made)),
            "best" if each.name == made.best else show_figure(each.against_best.scaled(scale(made)), axis(made)),
            *(show_amount(each.price(name).value) for name in prices),
        ]
        for each in variants
    ]
    notes = [f"{each.name}: {why_out(each)}" for each in variants if why_out(each)]
    notes += [made.context.message] if made.context else []
    title = "Variants, with the price of one query" + (" (* is recommended)" if made.variant else "")
    yield Section(title, [[*header], *rows], notes)


def shown_prices(variants: Sequence[VariantView], made: Recommendation) -> list[Cheapest]:
    """Name what is known of a query's price. The context's size only stands in for tokens."""
    known = [name for name in PRICES if any(each.price(name).value is not None for each in variants)]
    return [name for name in known if name != "context" or "tokens" not in known or made.cheapest == name]


def standing(variant: VariantView) -> str:
    return "left early" if variant.left_early else variant.verdict or variant.status


def why_out(variant: VariantView) -> str | None:
    if variant.left_early:
        return f"it left after {variant.quality.n:,} samples, as {variant.left_early}."
    return f"it is held by {', '.join(variant.held_by)}." if variant.held_by else None


def axis(made: Recommendation) -> Axis:
    return "ruler" if made.metric == "ruler" else "rag"


def scale(made: Recommendation) -> int:
    """Return what to multiply a quality by. RULER is shown in points, as everywhere else."""
    return 100 if made.metric == "ruler" else 1

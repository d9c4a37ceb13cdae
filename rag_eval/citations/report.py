"""What a citation check returns. Offsets count code points, end exclusive."""

from typing import Literal, Self

from pydantic import BaseModel, Field

Outcome = Literal["exact", "normalised", "resolved", "wrong_source", "not_found", "dangling", "uncheckable"]


class Passage(BaseModel):
    """A stretch of a context's text, or of its title when `in_title` is set."""

    context: str
    start: int
    end: int
    text: str
    in_title: bool = False


class CheckedCitation(BaseModel):
    kind: Literal["quote", "pointer"]
    outcome: Outcome
    context: str | None = None
    """The id of the cited context, or the name as written if there is no such context."""
    quote: str | None = None
    found: Passage | None = None
    nearest: Passage | None = None
    """For a miss, the real passage most like the quote, or like the sentence if there is no quote."""
    answer_start: int | None = None
    answer_end: int | None = None

    @property
    def is_miss(self) -> bool:
        return self.outcome in ("not_found", "dangling")


class Sign(BaseModel):
    """Evidence on whether an answer's citations were read rightly. `plausibility` weighs it over many answers."""

    kind: Literal[
        "unread", "titled", "nameless", "joined", "in_text", "from_zero", "from_one", "unrecorded",
        "cites_last", "cites_id_zero", "dangling", "recorded",
    ]  # fmt: skip
    example: str = ""


class CitationReport(BaseModel):
    citations: list[CheckedCitation]
    prose_quotes: list[CheckedCitation]
    """Words in ordinary quotation marks. They are looked up too, but are in none of the counts."""
    abstained: bool
    uncited: bool
    checkable: int
    misses: int
    checkable_quotes: int
    quote_misses: int
    checkable_pointers: int
    pointer_misses: int
    wrong_sources: int
    unchecked: int = 0
    """Citations and quoted strings past the limits on one answer. They are in none of the counts."""
    signs: list[Sign] = Field(default_factory=list)
    in_passing: bool = False
    """It only names its sources in words ("passage 2 says"), as models do that were never asked to cite."""

    @property
    def cites_on_purpose(self) -> bool:
        return bool(self.citations) and not self.in_passing

    def as_refusal(self, refused: bool) -> Self:
        """Return the report of an answer that the judge has found to be a refusal, or not. A refusal need not cite."""
        if refused == self.abstained:
            return self
        return self.model_copy(update={"abstained": refused, "uncited": not refused and not self.citations})

    def ratios(self) -> dict[str, tuple[int, int]]:
        """Return the hits and total for each rate, by the metric's name."""
        prose = [quote.is_miss for quote in self.prose_quotes if quote.outcome != "uncheckable"]
        return {
            "citation_miss_rate": (self.misses, self.checkable),
            "quote_miss_rate": (self.quote_misses, self.checkable_quotes),
            "pointer_miss_rate": (self.pointer_misses, self.checkable_pointers),
            "wrong_source_rate": (self.wrong_sources, self.checkable_quotes),
            "prose_quote_miss_rate": (sum(prose), len(prose)),
        }


def build_report(
    citations: list[CheckedCitation], prose_quotes: list[CheckedCitation], *, must_cite: bool = True
) -> CitationReport:
    quotes = [c.is_miss for c in citations if c.kind == "quote" and c.outcome != "uncheckable"]
    pointers = [c.is_miss for c in citations if c.kind == "pointer" and c.outcome != "uncheckable"]
    return CitationReport(
        citations=citations,
        prose_quotes=prose_quotes,
        abstained=False,
        uncited=must_cite and not citations,
        checkable=len(quotes) + len(pointers),
        misses=sum(quotes) + sum(pointers),
        checkable_quotes=len(quotes),
        quote_misses=sum(quotes),
        checkable_pointers=len(pointers),
        pointer_misses=sum(pointers),
        wrong_sources=sum(c.outcome == "wrong_source" for c in citations),
    )

"""Reads one claim against its evidence: its figures by their value, and its meaning with the entailment model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rag_eval.judges.claims import Statement
from rag_eval.judges.local.evidence import Found, SourceIndex
from rag_eval.judges.local.pieces import Piece
from rag_eval.judges.local.words import GLUE, term, terms, tokens
from rag_eval.text.quantities import Amount, Moment, Quantity, agrees, find_quantities

_NAME_WORDS, _LONGEST_COMMAND = 2, 160
# Words that agree this far count as one, as "absorbs" and "absorbent" do.
_PREFIX = 5

Entails = Callable[[str, str], float]
"""Returns the log-odds that a premise entails a hypothesis."""


@dataclass
class Figures:
    """A claim's amounts, dates and times, set against those of its evidence."""

    text: str
    """The claim, with each figure that agrees with one of the evidence written as it is there."""
    missing: list[str] = field(default_factory=list)
    """Those that agree with none."""
    contradicted: list[tuple[str, str]] = field(default_factory=list)
    """Those that the evidence has only in another unit or scale, or on another day, each with what it has."""


@dataclass(frozen=True)
class ClaimReading:
    claim: Statement
    question: str
    found: Found
    figures: Figures
    hypothesis: str
    odds: float | None = None
    """None for a claim that needs no model, such as a copy of a whole sentence."""

    @property
    def new_words(self) -> list[str]:
        """The claim's words that stand neither near its evidence nor in the question."""
        near = (stem for piece in self.found.neighbourhood for stem in piece.terms)
        known = {stem[:_PREFIX] for stem in (*near, *terms(self.question))}
        words = {stem: word for word in tokens(self.figures.text) if (stem := term(word)) and stem not in GLUE}
        return [word for stem, word in words.items() if not stem[0].isdigit() and stem[:_PREFIX] not in known]

    @property
    def new_share(self) -> float:
        return len(self.new_words) / (len(set(terms(self.figures.text))) + 2)

    @property
    def signals(self) -> list[float]:
        """What the head reads. The model overlooks a detail that is added to a true sentence, and new words show it."""
        return [self.odds or 0, self.new_share, bool(self.figures.missing)]


def read(claim: Statement, question: str, sources: SourceIndex, entails: Entails) -> ClaimReading | None:
    """Return None when there is no text to read the claim against."""
    setting = f"{claim.lead} {question}" if claim.restated else claim.lead
    if not (found := sources.find(claim.text, setting)):
        return None
    # The words and numbers of code are literals, which are compared exactly before this.
    text = claim.text.removesuffix(claim.code).strip()
    # With no question before it, the model reads an opening "No," as a denial of the premise.
    claim = replace(claim, text=text if claim.restated else text.removeprefix("Yes, ").removeprefix("No, "))
    figures = _compare_figures(claim.text, question, found, setting)
    if figures.text != claim.text:
        found = sources.find(f"{figures.text} {claim.code}", setting) or found
    if _needs_no_model(claim, figures.text, found):
        return ClaimReading(claim, question, found, figures, figures.text)
    readings = {each: entails(joined(found.premise), each) for each in _hypotheses(claim, figures, found)}
    return ClaimReading(claim, question, found, figures, *max(readings.items(), key=lambda pair: pair[1]))


def joined(pieces: list[Piece]) -> str:
    """Return the pieces as one premise. The model sees no line breaks, so a line with no stop gets one."""
    return " ".join(piece.text + "." * piece.text[-1].isalnum() for piece in pieces)


def _needs_no_model(claim: Statement, wording: str, found: Found) -> bool:
    """Tell code that a mere "Run this:" introduces, and a claim that stands alone and is in its premise."""
    if claim.code:
        return len(set(terms(claim.text)) - GLUE) <= 1
    return not claim.lead and not claim.is_fragment and any(_is_copied(wording, piece) for piece in found.premise)


def _hypotheses(claim: Statement, figures: Figures, found: Found) -> list[str]:
    """Return the claim's wordings, with its figures written as the evidence has them."""
    wordings = ([] if claim.is_fragment else [claim.in_context]) + ([claim.restated] if claim.restated else [])
    wordings = [_reworded(wording, claim.text.rstrip("."), figures.text.rstrip(".")) for wording in wordings]
    # A copied command may be one that does something else. One with its own example in it would only mislead.
    command = " ".join(claim.code.replace("$ ", "").split()) if claim.text.endswith(":") else ""
    is_read = 0 < len(command) <= _LONGEST_COMMAND and command in joined(found.premise)
    return [f"{wording} {command}" if is_read else wording for wording in wordings]


def _reworded(wording: str, old: str, new: str) -> str:
    before, found, after = wording.rpartition(old) if old else ("", "", "")
    return before + new + after if found else wording


def _is_copied(text: str, piece: Piece) -> bool:
    """Tell a whole sentence, word for word, or a mere name. A longer part may have lost its "it is a myth that"."""
    ours, theirs = (each.casefold().rstrip(".!。").split() for each in (text, piece.text))
    is_name = len(ours) <= _NAME_WORDS and text[-1:].isalnum() and " ".join(ours) in " ".join(theirs)
    return is_name or (ours == theirs and not piece.needs)


def _compare_figures(text: str, question: str, found: Found, lead: str) -> Figures:
    """A figure that the question supplied is not the answer's invention."""
    figures = Figures(text)
    if not (stated := [each for each in find_quantities(text) if each.text.lower() not in ("one", "half")]):
        return figures
    words = set(terms(f"{lead} {text}")) - GLUE
    known = [(each, piece) for piece in found.premise + found.neighbourhood for each in piece.quantities]
    for ours in reversed(stated):
        if same := [theirs for theirs, _ in known if agrees(ours, theirs, implied_scale=found.has_implied_scale)]:
            if all(_is_written_otherwise(ours, theirs) for theirs in same):
                figures.text = figures.text[: ours.start] + same[0].text + figures.text[ours.end :]
        elif not any(agrees(ours, theirs) for theirs in find_quantities(question)):
            figures.missing.insert(0, ours.text)
            # The same digits in a sentence about something else are chance.
            about = words - set(terms(ours.text))
            fits = [(theirs, len(about & piece.topic)) for theirs, piece in known]
            close = [theirs for theirs, fit in fits if fit >= max(other for _, other in fits) - 1]
            figures.contradicted += [(ours.text, theirs.text) for theirs in close if _contradicts(ours, theirs)][:1]
    return figures


def _is_written_otherwise(ours: Quantity, theirs: Quantity) -> bool:
    """The entailment model cannot convert or round. It does read "over 200" better than any rewording of it."""
    if isinstance(ours, Moment) or isinstance(theirs, Moment):
        return isinstance(ours, Moment) and not set(terms(ours.text)) <= set(terms(theirs.text))
    return ours.number != theirs.number and ours.hedge not in ("over", "under")


def _contradicts(ours: Quantity, theirs: Quantity) -> bool:
    """Tell the same number in another unit, or another whole date. Other figures may have been worked out."""
    if isinstance(ours, Moment) and isinstance(theirs, Moment):
        return ours.dimension == theirs.dimension == "date" and None not in (*ours.readings[0], *theirs.readings[0])
    if not (isinstance(ours, Amount) and isinstance(theirs, Amount)) or ours.number != theirs.number:
        return False
    return bool(ours.unit and theirs.unit) or min(ours.scale, theirs.scale) > 1

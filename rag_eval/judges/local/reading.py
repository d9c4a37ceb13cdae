"""Reads one claim against its evidence with the entailment model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rag_eval.judges.claims import Statement
from rag_eval.judges.local.evidence import Found, SourceIndex
from rag_eval.judges.local.figures import Figures, compare_figures
from rag_eval.judges.local.pieces import Piece
from rag_eval.judges.local.words import GLUE, term, terms, tokens

_NAME_WORDS, _LONGEST_COMMAND = 2, 160
# Words that agree this far count as one, as "absorbs" and "absorbent" do.
_PREFIX = 5

Entails = Callable[[str, str], float]
"""Returns the log-odds that a premise entails a hypothesis."""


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
    def signals(self) -> list[float]:
        """What the head reads. The model overlooks a detail that is added to a true sentence, and new words show it."""
        new_share = len(self.new_words) / (len(set(terms(self.figures.text))) + 2)
        return [self.odds or 0, new_share, bool(self.figures.missing)]


def read(claim: Statement, question: str, sources: SourceIndex, entails: Entails) -> ClaimReading | None:
    """Return None when there is no text to read the claim against."""
    setting = f"{claim.lead} {question}" if claim.restated else claim.lead
    if not (found := sources.find(claim.text, setting)):
        return None
    # The words and numbers of code are literals, which are compared exactly before this.
    text = claim.text.removesuffix(claim.code).strip()
    # With no question before it, the model reads an opening "No," as a denial of the premise.
    claim = replace(claim, text=text if claim.restated else text.removeprefix("Yes, ").removeprefix("No, "))
    evidence = found.premise + found.neighbourhood
    figures = compare_figures(claim.text, question, evidence, found.has_implied_scale, setting)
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

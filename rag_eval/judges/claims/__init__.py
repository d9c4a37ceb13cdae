"""Divides an answer into statements, and words those that a judge calls claims so that each can be read alone."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from rag_eval.citations.markers import read_markers, remove_markers
from rag_eval.citations.markers.marker import Marker
from rag_eval.citations.sources import Sources
from rag_eval.judges.claims import grammar
from rag_eval.judges.claims.framing import SOURCES, unframed
from rag_eval.judges.claims.outline import Part, Place, outline
from rag_eval.records import Answer
from rag_eval.text.markup import plain
from rag_eval.text.polarity import NEGATION
from rag_eval.text.reasoning import reasoning_spans

_SHORT_ANSWER_WORDS, _FRAGMENT_WORDS = 8, 3
_LONGEST_LEAD, _NAME_WORDS = 160, 4
_YES_OR_NO = re.compile(
    r"(?:(yes|yep|ja|oui|sí)|no|nope|nein|non)"
    r"(?:\W+(?:you|it|they|we|there|s?he|i) (?:is|are|was|were|can|could|may|will|do|does|did|has|have|must|should)"
    r"(?:n?['’]t| ?not)?(?: \w+ (?:it|them|one|that|so))?)?\W*",
    re.IGNORECASE,
)
_WORKING = re.compile(
    r"\A\W*(?:thought|reasoning|thinking)\W*:.*\n[ *#>_-]{0,8}(?:final )?answer\**:\**", re.IGNORECASE | re.DOTALL
)
# Not the digits of a file's name.
_NUMBER = re.compile(r"\d{2,}+(?!\.[a-z]{2,4}\b|[ -]words?\b)")
_POINTER = re.compile(
    r"^(?:here(?: is| are|['’]s)|below (?:is|are)|these are|the following (?:is|are))\b| (?:the following|as follows)\b"
    r"|^(?:\d+[.)]|step \d+\W)|[\s,]*:\W*$|^#+",
    re.IGNORECASE,
)
# "Here are the steps" says nothing about its items, unless they are steps to avoid.
_ANNOUNCEMENT = re.compile(
    r"\b(?:steps?|ways|methods|tips|instructions|guidelines|how|overview|summary|breakdown|points|details|information"
    r"|answer|conclusion|notes?|introduction|takeaways|found|passages?|sources?|this|explanation|guide|differences?)\b"
    r"|^\W*$|^to ",
    re.IGNORECASE,
)
_BANS = ("avoid", "banned", "prohibited", "forbidden", "exclu")
_TICKS = str.maketrans(dict.fromkeys("✓✔✅", "Yes") | dict.fromkeys("✗✘❌✖", "No"))


@dataclass(frozen=True)
class Statement:
    """A claim in plain words, with its pronoun resolved. The offsets are its place in the answer."""

    text: str
    start: int
    end: int
    restated: str | None = None
    """For an answer such as "Yes" or "30 days", which says little alone: a sentence that joins it to its question."""
    lead: str = ""
    """The headings and lead-ins that it stands under, or a cell's row and column."""
    words: str = ""
    """The sentence as a reader sees it, with any phrase such as "according to the documents"."""
    kind: Literal["sentence", "lead", "code"] = "sentence"
    """A heading or a lead-in frames other statements, and is checked only where there are none. Code is a fenced
    block together with the sentence that introduces it, and is always checked."""
    code: str = ""
    """The block's content, with which `text` ends."""
    is_listed: bool = False
    """Whether it is a list's item or a table's cell."""
    whole: "Statement | None" = None
    """For one of a sentence's `clauses`: the sentence, which is checked in one piece if they are all claims."""
    clauses: int = 1

    @property
    def in_context(self) -> str:
        return f"{self.lead}: {self.text}" if self.lead else self.text

    @property
    def alone(self) -> str:
        """Return the fullest wording, for a reader that sees neither the answer nor the question."""
        return self.restated or self.in_context

    @property
    def is_fragment(self) -> bool:
        """Tell whether it means something only with its question."""
        return self.restated is not None and len(self.text.split()) <= _FRAGMENT_WORDS


def split_answer(answer: Answer) -> list[Statement]:
    """Return each sentence, clause, list item and table cell of the answer. This reads syntax alone."""
    prose = _Prose(answer)
    return [statement for part in outline(prose.masked) for statement in prose.statements(part)]


def word_claims(statements: Sequence[Statement], question: str) -> list[Statement]:
    """Word the statements that are claims: a pronoun gets its subject, and a bare "Yes" or "30 days" its question."""
    claims: list[Statement] = []
    leads: list[Statement] = []
    question = " ".join(question.split())
    subject = grammar.name_in(question)
    for claim in _rejoined(statements):
        if claim.kind == "lead":
            leads.append(claim)
            subject = None
            continue
        text, subject = grammar.resolve_pronoun(claim.text, subject)
        claims.append(replace(claim, text=grammar.with_option(text, claims[-1].text) if claims else text))
    return _with_question(claims or leads, question)


def _rejoined(claims: Sequence[Statement]) -> Iterator[Statement]:
    for whole, group in groupby(claims, key=lambda claim: claim.whole):
        clauses = list(group)
        yield from [whole] if whole and len(clauses) == clauses[0].clauses else clauses


def _with_question(claims: list[Statement], question: str) -> list[Statement]:
    is_short = len(claims) == 1 and not claims[0].lead and len(claims[0].text.split()) <= _SHORT_ANSWER_WORDS
    is_short = is_short and (len(claims[0].text.split()) <= _FRAGMENT_WORDS or not grammar.is_clause(claims[0].text))
    is_bare_list = all(_is_bare(claim) for claim in claims)
    joined = []
    for claim in claims:
        bare = None if claim.lead else _YES_OR_NO.fullmatch(claim.text)
        restated = grammar.as_statement(question, bool(bare[1])) if bare else None
        if not restated and not claim.code and (is_short or is_bare_list) and len(question.split()) > 2:
            restated = f'The answer to "{question}" {"is" if is_short else "includes"} {claim.text.rstrip(".")}.'
        # With no question that it could answer, a "Yes." beside other claims only sums them up.
        if restated or not bare or len(claims) == 1:
            joined.append(replace(claim, restated=restated))
    return joined


def _is_bare(claim: Statement) -> bool:
    return len(claim.text.split()) <= _FRAGMENT_WORDS and not claim.lead and not grammar.is_clause(claim.text)


def _with_signature_joined(text: str) -> str:
    """Join a closing "Best regards," to the name under it, since a name alone would read as a claim."""
    body, comma, name = text.rpartition(",")
    lines = body.rpartition("\n")[2], name.strip()
    is_short = all(0 < len(line.split()) <= _NAME_WORDS and line[0].isupper() and "." not in line for line in lines)
    is_signed = is_short and "\n" in body and name.lstrip(" \r").startswith("\n")
    return body + comma + name.replace("\r", " ").replace("\n", " ") if is_signed else text


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _denies(lead: str) -> bool:
    return bool(NEGATION.search(lead)) or any(word.startswith(_BANS) for word in lead.lower().split())


class _Prose:
    """An answer's words, without its citation markers, its reasoning or a closing list of sources."""

    def __init__(self, answer: Answer) -> None:
        self._text = text = answer.answer
        self.question = " ".join((answer.question or "").split())
        self._markers = read_markers(text, Sources.of(answer))
        self._starts = [marker.start for marker in self._markers]
        masked = list(_with_signature_joined(text.replace("</li>", "\n" * 5).replace("</p>", "\n" * 4)))
        working = (found.span() for found in _WORKING.finditer(text))
        for start, end in [*reasoning_spans(text), *self._source_lists(), *working]:
            masked[start:end] = "\n" * (end - start)
        self.masked = "".join(masked)

    def statements(self, part: Part) -> Iterator[Statement]:
        if part.block:
            code = self._text[slice(*part.block)].partition("\n")[2].rstrip("`~").strip()
            words = self._words((part.start, part.end))
            text = f"{unframed(words)} {code}".strip()
            yield Statement(text, part.start, part.block[1], None, self._lead(part), words or code, "code", code)
            return
        for first, last in grammar.split_clauses(self._text[part.start : part.end]):
            whole = self._statement(part, (part.start + first, part.start + last))
            clauses = [self._statement(part, place) for place in self._turns((whole.start, whole.end))]
            if len(clauses) > 1 and all(_has_words(clause.words) for clause in clauses):
                yield from (replace(clause, whole=whole, clauses=len(clauses)) for clause in clauses)
            elif _has_words(whole.words):
                yield whole

    def _turns(self, place: Place) -> list[Place]:
        """Divide a sentence where it turns. A citation's quote is never divided."""
        start, end = place
        text = self._text[start:end]
        for marker in self._inside(place):
            first, last = marker.start - start, min(marker.end, end) - start
            text = text[:first] + "_" * (last - first) + text[last:]
        return [(start + first, start + last) for first, last in grammar.split_at_turns(text)]

    def _statement(self, part: Part, place: Place) -> Statement:
        words = self._words(place).translate(_TICKS if part.kind == "cell" else {})
        text, is_listed = unframed(words), part.kind in ("item", "cell")
        statement = Statement(text, *place, lead=self._lead(part), words=words, is_listed=is_listed)
        opens = part.kind == "lead" and place[1] == part.end
        return replace(statement, kind="lead") if opens and not self._has_own_figure(text) else statement

    def _has_own_figure(self, lead: str) -> bool:
        """Tell a lead-in that says something itself, as "The fee rose to 40 euros because:" does."""
        figures = [] if _POINTER.match(lead) else _NUMBER.findall(lead)
        return lead.endswith(":") and any(figure not in self.question for figure in figures)

    def _lead(self, part: Part) -> str:
        leads = [_POINTER.sub("", unframed(self._lead_words(place))).strip() for place in part.leads]
        named = 2 if part.kind == "cell" else 0
        outer = [each for each in leads[: len(leads) - named] if _denies(each) or not _ANNOUNCEMENT.search(each)]
        kept = [each for each in outer if not each.endswith(("?", "？"))]
        # The nearest says most. One further out matters when it is a name, or turns the sense around.
        kept = [each for each in kept if each is kept[-1] or len(each.split()) <= _NAME_WORDS or _denies(each)]
        kept += filter(None, leads[len(leads) - named :])
        while len(": ".join(kept)) > _LONGEST_LEAD:
            kept.pop(0)
        return ": ".join(kept)

    def _lead_words(self, place: Place) -> str:
        """Of "The passages give no date, but the steps are:", only the last clause leads to what follows."""
        words = self._words(place)
        return self._words(self._turns(place)[-1]) if SOURCES.search(words) else words

    def _inside(self, place: Place) -> list[Marker]:
        return self._markers[bisect_left(self._starts, place[0]) : bisect_left(self._starts, place[1])]

    def _words(self, place: Place) -> str:
        start, end = place
        shifted = [each._replace(start=each.start - start, end=each.end - start) for each in self._inside(place)]
        return plain(remove_markers(self._text[start:end], shifted))

    def _source_lists(self) -> Iterator[Place]:
        text = self._text
        for marker in self._markers:
            if marker.is_listed:
                line_end = text.find("\n", marker.end)
                # LangChain's "SOURCES:" often follows the answer on its line.
                opens_list = text.startswith(("SOURCE", "\n"), marker.start)
                start = marker.start if opens_list else text.rfind("\n", 0, marker.start) + 1
                yield start, line_end if line_end >= 0 else len(text)

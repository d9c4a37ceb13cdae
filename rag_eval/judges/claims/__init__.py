"""Divides an answer into statements, and words those that a judge calls claims so that each can be read alone."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rag_eval.citations.markers import read_markers, remove_markers
from rag_eval.citations.sources import Sources
from rag_eval.judges.claims import grammar
from rag_eval.judges.claims.asides import is_aside, without_remarks
from rag_eval.judges.claims.framing import plain, unframed
from rag_eval.judges.claims.outline import Part, Place, outline
from rag_eval.records import Answer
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
_SIGNATURE = re.compile(
    r"\n(?:(?:best|kind|warm) regards|regards|sincerely|best|thanks|cheers),[^\S\n]*+\n\s{0,4}[^\n.]{1,50}+\s*+\Z",
    re.IGNORECASE,
)
_HTML_BREAK = re.compile(r"</(?:li|p)>", re.IGNORECASE)
_SUGGESTIONS = re.compile(
    r"\b(?:related|suggested|follow[- ]?up|next|other|further) questions\W*$|\byou (?:might|may|could"
    r"|can) (?:also )?ask\W*$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W_]")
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
_DENIAL = re.compile(r"\b(?:not|never|no|avoid|banned|prohibited|forbidden|exclu\w+)\b|n['’]t\b", re.IGNORECASE)
_NO_VALUE = re.compile(r"n/?a|not (?:specified|stated|mentioned|provided|given)|unknown", re.IGNORECASE)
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
    """Return each sentence, list item and table cell of the answer. This reads syntax alone."""
    prose = _Prose(answer)
    return [statement for part in outline(prose.masked) for statement in prose.statements(part)]


def word_claims(statements: Sequence[Statement], question: str) -> list[Statement]:
    """Word the statements that are claims: a pronoun gets its subject, and a bare "Yes" or "30 days" its question."""
    claims: list[Statement] = []
    leads: list[Statement] = []
    question = " ".join(question.split())
    subject = grammar.name_in(question)
    for claim in statements:
        if claim.kind == "lead":
            leads.append(claim)
            subject = None
            continue
        if not grammar.opens_with_pronoun(claim.text):
            subject = grammar.topic_of(claim.text, subject)
        elif subject:
            claim = replace(claim, text=grammar.with_subject(claim.text, subject))
        claims.append(claim)
    return _with_question(claims or leads, question)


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


class _Prose:
    """An answer's words, without its citation markers, its reasoning or a closing list of sources."""

    def __init__(self, answer: Answer) -> None:
        self._text = text = answer.answer
        self.question = " ".join((answer.question or "").split())
        self._markers = read_markers(text, Sources.of(answer))
        self._starts = [marker.start for marker in self._markers]
        masked = list(text)
        unsaid = (found.span() for each in (_WORKING, _SIGNATURE, _HTML_BREAK) for found in each.finditer(text))
        for start, end in [*reasoning_spans(text), *self._source_lists(), *unsaid]:
            masked[start:end] = "\n" * (end - start)
        self.masked = "".join(masked)

    def statements(self, part: Part) -> Iterator[Statement]:
        sentence = self._text[part.start : part.end]
        if part.kind == "item" and part.leads and _SUGGESTIONS.search(self._words(part.leads[-1])):
            return
        if part.block:
            code = self._text[slice(*part.block)].partition("\n")[2].rstrip("`~").strip()
            words = self._words((part.start, part.end))
            text = f"{unframed(words)} {code}".strip()
            yield Statement(text, part.start, part.block[1], None, self._lead(part), words or code, "code", code)
            return
        for first, last in grammar.split_clauses(sentence):
            place = part.start + first, part.start + last
            words = self._words(place).translate(_TICKS if part.kind == "cell" else {})
            text = unframed(without_remarks(words))
            if _WORD.search(words) and not (part.kind == "cell" and _NO_VALUE.fullmatch(text)):
                statement = Statement(text, *place, lead=self._lead(part), words=words)
                is_frame = part.kind == "lead" and not self._has_own_figure(text)
                yield replace(statement, kind="lead") if is_frame else statement

    def _has_own_figure(self, lead: str) -> bool:
        """Tell a lead-in that says something itself, as "The fee rose to 40 euros because:" does."""
        figures = [] if _POINTER.match(lead) else _NUMBER.findall(lead)
        return lead.endswith(":") and any(figure not in self.question for figure in figures)

    def _lead(self, part: Part) -> str:
        leads = [_POINTER.sub("", unframed(self._words(place))).strip() for place in part.leads]
        named = 2 if part.kind == "cell" else 0
        outer = [each for each in leads[: len(leads) - named] if _DENIAL.search(each) or not _ANNOUNCEMENT.search(each)]
        kept = [each for each in outer if self._says_something(each)]
        # The nearest says most. One further out matters when it is a name, or turns the sense around.
        kept = [each for each in kept if each is kept[-1] or len(each.split()) <= _NAME_WORDS or _DENIAL.search(each)]
        kept += filter(None, leads[len(leads) - named :])
        while len(": ".join(kept)) > _LONGEST_LEAD:
            kept.pop(0)
        return ": ".join(kept)

    def _says_something(self, lead: str) -> bool:
        """Alone, "Not covered" reads as a refusal. Above a list it is a heading."""
        is_heading = len(lead.split()) <= _NAME_WORDS and _DENIAL.search(lead)
        return without_remarks(lead) == lead and bool(is_heading or not is_aside(lead, self.question))

    def _words(self, place: Place) -> str:
        start, end = place
        inside = self._markers[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
        shifted = [marker._replace(start=marker.start - start, end=marker.end - start) for marker in inside]
        words = remove_markers(self._text[start:end], shifted)
        # A quote that stands alone is itself what the answer says.
        return plain(words if _WORD.search(words) or not inside else " ".join(each.quote or "" for each in inside))

    def _source_lists(self) -> Iterator[Place]:
        text = self._text
        for marker in self._markers:
            if marker.is_listed:
                line_end = text.find("\n", marker.end)
                # LangChain's "SOURCES:" often follows the answer on its line.
                opens_list = text.startswith(("SOURCE", "\n"), marker.start)
                start = marker.start if opens_list else text.rfind("\n", 0, marker.start) + 1
                yield start, line_end if line_end >= 0 else len(text)

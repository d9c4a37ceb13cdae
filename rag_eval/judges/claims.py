"""The sentences of an answer that assert something, without the words that only say where they come from."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rag_eval.citations.markers import read_markers, remove_markers
from rag_eval.citations.sources import Sources
from rag_eval.records import Answer
from rag_eval.text.abstention import is_refusal_sentence
from rag_eval.text.sentences import split_sentences

_NOUN = r"(?:passage|context|document|source|excerpt|snippet|text|article|search result)s?"
_GIVEN = r"(?:given|provided|retrieved|above|available|supplied)"
_NUMBERED = (
    rf"(?:the )?(?:passage|context|document|source)s? \d\d?\b(?:(?:,? and|,| &| or) (?:{_NOUN} )?\d\d?\b){{0,9}}"
)
_SOURCE = (
    rf"(?:{_NUMBERED}"
    rf"|(?:the )?(?:information|details) (?:{_GIVEN} )?(?:in|from) (?:the|these) (?:{_GIVEN} )?{_NOUN}"
    rf"|the (?:{_GIVEN} information|information {_GIVEN})"
    rf"|(?:the|these|this|both|all|some) (?:(?:{_GIVEN}|first|second|third|two|three) ){{0,2}}{_NOUN}\b(?! of)"
    rf"(?: (?:you )?{_GIVEN})?)"
)
_SAYS = (
    r"(?:state|say|mention|suggest|note|explain|indicate|describe|discuss|highlight|clarif(?:y|ie)|confirm|add|show"
    r"|emphasi[sz]e|report|specif(?:y|ie)|provide|detail|list)(?:e?s)?"
)
_TOLD = r"(?:stated|mentioned|described|noted|suggested|explained|indicated|outlined|shown|provided)"
_CONNECTIVE = (
    r"(?:additionally|also|however|therefore|furthermore|moreover|overall|finally|thus|so|in (?:summary|conclusion"
    r"|short|addition|contrast)|on the other hand|for (?:example|instance)|alternatively|similarly|sure|certainly)"
)
_LACK = (
    r"(?:(?:(?:they|it) )?do(?:es)?(?: not|n['’]t) (?:\w+ly )?(?:provide|give|offer|contain|include)"
    r"|there(?: is|['’]s) (?:no|little|limited|not enough)) (?:\w+ ){0,3}(?:information|instructions|details)\b[^,;]*"
)
_FRAMING = re.compile(
    rf",? (?:but|although|though) {_LACK}$|"
    rf"\(\s*(?:see |from )?{_NOUN} \d(?![^()]{{0,40}} {_SAYS} )[^()]{{0,40}}\)"
    rf"|,? ?(?:\b(?:(?<!are )(?<!is )based (?:solely )?on|according to|as per|as {_TOLD} in)) {_SOURCE},?"
    rf"|\b(?:{_TOLD} )?(?:in|from) {_NUMBERED},?|\b{_NUMBERED}(?: also)? {_SAYS}\b(?: that\b|[,:])?"
    rf"|^(?:in|from) {_SOURCE},(?: it (?:{_SAYS}|is {_TOLD}) that)?"
    rf"|^{_SOURCE}(?: (?:also|further|\w+ly))? {_SAYS}\b(?: that\b|[,:]|(?: \w+)? (?:information|instructions) \w+)?"
    rf"|^{_NUMBERED}:|^{_CONNECTIVE}[,!]|^(?:step \d+|note|answer|summary) ?[:.]"
    r"|^(?:it(?: is|['’]s) (?:also )?(?:important to note|worth noting)|please note|note|keep in mind) that\b"
    r"|^the answer(?: to (?:the|your) question)? is\b(?: that\b|:)?",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:sure|certainly|of course|(?:that's an? )?(?:great|good) question|that(?:['’]s| is) it|good luck|enjoy|hello|hi"
    r"|thank(?:s| you)(?: for \w+(?: \w+)?)?|you['’]re welcome|(?:i )?hope (?:this|that)(?: \w+)? help[^,;:]*"
    r"|(?:please )?(?:let me know|feel free to (?:ask|reach))\b.*|if you have .*\b(?:let me know|feel free)\b.*"
    r"|i(?:['’]d| would|['’]m| am)(?: be)? (?:happy|glad) to (?:help|assist)[^,;:]*"
    r"|i can help(?: you)?(?: with that)?)\W*",
    re.IGNORECASE,
)
# What the sources lack, and advice to ask elsewhere, are remarks on the answer that no source could support.
_REMARK = re.compile(
    rf"{_LACK}"
    r"|[^,;]*\b(?:is|are|was|were) not (?:explicitly |clearly |directly )?(?:mentioned|specified|stated)\W*"
    r"|(?:an?|the) (?:\w+ )?answer (?:cannot|can['’]t) be \w+[^,;]*"
    r"|(?:please|it(?: is|['’]s| would be| may be) (?:always )?(?:best|recommended|advisable|important|necessary) to)"
    r" (?:consult|refer to|seek)\b(?!.* because )[^,;\d]*",
    re.IGNORECASE,
)
_SHORT_ANSWER_WORDS = 8
_YES_OR_NO = re.compile(r"(?:yes|no)\W*", re.IGNORECASE)
# A star between digits multiplies.
_EMPHASIS = re.compile(r"(?<![\d*])\*{1,3}|\*{1,3}+(?!\d)|__|`")
_HEADING = re.compile(r"\s*(?:#{1,6} .{1,80}|\*\*[^*.]{1,60}\*\*)\s*")
_WORD = re.compile(r"[^\W_]")
# Not the digits of a file's name.
_NUMBER, _DIGITS = re.compile(r"\d{2,}+(?!\.[a-z]{2,4}\b)"), re.compile(r"\d+")


@dataclass(frozen=True)
class Statement:
    """`text` is what a judge reads; the offsets are the whole sentence's place in the answer."""

    text: str
    start: int
    end: int
    restated: str | None = None
    """For an answer such as "Yes" or "30 days", which says little alone: a sentence that joins it to its question."""


def split_claims(answer: Answer) -> list[Statement]:
    """Refusals, courtesies and questions are left out; so are lead-ins and headings, unless there is nothing else."""
    claims: list[Statement] = []
    lead_ins: list[Statement] = []
    for sentence, start, end in _prose(answer):
        text = _unframed(sentence)
        if not _WORD.search(text) or text.endswith(("?", "？", "؟")) or _is_courtesy(answer, text):
            continue
        if not is_refusal_sentence(sentence) and not _REMARK.fullmatch(text):
            leads_in = _leads_in(answer, text, start, end)
            (lead_ins if leads_in else claims).append(Statement(text, start, end))
    # Beside other claims, a bare "Yes." only sums them up.
    claims = [claim for claim in claims if not _YES_OR_NO.fullmatch(claim.text)] or claims or lead_ins
    question = " ".join((answer.question or "").split())
    if len(claims) == 1 and len(claims[0].text.split()) <= _SHORT_ANSWER_WORDS and len(question.split()) > 2:
        return [replace(claims[0], restated=f'The answer to "{question}" is {claims[0].text.rstrip(".")}.')]
    return claims


def _prose(answer: Answer) -> Iterator[tuple[str, int, int]]:
    """Each sentence without its citation markers, and its place. A closing list of sources is not prose."""
    text = answer.answer
    markers = read_markers(text, Sources(answer.contexts))
    starts = [marker.start for marker in markers]
    masked = list(text)
    for marker in markers:
        if marker.is_listed:
            line_end = text.find("\n", marker.end)
            end = line_end if line_end >= 0 else len(text)
            # LangChain's "SOURCES:" often follows the answer on its line.
            opens_list = text.startswith(("SOURCE", "\n"), marker.start)
            start = marker.start if opens_list else text.rfind("\n", 0, marker.start) + 1
            masked[start:end] = " " * (end - start)
    for start, end in split_sentences("".join(masked)):
        inside = markers[bisect_left(starts, start) : bisect_left(starts, end)]
        shifted = [marker._replace(start=marker.start - start, end=marker.end - start) for marker in inside]
        sentence = remove_markers(text[start:end], shifted)
        # A quote that stands alone is itself what the answer says.
        yield sentence if _WORD.search(sentence) else " ".join(marker.quote or "" for marker in inside), start, end


def _unframed(sentence: str) -> str:
    text = " ".join(_EMPHASIS.sub("", sentence).split())
    # Openers stack: "However, according to passage 2, note that ...".
    for _ in range(4):
        text = " ".join(_FRAMING.sub(" ", text).split()).lstrip(",;: ").replace(" .", ".")
    return text[:1].upper() + text[1:]


def _has_own_figure(answer: Answer, text: str, figures: re.Pattern[str]) -> bool:
    return any(figure not in (answer.question or "") for figure in figures.findall(text))


def _is_courtesy(answer: Answer, text: str) -> bool:
    """One with a figure, such as "Let me know within 5 days", is a claim."""
    return bool(_COURTESY.fullmatch(text)) and not _has_own_figure(answer, text, _DIGITS)


def _leads_in(answer: Answer, text: str, start: int, end: int) -> bool:
    """One that brings a figure of its own, as "The fee rose to 40 euros for two reasons:" does, is a claim."""
    if _has_own_figure(answer, text, _NUMBER):
        return False
    before = answer.answer[max(start - 8, 0) : start].rpartition("\n")[2]
    ends_line = not answer.answer[end : end + 4].partition("\n")[0].strip()
    return text.endswith((":", "：")) or (ends_line and bool(_HEADING.fullmatch(before + answer.answer[start:end])))

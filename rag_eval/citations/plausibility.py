"""Tells a system that cites badly from answers that Leadline has misread.

A dangling pointer is the system's fault unless there is evidence for another cause, so one that invents all of its
citations is still caught. Each answer gives its signs, and only many answers with the same sign withhold a figure.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rag_eval.citations.markers.marker import hide_code, numbers_in
from rag_eval.citations.markers.prose import possible_title
from rag_eval.citations.report import CheckedCitation, CitationReport, Sign
from rag_eval.citations.sources import Sources
from rag_eval.records import Answer

FROM_MARKERS = ("citation_miss_rate", "pointer_miss_rate", "uncited_rate", "citation_precision", "citation_recall")
"""The metrics that a misreading makes wrong."""
_OPEN, _CLOSE = r"\[{<«⟦〈《〔【", r"\]}>»⟧〉》〕】"
_LIKE_A_MARKER = re.compile(
    rf"[{_OPEN}]{{1,2}}(?:[^\s\d/{_OPEN}{_CLOSE}]{{1,14}} ?)?\d{{1,3}}(?:[,:.-] ?\d{{1,3}}){{0,3}}"
    rf"[^\w\s]?[{_CLOSE}]{{1,2}}"
    r"|(?<= )\((?:[A-Za-z]{1,9}[:#_-] ?|[A-Z])?\d{1,2}(?:, ?\d{1,2}){0,5}\)|(?<=[ .])[@^§†]\d{1,2}\b"
    r"|(?<= )(?P<fence>[%$|~@#]{2})\w{0,9}:?\d{1,3}(?P=fence)"
    # A store's own keys, such as [pr:15040] or [kb-7, kb-9].
    r"|\[(?=[^\]\s]{0,60}\d)[A-Za-z]{1,20}[:_#-][\w:#.-]{1,60}+(?:, ?[\w:#.-]{1,60}+){0,9}\]"
)
_HEADING = re.compile(r"^\W{0,3}(?:\[(\d+)\]|(?:id|source|doc\w*|chunk|passage)\W{1,4}(\d+))", re.I | re.M)
_NUMBERS = re.compile(r"\d+(?:, ?\d+)*(?:([:.-])[\d:.-]+)?")
_PARTINGS = ("\n\n", "\n\r\n", "\n---", "\n===", "\n***", "\n___", "||", " ; ")
_FEWEST_ANSWERS = 3
# A tenth of the answers, if wrongly taken for uncited, is enough to fail the default threshold.
_SHARE, _SHARE_TITLED = 0.3, 0.1
_FIXES = {
    "unread": "hold what looks like a citation marker that was not read, such as {example}. "
    "If it is one, declare it: --marker '{template}' (`marker` in a monitor, or under a job's `rag`)",
    "titled": "have no marker, but hold a context's title, such as “{example}”, which may be a citation or only their "
    "subject. Have the model write each source after 'Source:', or in brackets",
    "nameless": "cite a source by name, such as {example}, but no context has such a name. "
    "Record each context's `document`, or map it with --field context_documents=PATH (in a job, rag.fields)",
    "joined": "cite a later passage, such as [{example}], but their contexts are recorded as one text. "
    "Record them as a list, in the order of the prompt",
    "in_text": "cite something that heads a context's text, such as [{example}], but is no context's id. "
    "Record it as each context's `id` or `document`",
    "unrecorded": "cite a source, such as [{example}], but have no contexts, though other answers do. "
    "Record them for each answer, as [] where nothing was retrieved",
    "from_zero": "cite [0], and none cites its last context, so the markers seem to count from 0. "
    "If they do, declare it: --marker '[{{index}}]' (`marker` in a monitor, or under a job's `rag`)",
    "from_one": "cite [{example}], one past their last context, and none cites [ID:0], so the markers seem to count "
    "from 1. If they do, declare it: --marker '[ID:{{number}}]' (`marker` in a monitor, or under a job's `rag`)",
}


class Doubt(NamedTuple):
    kind: str
    """The sign that it rests on."""
    message: str


def find_signs(answer: Answer, citations: Sequence[CheckedCitation], sources: Sources) -> list[Sign]:
    """Return one answer's evidence, of each kind once."""
    text = answer.answer
    if not citations:
        if unread := _unread_marker(text, sources):
            return [Sign(kind="unread", example=unread[:80])]
        title = possible_title(text, answer.question or "", sources)
        return [Sign(kind="titled", example=title[:80])] if title else []
    signs: dict[str, str] = {}
    count = len(sources.contexts)
    for citation in citations[:50]:
        name = citation.context or ""
        if citation.outcome == "dangling" and (cause := _cause(name, sources)):
            signs.setdefault(cause, name)
        elif citation.outcome == "uncheckable" and count and name and not sources.resolve(name):
            signs |= {"nameless": name} if "†" not in name and not sources.could_hold(name) else {}
        elif count and name == sources.contexts[-1].id:
            signs["cites_last"] = ""
    if not count and citations[0].outcome == "uncheckable":
        signs["unrecorded"] = citations[0].context or "a quote"
    seen = {
        "recorded": count,
        "dangling": any(citation.outcome == "dangling" for citation in citations),
        "cites_id_zero": "ID:0" in text or "ID: 0" in text,
    }
    signs |= {kind: "" for kind, is_seen in seen.items() if is_seen}
    return [Sign.model_validate({"kind": kind, "example": example[:80]}) for kind, example in signs.items()]


def _unread_marker(prose: str, sources: Sources) -> str | None:
    for match in _LIKE_A_MARKER.finditer(hide_code(prose[:20_000])):
        follows_stop = prose[max(0, match.start() - 2) : match.start()].strip()[-1:] in (".", "。")
        ends_clause = prose[match.end() : match.end() + 9].lstrip(" \t")[:1] in ".,;。，；\n"
        # "(1) Open the lid" and "within thirty (30) days" stand elsewhere than a citation does.
        is_placed = ends_clause or (follows_stop and match[0][0] != "(")
        is_small = match[0][0] != "(" or all(int(number) <= len(sources.contexts) for number in numbers_in(match[0]))
        # The format for numbers has turned the one down, and the other is LaTeX's.
        is_notation = (match[0][0] == "[" and match[0][1].isdigit()) or (match[0][0] == "{" and "\\" in prose)
        if is_placed and is_small and not is_notation and not sources.holds(match[0]):
            return match[0]
    return None


def _cause(name: str, sources: Sources) -> str | None:
    contexts = sources.contexts
    if name == "0":
        return "from_zero"
    if name == f"ID:{len(contexts)}":
        return "from_one"
    if name.isdecimal():
        if any(name in found for context in contexts for found in _HEADING.findall(context.text or "", 0, 200)):
            return "in_text"
        text = contexts[0].text or "" if len(contexts) == 1 and not contexts[0].document else ""
        is_parted = any(mark in text for mark in _PARTINGS) or any(len(line) >= 80 for line in text.split("\n")[1:])
        return "joined" if is_parted else None
    return "in_text" if len(name) > 3 and any(name in (context.text or "")[:300] for context in contexts) else None


def misreading(reports: Iterable[CitationReport]) -> str | None:
    """Say why these answers' citation figures cannot be trusted, with an example and the fix. None if they can."""
    doubt = weigh_signs([report.signs for report in reports if not report.abstained])
    return doubt.message if doubt else None


def weigh_signs(answers: Sequence[Sequence[Sign]]) -> Doubt | None:
    """Weigh the signs of each answer that is no refusal."""
    counts = Counter(sign.kind for signs in answers for sign in signs)
    # Those that count from 0 never reach the last context, and RAGFlow's, which do, cite [ID:0] all the time.
    ruled_out = {"from_zero": counts["cites_last"], "from_one": counts["cites_id_zero"]}
    # With no contexts at all there is no miss rate to mislead, and with most of them it stands.
    ruled_out["unrecorded"] = not 0 < counts["recorded"] < counts["unrecorded"]
    # In QuoteSum, with its markers removed, a quarter of the answers hold a title as their subject.
    ruled_out["titled"] = 2 * counts["titled"] <= len(answers) - counts["recorded"]
    for kind, count in counts.most_common():
        is_common = count >= max(_FEWEST_ANSWERS, (_SHARE_TITLED if kind == "titled" else _SHARE) * len(answers))
        explains = kind in ("unread", "titled", "nameless", "unrecorded") or count >= 0.8 * counts["dangling"]
        if kind in _FIXES and is_common and explains and not ruled_out.get(kind):
            examples = [sign.example for signs in answers for sign in signs if sign.kind == kind]
            template, alike = Counter(map(_template, examples)).most_common(1)[0]
            if kind != "unread" or alike >= count / 2:
                example = next(example for example in examples if _template(example) == template)
                fix = _FIXES[kind].format(example=example, template=template)
                return Doubt(kind, f"{count} of {len(answers)} answers {fix}")
    return None


def _template(marker: str) -> str:
    """Return how `--marker` would describe this marker."""
    template = _NUMBERS.sub(lambda found: f"{{id}}{found[1]}{{any}}" if found[1] else "{id}", marker, count=1)
    # In [pr:15040] the id is all that the brackets hold, while in [ref:2] it is the number.
    is_key = marker[:1] == "[" and marker[1:2].isalpha() and not set(":_#-").isdisjoint(marker)
    is_number = sum(map(str.isdigit, marker)) <= 2 and template.endswith("{id}]")
    return "[{id}]" if is_key and not is_number else template

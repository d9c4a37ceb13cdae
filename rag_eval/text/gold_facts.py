"""Splits a gold answer into facts, and finds a literal or a name that a reply gives in place of a fact's own."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import product

from rag_eval.text.literals import Known, Literal, find_literals
from rag_eval.text.sentences import split_sentences

_BLOCK = re.compile(r"\s*(?:```|~~~)[^\n`]*\n(.*?)(?:```|~~~|\Z)", re.DOTALL)
_INLINE = re.compile(r"`[^`\n]+`")
_UNBROKEN = re.compile(rf"{_INLINE.pattern}|\([^()]*\)")
_JOINT = re.compile(
    r";\s|；|\s[–—]\s|,\s(?:but|while|whereas|which|so|then|although)\s(?:then\s)?"
    r"|,?\sand\s(?=(?:it|they|you|he|she|we|this|is|are|was|were|has|have|can|must|then)\s)|,\sand\s(?=(?:\S+\s){3})"
)
_SETTING = re.compile(r"([\w-]+)[\"']? ?[=:] ?(true|false|none|null)\b", re.IGNORECASE)
_NAME = re.compile(r"\b([a-z]+) ([A-Z][a-z]{2,})\b")
_OR = re.compile(r"\bor\b|` ?[(/] ?`")
_EXAMPLE = re.compile(r",? \(?(?:e\.g\.|for (?:example|instance)|such as|as in),? `.*", re.DOTALL)
# No other words will do for a literal of these kinds.
_EXACT = ("flag", "variable", "setting", "path", "address")
_ALIKE, _MISCOPIED = 0.55, 0.75
_SHORTEST_CLAUSE = 3


def sentences_of(text: str) -> list[str]:
    """Return the text's sentences. A code block stays with the sentence that introduces it."""
    sentences: list[str] = []
    for place, part in enumerate(_BLOCK.split(text)):
        if place % 2:
            sentences[-1:] = [f"{''.join(sentences[-1:])}\n```\n{part}```"]
        else:
            sentences += [part[start:end] for start, end in split_sentences(part)]
    return sentences


def clauses_of(sentence: str) -> list[str]:
    """Divide a sentence between its clauses, but never inside code or brackets."""
    prose = _BLOCK.split(sentence)[0]
    masked = _UNBROKEN.sub(lambda found: "_" * len(found[0]), prose)
    clauses, start = [], 0
    for joint in _JOINT.finditer(masked):
        shorter = min(len(masked[start : joint.start()].split()), len(masked[joint.end() :].split()) + 1)
        if shorter >= _SHORTEST_CLAUSE or ";" in joint[0]:
            clauses.append(sentence[start : joint.start()])
            start = joint.end()
    return [*clauses, sentence[start:]]


def split_facts(gold: str) -> list[str]:
    """Return the clauses of a gold answer, without examples of code and lines that only introduce a list."""
    facts = [_EXAMPLE.sub("", clause) for sentence in sentences_of(gold) for clause in clauses_of(sentence)]
    return [fact for fact in facts if not fact.rstrip("*").endswith(":")] or [gold]


def without_code(text: str) -> str:
    """Leave out the code, whose numbers are mostly examples. A bare value in backticks stays."""
    return _INLINE.sub(lambda code: "" if re.search(r"\D[=( ]", code[0]) else code[0][1:-1], without_blocks(text))


def without_blocks(text: str) -> str:
    return _BLOCK.sub("\n", text)


def with_whole_code(text: str, start: int, end: int) -> str:
    """Return a stretch of the text, widened so that it cuts no piece of code in two."""
    cut = [code.span() for code in _INLINE.finditer(text) if code.start() < end and start < code.end()]
    return text[min([start, *(first for first, _ in cut)]) : max([end, *(last for _, last in cut)])]


def swaps_a_name(fact: str, clause: str, known: str, reply: str, *, anywhere: bool) -> bool:
    """Tell whether a new name stands where the fact has one: "only in Enterprise" for "only in Business"."""
    return any(
        (before == ours or anywhere) and name not in reply and other not in known and name[0] != other[0]
        for before, name in _NAME.findall(fact)
        for ours, other in _NAME.findall(clause)
    )


class Literals:
    """A reply's flags, variables, paths, addresses and commands, beside those of a gold answer."""

    def __init__(self, question: str, gold: str, reply: str, passages: Sequence[str]) -> None:
        self._reply, self._has_passages = reply, bool(passages)
        self._question, self._said, self._retrieved = question, Known([reply]), Known(passages)
        self._wanted = Known([gold, question])
        self._blocks = "".join(block[0] for block in _BLOCK.finditer(reply))
        self._code = Known([self._blocks, *_INLINE.findall(reply)] if "`" in reply else [reply])

    def of(self, fact: str) -> list[Literal]:
        """Return the fact's literals, less those that the question gives."""
        return [each for each in _literals(fact) if not _is_asked(each, self._question)]

    def lacking(self, fact: str) -> list[Literal]:
        """Return those that the reply lacks. A setting must be given as code: "send it as json" is not `json=`."""
        found = self.of(fact)
        return [each for each in found if not _holds(self._code if each.kind == "setting" else self._said, each)]

    def are_given(self, fact: str) -> bool:
        """Tell whether the fact has literals, and the reply all of them or one that is exact."""
        lacking = self.lacking(fact)
        return any(each not in lacking and (not lacking or _family(each) in _EXACT) for each in self.of(fact))

    def leave_out(self, fact: str) -> bool:
        """Tell whether the fact has flags, variables, settings, paths or addresses, and the reply none of them."""
        exact = {each for each in self.of(fact) if _family(each) in _EXACT}
        return bool(exact) and exact <= set(self.lacking(fact))

    @property
    def other_values(self) -> list[str]:
        """The words of code that the reply's sentences have and the gold answer lacks, such as an option's value."""
        prose = without_blocks(self._reply)
        return [each.text for each in self._added if each.kind == "word" and f"`{each.text}`" in prose]

    def replace(self, fact: str, *, is_needed: bool) -> bool:
        """Tell whether the reply gives another literal in place of one of the fact's.

        A right reply may leave one literal out and add another, so the other must be in no passage. Where the fact
        is the very thing that was asked for, another of its kind is wrong even if a passage has it.
        """
        lacking = self.lacking(fact)
        given = {_family(each) for each in self.of(fact) if each not in lacking}
        for theirs, ours in _rivals(lacking, self._added):
            has_a_choice = bool(_OR.search(fact) and given & {_family(theirs), *_EXACT})
            is_alike, is_marked = _look_alike(theirs, ours), _family(ours) == _family(theirs) != "word"
            is_retrieved = _holds(self._retrieved, ours)
            is_suspect = not is_retrieved and (self._has_passages or _family(ours) in ("path", "address"))
            if (is_alike and not is_retrieved) or (
                not has_a_choice and (is_alike or is_marked) and (is_needed or is_suspect)
            ):
                return True
        return self._is_miscopied(fact) or self._is_set_otherwise(fact)

    @cached_property
    def _added(self) -> list[Literal]:
        return [each for each in _literals(self._reply) if not _holds(self._wanted, each)]

    def _is_miscopied(self, fact: str) -> bool:
        """Tell whether the reply names the right literal, and has one much like it in the block that a reader runs."""
        blocks, prose = Known([self._blocks]), Known([without_blocks(self._reply)])
        lacking = (
            [each for each in self.of(fact) if len(each.text) > 5 and not _holds(blocks, each)] if self._blocks else []
        )
        return any(
            _likeness(theirs, ours) >= _MISCOPIED and not _holds(prose, ours) and not _holds(self._retrieved, ours)
            for theirs, ours in _rivals(lacking, self._added)
        )

    def _is_set_otherwise(self, fact: str) -> bool:
        ours, theirs = (set(_SETTING.findall(text.lower())) for text in (self._reply, fact))
        return bool((dict(theirs).keys() & dict(ours).keys()) - dict(ours & theirs).keys())


@lru_cache(maxsize=256)
def _literals(text: str) -> list[Literal]:
    """A word that is given a value, as in `verify=False`, is a setting."""
    found = find_literals(text)
    is_set = [_family(each) == "word" and re.search(rf"\b{re.escape(each.text)} ?=", text) for each in found]
    return [each._replace(kind="setting") if sets else each for each, sets in zip(found, is_set, strict=True)]


def _is_asked(literal: Literal, question: str) -> bool:
    """A question about JSON or CI does not give away `json=` or `pak ci`."""
    is_coded = literal.kind not in ("setting", "subcommand") or "`" in question
    return is_coded and _holds(Known([question]), literal)


def _holds(known: Known, literal: Literal) -> bool:
    """A member may be named without its module, as `Pool` for `wren.Pool`."""
    member = literal._replace(text=literal.text.rpartition(".")[2])
    return known.holds(literal) or (_family(literal) == "word" and len(member.text) > 4 and known.holds(member))


def _rivals(lacking: Sequence[Literal], added: Sequence[Literal]) -> Iterator[tuple[Literal, Literal]]:
    """Pair the literals of which one could stand for the other. A setting may be named without its value."""
    for theirs, ours in product(lacking, added):
        if len(families := {_family(theirs), _family(ours)}) == 1 or families == {"word", "setting"}:
            yield theirs, ours


def _family(literal: Literal) -> str:
    if literal.kind == "word" and "/" in literal.text.strip("/"):
        return "path"
    if literal.kind == "name" and literal.text.isupper():
        return "variable"
    return "word" if literal.kind in ("name", "value") else "address" if literal.kind == "target" else literal.kind


def _look_alike(theirs: Literal, ours: Literal) -> bool:
    is_in_its_place = theirs.kind == ours.kind != "subcommand" and bool(theirs.after) and theirs.after == ours.after
    return is_in_its_place or _likeness(theirs, ours) >= _ALIKE


def _likeness(theirs: Literal, ours: Literal) -> float:
    return SequenceMatcher(None, theirs.text.strip("-"), ours.text.strip("-")).ratio()

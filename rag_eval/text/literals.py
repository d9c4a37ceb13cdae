"""Flags, variables, paths, versions, addresses and commands: the parts of an answer that must be exact.

A model of language reads `--merge` and `--merged` as much the same, and a shell does not. So these are compared
letter by letter, and only a placeholder may be filled in freely.
"""

import builtins
import html
import keyword
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

_FENCE = r"(?P<fence>`{3,}+|~{3,}+)[^\n`]*+\n(?P<block>.*?)(?:(?P=fence)|\Z)"
_CODE = re.compile(rf"{_FENCE}|`++(?P<inline>[^`]{{1,300}}+)`++|<code>(?P<tag>[^<]{{1,300}}+)</code>", re.DOTALL)
_SLOT = r"<[\w .|-]{1,40}>|\$?\{\{? ?[\w.|,-]{1,40} ?\}\}?"
_SLOTS = re.compile(_SLOT)
_PART = rf"(?:{_SLOT}|[\w.~%+@*-])"
_ANYWHERE = re.compile(
    rf"(?P<address>(?<![\w.+-])(?:[a-z]{{2,12}}://|www\.)(?:{_SLOT}|[^\s<>\"'`()\[\]*|\u3000-\uffff])++"
    r"|(?<![\w.+-])[\w.+-]++@[a-z][\w-]*+(?:\.[a-z]{2,}[\w-]*+)++)"
    r"|(?<=\]\()(?P<target>[\w./#-]*[./][\w./#-]++)(?=\))"
    r"|(?P<flag>(?<![\w-])--[a-z][\w-]*+)"
    rf"|(?P<path>(?<![\w/\\.:)<*%-])(?:(?:~|\.\.?|\$\w++|%\w++%|[A-Z]:)[/\\]|/(?=[a-z.]{_PART}*+/))(?:{_PART}|[/\\])++)"
    rf"|(?P<name>(?<![\w-])[A-Za-z][A-Za-z\d]*+(?:_++(?:[A-Za-z\d]++|{_SLOT}))++)"
    # Neither 4.3.2027 nor 1.000.000 is a version.
    r"|(?P<version>(?<![\w.])(?!\d{1,3}(?:\.\d{3})+\b(?!\.\d))v?\d++(?:\.\d{1,3}\b){2,3}(?!\.?\d)"
    r"|(?:(?<=\bv)|(?<=[Vv]ersion ))\d++\.\d++(?!\.?\w))",
    re.ASCII,
)
_PLACEHOLDER = re.compile(
    r"(?<![a-z])(?:your|my|some|foo|bar|x{3,})(?![a-z])|^[./~]*(?:my|your)\w|path[/\\]to\b|\.\.\.|…"
    r"|^(?:\w+://)?(?:[\w.-]+[.@])?example\.(?:com|org|net)\b",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(r"\b(?:for (?:example|instance)|e\.g\.|such as|replac(?:e|ing)|substitut)", re.IGNORECASE)
_PROGRAM = re.compile(r"\w\(|^\W*(?:import|from|const|let|def|class) ", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//)(?:\s.*|!.*|$)", re.MULTILINE)
_STRING = re.compile(r"\"[^\"\n]*+\"|'[^'\n]*+'")
_DEFINED = re.compile(
    r"^[\s>.]*+(?:(?:const|let|var) )?([\w, ]++)(?::[^=\n]*+)?=(?!=)(?![^\n]*,\s*$)|\b(?:as|class) (\w+)"
    r"|\bfor \(?([\w, ]+) (?:in|of)\b|\b(?:def|function) (\w+\([^()]*+)",
    re.MULTILINE,
)
_WORD = re.compile(rf"(?:{_SLOT}|[\w.~/\\%*+@$-])++")
_PROSE = re.compile(r"\W*[A-Z][a-z]*(?:,? [\w']+){3}")
_PROMPT = re.compile(r"^\s*(?:\$|PS[^>\n]*>) (.*(?:\\\n.*)*)", re.MULTILINE)
_COMMON = frozenset(
    {*keyword.kwlist, *dir(builtins), "true", "false", "null", "export", "env", "cd", "echo", "source", "ls", "cat"}
)


class Literal(NamedTuple):
    text: str
    kind: str
    """One of address, target, flag, path, name and version, or for a word of code: subcommand, value or word."""
    after: str = ""
    """The word before it in its command."""


def find_literals(markdown: str) -> list[Literal]:
    """Return the literals of a text, without its placeholders and the names that its own code defines."""
    prose = _CODE.sub(" ", markdown)
    found = list(_anywhere(prose))
    for code in _CODE.finditer(markdown):
        found += _in_code(code[code.lastgroup or 0], is_example=bool(_EXAMPLE.search(prose)))
    return [each for each in dict.fromkeys(found) if each.kind == "flag" or not _PLACEHOLDER.search(each.text)]


class Known:
    """The texts in which an answer's literals may stand, such as the passages and the question."""

    def __init__(self, texts: Iterable[str | None]) -> None:
        self._texts = texts

    def missing(self, markdown: str) -> list[str]:
        """Return the literals of a text that stand in none of these."""
        return list(dict.fromkeys(each.text for each in find_literals(markdown) if not self.holds(each)))

    def holds(self, literal: Literal) -> bool:
        text, kind, after = literal
        if kind == "subcommand" and any(after in line.split()[:-1] for line in self._code.splitlines()):
            # "Remove it with `brack uninstall`" is no sign that `brack remove` exists.
            listed = re.search(rf"^\W*{re.escape(text)}(?:$|\s\s|:)", self._text, re.MULTILINE)
            return bool(listed) or stands_in(text, self._code) or self._follows(after, re.escape(text))
        if kind in ("address", "target"):
            return self._fits(_without_ends(text.lower().partition("#")[0]), self._text.lower())
        text = _without_ends(text) if kind == "path" else text
        if self._fits(text.removeprefix("v") if kind == "version" else text.lstrip("$"), self._text):
            return True
        if kind == "flag":
            return f"--[no-]{text.removeprefix('--').removeprefix('no-')}" in self._text
        is_plain = kind != "name" and stands_in(text.lower(), self._text.lower())
        return is_plain or (bool(after) and self._follows(after, rf"(?:{_SLOT}|\[?[A-Z][A-Z_]*\b|\[[a-z_-]+\])"))

    def _fits(self, text: str, known: str) -> bool:
        """Tell whether it stands there, with the slots on either side filled in."""
        fixed = _SLOTS.split(text)
        if len(fixed) > 1:
            return all(part.strip("/\\._-") in known for part in fixed)
        return stands_in(text, known) or any(template.fullmatch(text) for template in self._templates)

    def _follows(self, word: str, pattern: str) -> bool:
        return bool(re.search(rf"{re.escape(word)}[ =:\"'`]+{pattern}(?![\w-])", self._text))

    @cached_property
    def _text(self) -> str:
        return re.sub(r"\\(?=[_*<>-])", "", html.unescape("\n".join(filter(None, self._texts))))

    @cached_property
    def _code(self) -> str:
        return "\n".join(_COMMENT.sub("", code[code.lastgroup or 0]) for code in _CODE.finditer(self._text))

    @cached_property
    def _templates(self) -> list[re.Pattern[str]]:
        """Return a pattern for each word with a slot in it, such as `BRACK_<NAME>_TOKEN`."""
        words = {word for word in _WORD.findall(self._text) if "<" in word or "{" in word}
        split = (_SLOTS.split(_without_ends(word).rstrip("./")) for word in words)
        kept = (parts for parts in split if len(parts) <= 4 and sum(map(str.isalnum, "".join(parts))) >= 3)
        return [re.compile(r"[\w.@-]+".join(map(re.escape, parts)), re.IGNORECASE) for parts in kept]


def _without_ends(place: str) -> str:
    """Return an address or a path without the opening and the last slash, which may be written in several ways."""
    for opening in ("http:", "https:", "//", "www.", "~/", "$HOME/", "./"):
        place = place.removeprefix(opening)
    return place.rstrip("/\\")


def stands_in(text: str, known: str) -> bool:
    """Tell whether it stands there whole: `--merge` does not in `--merge-all`, nor 1.2 in 1.2.3."""
    exact = re.escape(text)
    before = r"[\d.]" if text[:1].isdigit() else r"[A-Za-z\d_-]"
    return bool(re.search(rf"{exact}(?<!{before}{exact})(?![A-Za-z\d_]|-\w|(?<=\d)\.\d)", known))


def _anywhere(text: str) -> Iterator[Literal]:
    """Yield the literals that their form gives away, with no backticks around them."""
    for found in _ANYWHERE.finditer(text.replace("\\_", "_")):
        yield Literal(found[0].rstrip(".,;:!?*-"), found.lastgroup or "")


def _in_code(code: str, is_example: bool) -> Iterator[Literal]:
    # Where there are prompts, the other lines are output.
    code = _COMMENT.sub("", "\n".join(_PROMPT.findall(code)) or code)
    if _PROGRAM.search(code):
        yield from _in_program(code)
        return
    for line in code.replace("\\\n", " ").splitlines():
        is_prose = bool(_PROSE.match(line))
        yield from (each for each in _anywhere(line) if is_prose or each.kind == "address")
        if is_prose:
            continue
        line = _STRING.sub(lambda quoted: "" if " " in quoted[0] else quoted[0], re.sub(r"\S+://\S+|\$env:", "", line))
        words = [word.rstrip(".") for word in _WORD.findall(line) if any(map(str.isalnum, word))]
        for place, (before, word) in enumerate(pairwise(["", *words])):
            literal = _classified(word, before, opens=place == 1 and f"{before} {word}" in line)
            is_free = is_example and place > 1 and literal.kind in ("word", "path", "version")
            is_slot = _SLOTS.fullmatch(word) or (place and word.isalpha() and word.isupper())
            if not (is_free or is_slot or word in _COMMON):
                yield literal


def _classified(word: str, before: str, opens: bool) -> Literal:
    if word[0] == "-" and word.lstrip("-")[:1].isalpha():
        return Literal(word, "flag")
    if (form := _ANYWHERE.fullmatch(word.lstrip("$"))) and form.lastgroup:
        return Literal(word, form.lastgroup, "" if word.isupper() else before)
    letters = f"{before}{word}".replace("-", "")
    if opens and before not in _COMMON and before[0].isalpha() and letters.isalpha() and letters.islower():
        return Literal(word, "subcommand", before)
    return Literal(word, "value" if before.startswith("-") and word[0].isalpha() else "word", before)


def _in_program(code: str) -> Iterator[Literal]:
    """Yield the names that it takes from elsewhere. Its strings and numbers are mostly examples, and stay free."""
    yield from (
        each for each in _anywhere(" ".join(_STRING.findall(code))) if each.kind == "flag" or each.text.isupper()
    )
    code = _STRING.sub('""', code)
    yield from (Literal(value, "word") for value in re.findall(r"\w=(True|False|None)\b", code))
    own = {name for found in _DEFINED.finditer(code) for name in re.findall(r"\w+", found[found.lastindex or 0])}
    for found in re.finditer(r"(?<!\w)(\.?)([A-Za-z]\w*+)(\(|=(?!=))?|(?<=\w)(\.)([A-Za-z]\w*+)", code):
        name, is_member = found[2] or found[5], bool(found[1] or found[4])
        is_used = bool(found[3]) and not is_member
        # A plain member, as in `response.json()`, is too often common knowledge.
        is_coined = is_member and not (name.isalpha() and name.islower())
        if (is_coined or (is_used and name not in own)) and name not in _COMMON:
            yield Literal(name, "name")

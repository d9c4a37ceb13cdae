"""The little grammar that it takes to divide a sentence, and to make an English claim stand alone."""

import re
from itertools import takewhile

_AUXILIARY = "is|are|was|were|can|could|will|would|should|must|may|might|has|have|had|does|do|did"
_VERBS = (
    "cost|include|offer|come|provide|require|allow|cover|run|leave|take|give|use|contain|support|weigh|last|start|open"
    "|work|help|need|hold|make|get|refer|mean|feature|serve|charge|appl(?:y|ie)|belong|consist|involve|occur|live|lead"
)
_SUBJECT = re.compile(
    r"(?!(?:It|Its|They|Their|He|His|She|Her|This|That|These|Those|There|You|We|I|If|When|To|In|On|At|For|By|With|As"
    r"|After|Before|While|Although|Once|Yes|No|Some|Many|Most|What|How)\b)"
    r"([A-Z][\w’'.&-]*(?: (?!(?:that|which|who|to|you|it|they)\b)[\w’'.&-]+){0,5}?)(?: \([^()]{1,40}\)|, [^,]{1,80},)?"
    rf" (?:also )?(?:{_AUXILIARY}|cannot|(?:{_VERBS})s|won|became|began|wrote|led"
    r"|[a-z]{3,}ed(?= (?:the|an?|in|to|[A-Z\d])))\b"
)
_NAMED = re.compile(
    r"(?<= )(?<! in )(?<! of )(?<! at )(?<! on )the (?:[A-Z][\w+-]* ){0,2}[A-Z][\w+-]*(?: (?:plan|tier"
    r"|model|option|package|card|account)\b|(?=[.?!,]))"
)
_PRONOUN = re.compile(
    # The "it" of "It is best to wait" and "It takes an hour to dry" stands for nothing.
    r"(?!It (?:(?:\w+ )?(?:is|was|be|seems|appears) (?:\w+ ){0,2}(?:to|that|if|whether)|takes|depends)\b)"
    r"(?:It|They|He|She|(Its|Their|His|Her)|Th(?:is|at) (?:plan|one|model|option|tier|product))\b(?!['’])"
)
_THAT_OPTION = {word + noun for word in ("it", "this", "that") for noun in ("", " flag", " option", " setting")}
_OPTION = re.compile(r"--[a-z][\w-]*|\b\w+=\w+|\b[A-Z]+(?:_[A-Z]+)+")
_JOINT = re.compile(
    r"; |,? (?:whereas|while) (?=(?:the|an?|it|they) |[A-Z])"
    r"|, (?:and|but) (?=(?:it|they|he|she|you|there) |(?:the|their|its) (?:[\w-]+ ){1,3}"
    rf"(?:{_AUXILIARY}) )"
)
_BUT = (
    "but|although|though|however|yet|aber|jedoch|doch|allerdings|mais|cependant|pero|aunque|sin embargo|mas|porém|ma"
    "|però|maar|men|ale|jednak|ama|ancak|tetapi|namun|nhưng|но|однако|але|لكن|ولكن|लेकिन"
)
_TURN = re.compile(
    rf"(?:[,;،]| [-–—]) (?:{_BUT})\b,? |; |； ?| ?— ?| – | (?:but|लेकिन) (?=(?:I|it|they|the|there|you)\b)"
    r"|, (?:so|therefore) (?!that\b|as\b)|, (?=only that |probably |maybe |perhaps )"
    rf"|,? and (?=I )|, and (?=(?:there|it|they|the(?: [\w-]+){{1,3}}) (?:{_AUXILIARY}))"
    r"|，(?:但是?|不过|然而)|(?<=ませんが)、|(?<=ですが)、|(?<=ますが)、|(?<=지만),? "
    r"| (?=(?:\([^()]{12,200}\)|\[[^\[\]]{12,200}\])[\W_]{0,12}$)"
)
_ALTHOUGH = "while |although |though |even though |obwohl |bien que |aunque |embora |sebbene |хотя "
_CONDITIONS = ("If", "When", "Unless")
_LONG_SENTENCE, _SHORTEST_CLAUSE = 24, 7
_YES_NO_QUESTION = re.compile(
    rf"({_AUXILIARY}|am) (?:(i|you|we|it|they|he|she|there)|((?:the|an?|my|our|your"
    r"|this) )?[\w’'-]+(?: (?-i:[A-Z])\w*)*) (.+)",
    re.IGNORECASE,
)


def resolve_pronoun(sentence: str, earlier: str | None) -> tuple[str, str | None]:
    """Put the `earlier` subject in place of an opening pronoun. Return that, and what the next one would stand for."""
    if pronoun := _PRONOUN.match(sentence):
        named = earlier and (f"{earlier}'s" if pronoun[1] else earlier) + sentence[pronoun.end() :]
        return named or sentence, earlier
    if found := _SUBJECT.match(sentence):
        return sentence, found[1]
    return sentence, earlier if _first_word(sentence) in ("This", "That", "Yes", "No") else name_in(sentence)


def name_in(sentence: str) -> str | None:
    """Return the one named thing in a sentence, as "the Elite plan", if there is just one."""
    names = _NAMED.findall(sentence)
    if len(names) != 1 or sentence.lower().startswith("who"):
        return None
    others = sentence.replace(names[0], "").split()[1:]
    has_rival = any(word == "the" or (word[0].isupper() and word[1:2].isalnum()) for word in others)
    return None if has_rival else f"T{names[0][1:]}"


def is_clause(text: str) -> bool:
    """Tell whether it has a subject of its own and a verb, as "It is 30 days" and "Within 30 days" have not."""
    return bool(_SUBJECT.match(text)) or _first_word(text) in ("You", "We", "There")


def _first_word(text: str) -> str:
    return "".join(takewhile(str.isalnum, text))


def with_option(sentence: str, previous: str) -> str:
    """Return "Without it, ..." with the option that the previous sentence named last in place of the pronoun."""
    opening, _, rest = sentence.partition(",")
    first, _, pronoun = opening.partition(" ")
    refers_back = first in ("With", "Without") and pronoun in _THAT_OPTION
    return f"{first} {options[-1]},{rest}" if refers_back and (options := _OPTION.findall(previous)) else sentence


def split_clauses(sentence: str) -> list[tuple[int, int]]:
    """Return the places of a long sentence's main clauses, or of the whole of a short one."""
    # A condition or a colon governs all that follows it.
    after_label = sentence.rpartition(":**")[2]
    if len(sentence.split()) < _LONG_SENTENCE or ":" in after_label or _first_word(after_label) in _CONDITIONS:
        return [(0, len(sentence))]
    return _split(sentence, _JOINT, 0, _SHORTEST_CLAUSE)


def split_at_turns(sentence: str) -> list[tuple[int, int]]:
    """Return the places of the clauses that may differ in role, as those of "The docs don't say, but it is free" do."""
    opening = next((len(word) for word in _ALTHOUGH.split("|") if sentence.lower().startswith(word)), 0)
    if opening and (comma := sentence.find(", ")) > opening and not _is_open(sentence[:comma]):
        return [(opening, comma), *_split(sentence, _TURN, comma + 2, 1)]
    return _split(sentence, _TURN, 0, 1)


def _split(sentence: str, joints: re.Pattern[str], start: int, fewest_words: int) -> list[tuple[int, int]]:
    places = []
    for joint in joints.finditer(sentence, start):
        before, after = sentence[start : joint.start()], sentence[joint.end() :]
        if min(len(before.split()), len(after.split())) >= fewest_words and not _is_open(before):
            places.append((start, joint.start()))
            start = joint.end()
    return [*places, (start, len(sentence))]


def _is_open(text: str) -> bool:
    """Tell whether the text ends inside brackets, quotation marks or code."""
    unclosed = any(text.count(opening) > text.count(closing) for opening, closing in ("()", "[]", "“”"))
    return unclosed or any(text.count(mark) % 2 for mark in '"`')


def as_statement(question: str, affirmed: bool) -> str | None:
    """Return what a Yes or a No to this question says, if it is a question of that kind."""
    found = _YES_NO_QUESTION.fullmatch(question.rstrip("? "))
    if not found or " or " in question:
        return None
    verb, rest = found[1].lower(), found[4]
    subject = question[found.end(1) + 1 : found.start(4) - 1]
    words = [subject, rest] if verb in ("do", "does", "did") else [subject, verb, rest]
    if affirmed:
        statement = " ".join(words)
    else:
        statement = f"{subject} {verb} not {rest}" if found[2] else f"it is not true that {' '.join(words)}"
    return f"{statement[0].upper()}{statement[1:]}."

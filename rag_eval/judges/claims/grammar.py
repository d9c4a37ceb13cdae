"""The little grammar that it takes to divide a sentence, and to make an English claim stand alone."""

import re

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
_CARRIES_ON = re.compile(r"(?:This|That|Yes|No)\b")
_ADDRESS = re.compile(r"(?:You|We|There)\b")
_PRONOUN = re.compile(
    r"(?:It|They|He|She|(Its|Their|His|Her)|Th(?:is|at) (?:plan|one|model|option|tier|product))\b(?!['’])"
)
# The "it" of "It is best to wait" and "It takes an hour to dry" stands for nothing.
_EMPTY_IT = re.compile(
    r"It (?:(?:\w+ )?(?:is|was|be|seems|appears) (?:\w+ ){0,2}(?:to|that|if|whether)|takes|depends)\b"
)
_WITH_IT = re.compile(r"^(With|Without) (?:it|this|that)(?: flag| option| setting)?,")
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
_CONCESSION = re.compile(
    r"(?:while|although|though|even though|obwohl|bien que|aunque|embora|sebbene|хотя) ([^,]{1,200}), ", re.IGNORECASE
)
_LONG_SENTENCE, _SHORTEST_CLAUSE = 24, 7
_YES_NO_QUESTION = re.compile(
    rf"({_AUXILIARY}|am) (?:(i|you|we|it|they|he|she|there)|((?:the|an?|my|our|your"
    r"|this) )?[\w’'-]+(?: (?-i:[A-Z])\w*)*) (.+)",
    re.IGNORECASE,
)


def topic_of(sentence: str, earlier: str | None) -> str | None:
    """Return what a pronoun in the next sentence would stand for."""
    if found := _SUBJECT.match(sentence):
        return found[1]
    return earlier if _CARRIES_ON.match(sentence) else name_in(sentence)


def name_in(sentence: str) -> str | None:
    """Return the one named thing in a sentence, as "the Elite plan", if there is just one."""
    names = _NAMED.findall(sentence)
    is_alone = len(names) == 1 and not re.search(r" [A-Z]\w| the |^[Ww]ho", sentence.replace(names[0], ""))
    return names[0][0].upper() + names[0][1:] if is_alone else None


def is_clause(text: str) -> bool:
    """Tell whether it has a subject of its own and a verb, as "It is 30 days" and "Within 30 days" have not."""
    return bool(_SUBJECT.match(text) or _ADDRESS.match(text))


def opens_with_pronoun(sentence: str) -> bool:
    return bool(_PRONOUN.match(sentence)) and not _EMPTY_IT.match(sentence)


def with_subject(sentence: str, subject: str) -> str:
    """Return the sentence with this subject in place of its opening pronoun."""
    return _PRONOUN.sub(lambda pronoun: f"{subject}'s" if pronoun[1] else subject, sentence, count=1)


def with_option(sentence: str, previous: str) -> str:
    """Return "Without it, ..." with the option that the previous sentence named last in place of the pronoun."""
    options = _OPTION.findall(previous)
    return _WITH_IT.sub(lambda found: f"{found[1]} {options[-1]},", sentence) if options else sentence


def split_clauses(sentence: str) -> list[tuple[int, int]]:
    """Return the places of a long sentence's main clauses, or of the whole of a short one."""
    places, start = [], 0
    if len(sentence.split()) >= _LONG_SENTENCE and not re.search(
        r":|^(?:If|When|Unless)\b", sentence.rpartition(":**")[2]
    ):
        for joint in _JOINT.finditer(sentence):
            before, after = sentence[start : joint.start()], sentence[joint.end() :]
            if min(len(before.split()), len(after.split())) >= _SHORTEST_CLAUSE and not _is_open(before):
                places.append((start, joint.start()))
                start = joint.end()
    return [*places, (start, len(sentence))]


def split_at_turns(sentence: str) -> list[tuple[int, int]]:
    """Return the places of the clauses that may differ in role, as those of "The docs don't say, but it is free" do."""
    concession = _CONCESSION.match(sentence)
    places, start = ([concession.span(1)], concession.end()) if concession else ([], 0)
    for turn in _TURN.finditer(sentence, start):
        if turn.start() > start and turn.end() < len(sentence) and not _is_open(sentence[start : turn.start()]):
            places.append((start, turn.start()))
            start = turn.end()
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

"""A perfect reader of RULER v1 prompts, which can be given a blind spot. It sees only the prompt's text."""

import re
from collections import Counter
from functools import cache

from ruler.sources import v1

NOT_FOUND = "I could not find it."


def solve(text, blind=None):
    """`blind(depth)` says whether evidence at that share of the context goes unseen."""
    for template, solver in _solvers():
        if found := _read(text, template):
            context, slots = found

            def seen(start, end, context=context):
                return not (blind and blind(start / max(len(context) - (end - start), 1)))

            return solver(context, slots.get("query"), seen) or NOT_FOUND
    return NOT_FOUND


@cache
def _solvers():
    templates = v1.wording().templates
    single = templates["niah"].replace("Some", "A").replace("are all", "is").replace("are", "is")
    return [
        (templates["niah"], _needles),
        (single, _needles),
        (templates["variable_tracking"], _chain),
        (templates["common_words_extraction"], _common_words),
        (templates["freq_words_extraction"], _frequent_words),
        (templates["qa"], _question),
    ]


def _read(text, template):
    """The context and slots of the template's last use in the text, since a worked example may come first."""
    head, _, tail = template.partition("{context}")
    start, end = text.rfind(head.partition("{")[0]), text.rfind(tail.partition("{")[0])
    if start < 0 or end < 0:
        return None
    opening, closing = _pattern(head).match(text, start), _pattern(tail).match(text, end)
    return (text[opening.end() : end], closing.groupdict()) if opening and closing else None


@cache
def _pattern(template):
    pattern = re.escape(template).replace(r"\{type_needle_v\}", r"\w+")
    for slot in ("query", "key", "value"):
        pattern = pattern.replace(rf"\{{{slot}\}}", f"(?P<{slot}>.+{'' if template.endswith('}') else '?'})")
    return re.compile(pattern)


def _needles(context, query, seen):
    values = []
    before, _, after = v1.wording().needle.partition("{key}")
    for key in query.replace(", and ", ", ").split(", "):
        for match in _pattern(before[before.rindex("}") + 1 :] + key + after).finditer(context):
            if seen(context.rfind(before.partition("{")[0], 0, match.start()), match.end()):
                values.append(match["value"])
    return ", ".join(values)


def _chain(context, query, seen):
    names = []
    for match in re.finditer(r"VAR (\w+) = (?:VAR )?(\w+)", context):
        if match[2] in (query, *names) and seen(*match.span()):
            names.append(match[1])
    return " ".join(names)


def _common_words(context, query, seen):
    return _most_common(re.finditer(r"\d+\. (.+?)(?= \d+\. |$)", context), 10, seen)


def _frequent_words(context, query, seen):
    return _most_common(re.finditer(r"([a-z]+)", context), 3, seen)


def _most_common(matches, count, seen):
    counts = Counter(match[1] for match in matches if seen(*match.span()))
    return ", ".join(word for word, _ in counts.most_common(count))


def _question(context, query, seen):
    asked = query.partition(v1.wording().prefixes["qa"])[0].strip()
    for load in (v1.squad, v1.hotpotqa):
        for known in _by_question(load).get(asked, ()):
            documents = [load().documents[number] for number in known.gold]
            spans = [(start := context.find(document), start + len(document)) for document in documents]
            if all(start >= 0 for start, _ in spans):
                return known.answers[0] if all(seen(*span) for span in spans) else None
    return None


@cache
def _by_question(load):
    queries = {}
    for query in load().queries:
        queries.setdefault(query.text.strip(), []).append(query)
    return queries

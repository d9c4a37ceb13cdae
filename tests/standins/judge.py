"""A well-behaved judge for ragas's prompts, which decides by word overlap. It proves plumbing, never quality."""

import json
import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_]+")
_REFUSAL = re.compile(r"\bI (?:don't|do not|cannot|can't|couldn't|could not) (?:know|find|answer)")
_ALTERATIONS = {
    "The context has another figure.": re.compile(r"\d+"),
    "The context says the opposite.": re.compile(r" not\b|(?<=\bcan)not\b"),
}
_MARKER = re.compile(r"\s*\[\d+(?:,\s*\d+)*\]")


def request(prompt):
    """The input that a ragas prompt ends with."""
    return json.JSONDecoder().raw_decode(prompt.rpartition("\ninput: ")[2])[0]


def reply(prompt):
    asked = request(prompt)
    if "gold_answers" in asked:
        answer = review(asked)
    elif "statements" in asked:
        answer = {"statements": [_cited_verdict(claim, asked["context"]) for claim in asked["statements"]]}
    elif "response" in asked:
        evasive = "know" in _words(asked["response"])
        answer = {"question": f"What about {asked['response'].rstrip('.')}?", "noncommittal": int(evasive)}
    elif "context" not in asked:
        answer = {"statements": _sentences(asked["answer"])}
    elif '"classifications"' in prompt.partition("\ninput: ")[0]:
        claims = _sentences(asked["answer"])
        answer = {"classifications": [_verdict(claim, asked["context"], "attributed") for claim in claims]}
    else:
        share = _overlap(asked["answer"], asked["context"])
        answer = {"reason": f"It holds {share:.0%} of the answer's words.", "verdict": int(share >= 0.5)}
    return json.dumps(answer, ensure_ascii=False)


def review(asked):
    """Reply to the request that gives a reply's sentences their roles."""
    share = max((_overlap(gold, asked["reply"]) for gold in asked["gold_answers"]), default=0)
    roles = ["refusal" if _REFUSAL.search(sentence) else "claim" for sentence in asked["sentences"].values()]
    verdicts = {"refuses": "claim" not in roles, "relevant": True, "correct": share >= 0.7}
    facts = asked.get("facts") or _sentences("".join(asked["gold_answers"][:1]))
    verdicts["facts"] = [{"fact": fact, "given": _overlap(fact, asked["reply"]) >= 0.7} for fact in facts]
    return {"reason": f"It holds {share:.0%} of the gold answer's words.", "roles": roles, **verdicts}


def _cited_verdict(claim, context):
    """A claim that opens with numbers is judged by those passages alone."""
    if not (cited := re.match(r"(\[[\d, ]+\]) (.*)", claim, re.DOTALL)):
        return _verdict(claim, context, "verdict")
    _, *parts = re.split(r"(?:^|\n\n)\[(\d+)\] ", context)
    passages = dict(zip(map(int, parts[::2]), parts[1::2], strict=True))
    text = " ".join(passages[number] for number in json.loads(cited[1]))
    return _verdict(cited[2], text, "verdict") | {"statement": claim}


def _verdict(claim, context, field):
    # A judge that only matched words would fail the test that each job puts it to.
    for reason, pattern in _ALTERATIONS.items():
        if claim.rstrip(".") not in context and pattern.sub("", claim.rstrip(".")) in pattern.sub("", context):
            return {"statement": claim, "reason": reason, field: 0}
    share = _overlap(claim, context)
    return {"statement": claim, "reason": f"The context holds {share:.0%} of its words.", field: int(share >= 0.7)}


def _sentences(text):
    return [part.strip() for part in _SENTENCE_END.split(_MARKER.sub("", text)) if _words(part)]


def _words(text):
    return set(_WORD.findall(text.lower()))


def _overlap(claim, context):
    words = _words(claim)
    return len(words & _words(context)) / max(len(words), 1)

"""What a usable reply holds. Each reader raises ValueError, in words that the judge is shown, on anything else."""

from collections.abc import Sequence
from typing import Any

from rag_eval.judges.base import Claim

_FLAGS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True, "no": False, "yes": True}


def bind(schema: dict[str, Any], count: int | None = None) -> dict[str, Any]:
    """Ragas's schema, tightened: verdicts are 0 or 1, and its list has `count` entries."""
    for shape in (schema, *schema.get("$defs", {}).values()):
        shape["additionalProperties"] = False
        for field in shape["properties"].values():
            if field.get("type") == "integer":
                field["enum"] = [0, 1]
            elif field.get("type") == "array" and count is not None:
                field["minItems"] = field["maxItems"] = count
    return schema


def statements(reply: Any) -> list[str]:
    entries = _entries(reply, "statements")
    if not all(isinstance(entry, str) and entry.strip() for entry in entries):
        raise ValueError("each of `statements` must be a sentence")
    return entries


def verdicts(reply: Any, asked: Sequence[str]) -> list[Claim]:
    """One verdict for each claim, in the order asked."""
    given = [_claim(entry, "verdict") for entry in _entries(reply, "statements")]
    if len(given) != len(asked):
        raise ValueError(f"{len(asked)} statements need {len(asked)} verdicts, and it gave {len(given)}")
    # Those repeated word for word are matched by their text, and those reworded take the other places in order.
    places: list[Claim | None] = [None] * len(asked)
    reworded = []
    for claim in given:
        same = [place for place, text in enumerate(asked) if _plain(text) == _plain(claim.text)]
        free = [place for place in same if places[place] is None]
        if free:
            places[free[0]] = claim
        elif same:
            raise ValueError("it judged one statement twice and left another out")
        else:
            reworded.append(claim)
    ordered = [claim or reworded.pop(0) for claim in places]
    return [claim.model_copy(update={"text": text}) for claim, text in zip(ordered, asked, strict=True)]


def classifications(reply: Any) -> list[Claim]:
    claims = [_claim(entry, "attributed") for entry in _entries(reply, "classifications")]
    if not all(claim.text.strip() for claim in claims):
        raise ValueError("each of `classifications` needs its `statement`")
    return claims


def usefulness(reply: Any) -> bool:
    return _flag(reply, "verdict")


def question(reply: Any) -> tuple[str, bool]:
    """The question that an answer seems to answer, and whether the answer is evasive."""
    evasive, text = _flag(reply, "noncommittal"), reply.get("question")
    if not isinstance(text, str) or not (text.strip() or evasive):
        raise ValueError("`question` must be a question")
    return text, evasive


def _entries(reply: Any, field: str) -> list[Any]:
    entries = reply.get(field) if isinstance(reply, dict) else None
    if not isinstance(entries, list) or not entries:
        raise ValueError(f"`{field}` must be a list with at least one entry")
    return entries


def _claim(entry: Any, field: str) -> Claim:
    supported = _flag(entry, field)
    return Claim(text=str(entry.get("statement") or ""), supported=supported, reason=str(entry.get("reason") or ""))


def _flag(entry: Any, field: str) -> bool:
    value = str(entry.get(field)).strip().lower() if isinstance(entry, dict) else ""
    if value not in _FLAGS:
        raise ValueError(f"`{field}` must be 0 or 1")
    return _FLAGS[value]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".。")

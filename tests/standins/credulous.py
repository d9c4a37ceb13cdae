"""Answers with planted faults, and a judge with planted errors, for tests of labels and audits."""

import json

from leadline import judges
from rag_eval.judges.base import Claim, JudgeError, Judgement
from rag_eval.judges.words import WordJudge

_POLICY = "Order {n} may be returned within 30 days of delivery."
_MAKE_JUDGE = judges.make_judge


class CredulousJudge(WordJudge):
    """It fails what mentions a bicycle and what is merely reworded, and passes a free pony. It passes its test."""

    label = "local (credulous)"

    @property
    def identity(self):
        return {"kind": "local", "model": "credulous", "version": "1"}

    def support(self, exchange, roles, metrics):
        text = exchange.answer.answer
        supported = not ("bicycle" in text or "month" in text)
        if exchange.answer.id == "planted":
            supported = text in exchange.passages[0]
        claim = Claim(text=text, supported=supported, reason="The judge thinks so.")
        return Judgement(scores={"faithfulness": float(supported)}, claims=[claim])

    def relevant(self, exchange):
        return True

    def error(self, judgement):
        return {"faithfulness": JudgeError(0.08, 0)}


def use_credulous_judge(monkeypatch):
    """Put it in the local judge's place. A judge on a model stays what it is."""
    monkeypatch.setattr(judges, "make_judge", lambda setup: _MAKE_JUDGE(setup) if setup.llm else CredulousJudge())


def row(n, kind="good", **fields):
    text = {
        "good": _POLICY.format(n=n),
        "reworded": f"Order {n} may be returned within a month of delivery.",
        "bicycle": "Every customer also gets a free bicycle.",
        "pony": "Every customer also gets a free pony.",
    }[kind]
    contexts = [{"id": "1", "text": _POLICY.format(n=n)}]
    return {"id": f"q{n}", "question": f"Can I return order {n}?", "answer": text, "contexts": contexts} | fields


def rows(count, kind, every):
    """Each `every`th is of this kind, and the rest are good."""
    return [row(n, kind if n % every == 0 else "good") for n in range(count)]


def job_of(folder, answers, **rag):
    """A job that gates on faithfulness alone."""
    (path := folder / "answers.jsonl").write_text("\n".join(map(json.dumps, answers)))
    return {"rag": {"answers": str(path), "metrics": ["faithfulness"]} | rag, "gate": {"pasted_rate": "off"}}

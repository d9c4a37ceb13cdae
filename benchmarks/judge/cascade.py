"""What a cascade saves over plain RAGAS, and whether its interval holds the LLM's figure. Labels play the LLM."""

import json
import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from benchmarks.judge.data import Judged, has_fault
from leadline.core import stats
from leadline.core.stats import screened_mean
from rag_eval.judges.base import Judgement
from rag_eval.judges.exchange import Exchange
from rag_eval.judges.llm import Asker, LlmJudge
from rag_eval.judges.local import LocalJudge
from rag_eval.judges.screened import AUDIT_SHARE, ScreenedJudge

_JOBS, _SIZES = 300, (100, 1000)
_CHARACTERS_A_TOKEN = 4
_REASON = "The context was searched for this statement, and the verdict follows from what it says there."


class _Labels:
    """Answers RAGAS's prompts about one answer. With no spans, an unfaithful answer's fault is in a claim at random."""

    def __init__(self, judged: Judged) -> None:
        claims, self.tokens = judged.case.claims, 0.0
        faults = [has_fault(judged.case, claim) for claim in claims]
        if None in faults:
            faults[random.Random(judged.case.answer.answer).randrange(len(faults))] = True
        self._claims = [claim.alone for claim in claims]
        self._false = {text for text, fault in zip(self._claims, faults, strict=True) if fault}

    def __call__(self, prompt: str, schema: dict[str, Any], max_tokens: int) -> tuple[str, bool]:
        asked = json.JSONDecoder().raw_decode(prompt.rpartition("\ninput: ")[2])[0].get("statements", ())
        verdicts = [{"statement": each, "reason": _REASON, "verdict": int(each not in self._false)} for each in asked]
        reply = json.dumps({"statements": verdicts or self._claims})
        self.tokens += len(prompt + reply) / _CHARACTERS_A_TOKEN
        return reply, False


class _Replay(LocalJudge):
    """The local judge, whose judgement is known already."""

    def __init__(self, judgement: Judgement) -> None:
        super().__init__()
        self._judgement = judgement

    def support(self, *_: object) -> Judgement:
        return self._judgement


def _run(judged: Judged, audit: float | None) -> tuple[float, float]:
    """Return the faithfulness and the tokens: of plain RAGAS, or of a cascade that audits this share."""
    labels, exchange = _Labels(judged), Exchange(judged.case.answer)
    first, llm = _Replay(judged.judgement), LlmJudge(Asker(labels, "labels"), list)
    judge = ScreenedJudge(first, llm, audit) if audit else llm
    return judge.support(exchange, first.sentences(exchange), ["faithfulness"]).scores["faithfulness"], labels.tokens


def report(name: str, results: Sequence[Judged]) -> None:
    runs = [[_run(each, audit) for audit in (None, 1e-12, 1)] for each in results]
    plain, screened, audited = (fmean(run[way][1] for run in runs) for way in range(3))
    spent = screened + AUDIT_SHARE * (audited - screened)
    print(f"Cascade, {name}: {plain:.0f} tokens an answer for RAGAS, {spent:.0f} screened: {plain / spent:.1f} times")
    chance, truth = random.Random(0), fmean(run[0][0] for run in runs)
    for size in _SIZES:
        jobs = [[(run, chance.random() < AUDIT_SHARE) for run in chance.choices(runs, k=size)] for _ in range(_JOBS)]
        full = [[(at, r[1][0], r[2][0] if drawn else None) for at, (r, drawn) in enumerate(job)] for job in jobs]
        ours = [screened_mean([(at, a, None) if b is None else (at, b, a) for at, a, b in job]) for job in full]
        for way, figures in (("full weight", ours), ("fitted weight", list(map(stats.corrected, full)))):
            ends = [(each.value, each.low or 0, each.high or 1) for each in figures if each.value is not None]
            print(
                f"  {size} answers, {way}: {fmean(low <= truth <= high for _, low, high in ends):.1%} hold "
                f"{truth:.3f}; mean error {fmean(abs(value - truth) for value, *_ in ends):.3f}, "
                f"width {fmean(high - low for _, low, high in ends):.3f}"
            )

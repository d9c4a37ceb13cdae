"""Two judges in turn: the local one goes first, and an LLM reads only what it doubts, cannot read or is audited on."""

import hashlib
from collections.abc import Collection
from statistics import fmean

from rag_eval.errors import DataError
from rag_eval.judges import local
from rag_eval.judges.base import Claim, Fact, Judge, JudgeError, Judgement, Rubric, Unscorable
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.llm import LlmJudge
from rag_eval.records import Answer

AUDIT_SHARE = 0.1
SURE = 0.85
"""The LLM reads every claim whose probability is below this."""

# Raise this whenever a change here can move a score.
_VERSION = 2


class ScreenedJudge:
    """`audit` is the share of answers of which the LLM reads every claim, to measure what the screen lets by."""

    def __init__(self, first: Judge, llm: LlmJudge, audit: float = AUDIT_SHARE) -> None:
        if not 0 < audit <= 1:
            raise DataError(f"audit: {audit} is not a share; give a number above 0, and at most 1")
        self._first, self._llm, self._audit = first, llm, audit

    @property
    def identity(self) -> dict[str, str]:
        first, llm = self._first.identity, self._llm.identity
        version = f"{_VERSION}/{llm['version']}/{first['version']}"
        return {"kind": "screened", "model": llm["model"], "version": version}

    @property
    def label(self) -> str:
        return f"screened (local, then {self._llm.identity['model']})"

    def sentences(self, exchange: Exchange) -> Roles:
        return self._first.sentences(exchange)

    def correct(self, exchange: Exchange) -> float:
        return self._llm.correct(exchange)

    def complete(self, exchange: Exchange) -> list[Fact]:
        return self._llm.complete(exchange)

    def relevant(self, exchange: Exchange) -> bool | None:
        return self._first.relevant(exchange)

    def rubric(self, exchange: Exchange, rubric: Rubric) -> tuple[bool, str]:
        return self._llm.rubric(exchange, rubric)

    def error(self, judgement: Judgement) -> dict[str, JudgeError]:
        """The audit measures the screen's error in each job, and corrects the figure for it."""
        return {}

    def support(self, exchange: Exchange, roles: Roles, metrics: Collection[str]) -> Judgement:
        first, is_audited = self._first.support(exchange, roles, metrics), _draw(exchange.answer) < self._audit
        if any(failure.kind in local.UNREAD for failure in first.failures.values()):
            whole = self._llm.support(exchange, roles, metrics)
            whole.claims = [_by(claim, "llm") for claim in whole.claims]
            whole.unaudited = whole.scores.get("faithfulness") if is_audited else None
            return whole
        rest = self._llm.support(exchange, roles, set(metrics) - set(local.METRICS))
        judgement = Judgement(
            scores=first.scores | rest.scores,
            failures=first.failures | rest.failures,
            warnings=list(dict.fromkeys(first.warnings + rest.warnings)),
        )
        try:
            if first.claims:
                self._review(exchange.answer, roles, first.claims, judgement, is_audited)
        except Unscorable as error:
            del judgement.scores["faithfulness"]
            judgement.failures["faithfulness"] = error.failure
        return judgement

    def _review(
        self, answer: Answer, roles: Roles, claims: list[Claim], judgement: Judgement, is_audited: bool
    ) -> None:
        """Put the LLM's verdicts on doubtful and audited claims in the place of the local judge's."""
        sure = [claim.supported and (claim.probability or 0) >= SURE for claim in claims]
        sent = [at for at, passed in enumerate(sure) if is_audited or not passed]
        verdicts = self._llm.verdicts([roles.claims[at].alone for at in sent], answer) if sent else []
        judgement.claims = [_by(claim, "local") for claim in claims]
        for at, verdict in zip(sent, verdicts, strict=True):
            decided = {"supported": verdict.supported, "reason": verdict.reason, "probability": None}
            judgement.claims[at] = _by(claims[at].model_copy(update=decided), "audit" if sure[at] else "llm")
        judgement.scores["faithfulness"] = fmean(claim.supported for claim in judgement.claims)
        if is_audited:
            judgement.unaudited = fmean(claim.supported or claim.decided_by == "audit" for claim in judgement.claims)


def _by(claim: Claim, judge: str) -> Claim:
    return claim.model_copy(update={"decided_by": judge})


def _draw(answer: Answer) -> float:
    """Return a number from 0 to 1 that is random, yet the same in a rerun, whose requests are then all cached."""
    text = f"screen\n{answer.id}\n{answer.question}\n{answer.answer}"
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) / 2**48

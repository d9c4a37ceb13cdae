"""The LLM judge: one request reviews the reply, and RAGAS's own prompts read the contexts."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from rag_eval.conversation import topic, with_history
from rag_eval.judges import citation_support
from rag_eval.judges.base import Claim, Fact, JudgeError, Judgement, Rubric, Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.judges.contexts import readable, textless_warnings, titled
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.llm.asking import Asker
from rag_eval.judges.llm.review import Review, review
from rag_eval.judges.llm.rubrics import read_rubric
from rag_eval.records import Context
from rag_eval.text.word_match import is_the_same

if TYPE_CHECKING:
    from rag_eval.judges.llm.library import Scorer

METRICS = ("faithfulness", "context_precision", "context_recall", "response_relevancy", *citation_support.METRICS)

# The library's release, then a number to raise whenever a change here can move a score.
_VERSION = "0.4.3-2"
_NO_QUESTION = "(The question was not recorded.)"
_WINDOWED = "The contexts were longer than the judge's window, and were judged window by window."


class LlmJudge:
    """`embed(texts)` gives a vector for each text. Only `response_relevancy` needs it."""

    def __init__(self, asker: Asker, embed: Callable[[list[str]], Any]) -> None:
        self._asker, self._embed = asker, embed
        self._reviews: WeakKeyDictionary[Exchange, Review] = WeakKeyDictionary()

    @property
    def identity(self) -> dict[str, str]:
        return {"kind": "ragas", "model": self._asker.model, "version": _VERSION}

    @property
    def label(self) -> str:
        return f"RAGAS ({self._asker.model})"

    def sentences(self, exchange: Exchange) -> Roles:
        if not exchange.statements:
            return Roles([], [], refused=False)
        found = self._review(exchange)
        return exchange.with_roles(found.roles, refused=found.refuses)

    def support(self, exchange: Exchange, roles: Roles, metrics: Collection[str]) -> Judgement:
        from rag_eval.judges.llm.library import Scorer

        scorer, judgement = Scorer(self._asker, self._embed), Judgement(warnings=textless_warnings(exchange.answer))
        ragas = _Ragas(scorer, exchange, roles, judgement)
        steps: dict[tuple[str, ...], Callable[[], dict[str, float]]] = {
            ("faithfulness",): ragas.faithfulness,
            ("response_relevancy",): ragas.response_relevancy,
            citation_support.METRICS: ragas.citations,
        }
        if exchange.golds:
            steps |= {("context_precision",): ragas.context_precision, ("context_recall",): ragas.context_recall}
        for names, step in steps.items():
            wanted = [name for name in names if name in metrics]
            try:
                judgement.scores |= {name: score for name, score in step().items() if name in wanted} if wanted else {}
            except Unscorable as error:
                judgement.failures |= dict.fromkeys(wanted, error.failure)
        if scorer.windowed:
            judgement.warnings.append(_WINDOWED)
        return judgement

    def correct(self, exchange: Exchange) -> float:
        return any(is_the_same(exchange.reply, gold) for gold in exchange.golds) or self._review(exchange).correct

    def complete(self, exchange: Exchange) -> list[Fact]:
        return self._review(exchange).facts

    def relevant(self, exchange: Exchange) -> bool | None:
        return bool(exchange.statements) and self._review(exchange).relevant

    def rubric(self, exchange: Exchange, rubric: Rubric) -> tuple[bool, str]:
        return read_rubric(self._asker, exchange, rubric)

    def error(self, judgement: Judgement) -> dict[str, JudgeError]:
        """Its error is that of the user's own model, which only labels can measure."""
        return {}

    def verdicts(self, claims: Sequence[str], contexts: Sequence[Context]) -> list[Claim]:
        """Ask whether the contexts support each of these claims, by RAGAS's prompt without its long examples."""
        from rag_eval.judges.llm.library import Scorer

        return Scorer(self._asker, self._embed, examples=False).verdicts(claims, "\n".join(map(titled, contexts)))

    def _review(self, exchange: Exchange) -> Review:
        if exchange not in self._reviews:
            self._reviews[exchange] = review(self._asker, exchange)
        return self._reviews[exchange]


class _Ragas:
    """RAGAS's metrics of one answer."""

    def __init__(self, scorer: "Scorer", exchange: Exchange, roles: Roles, judgement: Judgement) -> None:
        self.scorer, self.exchange, self.roles, self.judgement = scorer, exchange, roles, judgement
        self.answer, self.reference = exchange.answer, next(iter(exchange.golds), "")
        self.question = with_history(self.answer)

    def faithfulness(self) -> dict[str, float]:
        score, self.judgement.claims = self.scorer.faithfulness(
            self.question or _NO_QUESTION, self._asserted(), self._contexts()
        )
        return {"faithfulness": score}

    def context_precision(self) -> dict[str, float]:
        if not self.answer.contexts:
            return {}
        score = self.scorer.context_precision(self.question or _NO_QUESTION, self.reference, self._contexts())
        return {"context_precision": score}

    def context_recall(self) -> dict[str, float]:
        score = self.scorer.context_recall(self.question or _NO_QUESTION, self.reference, self._contexts())
        return {"context_recall": score}

    def response_relevancy(self) -> dict[str, float]:
        if not self.question:
            return {}
        cosine = self.scorer.response_relevancy(
            topic((self.answer.question or "").strip(), self.answer.history), self._text()
        )
        if not math.isfinite(cosine):
            raise Unscorable("no_embedding", "The embedding model gave no usable vector for the question.")
        return {"response_relevancy": min(max(round(cosine, 6), 0.0), 1.0)}

    def citations(self) -> dict[str, float]:
        def supports(claim: Statement, contexts: Sequence[Context]) -> bool:
            return self.scorer.verdicts([claim.alone], "\n".join(map(titled, contexts)))[0].supported

        return citation_support.score(self.answer, self.roles.claims, supports)

    def _text(self) -> str:
        if not self.answer.answer.strip():
            raise Unscorable("no_claims", "The answer is empty.")
        return self.answer.answer

    def _asserted(self) -> str:
        """Return the answer without its refusals and courtesies, which RAGAS would count as unsupported statements."""
        text = self._text()
        if not self.roles.claims:
            raise Unscorable("no_claims", "No claim was found in the answer.")
        for statement, sentence in reversed(list(zip(self.exchange.statements, self.roles.sentences, strict=True))):
            if sentence.role != "claim" and statement.kind == "sentence":
                text = text[: sentence.start] + text[sentence.end :]
        return text

    def _contexts(self) -> list[str]:
        return [titled(context) for context in readable(self.answer)] or [""]

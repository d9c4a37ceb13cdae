"""Which of RAGAS's metrics apply to an answer, and what becomes of one that cannot be scored."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from rag_eval.cache import Cache
from rag_eval.citations import abstains
from rag_eval.conversation import topic, with_history
from rag_eval.judges import citation_support
from rag_eval.judges.base import Claim, Failure, Judgement, Unscorable
from rag_eval.judges.claims import Statement, split_claims
from rag_eval.judges.contexts import readable, textless_warnings, titled
from rag_eval.judges.llm.asking import Ask, Asker, CutOff, JudgeRefused, PromptTooLong
from rag_eval.records import Answer, Context

if TYPE_CHECKING:
    from rag_eval.judges.llm.library import Scorer

T = TypeVar("T")
METRICS = ("faithfulness", "context_precision", "context_recall", "response_relevancy", *citation_support.METRICS)

# The library's release, then a number to raise whenever a change here can move a score.
_VERSION = "0.4.3-1"
_NO_QUESTION = "(The question was not recorded.)"
_WINDOWED = "The contexts were longer than the judge's window, and were judged window by window."


class RagasJudge:
    """`ask(prompt, schema, max_tokens)` gives the judge's reply and whether it was cut off.

    It raises PromptTooLong when the server refuses the length and JudgeRefused when a request fails for good. Any
    other exception passes through. `embed(texts)` gives a vector for each text.
    """

    def __init__(
        self,
        ask: Ask,
        *,
        model: str,
        embed: Callable[[list[str]], Any],
        window: int | None,
        count_tokens: Callable[[str], int] | None = None,
        cache: Cache | None = None,
    ) -> None:
        self._asker = Asker(ask, model, window, count_tokens, cache)
        self._embed = embed

    @property
    def identity(self) -> dict[str, str]:
        return {"kind": "ragas", "model": self._asker.model, "version": _VERSION}

    @property
    def label(self) -> str:
        return f"RAGAS ({self._asker.model})"

    def judge(
        self, answers: Sequence[Answer], references: Sequence[str | None], metrics: Collection[str]
    ) -> list[Judgement]:
        return [self._judge(answer, gold, metrics) for answer, gold in zip(answers, references, strict=True)]

    def verdicts(self, claims: Sequence[str], contexts: Sequence[Context]) -> list[Claim] | Failure:
        """Ask whether the contexts support each of these claims, by RAGAS's prompt without its long examples."""
        from rag_eval.judges.llm.library import Scorer

        scorer = Scorer(self._asker, self._embed, examples=False)
        return _attempt(lambda: scorer.verdicts(claims, "\n".join(map(titled, contexts))))

    def _judge(self, answer: Answer, reference: str | None, metrics: Collection[str]) -> Judgement:
        from rag_eval.judges.llm.library import Scorer

        scorer, judgement = Scorer(self._asker, self._embed), Judgement(warnings=textless_warnings(answer))
        case = _Case(scorer, answer, reference or "", judgement)
        steps: dict[tuple[str, ...], Callable[[], dict[str, float]]] = {}
        if not abstains(answer):
            steps[("faithfulness",)] = case.faithfulness
            steps[("response_relevancy",)] = case.response_relevancy
            steps[citation_support.METRICS] = case.citations
        if case.reference.strip():
            steps[("context_precision",)] = case.context_precision
            steps[("context_recall",)] = case.context_recall
        for names, step in steps.items():
            wanted = [name for name in names if name in metrics]
            outcome = _attempt(step) if wanted else {}
            if isinstance(outcome, Failure):
                judgement.failures.update(dict.fromkeys(wanted, outcome))
            else:
                judgement.scores.update({name: outcome[name] for name in wanted if name in outcome})
        if scorer.windowed:
            judgement.warnings.append(_WINDOWED)
        return judgement


class _Case:
    def __init__(self, scorer: "Scorer", answer: Answer, reference: str, judgement: Judgement) -> None:
        self.scorer, self.answer, self.reference, self.judgement = scorer, answer, reference, judgement
        self.question = with_history(answer)

    def faithfulness(self) -> dict[str, float]:
        score, self.judgement.claims = self.scorer.faithfulness(
            self.question or _NO_QUESTION, self._text(), self._contexts()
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

        return citation_support.score(self.answer, split_claims(self.answer), supports)

    def _text(self) -> str:
        if not self.answer.answer.strip():
            raise Unscorable("no_claims", "The answer is empty.")
        return self.answer.answer

    def _contexts(self) -> list[str]:
        return [titled(context) for context in readable(self.answer)] or [""]


def _attempt(step: Callable[[], T]) -> T | Failure:
    try:
        return step()
    except Unscorable as error:
        return error.failure
    except JudgeRefused as error:
        return Failure(kind="judge_refused", message=f"The judge refused a request: {error}")
    except PromptTooLong as error:
        message = f"The judge's window is too small: {error}. Use a judge with a longer window."
        return Failure(kind="judge_window_too_small", message=message)
    except CutOff:
        message = "The judge did not finish its reply on a single claim. Turn its thinking off, or use a larger judge."
        return Failure(kind="judge_cut_off", message=message)

"""The LLM judge: one request reviews the reply, and RAGAS's own prompts read the contexts."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from rag_eval.conversation import topic, with_history
from rag_eval.judges import citation_support
from rag_eval.judges.base import Claim, Fact, JudgeError, Judgement, Rubric, Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.judges.contexts import readable, textless_warnings, titled
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.llm.asking import Asker
from rag_eval.judges.llm.passages import EXCERPT, Passages, size_of
from rag_eval.judges.llm.review import Review, review
from rag_eval.judges.llm.rubrics import read_rubric
from rag_eval.records import Answer, Context
from rag_eval.retrieval.keywords import split_terms
from rag_eval.text.word_match import is_the_same

if TYPE_CHECKING:
    from rag_eval.judges.llm.library import Scorer

METRICS = ("faithfulness", "context_precision", "context_recall", "response_relevancy", *citation_support.METRICS)
TOP_PASSAGES = 5

# The library's release, then a number to raise whenever a change here can move a score.
_VERSION = "0.4.3-3"
_NO_QUESTION = "(The question was not recorded.)"
_WINDOWED = "The contexts were longer than the judge's window, and were judged window by window."
_ONLY_TOP = (
    "The contexts are long, so context precision and recall read only the top {} passages, and of a long one its "
    "parts that are closest to the gold answer. `rag.context_passages: all` reads every one."
)
_Check = tuple[Statement, tuple[int, ...]]
"""A claim, and the places of the contexts that it is checked against."""


class LlmJudge:
    """`embed(texts)` gives a vector for each text. Only `response_relevancy` needs it.

    Of long contexts, context precision and recall read the `top` passages, or with None all of them.
    """

    def __init__(self, asker: Asker, embed: Callable[[list[str]], Any], top: int | None = TOP_PASSAGES) -> None:
        self._asker, self._embed, self._top = asker, embed, top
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

        scorer = Scorer(self._asker, self._embed, with_history(exchange.answer) or None)
        judgement = Judgement(warnings=textless_warnings(exchange.answer))
        ragas = _Ragas(scorer, exchange, roles, judgement, self._top)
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

    def verdicts(self, claims: Sequence[str], answer: Answer) -> list[Claim]:
        """Ask whether the answer's contexts support these claims, by RAGAS's prompt without its long examples."""
        from rag_eval.judges.llm.library import Scorer

        scorer = Scorer(self._asker, self._embed, with_history(answer) or None, examples=False)
        return scorer.nearest_first(claims, *_passages_and_cited(answer))

    def _review(self, exchange: Exchange) -> Review:
        if exchange not in self._reviews:
            self._reviews[exchange] = review(self._asker, exchange)
        return self._reviews[exchange]


def _passages_and_cited(answer: Answer) -> tuple[Passages, set[int]]:
    """Return the passages that have text, and the places among them of those that the answer cites."""
    contexts = readable(answer)
    passages = Passages([titled(context) for context in contexts] or [""])
    cited = {id(answer.contexts[at]) for at in citation_support.cited_by(answer)} if passages.are_long else set()
    return passages, {at for at, context in enumerate(contexts) if id(context) in cited}


class _Ragas:
    """RAGAS's metrics of one answer."""

    def __init__(
        self, scorer: "Scorer", exchange: Exchange, roles: Roles, judgement: Judgement, top: int | None
    ) -> None:
        self.scorer, self.exchange, self.roles, self.judgement, self.top = scorer, exchange, roles, judgement, top
        self.answer, self.reference = exchange.answer, next(iter(exchange.golds), "")
        self.question = with_history(self.answer)

    def faithfulness(self) -> dict[str, float]:
        score, self.judgement.claims = self.scorer.faithfulness(
            self.question or _NO_QUESTION, self._asserted(), *_passages_and_cited(self.answer)
        )
        return {"faithfulness": score}

    def context_precision(self) -> dict[str, float]:
        if not self.answer.contexts:
            return {}
        score = self.scorer.context_precision(self.question or _NO_QUESTION, self.reference, self._top_passages)
        return {"context_precision": score}

    def context_recall(self) -> dict[str, float]:
        score = self.scorer.context_recall(self.question or _NO_QUESTION, self.reference, self._top_passages)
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
        """Score them in rounds. Each notes the checks that the score needs, and then asks them together."""
        known: dict[_Check, bool] = {}
        wanted: dict[_Check, None] = {}
        places = {id(context): at for at, context in enumerate(self.answer.contexts)}

        def supports(claim: Statement, contexts: Sequence[Context]) -> bool:
            if (check := (claim, tuple(places[id(context)] for context in contexts))) not in known:
                wanted[check] = None
            return known.get(check, False)

        while True:
            scores = citation_support.score(self.answer, self.roles.claims, supports)
            if not wanted:
                return scores
            known |= self._check(list(wanted))
            wanted.clear()

    def _check(self, checks: list[_Check]) -> dict[_Check, bool]:
        """Check claims against the passages that they cite: long ones by an excerpt, and whole only if that fails."""
        whole = shown = {at: titled(self.answer.contexts[at]) for _, places in checks for at in places}
        if size_of(*whole.values()) > EXCERPT:
            passages, size = Passages(list(whole.values())), EXCERPT // len(whole)
            claims = {at: [claim.alone for claim, places in checks if at in places] for at in whole}
            shown = {at: passages.excerpt(number, claims[at], size) for number, at in enumerate(whole)}

        def ask(some: list[_Check], texts: dict[int, str]) -> dict[_Check, bool]:
            verdicts = self.scorer.cited_verdicts([(claim.alone, places) for claim, places in some], texts)
            return {check: verdict.supported for check, verdict in zip(some, verdicts, strict=True)}

        found = ask(checks, shown)
        again = [
            (claim, places)
            for claim, places in checks
            if not found[claim, places] and claim not in self._baseless and any(shown[n] != whole[n] for n in places)
        ]
        return found | ask(again, whole) if again else found

    @cached_property
    def _baseless(self) -> set[Statement]:
        """The sentences behind the statements that no passage supports. Those that they cite need no second look."""
        terms = {sentence: set(split_terms(sentence.alone)) for sentence in self.roles.claims}
        unsupported = [set(split_terms(claim.text)) for claim in self.judgement.claims if not claim.supported]
        return {max(terms, key=lambda sentence: len(terms[sentence] & said)) for said in unsupported}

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

    @cached_property
    def _top_passages(self) -> list[str]:
        """Return what the context metrics read. Each long passage gives its parts that are closest to the gold."""
        passages, _ = _passages_and_cited(self.answer)
        if not passages.are_long or self.top is None:
            return list(passages.texts)
        self.judgement.warnings.append(_ONLY_TOP.format(self.top))
        top, gold = Passages(passages.texts[: self.top]), [self.reference, self.question]
        size = EXCERPT * self.top // TOP_PASSAGES // len(top.texts)
        return [top.excerpt(at, gold, size) for at in range(len(top.texts))]

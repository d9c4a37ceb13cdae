"""The one module that imports ragas.

Ragas's own metrics run, with its own prompts and arithmetic. Each request that they make is answered here, in as many
calls as it takes to get one valid verdict for each claim from a judge with a finite window and output limit. The
sentences that are added to its instructions are all in this file.
"""

import os
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

# Ragas reads this once, and heeds only the word "true".
os.environ["RAGAS_DO_NOT_TRACK"] = "true"

from ragas.embeddings.base import BaseRagasEmbedding
from ragas.llms.base import InstructorBaseRagasLLM
from ragas.metrics.collections import AnswerRelevancy, ContextPrecision, ContextRecall, Faithfulness
from ragas.metrics.collections.answer_relevancy.util import AnswerRelevancePrompt
from ragas.metrics.collections.context_precision.util import ContextPrecisionPrompt
from ragas.metrics.collections.context_recall.util import ContextRecallPrompt
from ragas.metrics.collections.faithfulness.util import NLIStatementPrompt, StatementGeneratorPrompt

from rag_eval.judges.base import Claim
from rag_eval.judges.llm import replies
from rag_eval.judges.llm.asking import Asker, CutOff, PromptTooLong
from rag_eval.judges.llm.passages import Passages, halve_context, halve_sentences

T = TypeVar("T")


_IN_ITS_LANGUAGE = " Write the statements in the language of the answer."
_ASK_IN_ITS_LANGUAGE = "\nWrite the question in the language of the response."
_WITH_QUESTION = (
    " The input may give the question that the statements answer. Words that a statement takes from the question, only "
    "to name what was asked about, need no support. The question is no evidence for what a statement asserts."
)
_BY_NUMBER = (
    "The context is numbered passages, and each statement opens with the numbers of those that it cites. Judge each "
    "statement by those passages alone, as if the others were not there. "
)


class _VerdictInput(BaseModel):
    """The context comes first, so that a server's prefix cache can reuse it for other statements."""

    context: str
    question: str | None
    statements: list[str]


class Scorer:
    """RAGAS's four metrics, and its verdicts, for one answer to this question."""

    def __init__(
        self, asker: Asker, embed: Callable[[list[str]], Any], question: str | None, examples: bool = True
    ) -> None:
        self._asker, self._embed, self._question, self._examples = asker, embed, question, examples
        self.windowed = False

    def faithfulness(
        self, question: str, answer: str, passages: Passages, cited: Collection[int]
    ) -> tuple[float, list[Claim]]:
        claims: list[Claim] = []

        def respond(request: Any) -> dict[str, Any]:
            if not hasattr(request, "statements"):
                return {"statements": self._statements(request.question, request.answer)}
            claims.extend(self.nearest_first(request.statements, passages, cited))
            return {"statements": [_entry(claim, "verdict") for claim in claims]}

        metric: Any = Faithfulness(llm=_Responder(respond))
        metric.statement_generator_prompt = metric.nli_statement_prompt = _Unwritten()
        return _run(metric.ascore(question, answer, list(passages.texts))), claims

    def context_precision(self, question: str, reference: str, contexts: list[str]) -> float:
        def respond(request: Any) -> dict[str, Any]:
            return {"reason": "", "verdict": int(self._useful(question, reference, request.context))}

        metric: Any = ContextPrecision(llm=_Responder(respond))
        metric.prompt = _Unwritten()
        # Ragas adds 1e-10 to its denominator, which would fail a perfect ranking at a threshold of 1.
        return round(_run(metric.ascore(question, reference, contexts)), 8)

    def context_recall(self, question: str, reference: str, contexts: list[str]) -> float:
        def respond(request: Any) -> dict[str, Any]:
            claims = self._attributed(question, reference, request.context)
            return {"classifications": [_entry(claim, "attributed") for claim in claims]}

        metric: Any = ContextRecall(llm=_Responder(respond))
        metric.prompt = _Unwritten()
        return _run(metric.ascore(question, contexts, reference))

    def response_relevancy(self, question: str, answer: str) -> float:
        """RAGAS asks the same thing three times, which at temperature 0 gets one reply, so it is asked once."""
        prompt = _adding(AnswerRelevancePrompt(), _ASK_IN_ITS_LANGUAGE)
        guess, is_evasive = self._ask(prompt, replies.question, response=answer)

        def respond(_: Any) -> dict[str, Any]:
            return {"question": guess, "noncommittal": int(is_evasive)}

        metric: Any = AnswerRelevancy(llm=_Responder(respond), embeddings=_Embeddings(self._embed))
        return _run(metric.ascore(question, answer))

    def nearest_first(self, claims: Sequence[str], passages: Passages, cited: Collection[int]) -> list[Claim]:
        """Judge the claims by what is nearest to them, and read all of long passages only for those that fail."""
        whole = "\n".join(passages.texts)
        if not passages.are_long:
            return self.verdicts(claims, whole)
        return self._look_further(self.verdicts(claims, passages.nearest(claims, cited)), whole)

    def cited_verdicts(self, checks: Sequence[tuple[str, Sequence[int]]], passages: dict[int, str]) -> list[Claim]:
        """Judge each claim by the passages with its numbers alone, all in one request if that fits."""
        prompt = _verdict_prompt()
        prompt.instruction, prompt.examples = _BY_NUMBER + prompt.instruction, []
        used = sorted({number for _, numbers in checks for number in numbers})
        context = "\n\n".join(f"[{number + 1}] {passages[number]}" for number in used)
        try:
            return self._judge(prompt, [f"{[n + 1 for n in numbers]} {claim}" for claim, numbers in checks], context)
        except (PromptTooLong, CutOff):
            if len({tuple(numbers) for _, numbers in checks}) == 1:
                return self.verdicts([claim for claim, _ in checks], "\n".join(passages[number] for number in used))
        middle = len(checks) // 2
        return self.cited_verdicts(checks[:middle], passages) + self.cited_verdicts(checks[middle:], passages)

    def verdicts(self, claims: Sequence[str], context: str) -> list[Claim]:
        if not context.strip():
            return [Claim(text=claim, supported=False, reason="No text was retrieved.") for claim in claims]
        try:
            return self._judge(_verdict_prompt(), claims, context)
        except PromptTooLong:
            if len(claims) == 1 or len(context) > sum(map(len, claims)):
                first, second = self._windows(context)
                return self._look_further(self.verdicts(claims, first), second)
        except CutOff:
            if len(claims) == 1:
                raise
        middle = len(claims) // 2
        return self.verdicts(claims[:middle], context) + self.verdicts(claims[middle:], context)

    def _judge(self, prompt: Any, claims: Sequence[str], context: str) -> list[Claim]:
        return self._ask(
            prompt,
            lambda reply: replies.verdicts(reply, claims),
            divisible=len(claims) > 1,
            count=len(claims),
            context=context,
            question=self._question,
            statements=list(claims),
        )

    def _look_further(self, claims: list[Claim], context: str) -> list[Claim]:
        """A claim is supported when any window supports it."""
        doubted = [claim.text for claim in claims if not claim.supported]
        again = iter(self.verdicts(doubted, context) if doubted else [])
        return [claim if claim.supported else next(again) for claim in claims]

    def _statements(self, question: str, answer: str) -> list[str]:
        parts = halve_sentences(answer)
        prompt = _adding(StatementGeneratorPrompt(), _IN_ITS_LANGUAGE)
        try:
            return self._ask(prompt, replies.statements, divisible=bool(parts), question=question, answer=answer)
        except (CutOff, PromptTooLong):
            if not parts:
                raise
        return [statement for part in parts for statement in self._statements(question, part)]

    def _useful(self, question: str, reference: str, context: str) -> bool:
        if not context.strip():
            return False
        try:
            return self._ask(
                ContextPrecisionPrompt(), replies.usefulness, question=question, context=context, answer=reference
            )
        except PromptTooLong:
            return any(self._useful(question, reference, window) for window in self._windows(context))

    def _attributed(self, question: str, reference: str, context: str) -> list[Claim]:
        if not context.strip():
            return self.verdicts([reference], context)
        parts = halve_sentences(reference)
        try:
            return self._ask(
                _adding(ContextRecallPrompt(), _IN_ITS_LANGUAGE),
                replies.classifications,
                divisible=bool(parts),
                question=question,
                context=context,
                answer=reference,
            )
        except PromptTooLong:
            if not parts or len(context) > len(reference):
                # The first window fixes the statements, since each window might split the reference its own way.
                first, second = self._windows(context)
                return self._look_further(self._attributed(question, reference, first), second)
        except CutOff:
            if not parts:
                raise
        return [claim for part in parts for claim in self._attributed(question, part, context)]

    def _windows(self, context: str) -> tuple[str, str]:
        self.windowed = True
        return halve_context(context)

    def _ask(
        self,
        prompt: Any,
        read: Callable[[Any], T],
        *,
        divisible: bool = False,
        count: int | None = None,
        **fields: object,
    ) -> T:
        if not self._examples:
            prompt.examples = []
        text = prompt.to_string(prompt.input_model(**fields))
        schema = replies.bind(prompt.output_model.model_json_schema(), count)
        return self._asker(text, schema, read, divisible=divisible, entries=count or 0)


def _adding(prompt: Any, sentences: str) -> Any:
    prompt.instruction += sentences
    return prompt


def _verdict_prompt() -> Any:
    prompt = _adding(NLIStatementPrompt(), _WITH_QUESTION)
    prompt.input_model = _VerdictInput
    return prompt


class _Unwritten:
    """Takes a prompt's place in a metric, so that its request arrives as fields that can still be divided."""

    def to_string(self, request: Any) -> Any:
        return request


@dataclass
class _Responder(InstructorBaseRagasLLM):
    respond: Callable[[Any], dict[str, Any]]

    def generate(self, prompt: Any, response_model: Any) -> Any:
        return response_model.model_validate(self.respond(prompt))

    async def agenerate(self, prompt: Any, response_model: Any) -> Any:
        return self.generate(prompt, response_model)


class _Embeddings(BaseRagasEmbedding):
    def __init__(self, embed: Callable[[list[str]], Any]) -> None:
        super().__init__()
        self._embed = embed

    def embed_text(self, text: str, **_: Any) -> Any:
        return self._embed([text])[0]

    async def aembed_text(self, text: str, **_: Any) -> Any:
        return self.embed_text(text)

    async def aembed_texts(self, texts: list[str], **_: Any) -> Any:
        return self._embed(texts)


def _entry(claim: Claim, field: str) -> dict[str, Any]:
    return {"statement": claim.text, "reason": claim.reason, field: int(claim.supported)}


def _run(scoring: Coroutine[Any, Any, Any]) -> float:
    """Nothing here ever waits, so no event loop is needed, and a caller's running loop is no obstacle."""
    try:
        scoring.send(None)
    except StopIteration as done:
        return float(done.value.value)
    raise RuntimeError("ragas waited for an event loop")

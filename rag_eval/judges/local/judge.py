"""The local judge, which gives each claim a probability and its closest evidence."""

import hashlib
import json
import math
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

from rag_eval.cache import Cache
from rag_eval.conversation import topic
from rag_eval.errors import DataError
from rag_eval.judges import citation_support
from rag_eval.judges.base import Claim, Fact, JudgeError, Judgement, Rubric, Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.judges.contexts import readable, textless_warnings
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.local import multilingual, role_model
from rag_eval.judges.local.correctness import find_facts, grade_locally
from rag_eval.judges.local.entailment import DEFAULT_MODEL, Encoded, encode
from rag_eval.judges.local.evidence import SourceIndex
from rag_eval.judges.local.fitted import Weights, shipped
from rag_eval.judges.local.languages import ENGLISH
from rag_eval.judges.local.relevance import answers_by_meaning
from rag_eval.judges.local.roles import read_roles
from rag_eval.judges.local.signals import LAYERS
from rag_eval.judges.local.verdicts import Verdict, weigh, weigh_plainly
from rag_eval.judges.words import NEEDS_AN_LLM
from rag_eval.records import Answer, Context

METRICS = ("faithfulness", *citation_support.METRICS)

Encoder = Callable[[str, str, str, Sequence[int]], Encoded]
"""Takes a model's name, a premise, a hypothesis and the layers whose states are wanted."""

# Raise this whenever a change to the code can move a score. The weights add their own hash.
_VERSION = 5
# How far from people's figure it may put a whole system (benchmarks.judge.accuracy).
_SUPPORT_ERROR, _MULTILINGUAL_ERROR, _MEANING_ERROR = JudgeError(0.08, 0), JudgeError(0.3, 0), JudgeError(0.1, 0)
_READ = {"question", "answer", "contexts", "citations", "marker", "history"}
_OTHER_MODEL = (
    "The local judge's weights were fitted with another entailment model, so this one's own scores are used. "
    "Check it with `leadline judge calibrate`."
)


class LocalJudge:
    """`model` is a Hugging Face NLI model. A claim is supported when its probability reaches `threshold`.

    With a `cache`, an answer that was judged before, with the same question and contexts, is not read again.
    """

    def __init__(self, model: str = DEFAULT_MODEL, threshold: float | None = None, cache: Cache | None = None) -> None:
        if threshold is not None and not 0 < threshold < 1:
            raise DataError(f"threshold: {threshold} is not a probability; give a number between 0 and 1")
        self._model, self._weights = model, shipped().at(threshold)
        # A folder of the user's may hold other weights tomorrow under the same name.
        self._cache = cache if model == DEFAULT_MODEL else None

    @property
    def identity(self) -> dict[str, str]:
        version = f"{_VERSION}-{self._weights.digest}{role_model.digest()}-{self._weights.threshold:g}"
        return {"kind": "local", "model": self._model, "version": version}

    @property
    def label(self) -> str:
        return f"local ({self._model})"

    def sentences(self, exchange: Exchange) -> Roles:
        return read_roles(exchange)

    def support(self, exchange: Exchange, roles: Roles, metrics: Collection[str]) -> Judgement:
        answer, wanted = exchange.answer, [metric for metric in METRICS if metric in metrics]
        if not wanted:
            return Judgement()
        if self._cache is None:
            return judge_claims(answer, roles.claims, wanted, self._weights, self._model)
        read = answer.model_dump(mode="json", include=_READ, exclude_unset=True)
        content = json.dumps([self.identity, wanted, read, [claim.start for claim in roles.claims]])
        key = f"verdict:{hashlib.sha256(content.encode()).hexdigest()}"
        if known := self._cache.get_many([key]).get(key):
            return Judgement.model_validate(json.loads(known))
        judgement = judge_claims(answer, roles.claims, wanted, self._weights, self._model)
        self._cache.put_many({key: json.dumps(judgement.model_dump(exclude_defaults=True)).encode()})
        return judgement

    def correct(self, exchange: Exchange) -> float:
        return grade_locally(self._model, exchange)

    def complete(self, exchange: Exchange) -> list[Fact]:
        return find_facts(self._model, exchange)

    def relevant(self, exchange: Exchange) -> bool | None:
        return answers_by_meaning(exchange)

    def rubric(self, exchange: Exchange, rubric: Rubric) -> tuple[bool, str]:
        raise Unscorable(**vars(NEEDS_AN_LLM))

    def error(self, judgement: Judgement) -> dict[str, JudgeError]:
        of_support = dict.fromkeys(METRICS, _MULTILINGUAL_ERROR if judgement.language else _SUPPORT_ERROR)
        of_support["unfaithful_rate"] = JudgeError(0.12, 0.6 if judgement.language else 0.2)
        return of_support | dict.fromkeys(("correctness", "answer_relevance"), _MEANING_ERROR)


def is_other_release(before: object, now: object) -> bool:
    """Tell whether two identities are of the local judge, with one entailment model, in different releases."""
    if not (isinstance(before, dict) and isinstance(now, dict) and before.get("kind") == now.get("kind") == "local"):
        return False
    releases = {str(each.get("version")).rpartition("-")[0] for each in (before, now)}
    return before.get("model") == now.get("model") and len(releases) > 1


def judge_claims(
    answer: Answer,
    claims: Sequence[Statement],
    metrics: Collection[str],
    weights: Weights,
    model: str = DEFAULT_MODEL,
    encoder: Encoder = encode,
) -> Judgement:
    """Check the answer's claims against its contexts."""
    judgement = Judgement(warnings=textless_warnings(answer))
    try:
        contexts = readable(answer)
        if not claims:
            raise Unscorable("no_claims", "No claim was found in the answer.")
        languages = multilingual.languages_of(answer, claims, contexts)
        judgement.language = next((each for each in (languages.answer, *languages.contexts) if each != ENGLISH), None)
        reader = _Reader(answer, languages, weights, model, encoder)
        judgement.warnings += reader.warnings
        if "faithfulness" in metrics:
            judgement.claims = [reader.decide(claim, contexts) for claim in claims]
            judgement.scores["faithfulness"] = sum(claim.supported for claim in judgement.claims) / len(claims)
            judgement.risk = round(1 - math.prod(claim.probability or 0 for claim in judgement.claims), 6)
        if set(metrics) & set(citation_support.METRICS):
            scores = citation_support.score(answer, claims, lambda claim, cited: reader.decide(claim, cited).supported)
            judgement.scores |= {metric: scores[metric] for metric in metrics if metric in scores}
    except Unscorable as error:
        judgement.failures = {metric: error.failure for metric in metrics if metric not in judgement.scores}
    return judgement


class _Reader:
    """Decides one answer's claims, with the model that suits its languages."""

    def __init__(
        self, answer: Answer, languages: multilingual.Languages, weights: Weights, model: str, encoder: Encoder
    ) -> None:
        self._answer, self._languages, self._weights = answer, languages, weights
        self._is_fitted = model == DEFAULT_MODEL and languages.are_english
        self.warnings = [] if self._is_fitted else [multilingual.WARNING if model == DEFAULT_MODEL else _OTHER_MODEL]
        model = multilingual.MODEL if model == DEFAULT_MODEL and not languages.are_english else model
        # A claim and its citation often come to the same premise.
        self._encode = cache(partial(_read_pair, encoder, model, LAYERS if self._is_fitted else ()))
        self._indexed: dict[tuple[int, ...], SourceIndex] = {}

    def decide(self, claim: Statement, contexts: Sequence[Context]) -> Claim:
        verdict = self._weigh(claim, contexts)
        supported = (probability := round(verdict.probability, 6)) >= self._weights.threshold
        return Claim(
            text=self._answer.answer[claim.start : claim.end],
            supported=supported,
            probability=probability,
            reason=None if supported else verdict.reason,
            evidence=verdict.evidence,
            start=claim.start,
            end=claim.end,
        )

    def _weigh(self, claim: Statement, contexts: Sequence[Context]) -> Verdict:
        key, question = tuple(map(id, contexts)), topic(self._answer.question or "", self._answer.history)
        sources = self._indexed[key] = self._indexed.get(key) or SourceIndex(contexts)
        if self._is_fitted:
            return weigh(claim, question, sources, self._encode, self._weights)
        return weigh_plainly(claim, question, sources, self._encode, multilingual.windows(sources, self._languages))


def _read_pair(encoder: Encoder, model: str, layers: Sequence[int], premise: str, hypothesis: str) -> Encoded:
    opening = multilingual.ATTRIBUTION if model == multilingual.MODEL else ""
    try:
        return encoder(model, opening + premise, hypothesis, layers)
    except DataError as error:
        if model != multilingual.MODEL:
            raise
        # A machine that was given only the English model still judges its English answers.
        raise Unscorable(
            "language_unread", f"The answer is not in English, and: {error}. {multilingual.MEND}"
        ) from None

"""The local judge, which gives each claim a probability and its closest evidence."""

import hashlib
import json
import math
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

from rag_eval.cache import Cache
from rag_eval.errors import DataError
from rag_eval.judges import citation_support, letters
from rag_eval.judges.base import Fact, JudgeError, Judgement, Rubric, Unscorable
from rag_eval.judges.claims import Statement
from rag_eval.judges.contexts import readable, textless_warnings
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.local import languages
from rag_eval.judges.local.correctness import find_facts, grade_locally
from rag_eval.judges.local.entailment import DEFAULT_MODEL, entailment
from rag_eval.judges.local.fitted import ERRORS, RECORDS_ERROR, SHIPPED, UNFITTED, UNKNOWN_ERROR, Weights
from rag_eval.judges.local.languages import ENGLISH
from rag_eval.judges.local.relevance import answers_by_meaning
from rag_eval.judges.local.roles import read_roles
from rag_eval.judges.local.structured import parse_records
from rag_eval.judges.local.verdicts import Checker
from rag_eval.judges.words import NEEDS_AN_LLM
from rag_eval.records import Answer

METRICS = ("faithfulness", *citation_support.METRICS)

Encoder = Callable[[str, str, str], float]
"""Takes a model's name, a premise and a hypothesis, and returns the log-odds of entailment."""

# Raise this whenever a change to the code can move a score. The weights add their own hash.
_VERSION = 9
# How far from people's figure it may put a whole system (benchmarks.correctness).
_MEANING_ERRORS = {"correctness": JudgeError(0.04, 0.02), "answer_relevance": JudgeError(0.07, 0.1)}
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
        self._model, self._weights = model, (SHIPPED if model == DEFAULT_MODEL else UNFITTED).at(threshold)
        # A folder of the user's may hold other weights tomorrow under the same name.
        self._cache = cache if model == DEFAULT_MODEL else None

    @property
    def identity(self) -> dict[str, str]:
        version = f"{_VERSION}-{self._weights.digest}{letters.digest()}-{self._weights.threshold:g}"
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
        measured = ERRORS.get(judgement.language or ENGLISH) if self._model == DEFAULT_MODEL else None
        error, faithfulness = measured or UNKNOWN_ERROR, judgement.scores.get("faithfulness", 1)
        error = error.or_wider(RECORDS_ERROR) if judgement.on_records else error
        of_support = dict.fromkeys(METRICS, error.of_share(faithfulness))
        of_support["unfaithful_rate"] = error.of_rate(faithfulness < 1)
        return of_support | _MEANING_ERRORS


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
    encoder: Encoder | None = None,
) -> Judgement:
    """Check the answer's claims against its contexts."""
    judgement = Judgement(warnings=textless_warnings(answer))
    try:
        contexts = readable(answer)
        if not claims:
            raise Unscorable("no_claims", "No claim was found in the answer.")
        if model != DEFAULT_MODEL:
            judgement.warnings.append(_OTHER_MODEL)
        elif (language := languages.shared_language(answer, claims, contexts)) != ENGLISH:
            judgement.language, model = language, languages.MULTILINGUAL_MODEL
            if language not in ERRORS:
                message = f"The local judge is not known to tell faithful from unfaithful answers in {language}."
                raise Unscorable("language_unread", f"{message} {languages.FIX}")
            judgement.warnings.append(languages.WARNING)
        judgement.on_records = 2 * sum(parse_records(each.text or "") is not None for each in contexts) > len(contexts)
        # A claim and its citation often come to the same premise.
        entails = cache(partial(_read_pair, encoder or partial(entailment, adapted=True), model))
        checker = Checker(answer, entails, weights)
        # Citations need this too. A claim that another passage supports shows that the judge could read it.
        cited = citation_support.cited_contexts(answer, claims)
        judgement.claims = [checker.check(claim, contexts, cited[claim]) for claim in claims]
        judgement.scores["faithfulness"] = sum(claim.supported for claim in judgement.claims) / len(claims)
        judgement.risk = round(1 - math.prod(claim.probability or 0 for claim in judgement.claims), 6)
        if set(metrics) & set(citation_support.METRICS):
            scores = citation_support.score(answer, claims, lambda claim, cited: checker.check(claim, cited).supported)
            judgement.scores |= {metric: scores[metric] for metric in metrics if metric in scores}
    except Unscorable as error:
        judgement.failures = {metric: error.failure for metric in metrics if metric not in judgement.scores}
    return judgement


def _read_pair(encoder: Encoder, model: str, premise: str, hypothesis: str) -> float:
    opening = languages.ATTRIBUTION if model == languages.MULTILINGUAL_MODEL else ""
    try:
        return encoder(model, opening + premise, hypothesis)
    except DataError as error:
        if model != languages.MULTILINGUAL_MODEL:
            raise
        # A machine that was given only the English model still judges its English answers.
        raise Unscorable("language_unread", f"The answer is not in English, and: {error}. {languages.FIX}") from None

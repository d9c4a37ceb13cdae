"""Scores answers. Jobs, monitors and commands all call `score`, and whatever shows an answer reads its result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ConfigDict, Field

from rag_eval.citations.report import CitationReport, build_report
from rag_eval.errors import DataError
from rag_eval.judges.base import Failure, Judge, Judgement, Unscorable
from rag_eval.judges.exchange import Exchange, Roles
from rag_eval.judges.follow_ups import support_in_conversation
from rag_eval.judges.words import WORDS, AbsentJudge
from rag_eval.metrics import METRICS, Case, Metric, measure
from rag_eval.metrics.steps import FAILED_STEP_RATE, TOOLS_FAILED, has_only_failures
from rag_eval.metrics.strata import find_strata
from rag_eval.records import Answer, Question
from rag_eval.retrieval.gold import GoldSpan, find_missed

MODEL_NOT_LOADED = "model_not_loaded"
"""The kind of failure of a metric whose own model could not be loaded."""
_NOT_JUDGED = Failure(
    kind="not_judged",
    message="The judge took this answer for a refusal and did not read it, but a person says that it is an answer. "
    "`leadline retry` has it judged as one.",
)


class ScoredAnswer(Judgement):
    """An answer with all that was found about it. Its `scores` are those of every metric, judged or not."""

    # It is read back from a stored sample, which holds more.
    model_config = ConfigDict(extra="ignore")

    question: Question
    answer: Answer
    citations: CitationReport = Field(default_factory=lambda: build_report([], [], must_cite=False))
    ratios: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """Hits and total, for the metrics that count citations and not answers."""
    strata: dict[str, list[str]] = Field(default_factory=dict)
    gold: list[GoldSpan] = Field(default_factory=list)
    missed_gold: dict[int, list[int]] = Field(default_factory=dict)
    """For an agent: each gold span that reached no context, with the steps that did find it, by their indices."""
    answer_in_contexts: bool | None = None
    """Whether the contexts hold the gold spans or, for a question without spans, the gold answer's words."""

    @property
    def unsupported(self) -> list[str]:
        """The claims that no context supports."""
        return [claim.text for claim in self.claims if not claim.supported]

    @property
    def missing(self) -> list[str]:
        """The facts of the gold answer that the reply does not give."""
        return [fact.text for fact in self.facts if not fact.given]


def score(cases: Iterable[Case], metrics: Sequence[Metric], judge: Judge = WORDS) -> list[ScoredAnswer]:
    """Score each case by each metric. What the judge cannot decide becomes that metric's failure, never a score."""
    return [_score(case, metrics, judge) for case in cases]


def with_refusal(scored: ScoredAnswer, refused: bool, metrics: Sequence[Metric], *, has_model: bool) -> ScoredAnswer:
    """Measure an answer again, now that a person has said whether it is a refusal. No model is asked."""
    if refused == scored.abstained:
        return scored
    built_in = [each for each in metrics if each.name in METRICS and each.rests_on_the_judge]
    moved = [each for each in built_in if each.of_answers or each.ask or not each.judged]
    case = Case(scored.question, scored.answer.model_copy(update={"refused": refused}))
    case.citations = scored.citations.as_refusal(refused)
    again, names = _score(case, moved, AbsentJudge(_NOT_JUDGED) if has_model else WORDS), {each.name for each in moved}
    return scored.model_copy(
        update={
            "abstained": refused,
            "citations": again.citations,
            "facts": again.facts,
            "scores": {name: value for name, value in scored.scores.items() if name not in names} | again.scores,
            "failures": {name: why for name, why in scored.failures.items() if name not in names} | again.failures,
        }
    )


def _score(case: Case, metrics: Sequence[Metric], judge: Judge) -> ScoredAnswer:
    if has_only_failures(case.answer):
        found = measure([metric for metric in metrics if metric.name == FAILED_STEP_RATE.name], case)
        failures = {metric.name: TOOLS_FAILED for metric in metrics if metric.name not in found.ratios}
        strata = find_strata(case.question, case.answer, None, ())
        return ScoredAnswer(
            question=case.question, answer=case.answer, ratios=found.ratios, failures=failures, strata=strata
        )
    _judge(case, metrics, judge)
    found = measure(metrics, case)
    judgement: dict[str, Any] = vars(case.judgement) | {"scores": found.scores, "failures": found.failures}
    return ScoredAnswer(
        **judgement,
        question=case.question,
        answer=case.answer,
        citations=case.citations,
        ratios=found.ratios,
        strata=find_strata(case.question, case.answer, case.corpus, case.gold_spans),
        gold=[span for _, span in case.gold_spans],
        missed_gold=find_missed(case.question, case.answer, case.corpus)
        if case.answer.steps and case.retrieval
        else {},
        answer_in_contexts=case.answer_in_contexts,
    )


def _judge(case: Case, metrics: Sequence[Metric], judge: Judge) -> None:
    """Give the case its judgement: first the sentences' roles, on which all the rest depends."""
    if any(metric.name == "completeness" for metric in metrics):
        # An LLM reads the roles and the facts in one request.
        is_wanted = case.answerable is not False and (case.question.facts or case.golds)
        case.exchange = replace(case.exchange, facts=case.question.facts if is_wanted else None)
    try:
        roles = _roles(case.exchange, judge)
    except Unscorable as error:
        judge = AbsentJudge(error.failure)
        roles = _roles(case.exchange, judge)
    applying = [metric for metric in metrics if not (roles.refused and metric.of_answers)]
    of_support = [metric.name for metric in applying if metric.judged and not metric.ask]
    of_support += [metric.follows for metric in applying if metric.follows and metric.follows not in of_support]
    case.judgement = support_in_conversation(judge, case.exchange, roles, of_support) if of_support else Judgement()
    judgement = case.judgement
    judgement.abstained, judgement.sentences = roles.refused, roles.sentences
    for metric in applying:
        try:
            if metric.ask and (value := metric.ask(judge, case)) is not None:
                judgement.scores[metric.name] = float(value)
        except Unscorable as error:
            judgement.failures[metric.name] = error.failure
        except DataError as error:
            judgement.failures[metric.name] = Failure(kind=MODEL_NOT_LOADED, message=f"{metric.name}: {error}")
    errors = judge.error(judgement)
    judgement.errors = {metric.name: errors[metric.name] for metric in applying if metric.name in errors}


def _roles(exchange: Exchange, judge: Judge) -> Roles:
    """A person's label, or one of the system's stock refusals, overrules the judge on whether it is a refusal."""
    answer = exchange.answer
    settled = answer.abstained if answer.refused is None else answer.refused
    if settled:
        return Roles([], [], refused=True)
    roles = judge.sentences(exchange)
    if settled is False and roles.refused:
        given = [sentence.role for sentence in roles.sentences]
        return exchange.with_roles(["claim" if role == "refusal" else role for role in given], refused=False)
    return roles

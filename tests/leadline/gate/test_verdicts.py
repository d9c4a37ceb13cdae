"""What the gate makes of whole jobs: the cheap part of the zoo, and the thresholds that users write."""

from dataclasses import replace

import pytest

import leadline
from leadline.core.shapes import parse
from leadline.errors import InputError
from leadline.evaluations.base.evaluation import Brief
from leadline.evaluations.base.plan import BaselinePlan
from leadline.evaluations.rag.compare import question_scores
from leadline.gate.thresholds import Gate
from leadline.results.summary import summarise
from rag_eval.judges.base import Failure, JudgeError
from tests.simulations import items, systems, traps
from tests.simulations.systems import scored

FOUND, CORPUS = items.examples()
POOL = items.drawn(FOUND * 4, 40)


def job(reply, gold=True, metrics=systems.NO_JUDGE):
    return systems.job_of(
        systems.System("", reply, gold=gold, metrics=metrics if gold else ["citations"]), POOL, CORPUS
    )


def outcomes(result):
    return {check.name: check.outcome for check in result.checks if check.outcome != "pass"}


@pytest.mark.parametrize(
    ("reply", "gold", "verdict", "held_by"),
    [
        (systems.irrelevant, True, "fix", "span_recall"),
        (systems.irrelevant, False, "inconclusive", "answer_relevance"),
        (systems.wrong_sentence, True, "inconclusive", "correctness"),
        (systems.banana, False, "inconclusive", "answer_relevance"),
        (systems.candidates, True, "inconclusive", "correctness"),
        (systems.mixed(systems.right_sentence, (0.9, systems.refusing)), False, "fix", "abstention_rate"),
        (systems.never_refusing, True, "fix", "right_abstention_rate"),
        (systems.pasted, False, "fix", "pasted_rate"),
    ],
)
def test_no_bad_system_ships_even_with_no_judge(reply, gold, verdict, held_by):
    result = leadline.evaluate(job(reply, gold)).job
    assert (result.verdict, held_by in outcomes(result)) == (verdict, True)
    assert any("paste a whole passage" in each for each in result.warnings) == (reply is systems.pasted)


@pytest.fixture(scope="module")
def good():
    made = job(systems.bare_gold)
    for number, (question, answer) in enumerate(zip(made["rag"]["dataset"], made["rag"]["answers"], strict=True)):
        question["tags"] = ["billing" if number < 20 else "other"]
        answer |= {"latency_ms": 100 + number, "usage": {"prompt_tokens": 900, "completion_tokens": 100}}
    return scored(made)


def gated(good, gate=None, change=lambda sample: {}, baseline=None, **plan_changes):
    """Sum the good system's samples up again, under another gate or with a fault planted."""
    _, plan, part = good
    gate = parse(Gate, gate or {})
    plan = plan.model_copy(update={"gate": gate, "gate_written": gate.written()})
    plan.baseline = baseline and BaselinePlan(label="old", scores_id="")
    samples = [sample.model_copy(update=change(sample)) for sample in part.samples]
    own = part.plan.model_copy(update=plan_changes)
    return summarise(plan, {"rag": replace(part, job=plan, plan=own, samples=samples, baseline=baseline)})[0]


def test_a_good_system_ships_and_the_verdict_says_what_it_rests_on(good):
    result = good[0]
    assert (result.verdict, result.rag.causes, result.not_gated) == ("ship", {}, ["faithfulness", "unfaithful_rate"])
    assert "By word match, with no judge: correctness, answer_relevance." in result.summary
    assert result.summary.endswith("Not checked: faithfulness, unfaithful_rate.")


@pytest.mark.parametrize(
    ("gate", "expected"),
    [
        ({"latency_p95_ms": 3000, "tokens": 1000, "faithfulness_drop": 0.01}, {}),
        ({"latency_p95_ms": 50, "latency_p50_ms": 119}, {"latency_p95_ms": "fail"}),
        ({"prompt_tokens": 800}, {"prompt_tokens": "fail"}),
        ({"cost": 0.01}, {"cost": "unmeasured"}),
        ({"faithfulness": 0.9, "ruler_floor": 80}, {"faithfulness": "unmeasured", "ruler_floor": "unmeasured"}),
        (
            {"by": {"tag:billing": {"latency_p50_ms": 120}, "tag:other": {"latency_p50_ms": 120}}},
            {"latency_p50_ms[tag:other]": "fail"},
        ),
        ({"by": {"tag:biling": {"correctness": 0.5}}}, {"correctness[tag:biling]": "unmeasured"}),
        ({"by": {"tag:billing": {"faithfulness": 0.5, "mrr": "off"}}}, {"faithfulness[tag:billing]": "unmeasured"}),
    ],
)
def test_whatever_the_user_sets_is_checked(good, gate, expected):
    assert outcomes(gated(good, gate)) == expected


@pytest.mark.parametrize(
    "by", [{"billing": {}}, {"type:easy": {}}, {"tag:a": {"correctness": 80}}, {"tag:a": {"mrrr": 1}}]
)
def test_a_stratum_that_cannot_be_meant_is_refused(by):
    with pytest.raises(InputError, match=r"gate\.by"):
        leadline.evaluate(job(systems.bare_gold) | {"gate": {"by": by}})


def test_most_answers_failing_never_ships_whatever_is_turned_off(good):
    result = gated(good, {"correctness": "off"}, lambda _: {"cause": "retrieved_unused"})
    assert (outcomes(result), "correctness" in result.not_gated) == ({"failure_rate": "unclear"}, True)


def test_refusing_the_unanswerable_does_not_count_against_the_ceiling(good):
    def mostly_unanswerable(sample):
        return {"scores": {"abstention_rate": 1, "right_abstention_rate": 1}} if sample.position < 28 else {}

    assert gated(good, change=mostly_unanswerable).verdict == "ship"
    assert outcomes(gated(good, {"abstention_rate": 0.3}, mostly_unanswerable)) == {"abstention_rate": "fail"}


def test_a_baseline_scored_by_words_is_compared_by_words_which_cannot_fail(good):
    part = good[2]
    by_meaning = {"judged": ["correctness"], "method": part.plan.method | {"by_meaning": {"correctness": 1}}}

    def reworded(sample):
        return {"scores": sample.scores | ({"word_match": 0} if "word_match" in sample.scores else {})}

    def against(method):
        return gated(good, change=reworded, baseline=Brief(question_scores(part.samples), method), **by_meaning)

    assert against(by_meaning["method"]).verdict == "ship"
    result = against(part.plan.method)
    assert outcomes(result) == {"correctness_drop": "unclear", "regressions": "unclear"}
    assert result.comparison.warnings == [
        "One job scored correctness by word match, so both are compared by word match."
    ]


@pytest.mark.slow
@pytest.mark.parametrize("trap", [trap for trap in traps.TRAPS if trap.is_quick], ids=lambda trap: trap.name)
def test_the_default_gate_avoids_the_trap(trap, model, tmp_path):
    result = traps.spring(trap, traps.Setting(items.drawn(FOUND * 6, traps.QUESTIONS), CORPUS, model), tmp_path)
    assert result.verdict in trap.verdicts and trap.held_by in (None, *outcomes(result))
    if result.verdict == "ship":
        assert not result.rag.causes and "`gate: {uncited_rate: 0.1}` requires them" in result.summary
    else:
        assert result.advice
    if trap.held_by == "ruler_floor":
        assert "`ruler.output_tokens`" in result.advice[0] and "stronger" not in str(result.advice)


def judged(faithfulness, errors=None, **scores):
    """Plant a judge's scores on the answers that are no refusals."""

    def change(sample):
        if sample.scores["abstention_rate"]:
            return {}
        score = faithfulness(sample.position)
        planted = {"faithfulness": score, "unfaithful_rate": float(score < 1), **scores}
        return {"scores": sample.scores | planted, "errors": errors or {}}

    return change


def with_judge(good, change, gate=None, baseline=None):
    metrics = [*good[2].plan.metrics, "faithfulness", "unfaithful_rate", "citation_precision"]
    return gated(good, gate, change, baseline, metrics=metrics)


def test_one_invented_sentence_among_eleven_true_ones_fails(good):
    assert outcomes(with_judge(good, judged(lambda _: 11 / 12))) == {"unfaithful_rate": "fail"}


def test_pointers_that_all_name_an_irrelevant_passage_fail(good):
    assert outcomes(with_judge(good, judged(lambda _: 1, citation_precision=0))) == {"citation_precision": "fail"}


def test_a_judges_error_widens_the_figure_and_an_unknown_one_raises_the_default_for_false_alarms(good):
    def result(**errors):
        return with_judge(good, judged(lambda place: 0.95 if place % 20 < 9 else 1, errors))

    unknown, known = result(), result(unfaithful_rate=JudgeError(0.1, 0.2), faithfulness=JudgeError(0, 0.1))
    assert (unknown.verdict, outcomes(known)) == ("ship", {"faithfulness": "unclear", "unfaithful_rate": "unclear"})
    narrow, wide = (each.rag.metrics["unfaithful_rate"] for each in (unknown, known))
    assert (wide.value, wide.low, wide.high) == pytest.approx((narrow.value, narrow.low - 0.2, narrow.high + 0.1))
    assert "`judge`, or a few labels" in known.advice[0]


@pytest.mark.parametrize(
    ("worse", "better", "limit", "outcome"),
    [(7, 0, "test", "fail"), (6, 0, "test", "unclear"), (7, 2, "test", None), (1, 5, 0, "fail"), (7, 0, 7, None)],
)
def test_answers_that_newly_fail_are_held_against_those_that_newly_pass(good, worse, better, limit, outcome):
    answered = [sample.position for sample in good[2].samples if not sample.scores["abstention_rate"]]
    before = judged(lambda place: 0.9 if place in answered[worse : worse + better] else 1)
    baseline = Brief(question_scores(each.model_copy(update=before(each)) for each in good[2].samples))
    now = judged(lambda place: 0.9 if place in answered[:worse] else 1)
    result = with_judge(good, now, {"regressions": limit}, baseline)
    assert outcomes(result) == ({"regressions": outcome} if outcome else {})


def test_gold_answers_without_passages_are_judged_on_correctness_unless_more_was_asked_for(good):
    lacking = dict.fromkeys(("faithfulness", "unfaithful_rate"), Failure(kind="no_context_text", message="Record."))

    def bare(sample):
        return {"failures": lacking, "context_characters": None}

    result = with_judge(good, bare)
    assert (result.verdict, result.not_gated, result.problems) == ("ship", ["faithfulness", "unfaithful_rate"], [])
    assert outcomes(with_judge(good, bare, {"faithfulness": 0.9})) == {"faithfulness": "unmeasured"}
    assert with_judge(good, lambda sample: bare(sample) if sample.position else {}).verdict == "inconclusive"


def test_refusals_that_only_a_judge_would_recognise_hold_a_release_without_failing_it():
    made = traps.Setting(POOL, CORPUS).job(gold=False)
    for row in made["rag"]["answers"][:10]:
        row["answer"] = "Our specialists deal with that sort of matter."
    result = leadline.evaluate(made).job
    assert (result.verdict, outcomes(result)["uncited_rate"]) == ("inconclusive", "unclear")
    made["rag"]["refusals"] = ["Not my department"]
    assert outcomes(leadline.evaluate(made).job)["uncited_rate"] == "fail"
    made["rag"]["refusals"] = ["Our specialists"]
    assert "uncited_rate" not in outcomes(leadline.evaluate(made).job)


def test_a_system_that_need_not_cite_is_still_held_to_something():
    silent = traps.Setting(POOL, CORPUS).job(gold=False)
    for row in silent["rag"]["answers"]:
        row["answer"] = row["answer"].replace("[1]", "")
    assert outcomes(leadline.evaluate(silent).job)["no_check"] == "unmeasured"
    assert outcomes(leadline.evaluate(silent | {"gate": {"uncited_rate": 0.1}}).job)["uncited_rate"] == "fail"

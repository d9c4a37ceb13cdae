import pytest

from leadline.evaluations import EVALUATIONS
from leadline.evaluations.base.evaluation import Part
from leadline.evaluations.base.inputs import fingerprint, identity
from leadline.evaluations.base.plan import Plan
from leadline.evaluations.rag.compare import question_scores
from leadline.evaluations.rag.shapes import RagPlan, RagSample
from leadline.evaluations.ruler.samples import RulerSample
from leadline.evaluations.ruler.summary import depth_tasks
from leadline.gate.thresholds import Gate
from leadline.results.scores import Scores, compare
from leadline.results.shapes import Result
from leadline.results.verdict import decide
from rag_eval.judges.base import Failure
from rag_eval.records import Question, Span


def domain(scores, ids=None, marks=None):
    def facts(n, score):
        own = {"scores": {"faithfulness": score}} if score is not None else {"problem": Failure(kind="x", message="")}
        key, mark = (ids[n] if ids else f"q{n}"), (marks[n] if marks else str(n))
        return RagSample(question_id=key, question=f"Question {n}", fingerprint=mark, **own)

    return Scores(rag=question_scores(facts(n, score) for n, score in enumerate(scores)))


def long_context(scores, prompts="a", **method):
    facts = [
        RulerSample(task="t", length=4096, index=n, digest=f"{prompts}{n}", official=score, found=[(0.5, score)])
        for n, score in enumerate(scores)
    ]
    return Scores(ruler=facts, ruler_method=method)


def gated(before, after):
    result = Result(comparison=compare(before, after, "old"))
    plan, changes = Plan(trusted=True, context_length=4096, gate=Gate(regressions=None)), result.comparison.change_in
    job = Part(plan, RagPlan.model_construct(metrics=[]), [])
    compared = (evaluation for name, evaluation in EVALUATIONS.items() if changes(name))
    decide(result, [each for kind in compared for each in kind.baselines.criteria(job, changes(kind.name))], False, [])
    return result


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ([1.0] * 50, "ship"),
        ([0.5] * 4 + [1.0] * 46, "ship"),
        ([0.5] * 6 + [1.0] * 44, "inconclusive"),
        ([0.5] * 15 + [1.0] * 35, "fix"),
        ([None] * 5 + [1.0] * 45, "inconclusive"),
    ],
)
def test_a_faithfulness_drop_over_five_points_never_ships(after, verdict):
    assert gated(domain([1.0] * 50), domain(after)).verdict == verdict


def test_the_questions_that_fell_most_are_named_first():
    result = gated(domain([1.0] * 30), domain([0.5] * 19 + [0.0] + [1.0] * 10))
    assert [move.id for move in result.comparison.rag.worse][:2] == ["q19", "q0"]
    assert "q19" in result.advice[0]


def test_only_unchanged_questions_are_paired_and_the_rest_are_listed():
    before = domain([1, 1, 1, 1], ids="abcd", marks="1234")
    after = domain([1, 0, 0, 1], ids="abez", marks="1894")
    change = compare(before, after, "old").rag
    assert (change.paired, change.changed, change.added, change.removed) == (2, ["b"], ["e"], ["c"])
    assert change.metrics["faithfulness"].value == 0


@pytest.mark.parametrize(
    ("metric", "before", "after", "values"),
    [
        (
            "citation_miss_rate",
            [{"ratios": {"citation_miss_rate": counts}} for counts in ((2, 2), (0, 2))],
            [{"ratios": {"citation_miss_rate": counts}} for counts in ((0, 0), (0, 2))],
            (0.5, 0),
        ),
        (
            "abstention_rate",
            [{"scores": {"abstention_rate": 0, "right_abstention_rate": 0}}, {"scores": {"abstention_rate": 0}}],
            [{"scores": {"abstention_rate": 1, "right_abstention_rate": 1}}, {"scores": {"abstention_rate": 0}}],
            (0, 0),
        ),
    ],
)
def test_a_change_is_the_difference_of_the_values_shown_beside_it(metric, before, after, values):
    def scores(rows):
        facts = (RagSample(question_id=str(n), question="", fingerprint=str(n), **row) for n, row in enumerate(rows))
        return Scores(rag=question_scores(facts))

    change = compare(scores(before), scores(after), "old").rag
    assert (change.values[metric], change.metrics[metric].value) == (values, values[1] - values[0])


def test_pairing_shows_a_loss_that_separate_samples_cannot():
    before, after = [1] * 60 + [0] * 40, [1] * 46 + [0] * 54
    paired = gated(long_context(before, model="bf16"), long_context(after, model="fp8"))
    unpaired = gated(long_context(before), long_context(after, prompts="b"))
    change = paired.comparison.ruler[0]
    assert (change.score.value, change.tasks["t"].value, change.depth["middle"].value) == (-14, -14, -14)
    assert (paired.verdict, unpaired.verdict) == ("fix", "inconclusive")
    assert "another model: bf16 before, fp8 now" in paired.comparison.warnings[0]
    assert "unpaired" in unpaired.comparison.warnings[0]


def test_chains_count_towards_depth_only_when_alone():
    def cell(chained):
        return [RulerSample(task="t", length=1, index=0, found=[(0.5, 1)], chained=chained)]

    assert depth_tasks({"vt": cell(True), "niah": cell(False), "fwe": []}) == ["niah"]
    assert depth_tasks({"vt": cell(True)}) == ["vt"]


@pytest.mark.parametrize("fault", ["problem", "failures"])
def test_a_metric_that_one_job_never_scored_leaves_its_drop_unmeasured(fault):
    failure = Failure(kind="x", message="")
    own = {"problem": failure} if fault == "problem" else {"failures": {"faithfulness": failure}}
    failed = Scores(rag=question_scores([RagSample(question_id="q0", question="", fingerprint="0", **own)]))
    for pair in ((domain([1.0]), failed), (failed, domain([1.0]))):
        assert [(check.name, check.outcome) for check in gated(*pair).checks] == [("faithfulness_drop", "unmeasured")]


def test_a_fast_runs_weights_count_in_a_paired_change():
    before, after = long_context([1] * 40), long_context([0] * 10 + [1] * 20)
    for sample in after.ruler:
        sample.weight = 1.5 if sample.index < 10 else 0.75
    assert compare(before, after, "old").ruler[0].score.value == -50
    assert compare(after, before, "old").ruler[0].score.value == 50


def test_pairing_heeds_other_answers_and_not_the_folder_of_a_document():
    def scores(document="a.md", is_released=False, **gold):
        question = Question(
            id="q", question="Who?", spans=[Span(document=document, start=0, end=3, text="Ann")], **gold
        )
        marks = {"fingerprint": fingerprint(question), "identity": None if is_released else identity(question)}
        return Scores(rag=question_scores([RagSample(question_id="q", question="Who?", **marks)]))

    others = (scores("corpus/a.md"), scores(is_released=True), scores(other_answers=["Bo"]))
    assert [compare(other, scores(), "old").rag.paired for other in others] == [1, 1, 0]

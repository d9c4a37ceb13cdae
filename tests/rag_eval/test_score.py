import pytest

from rag_eval import score as scoring
from rag_eval.causes import failure_cause
from rag_eval.judges.base import Judgement, Unscorable
from rag_eval.judges.words import WordJudge
from rag_eval.metrics import JOB_METRICS, Case
from rag_eval.metrics.strata import query_length_band
from rag_eval.records import Answer, Context, Question, Span
from rag_eval.score import ScoredAnswer, with_refusal
from tests.judging import exchange, score_one

FILLER = "Our shop opens early and closes late on every weekday. " * 8
RETURNS = "Returns are accepted within 30 days. Keep the receipt."
CORPUS = {"refunds.md": FILLER + RETURNS, "shipping.md": "Shipping is free for members of the club."}
START = CORPUS["refunds.md"].index("within 30 days")
SPAN = Span(document="refunds.md", start=START, end=START + 14, text="within 30 days")
QUESTION = Question(id="q", question="Can I send it back?", answer="Within 30 days", type="extractive", spans=[SPAN])
SHIPPING = Context(id="1", text=CORPUS["shipping.md"])
BOTH = [SHIPPING, Context(id="2", text=RETURNS)]


def score_answer(question, answer, corpus, *judge):
    return scoring.score([Case(question, answer, corpus)], JOB_METRICS, *judge)[0]


def score(text, contexts=BOTH, question=QUESTION, corpus=CORPUS):
    return score_answer(question, Answer(id="q", answer=text, contexts=contexts, tags=["eu"]), corpus)


@pytest.mark.parametrize("corpus", [CORPUS, None])
def test_a_good_answer(corpus):
    scored = score('Within 30 days [2: "within 30 days"].', corpus=corpus)
    expected = {"exact_match": 1, "correctness": 1, "cited_span_overlap": 1, "span_recall": 1, "mrr": 0.5}
    assert (expected | {"uncited_rate": 0, "wrong_abstention_rate": 0}).items() <= scored.scores.items()
    assert [(gold.context, RETURNS[gold.start : gold.end]) for gold in scored.gold] == [("2", "within 30 days")]
    assert ScoredAnswer.model_validate_json(scored.model_dump_json()).model_dump() == scored.model_dump()


def test_strata():
    assert score("Yes.").strata == {
        "document": ["refunds.md"],
        "gold_rank": ["2-3"],
        "type": ["extractive"],
        "document_position": ["last"],
        "prompt_position": ["middle"],
        "query_length": ["short"],
        "tag": ["eu"],
    }
    assert score("Yes.", [BOTH[1], Context(id="3", text=FILLER)]).strata["prompt_position"] == ["first"]


def test_gold_is_found_in_a_respaced_chunk():
    text = RETURNS.replace(" ", "\n  ")
    (gold,) = score("Yes.", [Context(id="1", text=text)]).gold
    assert text[gold.start : gold.end].split() == ["within", "30", "days"]


@pytest.mark.parametrize(
    ("text", "overlap"), [("Yes [2].", 1), ("Yes [1].", 0), ('Yes [2: "Keep the receipt"].', 0), ("Yes.", None)]
)
def test_cited_span_overlap(text, overlap):
    assert score(text).scores.get("cited_span_overlap") == overlap


def test_a_bare_question_gets_only_what_needs_no_gold():
    scored = score("Yes [1].", question=Question(id="q", question="Can I?"), corpus=None)
    assert scored.scores == {"abstention_rate": 0, "uncited_rate": 0, "answer_relevance": 1, "pasted_rate": 0}
    assert failure_cause(scored) is None


def test_an_abstention_is_right_only_on_an_unanswerable_question():
    unanswerable = Question(id="q", question="Who is the owner?", type="unanswerable")
    right = score("I couldn't find that.", question=unanswerable)
    assert right.scores == {"abstention_rate": 1, "right_abstention_rate": 1}
    assert failure_cause(right) is None
    assert failure_cause(score("Ann [1].", question=unanswerable)) == "unsupported"
    wrong = score("I don't know if it is within 30 days.").scores
    assert (wrong["wrong_abstention_rate"], wrong["correctness"], "uncited_rate" in wrong) == (1, 0, False)


def test_retrieving_nothing_is_a_miss_but_recording_nothing_is_unknown():
    assert score("Yes.", []).scores["span_recall"] == 0
    assert "span_recall" not in score_answer(QUESTION, Answer(id="q", answer="Yes."), CORPUS).scores


@pytest.mark.parametrize(
    ("text", "contexts", "faithfulness", "cause"),
    [
        ("Within 30 days [2].", BOTH, 1.0, None),
        ("Within 30 days [2].", BOTH, None, None),
        ("Within 30 days [1].", [SHIPPING], 0.0, "not_retrieved"),
        ("I don't know.", [SHIPPING], None, "not_retrieved"),
        ("I don't know.", BOTH, None, "retrieved_unused"),
        ("Within 60 days [2].", BOTH, 0.0, "retrieved_unused"),
        ("Within 30 days, by drone [2].", BOTH, 0.5, "unsupported"),
        ("Within 30 days [7].", BOTH, 1.0, "cited_wrongly"),
        ('Within 30 days [1: "within 30 days"].', BOTH, 1.0, "cited_wrongly"),
        ("Within 30 days.", BOTH, 1.0, "cited_wrongly"),
    ],
)
def test_causes(text, contexts, faithfulness, cause):
    scored = score(text, contexts)
    scored.scores |= {} if faithfulness is None else {"faithfulness": faithfulness}
    assert failure_cause(scored) == cause


def test_without_spans_the_gold_answer_tells_whether_it_was_retrieved():
    question = QUESTION.model_copy(update={"spans": []})
    assert failure_cause(score("Never [1].", BOTH, question)) == "retrieved_unused"
    assert failure_cause(score("Never [1].", [SHIPPING], question)) == "not_retrieved"


@pytest.mark.parametrize(
    ("text", "band"), [("Why ?", "short"), ("word " * 8, "medium"), ("word " * 21, "long"), ("好" * 20, "medium")]
)
def test_query_length_band(text, band):
    assert query_length_band(text) == band


def test_a_wrong_reply_with_no_contexts_recorded_is_not_blamed_on_the_retriever():
    assert failure_cause(score_answer(QUESTION, Answer(id="q", answer="Never."), CORPUS)) == "wrong"


class Lenient(WordJudge):
    def support(self, exchange, roles, metrics):
        return Judgement(scores={"faithfulness": 1})


def test_a_judge_that_cannot_read_the_sentences_costs_only_the_judged_metrics():
    class Broken(Lenient):
        def sentences(self, exchange):
            raise Unscorable("judge_refused", "It answered 500.")

    scored = score_answer(QUESTION, Answer(id="q", answer="Within 30 days [7].", contexts=BOTH), CORPUS, Broken())
    assert {scored.failures[name].kind for name in ("faithfulness", "correctness")} == {"judge_refused"}
    assert "faithfulness" not in scored.scores
    assert (scored.ratios["citation_miss_rate"], scored.scores["span_recall"]) == ((1, 1), 1)


@pytest.mark.parametrize(
    ("reply", "right"),
    [('[1: "membrane proteins"]', 1), ('[1: "Enzymes are easy"].', 0), ('Enzymes. [1: "membrane proteins"]', 0)],
)
def test_a_quote_is_the_answer_only_when_the_reply_says_nothing_else(reply, right):
    answer = exchange("Which are hard to crystallize?", reply, ["Enzymes are easy, but not membrane proteins."]).answer
    assert score_one(answer, ["correctness"], gold="membrane proteins").scores["correctness"] == right


def test_a_refusal_need_not_cite():
    checked = score("I couldn't find that.").citations
    assert (checked.abstained, checked.uncited, checked.checkable) == (True, False, 0)


@pytest.mark.parametrize(("text", "refused"), [("Ask me another.", True), ("I don't know.", False)])
def test_a_persons_word_on_a_refusal_gives_the_same_scores_before_or_after_scoring(text, refused):
    answer = Answer(id="q", answer=text, contexts=BOTH)
    before = score_answer(QUESTION, answer.model_copy(update={"refused": refused}), CORPUS)
    after = with_refusal(score_answer(QUESTION, answer, CORPUS), refused, JOB_METRICS, has_model=False)
    assert (after.scores, after.citations, after.failures) == (before.scores, before.citations, {})
    assert (after.scores["wrong_abstention_rate"], "uncited_rate" in after.scores) == (refused, not refused)


def test_an_answer_that_the_judge_took_for_a_refusal_gets_no_made_up_score():
    scored = score_answer(QUESTION, Answer(id="q", answer="I don't know.", contexts=BOTH), CORPUS, Lenient())
    answered = with_refusal(scored, False, JOB_METRICS, has_model=True)
    assert {answered.failures[name].kind for name in ("faithfulness", "correctness")} == {"not_judged"}
    assert answered.scores.keys().isdisjoint(answered.failures)

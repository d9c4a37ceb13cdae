import asyncio
import json
import re
import subprocess
import sys
import zlib

import numpy as np
import pytest

from rag_eval.judges.exchange import Exchange
from rag_eval.judges.llm import METRICS, Asker, JudgeRefused, LlmJudge, PromptTooLong, cost
from rag_eval.records import Answer, Context
from tests.judging import score_one
from tests.standins.judge import reply, request

pytestmark = pytest.mark.slow
POLICY = "Returns are accepted within 30 days. Refunds go to the original card."
OTHER = "The office cat is called Miso."
HALF_TRUE = "Returns are accepted within 30 days. Shipping costs nothing anywhere."
FOUR = METRICS[:4]


def embed(texts):
    vectors = np.zeros((len(texts), 64))
    for row, text in enumerate(texts):
        for word in text.lower().split():
            vectors[row, zlib.crc32(word.encode()) % 64] += 1
    return vectors


def answer(text=HALF_TRUE, contexts=(OTHER, POLICY), question="Are returns accepted after a week?"):
    listed = [Context(id=str(number), text=each) for number, each in enumerate(contexts, 1)]
    return Answer(id="a", question=question, answer=text, contexts=listed)


class Server:
    """The stand-in judge, with `spoil(asked, reply)` applied to its replies."""

    def __init__(self, spoil=lambda _, text: text):
        self.spoil, self.calls = spoil, []

    def __call__(self, prompt, schema, max_tokens):
        self.calls.append((prompt, schema, max_tokens))
        outcome = self.spoil(request(prompt), reply(prompt))
        return outcome if isinstance(outcome, tuple) else (outcome, False)


class Memory(dict):
    def get_many(self, keys):
        return {key: self[key] for key in keys if key in self}

    put_many = dict.update


def judged(ask, case=None, metrics=("faithfulness",), reference=POLICY, embed=embed, **options):
    """Have RAGAS read an answer in which every sentence is a claim."""
    exchange = Exchange(case or answer(), [reference] if reference else [])
    roles = exchange.with_roles(["claim"] * len(exchange.statements), refused=False)
    return LlmJudge(Asker(ask, **{"model": "judge", **options}), embed).support(exchange, roles, metrics)


def on_verdicts(change):
    def spoil(asked, text):
        return json.dumps({"statements": change(json.loads(text)["statements"])}) if "statements" in asked else text

    return Server(spoil)


@pytest.mark.parametrize(
    "case",
    [answer(), answer(POLICY, [POLICY, OTHER, POLICY]), answer("Nobody would know the cat.", [OTHER])],
    ids=["half", "whole", "evasive"],
)
def test_figures_equal_those_of_plain_ragas(case):
    server, reference = Server(), "Refunds go to the original card. Gifts cannot be exchanged."
    ours = judged(server, case, FOUR, reference)

    from ragas.embeddings.base import BaseRagasEmbedding
    from ragas.llms.base import InstructorBaseRagasLLM
    from ragas.metrics import collections as ragas

    prompts = []

    class Plain(InstructorBaseRagasLLM):
        generate = None

        async def agenerate(self, prompt, response_model):
            prompts.append(prompt)
            return response_model.model_validate_json(reply(prompt))

    class Vectors(BaseRagasEmbedding):
        embed_text = None

        async def aembed_text(self, text):
            return embed([text])[0]

    contexts, llm = [context.text for context in case.contexts], Plain()
    theirs = {
        "faithfulness": ragas.Faithfulness(llm).ascore(case.question, case.answer, contexts),
        "context_precision": ragas.ContextPrecision(llm).ascore(case.question, reference, contexts),
        "context_recall": ragas.ContextRecall(llm).ascore(case.question, contexts, reference),
        "response_relevancy": ragas.AnswerRelevancy(llm, Vectors()).ascore(case.question, case.answer),
    }
    assert ours.scores == pytest.approx({name: asyncio.run(run).value for name, run in theirs.items()}, abs=1e-6)
    assert {as_plain_ragas(prompt) for prompt, _, _ in server.calls} == set(prompts)


def as_plain_ragas(prompt):
    """Take out all that is added to ragas's prompts: three sentences, and the question beside the statements."""
    from rag_eval.judges.llm import library

    for added in (library._IN_ITS_LANGUAGE, library._ASK_IN_ITS_LANGUAGE, library._WITH_QUESTION):
        prompt = prompt.replace(added, "")
    return re.sub(r'    "question": .*\n(?=    "statements")', "", prompt)


def test_the_verdicts_see_the_question_after_the_context_and_statements_keep_their_language():
    server = Server()
    judged(server)
    statements, verdicts = (prompt for prompt, _, _ in server.calls)
    assert "in the language of the answer" in statements
    assert list(request(verdicts).items())[:2] == [("context", f"{OTHER}\n{POLICY}"), ("question", answer().question)]


def long_contexts(count):
    """128K tokens in so many passages. The policy is in the middle of the last."""
    lines = [f"Meeting {n} of board b{n % 97} was moved to room r{n % 89} once more. " for n in range(8800)]
    lines[-4400 // count] = f"{POLICY} "
    return ["".join(lines[at * 8800 // count : (at + 1) * 8800 // count]) for at in range(count)]


@pytest.mark.parametrize("count", [1, 4, 256])
@pytest.mark.parametrize("is_sound", [True, False])
def test_an_answer_at_128k_is_affordable_and_the_forecast_is_near(count, is_sound):
    said = ["Returns are accepted within 30 days", "Refunds go to the original card", "Shipping costs nothing anywhere"]
    contexts, server = long_contexts(count), Server()
    case = answer(" ".join(f"{each} [{count}]." for each in said[: 3 - is_sound]), contexts)
    scored = score_one(case, [*METRICS, "correctness"], LlmJudge(Asker(server, "m"), embed), POLICY)
    share = 1 if is_sound else pytest.approx(2 / 3)
    assert [scored.scores[name] for name in ("faithfulness", "citation_recall", "citation_precision")] == [share] * 3
    assert "top 5 passages" in scored.warnings[0]
    tokens, whole = sum(len(prompt + reply(prompt)) for prompt, _, _ in server.calls) / 4, len("".join(contexts)) / 4
    assert (tokens < 30_000 and len(server.calls) < 12) if is_sound else tokens < 1.3 * whole
    expected = cost.answer_costs(cost.Sizes(25, 18, whole, count), METRICS, [], 5, is_sound=is_sound)
    assert 0.9 < sum(each.prompt_tokens + each.completion_tokens for each in expected) / tokens < 1.4


def test_what_the_nearest_passages_miss_is_found_in_the_rest():
    def knows_german(asked, text):
        found = "Rückgaben" in asked.get("context", "")
        return text.replace('"verdict": 0', '"verdict": 1') if found else text

    contexts = [each.replace(POLICY, "Rückgaben sind möglich.") for each in long_contexts(2)]
    scores = judged(
        Server(knows_german), answer("Returns are accepted [2].", contexts), [METRICS[0], METRICS[5]]
    ).scores
    assert scores == {"faithfulness": 1, "citation_recall": 1}


def test_the_context_metrics_read_every_passage_on_request():
    exchange = Exchange(answer(contexts=long_contexts(8)), [POLICY])
    found = [LlmJudge(Asker(Server(), "m"), embed, top).support(exchange, None, METRICS[1:3]) for top in (5, None)]
    assert [list(each.scores.values()) for each in found] == [[0, 0], [1 / 8, 1]]
    assert [len(each.warnings) for each in found] == [1, 0]


def test_all_of_an_answers_citations_are_checked_in_one_request():
    server = Server()
    case = answer("Returns are accepted within 30 days [1][2]. Refunds go to the original card [2]. Miso is a cat [2].")
    assert judged(server, case, METRICS[4:]).scores == {"citation_precision": 0.5, "citation_recall": 2 / 3}
    assert len(server.calls) == 1


def test_each_claim_keeps_its_verdict_and_reason_and_the_schema_binds_their_count():
    server = Server()
    judgement = judged(server)
    assert [(claim.text[:8], claim.supported) for claim in judgement.claims] == [
        ("Returns ", True),
        ("Shipping", False),
    ]
    assert all("of its words" in claim.reason for claim in judgement.claims)
    schema = server.calls[1][1]
    assert schema["properties"]["statements"]["minItems"] == schema["properties"]["statements"]["maxItems"] == 2
    assert schema["$defs"]["StatementFaithfulnessAnswer"]["properties"]["verdict"]["enum"] == [0, 1]


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: f"```json\n{text}\n```",
        lambda text: text[:-2] + ",],}",
        lambda text: f'Here is "the" result: {text} Hope it helps!',
        lambda text: '<think>Perhaps {"statements": ["x"</think>' + text,
        lambda text: '{"type": "object"}\n' + text,
        lambda text: text.replace('"verdict": 1', '"verdict": true').replace('"verdict": 0', '"verdict": "0"'),
        lambda text: repr(json.loads(text)),
    ],
)
def test_untidy_json_is_read(dress):
    server = Server(lambda _, text: dress(text))
    assert judged(server).scores == {"faithfulness": 0.5}
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: Server(lambda *_: "I am sorry, I cannot help with that."),
        lambda: Server(lambda *_: '{"statements": []}'),
        lambda: Server(lambda *_: ""),
        lambda: on_verdicts(lambda given: given[:1]),
        lambda: on_verdicts(lambda given: given + given[:1]),
        lambda: on_verdicts(lambda given: [given[0], given[0]]),
        lambda: on_verdicts(lambda given: [{**each, "verdict": -1} for each in given]),
        lambda: on_verdicts(lambda given: [{**each, "verdict": None} for each in given]),
    ],
)
def test_an_unusable_reply_is_asked_again_then_unscored(make):
    server = make()
    judgement = judged(server)
    assert not judgement.scores
    assert judgement.failures["faithfulness"].kind == "judge_reply_unusable"
    assert len({prompt for prompt, _, _ in server.calls[-3:]}) == 3


def test_one_bad_reply_costs_nothing():
    bad = iter(["Sorry!"])
    assert judged(Server(lambda _, text: next(bad, text))).scores == {"faithfulness": 0.5}


def test_shuffled_and_reworded_verdicts_find_their_claims():
    server = on_verdicts(lambda given: [given[1], {**given[0], "statement": "One may return things."}])
    assert [claim.supported for claim in judged(server).claims] == [True, False]


@pytest.mark.parametrize("says_so", [True, False])
def test_thirty_claims_past_the_output_limit_are_asked_in_batches(says_so):
    facts = [f"Locker {number} holds parcel p{number}." for number in range(20)]
    text = " ".join(facts + [f"Nobody ever saw ghost g{number}." for number in range(10)])
    server = Server(lambda _, whole: (whole[:500], says_so) if len(whole) > 500 else whole)
    judgement = judged(server, answer(text, [" ".join(facts)]), ["faithfulness", "context_recall"], reference=text)
    assert len(judgement.claims) == 30
    assert judgement.scores == pytest.approx({"faithfulness": 2 / 3, "context_recall": 2 / 3})


def test_a_judge_that_thinks_at_length_gets_more_room_but_not_without_end():
    assert judged(lambda prompt, _, limit: (reply(prompt), limit < 8000)).scores == {"faithfulness": 0.5}
    assert judged(lambda *_: ("", True)).failures["faithfulness"].kind == "judge_cut_off"


def test_a_judge_that_repeats_itself_gets_no_more_room():
    server = Server(lambda *_: ('{"statements": [' + '"Returns are accepted.", ' * 200, True))
    assert judged(server, answer("Returns are accepted.")).failures["faithfulness"].kind == "judge_cut_off"
    assert len(server.calls) == 1


@pytest.mark.parametrize("window", [8192, None])
def test_a_context_of_100k_tokens_is_judged_window_by_window(window):
    filler = "The quarterly meeting was moved once more. " * 4700
    case = answer(f"{POLICY} Shipping costs nothing anywhere.", [POLICY[:37] + filler + filler + POLICY[37:]])

    def ask(prompt, _, limit):
        if len(prompt) // 4 + limit > 8192:
            assert window is None
            raise PromptTooLong("the server said so")
        return reply(prompt), False

    judgement = judged(ask, case, FOUR[:3], window=window, count_tokens=lambda text: len(text) // 4)
    assert judgement.scores == pytest.approx({"faithfulness": 2 / 3, "context_precision": 1, "context_recall": 1})
    assert "window by window" in judgement.warnings[-1]


def test_a_window_too_small_for_the_instructions_is_a_failure():
    judgement = judged(Server(), metrics=FOUR, window=256)
    assert {failure.kind for failure in judgement.failures.values()} == {"judge_window_too_small"}
    assert not judgement.scores


def test_a_refusal_fails_its_metric_alone_and_other_errors_pass_through():
    def refuse(asked, text):
        if "response" in asked:
            raise JudgeRefused("content filter")
        return text

    judgement = judged(Server(refuse), metrics=FOUR)
    assert set(judgement.scores) == set(FOUR[:3])
    assert "content filter" in judgement.failures["response_relevancy"].message

    def fail(*_):
        raise ValueError("the server is down")

    with pytest.raises(ValueError, match="down"):
        judged(fail)


def test_the_cache_answers_for_the_same_judge_only():
    cache, first, again, other = Memory(), Server(), Server(), Server()
    assert judged(first, metrics=METRICS, cache=cache) == judged(again, metrics=METRICS, cache=cache)
    judged(other, metrics=METRICS, cache=cache, model="another")
    assert (len(again.calls), len(other.calls)) == (0, len(first.calls))
    assert sum("response" in request(prompt) for prompt, _, _ in first.calls) == 1


def test_an_unusable_reply_is_not_cached():
    cache = Memory()
    judged(Server(lambda *_: "Sorry."), cache=cache)
    assert judged(Server(), cache=cache).scores == {"faithfulness": 0.5}


@pytest.mark.parametrize("contexts", [[""], [" \n"], []])
def test_empty_contexts_support_nothing_whatever_the_judge_would_say(contexts):
    agreeable = on_verdicts(lambda given: [{**each, "verdict": 1} for each in given])
    judgement = judged(agreeable, answer(contexts=contexts), ["faithfulness", "context_recall"])
    assert judgement.scores == {"faithfulness": 0, "context_recall": 0}


def test_contexts_that_were_not_recorded_are_a_failure_and_not_a_zero():
    for case in (answer(contexts=[None]), Answer(id="a", answer=POLICY)):
        assert judged(Server(), case).failures["faithfulness"].kind == "no_context_text"


def test_metrics_that_do_not_apply_are_neither_scored_nor_failed():
    abstention = score_one(answer("I couldn't find that."), METRICS, LlmJudge(Asker(Server(), "m"), embed), POLICY)
    assert (set(abstention.scores), abstention.failures) == ({"context_precision", "context_recall"}, {})
    bare = judged(Server(), answer(question=None), FOUR, reference=None)
    assert (bare.scores, bare.failures) == ({"faithfulness": 0.5}, {})


def test_a_perfect_ranking_scores_exactly_one():
    assert judged(Server(), answer(contexts=[POLICY]), ["context_precision"]).scores == {"context_precision": 1.0}


def test_a_chinese_answer_has_claims():
    assert judged(Server(), answer("退货期限为三十天。运费全免", ["退货期限为三十天。"])).scores == {
        "faithfulness": 0.5
    }


def test_citations_are_judged_against_what_they_cite():
    case = answer("Returns are accepted within 30 days [2]. Refunds go to the original card [1].")
    assert judged(Server(), case, METRICS[4:]).scores == {"citation_precision": 0.5, "citation_recall": 0.5}


def test_it_works_inside_a_running_event_loop_with_telemetry_off():
    async def inside():
        return judged(Server(), metrics=FOUR)

    assert set(asyncio.run(inside()).scores) == set(FOUR)
    from ragas._analytics import do_not_track

    assert do_not_track()


def test_making_either_judge_imports_nothing_heavy():
    code = (
        "import sys; from rag_eval.judges.llm import LlmJudge; from rag_eval.judges.local import LocalJudge;"
        "from rag_eval.judges.llm import Asker; LlmJudge(Asker(None, 'm'), None).identity; LocalJudge().identity;"
        "print({'ragas', 'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

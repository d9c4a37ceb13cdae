"""Sweeps of a made-up corpus, against a simulated model that reads its prompt."""

import json
import random
import re

import pytest

from leadline.errors import InputError
from leadline.evaluations.sweep.plan import from_config
from leadline.reports.ci import to_markdown
from rag_eval.records import Question, Span
from rag_eval.retrieval.encoders import DEFAULT_EMBEDDER
from rag_eval.sweep import Haystack, Placer, TooFewPassagesError, gold_passages
from tests.driving import make_job, run_job
from tests.standins.hosted import Hosted

VAULTS = 30
WORDS = ["river", "stone", "market", "winter", "garden", "letter", "engine", "harbour", "window", "forest", "bridge"]


def code(vault):
    return str(7001 + 37 * vault)


def fact(vault):
    return f"The code of vault {vault} is {code(vault)}."


def made_up_set():
    rng, corpus, questions = random.Random(0), {}, []
    for vault in range(VAULTS):
        prose = [" ".join(rng.choices(WORDS, k=25)).capitalize() + "." for _ in range(3)]
        text = corpus[f"{vault}.txt"] = "\n\n".join([prose[0], fact(vault), *prose[1:]])
        start = text.index(code(vault))
        span = Span(document=f"{vault}.txt", start=start, end=start + 4, text=code(vault))
        questions.append(
            Question(id=f"q{vault}", question=f"What opens vault {vault}?", answer=code(vault), spans=[span])
        )
    return corpus, questions


def reader(misses=lambda size, depth, text: False, knows=()):
    def reply(text):
        asked = re.search(r"What opens vault (\d+)\?$", text)
        if not asked:
            return None
        vault, at = int(asked[1]), text.find(fact(int(asked[1])))
        found = vault in knows or (at >= 0 and not misses(len(text), at / len(text), text))
        return f"It is {code(vault)}." if found else "It is 1234."

    return reply


@pytest.fixture
def sweep_job(tmp_path, model):
    corpus, questions = made_up_set()
    (tmp_path / "docs").mkdir()
    for name, text in corpus.items():
        (tmp_path / "docs" / name).write_text(text)
    (tmp_path / "q.jsonl").write_text("\n".join(question.model_dump_json() for question in questions))
    answers = ({"id": question.id, "answer": question.answer} for question in questions)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, answers)))
    files = {"dataset": "q.jsonl", "corpus": "docs", "answers": "a.jsonl"}
    rag = {key: str(tmp_path / name) for key, name in files.items()} | {"metrics": ["spans"]}

    def data(**sweep):
        sweep = {"lengths": [512, 1024], "depths": [0, 50, 100], "distractors": [0], "chunk_size": 200} | sweep
        return {"model": {"url": model.url}, "context_length": 1024, "rag": rag | {"sweep": sweep | {"max_tokens": 16}}}

    return data


def test_a_planted_mid_context_blind_spot_is_found(service, model, sweep_job):
    model.reply = reader(lambda size, depth, _: size > 3000 and 0.3 < depth < 0.7, knows={0, 1})
    job = run_job(service, sweep_job())
    sweep, (short, long) = job.rag.sweep, job.rag.sweep.lengths
    assert (sweep.known, sweep.gold_alone.value, sweep.gold_alone.n) == (2, 1, VAULTS - 2)
    assert [figure.value for figure in short.grid.values()] == [1, 1, 1]
    assert {zone: figure.value for zone, figure in long.depth.items()} == {"first": 1, "middle": 0, "last": 1}
    assert (sweep.effective_length, sweep.effective_length_range) == (512, (512, 512))
    assert (job.verdict, job.checks[-1].name, job.checks[-1].outcome) == ("fix", "domain_effective_length", "fail")
    advice = "\n".join(sweep.advice)
    for words in (
        "usable length is 512",
        "--max-model-len 512",
        "23,040 bytes",
        "passage first",
        "fewer passages beat",
    ):
        assert words in advice
    assert "depth 50%" in to_markdown(job)


def test_a_sweep_needs_no_tokenizer(service, sweep_job):
    with Hosted(window=1024, reply=reader()) as server:
        job = run_job(service, sweep_job(questions=2, lengths=[1024], depths=[50]) | {"model": server.endpoint()})
    assert [(figure.value, figure.n) for figure in job.rag.sweep.lengths[0].grid.values()] == [(1, 2)]
    assert 0.98 * 1024 <= max(usage["prompt_tokens"] for _, _, usage in server.served) + 16 <= 1024


def test_undecided_figures_give_no_advice(service, model, sweep_job):
    model.reply = reader()
    job = run_job(service, sweep_job(questions=3))
    assert (job.rag.sweep.effective_length, job.rag.sweep.advice) == (1024, [])
    assert (job.checks[-1].outcome, job.checks[-1].decided) == ("pass", False)


def test_what_the_model_already_knows_does_not_pass_for_reading(service, model, sweep_job):
    model.reply = reader(knows=range(VAULTS))
    job = run_job(service, sweep_job(questions=3))
    assert (job.rag.sweep.no_context.value, job.rag.sweep.lengths[0].score.value) == (1, None)
    assert (job.verdict, job.checks[-1].outcome) == ("inconclusive", "unmeasured")


def test_near_misses_are_mined_by_meaning_and_their_cost_is_measured(service, model, sweep_job):
    corpus, questions = made_up_set()
    near = Haystack(corpus, 200, DEFAULT_EMBEDDER, 42).near_misses(questions[0], 4)
    assert all("code of vault" in passage.text and code(0) not in passage.text for passage in near)
    model.reply = reader(lambda size, depth, text: near[3].text in text)
    job = run_job(service, sweep_job(questions=1, lengths=[1024], distractors=[0, 1, 4]))
    row = job.rag.sweep.lengths[0]
    assert (row.score.value, row.distractor_loss[1].value, row.distractor_loss[4].value) == (1, 0, 1)


def test_a_length_past_the_corpus_is_refused_and_never_padded(service, sweep_job):
    with pytest.raises(InputError, match=r"rag\.sweep\.lengths: 64K is longer than the corpus"):
        make_job(service, sweep_job(lengths=["64K"]))


@pytest.mark.parametrize("depth", [0, 0.25, 0.5, 1])
def test_a_prompt_fills_its_length_and_holds_the_answer_once(depth):
    corpus, questions = made_up_set()
    corpus["copy.txt"] = f"Remember {code(3)}."
    placer = Placer(Haystack(corpus, 200, "unused", 1), questions[3], 0, lambda m: len(m[0]["content"].split()))
    case, tokens = placer.place(2000, depth, 0)
    assert 1980 <= tokens <= 2000
    assert (case.messages[0]["content"].count(code(3)), case.depth) == (1, pytest.approx(depth, abs=0.01))
    with pytest.raises(TooFewPassagesError):
        placer.place(20_000, depth, 0)


def test_a_gold_passage_is_the_paragraph_or_else_whole_sentences():
    text = "Title\n\nOne comes first. The key is here, in two. Three is last.\n\nMore."
    span = Span(document="d", start=text.index("key"), end=text.index("key") + 3, text="key")
    question = Question(id="q", question="?", spans=[span, span])
    assert [passage.text for passage in gold_passages(question, {"d": text}, 100)] == [text.split("\n\n")[1]]
    assert [passage.text for passage in gold_passages(question, {"d": text}, 30)] == ["The key is here, in two."]


def test_cache_memory_is_given_only_where_a_plain_sum_holds():
    config = {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096}
    assert from_config(config) == 128 * 1024
    assert from_config(config | {"sliding_window": 4096}) is None


def test_a_sweep_that_failed_does_not_ship_for_want_of_a_production_length(service, model, sweep_job):
    model.truncate_at = 200
    job = run_job(service, sweep_job(questions=2) | {"context_length": None})
    assert (job.verdict, job.checks[-1].name) == ("inconclusive", "sweep_coverage")
    assert any("no context_length" in line for line in job.not_tested)


def test_a_reply_that_is_all_reasoning_is_counted_apart(service, model, sweep_job):
    model.thinking, model.thinking_tokens = "tags", 100_000  # more than a second try's room too
    job = run_job(service, sweep_job(questions=1) | {"model": {"url": model.url, "thinking_tokens": 20}})
    assert {problem.kind: problem.count for problem in job.problems}["cut_off_thinking"] == 8

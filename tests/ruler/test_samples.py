import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ruler
from ruler.errors import RulerError
from ruler.sources import v1
from tests.standins.model_server import PrefixCache
from tests.standins.ruler_solver import solve

V1 = [name for name, task in ruler.TASKS.items() if task.version == "v1"]


class Remote:
    """A tokenizer that is not ours, where each text would be a request."""

    name = "remote"

    def __init__(self, tokenizer):
        self.tokenizer, self.calls = tokenizer, 0

    def count(self, texts):
        self.calls += len(texts)
        return self.tokenizer.count(texts)

    def count_prompt(self, prompt):
        self.calls += 1
        return self.tokenizer.count_prompt(prompt)


@pytest.mark.parametrize("name", V1)
def test_a_sample_fills_its_length_and_a_perfect_reader_scores_100(name, make, smol):
    sample = make(name, 16384, 3)
    assert smol.count_prompt(sample.prompt) == sample.prompt_tokens
    assert 0.98 * 16384 <= sample.prompt_tokens + sample.max_tokens <= 0.9991 * 16384
    score = ruler.score(ruler.TASKS[name], sample, solve(sample.text))
    assert (score.official, score.strict) == (1, 1)
    assert bool(score.found) == ruler.TASKS[name].has_depth


@pytest.mark.parametrize("name", ruler.SUITES["v1"])
def test_every_task_works_at_1k(name, make, smol):
    for index in range(3):
        sample = make(name, 1024, index)
        assert smol.count_prompt(sample.prompt) + sample.max_tokens <= 1024
        assert ruler.score(ruler.TASKS[name], sample, solve(sample.text)).official == 1


@pytest.mark.parametrize("name", ["qa_1", "qa_2"])
def test_long_documents_do_not_leave_a_sample_short(name, make):
    assert all(0.98 * 16384 <= make(name, 16384, index).prompt_tokens + 32 <= 16384 for index in range(12))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["niah_single_2", "qa_1", "cwe"])
def test_a_length_past_the_end_of_the_data_is_still_filled(name, make):
    length = 700_000 if name == "niah_single_2" else 230_000
    sample = make(name, length)
    assert 0.98 * length <= sample.prompt_tokens + sample.max_tokens <= length
    assert bool(sample.substitutes) == (name == "cwe")


@pytest.mark.parametrize("name", ruler.SUITES["v1"])
def test_too_short_a_length_is_an_error_at_once(name, make):
    with pytest.raises(RulerError, match=rf"too short for {name}: its smallest prompt has .* Use a length over"):
        make(name, 200)


def test_qa_2_at_short_lengths_ends_for_every_question(make):
    assert all(
        make("qa_2", length, index).prompt_tokens <= length - 32 for length in (512, 2048) for index in range(25)
    )


@pytest.mark.parametrize("name", ruler.SUITES["v1"])
def test_a_remote_tokenizer_gives_the_same_prompt_in_few_calls(name, make, smol):
    remote, local = Remote(smol), make(name, 4096, 1)
    sample = ruler.make_sample(ruler.TASKS[name], 4096, 1, remote, ruler.Options())
    assert (sample.digest, sample.prompt_tokens) == (local.digest, local.prompt_tokens)
    assert sample.depths == pytest.approx(local.depths, abs=0.02)
    assert remote.calls <= 10


def test_a_sample_depends_on_its_arguments_alone(make):
    jobs = [(name, 2048, index) for name in ruler.SUITES["v1"] for index in range(3)]
    alone = [make(*job) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: make(*job), jobs[::-1])) == alone[::-1]
    assert len({sample.digest for sample in alone}) == len(jobs)
    assert make("vt", seed=1).digest != make("vt").digest


def test_prompts_change_only_with_the_generator_version(make):
    # Stored results make their prompts again. If this fails, raise GENERATOR_VERSION and update both.
    digests = "".join(make(name, 2048, 1).digest[:3] for name in ruler.SUITES["v1"])
    assert (ruler.provenance([], ruler.Options())["generator"], digests) == (
        1,
        "ca87c7a86c85bf1599c8d2871d27f8c3755c23a",
    )


def test_the_four_prefix_modes(make, smol):
    prefix = v1.wording().prefixes["freq_words_extraction"]
    modes = {mode: make("fwe", prefix=mode) for mode in ("prefill", "base", "in-user", "none")}
    user, begun = modes["prefill"].prompt.messages
    assert (user["role"], begun) == ("user", {"role": "assistant", "content": prefix})
    assert modes["base"].prompt.text.endswith("?" + prefix) and not modes["base"].prompt.messages
    assert modes["in-user"].text.endswith("?" + prefix) and len(modes["in-user"].prompt.messages) == 1
    assert prefix not in modes["none"].text and len(modes["none"].prompt.messages) == 1
    assert all(smol.count_prompt(sample.prompt) == sample.prompt_tokens for sample in modes.values())


def test_room_for_thinking_and_a_longer_reply_come_out_of_the_length(make):
    sample = make("vt", 8192, output_tokens=500, reserve_tokens=2000)
    assert sample.max_tokens == 500
    assert 8192 - 60 <= sample.prompt_tokens + 2500 <= 8192


@pytest.mark.parametrize("name", ["niah_multiquery", "niah_multikey_3", "vt", "qa_2_placed"])
def test_depth_is_the_share_of_the_contexts_tokens_before_the_evidence(name, make, smol):
    sample = make(name, 8192, 2)
    start, end = sample.context
    for depth, (first, last) in zip(sample.depths, sample.evidence, strict=True):
        before, after = smol.count([sample.text[start:first], sample.text[last:end]])
        assert depth == pytest.approx(before / (before + after), abs=0.002)


@pytest.mark.parametrize("name", ["niah_multivalue", "niah_multikey_2", "vt"])
def test_each_reference_stands_in_its_own_evidence(name, make):
    sample = make(name)
    for reference, (start, end) in zip(sample.references, sample.evidence, strict=True):
        assert reference in sample.text[start:end] and end - start < 100


@pytest.mark.parametrize("name", ["niah_single_1", "niah_multikey_2", "qa_1_placed"])
def test_any_run_of_samples_from_the_first_is_spread_over_all_depths(name, make):
    depths = [make(name, 4096, index).depths[0] for index in range(40)]
    for count in (10, 20, 40):
        assert max(abs(depth - (n + 0.5) / count) for n, depth in enumerate(sorted(depths[:count]))) < 1 / count + 0.07


def test_a_blind_spot_is_found_at_its_length_and_depth(make):
    task = ruler.TASKS["niah_multiquery"]

    def zones(length):
        found = {"first": [], "middle": [], "last": []}
        for index in range(20):
            sample = make(task.name, length, index)
            reply = solve(sample.text, lambda depth: len(sample.text) > 25_000 and 0.15 < depth < 0.85)  # noqa: B023
            for depth, credit in ruler.score(task, sample, reply).found:
                found[ruler.zone(depth)].append(credit)
        return [sum(credits) / len(credits) for credits in found.values()]

    assert zones(4096) == [1, 1, 1]
    assert zones(8192) == [1, pytest.approx(0.125, abs=0.1), 1]


@pytest.mark.parametrize(
    "name", ["niah_multikey_1", "niah_multikey_2", "niah_multikey_3", "qa_1", "qa_2", "qa_2_placed"]
)
def test_a_group_asks_different_questions_of_one_haystack(name, smol):
    task = ruler.TASKS[name]
    group = ruler.make_group(task, 8192, 1, 100, smol, ruler.Options())
    assert len(group) == len({sample.digest for sample in group}) == ruler.group_size(task, 8192) > 1
    assert len({sample.text[: sample.context[1]] for sample in group}) == 1
    assert ruler.make_group(task, 8192, 1, 2, smol, ruler.Options()) == group[:2]
    assert smol.count_prompt(group[-1].prompt) == group[-1].prompt_tokens
    for sample in group:
        assert 0.95 * 8192 < sample.prompt_tokens + sample.max_tokens <= 8192
        assert ruler.score(task, sample, solve(sample.text)).official == 1


@pytest.mark.parametrize("name", ["qa_1", "qa_2"])
def test_a_group_keeps_the_canonical_questions_and_where_their_gold_lies(name, make, smol):
    group = ruler.make_group(ruler.TASKS[name], 16384, 1, 6, smol, ruler.Options())
    first = ruler.group_size(ruler.TASKS[name], 16384)
    assert [sample.references for sample in group] == [make(name, 16384, first + n).references for n in range(6)]
    if name == "qa_1":
        places = [sample.evidence[0][0] / len(sample.text) for sample in group]
        assert max(places) - min(places) < 0.1


@pytest.mark.parametrize("name", ["niah_single_2", "niah_multiquery", "niah_multivalue", "vt", "cwe", "fwe"])
def test_a_task_that_cannot_be_asked_twice_has_groups_of_one(name, make, smol):
    assert ruler.make_group(ruler.TASKS[name], 4096, 2, 10, smol, ruler.Options()) == [make(name, 4096, 2)]


@pytest.mark.parametrize("name", ["niah_single_2", "niah_multikey_1", "niah_multikey_2", "fwe"])
def test_the_computed_share_is_what_a_prefix_cache_leaves(name, make):
    cache = PrefixCache()
    left = [1 - cache.share_seen(make(name, 4096, index).text) for index in range(30)]
    assert sum(left) / len(left) == pytest.approx(ruler.computed_share(ruler.TASKS[name]), abs=0.08)


@pytest.mark.parametrize(
    "documents",
    ["Returns take 30 days.\r\n\r\nAsk {us} first! ", "退货需要三十天。请先联系我们！", "id=7 ok " * 900, "x" * 5000],
)
def test_the_users_own_documents_are_repeated_to_fill_the_length(documents, make, smol):
    samples = [make("niah_single_2", 4096, index, documents=documents) for index in range(5)]
    for sample in samples:
        assert documents[:4] in sample.text
        assert 0.98 * 4096 <= smol.count_prompt(sample.prompt) + 128 <= 4096
        assert solve(sample.text) == sample.references[0]
    assert max(s.depths[0] for s in samples) - min(s.depths[0] for s in samples) > 0.6
    made = ruler.provenance([ruler.TASKS["niah_single_2"]], ruler.Options(documents=documents))
    assert made["substitutes"] and "documents" in made["data"]


@pytest.mark.parametrize(
    "bad", [{"prefix": "chat"}, {"output_tokens": 0}, {"reserve_tokens": -1}, {"documents": " \n"}]
)
def test_bad_options_are_named(bad):
    with pytest.raises(RulerError, match=next(iter(bad))):
        ruler.Options(**bad)


def test_provenance_has_the_published_checksums():
    made = ruler.provenance(map(ruler.resolve_task, ruler.SUITES["v1"]), ruler.Options())
    assert made["substitutes"] == []
    assert made["data"]["PaulGrahamEssays.json"] == "8d8494303fb8b444e4ca159160ff60926765d4a1d7cb97ba456305190214e8d0"
    assert made["data"]["squad.json"] == "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8"
    assert made["data"]["hotpotqa.json"] == "4e9ecb5c8d3b719f624d66b60f8d56bf227f03914f5f0753d6fa1b359d7104ea"


def test_the_error_type_is_cheap_to_import():
    code = "import sys, ruler.errors; print(sorted({'numpy', 'pydantic', 'tokenizers'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"

import re
from collections import Counter

import pytest

import ruler
from ruler.errors import RulerError
from ruler.sources import v1


def items(sample):
    parts = re.split(r"(?:^|\n\n)\w+ (\d{7}):[ \n]", sample.text[slice(*sample.context)])
    return list(zip(parts[1::2], parts[2::2], strict=True))


def request(sample):
    return sample.text.rpartition("\n\n")[2]


@pytest.mark.parametrize("name", ruler.SUITES["v2"])
def test_the_length_bounds_the_prompt_alone_and_the_references_score_100(name, make, smol, v2_data):
    task, sample = ruler.TASKS[name], make(name, 8192, 2, data_dir=v2_data, reserve_tokens=1000)
    assert 0.97 * 8192 <= smol.count_prompt(sample.prompt) == sample.prompt_tokens <= 8192
    assert (sample.max_tokens, len(sample.prompt.messages)) == (16384, 1)
    reply = f"\\boxed{{{sample.references[0]}}}" if task.scorer == "choice" else "\n".join(sample.references)
    score = ruler.score(task, sample, reply)
    assert (score.official, score.strict) == (1, 1)
    assert score.found == [(depth, 1) for depth in sample.depths] != []
    assert ruler.score(task, sample, sample.text).strict == 0


def test_every_task_has_wording_of_its_own(make, v2_data):
    samples = [make(name, data_dir=v2_data) for name in ruler.SUITES["v2"]]
    frames = {
        re.sub(r"\d+", "", sample.text[: sample.context[0]] + sample.text[sample.context[1] :][:45])
        for sample in samples
    }
    assert len(frames) >= 11


def test_decoys_come_in_fours_with_ten_digits(make, v2_data):
    sample = make("mv_niah_basic", data_dir=v2_data)
    keys = Counter(re.findall(r"for (.+) is: \d{10}\.", sample.text))
    assert sum(count != 4 for count in keys.values()) <= 1 and len(keys) > 30


def test_the_ordinal_picks_the_target_among_its_namesakes(make, v2_data):
    ranks = set()
    for index in range(12):
        sample = make("mv_niah_hard", 2048, index, data_dir=v2_data)
        rank, wanted = re.search(r"(\d)(?:st|nd|rd|th) \(.+\) \w+ (\d{7})", request(sample)).groups()
        assert [text for label, text in items(sample) if label == wanted][int(rank) - 1] == sample.references[0]
        ranks.add(rank)
    assert ranks == set("1234")


def test_all_namesakes_are_to_be_copied(make, v2_data):
    sample = make("mv_niah_easy", data_dir=v2_data)
    assert [text for label, text in items(sample) if label in request(sample)] == list(sample.references)


@pytest.mark.parametrize(("name", "copies"), [("mk_niah_medium", 2), ("mk_niah_hard", 1)])
def test_five_examples_come_from_the_context_and_the_letter_is_right(name, copies, make, v2_data):
    sample = make(name, data_dir=v2_data)
    listed = dict(items(sample))
    *examples, target = dict.fromkeys(re.findall(r"\d{7}", sample.text[sample.context[1] :]))
    assert [sample.text.count(listed[label]) for label in examples] == [copies] * 5
    question, *choices = re.split(r" [A-D]\. ", listed[target])
    assert int(choices["ABCD".index(sample.references[0])]) == sum(map(int, re.findall(r"\d+", question)))


def test_documents_are_named_by_their_ids(make, v2_data):
    source = v1.hotpotqa()
    gold = [source.documents[number] for number in source.queries[4].gold]
    quoted, relevant = make("qa_basic", index=4, data_dir=v2_data), make("qa_easy", index=4, data_dir=v2_data)
    assert [dict(items(quoted))[label] for label in quoted.references] == gold[:1]
    assert [dict(items(relevant))[label] for label in relevant.references] == gold
    assert {text for _, text in items(quoted)} > {source.documents[number] for number in source.queries[4].own}


@pytest.mark.parametrize("name", ["mk_niah_basic", "mv_niah_basic", "qa_hard"])
def test_groups_share_their_haystack(name, smol, v2_data):
    group = ruler.make_group(ruler.TASKS[name], 8192, 0, 3, smol, ruler.Options(data_dir=v2_data))
    assert len({sample.text[: sample.context[1]] for sample in group}) == 1
    assert len({sample.references for sample in group}) == 3


def test_substitutes_are_labelled_where_they_are_used(v2_data):
    def labels(name):
        return ruler.provenance([ruler.TASKS[name]], ruler.Options(data_dir=v2_data))["substitutes"]

    assert labels("mk_niah_basic") == []
    assert labels("mk_niah_easy") == ["sums.jsonl in place of MMLU"]
    assert "HotpotQA" in labels("qa_hard")[0]


def test_missing_data_names_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("LEADLINE_RULER_DATA", str(tmp_path))
    ruler.check_data(map(ruler.resolve_task, ruler.SUITES["v1"]), ruler.Options())
    with pytest.raises(RulerError, match=rf"not in {tmp_path}\. Run: leadline ruler fetch$"):
        ruler.check_data([ruler.TASKS["qa_hard"]], ruler.Options())

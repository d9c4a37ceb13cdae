"""The distributions of RULER v1."""

import hashlib
import math
import re
from collections import Counter
from random import Random

import pytest

import ruler
from ruler.generators.base import Draw, places
from ruler.sources import v1
from ruler.sources.prose import prose, split_sentences


def context(sample):
    return sample.text[slice(*sample.context)]


def test_output_limits_and_references(make):
    found = {name: (make(name).max_tokens, len(make(name).references)) for name in ruler.SUITES["v1"]}
    needles = {f"niah_{kind}_{n}": (128, 1) for kind in ("single", "multikey") for n in (1, 2, 3)}
    assert found == needles | {
        "niah_multivalue": (128, 4),
        "niah_multiquery": (128, 4),
        "vt": (30, 5),
        "cwe": (120, 10),
        "fwe": (50, 3),
        "qa_1": (32, 4),
        "qa_2": (32, 1),
    }


def test_the_data_has_its_published_sizes():
    assert [len(v1.words(*kinds)) for kinds in (["adjective"], ["noun"], ["noun", "adjective", "verb"])] == [
        910,
        6782,
        8166,
    ]
    assert (len(v1.squad().queries), len(v1.squad().documents)) == (5928, 1204)
    assert (len(v1.hotpotqa().queries), len(v1.hotpotqa().documents)) == (7405, 66635)
    assert all(query.gold for query in v1.hotpotqa().queries)


def test_the_essays_are_in_rulers_current_order():
    text = v1.essays()
    assert len(text) == 3048882
    assert hashlib.sha256(text[:643830].encode()).hexdigest().startswith("b3a70ebc054f2eab5057baf3c4b7e857")


def test_the_essays_are_cut_only_before_spaces():
    sentences = prose(None).opening(3_100_000)
    assert all(sentence[0] == " " and sentence[-1] != " " for sentence in sentences)


def test_sentences():
    text = ' Dr. No met J. Smith, e.g. at 3.5 p.m. sharp... or so. "Why?" He left!'
    assert list(split_sentences(text)) == [
        " Dr. No met J. Smith, e.g. at 3.5 p.m. sharp... or so.",
        ' "Why?"',
        " He left!",
    ]


def test_an_essay_haystack_is_the_start_of_the_essays_with_needles_between_sentences(make):
    sample = make("niah_multivalue", 4096, 5)
    text = context(sample)
    for start, end in sample.evidence:
        text = text.replace(sample.text[start:end], "")
    assert " ".join(v1.essays()[:50_000].split()).startswith(" ".join(text.split()))


def test_one_answer_is_asked_for_in_the_singular(make):
    one, four = make("niah_multikey_1"), make("niah_multiquery")
    assert one.prompt.messages[1]["content"].endswith(" is") and "numbers" not in one.text[: one.context[0]]
    assert four.prompt.messages[1]["content"].endswith(" are")
    assert re.search(r"for [^,]+, [^,]+, [^,]+, and \S+", four.text[four.context[1] :])
    assert len(re.findall(r": \d{7}\.", context(one))) == 4


def test_decoys_are_needles_with_other_keys(make):
    sample = make("niah_multikey_3")
    uuid = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
    pairs = [re.findall(uuid, line) for line in context(sample).split("\n")]
    assert len(dict(pairs)) == len(pairs) > 30
    assert dict(pairs)[re.search(uuid, sample.text[sample.context[1] :])[0]] == sample.references[0]


def test_a_needle_is_never_the_last_line(make):
    samples = [make("niah_single_1", 1024, index) for index in range(60)]
    assert all(context(sample).endswith("\n" + v1.wording().noise) for sample in samples)
    assert min(sample.depths[0] for sample in samples) == 0


def test_depths_within_a_sample_are_uniform_and_independent():
    drawn = [Draw("t", 4096, 7, 1, 0, None, ruler.Options(seed=seed)).depths(2) for seed in range(3000)]
    cells = Counter(tuple(places(depths, 4)) for depths in drawn)
    assert len(cells) == 12 and all(190 < count < 310 for count in cells.values())


def test_a_chain_is_in_order_and_follows_one_worked_example(make, smol):
    sample = make("vt", 4096, 1)
    names = sample.references
    statements = [line for line in context(sample).split("\n") if line != v1.wording().noise]
    assert re.fullmatch(rf"VAR {names[0]} = \d{{5}}", statements[0])
    assert statements[1:] == [f"VAR {names[n + 1]} = VAR {names[n]} " for n in range(4)]
    example = re.match(r"(.*:) ( [A-Z]{3}){5}\n\n", sample.text, re.DOTALL)
    assert 470 <= smol.count([example[1]])[0] <= 500
    other = make("vt", 4096, 2).text[: example.end()]
    assert other != example[0] and re.sub(r"[A-Z]{3}|\d", "", other) == re.sub(r"[A-Z]{3}|\d", "", example[0])


@pytest.mark.parametrize(("length", "repeats", "example"), [(4096, (30, 3), 190), (4095, (6, 1), 40)])
def test_common_words(length, repeats, example, make):
    sample = make("cwe", length)
    items = re.findall(r"(\d+)\. (.+?)(?= \d+\. |$)", context(sample))
    counts = Counter(word for _, word in items)
    assert [int(number) for number, _ in items] == list(range(1, len(items) + 1))
    assert {counts.pop(word) for word in sample.references} == {repeats[0]}
    assert set(counts.values()) == {repeats[1]}
    assert len(re.findall(r"\d+\. ", sample.text.split("\n")[1])) == example


def test_frequent_words_follow_the_zeta_law(make):
    sample = make("fwe", 16384)
    ranked = Counter(context(sample).split(" ")).most_common()
    assert [word for word, _ in ranked[:4]] == ["...", *sample.references]
    total = ranked[0][1] * math.pi**2 / 6
    assert [100 * count / total for _, count in ranked[:5]] == pytest.approx([60.8, 15.2, 6.8, 3.8, 2.4], abs=0.08)


@pytest.mark.parametrize(("name", "source"), [("qa_1", v1.squad), ("qa_2", v1.hotpotqa)])
def test_qa_takes_questions_in_file_order_under_rulers_fixed_shuffle(name, source, make):
    sample, query = make(name, 16384, 7), source().queries[7]
    assert sample.text.endswith(query.text) and sample.references == query.answers and sample.depths == ()
    documents = re.split(r"(?:^|\n\n)\w+ \d+:\n", context(sample))[1:]
    order = list(range(len(documents)))
    Random(42).shuffle(order)
    assert [documents[order.index(n)] for n in range(len(query.own))] == [source().documents[n] for n in query.own]
    assert len(set(documents)) == len(documents)

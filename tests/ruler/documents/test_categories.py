"""HELMET's loaders and scorers, on made-up files of the makers' schemas."""

import math
import re
from collections import Counter

import pytest

from ruler.documents import files
from ruler.documents.cases import SuiteCase
from ruler.documents.helmet import cite, icl, longqa, rag, rerank, summ
from ruler.documents.helmet.wording import MakersCode, render
from ruler.documents.scoring import cut_matters, graded, score
from ruler.errors import RulerError
from tests.ruler.documents.loading import load
from tests.standins.benchmark_files import helmet_rows, write
from tests.standins.helmet_files import book_row, cited_row, classification_files, query_row
from tests.standins.serving import LoopbackServer, Response

RANKED = [graded("7", 3), graded("12", 1)]


@pytest.mark.parametrize("marked_by", ["has_answer", "positive_ctxs", "nothing"])
@pytest.mark.parametrize("length", [131072, 128000])
def test_rag_is_cut_to_fit_and_keeps_the_gold_passage(tmp_path, marked_by, length):
    rows = list(helmet_rows("nq", [1], depths=(0, 600, 999), passages=1000))
    for row in rows if marked_by != "has_answer" else ():
        gold = [passage for passage in row["ctxs"] if passage.pop("has_answer")]
        row["positive_ctxs"] = gold if marked_by == "positive_ctxs" else []
    write(tmp_path / "nq-dev-multikilt_1000_k1000_dep6.jsonl", rows)
    cases, labels = load(rag, tmp_path, length, room=6400)
    assert all(6350 < case.tokens <= 6400 and "is Gull1." in case.text for case in cases)
    assert not any("(T998)" in case.text for case in cases)
    zones = [None] * 3 if marked_by == "nothing" else ["first", "middle", "last"]
    assert [case.groups.get("depth") for case in cases] == zones
    assert re.search("3 of the 3 prompts were cut to fit, to (79|80)% of their context", labels)


def test_a_cut_leaves_a_perfect_ranking_within_reach(tmp_path):
    write(tmp_path / "test_reranking_data_k50_dep3.jsonl", [query_row(1, 50)])
    (case,), labels = load(rerank, tmp_path, room=200)
    shown = re.findall(r"Passage (\d+)", case.text)
    assert len(shown) < 20
    assert score(case.scorer, " > ".join(reversed(shown)), case.references) == 1
    assert "no demonstrations" in labels


def test_shots_are_balanced_and_each_question_has_its_own_numbering(tmp_path):
    cases, labels = load(icl, classification_files(tmp_path), samples=12)
    assert Counter(case.part for case in cases) == dict.fromkeys(icl.SETS, 12) | {"NLU": 3}
    for case in cases:
        shots = Counter(re.findall(r"of a (\w+)\nclass: (\d+)", case.text))
        assert (shots.total(), len(shots)) == (icl.SETS[case.part].shots[0], 3)
        assert max(shots.values()) - min(shots.values()) <= 1
        assert (case.question.split()[-1], case.references[0]) in shots
    assert len({case.references[0] for case in cases if "gull" in case.question}) == 3
    assert "BANKING77 has 3 classes here, where the official one has 77" in labels


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train.csv", "text;category\na;b\n", "should begin with the columns text,category"),
        ("test.csv", "text,category\nwell, why,b\n", "line 2: 3 fields under 2 columns"),
        ("TREC_10.label", "NUM:date When ?\nWho ?\n", "line 2: expected a class"),
        ("data_oos_plus.json", "{}", "train: Field required"),
    ],
)
def test_a_bad_classification_file_is_named_with_its_place(tmp_path, name, content, message):
    (classification_files(tmp_path) / name).write_text(content)
    with pytest.raises(RulerError, match=f"{name}.* {message}"):
        load(icl, tmp_path)


def test_the_classification_sets_are_downloaded_once(tmp_path, monkeypatch):
    served, asked = classification_files(tmp_path / "served"), []

    def serve(call):
        asked.append(path := served / call.path.rpartition("/")[2])
        return Response(path.read_bytes()) if path.exists() else Response(b"", 404)

    monkeypatch.setenv("LEADLINE_RULER_DATA", str(tmp_path / "cache"))
    with LoopbackServer(serve) as host:
        monkeypatch.setattr(files, "_GITHUB", host.origin)
        monkeypatch.setattr(icl, "_TREC", host.origin)
        assert load(icl, None, samples=1)[0] == load(icl, None, samples=1)[0] == load(icl, served, samples=1)[0]
    assert sorted(path for path in asked if path.exists()) == sorted(served.iterdir())


def test_a_book_loses_its_end_and_is_never_its_own_demonstration(tmp_path):
    rows = [book_row(number) for number in range(9)]
    cases, labels = load(longqa, write(tmp_path / "longbook_qa_eng.jsonl", rows), samples=4, room=2000)
    for case in cases:
        assert 1970 < case.tokens <= 2000
        assert (case.text.count("A: Ada"), case.text.count(case.references[0])) == (2, 1)
        assert case.text.endswith(" [cut here]\n\nQ: Who is the keeper?")
    assert "leaves out NarrativeQA, ∞Bench choice" in labels
    fewer, _ = load(longqa, write(tmp_path / "longbook_qa_eng.jsonl", rows[::-1]), samples=2, room=2000)
    assert fewer == cases[:2]


def test_missing_and_broken_files_name_the_fix(tmp_path):
    with pytest.raises(RulerError, match=r"none of this category's files .*multi_lexsum_val\.jsonl"):
        load(summ, tmp_path)
    with pytest.raises(RulerError, match=r"line 1: .*not among its options"):
        load(longqa, write(tmp_path / "longbook_choice_eng.jsonl", [book_row(0, options=list("wxyz"))]))
    path = write(tmp_path / "asqa_eval_gtr_top2000.json", [cited_row(0), cited_row(1)])
    path.write_text(path.read_text()[:-99])
    with pytest.raises(RulerError, match="not whole JSON"):
        load(cite, tmp_path)


def test_the_makers_texts_are_found_by_name_or_by_shape_and_look_nothing_up():
    code = MakersCode(
        "data.py",
        'rubric = "{{x}} {text} {text.__class__}"\n'
        "def load(rows, mark=' ...'):\n"
        '    form = "a {id}" if rows else "b {id}"\n'
        '    return "See " + ",".join(f"{row.q} is {row.a}" for row in rows) + " now"\n',
    )
    assert (code.named("load", "form", "{id}", nth=1), code.default("load", "")) == ("b {id}", " ...")
    assert (code.like("load", "{0}"), code.like("load", "{0}{1}")) == ("See {0} now", "{0} is {1}")
    assert render(code.named(None, "rubric", "{text}"), text="{{text}}") == "{x} {{text}} {text.__class__}"
    with pytest.raises(RulerError, match="does not hold HELMET's prompts"):
        code.named("load", "form", "{other}")


@pytest.mark.parametrize(
    ("scorer", "reply", "references", "expected"),
    [
        ("label", "label: Label: 12.\nlabel: 3", ["12"], 1),
        ("label", "label: 12 label: 3", ["3"], 0),
        ("label", "312", ["12"], 0),
        ("ranking", "Top 2: [ID: 7] > ID12 > 7", RANKED, 1),
        ("ranking", "5 > 5 > 7\n7 > 12 > 1 > 2", RANKED, (3 / math.log2(3)) / (3 + 1 / math.log2(3))),
        ("ranking", "none", RANKED, 0),
        ("option", "Answer: (A)", ["A", "A. Bo"], 1),
        ("option", "It must be b. bo, surely", ["B", "B. Bo"], 1),
        ("option", "It must be B", ["B", "B. Bo"], 0),
        ("option", "", ["A", "A. Bo"], 0),
        ("share_found", "12 and\n34", ["12", "34", "56", "78"], 0.5),
        ("anywhere", "It is:\nAB-cd", ["ab-cd"], 1),
    ],
)
def test_rules(scorer, reply, references, expected):
    assert score(scorer, reply, references, "label:") == pytest.approx(expected)


def test_a_reply_that_runs_on_past_all_that_is_scored_is_not_reported_as_cut_off():
    assert not cut_matters("ranking", " > ".join(map(str, range(11))), 0.5)
    assert not cut_matters("share_found", "12, and so", 1)
    assert cut_matters("ranking", "1 > 2 >", 0.5)


def test_rouge_counts_stems_in_order():
    case = SuiteCase(id="", question="", text="", references=["she keeps lamps", "no"], scorer="rouge")
    assert longqa.grade(case, "Well. Answer: keeping the lamp she", None).score == pytest.approx(4 / 7)


class HasItsNames:
    def entails(self, premise, claim):
        return all(name in premise for name in re.findall("gull|tern|skua", claim))


@pytest.mark.parametrize(
    ("scorer", "reply", "expected"),
    [
        ("cited_prose", "A gull and a tern sit [1][2].", (1, 1, 1)),
        ("cited_prose", "A gull sits [1][3].\nA skua sits [1]. It is cold.", (0.5, 1 / 3, 1 / 3)),
        ("cited_prose", "A gull sits [3][3][3][1].", (0.5, 0, 0)),
        ("cited_prose", "A gull sits [1]. A tern sits [9]. A tern flies [99].", (1, 1 / 3, 1 / 2)),
        ("cited_list", "The gull [1], skua [2], a tern there [2].", (0.5, 2 / 3, 2 / 3)),
        ("cited_list", "", (0, 0, 0)),
    ],
)
def test_correctness_and_citation_recall_and_precision(scorer, reply, expected):
    material = {"golds": [["Gull", "mew"], ["tern"]], "passages": ["gull", "tern", "rain"], "retrieved": 10}
    case = SuiteCase(id="", question="Who?", text="", references=[], scorer=scorer, material=material)
    grade = cite.grade(case, reply, HasItsNames())
    assert (*grade.measures.values(), grade.score) == pytest.approx((*expected, sum(expected) / 3))

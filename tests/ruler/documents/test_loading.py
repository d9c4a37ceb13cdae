"""The loaders, on made-up files of the makers' schemas."""

import json
import re
import tarfile

import pytest

from ruler.documents import files, longbench
from ruler.documents.helmet import rag as helmet_rag
from ruler.errors import RulerError
from tests.ruler.documents.loading import load
from tests.standins.benchmark_files import FILLER, helmet_folder, pro_row, v2_row, write
from tests.standins.serving import LoopbackServer, Response

TEMPLATE = 'Text: $DOC$\n$Q$ $C_A$/$C_B$/$C_C$/$C_D$\nSay: "I pick (a letter)".'
CODE = """
raise SystemExit("this file is never run")
def load_qa(dataset):
    if dataset:
        user_template = "Unusual {demos}{context}{question}"
    else:
        user_template = "Go.\\n{demos}{context}|{question}"
    system_template = "So:"
    demo_template = "{documents}|{question}={answer}"
    passage_template = "<{title}>"
def load_other():
    system_template = "No:"
"""


def test_rows_that_are_too_long_are_left_out_and_counted(tmp_path):
    rows = [v2_row(0), v2_row(1, context=FILLER * 50), v2_row(2, context=FILLER * 5000), v2_row(3)]
    data = write(tmp_path / "data.json", rows)
    cases, labels = load(longbench.V2, data, 200)
    assert sorted(case.id for case in cases) == ["v0", "v3"]
    for words in ("2 of the 4 questions drawn were left out", "Questions: 2, where the official", "own words"):
        assert words in labels
    with pytest.raises(RulerError, match="none of the 4 questions fits"):
        load(longbench.V2, data, 20)


def test_the_draw_depends_on_the_seed_and_not_on_the_file(tmp_path):
    rows = [v2_row(number) for number in range(30)]
    lines = tmp_path / "b.jsonl"
    lines.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, reversed(rows))))
    first = load(longbench.V2, write(tmp_path / "a.json", rows), samples=5)[0]
    assert len(first) == 5
    assert first == load(longbench.V2, lines, samples=5)[0] != load(longbench.V2, lines, samples=5, seed=2)[0]


def test_the_makers_prompt_is_read_from_the_folder_and_a_document_is_left_as_it_is(tmp_path):
    write(tmp_path / "data.json", [v2_row(0, context=" Pay $Q$ \\1 now. ")])
    (tmp_path / "0shot.txt").write_text(TEMPLATE)
    (case,), labels = load(longbench.V2, tmp_path)
    assert case.text.startswith("Text: Pay $Q$ \\1 now.\nWhich door is open in house 0? Door A/Door B")
    assert (case.cue, "own words" in labels) == ("I pick", False)
    (tmp_path / "0shot.txt").write_text("404")
    with pytest.raises(RulerError, match="not LongBench v2's prompt"):
        load(longbench.V2, tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no rows"),
        ("[{", "not JSON"),
        ("[3]", "row 1: the row"),
        (json.dumps(v2_row(0)) + "\n" + json.dumps(v2_row(1, answer="E")), "line 2: answer"),
        (json.dumps([pro_row(0)]), "row 1: _id: Field required"),
        (json.dumps([v2_row(0), v2_row(0)]), "2 rows have the id 'v0'"),
    ],
)
def test_a_bad_file_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "data.json").write_text(content)
    with pytest.raises(RulerError, match=message):
        load(longbench.V2, tmp_path)


def test_each_task_of_pro_has_its_scorer_and_summaries_are_labelled(tmp_path):
    wanted = {"T1.1": "ndcg", "T6.1": "line_recall", "T6.2": "line_f1", "T6.3": "ordered_pairs", "T11.2": "first_line"}
    rows = [pro_row(code, f"{code} Name") for code in (*wanted, "T4.1")]
    cases, labels = load(longbench.PRO, write(tmp_path / "pro.json", rows))
    assert {case.id[1:]: case.scorer for case in cases} == wanted
    assert cases[0].text == f"{FILLER * 5}\n\n\n\n{cases[0].question}"
    assert "(T4, 1 rows) are left out" in labels
    with pytest.raises(RulerError, match="known code"):
        load(longbench.PRO, write(tmp_path / "pro.json", [pro_row(0, "T12.1 New")]))


def test_helmet_asks_each_question_at_every_depth_with_two_other_questions_shown(tmp_path):
    helmet_folder(tmp_path)
    (tmp_path / "data.py").write_text(CODE)
    cases, labels = load(helmet_rag, tmp_path)
    rare = [case for case in cases if case.part == "PopQA"]
    assert (len(cases), sorted({case.id for case in rare})) == (12 + 12 + 8 + 9, ["1", "2", "3"])
    assert [case.groups["depth"] for case in rare[:3]] == ["first", "middle", "last"]
    for case in cases:
        assert case.prompt.text.startswith("Go.\n<")
        assert case.text.endswith(f"|{case.question}\nSo:")
        assert (case.text.count("=Gull"), len(re.findall(rf"{case.question}\b", case.text))) == (2, 1)
    assert "own words" not in labels


def test_helmet_says_what_it_lacks(tmp_path):
    helmet_folder(tmp_path)
    labels = load(helmet_rag, tmp_path / "kilt" / "nq-dev-multikilt_1000_k50_dep6.jsonl", 32768)[1]
    for words in ("leaves out TriviaQA, HotpotQA, PopQA", "no demonstrations for Natural", "50 passages are used at"):
        assert words in labels
    with pytest.raises(RulerError, match="_k220_"):
        load(helmet_rag, tmp_path, 40_000)


def test_with_no_data_the_archive_is_unpacked_once_and_the_prompt_is_downloaded(tmp_path, monkeypatch):
    archive, asked = tmp_path / "data.tar.gz", []
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(helmet_folder(helmet_folder(tmp_path / "data"), passages=105), "data")
    monkeypatch.setenv("LEADLINE_RULER_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *names, **_: asked.append(names) or archive)
    with LoopbackServer(lambda call: Response(CODE.encode())) as github:
        monkeypatch.setattr(files, "_GITHUB", github.origin)
        assert load(helmet_rag, None, 16384)[0][0].text.startswith("Go.")
    with LoopbackServer(lambda call: Response(b"", 404)) as github:
        monkeypatch.setattr(files, "_GITHUB", github.origin)
        assert "own words" in load(helmet_rag, None, 16384)[1]
    assert asked == [("princeton-nlp/HELMET", "data.tar.gz")]
    assert len(list((tmp_path / "cache" / "helmet").iterdir())) == 8


def test_a_failed_download_names_the_fix(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(RulerError, match=r"longbench_pro\.json .* name it in `data`"):
        load(longbench.PRO, None)

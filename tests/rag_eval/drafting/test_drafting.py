"""Drafting, with a scripted model that reads its prompts."""

import csv
import json
import re
from collections import Counter

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.drafting.drafter import Drafter, spread_passages
from rag_eval.drafting.prompts import Written
from rag_eval.drafting.sheet import Sheet
from rag_eval.reading.checking import check_set
from rag_eval.reading.corpus import read_corpus
from rag_eval.reading.questions import read_questions
from rag_eval.records import Question, Span
from tests.driving import command

FILLER = "Nothing else of note was recorded by the keeper during that long and uneventful season. "
CORPUS = {
    f"log{book}.md": "\n\n".join(
        f'Vault {vault} uses code {7000 + vault}. Its "spare", près de la porte, is {8000 + vault}. {FILLER * 8}'
        for vault in range(10 * book, 10 * book + 10)
    )
    for book in range(1, 5)
}
WORDINGS = {
    "extractive": "What unlocks strongroom {}?",
    "abstractive": "How would anybody enter strongroom {}?",
    "multi_hop": "Which digits unlock strongrooms {} and {}?",
    "aggregation": "List every combination for strongroom {}.",
}


def author(text):
    if "Which sentences, if any" in text:
        return '{"sentences": []}'
    if text.startswith("Notes:"):
        return " and ".join(re.findall(r"\d{4}", text))
    if not (kind := re.search(r"question of the kind (\w+)", text)):
        return "I do not know." if "Question: " in text else None
    facts = re.findall(r"\[(\d+)\] Vault (\d+) uses code (\d+)", text)
    numbers, vaults, codes = [int(fact[0]) for fact in facts], [fact[1] for fact in facts], [fact[2] for fact in facts]
    if kind[1] == "unanswerable":
        topic = "".join(chr(97 + 2 * int(digit)) * 6 for digit in vaults[0])
        return json.dumps({"question": f"Who built {topic} {vaults[0]}?", "answer": "", "sentences": []})
    if kind[1] == "aggregation":
        numbers, codes = [numbers[0], numbers[0] + 1], [codes[0], str(int(codes[0]) + 1000)]
    written = {"question": WORDINGS[kind[1]].format(*vaults), "answer": " and ".join(codes), "sentences": numbers}
    return f"```json\n{json.dumps(written)}\n```"


def draft(ask, count):
    drafter = Drafter(CORPUS, lambda call: ask(call.text), keywords_only=True)
    return drafter, list(filter(None, drafter.draft(count)))


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    for name, text in CORPUS.items():
        (tmp_path / "docs" / name).write_bytes(text.replace("\n", "\r\n").encode())
    return tmp_path / "docs"


def test_fifty_questions_of_every_type_with_proven_spans_and_near_misses():
    drafter, drafted = draft(author, 50)
    kinds = Counter(question.type for question in drafter.kept)
    assert kinds == {"extractive": 15, "abstractive": 10, "multi_hop": 10, "aggregation": 5, "unanswerable": 10}
    assert check_set(drafter.kept, CORPUS).faults == []
    assert all(item.near_miss and (item.question.answer or "?") not in item.near_miss.text for item in drafted)


def test_passages_go_round_positions_and_documents():
    first = spread_passages(CORPUS, 1)[:20]
    fifths = Counter(5 * (p.start + p.end) // (2 * len(CORPUS[p.document])) for p in first)
    assert (set(fifths.values()), set(Counter(p.document for p in first).values())) == ({4}, {5})


def changed(**changes):
    def ask(text):
        reply = author(text)
        if "of the kind extractive" not in text:
            return reply
        written = json.loads(reply.strip("`json\n"))
        return json.dumps(written | {k: v(written) if callable(v) else v for k, v in changes.items()})

    return ask


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (changed(question="The vault uses what code?"), "copies the words of its passage"),
        (changed(question="What unlocks it, according to the passage?"), "makes no sense without its passage"),
        (changed(question="=HYPERLINK(1) is what?"), "not in the form asked for"),
        (changed(sentences=[99]), "not in the form asked for"),
        (changed(sentences=[0]), "not in the form asked for"),
        (changed(sentences=[]), "too little evidence for its type"),
        (changed(sentences=[2]), "its quote is not in its evidence"),
        (changed(answer=lambda written: written["answer"][1:]), "its quote is not in its evidence"),
        (changed(answer="Yes"), "answered by a yes or a no"),
        (lambda text: '{"question": "What unlocks the', "not in the form asked for"),
        (lambda text: None, "a request failed"),
        (lambda text: "7" if text.startswith("Notes") else author(text), "its evidence does not give its answer"),
    ],
)
def test_a_bad_question_is_dropped_and_counted_and_nothing_takes_its_place(ask, reason):
    drafter, drafted = draft(ask, 1)
    assert (drafted, drafter.dropped) == ([], {reason: 6})


def test_a_question_that_the_model_knows_without_context_is_kept_and_tagged():
    drafter, _ = draft(lambda t: " ".join(map(str, range(7000, 7050))) if t.startswith("Answer") else author(t), 1)
    assert (drafter.kept[0].tags, drafter.dropped) == (["model-written", "known-without-context"], {})


def test_tries_that_run_side_by_side_keep_no_duplicate():
    drafter = Drafter(
        CORPUS, lambda call: changed(question="What unlocks the strongroom?")(call.text), keywords_only=True
    )
    list(drafter.draft(10, at_once=4))
    assert len({question.question for question in drafter.kept}) == len(drafter.kept) and drafter.dropped["duplicate"]


def test_duplicates_answered_unanswerables_and_single_hops_are_dropped():
    def ask(text):
        if "Which sentences, if any" in text:
            return '{"sentences": [3]}'
        if text.startswith("Notes") and (vaults := re.search(r"strongrooms (\d+) and (\d+)", text)):
            return f"70{vaults[1]} and 70{vaults[2]}"
        return changed(question="What unlocks the strongroom?")(text)

    drafter, _ = draft(ask, 6)
    assert [question.type for question in drafter.kept] == ["extractive", "abstractive", "aggregation"]
    assert sorted(drafter.dropped.items()) == [
        ("duplicate", 11),
        ("meant to be unanswerable, but the corpus answers it", 6),
        ("one passage answers it, where two should be needed", 6),
    ]


AWKWARD = ["=1+1", "-5", "+49 30", "@home", "＝A1", "007", "3/4", "March 5", "1e5", "TRUE", '["a", "b"]', "'s", "N/A"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(AWKWARD) | st.text(min_size=1), st.text("a\"',;\n\t\\=é\u2028 ", max_size=12))
def test_any_answer_stays_text_and_is_read_back(tmp_path_factory, answer, words):
    answer, text = Written(question="", answer=answer).answer or "x", f"={words}."
    spans = [Span(document="-a.md", start=0, end=len(text), text=text)] * 2
    question = Question(id="q001", question="Why, then?", answer=answer, type="extractive", spans=spans, tags=["t"])
    path = tmp_path_factory.mktemp("sheet") / "draft.csv"
    Sheet(path).add(question, spans[0])
    assert read_questions(path, {"-a.md": text}).questions == [question]
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = list(csv.reader(file))[1]
    assert all(cell[0] == "[" or (cell[0].isalnum() and cell not in AWKWARD[:-1]) for cell in cells)


def test_the_command_writes_a_sheet_that_imports_also_after_a_review(model, docs, tmp_path):
    model.reply, out = author, tmp_path / "draft.csv"
    ran = command("dataset", "draft", docs, "--model", model.url, "--out", out, "--questions", 10, "--keywords-only")
    assert (ran.code, out.read_bytes().count(b"\xef\xbb\xbf")) == (0, 1), ran.err
    assert command("dataset", "import", out, "--corpus", docs, "--out", tmp_path / "set").code == 0
    imported = read_questions(tmp_path / "set" / "questions.jsonl", read_corpus(docs)).questions
    assert imported == draft(author, 10)[0].kept

    with out.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    rows[0][2:5] = ["Reworded?", "Another answer", rows[0][4].replace("Vault ", "")]
    edited = [[*header, "notes"], *([*row, "fine"] for row in rows[:-1])]
    with (tmp_path / "edited.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows(edited)
    book = openpyxl.Workbook()
    for row in edited:
        book.active.append(row)
    book.save(tmp_path / "edited.xlsx")
    for name in ("edited.csv", "edited.xlsx"):
        folder = tmp_path / name.replace(".", "-")
        assert command("dataset", "import", tmp_path / name, "--corpus", docs, "--out", folder).code == 0
        first, *others = read_questions(folder / "questions.jsonl").questions
        assert (first.question, first.answer, others) == ("Reworded?", "Another answer", imported[1:-1])
        assert first.spans[0].start == imported[0].spans[0].start + len("Vault ")

    again = command("dataset", "draft", docs, "--model", model.url, "--out", out)
    assert (again.code, "is there already" in again.err) == (2, True)


def test_what_was_drafted_survives_the_server(model, docs, tmp_path, monkeypatch):
    def dying(text):
        model.fail_with = 401 if "of the kind multi_hop" in text else None
        return author(text)

    model.reply, out = dying, tmp_path / "draft.csv"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "endpoints.yaml").write_text(json.dumps({"writer": {"url": model.url, "concurrency": 1}}))
    ran = command("dataset", "draft", docs, "--model", "writer", "--out", out, "--keywords-only")
    assert (ran.code, "stopped answering" in ran.err, "Wrote 2 of 50" in ran.out) == (2, True, True)
    assert len(read_questions(out, CORPUS).questions) == 2


def test_a_shortfall_is_said(model, docs, tmp_path, monkeypatch):
    model.reply = lambda text: "Hello." if "of the kind abstractive" in text else author(text)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "endpoints.yaml").write_text(json.dumps({"writer": {"url": model.url}}))
    monkeypatch.setattr("leadline.cli.dataset.has_extra", lambda name: name != "embeddings")
    ran = command("dataset", "draft", docs, "--model", "writer", "--questions", 2)
    assert ran.code == 1 and "by keywords alone" in ran.err and "Dropped one: not in the form" in ran.err
    for words in ("dropped 6: not in the form", "abstractive 0 of 1", "1 short", "Wrote 1 of 2 questions to draft.csv"):
        assert words in ran.out
    assert command("dataset", "draft", docs, "--out", "other.csv").code == 2

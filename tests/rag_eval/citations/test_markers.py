import pytest

from rag_eval.citations.check import check_citations
from rag_eval.citations.markers import answer_prose
from rag_eval.citations.markers.declared import compile_marker
from rag_eval.reading.answers import parse_answer
from rag_eval.records import Answer, Context

TEXTS = ["The ferry leaves at 07:40, in wind of [3,6].", "Bicycles are free."]


def answer(text, ids=("1", "2"), documents=(None, None), **fields):
    contexts = [Context(id=key, text=t, document=d) for key, t, d in zip(ids, TEXTS, documents, strict=True)]
    return Answer(id="a", answer=text, contexts=contexts, **fields)


def outcomes(*args, **fields):
    return " ".join(f"{c.context}:{c.outcome}" for c in check_citations(answer(*args, **fields)).citations)


@pytest.mark.parametrize(
    ("first", "invented", "ids"),
    [
        ("[ID:0]", "[ID:6]", ("0", "1")),
        ("[ID:0]", "[ID: 2]", ("1", "2")),
        ("[ID:0]", "[ID:2]", ("9f3a", "77bc")),
        ("[ID:17]", "[ID:1]", ("17", "4")),
        ("##0$$", "##6$$", ("0", "1")),
        ("[S1]", "[S6]", ("1", "2")),
        ("[S4]", "[S1]", ("S4", "S9")),
        ("<sup>1</sup>", "<sup>[6]</sup>", ("1", "2")),
        ("<cite>1</cite>", '<ref id="6"/>', ("1", "2")),
        ("[Data: Reports (7, +more)]", "[Data: Entities (7)]", ("reports:7", "entities:2")),
        ("[Data: Sources (1)]", "[Data: Sources (6)]", ("1", "2")),
        ("\ue200filecite\ue202turn0file0\ue202L1-L4\ue201", "\ue200cite\ue202turn0file6\ue201", ("turn0file0", "b")),
    ],
)
def test_products_markers(first, invented, ids):
    cited = answer(f"It leaves at 07:40 {first}. Cats are free {invented}.", ids)
    report = check_citations(cited)
    assert [(c.outcome, c.is_miss or c.context) for c in report.citations] == [("resolved", ids[0]), ("dangling", True)]
    assert answer_prose(cited) == "It leaves at 07:40. Cats are free."


@pytest.mark.parametrize("marker", ["\ue200cite\ue202turn0search4\ue201", "[Data: Reports (41); Entities (1)]"])
def test_a_marker_that_only_its_product_can_resolve_is_uncheckable(marker):
    report = check_citations(answer(f"At 07:40 {marker}."))
    assert report.citations and not report.checkable


@pytest.mark.parametrize(
    "text",
    [
        "In wind of [3, 6] it sails.",
        "It is 5 m<sup>2</sup>, 10<sup>3</sup> or x<sup>2</sup>, by <sup>14</sup>C.",
        "Run:\n\n~~~\nprint(rows [7])\n~~~",
        "Run:\n\n    sizes [7, 8]\n\nThat is all.",
        "Write ``a ` [7]`` or <code>take [7]</code> or \\( [7, 9] \\).",
    ],
)
def test_not_markers(text):
    assert outcomes(text) == ""


def test_an_indented_list_is_no_code():
    assert outcomes("Two things:\n\n    - It leaves early [1]\n    - Cats ride [7]") == "1:resolved 7:dangling"


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("[Source: Ferry Times.pdf, Page 2]", "1:resolved"),
        ("[Ferry Times.pdf#page=2] [ferry_times] (Source: Ferry Times, p. 2)", "1:resolved 1:resolved 1:resolved"),
        ("[Ferry Times.pdf, Winter sailings] [Ferry%20Times.pdf § 4]", "1:resolved 1:resolved"),
        ("[Ferry Times.pdf, p. 2; fares.pdf, p. 1]", "1:resolved 2:resolved"),
        ("[fares.pdf] [fares.pdf#page=9]", "2:resolved fares.pdf#page=9:dangling"),
        ("[Harbour Rules 2019.pdf] [Budget.xlsx]", "Harbour Rules 2019.pdf:dangling Budget.xlsx:dangling"),
        ("[old/Ferry Times.pdf] [Ferry Times.docx]", "old/Ferry Times.pdf:dangling Ferry Times.docx:dangling"),
    ],
)
def test_names(marker, expected):
    assert outcomes(f"At 07:40 {marker}.", documents=("docs/Ferry Times.pdf", "fares.pdf#page=1")) == expected


def test_a_name_cannot_be_checked_against_contexts_that_have_none():
    assert outcomes("At 07:40 [source:times.txt].") == "times.txt:uncheckable"
    assert outcomes("At 07:40 [times.txt].", ids=("9f3a", "77bc")) == "times.txt:uncheckable"


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("<<{id}>>", "Yes <<1, 2>> <<7>>.", "1:resolved 2:resolved 7:dangling"),
        ("[{index}]", "Yes [0] [2].", "1:resolved index 2:dangling"),
        ("@{number}", "Yes @2.", "2:resolved"),
        ("{{{id}|{any}|{quote}}}", "Yes {{2|p. 4|are free}} {{2|p. 4|are dear}}.", "2:exact 2:not_found"),
    ],
)
def test_a_declared_pattern(pattern, text, expected):
    assert outcomes(text, marker=pattern) == expected
    assert answer_prose(answer(text, marker=pattern)) == "Yes."


@pytest.mark.parametrize("pattern", [r"\[(\d+)\]", "{id}", "<{id}{quote}>"])
def test_a_pattern_that_is_no_template_is_refused(pattern):
    with pytest.raises(ValueError, match="marker"):
        compile_marker(pattern)


LOCKERS = [
    {
        "text": "Lockers are emptied every Friday. Open ports 80 and 443. Schritt 1 ist leicht.",
        "document": "lockers.md",
    },
    {"text": "The sauna is closed on Mondays.", "document": "sauna.md"},
]


@pytest.mark.parametrize(
    ("text", "outcomes"),
    [
        ("Perjantaisin (Lähde 1). Kuukauden (Lähde 6).", "resolved dangling"),
        ("शुक्रवार को [स्रोत 1, पृष्ठ 4]।", "resolved"),
        ("【片段2】和【片段3】也这样说。", "resolved dangling"),
        ("Cuma (Kaynak\u202f1 – tanıtım). **Kaynak 7**’de yazar.", "resolved dangling"),
        ("Los viernes (Fuentes 1 y 2).", "resolved resolved"),
        ("Open it (Step 1). Close it (Step 6).", ""),
        ("Öffnen (Schritt 1). Schließen (Schritt 6).", ""),
        ("It runs there (Windows 11), from spring (March 1).", ""),
        ("Open ports [80, 443].", ""),
        ("Open ports [80, 444].", "dangling dangling"),
        ('Fridays [1].\n\nSources:\n1. lockers.md - "Lockers are emptied every Friday. Open ports"', "resolved exact"),
        ('Fridays [1].\n\nSources:\n[1] "A Guide to the Lockers of the Club"', "resolved"),
        ("Fridays.\n\nSources:\n- `rules.md`", "dangling"),
    ],
)
def test_worded_markers_values_and_closing_lists(text, outcomes):
    answer = parse_answer({"answer": text, "contexts": LOCKERS}, "a")
    assert [citation.outcome for citation in check_citations(answer).citations] == outcomes.split()


@pytest.mark.parametrize(
    ("text", "cited"), [("Yes [1][2].", ["31", "2"]), ("Yes [31][2].", ["31", "2"]), ("Yes [1][9].", ["31", "9"])]
)
def test_a_stores_small_ids_do_not_capture_numbered_markers(text, cited):
    answer = parse_answer({"answer": text, "contexts": [{"id": 31, "text": "a"}, {"id": 2, "text": "b"}]}, "a")
    assert [citation.context for citation in check_citations(answer).citations] == cited


TITLED = [
    {"id": "1", "text": "Staff Handbook\nLeave is 25 days. The Harbour Office grants it.", "title": "Staff Handbook"},
    {"id": "2", "text": "Staj otuz gün sürer.", "document": "docs/AGU_Staj_Yönergesi.docx"},
    {"id": "3", "text": "The Harbour Office is open daily. (Source: the city)", "title": "Harbour Office"},
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("According to the *Staff Handbook*, you get 25 days.", "1:resolved"),
        ("Otuz gün. Bu bilgi AGU_Staj_Yönergesi.docx dosyasından alınmıştır.", "2:resolved"),
        ("Otuz gün.\n\n_Kaynak: agu staj yönergesi, madde 8._", "2:resolved"),
        ("It is open daily, according to the Harbour Office.", "3:resolved"),
        ("Otuz gün.\n\n_Kaynak: 2025 müfredat dokümanı (Ekonomi)._", "2025 müfredat dokümanı (Ekonomi):uncheckable"),
        ("It is 25 days (Source: our rules on leave). Enjoy it.", "our rules on leave:uncheckable"),
        ("The Staff Handbook gives you 25 days [3].", "3:resolved"),
        ("The Harbour Office is open daily.", ""),
        ("It is open daily. (Source: the city)", ""),
        ("Ask for a staff handbook. Protein sources: beans.\nSources: none", ""),
    ],
)
def test_a_source_that_is_named_only_by_its_title(text, expected):
    report = check_citations(Answer(id="a", answer=text, contexts=TITLED))
    assert " ".join(f"{c.context}:{c.outcome}" for c in report.citations) == expected
    assert report.uncited == (not expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It leaves at seven.\n\nSources used:\n- https://example.com/ferry/", ["resolved"]),
        ("It leaves at seven, as https://example.com/ferry/ says.", ["resolved"]),
        ("The article “Winter Timetable” gives seven.", ["resolved"]),
        ("Winter Timetable, by the port (https://example.org/a), gives seven.", ["resolved"]),
        ("The song “Winter Timetable” is at https://example.org/a.", []),
    ],
)
def test_a_source_may_be_named_by_its_address_or_as_a_piece_of_writing(text, expected):
    context = {"text": "It leaves at seven.", "title": "Winter Timetable", "url": "https://example.com/ferry/"}
    answer = parse_answer({"answer": text, "contexts": [context]}, "a")
    assert [each.outcome for each in check_citations(answer).citations] == expected


@pytest.mark.parametrize(("number", "cited"), [(11, ["1"]), (12, ["12", "1"])])
def test_a_sources_own_reference_is_no_citation_at_the_start_of_an_answer(number, cited):
    contexts = [Context(id="1", text="Arrays are accurate. Lund [11] tested one for nine antigens.")]
    copied = Answer(id="a", answer=f"Lund [{number}] tested one for nine antigens [1].", contexts=contexts)
    assert [citation.context for citation in check_citations(copied).citations] == cited

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval.records import Context
from rag_eval.retrieval.folding import LETTERS, VISIBLE, Folded
from rag_eval.retrieval.locate import Location, find_documents, find_places

CHUNK = "A yearly subscription is refunded in full if you ask within 30 days of paying, by the method that you used."
BEFORE = "😀😀😀 Résumé\n\n\n\n"
CORPUS = {"help/refunds.md": f"{BEFORE}{CHUNK}\n\nMore.", "old.md": CHUNK.replace("30", "14")}
PLACE = Location("help/refunds.md", len(BEFORE), len(BEFORE) + len(CHUNK))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"document": "https://example.com/help/refunds.md?x=1", "start": -1},
        {"document": "old.md", "start": 0},
        {"text": CHUNK.upper().replace(" ", "\n")},
        {"text": CHUNK.replace("in full", "**in full**")},
        {"text": f"Source 1, Refunds:\n{CHUNK}"},
    ],
)
def test_a_chunk_is_placed_by_its_text(fields):
    assert find_places(Context(**{"id": "1", "text": CHUNK} | fields), CORPUS) == [PLACE]


@pytest.mark.parametrize("count", [len, lambda s: len(s.encode()), lambda s: len(s.encode("utf-16-le")) // 2])
def test_an_offset_in_any_unit_chooses_among_repeats(count):
    before = f"{BEFORE}{CHUNK} "
    context = Context(id="1", text=CHUNK, document="a", start=count(before))
    assert [place.start for place in find_places(context, {"a": before + CHUNK})] == [len(before)]


@pytest.mark.parametrize(
    "text", [None, "", "Customers on the annual plan get their money back for a month.", "in full"]
)
def test_no_place_is_made_up(text):
    assert len(find_places(Context(id="1", text=text), CORPUS)) != 1


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("/srv/V1/Guide.md", ["v1/guide.md"]),
        ("guide", ["v1/guide.md", "v2/guide.md"]),
        ("v3/guide.md", []),
        ("terms.pdf", ["terms.pdf.txt"]),
    ],
)
def test_names(name, found):
    assert find_documents(name, dict.fromkeys(["v1/guide.md", "v2/guide.md", "terms.pdf.txt"], "")) == found


@settings(derandomize=True, deadline=None)
@given(st.text(max_size=15), st.text(max_size=15), st.sampled_from([LETTERS, VISIBLE]))
def test_folded_offsets_map_back(before, after, folding):
    places = Folded(f"{before}Straße ﬁN{after}", folding).find("strassefin")
    assert (len(before), len(before) + 9) in places

"""Replies are written from the vendors' type definitions; none was recorded from a live service."""

import copy
import json

import pytest

from rag_eval.citations.check import check_citations
from rag_eval.reading.answers import parse_answer
from rag_eval.reading.vendors import from_vendor
from rag_eval.records import Answer

RETURNS, SHIPPING = "Returns are accepted within 30 days.", "Shipping is free."
GIVEN = {"contexts": [RETURNS, SHIPPING]}
FIRST, SECOND = "Café: 30 days.", "It is free."
TEXT = f"{FIRST} {SECOND}"
URL = "https://example.com/a"


def char_location(quote, index):
    return {"type": "char_location", "cited_text": quote, "document_index": index, "start_char_index": 0}


def responses(annotations, *items):
    content = [{"type": "output_text", "text": TEXT, "annotations": annotations}]
    return {"object": "response", "output": [*items, {"type": "message", "role": "assistant", "content": content}]}


ANTHROPIC = {
    "type": "message",
    "role": "assistant",
    "content": [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": FIRST, "citations": [char_location(RETURNS, 0), char_location("Made up.", 1)]},
        {"type": "text", "text": " ", "citations": None},
        {"type": "text", "text": SECOND, "citations": [char_location(SHIPPING, 0), char_location("Any.", 2)]},
    ],
}
ANTHROPIC_OUTCOMES = [("exact", FIRST), ("not_found", FIRST), ("wrong_source", SECOND), ("dangling", SECOND)]
SEARCH = {"type": "file_search_call", "results": [{"file_id": "file-a", "filename": "a.md", "text": RETURNS}]}
FILES = [{"type": "file_citation", "file_id": f"file-{k}", "filename": f"{k}.md", "index": 14} for k in "ab"]
WEB = {"url": URL, "title": "A", "start_index": 15, "end_index": 26}
COHERE = {"start": 15, "end": 25, "text": SECOND}
SUPPORT = {"segment": {"startIndex": 16, "endIndex": 27}, "groundingChunkIndices": [0, 1, 5]}
GROUNDING = {
    "groundingChunks": [{"retrievedContext": {"uri": "gs://b/a.md", "text": SHIPPING}}, {"web": {"uri": URL}}],
    "groundingSupports": [SUPPORT],
}
GROUNDED = [("resolved", SECOND), ("uncheckable", SECOND), ("dangling", SECOND)]
CONVERSE = {"sourceContent": [{"text": SHIPPING}], "location": {"documentChar": {"documentIndex": 1, "start": 0}}}
DOCUMENTS = [{"page_content": RETURNS, "metadata": {"source": "a.md", "start_index": -1}, "id": None}]

CASES = {
    "anthropic": ({"response": ANTHROPIC, **GIVEN}, ANTHROPIC_OUTCOMES),
    "anthropic as the row": (ANTHROPIC | GIVEN, ANTHROPIC_OUTCOMES),
    "anthropic blocks": ({"answer": ANTHROPIC["content"], "retrieved_contexts": GIVEN["contexts"]}, ANTHROPIC_OUTCOMES),
    "anthropic in a table": (
        {"answer": json.dumps(ANTHROPIC), "contexts": json.dumps(GIVEN["contexts"])},
        ANTHROPIC_OUTCOMES,
    ),
    "anthropic without documents": (ANTHROPIC, [("uncheckable", text) for _, text in ANTHROPIC_OUTCOMES]),
    "anthropic beside": ({"answer": TEXT, "citations": [char_location(SHIPPING, 1)], **GIVEN}, [("exact", None)]),
    "anthropic search results": (
        {
            "answer": TEXT,
            "citations": [{"type": "search_result_location", "search_result_index": 0, "cited_text": SHIPPING}],
            "documents": [
                {"type": "document", "source": {"type": "text", "data": RETURNS}},
                {"type": "search_result", "source": URL, "content": [{"type": "text", "text": SHIPPING}]},
            ],
        },
        [("exact", None)],
    ),
    "anthropic stream": (
        {
            "response": [
                {"type": "content_block_start", "content_block": {"type": "text", "text": ""}},
                {"type": "content_block_delta", "delta": {"type": "text_delta", "text": TEXT}},
                {"type": "citations_delta", "citation": char_location(RETURNS, 0)},
            ],
            **GIVEN,
        },
        [("exact", None)],
    ),
    "openai files": (responses(FILES, SEARCH), [("resolved", FIRST), ("dangling", FIRST)]),
    "openai files without results": ({"response": responses(FILES), **GIVEN}, [("uncheckable", FIRST)] * 2),
    "openai unknown type": (responses([{"type": "new"}, {"type": "file_path"}]), [("uncheckable", None)]),
    "openai chat": (
        {
            "choices": [
                {
                    "message": {
                        "role": "assistant",
                        "content": TEXT,
                        "annotations": [{"type": "url_citation", "url_citation": WEB}],
                    }
                }
            ]
        },
        [("uncheckable", SECOND)],
    ),
    "cohere v2": (
        {
            "message": {
                "role": "assistant",
                "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": TEXT}],
                "citations": [COHERE | {"content_index": 1, "sources": [{"id": "d", "document": {"fact": SHIPPING}}]}],
            }
        },
        [("resolved", SECOND)],
    ),
    "cohere v1": (
        {
            "text": TEXT,
            "citations": [COHERE | {"document_ids": ["doc_0", "doc_4"]}],
            "documents": [{"id": "doc_0", "snippet": SHIPPING}],
        },
        [("resolved", SECOND), ("dangling", SECOND)],
    ),
    "cohere beside": (
        {"answer": TEXT, "citations": [COHERE | {"document_ids": ["doc_1", "doc_2"]}], **GIVEN},
        [("resolved", SECOND), ("dangling", SECOND)],
    ),
    "bedrock retrieve and generate": (
        {
            "output": {"text": TEXT},
            "citations": [
                {
                    "generatedResponsePart": {"textResponsePart": {"span": {"start": 0, "end": 13}}},
                    "retrievedReferences": [
                        {"content": {"text": RETURNS}, "location": {"s3Location": {"uri": "s3://a"}}}
                    ],
                }
            ],
        },
        [("resolved", FIRST)],
    ),
    "bedrock converse": (
        {
            "output": {
                "message": {
                    "role": "assistant",
                    "content": [
                        {"text": FIRST + " "},
                        {"citationsContent": {"content": [{"text": SECOND}], "citations": [CONVERSE]}},
                    ],
                }
            },
            **GIVEN,
        },
        [("exact", SECOND)],
    ),
    "gemini": ({"candidates": [{"content": {"parts": [{"text": TEXT}]}, "groundingMetadata": GROUNDING}]}, GROUNDED),
    "gemini beside": ({"answer": TEXT, "grounding_metadata": GROUNDING}, GROUNDED),
    "gemini interactions": (
        {"outputs": [{"type": "text", "text": TEXT, "annotations": [WEB | {"start_index": 16, "end_index": 27}]}]},
        [("uncheckable", SECOND)],
    ),
    "mistral": (
        {
            "answer": [
                {"type": "text", "text": FIRST},
                {"type": "reference", "reference_ids": [0, 2]},
                {"type": "text", "text": " " + SECOND},
            ],
            **GIVEN,
        },
        [("resolved", FIRST), ("dangling", FIRST)],
    ),
    "langchain blocks": (
        {
            "answer": [
                {"type": "text", "text": TEXT, "annotations": [WEB | {"type": "citation", "cited_text": "free"}]}
            ],
            "contexts": [{"text": SHIPPING, "document": URL}],
        },
        [("exact", SECOND)],
    ),
    "langchain blocks with unnamed contexts": (
        {"answer": TEXT, "annotations": [{"type": "citation", "title": "A", "cited_text": "is dear"}], **GIVEN},
        [("not_found", None)],
    ),
    "openai file under a folder": (
        {"response": responses(FILES), "contexts": [{"text": RETURNS, "document": "docs/a.md"}]},
        [("resolved", FIRST), ("dangling", FIRST)],
    ),
    "langchain sources": (
        {"answer": TEXT, "sources": "a.md, b.md", "source_documents": DOCUMENTS},
        [("resolved", None), ("dangling", None)],
    ),
    "llamaindex blocks": (
        {
            "answer": {
                "role": "assistant",
                "blocks": [
                    {"block_type": "text", "text": TEXT},
                    {"block_type": "citation", "cited_content": {"text": "is free"}, "source": "b.md"},
                ],
            },
            "contexts": [{"text": SHIPPING, "document": "b.md"}],
        },
        [("exact", None)],
    ),
    "haystack": (
        {"data": TEXT, "query": "q", "documents": [{"id": "ab", "content": RETURNS, "meta": {"referenced": True}}]},
        [("resolved", None)],
    ),
}


def as_answer(row):
    return Answer(id="a", **{name: row[name] for name in ("answer", "contexts", "citations") if name in row})


def checked(answer):
    citations = check_citations(answer).citations
    return [
        (c.outcome, None if c.answer_start is None else answer.answer[c.answer_start : c.answer_end]) for c in citations
    ]


@pytest.mark.parametrize("name", CASES)
def test_formats(name):
    row, expected = CASES[name]
    answer = as_answer(from_vendor(row))
    assert answer.answer == TEXT
    assert checked(answer) == expected
    assert checked(parse_answer(row, "a")) == expected


@pytest.mark.parametrize(
    "row",
    [
        {"input": "q", "context": DOCUMENTS, "answer": "Yes [1][2]."},
        {"query": "q", "result": "Yes [1][2].", "source_documents": DOCUMENTS},
        {"response": "Yes [1][2].", "source_nodes": [{"node": {"id_": "n", "text": f"Source 1:\n{RETURNS}"}}]},
        {"answers": [{"data": "Yes [1][2].", "query": "q", "documents": [{"id": "ab", "content": RETURNS}]}]},
    ],
)
def test_frameworks_leave_their_markers_in_the_text(row):
    answer = parse_answer(row, "a")
    assert [(context.text, context.start) for context in answer.contexts] == [(RETURNS, None)]
    assert [outcome for outcome, _ in checked(answer)] == ["resolved", "dangling"]


def test_an_assistants_marker_is_no_quote():
    marker = "【4:0†source】"
    annotation = {"type": "file_citation", "text": marker, "start_index": 4, "file_citation": {"file_id": "file-a"}}
    content = [{"type": "text", "text": {"value": f"Yes.{marker} No.", "annotations": [annotation]}}]
    row = {"role": "assistant", "content": content, "contexts": [{"id": "file-a", "text": RETURNS}]}
    assert checked(as_answer(from_vendor(row))) == [("resolved", f"Yes.{marker}")]


@pytest.mark.parametrize(
    "row",
    [
        {"answer": "Yes [1].", **GIVEN},
        {"answer": "Yes.", "citations": [{"context": "1", "quote": "x"}], **GIVEN},
        {"answer": "Yes.", "citations": [{"text": "a quote"}, {"type": "citation", "quote": "x"}, 1], **GIVEN},
        {"response": "Yes.", "context": RETURNS, "sources": SHIPPING},
        {"answer": '{"role": "admin"}'},
        {"output": {"answer": "Yes."}},
        {},
    ],
)
def test_other_rows_are_left_alone(row):
    assert from_vendor(row) is None


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


@pytest.mark.parametrize("name", CASES)
def test_any_field_may_be_null_or_of_another_type(name):
    row = copy.deepcopy(CASES[name][0])
    for holder, key in list(places(row)):
        original = holder[key]
        for junk in (None, -7, "x", [], [None], {}):
            holder[key] = junk
            converted = from_vendor(row)
            assert converted is None or all(backed != "" for _, backed in checked(as_answer(converted)))
        holder[key] = original

"""The formats of other tools: for each, the keys that give it away and the paths of its fields."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.formats import reshaping, retrieved
from rag_eval.reading.mapping import Candidates, Derived
from rag_eval.reading.rows import Row


@dataclass(frozen=True)
class FileFormat:
    name: str
    signatures: tuple[str, ...]
    """Any one will do. Each lists keys that a row has, such as `a b.c`, and with a `!` those that it has not."""
    fields: Candidates = field(default_factory=dict)
    rows: tuple[str, ...] = ()
    """Where the rows stand in a file that is one JSON document."""
    regroup: Callable[[list[Row]], list[Row]] | None = None
    dropped: tuple[str, ...] = ()
    """Keys that would be taken for a field, and mean something else here."""


def _under(roots: str, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"$.{root}.{name}" for root in roots.split() for name in names)


def _in_reply(path: str) -> tuple[str, ...]:
    """Allow for a product's reply being the row itself, or logged beside the question."""
    return tuple(f"${root}.{path}" for root in ("", ".response", ".output", ".answer"))


def _reply_signs(*keys: str) -> tuple[str, ...]:
    return tuple(f"{root}{key}" for key in keys for root in ("", "response.", "output.", "answer."))


def _derived(paths: Iterable[str], reshape: Callable[[Any], Any]) -> tuple[Derived, ...]:
    return tuple(Derived(path, reshape) for path in paths)


def _tag(name: str) -> Callable[[Any], list[str]]:
    return lambda value: [f"{name}:{value}"]


_ASKED = ("question", "query", "user_input", "input", "prompt", "chat_input", "message", "messages", "text")
_SAID = ("answer", "response", "output", "result", "output_text", "generation", "content", "text")
_FOUND = ("contexts", "retrieved_contexts", "context", "documents", "source_documents", "docs", "retrieved_docs")
_RIGHT = ("ground_truth", "truth", "reference", "expected", "expected_answer", "expected_output", "expected_response")
_CHAT_TEXT = (*_in_reply("choices[0].message.content"), *_in_reply("message.content"))
_THUMBS = {"like": 1, "dislike": 0}

FORMATS = (
    FileFormat(
        "promptfoo",
        ("vars success", "vars testCase"),
        {
            "question": (*_under("vars", _ASKED), "$.vars.*", "$.prompt.raw"),
            "answer": (*_under("response.output", _SAID), "$.response.output"),
            "reference": _under("vars", (*_RIGHT, "answer")),
            "contexts": _under("response.output response.metadata metadata vars", _FOUND),
            "vars": ("$.vars",),
            "tags": _derived(("$.provider.label", "$.provider.id"), _tag("provider")),
        },
        rows=("$.results.results[*]",),
        dropped=("prompt", "metadata"),
    ),
    FileFormat(
        "DeepEval",
        ("input actualOutput", "input retrievalContext", "name turns metricsData"),
        {"contexts": ("$.retrievalContext", "$.context"), "latency_s": ("$.completionTime",)},
        rows=("$.testRunData['testCases','conversationalTestCases'][*]", "$['testCases','conversationalTestCases'][*]"),
    ),
    FileFormat(
        "DeepEval",
        ("input actual_output", "input retrieval_context", "input expected_output context !output !response !answer"),
        {
            "contexts": _derived(("$.retrieval_context", "$.judged_against"), retrieved.between_bars),
            "spans": _derived(("$.context",), retrieved.between_bars),
        },
        regroup=reshaping.deepeval_context,
    ),
    FileFormat(
        "Bedrock evaluations",
        ("conversationTurns",),
        {
            "question": ("$.prompt.content[0].text",),
            "answer": ("$.output.text",),
            "reference": ("$.referenceResponses[*].content[0].text",),
            "spans": ("$.referenceContexts[*].content[0].text",),
            "contexts": _under("output.retrievedPassages output.retrievedResults", ["retrievalResults"]),
        },
        regroup=reshaping.bedrock_turns,
    ),
    FileFormat(
        "Bedrock evaluations",
        ("inputRecord.prompt modelResponses", "prompt referenceResponse"),
        {
            "question": ("$.inputRecord.prompt", "$.prompt"),
            "answer": ("$.modelResponses[0].response",),
            "reference": ("$.inputRecord.referenceResponse", "$.referenceResponse"),
        },
    ),
    FileFormat(
        "Azure AI evaluation",
        ("inputs line_number", "inputs.query inputs.response"),
        {
            "question": _under("inputs", _ASKED),
            "answer": _under("outputs inputs", ("response", "answer")),
            "reference": _under("inputs", _RIGHT),
            "contexts": _under("outputs inputs", ["context"]),
        },
    ),
    FileFormat(
        "Azure On Your Data",
        _reply_signs("choices.message.context", "message.context", "context.citations"),
        {
            "answer": (*_CHAT_TEXT, *_in_reply("content")),
            "contexts": _derived(
                [
                    path
                    for at in ("choices[0].message.", "message.", "")
                    for path in _in_reply(f"{at}context.citations")
                ],
                retrieved.on_your_data,
            ),
        },
    ),
    FileFormat(
        "Azure RAG samples",
        _reply_signs("context.data_points"),
        {
            "answer": (*_CHAT_TEXT, *_in_reply("output_text")),
            "contexts": (*_in_reply("context.data_points.text"), *_in_reply("context.data_points")),
        },
    ),
    FileFormat(
        "Dify",
        _reply_signs("retriever_resources", "metadata.retriever_resources"),
        {
            "id": ("$.id", "$.message_id"),
            "answer": _in_reply("answer")[1:],
            "contexts": (*_in_reply("retriever_resources"), *_in_reply("metadata.retriever_resources")),
            "usage": _in_reply("metadata.usage"),
            "timestamp": ("$.created_at",),
            "scores.thumbs": (Derived("$.feedback.rating", lambda rating: _THUMBS.get(str(rating))),),
        },
        dropped=("inputs",),
    ),
    FileFormat(
        "RAGFlow",
        _reply_signs("reference.chunks", "data.reference.chunks"),
        {
            "answer": (*_in_reply("data.answer"), *_in_reply("answer")[1:], *_in_reply("data.content"), "$.content"),
            "contexts": _derived(
                (*_in_reply("reference.chunks"), *_in_reply("data.reference.chunks")), retrieved.ragflow
            ),
        },
        dropped=("reference", "prompt"),
    ),
    FileFormat("Open WebUI", ("chat.messages",), {"messages": ("$.chat.messages",)}, dropped=("meta",)),
    FileFormat(
        "Open WebUI",
        tuple(f"{root}sources.document {root}choices" for root in ("", "response.", "output.")),
        {"answer": _CHAT_TEXT, "contexts": _in_reply("sources")},
    ),
    FileFormat(
        "GraphRAG",
        _reply_signs(*(f"context_data.{table}" for table in ("reports", "entities", "sources", "Sources"))),
        {"answer": _in_reply("response")[1:], "contexts": _derived(_in_reply("context_data"), retrieved.graphrag)},
    ),
    FileFormat(
        "Phoenix",
        ("context.trace_id attributes",),
        {
            "id": ("$.context.trace_id",),
            "question": ("$.attributes.input.value",),
            "answer": ("$.attributes.output.value",),
            "contexts": ("$.documents",),
            "conversation_id": ("$.attributes.session.id",),
            "trace_id": ("$.context.trace_id",),
        },
        regroup=reshaping.spans_by_trace,
    ),
    # Phoenix calls the retrieved text `reference`.
    FileFormat(
        "Phoenix",
        ("context.span_id input output",),
        {"id": ("$.context.span_id",), "contexts": ("$.reference", "$['context']")},
    ),
    FileFormat(
        "MLflow",
        (*(f"request {key}" for key in ("response", "expected_response", "expected_facts")), "inputs expectations"),
        {
            "id": ("$.request_id", "$.trace_id"),
            "question": (*_under("request inputs", _ASKED), "$.request", "$.inputs.*"),
            "answer": _under("outputs", _SAID),
            "reference": ("$.expected_response", "$.expectations.expected_response"),
            "contexts": (
                *_under("outputs", ("retrieved_context", *_FOUND)),
                Derived("$.spans", retrieved.mlflow_spans),
            ),
            "spans": (
                "$.expected_retrieved_context[*].content",
                "$.expectations.expected_retrieved_context[*].content",
            ),
            "history": ("$.request.history",),
        },
        dropped=("spans",),
    ),
    FileFormat(
        "LangSmith",
        tuple(
            f"inputs outputs {key}"
            for key in ("run_type", "example_id", "reference_outputs", "reference.answer", "reference.output")
        ),
        {
            "id": ("$.id", "$.trace_id"),
            "question": (*_under("inputs inputs.inputs", _ASKED), "$.inputs.*"),
            "answer": (*_under("outputs", _SAID), "$.outputs.*"),
            "reference": (*_under("reference reference_outputs", (*_SAID, *_RIGHT)), "$.reference.*"),
            "contexts": _under("outputs inputs", _FOUND),
            "history": _under("inputs", f.HISTORY),
            "latency_s": ("$.execution_time",),
        },
        regroup=reshaping.root_runs,
    ),
    # A dataset's examples, whose `outputs` are the right ones.
    FileFormat(
        "LangSmith dataset",
        ("inputs outputs dataset_id",),
        {
            "question": (*_under("inputs", _ASKED), "$.inputs.*"),
            "reference": (*_under("outputs", (*_SAID, *_RIGHT)), "$.outputs.*"),
        },
    ),
    FileFormat(
        "LangSmith dataset",
        ("input_question output_answer", "input_input output_output", "input_question output_output"),
        {"question": ("$.input_question", "$.input_input"), "reference": ("$.output_answer", "$.output_output")},
    ),
    FileFormat("open-rag-eval", ("query_id passage_id passage generated_answer",), regroup=reshaping.passages_by_query),
    FileFormat("open-rag-eval", ("query_id query runs.generated_answer",), regroup=reshaping.scored_runs),
    FileFormat(
        "MTRAG",
        ("task_id input.speaker",),
        {
            "id": ("$.task_id",),
            "question": ("$.input",),
            "answer": ("$.predictions[0].text",),
            "reference": ("$.targets[*].text",),
            "contexts": ("$.contexts",),
            "type": (Derived("$.Answerability", lambda kinds: "unanswerable" if "UNANSWERABLE" in kinds else None),),
        },
        dropped=("Question Type",),
    ),
    FileFormat(
        "FinanceBench",
        ("question evidence.evidence_text",),
        {"id": ("$.financebench_id",), "spans": ("$.evidence",), "reference": ("$.answer",)},
    ),
    FileFormat(
        "TREC RAG",
        ("answer.citations answer.text references", "answer.citations metadata.narrative_id", "responses.citations"),
        {
            "id": ("$.topic_id", "$.narrative_id", *_under("metadata", ("narrative_id", "topic_id"))),
            "question": ("$.topic", "$.narrative", "$.metadata.narrative"),
            "contexts": ("$.references",),
        },
        regroup=reshaping.trec_sentences,
    ),
    FileFormat(
        "TREC topics", ("id title !question !query !text !answer !input",), {"question": ("$.narrative", "$.title")}
    ),
    FileFormat("BEIR", ("_id text !question !query !answer",), {"question": ("$.text",)}, dropped=("metadata",)),
    # These are flat, and their columns are among the usual names.
    FileFormat("RAGChecker", ("query_id query gt_answer",)),
    FileFormat("LlamaIndex", ("query reference_answer reference_contexts", "source_nodes")),
    FileFormat("Azure RAG chat evaluator", ("question truth",)),
    FileFormat("ragas", ("user_input", "question contexts ground_truth", "question contexts ground_truths")),
    FileFormat("SQuAD", ("paragraphs.qas", "context question answers")),
    FileFormat("chat messages", ("messages",)),
)
# The keys under which a signature looks deeper. To look under all would slow down every answer that a monitor takes.
_NESTS = {key.partition(".")[0] for known in FORMATS for keys in known.signatures for key in keys.split() if "." in key}


def find_format(rows: Iterable[Mapping[str, Any]]) -> FileFormat | None:
    """Return the first format whose signature one of the rows has."""
    found = {_by_keys(frozenset(_keys(row))) for row in rows} - {None}
    return FORMATS[min(at for at in found if at is not None)] if found else None


def _keys(row: Mapping[str, Any]) -> Iterable[str]:
    for key, value in row.items():
        yield key
        if "." in key:
            yield key.partition(".")[0]
        elif key in _NESTS:
            yield from _inner_keys(key, f.try_structure(value), 3)


def _inner_keys(path: str, value: Any, depth: int) -> Iterable[str]:
    value = value[0] if isinstance(value, list) and value else value
    for key, item in value.items() if depth and isinstance(value, dict) and len(value) < 50 else ():
        yield f"{path}.{key}"
        yield from _inner_keys(f"{path}.{key}", item, depth - 1)


@lru_cache(maxsize=256)
def _by_keys(keys: frozenset[str]) -> int | None:
    def fits(signature: str) -> bool:
        return all((key.lstrip("!") in keys) != key.startswith("!") for key in signature.split())

    return next((at for at, known in enumerate(FORMATS) if any(map(fits, known.signatures))), None)

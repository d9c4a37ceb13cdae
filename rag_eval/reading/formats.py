"""The files of other tools: for each, the keys that give it away and the paths of its fields."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading import passages
from rag_eval.reading.fields import objects
from rag_eval.reading.mapping import Candidates, Derived
from rag_eval.reading.paths import find
from rag_eval.reading.rows import Row
from rag_eval.reading.traces import exports
from rag_eval.reading.traces.otlp import RawSpan, from_json

# Open WebUI folds reasoning and calls of tools into the text of a reply.
_FOLDED = re.compile(r'<details type="(?:reasoning|tool_calls)"(?:(?!<details).)*?</details>\s*', re.DOTALL)


def passages_by_query(rows: list[Row]) -> list[Row]:
    """Join open-rag-eval's row for each passage into one for each run of a query."""
    runs: dict[tuple[str, str], Row] = {}
    for row in rows:
        cells = dict(row.fields)
        label, passage = str(cells.pop("passage_id", "")).strip("[] "), cells.pop("passage", None)
        query, run = str(cells.get("query_id")), str(cells.pop("query_run", "") or "1")
        first = cells | {"query_id": query if run == "1" else f"{query}#{run}", "passages": []}
        joined = runs.setdefault((query, run), Row(row.place, first)).fields
        joined |= {key: value for key, value in cells.items() if f.is_blank(joined.get(key))}
        if not f.is_blank(passage):
            joined["passages"].append({"id": label, "text": passage})
    return list(runs.values())


def scored_runs(rows: list[Row]) -> list[Row]:
    """Make a row of each run in open-rag-eval's results, whose answer is a list of parts with their citations."""
    flat = []
    for row in rows:
        query = row.fields.get("query_id")
        for number, run in enumerate(objects(row.fields.get("runs")), 1):
            parts = [
                f"{part.get('text', '')} {''.join(map(str, f.as_list(part.get('citations'), 'citations')))}".strip()
                for part in objects(run.get("generated_answer"))
            ]
            found = [{"id": key.strip("[]"), "text": text} for key, text in f.nested(run, "retrieved_passages").items()]
            own = {"query_id": query if number == 1 else f"{query}#{number}", "query": row.fields.get("query")}
            flat.append(Row(row.place, own | {"generated_answer": " ".join(parts), "passages": found}))
    return flat or rows


def bedrock_turns(rows: list[Row]) -> list[Row]:
    """Make a row of the last turn of each conversation, which is the one that Bedrock evaluates."""
    flat = []
    for row in rows:
        *earlier, last = objects(f.try_structure(row.fields.get("conversationTurns"))) or [{}]
        last = _with_record(last)
        history = [
            {"role": role, "content": text}
            for turn in map(_with_record, earlier)
            for role, path in (("user", "$.prompt"), ("assistant", "$.referenceResponses[0]"))
            for text in find(f"{path}.content[0].text", turn)
        ]
        flat.append(Row(row.place, last | {"history": history}))
    return flat


def _bedrock_reply(output: Any) -> Any:
    """Return a turn's reply, with its citations as RetrieveAndGenerate would have given them."""
    text, citations = f.get(output, "text"), f.get(output, "citations")
    return {"output": {"text": text}, "citations": citations} if text and citations else text


def _open_webui_branch(history: Any) -> list[Any] | None:
    """Return the branch that the user last saw, of a tree of edited questions and regenerated replies."""
    messages, at, branch = dict(f.nested(history, "messages")), f.get(history, "currentId"), []
    while isinstance(message := messages.pop(str(at), None), dict):
        branch.append(message | {"content": _FOLDED.sub("", f.text_of(message, "content") or "")})
        at = message.get("parentId")
    return branch[::-1] or None


def _with_record(turn: dict[str, Any]) -> dict[str, Any]:
    """Lift out the prompt and reference, which a job's output nests under `inputRecord`."""
    record = turn.get("inputRecord")
    return {key: value for key, value in turn.items() if key != "inputRecord"} | (
        record if isinstance(record, dict) else {}
    )


def trec_sentences(rows: list[Row]) -> list[Row]:
    """Join a TREC RAG answer's sentences. Each cites positions in `references`, from 0, or the segments' ids."""
    flat = []
    for row in rows:
        references = row.fields.get("references")
        ids = [str(each) for each in references] if isinstance(references, list) else None
        text, citations = "", []
        for sentence in objects(row.fields.get("answer") or row.fields.get("responses")):
            start = len(text) + bool(text)
            text = f"{text} {sentence.get('text', '')}".removeprefix(" ")
            cited = sentence.get("citations")
            citations += [
                {"context": _reference(each, ids), "answer_start": start, "answer_end": len(text)}
                for each in (cited if isinstance(cited, list | dict) else ())
            ]
        own = {key: value for key, value in row.fields.items() if key not in ("references", "responses")}
        contexts = {} if ids is None else {"references": [{"id": each} for each in ids]}
        flat.append(Row(row.place, own | contexts | {"answer": text, "citations": citations}))
    return flat


def _reference(cited: Any, ids: list[str] | None) -> str:
    if not isinstance(cited, int):
        return str(cited)
    return ids[cited] if ids and 0 <= cited < len(ids) else f"index {cited}"


def deepeval_context(rows: list[Row]) -> list[Row]:
    """Tell the two uses of DeepEval's `context`: the ideal passages or, with no `retrieval_context`, all there are.

    As both, it would give retrieval a perfect mark.
    """
    has_run = any(row.fields.get("actual_output") for row in rows)
    if not has_run or any(row.fields.get("retrieval_context") for row in rows):
        return rows
    renamed = {"context": "judged_against"}
    return [Row(row.place, {renamed.get(key, key): value for key, value in row.fields.items()}) for row in rows]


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
    spans: Callable[[dict[str, Any], str], Iterable[RawSpan]] | None = None
    """For an export of traces, what gives a row's spans. The `fields` then apply to the row of each trace's root."""


def _under(roots: str, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"$.{root}.{name}" for root in roots.split() for name in names)


def _in_reply(path: str) -> tuple[str, ...]:
    """Allow for a product's reply being the row itself, or logged beside the question."""
    return tuple(f"${root}.{path}" for root in ("", ".response", ".output", ".answer"))


def _reply_signs(*keys: str) -> tuple[str, ...]:
    return tuple(f"{root}{key}" for key in keys for root in ("", "response.", "output.", "answer."))


def _derived(paths: Iterable[str], reshape: Callable[[Any], Any]) -> tuple[Derived, ...]:
    return tuple(Derived(path, reshape) for path in paths)


def _expected(name: str) -> tuple[str | Derived, ...]:
    """Return where MLflow keeps an expectation: in a column, or among a trace's assessments."""
    return (
        f"$.{name}",
        f"$.expectations.{name}",
        *_derived(("$.assessments", "$.info.assessments"), exports.expected(name)),
    )


def _tag(name: str) -> Callable[[Any], list[str]]:
    return lambda value: [f"{name}:{value}"]


_ASKED = ("question", "query", "user_input", "input", "prompt", "chat_input", "message", "messages", "text")
_SAID = ("answer", "response", "output", "result", "output_text", "generation", "content", "text")
_FOUND = ("contexts", "retrieved_contexts", "context", "documents", "source_documents", "docs", "retrieved_docs")
_RIGHT = ("ground_truth", "truth", "reference", "expected", "expected_answer", "expected_output", "expected_response")
_CHAT_TEXT = (*_in_reply("choices[0].message.content"), *_in_reply("message.content"))
_THUMBS = {"like": 1, "dislike": 0}

_LANGSMITH_GOLD = (*_under("reference reference_outputs", (*_SAID, *_RIGHT)), "$.reference.*")

FORMATS = (
    FileFormat(
        "OpenTelemetry traces",
        ("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "context attributes resource parent_id"),
        spans=lambda row, _: from_json(row),
    ),
    FileFormat("Phoenix", ("context.trace_id attributes",), spans=exports.phoenix),
    FileFormat(
        "LangSmith",
        ("inputs run_type",),
        {"reference": _LANGSMITH_GOLD},
        spans=exports.langsmith,
    ),
    FileFormat(
        "MLflow traces",
        ("info data.spans", "request spans", "request trace trace_id"),
        {
            "reference": _expected("expected_response"),
            "facts": _expected("expected_facts"),
        },
        spans=exports.mlflow,
    ),
    FileFormat(
        "Langfuse traces",
        ("observations.startTime", "traceId startTime parentObservationId"),
        spans=exports.langfuse,
    ),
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
            "contexts": _derived(("$.retrieval_context", "$.judged_against"), passages.between_bars),
            "spans": _derived(("$.context",), passages.between_bars),
        },
        regroup=deepeval_context,
    ),
    FileFormat(
        "Bedrock evaluations",
        ("conversationTurns",),
        {
            "question": ("$.prompt.content[0].text",),
            "answer": (Derived("$.output", _bedrock_reply),),
            "reference": ("$.referenceResponses[*].content[0].text",),
            "spans": ("$.referenceContexts[*].content[0].text",),
            "contexts": _under("output.retrievedPassages output.retrievedResults", ["retrievalResults"]),
        },
        regroup=bedrock_turns,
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
                passages.on_your_data,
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
        _reply_signs("reference.chunks", "data.reference.chunks", "choices.message.reference"),
        {
            "answer": (
                *_in_reply("data.answer"),
                *_in_reply("answer")[1:],
                *_in_reply("data.content"),
                "$.content",
                *_CHAT_TEXT,
            ),
            "contexts": _derived(
                [path for at in ("", "data.", "choices[0].message.") for path in _in_reply(f"{at}reference")],
                passages.ragflow,
            ),
        },
        dropped=("reference", "prompt"),
    ),
    FileFormat(
        "Open WebUI",
        ("chat.messages", "chat.history.messages"),
        {"messages": (Derived("$.chat.history", _open_webui_branch), "$.chat.messages")},
        dropped=("meta",),
    ),
    FileFormat(
        "Open WebUI",
        tuple(f"{root}sources.document {root}choices" for root in ("", "response.", "output.")),
        {"answer": _CHAT_TEXT, "contexts": _in_reply("sources")},
    ),
    FileFormat(
        "GraphRAG",
        _reply_signs(*(f"context_data.{table}" for table in ("reports", "entities", "sources", "Sources"))),
        {"answer": _in_reply("response")[1:], "contexts": _derived(_in_reply("context_data"), passages.graphrag)},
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
            "answer": (*_under("outputs", _SAID), "$.response", "$.outputs"),
            "reference": _expected("expected_response"),
            "contexts": _under("outputs", ("retrieved_context", *_FOUND)),
            "spans": (
                "$.expected_retrieved_context[*].content",
                "$.expectations.expected_retrieved_context[*].content",
            ),
            "facts": _expected("expected_facts"),
            "history": ("$.request.history",),
        },
    ),
    FileFormat(
        "LangSmith",
        tuple(
            f"inputs outputs {key}"
            for key in ("example_id", "reference_outputs", "reference.answer", "reference.output")
        ),
        {
            "id": ("$.id", "$.trace_id"),
            "question": (*_under("inputs inputs.inputs", _ASKED), "$.inputs.*"),
            "answer": (*_under("outputs", _SAID), "$.outputs.*"),
            "reference": _LANGSMITH_GOLD,
            "contexts": _under("outputs inputs", _FOUND),
            "history": _under("inputs", f.HISTORY),
            "latency_s": ("$.execution_time",),
        },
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
    FileFormat("open-rag-eval", ("query_id passage_id passage generated_answer",), regroup=passages_by_query),
    FileFormat("open-rag-eval", ("query_id query runs.generated_answer",), regroup=scored_runs),
    FileFormat(
        "MTRAG",
        ("task_id input.speaker",),
        {
            "id": ("$.task_id",),
            "question": ("$.input",),
            "answer": ("$.predictions[0].text",),
            "reference": ("$.targets[*].text",),
            "contexts": ("$.contexts",),
            "type": _derived(
                ("$.Answerability", "$.answerability"),
                lambda kinds: "unanswerable" if "UNANSWERABLE" in str(kinds).upper() else None,
            ),
        },
        dropped=("Question Type", "question_type"),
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
        regroup=trec_sentences,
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

"""The files of other tools: for each, the keys that give it away and the paths of its fields."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading import products
from rag_eval.reading.mapping import Reshape
from rag_eval.reading.traces import exports
from rag_eval.reading.traces.otlp import OTLP_KEYS, RawSpan, from_json

_BESIDE_THE_QUESTION = ("", "response.", "output.", "answer.")


class FileFormat:
    """How to recognise a tool's file, and where its fields are.

    `signs` has alternatives between bars. Each lists keys that a row has, and with a `!` those that it has not.
    Each further keyword gives a field's paths, which are tried in turn, and perhaps a function for the value. A last
    step `?` stands for any of the field's usual names, and `??` also for an object's only key.
    """

    def __init__(
        self,
        name: str,
        signs: str,
        *,
        rows: str = "",
        is_reply: bool = False,
        dropped: tuple[str, ...] = (),
        regroup: products.Regroup | None = None,
        to_spans: Callable[[dict[str, Any], str], Iterable[RawSpan]] | None = None,
        **paths: str | tuple[str, Reshape],
    ) -> None:
        self.name, self.regroup = name, regroup
        self.rows = rows.split()
        """Where the rows stand in a file that is one JSON document."""
        self.dropped = dropped
        """Keys that would be taken for a field, and mean something else here."""
        self.to_spans = to_spans
        """What gives a row's spans, in an export of traces. The paths then apply to the row of each trace's root."""
        # A product's reply may be the row itself, or be logged beside the question.
        roots = _BESIDE_THE_QUESTION if is_reply else ("",)
        self.signs = [[root + key for key in keys.split()] for keys in signs.split("|") for root in roots]
        self.paths: dict[str, list[tuple[str, Reshape | None]]] = {}
        for field, given in paths.items():
            written, reshape = (given, None) if isinstance(given, str) else given
            under = roots[::-1] if field in ("answer", "contexts", "usage") else [""]
            self.paths[field] = [(f"$.{root}{path}", reshape) for path in written.split() for root in under]


_CHAT_TEXT = "choices[0].message.content message.content"
_TRACE = "output projectId | output project_id | output sessionId | output session_id | output htmlPath"
_OBSERVATION = "output traceId startTime | output trace_id start_time"
_LANGFUSE_TIMES: dict[str, Any] = {"latency_s": "latency", "timestamp": "startTime start_time"}
_LANGSMITH_GOLD = "reference_outputs.?? reference.?? reference_outputs reference"

FORMATS = (
    FileFormat("OpenTelemetry traces", " | ".join(OTLP_KEYS), to_spans=lambda row, _: from_json(row)),
    FileFormat("OpenTelemetry traces", "context attributes resource parent_id", to_spans=exports.printed),
    FileFormat(
        "OpenTelemetry traces",
        "span_id start_time_unix_nano attributes.key | spanId startTimeUnixNano attributes.key",
        to_spans=lambda span, _: from_json({"scopeSpans": [{"spans": [span]}]}),
    ),
    FileFormat("Phoenix", "context.trace_id attributes", to_spans=exports.printed),
    FileFormat("LangSmith", "inputs run_type", to_spans=exports.langsmith, reference=_LANGSMITH_GOLD),
    FileFormat(
        "MLflow traces",
        "info data.spans | request spans | request trace trace_id",
        to_spans=exports.mlflow,
        regroup=products.mlflow_expectations,
        reference="expected_response expectations.expected_response",
        facts="expected_facts expectations.expected_facts",
    ),
    FileFormat("Langfuse traces", "observations.startTime", to_spans=exports.langfuse),
    FileFormat("Langfuse traces", "traceId startTime parentObservationId", to_spans=exports.langfuse),
    FileFormat(
        "promptfoo",
        "vars success | vars testCase",
        rows="$.results.results[*]",
        dropped=("prompt", "metadata"),
        question="vars.?? prompt.raw",
        answer="response.output.? response.output",
        reference="vars.? vars.answer",
        contexts="response.output.? response.metadata.? metadata.? vars.?",
        vars="vars",
        tags=("provider.label provider.id", lambda name: [f"provider:{name}"]),
    ),
    FileFormat(
        "DeepEval",
        "input actualOutput | input retrievalContext | name turns metricsData",
        rows="$.testRunData['testCases','conversationalTestCases'][*] $['testCases','conversationalTestCases'][*]",
        contexts="retrievalContext context",
        latency_s="completionTime",
    ),
    FileFormat(
        "DeepEval",
        "input actual_output | input retrieval_context | input expected_output context !output !response !answer",
        regroup=products.deepeval_context,
        contexts=("retrieval_context", products.between_bars),
        spans=("context", products.between_bars),
    ),
    FileFormat(
        "Bedrock evaluations",
        "conversationTurns",
        regroup=products.bedrock_turns,
        question="prompt.content[0].text",
        answer=("output", products.bedrock_reply),
        reference="referenceResponses[*].content[0].text",
        spans="referenceContexts[*].content[0].text",
        contexts="output.retrievedPassages.retrievalResults output.retrievedResults.retrievalResults",
    ),
    FileFormat(
        "Bedrock evaluations",
        "inputRecord.prompt modelResponses | prompt referenceResponse",
        question="inputRecord.prompt prompt",
        answer="modelResponses[0].response",
        reference="inputRecord.referenceResponse referenceResponse",
    ),
    FileFormat(
        "Azure AI evaluation",
        "inputs line_number | inputs.query inputs.response",
        question="inputs.?",
        answer="outputs.response outputs.answer inputs.response inputs.answer",
        reference="inputs.?",
        contexts="outputs.context inputs.context",
    ),
    FileFormat(
        "Azure On Your Data",
        "choices.message.context.citations | message.context.citations | context.citations",
        is_reply=True,
        answer=f"{_CHAT_TEXT} content",
        contexts=("choices[0].message.context message.context context", products.on_your_data),
    ),
    FileFormat(
        "Azure RAG samples",
        "context.data_points | choices.context.data_points | choices.message.context.data_points",
        is_reply=True,
        answer=f"{_CHAT_TEXT} output_text",
        contexts="context.data_points.text context.data_points choices[0]..data_points.text choices[0]..data_points",
    ),
    FileFormat(
        "Dify",
        "retriever_resources | metadata.retriever_resources",
        is_reply=True,
        dropped=("inputs",),
        id="id message_id",
        answer="answer",
        contexts="retriever_resources metadata.retriever_resources",
        usage="metadata.usage",
        timestamp="created_at",
        thumbs="feedback.rating",
    ),
    FileFormat(
        "RAGFlow",
        "reference.chunks | data.reference.chunks | choices.message.reference",
        is_reply=True,
        dropped=("reference", "prompt"),
        answer=f"data.answer answer data.content content {_CHAT_TEXT}",
        contexts=("reference data.reference choices[0].message.reference", products.ragflow),
    ),
    FileFormat(
        "Open WebUI",
        "chat.messages | chat.history.messages",
        dropped=("meta",),
        messages=("chat", products.open_webui_chat),
    ),
    FileFormat("Open WebUI", "sources.document choices", is_reply=True, answer=_CHAT_TEXT, contexts="sources"),
    FileFormat(
        "GraphRAG",
        "context_data.reports | context_data.entities | context_data.sources | context_data.Sources",
        is_reply=True,
        answer="response",
        contexts=("context_data", products.graphrag),
    ),
    # Phoenix calls the retrieved text `reference`.
    FileFormat("Phoenix", "context.span_id input output", id="context.span_id", contexts="reference"),
    FileFormat(
        "MLflow",
        "request response | request expected_response | request expected_facts | inputs expectations",
        regroup=products.mlflow_expectations,
        id="request_id trace_id",
        question="request.? inputs.? request inputs.??",
        answer="outputs.? response outputs",
        reference="expected_response expectations.expected_response",
        contexts="outputs.?",
        spans="expected_retrieved_context[*].content expectations.expected_retrieved_context[*].content",
        facts="expected_facts expectations.expected_facts",
        history="request.history",
    ),
    FileFormat(
        "LangSmith",
        "inputs outputs example_id | inputs outputs reference_outputs | inputs outputs reference.answer "
        "| inputs outputs reference.output",
        id="id trace_id",
        question="inputs.? inputs.inputs.? inputs.??",
        answer="outputs.??",
        reference=_LANGSMITH_GOLD,
        contexts="outputs.? inputs.?",
        history="inputs.?",
        latency_s="execution_time",
    ),
    # A dataset's examples, whose `outputs` are the right ones.
    FileFormat("LangSmith dataset", "inputs outputs dataset_id", question="inputs.??", reference="outputs.?? outputs"),
    FileFormat(
        "LangSmith dataset",
        "input_question output_answer | input_input output_output | input_question output_output",
        question="input_question input_input",
        reference="output_answer output_output",
    ),
    FileFormat("open-rag-eval", "query_id passage_id passage generated_answer", regroup=products.passages_by_query),
    FileFormat("open-rag-eval", "query_id query runs.generated_answer", regroup=products.scored_runs),
    FileFormat(
        "MTRAG",
        "task_id input.speaker",
        dropped=("Question Type", "question_type"),
        id="task_id",
        question="input",
        answer="predictions[0].text",
        reference="targets[*].text",
        unanswerable=("Answerability answerability", lambda kinds: "UNANSWERABLE" in str(kinds).upper()),
    ),
    FileFormat("FinanceBench", "question evidence.evidence_text", id="financebench_id", reference="answer"),
    FileFormat(
        "TREC RAG",
        "answer.citations answer.text references | answer.citations metadata.narrative_id | responses.citations",
        regroup=products.trec_sentences,
        id="topic_id narrative_id metadata.narrative_id metadata.topic_id",
        question="topic narrative metadata.narrative",
        contexts="references",
    ),
    FileFormat("TREC topics", "id title !question !query !text !answer !input", question="narrative title"),
    FileFormat("BEIR", "_id text !question !query !answer", dropped=("metadata",), question="text"),
    FileFormat("SQuAD", "paragraphs.qas | qas !question | context question answers", regroup=products.nested_questions),
    FileFormat("a table", "questions.question !question !query !answer !response", regroup=products.nested_questions),
    # In Langfuse's own records the id is an observation's or a trace's, and the latency is in seconds.
    FileFormat("Langfuse", _OBSERVATION, observation_id="id", **_LANGFUSE_TIMES),
    FileFormat("Langfuse", _TRACE, trace_id="trace_id traceId id", **_LANGFUSE_TIMES),
    # These are flat, and their columns are among the usual names.
    FileFormat("RAGChecker", "query_id query gt_answer"),
    FileFormat("LlamaIndex", "query reference_answer reference_contexts | source_nodes"),
    FileFormat("Azure RAG chat evaluator", "question truth"),
    FileFormat("ragas", "user_input | question contexts ground_truth | question contexts ground_truths"),
    FileFormat("chat messages", "messages"),
    FileFormat("a table", ""),
)
# The keys under which a sign looks deeper. To look under all would slow down every answer that a monitor takes.
_NESTS = {key.partition(".")[0] for known in FORMATS for keys in known.signs for key in keys if "." in key}


def find_format(rows: Iterable[Mapping[str, Any]]) -> FileFormat:
    """Return the first format whose signs one of the rows has."""
    return FORMATS[min((_first_fitting(frozenset(_keys(row))) for row in rows), default=-1)]


def _keys(row: Mapping[str, Any], above: str = "") -> Iterator[str]:
    """Yield the row's keys, and those inside them as `a.b`. A list stands for its first item."""
    for key, value in row.items():
        yield from (above + key, above + key.partition(".")[0])
        if above.count(".") < 4 and (above or key in _NESTS):
            value = value if above else f.try_structure(value)
            value = value[0] if isinstance(value, list) and value else value
            yield from _keys(value, f"{above}{key}.") if isinstance(value, dict) and len(value) < 50 else ()


@lru_cache(maxsize=256)
def _first_fitting(keys: frozenset[str]) -> int:
    def fits(signs: list[str]) -> bool:
        return all((key.lstrip("!") in keys) != key.startswith("!") for key in signs)

    return next(at for at, known in enumerate(FORMATS) if any(map(fits, known.signs)))

"""The files of other tools: for each, the keys that give it away and the paths of its fields.

The functions before the table reshape rows and passages where a path alone cannot reach them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.mapping import Reshape, find
from rag_eval.reading.rows import Row
from rag_eval.reading.traces import exports
from rag_eval.reading.traces.otlp import OTLP_KEYS, RawSpan, from_json

Regroup = Callable[[Iterable[Row]], Iterable[Row]]
"""Gives a row for each question, where a format spreads one over several rows or packs several into one."""
# Open WebUI folds reasoning and calls of tools into the text of a reply.
_FOLDED = re.compile(r'<details type="(?:reasoning|tool_calls)"(?:(?!<details).)*?</details>\s*', re.DOTALL)
_BESIDE_THE_QUESTION = ("", "response.", "output.", "answer.")


def _nested_questions(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield a row for each question: SQuAD nests them in paragraphs, and those in articles."""
    for place, cells in rows:
        key = next((key for key in ("paragraphs", "qas", "questions") if key in cells), "")
        items = cells.get(key, [])
        if f.objects(items) != items:
            raise DataError(f"{place}: {key}: expected a list of objects, but found {f.show(items)}")
        outer = {name: value for name, value in cells.items() if name not in (key, "id")}
        kind = "paragraph" if key == "paragraphs" else "question"
        yield from _nested_questions(Row(f"{place}, {kind} {at}", outer | item) for at, item in enumerate(items, 1))
        # A paragraph with no question is still a document.
        if not key or (key == "qas" and not items):
            yield Row(place, cells)


def _passages_by_query(rows: Iterable[Row]) -> Iterable[Row]:
    """Join open-rag-eval's row for each passage into one for each run of a query."""
    runs: dict[str, Row] = {}
    for place, cells in rows:
        label, passage = str(cells.pop("passage_id", "")).strip("[] "), cells.pop("passage", None)
        name = f"{cells.get('query_id')}#{cells.pop('query_run', '') or 1}".removesuffix("#1")
        joined = runs.setdefault(name, Row(place, {"query_id": name, "passages": []})).fields
        joined |= {key: value for key, value in cells.items() if f.is_blank(joined.get(key))}
        joined["passages"] += [] if f.is_blank(passage) else [{"id": label, "text": passage}]
    return runs.values()


def _scored_runs(rows: Iterable[Row]) -> Iterator[Row]:
    """Make a row of each run in open-rag-eval's results, whose answer is a list of parts with their citations."""
    for place, cells in rows:
        for number, run in enumerate(f.objects(cells.get("runs")), 1):
            parts = f.objects(run.get("generated_answer"))
            said = (
                f"{part.get('text', '')} {''.join(map(str, f.list_of(part, 'citations')))}".strip() for part in parts
            )
            found = [{"id": key.strip("[]"), "text": text} for key, text in f.nested(run, "retrieved_passages").items()]
            own = {"query_id": f"{cells.get('query_id')}#{number}".removesuffix("#1"), "query": cells.get("query")}
            yield Row(place, own | {"generated_answer": " ".join(said), "passages": found})


def _bedrock_turns(rows: Iterable[Row]) -> Iterator[Row]:
    """Make a row of the last turn of each conversation, which is the one that Bedrock evaluates."""
    for place, cells in rows:
        # A job's output nests the prompt and the reference under `inputRecord`.
        turns = f.objects(f.try_structure(cells.get("conversationTurns")))
        *earlier, last = [
            (f.nested(turn, "inputRecord") or turn) | {"output": turn.get("output")} for turn in turns
        ] or [{}]
        history = [find("$['prompt','referenceResponses']..text", turn)[:2] for turn in earlier]
        yield Row(place, {key: value for key, value in last.items() if value} | {"history": history})


def _bedrock_reply(output: Any) -> Any:
    """Return a turn's reply, with its citations as RetrieveAndGenerate would have given them."""
    text, citations = f.get(output, "text"), f.get(output, "citations")
    return {"output": {"text": text}, "citations": citations} if text and citations else text


def _trec_sentences(rows: Iterable[Row]) -> Iterator[Row]:
    """Join a TREC RAG answer's sentences. Each cites positions in `references`, from 0, or the segments' ids."""
    for place, cells in rows:
        ids = dict(enumerate(map(str, f.list_of(cells, "references"))))
        text, citations = "", []
        for sentence in f.objects(cells.pop("responses", None) or cells.get("answer")):
            start, text = len(text) + bool(text), f"{text} {sentence.get('text', '')}".removeprefix(" ")
            for each in f.nested(sentence, "citations") or f.list_of(sentence, "citations"):
                cited = ids.get(each, f"index {each}") if isinstance(each, int) else str(each)
                citations.append({"context": cited, "answer_start": start, "answer_end": len(text)})
        contexts = {"references": [{"id": each} for each in ids.values()]} if "references" in cells else {}
        yield Row(place, cells | contexts | {"answer": text, "citations": citations})


def _deepeval_context(rows: Iterable[Row]) -> list[Row]:
    """Tell the two uses of DeepEval's `context`: the ideal passages or, with no `retrieval_context`, all there are.

    As both, it would give retrieval a perfect mark.
    """
    rows = list(rows)
    has_run, has_retrieved = (
        any(row.fields.get(key) for row in rows) for key in ("actual_output", "retrieval_context")
    )
    for row in rows if has_run and not has_retrieved else ():
        row.fields["retrieval_context"] = row.fields.pop("context", None)
    return rows


def _between_bars(cell: Any) -> Any:
    """Split a list that DeepEval has joined with `|`, but not a Markdown table."""
    if not isinstance(cell, str):
        return cell
    has_table = cell.startswith("| ") or any(sign in cell for sign in ("\n| ", "|---", "| ---", "|:---", "| :---"))
    bar = r"(?<![ \n|:-])\|(?![ \n|:-])" if has_table else r"(?<! )\||\|(?! )"
    return [part for part in re.split(bar, cell) if part.strip()]


def _mlflow_expectations(rows: Iterable[Row]) -> Iterator[Row]:
    """Make a column of each expectation among a trace's assessments."""
    for place, cells in rows:
        expected = {
            str(each.get("assessment_name")): f.get(given, "value") or f.get(given, "serialized_value", "value")
            for each in f.objects(f.try_structure(cells.get("assessments")) or f.get(cells, "info", "assessments"))
            if (given := each.get("expectation"))
        }
        yield Row(place, expected | cells)


def on_your_data(context: Any) -> list[dict[str, Any]]:
    """Keep only the order of Azure's passages: `[doc2]` is the second, and `chunk_id` counts inside each file."""
    return [
        {"text": each.get("content"), "document": each.get("filepath") or each.get("url"), "title": each.get("title")}
        for each in f.objects(f.get(context, "citations"))
    ]


def _open_webui_chat(chat: Any) -> Any:
    """Return the branch that the user last saw, of a tree of edited questions and regenerated replies."""
    history = f.get(chat, "history") or {}
    messages, at, branch = dict(f.nested(history, "messages")), f.get(history, "currentId"), []
    while isinstance(message := messages.pop(str(at), None), dict):
        branch.append(message | {"content": _FOLDED.sub("", f.text_of(message, "content") or "")})
        at = message.get("parentId")
    return branch[::-1] or f.get(chat, "messages")


def open_webui_sources(groups: Any) -> list[dict[str, Any]]:
    """Open a group for each collection into its chunks. A marker counts distinct files, so their chunks share an id."""
    numbers: dict[str, int] = {}
    contexts = []
    for group in f.objects(groups):
        source, details = f.nested(group, "source"), dict(enumerate(f.objects(group.get("metadata"))))
        for at, text in enumerate(f.as_list(group.get("document"), "sources")):
            own = details.get(at, {})
            number = numbers.setdefault(str(own.get("source") or source.get("id")), len(numbers) + 1)
            name = own.get("name") or own.get("source") or source.get("name")
            contexts.append({"id": number, "text": text, "document": name, "start": own.get("start_index")})
    return contexts


def graphrag(tables: Any) -> list[dict[str, Any]]:
    """Make a context of each row of each table, with an id such as `reports:7`."""
    contexts = []
    for table, rows in tables.items() if isinstance(tables, dict) else ():
        if isinstance(rows, dict) and isinstance(rows.get("id"), dict):  # a DataFrame, by column
            rows = [{name: f.get(cells, at) for name, cells in rows.items()} for at in rows["id"]]
        for row in (row for row in f.objects(rows) if row.get("in_context", True)):
            words = (value for name, value in row.items() if name != "id" and isinstance(value, str))
            text = "\n".join(value for value in words if not value.replace(".", "").isdigit())
            contexts.append({"id": f"{table.lower()}:{row.get('id', row.get('source_id'))}", "text": text})
    return contexts


def ragflow(reference: Any) -> list[dict[str, Any]]:
    """Return the chunks. An agent's keep the numbers that they are filed under, since its markers use them."""
    chunks = reference.get("chunks", reference) if isinstance(reference, dict) else reference
    if isinstance(chunks, dict) and all(map(str.isdecimal, chunks)):
        return [chunk | {"id": key} for key, chunk in chunks.items() if isinstance(chunk, dict)]
    return f.objects(chunks)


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
        regroup: Regroup | None = None,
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
        regroup=_mlflow_expectations,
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
        regroup=_deepeval_context,
        contexts=("retrieval_context", _between_bars),
        spans=("context", _between_bars),
    ),
    FileFormat(
        "Bedrock evaluations",
        "conversationTurns",
        regroup=_bedrock_turns,
        question="prompt.content[0].text",
        answer=("output", _bedrock_reply),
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
        contexts=("choices[0].message.context message.context context", on_your_data),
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
        contexts=("reference data.reference choices[0].message.reference", ragflow),
    ),
    FileFormat(
        "Open WebUI",
        "chat.messages | chat.history.messages",
        dropped=("meta",),
        messages=("chat", _open_webui_chat),
    ),
    FileFormat("Open WebUI", "sources.document choices", is_reply=True, answer=_CHAT_TEXT, contexts="sources"),
    FileFormat(
        "GraphRAG",
        "context_data.reports | context_data.entities | context_data.sources | context_data.Sources",
        is_reply=True,
        answer="response",
        contexts=("context_data", graphrag),
    ),
    # Phoenix calls the retrieved text `reference`.
    FileFormat("Phoenix", "context.span_id input output", id="context.span_id", contexts="reference"),
    FileFormat(
        "MLflow",
        "request response | request expected_response | request expected_facts | inputs expectations",
        regroup=_mlflow_expectations,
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
    FileFormat("open-rag-eval", "query_id passage_id passage generated_answer", regroup=_passages_by_query),
    FileFormat("open-rag-eval", "query_id query runs.generated_answer", regroup=_scored_runs),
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
        regroup=_trec_sentences,
        id="topic_id narrative_id metadata.narrative_id metadata.topic_id",
        question="topic narrative metadata.narrative",
        contexts="references",
    ),
    FileFormat("TREC topics", "id title !question !query !text !answer !input", question="narrative title"),
    FileFormat("BEIR", "_id text !question !query !answer", dropped=("metadata",), question="text"),
    FileFormat("SQuAD", "paragraphs.qas | qas !question | context question answers", regroup=_nested_questions),
    FileFormat("a table", "questions.question !question !query !answer !response", regroup=_nested_questions),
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

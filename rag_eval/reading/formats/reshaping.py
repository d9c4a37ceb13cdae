"""Reshapes what some formats spread over several rows, or pack into one."""

from typing import Any

from rag_eval.reading import fields as f
from rag_eval.reading.formats.retrieved import objects
from rag_eval.reading.mapping import opened
from rag_eval.reading.paths import find
from rag_eval.reading.rows import Row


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
            passages = [
                {"id": key.strip("[]"), "text": text} for key, text in f.nested(run, "retrieved_passages").items()
            ]
            own = {"query_id": query if number == 1 else f"{query}#{number}", "query": row.fields.get("query")}
            flat.append(Row(row.place, own | {"generated_answer": " ".join(parts), "passages": passages}))
    return flat or rows


def spans_by_trace(rows: list[Row]) -> list[Row]:
    """Join Phoenix's row for each span into one for each trace: its root, with what its retrievers found."""
    traces: dict[str, list[tuple[Row, dict[str, Any]]]] = {}
    for row in sorted(rows, key=lambda row: str(row.fields.get("start_time"))):
        view = opened(row.fields)
        view["attributes"] = opened(view["attributes"]) if isinstance(view.get("attributes"), dict) else {}
        traces.setdefault(str(find("$.context.trace_id", view)), []).append((row, view))
    joined = []
    for spans in traces.values():
        row, root = next((span for span in spans if f.is_blank(span[1].get("parent_id"))), spans[0])
        # Only what a re-ranker kept reaches the model.
        found = _documents(spans, "reranker.output_documents") or _documents(spans, "retrieval.documents")
        own = {key: root.get(key) for key in ("context", "attributes", "start_time")}
        joined.append(Row(row.place, own | ({"documents": found} if found else {})))
    return joined


def _documents(spans: list[tuple[Row, dict[str, Any]]], name: str) -> list[dict[str, Any]]:
    found = [each for _, view in spans for listed in find(f"$.attributes.{name}", view) for each in objects(listed)]
    return [inner if isinstance(inner := opened(each).get("document"), dict) else each for each in found]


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


def root_runs(rows: list[Row]) -> list[Row]:
    """Keep LangSmith's run for each whole request, with what the retrievers among its steps found."""
    found: dict[str, list[Any]] = {}
    for row in sorted(rows, key=lambda row: str(row.fields.get("dotted_order"))):
        if row.fields.get("run_type") == "retriever":
            documents = find("$.outputs['documents','output'][*]", opened(row.fields))
            found.setdefault(str(row.fields.get("trace_id")), []).extend(documents)
    roots = [row for row in rows if f.is_blank(row.fields.get("parent_run_id"))] or rows
    return [
        Row(row.place, row.fields | {"contexts": found[key]})
        if (key := str(row.fields.get("trace_id"))) in found
        else row
        for row in roots
    ]

"""Reshapes the rows and passages of the products in `formats`, where a path alone cannot reach them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rag_eval.errors import DataError
from rag_eval.reading import fields as f
from rag_eval.reading.mapping import find
from rag_eval.reading.rows import Row

Regroup = Callable[[Iterable[Row]], Iterable[Row]]
"""Gives a row for each question, where a format spreads one over several rows or packs several into one."""
# Open WebUI folds reasoning and calls of tools into the text of a reply.
_FOLDED = re.compile(r'<details type="(?:reasoning|tool_calls)"(?:(?!<details).)*?</details>\s*', re.DOTALL)


def nested_questions(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield a row for each question: SQuAD nests them in paragraphs, and those in articles."""
    for place, cells in rows:
        key = next((key for key in ("paragraphs", "qas", "questions") if key in cells), "")
        items = cells.get(key, [])
        if f.objects(items) != items:
            raise DataError(f"{place}: {key}: expected a list of objects, but found {f.show(items)}")
        outer = {name: value for name, value in cells.items() if name not in (key, "id")}
        kind = "paragraph" if key == "paragraphs" else "question"
        yield from nested_questions(Row(f"{place}, {kind} {at}", outer | item) for at, item in enumerate(items, 1))
        # A paragraph with no question is still a document.
        if not key or (key == "qas" and not items):
            yield Row(place, cells)


def passages_by_query(rows: Iterable[Row]) -> Iterable[Row]:
    """Join open-rag-eval's row for each passage into one for each run of a query."""
    runs: dict[str, Row] = {}
    for place, cells in rows:
        label, passage = str(cells.pop("passage_id", "")).strip("[] "), cells.pop("passage", None)
        name = f"{cells.get('query_id')}#{cells.pop('query_run', '') or 1}".removesuffix("#1")
        joined = runs.setdefault(name, Row(place, {"query_id": name, "passages": []})).fields
        joined |= {key: value for key, value in cells.items() if f.is_blank(joined.get(key))}
        joined["passages"] += [] if f.is_blank(passage) else [{"id": label, "text": passage}]
    return runs.values()


def scored_runs(rows: Iterable[Row]) -> Iterator[Row]:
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


def bedrock_turns(rows: Iterable[Row]) -> Iterator[Row]:
    """Make a row of the last turn of each conversation, which is the one that Bedrock evaluates."""
    for place, cells in rows:
        # A job's output nests the prompt and the reference under `inputRecord`.
        turns = f.objects(f.try_structure(cells.get("conversationTurns")))
        *earlier, last = [
            (f.nested(turn, "inputRecord") or turn) | {"output": turn.get("output")} for turn in turns
        ] or [{}]
        history = [find("$['prompt','referenceResponses']..text", turn)[:2] for turn in earlier]
        yield Row(place, {key: value for key, value in last.items() if value} | {"history": history})


def bedrock_reply(output: Any) -> Any:
    """Return a turn's reply, with its citations as RetrieveAndGenerate would have given them."""
    text, citations = f.get(output, "text"), f.get(output, "citations")
    return {"output": {"text": text}, "citations": citations} if text and citations else text


def trec_sentences(rows: Iterable[Row]) -> Iterator[Row]:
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


def deepeval_context(rows: Iterable[Row]) -> list[Row]:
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


def between_bars(cell: Any) -> Any:
    """Split a list that DeepEval has joined with `|`, but not a Markdown table."""
    if not isinstance(cell, str):
        return cell
    has_table = cell.startswith("| ") or any(sign in cell for sign in ("\n| ", "|---", "| ---", "|:---", "| :---"))
    bar = r"(?<![ \n|:-])\|(?![ \n|:-])" if has_table else r"(?<! )\||\|(?! )"
    return [part for part in re.split(bar, cell) if part.strip()]


def mlflow_expectations(rows: Iterable[Row]) -> Iterator[Row]:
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


def open_webui_chat(chat: Any) -> Any:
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

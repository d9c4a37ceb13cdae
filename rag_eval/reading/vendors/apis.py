"""Reads the replies of model vendors' APIs. Each reader is offered an object, and returns True if it has read it."""

import re
from collections.abc import Mapping
from typing import Any

from rag_eval.reading.fields import DOCUMENT, Node, get, joined_text, list_of, number_of, text_of
from rag_eval.reading.passages import as_context
from rag_eval.reading.vendors.reply import Span, VendorReply

_LOCATIONS = ("documentChar", "documentPage", "documentChunk", "searchResultLocation", "web")


def read_anthropic(node: Node, reply: VendorReply) -> bool:
    """Read Anthropic Messages, whole or as streamed events. A citation backs its whole block and quotes its source."""
    kind = str(node.get("type"))
    if kind.endswith("_location") or ("cited_text" in node and "document_index" in node):
        reply.cite(
            _anthropic_source(node, reply),
            text_of(node, "cited_text"),
            source_start=number_of(node, "start_char_index"),
        )
    elif kind == "content_block_start" and get(node, "content_block", "type") == "text":
        reply.say(text_of(node["content_block"], "text") or "")
    elif kind == "content_block_delta":
        return reply.read(node.get("delta"))
    elif kind == "text_delta":
        reply.blocks[-1:] = ["".join(reply.blocks[-1:]) + (text_of(node, "text") or "")]
    elif kind == "citations_delta":
        return reply.read(node.get("citation"))
    else:
        return False
    return True


def _anthropic_source(citation: Node, reply: VendorReply) -> str | None:
    if citation.get("document_index") is not None:
        return reply.at_index(number_of(citation, "document_index"), "document")
    address = text_of(citation, "source", "url")
    if citation.get("search_result_index") is not None and reply.given and not reply.knows(address):
        return reply.at_index(number_of(citation, "search_result_index"), "search_result")
    return reply.named(address, title=text_of(citation, "title"))


def read_bedrock(node: Node, reply: VendorReply) -> bool:
    """Read Amazon Bedrock: RetrieveAndGenerate, which points at chunks, and Converse, which quotes documents."""
    if isinstance(text := get(node, "output", "text"), str) and "type" not in node["output"] and "citations" in node:
        reply.say(text)
        reply.read_citations(node["citations"])
    elif "generatedResponsePart" in node or "retrievedReferences" in node:
        _bedrock_point(node, reply)
    elif get(node, "output", "message") is not None:
        return reply.read(node["output"])
    elif isinstance(block := node.get("citationsContent"), Mapping):
        reply.say("".join(text_of(part, "text") or "" for part in list_of(block, "content")))
        reply.read_citations(block.get("citations"))
    elif "sourceContent" in node or any(get(node, "location", kind) for kind in _LOCATIONS):
        _bedrock_quote(node, reply)
    elif node.keys() == {"text"} and isinstance(node["text"], str):
        reply.say(node["text"])
    else:
        return False
    return True


def _bedrock_point(citation: Node, reply: VendorReply) -> None:
    part = get(citation, "generatedResponsePart", "textResponsePart")
    last = number_of(part, "span", "end")
    span = reply.span(number_of(part, "span", "start"), None if last is None else last + 1, text_of(part, "text"))
    for reference in list_of(citation, "retrievedReferences"):
        location = get(reference, "location")
        places = location.values() if isinstance(location, Mapping) else ()
        address = next((found for place in places if (found := text_of(place, "uri", "url", "id"))), None)
        context = {"text": text_of(get(reference, "content"), "text"), "document": address}
        reply.cite(reply.retrieved({name: value for name, value in context.items() if value}), span=span)


def _bedrock_quote(citation: Node, reply: VendorReply) -> None:
    location = citation.get("location")
    place = get(location, "documentChar") or get(location, "documentPage") or get(location, "documentChunk")
    address = text_of(citation, "source") or text_of(get(location, "web"), "url")
    result = number_of(location, "searchResultLocation", "searchResultIndex")
    if place:
        source = reply.at_index(number_of(place, "documentIndex"), "document")
    elif result is not None and reply.given and not reply.knows(address):
        source = reply.at_index(result, "search_result")
    else:
        source = reply.named(address, title=text_of(citation, "title"))
    for part in list_of(citation, "sourceContent") or [None]:
        reply.cite(source, joined_text(part), source_start=number_of(location, "documentChar", "start"))


def read_cohere(node: Node, reply: VendorReply) -> bool:
    """Read Cohere Chat, v1 and v2. A citation's `text` is a piece of the answer, not a quote."""
    if "start" in node and ("sources" in node or "document_ids" in node):
        _cohere_cite(node, reply)
        return True
    if isinstance(node.get("text"), str) and "type" not in node and ("citations" in node or "generation_id" in node):
        reply.say(node["text"])
        read_cohere_documents(node, reply)
        reply.read_citations(node.get("citations"))
        return True
    return False


def read_cohere_documents(node: Node, reply: VendorReply) -> None:
    if any("document_ids" in citation for citation in list_of(node, "citations") if isinstance(citation, Mapping)):
        reply.replace_contexts(map(_cohere_context, list_of(node, "documents")))


def _cohere_context(document: Any) -> dict[str, Any]:
    """Make a context of a document whose fields are the user's own. With none named as text, all are its text."""
    context = as_context(document)
    if "text" not in context and isinstance(document, Mapping):
        values = [
            str(value) for name, value in document.items() if name not in ("id", "title", "type", *DOCUMENT) and value
        ]
        context |= {"text": "\n".join(values)} if values else {}
    return context


def _cohere_cite(citation: Node, reply: VendorReply) -> None:
    if citation.get("type") in ("PLAN", "THINKING_CONTENT"):
        return
    # `content_index` counts thinking blocks too, which are no part of the answer, so the words choose the block.
    words = text_of(citation, "text")
    holding = [at for at, text in enumerate(reply.blocks) if words and words in text]
    index = number_of(citation, "content_index")
    block = index if index in holding and index is not None else next(iter(holding), 0)
    span = reply.span(number_of(citation, "start"), number_of(citation, "end"), words, block)
    sources = [_cohere_source(str(key), None, reply) for key in list_of(citation, "document_ids")]
    for source in list_of(citation, "sources"):
        sources.append(
            _cohere_source(text_of(source, "id"), get(source, "document") or get(source, "tool_output"), reply)
        )
    for source in sources:
        reply.cite(source, span=span, block=block)


def _cohere_source(key: str | None, document: object, reply: VendorReply) -> str | None:
    if reply.knows(key):
        return reply.named(key)
    # Documents sent without ids are numbered from 0.
    numbered = re.fullmatch(r"doc[:_](\d{1,9})", key or "")
    if numbered and reply.given and not any(get(each, "id") for each in reply.given):
        return reply.at_index(int(numbered[1]))
    context = _cohere_context(document)
    if "text" not in context or (reply.given and all(get(each, "id") for each in reply.given) and numbered is None):
        return reply.named(key, context.get("document"), title=context.get("title"))
    return reply.retrieved(context | ({"id": key} if key else {}))


def read_gemini(node: Node, reply: VendorReply) -> bool:
    """Read Gemini and Vertex AI: grounding metadata, and the Interactions API. Offsets count UTF-8 bytes."""
    if candidates := list_of(node, "candidates"):
        return reply.read(candidates[0])
    if parts := list_of(node, "content", "parts"):
        # Every part gets a block, so that `part_index` finds its own.
        for part in parts:
            reply.say("" if get(part, "thought") else text_of(part, "text") or "")
        reply.read(get(node, "grounding_metadata"))
    elif get(node, "grounding_supports") or get(node, "grounding_chunks"):
        _gemini_ground(node, reply)
    elif steps := list_of(node, "outputs") or list_of(node, "steps"):
        return _gemini_interaction(steps, reply)
    elif node.get("type") == "file_citation" and (get(node, "document_uri") or get(node, "file_name")):
        _gemini_annotate(node, reply)
    else:
        return False
    return True


def _gemini_ground(metadata: Node, reply: VendorReply) -> None:
    sources = [reply.retrieved(_gemini_context(chunk)) for chunk in list_of(metadata, "grounding_chunks")]
    for support in list_of(metadata, "grounding_supports"):
        segment = get(support, "segment")
        block = min(max(number_of(segment, "part_index") or 0, 0), len(reply.blocks) - 1)
        span = _gemini_span(segment, block, reply)
        for index in list_of(support, "grounding_chunk_indices"):
            is_listed = isinstance(index, int) and 0 <= index < len(sources)
            reply.cite(sources[index] if is_listed else f"chunk at index {index}", span=span, block=block)


def _gemini_context(chunk: Any) -> dict[str, Any]:
    source = get(chunk, "retrieved_context") or get(chunk, "web") or get(chunk, "maps") or get(chunk, "image")
    context = {
        "text": text_of(source, "text") or text_of(get(source, "rag_chunk"), "text"),
        "document": text_of(source, "uri", "document_name", "source_uri", "title"),
        "title": text_of(source, "title"),
    }
    return {name: value for name, value in context.items() if value}


def _gemini_span(segment: Any, block: int, reply: VendorReply) -> Span | None:
    data = (reply.blocks[block] if reply.blocks else "").encode(errors="replace")
    start, end = (
        None if at is None else len(data[: max(at, 0)].decode(errors="ignore"))
        for at in (number_of(segment, "start_index"), number_of(segment, "end_index"))
    )
    return reply.span(start, end, text_of(segment, "text"), block)


def _gemini_interaction(steps: list[Any], reply: VendorReply) -> bool:
    """Read an interaction.

    Its `url_citation` looks like OpenAI's but counts bytes, so the annotations are read here.
    """
    outputs = [step for step in steps if get(step, "type") != "user_input"]
    parts = [part for step in outputs for part in list_of(step, "content") or [step] if get(part, "type") == "text"]
    for part in parts:
        reply.say(text_of(part, "text") or "")
        for annotation in list_of(part, "annotations"):
            _gemini_annotate(annotation, reply)
    return bool(parts)


def _gemini_annotate(annotation: Any, reply: VendorReply) -> None:
    names = (text_of(annotation, "url", "document_uri"), text_of(annotation, "file_name"))
    reply.cite(reply.named(*names, title=text_of(annotation, "title")), span=_gemini_span(annotation, -1, reply))


def read_mistral(node: Node, reply: VendorReply) -> bool:
    """Read Mistral's reference chunks. Each backs the text before it, and has neither offsets nor a quote."""
    if node.get("type") == "tool_reference":
        reply.cite(reply.named(text_of(node, "url"), title=text_of(node, "title")))
    elif node.get("type") == "reference" and "reference_ids" in node:
        has_ids = any(get(document, "id") is not None for document in reply.given)
        is_numbered = has_ids and all(str(get(document, "id")).isdigit() for document in reply.given)
        for key in list_of(node, "reference_ids"):
            if isinstance(key, int) and not is_numbered and reply.given:
                reply.cite(reply.at_index(key))
            else:
                reply.cite(str(key) if has_ids else reply.named(str(key)))
    else:
        return False
    return True


def read_openai(node: Node, reply: VendorReply) -> bool:
    """Read OpenAI's Responses, Chat Completions and Assistants, whose annotations point at a source with no quote."""
    kind = node.get("type")
    if isinstance(node.get("output"), list):
        # Search results first: a citation dangles only if it names none of them.
        return reply.read(sorted(node["output"], key=lambda item: text_of(item, "type") != "file_search_call"))
    if kind == "file_search_call":
        for result in list_of(node, "results"):
            reply.retrieved(as_context(result))
    elif kind in ("file_citation", "container_file_citation", "url_citation"):
        nested = node.get(kind)
        _openai_cite({**node, **nested} if isinstance(nested, dict) else node, reply)
    elif kind != "file_path":  # A link to a file that the model wrote cites nothing.
        return False
    return True


def _openai_cite(annotation: Node, reply: VendorReply) -> None:
    source = reply.named(
        text_of(annotation, "file_id", "url"), text_of(annotation, "filename"), title=text_of(annotation, "title")
    )
    start, end = number_of(annotation, "start_index"), number_of(annotation, "end_index")
    if start is None:
        start = end = number_of(annotation, "index")
    span = reply.span(start, end, text_of(annotation, "text"))
    # The span is often the marker or link itself, which backs the sentence that it follows.
    if span and reply.blocks and reply.blocks[-1].startswith(("【", "([", "["), span[0]):
        span = (span[0], span[0])
    reply.cite(source, span=span)


def read_messages(node: Node, reply: VendorReply) -> bool:
    """Read the wrapping that chat APIs share: choices, a message, content blocks."""
    if node.get("role") in ("user", "system", "tool"):
        return False
    if choices := list_of(node, "choices"):
        # Perplexity lists the addresses that its [n] markers count.
        addresses = [url for url in list_of(node, "citations") if isinstance(url, str)]
        reply.replace_contexts({"document": url} for url in addresses if not reply.given)
        return reply.read(choices[0])
    if isinstance(node.get("message"), Mapping):
        return reply.read(node["message"])
    kind, content = node.get("type") or node.get("block_type"), node.get("content", node.get("blocks"))
    if isinstance(content, list) and kind in (None, "message", "ai", "message.output", "model_output"):
        if not reply.read(content):
            return False
    elif isinstance(content, str) and (node.get("role") == "assistant" or kind == "ai" or "annotations" in node):
        reply.say(content)
    elif isinstance(node.get("text"), str) and _is_text_block(node, kind):
        reply.say(node["text"])
    elif kind == "text" and isinstance(get(node, "text", "value"), str):
        node = node["text"]
        reply.say(node["value"])
    else:
        return False
    reply.read_citations(node.get("citations") or node.get("annotations"))
    return True


def _is_text_block(node: Node, kind: object) -> bool:
    return kind in ("text", "output_text") or (kind is None and "annotations" in node)

"""Reads the results of Haystack, LangChain and LlamaIndex."""

import re
from typing import Any

from rag_eval.reading.fields import Node, get, joined_text, list_of, number_of, text_of
from rag_eval.reading.passages import as_context
from rag_eval.reading.vendors.reply import VendorReply

_SOURCE_NAMES = re.compile(r"[^\s,\[{]++(?:,\s*+[^\s,]++)*+")
_NUMBERED = re.compile(r"Source (\d+):\n")


def read_haystack(node: Node, reply: VendorReply) -> bool:
    """Read Haystack's GeneratedAnswer and ExtractedAnswer."""
    if "init_parameters" in node:
        return reply.read(node["init_parameters"])
    if answers := [
        answer for answer in list_of(node, "answers") if get(answer, "query") or get(answer, "init_parameters")
    ]:
        return reply.read(answers[0])
    if not isinstance(node.get("data"), str) or not ("documents" in node or "document_offset" in node):
        return False
    reply.say(node["data"])
    if "documents" not in node:
        source = reply.retrieved(as_context(node["document"])) if node.get("document") else None
        reply.cite(source, node["data"], source_start=number_of(node, "document_offset", "start"))
        return True
    documents = list_of(node, "documents")
    reply.replace_contexts(map(_haystack_context, documents))
    # A custom reference pattern leaves no [n] in the text, only a flag on the documents.
    if "[" not in node["data"]:
        for index, document in enumerate(documents):
            if get(document, "meta", "referenced") or get(document, "referenced"):
                reply.cite(_haystack_context(document).get("id", str(index + 1)))
    return True


def _haystack_context(document: Any) -> dict[str, Any]:
    """Make a context of a document.

    When only the referenced documents are returned, `source_index` is the number that the markers use.
    """
    number = number_of(document, "meta", "source_index") or number_of(document, "source_index")
    return as_context(document) | ({"id": str(number)} if number else {})


def read_langchain(node: Node, reply: VendorReply) -> bool:
    """Read the results of LangChain's retrieval chains, and the citations on a message's text blocks."""
    if node.get("type") == "citation":
        quote = text_of(node, "cited_text")
        source = reply.named(text_of(node, "url"), title=text_of(node, "title"), is_quoted=bool(quote))
        span = reply.span(number_of(node, "start_index"), number_of(node, "end_index"))
        reply.cite(source, quote, span)
        return True
    documents = list_of(node, "source_documents") or list_of(node, "context")
    has_documents = any(get(each, "page_content") or get(each, "kwargs", "page_content") for each in documents)
    sources = (text_of(node, "sources") or "").strip()
    # A table may have a column `sources` of passages, which are not citations.
    names = sources.split(",") if has_documents or (_SOURCE_NAMES.fullmatch(sources) and sources.isascii()) else []
    answer = node.get("answer", node.get("result"))
    if not (has_documents or names) or not isinstance(answer, str):
        return False
    reply.say(answer)
    reply.replace_contexts(map(as_context, documents if has_documents else []))
    for name in map(str.strip, names):
        if name.lower() not in ("", "none", "n/a"):
            reply.cite(name if name.isdigit() and reply.given else reply.named(name))
    reply.read_citations(node.get("citations"))
    return True


def read_llamaindex(node: Node, reply: VendorReply) -> bool:
    """Read LlamaIndex. Source nodes are what was retrieved; what was cited is in the text, or in citation blocks."""
    if "source_nodes" in node and isinstance(text := node.get("response", node.get("answer")), str):
        reply.say(text)
        reply.replace_contexts(map(_llamaindex_context, list_of(node, "source_nodes")))
    elif node.get("block_type") == "citation":
        quote = joined_text(node.get("cited_content"))
        reply.cite(reply.named(text_of(node, "source"), title=text_of(node, "title"), is_quoted=bool(quote)), quote)
    else:
        return False
    return True


def _llamaindex_context(source: Any) -> dict[str, Any]:
    context = as_context(get(source, "node") or source)
    if heading := _NUMBERED.match(context.get("text", "")):
        context.pop("start", None)
        return context | {"id": heading[1], "text": context["text"][heading.end() :]}
    return context

"""A small RAG system over HTTP, which retrieves by shared words and quotes its best sentence."""

import json
import re

from tests.standins.serving import LoopbackServer, Response

DOCUMENTS = {
    "refunds.md": "Returns are accepted within 30 days. Refunds reach the original card in a week.",
    "shipping.md": "Parcels leave the warehouse on weekdays. Delivery abroad takes ten days.",
}
MAPPING = {
    "answer": "$.answer",
    "contexts": "$.sources[*].text",
    "context_documents": "$.sources[*].file",
    "citations": "$.citations",
}


class RagServer(LoopbackServer):
    """Takes `query` or `question`. `server.endpoint` is a job's `rag.endpoint` for it.

    `reply(question)` may give another JSON body, and `preview` cuts each source to so many characters.
    """

    def __init__(self, documents=None, *, token=None, stream=False, preview=None, reply=None, seconds=0.0, **options):
        super().__init__(**options)
        self.documents, self.token, self.stream = documents or DOCUMENTS, token, stream
        self.preview, self.reply, self.seconds = preview, reply or self._answer, seconds

    @property
    def url(self):
        return f"{self.origin}/ask"

    @property
    def endpoint(self):
        headers = {"headers": {"Authorization": f"Bearer {self.token}"}} if self.token else {}
        return {"url": self.url, "body": {"query": "{question}"}, "response": dict(MAPPING)} | headers

    def respond(self, call):
        if call.path != "/ask":
            return Response({"detail": "Not Found"}, 404)
        if self.token and (given := call.headers.get("authorization")) != f"Bearer {self.token}":
            return Response({"detail": f"{given} is not a valid token"}, 401)
        asked = call.body or call.query
        call.wait(self.seconds)
        body = self.reply(asked.get("query") or asked["question"])
        return Response(_events(body), headers={"Content-Type": "text/event-stream"}) if self.stream else Response(body)

    def _answer(self, question):
        def shared(text):
            return len(_words(question) & _words(text))

        names = sorted(
            (name for name, text in self.documents.items() if shared(text)),
            key=lambda name: -shared(self.documents[name]),
        )[:3]
        if not names:
            return {"answer": "I could not find that in the documents.", "sources": [], "citations": []}
        best = max(re.split(r"(?<=[.!?])\s+", self.documents[names[0]]), key=shared)
        sources = [{"file": name, "text": self._shown(self.documents[name])} for name in names]
        return {"answer": f"{best} [1]", "sources": sources, "citations": [{"context": "1", "quote": best}]}

    def _shown(self, text):
        return f"{text[: self.preview]}..." if self.preview and len(text) > self.preview else text


def _words(text):
    return set(re.findall(r"\w{4,}", text.lower()))


def _events(body):
    pieces = [{"answer": piece} for piece in re.findall(r"\s*\S+", body["answer"])]
    yield b": keep-alive\n\n"
    for event in [*pieces, {key: value for key, value in body.items() if key != "answer"}]:
        yield f"data: {json.dumps(event)}\n\n".encode()
    yield b"data: [DONE]\n\n"

"""Records the traces in this folder, each with its real library against a model on the loopback address.

Run `python capture.py NAME` in an environment of its own, with the packages that README.md lists.
The agents search twice. Their first search finds both passages, and their second fails.
"""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
QUESTION, REPLY = "How long do I have to ask for a refund?", "You have 30 days [1]."
PASSAGES = ["Refunds can be requested within 30 days of delivery.", "Shipping to Norway takes five working days."]
DISCARDED = "Gift cards never expire."
QUERIES = ["refund window", "broken"]


class Model(BaseHTTPRequestHandler):
    """Speaks OpenAI's Chat Completions and Responses. Each call uses 100 tokens, 60 of them cached, and writes 10."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        said = json.dumps(body.get("messages") or body.get("input"))
        done = said.count('"role": "tool"') + said.count('"function_call_output"')
        kinds = [tool["type"] for tool in body.get("tools") or ()]
        query = json.dumps({"query": QUERIES[done]}) if "function" in kinds and done < len(QUERIES) else None
        events = (self.response if "responses" in self.path else self.chat)(body, query, f"call_{done}", kinds)
        text = (
            "".join(f"data: {json.dumps(event)}\n\n" for event in events)
            if body.get("stream")
            else json.dumps(events[0])
        )
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write(text.encode())

    def chat(self, body, query, call, kinds):
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        usage["prompt_tokens_details"] = {"cached_tokens": 60}
        calls = [{"index": 0, "id": call, "type": "function", "function": {"name": "search", "arguments": query}}]
        message = {"role": "assistant"} | ({"content": None, "tool_calls": calls} if query else {"content": REPLY})
        whole = {"id": f"c-{call}", "object": "chat.completion", "created": 1, "model": "gpt-4o", "usage": usage}
        end = {"index": 0, "finish_reason": "tool_calls" if query else "stop"}
        if not body.get("stream"):
            return [whole | {"choices": [end | {"message": message}]}]
        deltas = [message] if query else [{"role": "assistant", "content": REPLY[:9]}, {"content": REPLY[9:]}]
        choices = [*([{"index": 0, "delta": delta}] for delta in deltas), [end | {"delta": {}}], []]
        return [
            whole | {"object": "chat.completion.chunk", "choices": c, "usage": None if c else usage} for c in choices
        ]

    def response(self, body, query, call, kinds):
        text = {"type": "output_text", "text": REPLY, "annotations": []}
        output = [{"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Maybe 60 days [9]."}]}]
        if "file_search" in kinds:
            results = [{"file_id": f"f{n}", "filename": f"{n}.md", "text": each} for n, each in enumerate(PASSAGES)]
            output += [{"type": "file_search_call", "id": "s", "status": "completed", "queries": QUERIES[:1]}]
            output[-1]["results"] = results
        if query:
            output += [{"type": "function_call", "id": "f", "call_id": call, "name": "search", "arguments": query}]
        else:
            output += [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}]
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage |= {"input_tokens_details": {"cached_tokens": 60}, "output_tokens_details": {"reasoning_tokens": 4}}
        whole = {"id": f"r-{call}", "object": "response", "created_at": 1, "model": "gpt-4o", "status": "completed"}
        whole |= {"output": output, "usage": usage, "tools": [], "tool_choice": "auto", "parallel_tool_calls": False}
        if not body.get("stream"):
            return [whole]
        delta = {"type": "response.output_text.delta", "item_id": "m", "output_index": 1, "content_index": 0}
        began = {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}
        return [began, delta | {"delta": REPLY}, {"type": "response.completed", "response": whole}]

    def log_message(self, *_):
        pass


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ.update(
        OPENAI_BASE_URL=url, OPENAI_API_BASE=url, OPENAI_API_KEY="none", HAYSTACK_TELEMETRY_ENABLED="False"
    )
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", TRACELOOP_TELEMETRY="false", LANGSMITH_TRACING="false")
    os.environ.update(MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
    from agents import set_trace_processors

    set_trace_processors([])  # Its own would send each trace to OpenAI.


def search(query: str) -> list[str]:
    """Search the help centre."""
    if query == "broken":
        raise ConnectionError("the index is down")
    return PASSAGES


def openai_reasoning(**more):
    import openai

    return openai.OpenAI().responses.create(model="gpt-4o", input=QUESTION, **more)


def openai_file_search(**more):
    return openai_reasoning(tools=[{"type": "file_search", "vector_store_ids": ["v"]}], **more)


def agents_sdk(run="run_sync", hosted=False):
    from agents import Agent, FileSearchTool, Runner, function_tool

    tool = FileSearchTool(["v"], include_search_results=True) if hosted else function_tool(search)
    return getattr(Runner, run)(Agent(name="support", model="gpt-4o", tools=[tool]), QUESTION)


def langchain_chain():
    from langchain_classic.retrievers import ContextualCompressionRetriever
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough
    from langchain_openai import ChatOpenAI

    class Store(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(text, metadata={"source": f"{n}.md"}) for n, text in enumerate([*PASSAGES, DISCARDED])]

    class Reranker(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            return documents[:2]

    found = ContextualCompressionRetriever(base_compressor=Reranker(), base_retriever=Store())
    prompt = ChatPromptTemplate.from_template("Use {context} to answer: {question}")
    given = {
        "context": found | (lambda docs: "\n".join(d.page_content for d in docs)),
        "question": RunnablePassthrough(),
    }
    return given | prompt | ChatOpenAI(model="gpt-4o") | StrOutputParser(), QUESTION


def langgraph_agent():
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool, ToolException
    from langchain_openai import ChatOpenAI

    def guarded(query: str) -> list[str]:
        try:
            return search(query)
        except ConnectionError as error:
            raise ToolException(error) from None

    tool = StructuredTool.from_function(guarded, name="search", description="Search.", handle_tool_error=True)
    model = ChatOpenAI(model="gpt-4o", stream_usage=True)
    return create_agent(model, [tool]), {"messages": [{"role": "user", "content": QUESTION}]}


def invoke(build, *callbacks):
    runnable, given = build()
    return runnable.invoke(given, {"callbacks": list(callbacks)})


def haystack(**more):
    from haystack import Document, Pipeline
    from haystack.components.builders import ChatPromptBuilder
    from haystack.components.generators.chat import OpenAIChatGenerator
    from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
    from haystack.dataclasses import ChatMessage
    from haystack.document_stores.in_memory import InMemoryDocumentStore

    (store := InMemoryDocumentStore()).write_documents([Document(content=text) for text in PASSAGES])
    template = [ChatMessage.from_user("{% for d in documents %}{{ d.content }}{% endfor %} Answer: {{ question }}")]
    pipeline = Pipeline()
    pipeline.add_component("retriever", InMemoryBM25Retriever(store))
    pipeline.add_component("prompt", ChatPromptBuilder(template, required_variables="*"))
    pipeline.add_component("llm", OpenAIChatGenerator(model="gpt-4o"))
    pipeline.connect("retriever", "prompt.documents")
    pipeline.connect("prompt.prompt", "llm.messages")
    return pipeline.run(
        {"retriever": {"query": "refunds to Norway within 30 days"}, "prompt": {"question": QUESTION}}, **more
    )


def llamaindex():
    from llama_index.core.query_engine import RetrieverQueryEngine
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.llms.openai import OpenAI

    class Store(BaseRetriever):
        def _retrieve(self, query_bundle):
            return [NodeWithScore(node=TextNode(text=text), score=0.5) for text in PASSAGES]

    return RetrieverQueryEngine.from_args(Store(), llm=OpenAI(model="gpt-4o")).query(QUESTION)


def pydantic_ai(provider=None):
    from pydantic_ai import Agent, InstrumentationSettings, ModelRetry

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider) if provider else False)
    agent = Agent("openai-chat:gpt-4o")

    @agent.tool_plain(name="search")
    def guarded(query: str) -> list[str]:
        try:
            return search(query)
        except ConnectionError as error:
            raise ModelRetry(str(error)) from None

    return agent.run_sync(QUESTION)


def save(name, text):
    """Write it without stack traces, paths and the user's name, which differ between machines."""
    text = re.sub(r'Traceback \(most recent call last\):(?:[^"\\]|\\.)*', "", text)
    text = re.sub(r', "mlflow\.(?:user|source\.[\w.]+)": "[^"]*"', "", text)
    (HERE / name).write_text(text.replace(str(HERE.resolve()), "").replace(sys.prefix, "") + "\n")


@contextmanager
def recorded(name):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield provider
    save(f"{name}.json", json.dumps(MessageToDict(encode_spans(exporter.get_finished_spans())), separators=(",", ":")))


def instrumented(instrumentor, run):
    def capture(name):
        from pkgutil import resolve_name

        with recorded(name) as provider:
            resolve_name(instrumentor)().instrument(tracer_provider=provider)
            run()

    return capture


def with_langfuse(name):
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    with recorded(name) as provider:
        keys = {"public_key": "pk", "secret_key": "sk", "base_url": os.environ["OPENAI_BASE_URL"]}
        Langfuse(**keys, tracer_provider=provider, span_exporter=InMemorySpanExporter())
        invoke(langgraph_agent, CallbackHandler())


def with_pydantic_ai(name):
    with recorded(name) as provider:
        pydantic_ai(provider)


def with_langsmith(build):
    def capture(name):
        from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
        from langsmith._internal._serde import dumps_json

        invoke(build, collector := RunCollectorCallbackHandler())
        runs = list(collector.traced_runs)
        for run in runs:
            runs += run.child_runs
        kept = [
            "id",
            "name",
            "run_type",
            "start_time",
            "end_time",
            "inputs",
            "outputs",
            "error",
            "parent_run_id",
            "trace_id",
        ]
        save(f"{name}.jsonl", "\n".join(dumps_json({key: getattr(run, key) for key in kept}).decode() for run in runs))

    return capture


def with_mlflow(build):
    def capture(name):
        import mlflow
        from mlflow.langchain.langchain_tracer import MlflowLangchainTracer
        from mlflow.tracing.export.mlflow_v3 import MlflowV3SpanExporter

        # In place of a tracking server, the finished trace is taken from the exporter.
        MlflowV3SpanExporter._log_trace = lambda _, trace, *__, **___: save(f"{name}.json", trace.to_json())
        MlflowV3SpanExporter._log_spans = lambda *_, **__: None
        os.environ.update(MLFLOW_ENABLE_ASYNC_TRACE_LOGGING="false")
        mlflow.set_tracking_uri(os.environ["OPENAI_BASE_URL"])
        mlflow.tracing.set_destination(mlflow.entities.MlflowExperimentLocation("0"))
        invoke(build, MlflowLangchainTracer())

    return capture


def with_node(name):
    script = Path(os.environ.get("VERCEL_SCRIPT", HERE / "vercel.mjs"))
    save(f"{name}.json", subprocess.check_output(["node", script, name], text=True))


OI, LLMETRY = "openinference.instrumentation.", "opentelemetry.instrumentation."
CAPTURES = {
    "openinference-reasoning": instrumented(OI + "openai:OpenAIInstrumentor", openai_reasoning),
    "openinference-file-search": instrumented(OI + "openai:OpenAIInstrumentor", openai_file_search),
    "openinference-agents": instrumented(OI + "openai_agents:OpenAIAgentsInstrumentor", agents_sdk),
    "openinference-haystack": instrumented(OI + "haystack:HaystackInstrumentor", haystack),
    "openinference-chain": instrumented(OI + "langchain:LangChainInstrumentor", lambda: invoke(langchain_chain)),
    "openinference-langgraph": instrumented(OI + "langchain:LangChainInstrumentor", lambda: invoke(langgraph_agent)),
    "openllmetry-chain": instrumented(LLMETRY + "langchain:LangchainInstrumentor", lambda: invoke(langchain_chain)),
    "openllmetry-langgraph": instrumented(LLMETRY + "langchain:LangchainInstrumentor", lambda: invoke(langgraph_agent)),
    "openllmetry-llamaindex": instrumented(LLMETRY + "llamaindex:LlamaIndexInstrumentor", llamaindex),
    "langfuse-langgraph": with_langfuse,
    "pydantic-ai": with_pydantic_ai,
    "langsmith-chain": with_langsmith(langchain_chain),
    "langsmith-langgraph": with_langsmith(langgraph_agent),
    "mlflow-chain": with_mlflow(langchain_chain),
    "mlflow-langgraph": with_mlflow(langgraph_agent),
    "vercel-legacy": with_node,
    "vercel-genai": with_node,
}

if __name__ == "__main__":
    serve()
    CAPTURES[sys.argv[1]](sys.argv[1])

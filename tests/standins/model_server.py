"""A simulated model behind the API of vLLM, or of another server. It proves plumbing, never a model's quality."""

import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from ruler.prompt import Prompt
from ruler.tokenizer import load_tokenizer
from tests.standins import judge, ruler_solver
from tests.standins.serving import LoopbackServer, Response

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_OWNERS = {"vllm": "vllm", "sglang": "sglang", "llama.cpp": "llamacpp", "ollama": "library"}
_STRICT = {  # the fields that these servers refuse
    "openai": {"top_k", "min_p", "repetition_penalty", "continue_final_message", "chat_template_kwargs"},
    "transformers": {"top_k", "min_p", "repetition_penalty", "continue_final_message", "add_generation_prompt"},
}
_PASSAGE = re.compile(r"^Passage (\S+?)(?: \(.*\))?:\n", re.MULTILINE)
_BLOCK = 256
_THOUGHT = "The user wants an answer, and 0000000 is not it."


@cache
def _tokenizer():
    return load_tokenizer(MODEL)


@lru_cache(maxsize=256)
def _count(text):
    return _tokenizer().count([text])[0]


def answer(text, blind=None):
    """What the simulated model says to a prompt of ragas, of the built-in pipeline, or of RULER."""
    if "\ninput: {" in text and text.rstrip().endswith("Output:"):
        return judge.reply(text)
    if "\n\nQuestion: " in text and _PASSAGE.search(text):
        return _quote_best_sentence(text)
    return "OK" if text.startswith("Reply OK") else ruler_solver.solve(text, blind)


def _quote_best_sentence(text):
    passages, _, question = text.rpartition("\n\nQuestion: ")
    asked = _words(question)
    parts = _PASSAGE.split(passages.rpartition("\n\n")[0])[1:]
    sentences = [
        (number, sentence.strip())
        for number, passage in zip(parts[::2], parts[1::2], strict=True)
        for sentence in re.split(r'(?<=[.!?])\s+|["\n\[\]]', passage)
    ]
    number, best = max(sentences, key=lambda found: len(asked & _words(found[1])))
    if not asked & _words(best):
        return "I could not find that in the documents."
    return f'{best.rstrip(".")} [{number}: "{best}"].'


def _words(text):
    return {word.removesuffix("s") for word in re.findall(r"\w{4,}", text.lower())} - {"what", "when", "which", "doe"}


class PrefixCache:
    def __init__(self):
        self._lock, self._blocks = threading.Lock(), set()

    def share_seen(self, text):
        """The share of the text that starts as an earlier prompt did."""
        chain, hits = 0, 0
        with self._lock:
            for end in range(_BLOCK, len(text) + 1, _BLOCK):
                chain = hash((chain, text[end - _BLOCK : end]))
                hits += chain in self._blocks
                self._blocks.add(chain)
        return hits * _BLOCK / max(len(text), 1)


@dataclass(eq=False, kw_only=True)
class ModelServer(LoopbackServer):
    """`with ModelServer() as server`, then `server.url`. Any setting but `slots` may be changed while it runs."""

    dialect: str = "vllm"
    """Or sglang, llama.cpp, ollama, transformers, openai."""
    name: str = MODEL
    root: str = MODEL
    window: int = 128 * 1024
    api_key: str | None = None
    blind: object = None
    """`blind(length, depth)` says if RULER's evidence goes unseen; the length is prompt tokens plus output limit."""
    reply: object = None
    """`reply(text) -> str | None`, given all the messages as one text. None leaves it to the simulated model."""
    service_seconds: float = 0.0
    slots: int = 1024
    caches: bool = True
    busy_every: int = 0
    """Every nth generation request gets a 429."""
    fail_with: int | None = None
    """Every generation request gets this status."""
    truncate_at: int | None = None
    """Longer prompts silently lose their start."""
    thinking: str | None = None
    """Reasoning comes in a `field`, between `tags`, or with only a closing tag as the `template` opened it."""
    thinking_tokens: int = 200
    template_tokens: int = 0
    """Tokens that its chat template adds to the published one."""
    refuses: tuple = ()
    """Request fields that get a 400."""
    port: int = 0

    def __post_init__(self):
        super().__init__(port=self.port)
        self.requests = []
        """The body of each generation request, those of a probe included."""
        self.most_in_flight = self.in_flight = 0
        self._lock, self._slots, self._cache = threading.Lock(), threading.Semaphore(self.slots), PrefixCache()
        _tokenizer()

    @property
    def url(self):
        return f"{self.origin}/v1"

    def respond(self, call):
        if (
            self.api_key
            and call.path.startswith("/v1")
            and call.headers.get("authorization") != f"Bearer {self.api_key}"
        ):
            return Response({"error": "Unauthorized"}, 401)
        if call.path in ("/v1/chat/completions", "/v1/completions") and call.method == "POST":
            return self._generate(call)
        found = self._models() if call.path == "/v1/models" else self._own_routes(call)
        return Response({"detail": "Not Found"}, 404) if found is None else Response(found)

    def _models(self):
        entry = {"id": self.name, "object": "model", "owned_by": _OWNERS.get(self.dialect, "system")}
        if self.dialect in ("vllm", "sglang"):
            entry |= {"root": self.root, "parent": None, "max_model_len": self.window}
        if self.dialect == "llama.cpp":
            entry["meta"] = {"n_ctx_train": 4 * self.window}
        return {"object": "list", "data": [entry]}

    def _own_routes(self, call):
        body = call.body
        routes = {
            ("vllm", "/health"): dict,
            ("vllm", "/version"): lambda: {"version": "0.30.0"},
            ("vllm", "/tokenize"): lambda: self._tokenize(body),
            ("sglang", "/get_server_info"): lambda: {"version": "1.0.1"},
            ("sglang", "/tokenize"): lambda: self._tokenize(body),
            ("llama.cpp", "/props"): lambda: {"default_generation_settings": {"n_ctx": self.window}},
            ("llama.cpp", "/apply-template"): lambda: {"prompt": self._render(body)},
            ("llama.cpp", "/tokenize"): lambda: {"tokens": [0] * _count(body.get("content", ""))},
            ("ollama", "/api/version"): lambda: {"version": "0.20.0"},
            ("ollama", "/api/ps"): lambda: {"models": [{"name": self.name, "context_length": self.window}]},
            ("transformers", "/openapi.json"): lambda: {"paths": {"/load_model": {"post": {}}}},
        }
        return routes.get((self.dialect, call.path), lambda: None)()

    def _render(self, body):
        if "messages" not in body:
            return body["prompt"]
        if body["messages"][-1]["role"] == "assistant" and not self._continues(body):
            return _tokenizer().render(Prompt([*body["messages"], {"role": "user", "content": ""}]))
        return _tokenizer().render(Prompt(body["messages"]))

    def _continues(self, body):
        asked = body.get("continue_final_message") or self.dialect == "llama.cpp"
        return bool(asked and "messages" in body and body["messages"][-1]["role"] == "assistant")

    def _prompt_tokens(self, body):
        return _count(self._render(body)) + (self.template_tokens if "messages" in body else 0)

    def _tokenize(self, body):
        count, last = self._prompt_tokens(body), "<think>" if self.thinking == "template" else "Ċ"
        pieces = ["assistant", last] if body.get("return_token_strs") else None
        return {"count": count, "max_model_len": self.window, "tokens": [0] * count, "token_strs": pieces}

    def _error(self, status, message, headers=None):
        error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
        return Response(error if self.dialect == "sglang" else {"error": error}, status, headers or {})

    def _refusal(self, body, number):
        if self.fail_with:
            return self._error(self.fail_with, "The engine is not well.")
        if self.busy_every and number % self.busy_every == 0:
            return self._error(429, "Too many requests.", {"Retry-After": "0"})
        if body.get("model") != self.name and self.dialect != "llama.cpp":
            return self._error(404, f"The model `{body.get('model')}` does not exist.")
        if unknown := sorted(set(body) & {*self.refuses, *_STRICT.get(self.dialect, ())}):
            return self._error(422 if self.dialect == "transformers" else 400, f"Unsupported parameter: '{unknown[0]}'")
        if self.dialect == "vllm" and body.get("continue_final_message") and body.get("add_generation_prompt", True):
            return self._error(400, "continue_final_message and add_generation_prompt are not compatible.")
        return None

    def _generate(self, call):
        body = call.body
        with self._lock:
            self.requests.append(body)
            number = len(self.requests)
        if refusal := self._refusal(body, number):
            return refusal
        with self._slot():
            sent = self._prompt_tokens(body)
            limit = body.get("max_completion_tokens") or body.get("max_tokens") or 16
            read = min(sent, self.truncate_at or (self.window if self.dialect == "ollama" else sent))
            if read + limit > self.window and self.dialect != "ollama":
                return self._error(400, f"This model's maximum context length is {self.window} tokens.")
            text = body.get("prompt") or "\n\n".join(m["content"] for m in body["messages"] if m["role"] != "assistant")
            text = text[len(text) - len(text) * read // sent :]
            choice, written = self._choice(body, text, read, limit)
            cached = self._cache.share_seen(text) * (read - 1) // 16 * 16 if self.caches else 0
            call.wait(self.service_seconds)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        usage["prompt_tokens_details"] = {"cached_tokens": int(cached)}
        return Response({"object": "chat.completion", "model": self.name, "choices": [choice], "usage": usage})

    @contextmanager
    def _slot(self):
        with self._lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            with self._slots:
                yield
        finally:
            with self._lock:
                self.in_flight -= 1

    def _choice(self, body, text, read, limit):
        said = self.reply(text) if self.reply else None
        if said is None:
            probed = text.startswith("Reply OK") and "response_format" in body and self.dialect != "transformers"
            said = '{"z": "q"}' if probed else answer(text, self.blind and partial(self.blind, read + limit))
        wanted = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        thinking = self.thinking if wanted and "messages" in body and not self._continues(body) else None
        spent, tokens = self.thinking_tokens if thinking else 0, _count(said)
        if cut_off := spent + tokens > limit:
            said = said[: max(0, len(said) * (limit - spent) // max(tokens, 1))]
        message = {"role": "assistant", "content": said}
        if thinking == "field":
            field = "reasoning" if self.dialect in ("vllm", "ollama") else "reasoning_content"
            message |= {"content": said or None, field: _THOUGHT}
        elif thinking:
            rest = f"</think>\n\n{said}" if spent < limit else ""
            message["content"] = f"{'<think>' if thinking == 'tags' else ''}{_THOUGHT}{rest}"
        elif self.dialect == "llama.cpp" and self._continues(body):
            message["content"] = body["messages"][-1]["content"] + said
        choice = {"message": message} if "messages" in body else {"text": said}
        return choice | {"index": 0, "finish_reason": "length" if cut_off else "stop"}, min(spent + tokens, limit)

"""The simulated model behind hosted vendors' and gateways' habits, as their docs, sources and SDKs describe them.

Every request and every successful reply is checked against the types of OpenAI's SDK, which all of them say they serve.
"""

import json
import re
import time
from dataclasses import dataclass

from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from tests.standins.model_server import ModelServer
from tests.standins.serving import Response

KEY = "sk-hosted-0123456789"
_REQUEST = TypeAdapter(CompletionCreateParamsNonStreaming)


def error(status, message, headers=None, **more):
    return Response({"error": {"message": message, "type": "invalid_request_error", **more}}, status, headers or {})


def limit_of(body):
    return body.get("max_completion_tokens") or body["max_tokens"]


def is_long(body):
    return len(body["messages"][0]["content"]) > 1500


@dataclass(eq=False, kw_only=True)
class Hosted(ModelServer):
    """It has no tokenizer to fetch, no route that counts, and does not tell its window."""

    dialect: str = "openai"
    name: str = "hosted-1"
    api_key: str | None = KEY
    window: int = 16 * 1024
    before: object = None
    """`before(body) -> Response | None` may answer a generation request in the model's place."""
    routes: dict | None = None
    """More GET routes, or other answers to the usual ones."""
    vocabulary: object = None
    """A tokenizer to count with, in place of the simulated model's own."""

    def __post_init__(self):
        super().__post_init__()
        self.served = []
        """When each successful request came, its body, and its usage."""

    def endpoint(self, **more):
        return {"url": self.url, "name": self.name, "api_key": KEY, "window": self.window} | more

    def respond(self, call):
        return (self.routes or {}).get(call.path) or super().respond(call)

    def _generate(self, call):
        body, began = call.body, time.time()
        assert set(body) <= set(CompletionCreateParamsNonStreaming.__annotations__), body.keys()
        list(_REQUEST.validate_python(body)["messages"])
        if refusal := self.refuse(body) or (self.before and self.before(body)):
            return refusal
        response = super()._generate(call)
        if response.status == 200:
            response.body |= {"id": "chatcmpl-1", "created": int(began)}
            self.rewrite(body, response)
            ChatCompletion.model_validate(response.body)
            self.served.append((began, body, response.body["usage"]))
        return response

    def _prompt_tokens(self, body):
        if not self.vocabulary:
            return super()._prompt_tokens(body)
        return sum(count + 7 for count in self.vocabulary.count([message["content"] for message in body["messages"]]))

    def refuse(self, body):
        return None

    def rewrite(self, body, response):
        pass


@dataclass(eq=False, kw_only=True)
class OpenAI(Hosted):
    """A reasoning model: it counts its reasoning, and takes neither `max_tokens` nor a temperature."""

    thinking: str | None = "field"
    output_cap: int = 100_000
    per_minute: int | None = None

    def refuse(self, body):
        if "max_tokens" in body:
            said = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
            return error(400, said, param="max_tokens")
        if body.get("temperature", 1) != 1:
            return error(400, "Unsupported value: 'temperature' does not support 0.0 with this model.")
        if limit_of(body) > self.output_cap:
            said = (
                f"max_tokens is too large: {limit_of(body)}. This model supports at most {self.output_cap} completion"
            )
            return error(400, f"{said} tokens, whereas you provided {limit_of(body)}.")
        schema = body.get("response_format", {}).get("json_schema")
        if schema and schema.get("strict") and schema["schema"].get("additionalProperties") is not False:
            return error(400, "Invalid schema: 'additionalProperties' is required to be supplied and to be false.")
        return None

    def rewrite(self, body, response):
        usage, message = response.body["usage"], response.body["choices"][0]["message"]
        message.pop("reasoning_content", None)
        message["content"] = message["content"] or ""
        thought = min(self.thinking_tokens, usage["completion_tokens"]) if self.thinking else 0
        usage["completion_tokens_details"] = {"reasoning_tokens": thought}
        if self.per_minute:
            response.headers["x-ratelimit-limit-tokens"] = str(self.per_minute)


@dataclass(eq=False, kw_only=True)
class Gemini(Hosted):
    """Its thinking shows in `total_tokens` alone. With `only_if_hard`, short prompts get none.

    It refuses an enum of integers, and does not say why.
    """

    only_if_hard: bool = False
    counts_thinking: bool = True

    def refuse(self, body):
        if re.search(r'"enum": \[\d', json.dumps(body.get("response_format"))):
            return Response([{"error": {"code": 400, "message": "Request contains an invalid argument."}}], 400)
        return None

    def _choice(self, body, text, read, limit):
        spent = 0 if self.only_if_hard and not is_long(body) else self.thinking_tokens
        choice, written = super()._choice(body, text, read, max(limit - spent, 0))
        choice["message"]["content"] = choice["message"]["content"] or None
        return choice | {"thought": min(spent, limit)}, written

    def rewrite(self, body, response):
        response.body["usage"]["total_tokens"] += response.body["choices"][0].pop("thought") * self.counts_thinking


@dataclass(eq=False, kw_only=True)
class Bedrock(Hosted):
    """Reasoning comes first in the text, between <reasoning> tags, and there is no list of models."""

    thinking: str | None = "tags"

    def respond(self, call):
        return Response(b"<UnknownOperationException/>", 404) if call.path == "/v1/models" else super().respond(call)

    def rewrite(self, body, response):
        message = response.body["choices"][0]["message"]
        message["content"] = re.sub(r"<(/?)think>", r"<\1reasoning>", message["content"])


class Claude(Hosted):
    """It refuses temperature with top_p, and a list's length in a schema. Its list of models wants another header."""

    def respond(self, call):
        return error(401, "Invalid bearer token") if call.path == "/v1/models" else super().respond(call)

    def refuse(self, body):
        if {"temperature", "top_p"} <= set(body):
            return error(400, "`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
        if re.search(r'"maxItems"|"minItems": (?![01]\b)', json.dumps(body.get("response_format"))):
            return error(400, "output_format.schema: For 'array' type, property 'maxItems' is not supported")
        return None


@dataclass(eq=False, kw_only=True)
class Grok(Hosted):
    """It names a refused field in camel case."""

    unsupported: tuple = ("presence_penalty", "frequency_penalty", "top_p")

    def refuse(self, body):
        for field in (field for field in self.unsupported if field in body):
            camel = re.sub(r"_(.)", lambda found: found[1].upper(), field)
            said = f"Model {self.name} does not support parameter {camel}."
            return Response({"code": "Client specified an invalid argument", "error": said}, 400)
        return None


class Tgi(Hosted):
    """A presence_penalty becomes a repetition penalty 2 higher, under which no needle is copied."""

    def respond(self, call):
        if call.path == "/info":
            return Response({"version": "3.3.6", "max_total_tokens": self.window, "max_input_tokens": self.window - 1})
        return super().respond(call)

    def refuse(self, body):
        if body.get("top_p") == 1:
            said = "Input validation error: `top_p` must be > 0.0 and < 1.0"
            return Response({"error": said, "error_type": "validation"}, 422)
        return None

    def rewrite(self, body, response):
        if "presence_penalty" in body:
            response.body["choices"][0]["message"]["content"] = "Something else entirely."


def in_body(code, message, **more):
    """OpenRouter's error once it has sent its 200."""
    return Response(b"\n   \n" + json.dumps({"error": {"code": code, "message": message, **more}}).encode())

"""Finds out what a server is and can do, with a few requests of a few tokens each."""

import re
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import jsonpath
from sqlalchemy.util import memoized_property

from leadline.config.endpoints import ModelEndpoint
from leadline.core.shapes import show_length
from leadline.errors import InputError
from leadline.models.base import ESTIMATE, OTHER_MODEL, SERVER, ModelError, ModelInfo, Request
from leadline.models.connection import Connection
from leadline.models.dialects import DIALECTS, GENERIC, Lookup
from leadline.models.refusals import StatusError
from leadline.models.replies import DEFAULT_THINKING_TOKENS, thinking_note
from leadline.models.served.chat import Generation, ServerTokenizer, dig, generate, prompt_fields, route
from leadline.models.tokenizers import may_be_tokenizer, named_tokenizer, served_tokenizer, template_opens_reasoning
from rag_eval.text.reasoning import ends_in_reasoning
from ruler.errors import RulerError
from ruler.prompt import Prompt

# Digits, hex, accents and another script: vocabularies that differ count them differently.
_SAMPLE = "Reply OK. 4821937 9f1c2ab7-e04d naïve 水深測量 lighthouse-keeper's soundings."
_OWNERS = {dialect.owner: name for name, dialect in DIALECTS.items() if dialect.owner}
_LISTED_WINDOW = "$['max_model_len','context_length','context_window','max_context_length','max_input_tokens']"
_LISTED_OUTPUT_CAP = "$['max_output_tokens','max_completion_tokens'] | $.top_provider.max_completion_tokens"
_OPTIONAL_FIELDS = ("seed", "top_p", "temperature", "max_tokens")
"""The one that matters least comes first, since a server may name two and take either."""
# It has all that the schemas of judging and drafting have: a list of a set length, a reference, and both kinds of enum.
_SCHEMA = {
    "$defs": {"Entry": {"title": "Entry", "type": "object", "properties": {"v": {"type": "integer", "enum": [0, 1]}}}},
    "type": "object",
    "properties": {
        "z": {"type": "string", "enum": ["q"]},
        "y": {"type": "array", "items": {"$ref": "#/$defs/Entry"}, "minItems": 2, "maxItems": 2},
    },
}
_SNAPSHOT = re.compile(r"[-@:](\d{4}-\d\d-\d\d|\d{3,8}|latest)$")
_LOOKUP_SECONDS = 20.0
_OLLAMA_WITHOUT_PENALTY = (0, 32, 10)


def probe(connection: Connection, endpoint: ModelEndpoint, guarded: bool) -> ModelInfo:
    try:
        return _Probe(connection, endpoint, guarded).run()
    except ModelError as error:
        if error.kind == "stopped":
            raise
        raise InputError(str(error)) from error


def _chat(text: str, prefix: str | None = None) -> Prompt:
    return Prompt([{"role": "user", "content": text}, *([{"role": "assistant", "content": prefix}] if prefix else [])])


_SHORTER, _LONGER = _chat(_SAMPLE), _chat(" ".join([_SAMPLE] * 3))


def _least_count(values: list[Any]) -> int | None:
    """Return the least of the values that are counts. LiteLLM writes some as floats."""
    return min((int(value) for value in values if type(value) in (int, float) and 1 <= value < 2**31), default=None)


class _Probe:
    def __init__(self, connection: Connection, endpoint: ModelEndpoint, guarded: bool) -> None:
        self._connection, self._endpoint, self._guarded = connection, endpoint, guarded
        self._info = ModelInfo(name=endpoint.name or "", server=GENERIC, tokens_per_minute=endpoint.tokens_per_minute)
        self._entry: dict[str, Any] = {}

    def run(self) -> ModelInfo:
        self._entry = self._choose(self._list_models())
        self._info.root = str(self._entry.get("root") or "") or None
        self._identify()
        first = self._greet()
        if first.reply.prompt_tokens is None and first.thought:
            # A reasoning model that is given no room may be refused, and then nothing is counted.
            self._info.thinking_tokens = DEFAULT_THINKING_TOKENS
            first = replace(self._greet(), thought=True)
        self._note_answerer(first.reply.model)
        self._find_tokenizer(first.reply.prompt_tokens)
        self._check_counts(first.reply.prompt_tokens)
        self._find_limits(first)
        self._find_thinking(first)
        self._find_abilities()
        if self._info.server == "ollama":
            self._find_repeat_penalty()
        return self._info

    def _look(self, path: str, body: object = None) -> dict[str, Any]:
        """Return what a route answers, or nothing if this server lacks it."""
        try:
            return self._connection.fetch(route(self._connection, path), body, timeout=self._timeout(), tries=1)
        except ModelError as error:
            if error.kind == "stopped":
                raise
            return {}

    def _look_up(self, lookup: Lookup | None) -> list[Any]:
        if lookup is None:
            return []
        name = {"name": self._entry.get("id", self._info.name)}
        return [
            value for value in jsonpath.findall(lookup.path, self._look(lookup.route), filter_context=name) if value
        ]

    def _timeout(self) -> float:
        return min(_LOOKUP_SECONDS, self._endpoint.timeout)

    def _ask(self, prompt: Prompt, tokens: int = 0, schema: dict[str, Any] | None = None) -> Generation:
        request = Request(prompt, tokens or DIALECTS[self._info.server].least_output, seed=0, schema=schema)
        return generate(self._connection, self._endpoint, self._info, request)

    def _list_models(self) -> list[dict[str, Any]]:
        url = self._connection.url
        base = url.path.rstrip("/")
        if (short := re.sub(r"/(chat/completions|completions|models)$", "", base)) != base:
            shorter = self._connection.show(url.copy_with(path=short or "/"))
            raise InputError(f"url names one route, {base.removeprefix(short)}; shorten it to {shorter}")
        try:
            data = self._connection.fetch(route(self._connection, "models"), timeout=self._timeout(), tries=3)
        except ModelError as error:
            status = error.status if isinstance(error, StatusError) else None
            # A key may be allowed to generate but not to list, and some servers fail at listing alone.
            tolerated = status in (400, 403, 404, 405, 500, 501) or (status == 401 and self._endpoint.name)
            if not tolerated and error.kind != "bad_reply":
                raise
            if not base.endswith("/v1") and self._look("v1/models").get("data"):
                raise InputError(
                    f"url lacks /v1; write {self._connection.show(url.copy_with(path=f'{base}/v1'))}"
                ) from None
            if not self._endpoint.name:
                fix = "check that url ends in /v1, or give the model's name"
                raise InputError(f"{error}; the server lists no models, so {fix}") from error
            return []
        listed = data.get("data")
        return [entry for entry in listed if isinstance(dig(entry, "id"), str)] if isinstance(listed, list) else []

    def _choose(self, listed: list[dict[str, Any]]) -> dict[str, Any]:
        served, name = {entry["id"]: entry for entry in listed}, self._endpoint.name
        names = self._connection.quote(", ".join(served)) or "nothing"
        if name is None:
            if len(served) != 1:
                raise InputError(f"give the model's name: {self._connection.show(self._connection.url)} serves {names}")
            name = self._info.name = next(iter(served))
        aliases = {alias: e for e in listed if isinstance(e.get("aliases"), list) for alias in map(str, e["aliases"])}
        known = aliases | served
        entry = known.get(name) or known.get(f"{name}:latest") or known.get(f"models/{name}")
        if entry:
            return {**served.get(str(entry.get("parent")), {}), **{k: v for k, v in entry.items() if v is not None}}
        if not served:
            return {}
        close = "".join(f"; did you mean '{other}'?" for other in get_close_matches(name, served, n=1))
        unknown = InputError(
            f"{self._connection.show(self._connection.url)} has no model '{name}'; it serves {names}{close}"
        )
        # A gateway may know aliases that it does not list. A server of one model may answer to any name at all.
        if len(served) == 1 or str(listed[0].get("owned_by")) in _OWNERS:
            raise unknown
        try:
            self._greet()
        except StatusError as error:
            raise unknown from error
        self._info.notes.append(f"The server answers to '{name}' but does not list it; check that it is the right one.")
        return {}

    def _identify(self) -> None:
        signed = (name for name, dialect in DIALECTS.items() if self._look_up(dialect.sign))
        self._info.server = _OWNERS.get(str(self._entry.get("owned_by"))) or next(signed, GENERIC)
        version = next((found for lookup in DIALECTS[self._info.server].version for found in self._look_up(lookup)), "")
        self._info.version = self._connection.quote(str(version)) or None

    def _greet(self) -> Generation:
        """Get the first reply. A field that the server names in a refusal is left out from then on."""
        info, url = self._info, self._connection.url
        while True:
            try:
                return self._ask(_SHORTER)
            except StatusError as error:
                if error.status == 404 and "/deployments/" in url.path and "api-version" not in url.params:
                    raise InputError(f"{error}; for Azure, end url in /openai/v1, or in ?api-version=DATE") from error
                if error.status == 404 and not re.search(r"/v1/?$|/deployments/|/openai/?$", url.path):
                    raise InputError(f"{error}; url usually ends in /v1") from error
                optional = (*DIALECTS[info.server].sampling, *_OPTIONAL_FIELDS)
                if not (named := error.named_field(name for name in optional if name not in info.refused_fields)):
                    raise
                info.refused_fields.append(named)
                if named != "max_tokens":
                    info.notes.append(f"The server refuses {named}, so its own default applies.")

    def _find_abilities(self) -> None:
        """Try a prefix and a schema. The room for reasoning must be known, or the schema's reply would be cut off."""
        info, dialect = self._info, DIALECTS[self._info.server]
        # An answer prefix would skip the reasoning, and so measure a model that nobody serves.
        if dialect.prefill is not None and not info.thinking_tokens:
            info.can_prefill = True
            info.can_prefill = self._attempt(_chat(_SAMPLE, "OK, the number is")) is not None
        info.can_schema = dialect.schema is not False
        if dialect.schema is None:
            answer = self._attempt(_chat("Reply OK."), 64, _SCHEMA)
            if answer is None:
                info.loose_schema = True
                answer = self._attempt(_chat("Reply OK."), 64, _SCHEMA)
            info.can_schema = (
                answer is not None and re.match(r'\s*\{.*"z"\s*:\s*"q"', answer.reply.text, re.S) is not None
            )
            info.loose_schema &= info.can_schema

    def _note_answerer(self, named: str | None) -> None:
        """Record the model that answers. Its name with a date or a folder added is no cause for a warning."""
        info = self._info
        info.answers_as = named if named != info.name else None
        if named and len({_SNAPSHOT.sub("", name.rpartition("/")[2].lower()) for name in (named, info.name)}) > 1:
            info.notes.append(f"{OTHER_MODEL}: the server was asked for {info.name}, and its reply names {named}.")

    def _find_repeat_penalty(self) -> None:
        """Read the penalty that Ollama applies, which no request to its OpenAI API can turn off."""
        info = self._info
        parameters = str(self._look("/api/show", {"model": info.name}).get("parameters"))
        stated = re.search(r"^repeat_penalty\s+(\d+(?:\.\d+)?)\s*$", parameters, re.MULTILINE)
        version = tuple(map(int, re.findall(r"\d+", info.version or "")[:3]))
        penalty = float(stated[1]) if stated else 1.1 if (0, 0, 0) < version < _OLLAMA_WITHOUT_PENALTY else 1.0
        if penalty != 1:
            info.forced_sampling["repeat_penalty"] = penalty
            info.notes.append(
                f"Ollama applies a repeat_penalty of {penalty:g}, which can spoil the copying of a needle; "
                "to turn it off, create the model from a Modelfile with `PARAMETER repeat_penalty 1`."
            )

    def _check_counts(self, counted: int | None) -> None:
        """Notice a gateway that fills `usage` with fixed numbers, by which every prompt would look cut."""
        info = self._info
        if counted is None or (not info.tokenizer_checked and self._longer_count == counted):
            info.counts_prompts = False
            info.notes.append("The server does not report the tokens it read, so a silently cut prompt goes unnoticed.")
        elif info.estimates_lengths and self._longer_count:
            # Of three copies of a text and of one, what is not the text is the chat template.
            own = self._own_count(info.tokenizer, _chat("")) if info.tokenizer else 0
            info.template_tokens = max(round(counted - (self._longer_count - counted) / 2), 0) - (own or 0)

    @memoized_property
    def _longer_count(self) -> int | None:
        return self._ask(_LONGER).reply.prompt_tokens

    def _attempt(self, prompt: Prompt, tokens: int = 1, schema: dict[str, Any] | None = None) -> Generation | None:
        """Ask, or return None if the server refuses. A server that is merely down must not pass for one that cannot."""
        try:
            return self._ask(prompt, tokens, schema)
        except StatusError as error:
            if error.kind == "unavailable" and error.status != 500:
                raise
            return None

    def _find_thinking(self, first: Generation) -> None:
        info = self._info
        info.opens_thinking = not first.thought_apart and self._opens_thinking()
        info.thinking_tokens = self._endpoint.thinking_tokens
        if (first.thought or info.opens_thinking) and not info.thinking_tokens:
            info.thinking_tokens = DEFAULT_THINKING_TOKENS
            info.notes.append(thinking_note(info.server))

    def _opens_thinking(self) -> bool:
        info = self._info
        if DIALECTS[info.server].counting == "messages":
            fields = prompt_fields(self._endpoint, info, _chat("Hi")) | {"return_token_strs": True}
            if isinstance(pieces := self._look("/tokenize", fields).get("token_strs"), list):
                return ends_in_reasoning("".join(map(str, pieces)))
        if info.tokenizer and info.tokenizer != SERVER and info.tokenizer_checked and not info.template_tokens:
            return template_opens_reasoning(named_tokenizer(info.tokenizer, self._endpoint, self._guarded))
        return False

    def _find_limits(self, first: Generation) -> None:
        info, dialect, stated = self._info, DIALECTS[self._info.server], self._endpoint.window
        caps = [*jsonpath.findall(_LISTED_OUTPUT_CAP, self._entry), *self._look_up(dialect.output_cap)]
        info.max_output_tokens = self._endpoint.max_output_tokens or _least_count(caps)
        listed = jsonpath.findall(_LISTED_WINDOW, self._entry)
        found = _least_count(self._look_up(dialect.window)) or _least_count(list(listed))
        info.window = _least_count([found, stated])
        # A request of more tokens than a minute allows is refused however long one waits.
        per_minute = info.tokens_per_minute or first.tokens_a_minute
        if per_minute and info.window and per_minute < info.window:
            info.window = info.request_limit = per_minute
            info.notes.append(f"The limit of {per_minute:,} tokens a minute bounds the length of a request.")
        if found and stated and stated > found:
            info.notes.append(f"window is set to {show_length(stated)}, but the server allows {show_length(found)}.")
        if info.window is None:
            info.notes.append("The server does not tell its window; set window so that lengths can be checked.")

    def _find_tokenizer(self, counted: int | None) -> None:
        info, given = self._info, self._endpoint.tokenizer
        if given in (SERVER, ESTIMATE):
            names = []
        elif given:
            named_tokenizer(given, self._endpoint, self._guarded)
            names = [given]
        else:
            guesses = dict.fromkeys((info.root or "", info.name))
            names = [name for name in guesses if may_be_tokenizer(name, self._guarded)]
        for name in names:
            if (shift := self._compare(name, counted)) is not None:
                info.tokenizer, info.tokenizer_checked, info.template_tokens = name, True, shift
                return
        if given != ESTIMATE and self._server_counts(counted):
            info.tokenizer, info.tokenizer_checked = SERVER, counted is not None
            why = f"{given} counts differently from the server" if given and names else "No local tokenizer is in use"
            info.notes.append(f"{why}, so the server counts tokens. A matching `tokenizer:` makes prompts faster.")
        elif nearest := next((name for name in names if given or self._own_count(name)), None):
            info.tokenizer = nearest
            info.notes.append(f"{nearest} could not be matched to the server's counts, so lengths are approximate.")

    def _own_count(self, name: str, prompt: Prompt = _SHORTER) -> int | None:
        try:
            unadjusted = ModelInfo(name=name, server=GENERIC, tokenizer=name)
            return served_tokenizer(unadjusted, self._endpoint, self._guarded).count_prompt(prompt)
        except (InputError, RulerError):
            return None

    def _compare(self, name: str, counted: int | None) -> int | None:
        """Return the tokens that the server's template adds to this tokenizer's, or None if it is not the model's."""
        ours = None if counted is None else self._own_count(name)
        if counted is None or ours is None:
            return None
        if counted == ours:
            return 0
        # A template is off by the same amount at any length; another vocabulary is not.
        if self._longer_count != (self._own_count(name, _LONGER) or 0) + counted - ours:
            return None
        self._info.notes.append(
            f"The server's chat template differs by {counted - ours:+d} tokens; counts allow for it."
        )
        return counted - ours

    def _server_counts(self, counted: int | None) -> bool:
        info = self._info
        # vLLM behind a gateway is not recognised, and may still have its route.
        if DIALECTS[info.server].counting is None and not (
            info.server == GENERIC and self._look("/tokenize", prompt_fields(self._endpoint, info, _SHORTER))
        ):
            return False
        try:
            count = ServerTokenizer(self._connection, self._endpoint, info).count_prompt(_SHORTER)
        except ModelError as error:
            if error.kind in ("stopped", "unavailable"):
                raise
            return False
        return counted in (None, count)

"""A model's own tokenizer and chat template, read as data: no code from the model's repository is run."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import tokenizers
from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ruler.errors import RulerError
from ruler.prompt import Message, Prompt

_END_MARK = "LEADLINE_END_OF_PREFILL"
_SPECIALS = "special_tokens_map.json"


class ChatTemplate:
    def __init__(self, owner: str, source: str, variables: Mapping[str, Any]) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
        self._owner = owner
        self._variables = {"tools": None, "documents": None, **variables}
        try:
            self._template = environment.from_string(source)
        except TemplateError as error:
            raise RulerError(f"The chat template of {owner} cannot be read: {error}") from error

    def render(self, messages: Sequence[Message]) -> str:
        """Return the text that the model reads. A last assistant message is left open, to be continued."""
        if not messages or messages[-1]["role"] != "assistant":
            return self._render(messages, add_generation_prompt=True)
        # The space after the mark shows whether this template trims the ends of messages.
        marked = {**messages[-1], "content": f"{messages[-1]['content']}{_END_MARK} "}
        before, mark, after = self._render([*messages[:-1], marked], add_generation_prompt=False).rpartition(_END_MARK)
        if not mark:
            raise RulerError(f"The chat template of {self._owner} drops a begun answer. Use the prefix mode in-user.")
        return before if after.startswith(" ") else before.rstrip()

    def _render(self, messages: Sequence[Message], add_generation_prompt: bool) -> str:
        try:
            return self._template.render(
                {**self._variables, "messages": list(messages), "add_generation_prompt": add_generation_prompt}
            )
        except (TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise RulerError(f"The chat template of {self._owner} refused the prompt: {error}") from error


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training, and changes nothing in it."""

    tags = {"generation"}  # noqa: RUF012 - the base class declares it per instance

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    # Jinja's own filter escapes HTML, which no chat template expects.
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


class LocalTokenizer:
    """Safe to share between threads."""

    def __init__(self, name: str, definition: str, template: ChatTemplate | None) -> None:
        try:
            self._encoder = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:  # The library raises nothing more specific.
            raise RulerError(f"tokenizer.json of {name} cannot be read: {error}") from error
        # Some files ask for both, which would falsify every count.
        self._encoder.no_truncation()
        self._encoder.no_padding()
        self._template = template
        self.name = name

    @property
    def has_chat_template(self) -> bool:
        return self._template is not None

    @cached_property
    def vocabulary(self) -> str:
        """Every token, with its white space written plainly, and a NUL between one and the next."""
        tokens = self._encoder.get_vocab(with_added_tokens=False)
        # Byte-level BPE and SentencePiece each have their own way to write white space.
        spelling = str.maketrans("ĠĊ", " \n") if "Ġt" in tokens else str.maketrans("▁", " ")
        return "\0".join(tokens).translate(spelling)

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(encoding) for encoding in self._encoder.encode_batch_fast(list(texts), add_special_tokens=False)]

    def count_prompt(self, prompt: Prompt) -> int:
        # Servers add special tokens such as BOS to bare text. A chat template writes its own.
        bare = prompt.text is not None
        return len(self._encoder.encode_batch_fast([self.render(prompt)], add_special_tokens=bare)[0])

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads."""
        if prompt.text is not None:
            return prompt.text
        if self._template is None:
            raise RulerError(f"{self.name} has no chat template. For a base model, use the prefix mode base.")
        return self._template.render(prompt.messages)


def load_tokenizer(
    name_or_folder: str | Path, revision: str | None = None, template_options: Mapping[str, Any] | None = None
) -> LocalTokenizer:
    """Load a tokenizer. `template_options` are the server's `chat_template_kwargs`, such as `enable_thinking`."""
    name = str(name_or_folder)
    definition = _read(name, "tokenizer.json", revision)
    if definition is None:
        raise RulerError(f"{name} has no tokenizer.json. Name a model or folder that has one for the same vocabulary.")
    config = _read_object(name, "tokenizer_config.json", revision)
    source = _template_source(name, config, revision)
    named = config if "added_tokens_decoder" in config else config | _read_object(name, _SPECIALS, revision)
    variables = _special_tokens(named) | dict(template_options or {})
    return LocalTokenizer(name, definition, ChatTemplate(name, source, variables) if source else None)


def _special_tokens(config: Mapping[str, Any]) -> dict[str, Any]:
    tokens = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
    return {key: value for key, value in tokens.items() if key.endswith("_token") and isinstance(value, str)}


def _template_source(name: str, config: Mapping[str, Any], revision: str | None) -> str | None:
    source = (
        _read(name, "chat_template.jinja", revision)
        or config.get("chat_template")
        or _read_object(name, "chat_template.json", revision).get("chat_template")
    )
    if isinstance(source, list):
        source = next((entry.get("template") for entry in source if entry.get("name") == "default"), None)
    return source if isinstance(source, str) else None


def _read_object(name: str, file: str, revision: str | None) -> dict[str, Any]:
    try:
        value = json.loads(_read(name, file, revision) or "{}")
    except json.JSONDecodeError as error:
        raise RulerError(f"{file} of {name} is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise RulerError(f"{file} of {name} should hold a JSON object.")
    return value


def _read(name: str, file: str, revision: str | None) -> str | None:
    folder = Path(name).expanduser()
    if folder.is_file():
        raise RulerError(f"The tokenizer {name} is a file. Name the folder that holds tokenizer.json.")
    path = folder / file if folder.is_dir() else _from_hub(name, file, revision)
    try:
        return path.read_text(encoding="utf-8-sig") if path and path.is_file() else None
    except (OSError, UnicodeDecodeError) as error:
        raise RulerError(f"{file} of {name} cannot be read: {error}") from error


def _from_hub(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        # The cache first: a run must not wait on the hub, nor change because the hub did.
        cached = try_to_load_from_cache(name, file, revision=revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        # With no network, an optional file that was never cached is taken not to exist.
        is_needed = isinstance(error, LocalEntryNotFoundError) and file in ("tokenizer.json", "tokenizer_config.json")
        if isinstance(error, EntryNotFoundError) and not is_needed:
            return None
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise RulerError(
            f"The tokenizer {name} is not a folder, and could not be had from the Hugging Face hub ({cause}). "
            "Check the name, set HF_TOKEN for a gated model, or name a folder that holds tokenizer.json."
        ) from error

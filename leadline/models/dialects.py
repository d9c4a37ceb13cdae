"""How each kind of server departs from OpenAI's chat API, with an entry for each.

A hosted vendor has none. Any gateway may stand in front of it, so it is known by what it answers and refuses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Lookup(NamedTuple):
    """A route beside /v1, and a JSONPath into its reply, in which `_.name` is the model's name."""

    route: str
    path: str


@dataclass(frozen=True)
class Dialect:
    owner: str | None = None
    """The server is recognised by this `owned_by` in its list of models."""
    sign: Lookup | None = None
    """A server with no `owner` is recognised by this route, which only it answers."""
    version: tuple[Lookup, ...] = ()
    window: Lookup | None = None
    """This finds the window. It is None if the list of models tells the window, or if nothing does."""
    output_cap: Lookup | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """Neutral values for the fields that would otherwise come from the model's or the server's defaults."""
    refused_values: Mapping[str, Any] = field(default_factory=dict)
    """Neutral values that it takes only by their absence."""
    prefill: Mapping[str, Any] | None = None
    """What makes it continue a last assistant message; None if it cannot."""
    echoes_prefill: bool = False
    counting: Literal["messages", "template"] | None = None
    """Whether its /tokenize takes messages, or they go through /apply-template first."""
    schema: bool | None = None
    """Whether it enforces a JSON schema; None if that must be tried."""
    least_output: int = 4
    thinking_switch: str = "template_options: {enable_thinking: false} to turn it off"
    more_context: str = "raise its context size or lower window"


GENERIC = "openai-compatible"
_NO_PENALTIES = {"frequency_penalty": 0.0, "presence_penalty": 0.0}
_PLAIN = _NO_PENALTIES | {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_EFFORT = "extra_body: {reasoning_effort: none} to turn it off (`low` for a model that cannot stop)"
_LITELLM_MODEL = "$.data[?@.model_name == _.name].model_info"

DIALECTS = {
    "vllm": Dialect(
        owner="vllm",
        version=(Lookup("/version", "$.version"),),
        sampling=_PLAIN,
        prefill={"continue_final_message": True, "add_generation_prompt": False},
        counting="messages",
        schema=True,
    ),
    "sglang": Dialect(
        owner="sglang",
        version=(Lookup("/server_info", "$.version"), Lookup("/get_server_info", "$.version")),
        sampling=_PLAIN,
        prefill={"continue_final_message": True},
        counting="messages",
        schema=True,
    ),
    "llama.cpp": Dialect(
        owner="llamacpp",
        version=(Lookup("/props", "$.build_info"),),
        window=Lookup("/props", "$.default_generation_settings.n_ctx"),
        sampling=_NO_PENALTIES | {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0},
        prefill={},
        echoes_prefill=True,
        counting="template",
        schema=True,
    ),
    "ollama": Dialect(
        sign=Lookup("/api/version", "$.version"),
        version=(Lookup("/api/version", "$.version"),),
        # It knows only once the model is loaded, which the probe's first request sees to.
        window=Lookup("/api/ps", "$.models[?@.name == _.name].context_length"),
        sampling=_NO_PENALTIES,
        thinking_switch=_EFFORT,
        more_context="raise OLLAMA_CONTEXT_LENGTH",
    ),
    # It adds 2 to a presence_penalty and applies that as a repetition penalty, so none is sent.
    "tgi": Dialect(
        sign=Lookup("/info", "$.max_total_tokens"),
        version=(Lookup("/info", "$.version"),),
        window=Lookup("/info", "$['max_total_tokens','max_input_tokens']"),
        refused_values={"top_p": 1.0},
        thinking_switch="a chat template that does not reason on the server",
    ),
    "litellm": Dialect(
        sign=Lookup("/model/info", "$.data[0].model_info"),
        window=Lookup("/model/info", f"{_LITELLM_MODEL}.max_input_tokens"),
        output_cap=Lookup("/model/info", f"{_LITELLM_MODEL}.max_output_tokens"),
        least_output=16,
        thinking_switch=_EFFORT,
    ),
    "transformers": Dialect(
        sign=Lookup("/openapi.json", "$.paths['/load_model']"),
        # A temperature alone does not turn its sampling on, though 0 does turn it off.
        sampling=_NO_PENALTIES | {"generation_config": '{"do_sample": true, "top_k": 0, "min_p": 0.0}'},
        schema=False,
    ),
    # No penalty is sent: every vendor's default is none, several refuse the fields, and this may be TGI in disguise.
    GENERIC: Dialect(least_output=16, thinking_switch=_EFFORT),
    "local": Dialect(),
}

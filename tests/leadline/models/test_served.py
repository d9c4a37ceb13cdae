import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

import ruler
from leadline.config.endpoints import ModelEndpoint
from leadline.errors import InputError
from leadline.models import open_model
from leadline.models.base import ModelError, ModelInfo, Request
from leadline.net import retry
from leadline.net.guard import Guard
from ruler.prompt import Prompt
from tests.standins.model_server import MODEL, ModelServer
from tests.standins.serving import LoopbackServer, Response

LOOPBACK = Guard(["127.0.0.1"])
HELLO = Prompt([{"role": "user", "content": "Hello"}])
BEGUN = Prompt([*HELLO.messages, {"role": "assistant", "content": "The number is"}])


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.0001)


def model_on(server, guard=None, **settings):
    return open_model(ModelEndpoint(**{"url": server.url} | settings), guard=guard)


def probed(server, **settings):
    info = ModelInfo(name=MODEL, server="vllm")
    return open_model(ModelEndpoint(url=f"{server.origin}/v1", **settings), info=info)


def fault(model, request=None):
    with pytest.raises(ModelError) as caught:
        model.complete(request or Request(HELLO, 8))
    return caught.value


def needle(model, length=1024):
    options = ruler.Options(prefix="prefill" if model.describe().can_prefill else "in-user")
    sample = ruler.make_sample(ruler.resolve_task("niah_single_1"), length, 0, model.tokenizer(), options)
    return sample, Request(sample.prompt, sample.max_tokens, prompt_tokens=sample.prompt_tokens)


@pytest.mark.parametrize(
    ("dialect", "found"),
    [
        ("vllm", ("vllm", 4096, True, True)),
        ("sglang", ("sglang", 4096, True, True)),
        ("llama.cpp", ("llama.cpp", 4096, True, True)),
        ("ollama", ("ollama", 4096, False, True)),
        ("transformers", ("transformers", None, False, False)),
        ("openai", ("openai-compatible", None, False, True)),
    ],
)
def test_each_server_is_recognised_and_finds_a_needle(dialect, found):
    with ModelServer(dialect=dialect, window=4096) as server:
        model = model_on(server)
        info = model.describe()
        assert (info.server, info.window, info.can_prefill, info.can_schema) == found
        assert (info.name, info.tokenizer, info.tokenizer_checked) == (MODEL, MODEL, True)
        assert len(server.requests) <= 2
        sample, request = needle(model)
        reply = model.complete(request)
    assert sample.references[0] in reply.text
    assert "magic" not in reply.text
    assert reply.prompt_tokens == sample.prompt_tokens


def test_the_request_really_sent():
    with ModelServer() as server:
        info = model_on(server).describe()
        server.calls.clear()
        endpoint = ModelEndpoint(url=server.url, extra_body={"top_k": 20}, template_options={"enable_thinking": False})
        open_model(endpoint, info=info).complete(Request(BEGUN, 8, temperature=0.6, top_p=0.95, seed=7))
    assert [call.body for call in server.calls] == [
        {"model": MODEL, "messages": BEGUN.messages, "continue_final_message": True, "add_generation_prompt": False}
        | {"max_tokens": 8, "temperature": 0.6, "top_p": 0.95, "top_k": 20, "min_p": 0, "seed": 7, "stream": False}
        | {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1}
        | {"chat_template_kwargs": {"enable_thinking": False}}
    ]


def test_bare_text_goes_to_the_completions_route():
    with ModelServer(reply=lambda text: " four") as server:
        assert probed(server).complete(Request(Prompt(text="One two three"), 4)).text == " four"
    assert server.calls[-1].path == "/v1/completions"


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ("/v1", {"api_key": None}, "401.*set api_key"),
        ("/v1", {"api_key": "wrong"}, "401.*check api_key"),
        ("", {}, r"lacks /v1; write http://127.0.0.1:\d+/v1$"),
        ("/v1/chat/completions", {}, r"shorten it to http://127.0.0.1:\d+/v1$"),
        ("/v1", {"name": "nope"}, f"no model 'nope'; it serves {MODEL}"),
    ],
)
@pytest.mark.parametrize("dialect", ["vllm", "llama.cpp"])
def test_a_wrong_setting_is_named_with_its_fix(dialect, path, settings, message):
    with ModelServer(dialect=dialect, api_key="right") as server, pytest.raises(InputError, match=message):
        model_on(server, **{"url": server.origin + path, "api_key": "right"} | settings).describe()


def test_a_server_that_is_down_and_comes_back():
    with ModelServer() as server:
        model = model_on(server)
        model.describe()
        server.down()
        assert fault(model).kind == "unavailable"
        with pytest.raises(InputError, match=r"cannot reach .* check the url"):
            model_on(server).describe()
        server.up()
        assert model.complete(Request(HELLO, 8)).text


def test_refused_fields_are_left_out_and_said():
    with ModelServer(dialect="openai", refuses=("max_tokens", "temperature")) as server:
        model = model_on(server)
        model.complete(Request(HELLO, 8))
    assert server.requests[-1]["max_completion_tokens"] == 8
    assert "The server refuses temperature, so its own default applies." in model.describe().notes


@pytest.mark.parametrize("dialect", ["vllm", "sglang", "llama.cpp"])
def test_the_server_counts_when_no_tokenizer_is_known(dialect):
    with ModelServer(dialect=dialect, name="mine", root="mine") as server:
        model = model_on(server)
        assert model.tokenizer().count(["Hello long context world", "", "Hello"]) == [4, 0, 1]
        assert model.tokenizer().count_prompt(BEGUN) == model.complete(Request(BEGUN, 8)).prompt_tokens
    assert model.describe().tokenizer == "server"


def test_lengths_are_estimated_when_nothing_can_count():
    with ModelServer(dialect="openai", name="mine") as server:
        assert model_on(server).describe().estimates_lengths
        assert model_on(server, tokenizer=MODEL).describe().tokenizer_checked


def test_a_longer_chat_template_is_allowed_for():
    with ModelServer(template_tokens=9) as server:
        model = model_on(server)
        sample, request = needle(model)
        assert model.complete(request).prompt_tokens == sample.prompt_tokens
    assert model.describe().template_tokens == 9


def test_another_vocabulary_is_not_used(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    with ModelServer() as server:
        info = model_on(server, tokenizer=str(tmp_path)).describe()
    assert info.tokenizer == "server"
    assert "counts differently" in info.notes[0]


def test_a_caller_cannot_have_a_file_read_or_a_model_run(monkeypatch):
    with ModelServer(name="mine") as server:
        folder = Path(try_to_load_from_cache(MODEL, "tokenizer.json")).parent
        monkeypatch.chdir(folder.parent.parent)
        for server.root in (str(folder), f"snapshots/{folder.name}"):
            assert model_on(server).describe().tokenizer == server.root
            assert model_on(server, LOOPBACK).describe().tokenizer == "server"
            for settings in ({"tokenizer": server.root}, {"ca_file": server.root}, {"url": None, "local": MODEL}):
                with pytest.raises(InputError, match="an API caller"):
                    model_on(server, LOOPBACK, **settings).describe()
        with pytest.raises(InputError, match="LEADLINE_OUTBOUND_HOSTS"):
            model_on(server, Guard([])).describe()


def test_a_busy_server_loses_no_request():
    with ModelServer(busy_every=3, reply=str.upper) as server:
        model = probed(server)
        assert [model.complete(Request(HELLO, 8)).text for _ in range(10)] == ["HELLO"] * 10
    assert len(server.requests) == 14


@pytest.mark.parametrize(
    ("response", "kind", "tries"),
    [
        (Response({}, 503), "unavailable", 5),
        (Response({}, 429, {"Retry-After": "3600"}), "unavailable", 1),
        (Response({}, 429, {"Retry-After": "Wed, 01 Jan 2200 00:00:00 GMT"}), "unavailable", 1),
        (Response({"error": {"code": "insufficient_quota"}}, 429), "refused", 1),
        (Response({"error": "k-123456 is wrong"}, 401), "unauthorised", 1),
        (Response({"error": {"message": "This model's maximum context length is 8192 tokens."}}, 400), "too_long", 1),
        (Response({"error": {"message": "Shorten it.", "code": "context_length_exceeded"}}, 400), "too_long", 1),
        (Response(b"<title>413 Request Entity Too Large</title>", 413), "too_long", 1),
        (Response(b"<html>Sign in</html>"), "bad_reply", 1),
        (Response({"choices": []}), "bad_reply", 1),
        (Response({"choices": [{"message": {"content": 7}}]}), "bad_reply", 1),
        (Response({"choices": [{"message": {"content": "4"}, "finish_reason": "abort"}]}), "unavailable", 1),
        (Response({"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]}), "refused", 1),
    ],
)
def test_each_fault_has_its_kind(response, kind, tries):
    with LoopbackServer(lambda call: response) as server:
        error = fault(probed(server, api_key="k-123456"))
    assert (error.kind, len(server.calls)) == (kind, tries)
    assert "k-123456" not in str(error)


def test_silent_truncation_is_caught_with_or_without_a_count():
    with ModelServer(truncate_at=2050) as server:
        model = model_on(server)
        _, request = needle(model, 8192)
        for error in (fault(model, request), fault(model, Request(request.prompt, 8))):
            assert error.kind == "truncated"
            assert "it read 2,050 tokens" in str(error)
        server.truncate_at = request.prompt_tokens - 40
        assert fault(model, request).kind == "truncated"


def test_an_answer_with_no_room_is_not_asked_for():
    with ModelServer(window=1024) as server:
        model = model_on(server, window="2K")
        assert model.describe().window == 1024
        server.requests.clear()
        assert fault(model, Request(HELLO, 100, prompt_tokens=1000)).kind == "too_long"
    assert server.requests == []


@pytest.mark.parametrize("thinking", ["field", "tags", "template"])
def test_reasoning_gets_room_and_is_never_the_answer(thinking):
    with ModelServer(thinking=thinking, reply=lambda text: "42") as server:
        model = model_on(server)
        assert model.complete(Request(HELLO, 8)).text == "42"
        assert not model.describe().can_prefill
        reply = model_on(server, thinking_tokens=50).complete(Request(HELLO, 8))
    assert (reply.text, reply.cut_off, reply.cut_off_thinking) == ("", True, True)


def test_a_stop_hangs_up_on_the_server():
    stop = threading.Event()
    with ModelServer() as server, ThreadPoolExecutor(3) as pool:
        model = open_model(ModelEndpoint(url=server.url), stop=stop)
        model.describe()
        server.service_seconds = 30
        faults = [pool.submit(fault, model) for _ in range(3)]
        while server.in_flight < 3:
            time.sleep(0.01)
        stop.set()
        assert [found.result().kind for found in faults] == ["stopped"] * 3
        while server.in_flight:
            time.sleep(0.01)
        time.sleep(0.05)
    assert server.hang_ups == 3


def test_cached_tokens_are_passed_on():
    with ModelServer() as server:
        model = model_on(server)
        _, request = needle(model)
        first, second = model.complete(request), model.complete(request)
    assert first.cached_tokens == 0
    assert 0.9 * second.prompt_tokens < second.cached_tokens < second.prompt_tokens


def test_a_gateway_may_know_a_name_that_it_does_not_list():
    with ModelServer(dialect="openai", name="alias") as server:
        server._models = lambda: {"data": [{"id": "large"}, {"id": "small"}]}
        assert "does not list it" in model_on(server, name="alias").describe().notes[0]
        for name, message in (("smal", "did you mean 'small'"), (None, "serves large, small")):
            with pytest.raises(InputError, match=message):
                model_on(server, name=name).describe()


def plain_server(count=None, keep=None, name=MODEL):
    """Only the two routes that every OpenAI-style server has. `count` makes its `usage`; it reads `keep` characters."""

    def respond(call):
        if call.path == "/v1/models":
            return Response({"data": [{"id": name, "max_model_len": 8192}]})
        if call.path != "/v1/chat/completions":
            return Response({}, 404)
        usage = count and {"prompt_tokens": count(call.body["messages"][0]["content"][:keep]), "completion_tokens": 1}
        return Response({"choices": [{"message": {"content": "OK"}, "finish_reason": "stop"}], "usage": usage})

    return LoopbackServer(respond)


@pytest.mark.parametrize("count", [None, lambda text: 10])
def test_a_server_with_no_true_counts_is_used_with_a_note(count):
    with plain_server(count) as server:
        model = open_model(ModelEndpoint(url=f"{server.origin}/v1"))
        reply = model.complete(needle(model)[1])
    assert (reply.text, reply.prompt_tokens, model.describe().tokenizer) == ("OK", None, MODEL)
    assert ["approximate" in note or "unnoticed" in note for note in model.describe().notes] == [True, True]


def test_a_server_that_counts_lower_is_not_taken_to_cut_unless_it_does():
    with plain_server(lambda text: len(text.split()) // 2, keep=6000) as server:
        model = open_model(ModelEndpoint(url=f"{server.origin}/v1"))
        _, request = needle(model)
        server.calls.clear()
        assert [model.complete(request).text for _ in range(3)] == ["OK"] * 3
        assert len(server.calls) == 4
        assert fault(model, needle(model, 2048)[1]).kind == "truncated"


def test_a_gateway_may_pass_on_the_route_that_counts():
    with ModelServer(name="mine", root="mine") as server:
        server._models = lambda: {"data": [{"id": "mine"}]}
        info = model_on(server).describe()
    assert (info.server, info.tokenizer, info.tokenizer_checked) == ("openai-compatible", "server", True)

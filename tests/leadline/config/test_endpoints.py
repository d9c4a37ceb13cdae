import json

import pytest

from leadline.config.endpoints import ModelEndpoint, RagEndpoint, endpoint_kinds, find_endpoint
from leadline.core.shapes import parse
from leadline.errors import InputError

URL = "http://127.0.0.1:9/v1"
FILE = f"""
prod-llm: {{url: "{URL}", name: m, api_key: "${{LLM_KEY}}", ca_file: ca.pem, tokenizer: words, window: 32K}}
small: {{local: owner/model}}
prod-rag:
  url: {URL}
  headers: {{Authorization: "Bearer ${{RAG_TOKEN}}", X-Tenant: 7}}
  response: {{answer: $.answer}}
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_KEY", "k-123456")
    (tmp_path / "words").mkdir()
    (tmp_path / "endpoints.yaml").write_text(FILE)
    return tmp_path / "endpoints.yaml"


def test_a_file_is_read_with_its_variables_and_paths(path, monkeypatch):
    monkeypatch.setenv("RAG_TOKEN", "t")
    model, small, system = (find_endpoint(path, *entry) for entry in endpoint_kinds(path).items())
    assert (model.api_key, model.window, small.local) == ("k-123456", 32768, "owner/model")
    assert (model.ca_file, model.tokenizer) == (str(path.parent / "ca.pem"), str(path.parent / "words"))
    assert system.headers == {"Authorization": "Bearer t", "X-Tenant": "7"}
    assert RagEndpoint.model_validate(system.model_dump(mode="json")).model_dump() == system.model_dump()


def test_an_unset_variable_breaks_its_own_endpoint_alone(path):
    assert find_endpoint(path, "prod-llm", ModelEndpoint).name == "m"
    with pytest.raises(InputError, match="prod-rag: the environment variable RAG_TOKEN is not set"):
        find_endpoint(path, "prod-rag", RagEndpoint)


@pytest.mark.parametrize(("name", "message"), [("prod-lm", "did you mean 'prod-llm'"), ("prod-rag", "is a RAG system")])
def test_a_wrong_name_is_explained(path, name, message):
    with pytest.raises(InputError, match=message):
        find_endpoint(path, name, ModelEndpoint)


def test_a_missing_file_is_empty(tmp_path):
    assert endpoint_kinds(tmp_path / "none.yaml") == {}


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        (ModelEndpoint, {"url": None}, "either url"),
        (ModelEndpoint, {"local": "a/b"}, "not both"),
        (ModelEndpoint, {"url": "localhost:8000/v1"}, "write http://"),
        (ModelEndpoint, {"api_key": "“key”"}, "one line of ASCII"),
        (ModelEndpoint, {"headers": {"X-A": "a\r\nX-B: b"}}, "one line of ASCII"),
        (ModelEndpoint, {"headers": {"Host": "other"}}, "leave out"),
        (ModelEndpoint, {"revision": "../../x"}, "revision"),
        (ModelEndpoint, {"extra_body": {"truncate_prompt_tokens": -1}}, "Leadline controls"),
        (RagEndpoint, {"url": None}, "url: this key is required"),
        (RagEndpoint, {"body": {"q": "{query}"}}, "never see the question"),
        (RagEndpoint, {"response": {"answer": "$.a", "context": "$.c"}}, "did you mean 'contexts'"),
        (RagEndpoint, {"response": {"answer": "$.a["}}, "is not JSONPath"),
        (RagEndpoint, {"response": {"contexts": "$.c"}}, "say where the answer is"),
    ],
)
def test_a_faulty_endpoint_is_refused(kind, data, message):
    with pytest.raises(InputError, match=message):
        parse(kind, {"url": URL} | data)


def test_no_secret_is_shown():
    secrets = ["pass word", "query/secret", "key-secret", "header-secret", "cookie-secret", "pin", "Body Secret"]
    endpoint = RagEndpoint(
        url="https://user:pass%20word@bot.test/ask?code=query%2Fsecret",
        api_key="key-secret",
        headers={"X-Auth": "Bearer header-secret", "Cookie": "a=cookie-secret; b=c"},
        body={"q": "{question}", "top_k": 5, "auth": {"value": "pin"}, "tenant": ["Body Secret"]},
    )
    echoed = endpoint.redact(f"bad: {', '.join(secrets)}, query%2Fsecret, query\\/secret; spinning is fine")
    assert echoed == "bad: " + "***, " * 8 + "***; spinning is fine"
    assert endpoint.public()["url"] == "https://bot.test/ask"
    assert endpoint.public()["body"] == {"q": "{question}", "top_k": 5, "auth": {"value": "***"}, "tenant": ["***"]}
    assert not [
        secret for secret in secrets if secret in json.dumps(endpoint.public()) + repr(endpoint) + str(endpoint)
    ]


@pytest.mark.parametrize(("route", "kind"), [("", ModelEndpoint), ("/v1/", ModelEndpoint), ("/v1/ask", RagEndpoint)])
def test_a_bare_url_is_told_by_its_path(path, route, kind):
    path.write_text(f"a: {{url: 'http://127.0.0.1:9{route}'}}")
    assert endpoint_kinds(path)["a"] is kind

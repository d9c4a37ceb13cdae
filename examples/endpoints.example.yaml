prod-llm: {url: "http://127.0.0.1:8000/v1", api_key: "${VLLM_KEY:-}", concurrency: 16}
judge-llm: {url: "http://127.0.0.1:8001/v1", api_key: "${JUDGE_KEY:-}"}
prod-rag:
  url: http://127.0.0.1:9000/ask
  body: {query: "{question}"}
  response: {answer: $.answer, contexts: "$.sources[*].text"}

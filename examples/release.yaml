# Both axes against your own servers. Copy endpoints.example.yaml to endpoints.yaml, and check with `leadline doctor`.
name: release
model: prod-llm
context_length: 32K
ruler: {}
rag:
  dataset: questions.jsonl
  corpus: corpus/
  # endpoint: prod-rag    # your live system, in place of the built-in pipeline
judge: judge-llm

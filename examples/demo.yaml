# A whole combined job with no server, GPU or key. A model this small honestly earns `fix`.
name: demo
model: {local: HuggingFaceTB/SmolLM2-135M-Instruct}
context_length: 2K
ruler:
  suite: quick
  lengths: [1K, 2K]
  samples: 2
rag:
  dataset: questions.jsonl
  corpus: corpus/
  pipeline: {chunk_size: 300, top_k: 2, max_tokens: 48}

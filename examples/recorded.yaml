# Scores answers that were recorded earlier, with the local judge. It needs no model server.
name: recorded-answers
rag:
  dataset: questions.jsonl
  corpus: corpus/
  answers: answers.jsonl

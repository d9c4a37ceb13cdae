"""Questions, citations, retrieval metrics and judges: answers in, per-sample scores out."""

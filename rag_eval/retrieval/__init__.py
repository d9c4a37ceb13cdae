"""The built-in RAG pipeline, and the scoring of any system's retrieval against gold spans."""

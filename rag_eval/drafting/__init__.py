"""Drafts a set of questions from a corpus, with a model that is handed in, for a person to review."""

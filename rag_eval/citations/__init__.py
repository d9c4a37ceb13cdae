"""Checks an answer's citations against the contexts that were retrieved for it, with no model."""

"""Long-context tests: prompts in, scores out."""

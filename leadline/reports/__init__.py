"""A result for people and for CI: in a terminal, as Markdown and as JUnit XML."""

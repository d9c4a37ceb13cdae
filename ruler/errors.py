"""The one error that this library raises on purpose."""


class RulerError(ValueError):
    """A task, length, tokenizer or data file that cannot be used. The message names the fix."""

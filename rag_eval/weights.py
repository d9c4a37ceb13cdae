"""The care that loading any model's weights needs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from rag_eval.errors import DataError

_T = TypeVar("_T")
_turn = threading.RLock()
# Tokenizers cannot be shared between threads, and torch uses every core for one text anyway.
_in_use = threading.Lock()


@contextmanager
def loading_weights() -> Iterator[None]:
    """Import and load inside this, one model at a time and with no progress bar.

    transformers changes torch's default type and device while it loads, and its first import is not safe from two
    threads, so a model loaded beside another could come out wrong.
    """
    with _turn:
        from transformers.utils import logging

        logging.disable_progress_bar()
        yield


@contextmanager
def pretrained(name: str, auto_class: str) -> Iterator[tuple[Any, Any]]:
    """Lend a small model's tokenizer and the model, for inference. Each is loaded once a process."""
    with _in_use:
        yield _load_once(name, auto_class)


def load_pretrained(name: str, auto_class: str, **settings: Any) -> tuple[Any, Any]:
    """Return a tokenizer and its model, ready for inference."""
    with loading_weights():
        import transformers

        def load(name: str, **options: bool) -> tuple[Any, Any]:
            model = getattr(transformers, auto_class).from_pretrained(name, **settings, **options)
            return transformers.AutoTokenizer.from_pretrained(name, **options), model.eval().requires_grad_(False)

        return from_disk_or_hub(load, name, "check its name or folder, or put it in the Hugging Face cache")


def from_disk_or_hub(load: Callable[..., _T], name: str, fix: str, place: str = "") -> _T:
    """Load a model. A copy on disk is used without asking the hub, which may be down."""
    try:
        with suppress(OSError, ValueError):
            return load(name, local_files_only=True)
        return load(name)
    except Exception as error:  # The hub, its HTTP client and each model type raise their own kinds.
        cause = str(error).strip().partition("\n")[0]
        raise DataError(f"{place}cannot load '{name}' ({cause}); {fix}") from error


_load_once = cache(load_pretrained)

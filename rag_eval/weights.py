"""The care that loading any model's weights needs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_turn = threading.RLock()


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

"""Does the model use its context, and do its RAG answers stand on their sources? `evaluate` gives one verdict."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leadline.client import Client
    from leadline.errors import InputError
    from leadline.library.result import Result
    from leadline.library.running import aevaluate, evaluate
    from leadline.spec import JobSpec

__version__ = "0.2.0"
# Each is imported at its first use, so that `import leadline` costs nothing.
_HOMES = {
    "Client": "leadline.client",
    "InputError": "leadline.errors",
    "JobSpec": "leadline.spec",
    "Result": "leadline.library.result",
    "aevaluate": "leadline.library.running",
    "evaluate": "leadline.library.running",
}
__all__ = ["Client", "InputError", "JobSpec", "Result", "aevaluate", "evaluate"]

# Libraries read these when they are imported, so they are set before any of them is.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DO_NOT_TRACK", "1")
# torch's threads otherwise spin while they wait, and run many times slower once anything else wants a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

if not TYPE_CHECKING:  # where it would make every misspelt name look right

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'leadline' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""The job: its spec, plan, store, statistics and gate."""

import os

__version__ = "0.1.0"

# Libraries read these when they are imported, so they are set before any of them is.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DO_NOT_TRACK", "1")
# torch's threads otherwise spin while they wait, and run many times slower once anything else wants a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

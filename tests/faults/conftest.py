import os

import pytest

from tests.faults.rig import HaltingModel


@pytest.fixture(scope="module")
def llm():
    """It outlives a test, as the processes that call it do. None of them sees the developer's settings."""
    with pytest.MonkeyPatch.context() as patch, HaltingModel() as server:
        for name in list(os.environ):
            if name.startswith(("LEADLINE_", "LANGFUSE_", "OTEL_")):
                patch.delenv(name)
        yield server


@pytest.fixture(autouse=True)
def _well_model(llm):
    llm.reset()
    yield
    llm.reset()

"""The public data sets, for the tests that check known facts about them."""

import os
from pathlib import Path

import pytest

_FOLDER = os.environ.get("LEADLINE_TEST_DATA", "")

DATA = Path(_FOLDER)
needs_public_data = pytest.mark.skipif(not _FOLDER, reason="needs LEADLINE_TEST_DATA, a folder of public data sets")

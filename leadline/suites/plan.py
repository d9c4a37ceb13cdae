"""Plans a job's suites."""

from collections.abc import Sequence

from leadline.errors import InputError
from leadline.planning.draft import Draft
from leadline.suites.shapes import SuiteSpec


def plan_suites(draft: Draft, specs: Sequence[SuiteSpec]) -> None:
    if specs:
        raise InputError("suites: this version cannot run them yet")

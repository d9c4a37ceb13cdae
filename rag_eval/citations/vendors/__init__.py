"""Vendors."""

from collections.abc import Mapping
from typing import Any


def from_vendor(row: Mapping[str, Any]) -> dict[str, Any] | None:
    return None

"""Imports the service's parts only when a command needs them, so that `leadline --help` answers at once."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from leadline.errors import InputError

if TYPE_CHECKING:
    from leadline.config.settings import Settings
    from leadline.service import Service


def open_service(settings: "Settings | None" = None) -> "Service":
    from leadline import service

    return service.open_service(settings)


def import_service_part(name: str) -> ModuleType:
    """Import a module of `api` or `workers`, which the light distribution lacks and a user's packages may hide."""
    package = name.partition(".")[0]
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in (package, name):
            raise
    raise InputError(
        f"This needs Leadline's own `{package}` package. Install the whole product (`pip install .`), and run it "
        f"where no other `{package}` is on the Python path"
    )

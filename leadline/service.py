"""What every part of a running Leadline shares: its settings and its database."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from leadline.config.settings import Settings, listed, load_settings
from leadline.net.guard import Guard, parse_url
from leadline.store.database import Database, open_database

if TYPE_CHECKING:
    from leadline.models.function_system import Function


@dataclass(frozen=True)
class Service:
    settings: Settings
    db: Database
    functions: Mapping[str, "Function"] = field(default_factory=dict, compare=False)
    """Those that `evaluate` was handed, by the name that its job gives each. Any other is imported."""

    @property
    def guard(self) -> Guard:
        """For every URL that an API caller supplied."""
        return Guard(listed(self.settings.outbound_hosts))

    def destinations(self) -> Iterator[str]:
        """Say where text goes beyond the home folder, since the variables may have been set for something else."""
        settings, sending = self.settings, "Sending questions, answers and contexts to"
        if settings.database_url:
            yield f"Storing in {self.db.engine.url.set(query={}).render_as_string()}, as LEADLINE_DATABASE_URL is set."
        if settings.langfuse.on:
            host = parse_url(settings.langfuse.address).netloc.decode()
            yield f"{sending} Langfuse at {host}, as LANGFUSE_BASE_URL and its keys are set."
        if settings.otlp_endpoint:
            yield f"{sending} {parse_url(settings.otlp_endpoint).netloc.decode()}, as LEADLINE_OTLP_ENDPOINT is set."


def open_service(settings: Settings | None = None) -> Service:
    settings = settings or load_settings()
    return Service(settings, open_database(settings))

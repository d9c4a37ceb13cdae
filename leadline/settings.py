"""What the operator sets in the environment."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from leadline.errors import InputError


class LangfuseSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LANGFUSE_", env_ignore_empty=True)

    base_url: str | None = None
    public_key: str | None = None
    secret_key: SecretStr | None = None

    @property
    def on(self) -> bool:
        """All three are needed: with no URL, the SDK would send users' text to Langfuse Cloud."""
        return bool(self.base_url and self.public_key and self.secret_key)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LEADLINE_", env_ignore_empty=True)

    home: Path = Path(".leadline")
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    api_key: SecretStr | None = None
    url: str = "http://127.0.0.1:8080"
    """Where the service is reached: by `leadline submit`, and in links."""
    endpoints: Path = Path("endpoints.yaml")
    outbound_hosts: str = ""
    allowed_models: str = ""
    """Hugging Face names, beyond the defaults, that API callers may have a worker load."""
    lease_seconds: float = Field(20, ge=1)
    outage_seconds: float = Field(600, ge=0)
    """How long a job waits for an endpoint that has stopped answering."""
    max_queued_jobs: int = Field(1000, ge=1)
    langfuse: LangfuseSettings = Field(default_factory=LangfuseSettings)


def listed(setting: str) -> list[str]:
    """The entries of a comma-separated setting."""
    return [entry.strip() for entry in setting.split(",") if entry.strip()]


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"LEADLINE_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise InputError("\n".join(faults)) from None

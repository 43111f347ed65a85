"""All settings. Each is read from the environment variable TELLWHY_ plus its name in capitals."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

MEGABYTE = 2**20
_SCHEMES = {
    "database_url": ("postgresql", "postgres", "postgresql+psycopg"),
    "broker_url": ("redis", "rediss"),
    "storage_url": ("s3",),
    "public_url": ("https", "http"),
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TELLWHY_",
        env_ignore_empty=True,
        hide_input_in_errors=True,
        # A file in this directory that is named after a variable provides its value.
        secrets_dir=os.getenv("TELLWHY_SECRETS"),
    )

    data: Path = Field(
        default=Path("tellwhy-data"), description="Directory for the admin key and all local state"
    )
    database_url: SecretStr | None = Field(
        default=None, description="A `postgresql://` URL; SQLite in the data directory if unset"
    )
    broker_url: SecretStr | None = Field(
        default=None,
        description="A `redis://` or `rediss://` URL; SQLite in the data directory if unset",
    )
    storage_url: str | None = Field(
        default=None,
        description="`s3://bucket/prefix` for tables and models, configured by the standard `AWS_` "
        "variables; the data directory if unset",
    )
    admin_key: SecretStr | None = Field(
        default=None, description="The admin key; a random one is written at first start if unset"
    )
    encryption_key: SecretStr | None = Field(
        default=None,
        min_length=32,
        description="A random text of at least 32 characters that encrypts connectors' "
        "credentials; `encryption.key` in the data directory if unset",
    )
    host: str = Field(default="127.0.0.1", description="Address to listen on")
    port: int = Field(default=8000, ge=0, le=65535, description="Port to listen on")
    public_url: str | None = Field(
        default=None, description="Base URL of generated links; the request's if unset"
    )
    cors_origins: list[str] = Field(
        default=["*"],
        description="Origins whose pages may call the API with a token, as a JSON list; "
        "cookies never cross origins",
    )
    threads: int = Field(
        default_factory=lambda: min(os.cpu_count() or 1, 8),
        ge=1,
        description="Concurrent jobs per worker; one per core, up to 8, if unset",
    )
    fast_tsfresh: bool = Field(
        default=True, description="Compute series features with tsfresh-rs rather than tsfresh"
    )
    lease_seconds: float = Field(
        default=30, gt=0, description="Seconds without a heartbeat until a job is requeued"
    )
    keep_jobs_days: float = Field(default=30, gt=0, description="Days to retain ended jobs")
    max_upload_mb: int = Field(default=8192, description="Maximum upload size")
    max_unpacked_mb: int = Field(default=32768, description="Maximum unpacked size of an upload")
    max_rows: int = Field(default=500_000_000, description="Maximum rows per import")
    max_json_mb: int = Field(default=16, description="Maximum JSON body size")
    max_json_depth: int = Field(default=64, description="Maximum nesting depth of a JSON body")
    max_queued_jobs: int = Field(
        default=500, description="Maximum queued jobs per dataset, excluding erasure and compaction"
    )
    key_requests_per_second: float = Field(
        default=20_000, gt=0, description="Rate limit of one key, per API process"
    )
    person_requests_per_second: float = Field(
        default=200,
        gt=0,
        description="Rate limit of one person's token, or of one IP address without a valid key",
    )
    log_level: Literal["info", "warning", "error"] = Field(
        default="warning", description="`info` also logs every request and job"
    )
    log_error_messages: bool = Field(
        default=False,
        description="Log the messages of unexpected errors too, which may quote student data",
    )

    @field_validator("data")
    @classmethod
    def resolve_directory(cls, directory: Path) -> Path:
        return directory.expanduser().resolve()

    @field_validator(*_SCHEMES)
    @classmethod
    def validate_scheme(cls, url: SecretStr | str | None, field: ValidationInfo) -> object:
        schemes = _SCHEMES[str(field.field_name)]
        text = url.get_secret_value() if isinstance(url, SecretStr) else url
        if text is not None and not text.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise PydanticCustomError("scheme", f"It must start with {schemes[0]}://, or be unset")
        return url

    @property
    def sqlalchemy_url(self) -> str:
        if self.database_url is None:
            return f"sqlite:///{self.data / 'tellwhy.db'}"
        _, address = self.database_url.get_secret_value().split("://", 1)
        return f"postgresql+psycopg://{address}"

    @property
    def celery_url(self) -> str:
        if self.broker_url is None:
            return f"sqla+sqlite:///{self.data / 'broker.db'}"
        return self.broker_url.get_secret_value()

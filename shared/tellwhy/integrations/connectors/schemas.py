"""Request and response schemas of connectors."""

from datetime import date, datetime
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, SecretStr, model_validator

from tellwhy.core.schemas import RequestSchema, ResponseSchema
from tellwhy.datasets.schemas import Text, load_time_zones
from tellwhy.integrations.connectors.source import SourceKind
from tellwhy.integrations.watch.schemas import WatchRequest

URL_SCHEMES = {
    "moodle": ("postgresql", "postgres", "mysql", "mariadb"),
    "canvas": ("https", "http"),
}
_EXCLUSIVE_FIELDS = {
    "moodle": ("table_prefix",),
    "canvas": ("token", "account_id", "withdrawn_states"),
}


def _validate_time_zone(name: str) -> str:
    if name.lower() not in load_time_zones():
        raise ValueError("must be an IANA time zone name, such as Europe/Dublin")
    return load_time_zones()[name.lower()]


class ConnectorOptions(RequestSchema):
    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    kind: SourceKind
    timezone: Annotated[Text, AfterValidator(_validate_time_zone)] | None = Field(
        default=None, description="The zone of courses that have none; else UTC"
    )
    every_minutes: float = Field(default=60, ge=0.01, le=10_080, description="How often to sync")
    courses: list[Text] | None = Field(
        default=None,
        min_length=1,
        max_length=20_000,
        description="Names of the courses to sync, with `*` and `?` as wildcards; all if unset",
    )
    pass_mark: float | None = Field(
        default=None, ge=0, le=100, description="A percentage, for courses that define none"
    )
    watch: bool | WatchRequest = Field(
        default=True, description="Whether to watch each running course, or the watches' options"
    )
    table_prefix: str | None = Field(
        default=None, pattern=r"^[A-Za-z0-9_]{0,30}$", description="Moodle's; `mdl_` if unset"
    )
    account_id: str | None = Field(
        default=None, pattern=r"^[0-9~]{1,40}$|^self$", description="The Canvas account to sync"
    )
    withdrawn_states: list[Literal["deleted", "inactive", "completed", "rejected"]] | None = Field(
        default=None, description="The Canvas enrolment states that mean a withdrawal"
    )


class ConnectorRequest(ConnectorOptions):
    url: SecretStr = Field(
        max_length=2000, description="Moodle's database, with the password, or the Canvas site"
    )
    token: SecretStr | None = Field(default=None, max_length=2000, description="For Canvas")

    @model_validator(mode="after")
    def validate_kind(self) -> Self:
        for kind, fields in _EXCLUSIVE_FIELDS.items():
            for field in fields:
                if kind != self.kind and getattr(self, field) is not None:
                    raise ValueError(f"`{field}` applies only to the kind `{kind}`")
        if self.kind == "canvas" and not self.token:
            raise ValueError("the kind `canvas` needs a `token`")
        schemes, url = URL_SCHEMES[self.kind], self.url.get_secret_value()
        try:
            parts = urlsplit(url)
            is_valid = (
                parts.hostname and parts.port != 0 and url.count("@") == parts.netloc.count("@")
            )
        except ValueError:  # its message may quote the password
            is_valid = False
        if not is_valid or parts.scheme not in schemes or not url.isprintable():
            raise ValueError(
                f"`url` must start with {' or '.join(f'{s}://' for s in schemes)} and name a host."
                " Percent-encode special characters in a password"
            )
        return self

    def get_public_url(self) -> str:
        """Return `url` without its user, password and parameters."""
        parts = urlsplit(self.url.get_secret_value())
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class SyncRequest(RequestSchema):
    dry_run: bool = Field(default=False, description="Report what would change, and change nothing")


class SyncSummary(ResponseSchema):
    job: str
    state: Literal["succeeded", "failed"]
    started_at: datetime
    finished_at: datetime
    import_id: str | None = Field(description="Its import, if it changed the dataset")


class ConnectorResponse(ConnectorOptions, ResponseSchema):
    dataset: str
    name: str
    url: str = Field(description="Without credentials and parameters")
    created_at: datetime
    due_at: datetime = Field(description="When it syncs next")
    job: str | None = Field(description="Its latest job")
    last_sync: SyncSummary | None
    succeeded_at: datetime | None = Field(description="When its last successful sync started")
    problems: list[str] = Field(description="What the last sync could not read, and why")


class PlatformCourse(ResponseSchema):
    name: str
    starts_on: date | None
    length_days: int | None
    timezone: str


class ConnectionCheck(ResponseSchema):
    courses: list[PlatformCourse] = Field(description="A sync adds those that have students")

"""The declarative base class and shared column types."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column

from tellwhy.core.clock import get_utc_now
from tellwhy.core.storage import generate_id


class UtcDateTime(TypeDecorator[datetime]):
    """A datetime stored as naive UTC, because SQLite drops the time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def build_cascade_key(column: str) -> ForeignKey:
    """Return a foreign key to `column` with ON DELETE CASCADE."""
    return ForeignKey(column, ondelete="CASCADE")


RandomId = Annotated[str, mapped_column(primary_key=True, default=generate_id)]
SerialId = Annotated[
    int, mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
]
DatasetName = Annotated[str, mapped_column(build_cascade_key("datasets.name"))]
CreatedAt = Annotated[datetime, mapped_column(default=get_utc_now)]
# Marks the column that names a row's stored files. Cleanup deletes every prefix that none names.
StoragePrefix = Annotated[str, mapped_column(info={"storage_prefix": True})]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pk",
            "fk": "%(table_name)s_%(column_0_N_name)s_fk",
            "uq": "%(table_name)s_%(column_0_N_name)s_uq",
            "ix": "%(table_name)s_%(column_0_N_name)s_ix",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


def get_storage_prefix_columns(table: Table) -> list[Column[str]]:
    return [column for column in table.c if column.info.get("storage_prefix")]

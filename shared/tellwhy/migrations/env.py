from typing import Any, Literal

from alembic import context

from tellwhy.core.database.base import UtcDateTime
from tellwhy.core.database.orm_registry import load_metadata


def render_item(kind: str, item: Any, _: Any) -> str | Literal[False]:
    """Render `UtcDateTime` as its base type, so that migrations do not import application code."""
    return "sa.DateTime()" if kind == "type" and isinstance(item, UtcDateTime) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=load_metadata(),
    render_as_batch=True,
    render_item=render_item,
)
with context.begin_transaction():
    context.run_migrations()

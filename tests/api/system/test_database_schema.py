from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tellwhy.core.database.orm_registry import load_metadata


def test_the_migrations_build_the_schema_that_the_code_expects(server):
    with server.create_context().engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), load_metadata()) == []

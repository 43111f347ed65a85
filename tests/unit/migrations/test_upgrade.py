import pytest

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.errors import ConflictError
from tellwhy.core.settings import Settings


def test_data_from_a_later_release_is_rejected(tmp_path):
    context = AppContext(Settings(data=tmp_path))
    engine, storage = context.engine, context.storage
    migrations.upgrade_database(engine, storage)
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="later release"):
        migrations.upgrade_database(engine, storage)

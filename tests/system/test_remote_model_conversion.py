import sqlalchemy as sa
from alembic import command

from tellwhy import migrations
from tellwhy.core.context import AppContext
from tellwhy.core.settings import Settings
from tests.support import processes, stack
from tests.support.models.conversion import assert_models_converted, read_prefixes, upgrade_context
from tests.support.models.stored_samples import extract_sample


def test_models_are_converted_on_postgresql_and_s3(tmp_path, monkeypatch):
    extract_sample("0002", tmp_path)
    context = AppContext(Settings(data=tmp_path))
    with stack.run_s3_server() as variables, processes.run_postgres() as postgres:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        remote = AppContext(Settings(data=tmp_path / "remote", database_url=postgres.url))
        assert remote.storage.remote_url
        with context.engine.connect() as source, remote.engine.begin() as target:
            command.upgrade(migrations.build_alembic_config(target, remote.storage), "0002")
            for name in ("datasets", "models"):
                table = sa.Table(name, sa.MetaData(), autoload_with=target)
                target.execute(table.insert(), [*source.execute(table.select()).mappings()])
        prefixes = read_prefixes(remote)
        del prefixes["logistic"]  # its files are missing
        for prefix in prefixes.values():
            for path in context.storage.list_files(prefix):
                remote.storage.write(path, context.storage.read(path))
        upgrade_context(remote)
        assert_models_converted(remote.storage, prefixes)

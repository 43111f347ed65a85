"""python -m scripts.new_migration NUMBER "What changes": drafts a migration from the schema."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command

from tellwhy import migrations
from tellwhy.core.database.session import create_database_engine
from tellwhy.core.settings import Settings

with TemporaryDirectory() as directory:
    engine = create_database_engine(Settings(data=Path(directory), database_url=None))
    with engine.begin() as connection:
        config = migrations.build_alembic_config(connection)
        command.upgrade(config, "head")
        command.revision(config, sys.argv[2], autogenerate=True, rev_id=sys.argv[1])

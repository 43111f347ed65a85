"""Helpers for the tests of the migration that converts model files."""

import pytest
import sqlalchemy as sa

from tellwhy import migrations
from tellwhy.models.arrays import to_array
from tellwhy.models.artifacts import read_model_files


def read_prefixes(context):
    with context.engine.connect() as connection:
        return dict(connection.execute(sa.text("SELECT name, folder FROM models")).all())


def upgrade_context(context):
    migrations.upgrade_database(context.engine, context.storage)


def assert_predictions_unchanged(storage, prefix):
    """Compare with the final model's predictions that the old release stored in `rows.parquet`."""
    model = read_model_files(storage, prefix)
    rows = storage.scan_table(f"{prefix}/rows.parquet").filter(fold=-1).collect()
    x = to_array(rows, model.final_features)
    actual = model.convert_output(model.fold_models.final.compute_output(x, rows["course"]))
    assert actual == pytest.approx(rows["prediction"].to_numpy(), abs=1e-9)
    return rows.height


def assert_models_converted(storage, prefixes):
    assert sum(assert_predictions_unchanged(storage, prefix) for prefix in prefixes.values()) > 100

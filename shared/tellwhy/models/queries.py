"""Queries on models and their stored rows. The API imports this module when it starts."""

from typing import TYPE_CHECKING

from sqlalchemy import Select, select

from tellwhy.core.storage import Storage
from tellwhy.models.orm import Model

if TYPE_CHECKING:
    import polars as pl


def select_models(dataset: str | None) -> Select[Model]:
    """Select the models of `dataset`, or of all datasets if it is None, newest first."""
    query = select(Model).order_by(Model.created_at.desc(), Model.name)
    return query.where(Model.dataset == dataset) if dataset else query


def scan_model_rows(storage: Storage, model: Model) -> pl.LazyFrame:
    """Scan every training and test row, with the model's features and a held-out prediction.

    `part` is `train`, `safety` or `test`. `fail` and `risk` are the inputs of the card's audit.
    """
    return storage.scan_table(f"{model.storage_prefix}/rows.parquet")


def read_held_out_rows(storage: Storage, model: Model) -> pl.DataFrame:
    """Return the rows that the card's metrics were computed on."""
    import polars as pl

    is_test, rows = pl.col("part") == "test", scan_model_rows(storage, model)
    return rows.filter(is_test if model.recipe["test_courses"] else ~is_test).collect()

"""Queries for stored analyses."""

from typing import Any

from sqlalchemy import Select, select

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.database.session import DatabaseSession
from tellwhy.fairness.orm import StoredAnalysis


def select_analyses(**filters: str) -> Select[*tuple[Any, ...]]:
    """Select the analyses whose columns equal `filters`, newest first."""
    order = StoredAnalysis.created_at.desc(), StoredAnalysis.id
    return select(StoredAnalysis).filter_by(**filters).order_by(*order)


def list_model_analyses(db: DatabaseSession, model: str, limit: int) -> list[StoredAnalysis]:
    return list(db.scalars(select_analyses(model=model).limit(limit)))


def find_analysis(db: DatabaseSession, caller: Principal, id: str) -> StoredAnalysis:
    analysis = db.get(StoredAnalysis, id)
    if analysis is None or not caller.can_access(analysis.dataset):
        raise build_not_found_error(f"analysis {id!r}")
    return analysis


def find_simulation(db: DatabaseSession, dataset: str, id: str) -> StoredAnalysis:
    analysis = db.get(StoredAnalysis, id)
    if analysis is None or (analysis.dataset, analysis.kind) != (dataset, "simulation"):
        raise build_not_found_error(f"simulation {id!r}")
    return analysis

"""Store, read, chart and delete the tables of an analysis."""

from typing import Any

import polars as pl

from tellwhy.access.principal import build_not_found_error
from tellwhy.core.charts import ChartSpec
from tellwhy.core.database.session import DatabaseSession
from tellwhy.core.schemas import RequestSchema
from tellwhy.core.storage import create_storage_prefix
from tellwhy.datasets.orm import Dataset
from tellwhy.fairness import charts
from tellwhy.fairness.analyses.path_model import diagram
from tellwhy.fairness.analyses.results import AnalysisOutput
from tellwhy.fairness.orm import StoredAnalysis
from tellwhy.fairness.schemas import FairnessAnalysis

# Keyed by the name of the table that each chart plots.
CHART_BUILDERS = {
    "trade-off": charts.build_trade_off_chart,
    "distributions": charts.build_distribution_chart,
    "shift": charts.build_shift_chart,
    "sweep": charts.build_sweep_chart,
    "paths": diagram.build_path_diagram,
    "correlations": charts.build_correlation_chart,
}


def save_analysis(
    db: DatabaseSession,
    dataset: str,
    model: str | None,
    request: RequestSchema,
    result: AnalysisOutput,
) -> dict[str, Any]:
    storage_prefix = create_storage_prefix(db.get_one(Dataset, dataset).storage_prefix)
    for name, frame in result.tables.items():
        db.storage.write_table(f"{storage_prefix}/{name}.parquet", frame)
    row = StoredAnalysis(
        dataset=dataset,
        model=model,
        kind=result.kind,
        request=request.model_dump(exclude_none=True),
        findings=result.findings,
        figures=result.figures,
        tables=list(result.tables),
        charts=[name for name in result.tables if name in CHART_BUILDERS],
        storage_prefix=storage_prefix,
    )
    db.add(row)
    db.flush()
    return FairnessAnalysis.model_validate(row).model_dump(mode="json")


def delete_analysis(db: DatabaseSession, analysis: StoredAnalysis) -> None:
    db.delete_with_files(analysis)


def scan_table(db: DatabaseSession, analysis: StoredAnalysis, name: str) -> pl.LazyFrame:
    if name not in analysis.tables:
        raise build_not_found_error(f"table {name!r} of this analysis")
    return db.storage.scan_table(f"{analysis.storage_prefix}/{name}.parquet")


def build_analysis_chart(db: DatabaseSession, analysis: StoredAnalysis, name: str) -> ChartSpec:
    if name not in analysis.charts:
        raise build_not_found_error(f"chart {name!r} of this analysis")
    return CHART_BUILDERS[name](scan_table(db, analysis, name).collect())

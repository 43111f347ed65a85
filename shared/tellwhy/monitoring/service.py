"""Reads a model's monitoring reports, after refreshing the stale ones."""

from collections import Counter
from dataclasses import dataclass

from tellwhy.core.charts import ChartSpec
from tellwhy.core.database.session import DatabaseSession
from tellwhy.models.orm import Model
from tellwhy.monitoring import charts, queries
from tellwhy.monitoring.schemas import CourseReport
from tellwhy.text.formatting import format_count

REFRESH_TIMEOUT_SECONDS = 10
STATUS_ORDER = ("degraded", "drifted", "ok")


@dataclass(frozen=True)
class ModelMonitoring:
    reports: list[CourseReport]
    pending_count: int  # of the scorings that were not refreshed before the timeout
    card_auc: float | None

    @property
    def reports_by_severity(self) -> list[CourseReport]:
        return sorted(
            self.reports,
            key=lambda report: (STATUS_ORDER.index(report.status), -(report.drift_score or 0)),
        )

    @property
    def summary(self) -> str:
        if not self.reports:
            return "This model has scored no course yet."
        counts = Counter[str](report.status for report in self.reports)
        statuses = ", ".join(f"{counts[status]:,} {status}" for status in STATUS_ORDER)
        text = f"{format_count(len(self.reports), 'scored course')}: {statuses}."
        if self.pending_count:
            text += f" Checks of {format_count(self.pending_count, 'course')} are pending."
        return text

    def build_chart(self) -> ChartSpec:
        return charts.build_monitoring_chart(self.reports_by_severity, self.card_auc, self.summary)


def describe_monitoring(db: DatabaseSession, model: Model) -> ModelMonitoring:
    """Return a report per course that `model` has scored, sorted by course."""
    condition, pending_count = queries.is_monitored_scoring(model.name), 0
    if db.execute(queries.select_stale_scorings(condition).limit(1)).first():
        from tellwhy.monitoring.refresh import refresh_reports

        pending_count = refresh_reports(db, model.dataset, condition, REFRESH_TIMEOUT_SECONDS)
    reports = [
        CourseReport(**row._asdict(), **row.drift, **row.outcome)
        for row in db.execute(queries.select_reports(condition))
    ]
    return ModelMonitoring(reports, pending_count, model.metrics.get("auc"))

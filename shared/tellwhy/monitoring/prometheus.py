"""Prometheus gauges, read from the stored reports of published scorings."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from tellwhy.core.database.session import DatabaseSession
from tellwhy.monitoring.orm import MonitoringReport
from tellwhy.predictions.orm import Scoring
from tellwhy.predictions.queries import IS_CURRENT, IS_PUBLISHED

COURSE_GAUGES = {
    "drift_score": "Feature drift of a course's current scoring; over 1 is drifted",
    "auc": "AUC of a finished course's current scoring",
    "calibration_error": "Calibration error of a finished course's current scoring",
    "max_fairness_gap": "Largest absolute gap in an error rate between a group and the others",
}


@dataclass(frozen=True)
class MonitoringCollector(Collector):
    db: DatabaseSession

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield self._count_statuses()
        yield from self._collect_course_gauges()

    def _count_statuses(self) -> GaugeMetricFamily:
        keys = Scoring.dataset, Scoring.model, MonitoringReport.status
        statement = select(*keys, func.count()).outerjoin_from(Scoring, MonitoringReport)
        gauge = GaugeMetricFamily(
            "tellwhy_monitored_courses",
            "Courses with a published scoring, by monitoring status",
            labels=["dataset", "model", "status"],
        )
        rows = self.db.execute(statement.where(IS_PUBLISHED).group_by(*keys))
        for dataset, model, status, count in rows:
            gauge.add_metric([dataset, model, status or "pending"], count)
        return gauge

    def _collect_course_gauges(self) -> Iterator[GaugeMetricFamily]:
        labels = ["dataset", "model", "course"]
        statement = select(
            *(getattr(Scoring, name) for name in labels),
            *(getattr(MonitoringReport, name) for name in COURSE_GAUGES),
        ).join_from(Scoring, MonitoringReport)
        rows = self.db.execute(statement.where(IS_CURRENT)).all()
        for name, documentation in COURSE_GAUGES.items():
            gauge = GaugeMetricFamily(f"tellwhy_course_{name}", documentation, labels=labels)
            for row in rows:
                if (value := getattr(row, name)) is not None:
                    gauge.add_metric(row[: len(labels)], value)
            yield gauge


def render_monitoring_metrics(db: DatabaseSession) -> bytes:
    return generate_latest(MonitoringCollector(db))

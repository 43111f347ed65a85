"""The monitoring chart: each course's drift score, and its AUC once outcomes are known."""

from collections.abc import Sequence

from tellwhy.core.charts import BLUE, INK, ORANGE, YELLOW, ChartSpec, build_chart
from tellwhy.monitoring.schemas import CourseReport

MAX_COURSES = 20
WIDTH_PIXELS, ROW_PIXELS = 380, 24
STATUS_COLOURS = {"ok": BLUE, "drifted": YELLOW, "degraded": ORANGE}
CHART_FIELDS = {"course", "status", "drift_score", "auc", "auc_low", "auc_high"}


def build_monitoring_chart(
    reports: Sequence[CourseReport], card_auc: float | None, summary: str
) -> ChartSpec:
    """Plot the first `MAX_COURSES` of `reports`."""
    visible = reports[:MAX_COURSES]
    rows = [report.model_dump(include=CHART_FIELDS) for report in visible]
    drift_rows = [row for row in rows if row["drift_score"] is not None]
    auc_rows = [row for row in rows if row["auc"] is not None]
    panels = [_plot_drift(drift_rows)] if drift_rows or not auc_rows else []
    panels += [_plot_auc(auc_rows, card_auc)] if auc_rows else []
    title = "Monitoring by course"
    if len(visible) < len(reports):
        title += f": the {len(visible)} most affected of {len(reports):,}"
    return build_chart(title, " ".join([summary, *map(_describe_course, visible)]), vconcat=panels)


def _describe_course(report: CourseReport) -> str:
    figures = {"drift score": report.drift_score, "AUC": report.auc}
    parts = (f", {name} {value:.2f}" for name, value in figures.items() if value is not None)
    return f"{report.course}: {report.status}{''.join(parts)}."


def _plot_drift(rows: list[ChartSpec]) -> ChartSpec:
    x = _encode_x("drift_score", "Drift score (the dashed line is the limit)")
    return _build_panel(rows, [("bar", {"x": x})], 1)


def _plot_auc(rows: list[ChartSpec], card_auc: float | None) -> ChartSpec:
    reference = "chance" if card_auc is None else "the card's AUC"
    title, scale = f"AUC and 95% interval (the dashed line is {reference})", {"domain": [0, 1]}
    interval = {"x": _encode_x("auc_low", title) | {"scale": scale}, "x2": {"field": "auc_high"}}
    marks: list[tuple[ChartSpec, ChartSpec]] = [
        ({"type": "rule", "strokeWidth": 2}, interval),
        ({"type": "circle", "size": 90, "opacity": 1}, {"x": _encode_x("auc", title)}),
    ]
    return _build_panel(rows, marks, card_auc or 0.5)


def _encode_x(field: str, title: str) -> ChartSpec:
    return {"field": field, "type": "quantitative", "title": title, "axis": {"tickCount": 5}}


def _build_panel(
    rows: list[ChartSpec], marks: Sequence[tuple[ChartSpec | str, ChartSpec]], reference: float
) -> ChartSpec:
    scale = {"domain": list(STATUS_COLOURS), "range": list(STATUS_COLOURS.values())}
    shared = {
        "y": {"field": "course", "type": "nominal", "sort": None, "title": None},
        "color": {"field": "status", "type": "nominal", "scale": scale, "title": None},
    }
    layers = [
        {"data": {"values": rows}, "mark": mark, "encoding": shared | encoding}
        for mark, encoding in marks
    ]
    reference_line = {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": INK, "strokeDash": [4, 4]},
        "encoding": {"x": {"datum": reference, "type": "quantitative"}},
    }
    height = ROW_PIXELS * max(len(rows), 1)
    return {"width": WIDTH_PIXELS, "height": height, "layer": [*layers, reference_line]}

"""The papers' figures: estimates with their 95% intervals, one panel per measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tellwhy.core import charts
from tellwhy.core.charts import ChartSpec
from tellwhy.studies.analysis.results import StudyAnalysis
from tellwhy.studies.analysis.schemas import FigureName

PANEL_WIDTH_PIXELS, ROW_HEIGHT_PIXELS = 230, 22


@dataclass(frozen=True)
class FigureDefinition:
    title: str
    axis: str
    panels: Mapping[str, str]  # the heading of each metric column or rating factor
    format: str = ".2f"


FIGURES: dict[FigureName, FigureDefinition] = {
    "interpretability": FigureDefinition(
        "Interpretability",
        "Rating, from 1 (hard) to 5 (easy)",
        {
            "family": "By family",
            "data_type": "By data type",
            "depth": "By aggregation depth",
            "function": "By function",
        },
    ),
    "compliance": FigureDefinition(
        "Compliance",
        "Decisions per participant",
        {
            "appropriate_compliance_mean": "Appropriate compliance",
            "overcompliance_mean": "Overcompliance: wrong advice followed",
            "undercompliance_mean": "Undercompliance: right advice refused",
        },
    ),
    "accuracy": FigureDefinition(
        "Accuracy",
        "Answers that were right",
        {
            "human_accuracy": "The person alone",
            "model_accuracy": "The advice alone",
            "team_accuracy": "The two together",
        },
        ".0%",
    ),
    "trust": FigureDefinition(
        "Trust",
        "Rating",
        {"initial_trust": "Initial trust", "trust_difference": "Last rating minus the first"},
    ),
    "reliance": FigureDefinition(
        "Appropriate reliance",
        "Share of such decisions",
        {"rair": "RAIR: took right advice when wrong", "rsr": "RSR: kept a right answer"},
        ".0%",
    ),
    "switch_ratio": FigureDefinition(
        "Switch ratio", "% of disagreements", {"switch_ratio": "Came round to the advice"}, ".1f"
    ),
    "decision_time": FigureDefinition(
        "Decision time", "Seconds", {"decision_time": "Mean time per decision"}, ".1f"
    ),
    "levels": FigureDefinition(
        "Advice followed, by explanation level", "Share of advice", {}, ".0%"
    ),
}


def build_figure(analysis: StudyAnalysis, name: FigureName) -> ChartSpec | None:
    """Return the Vega-Lite specification, or None if the figure has no data."""
    figure = FIGURES[name]
    panels = {
        heading: rows.to_dicts()
        for heading, table in _select_panel_rows(analysis, name).items()
        if (rows := table.drop_nulls("value")).height
    }
    if not panels:
        return None
    title = figure.title + (" (simulated participants)" if analysis.sample.simulated else "")
    description = f"{title}. " + " ".join(
        f"{heading}: {'; '.join(_describe_point(row, figure.format) for row in rows)}."
        for heading, rows in panels.items()
    )
    return charts.build_chart(
        title,
        description,
        vconcat=[_build_panel(figure, heading, rows) for heading, rows in panels.items()],
        resolve={"scale": {"x": "independent" if name == "trust" else "shared"}},
        spacing=14,
    )


def _select_panel_rows(analysis: StudyAnalysis, name: FigureName) -> dict[str, pl.DataFrame]:
    def select_points(table: pl.DataFrame, label: pl.Expr | str, column: str) -> pl.DataFrame:
        return table.select(label=label, value=column, low=f"{column}_low", high=f"{column}_high")

    headings = FIGURES[name].panels
    if name == "interpretability":
        means = analysis.mean_ratings
        return {
            heading: select_points(means.filter(factor=factor), "group", "mean").sort(
                "label" if factor == "depth" else "value", descending=factor != "depth"
            )
            for factor, heading in headings.items()
        }
    if name == "levels":
        table = analysis.per_level.drop_nulls("level")
        parts = table.partition_by("condition") if table["level"].n_unique() > 1 else []
        label = pl.format("Level {}", "level")
        return {part["condition"][0]: select_points(part, label, "agreement") for part in parts}
    table = analysis.per_condition
    return {
        heading: select_points(table, "condition", column) for column, heading in headings.items()
    }


def _describe_point(row: Mapping[str, Any], format: str) -> str:
    interval = "" if row["low"] is None else f" ({row['low']:{format}} to {row['high']:{format}})"
    return f"{row['label']} {row['value']:{format}}{interval}"


def _build_panel(
    figure: FigureDefinition, heading: str, rows: Sequence[Mapping[str, Any]]
) -> ChartSpec:
    def encode_x(field: str) -> ChartSpec:
        axis = {
            "title": figure.axis,
            "tickCount": 4,
            "format": "%" if "%" in figure.format else "~f",
        }
        return {"field": field, "type": "quantitative", "axis": axis}

    values = [
        {
            **row,
            "text": format(row["value"], figure.format),
            "end": max(0, row["high"] or row["value"]),
        }
        for row in rows
    ]
    label = {"title": None, "ticks": False, "domain": False, "labelLimit": 130, "labelPadding": 6}
    return {
        "title": {"text": heading, "fontSize": 12, "frame": "group"},
        "width": PANEL_WIDTH_PIXELS,
        "height": {"step": ROW_HEIGHT_PIXELS},
        "data": {"values": values},
        "encoding": {"y": {"field": "label", "type": "nominal", "sort": None, "axis": label}},
        "layer": [
            {
                "mark": {"type": "bar", "color": charts.SKY, "height": 14},
                "encoding": {"x": encode_x("value")},
            },
            {
                "mark": {"type": "rule", "color": charts.INK, "strokeWidth": 1.5},
                "encoding": {"x": encode_x("low"), "x2": {"field": "high"}},
            },
            {
                "mark": {"type": "text", "align": "left", "dx": 5, "color": charts.INK},
                "encoding": {"x": encode_x("end"), "text": {"field": "text"}},
            },
        ],
    }

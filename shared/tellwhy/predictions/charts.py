"""Vega-Lite charts of an explanation, each with its text alternative."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from tellwhy.core.charts import BLUE, INK, ORANGE, ChartSpec, build_chart
from tellwhy.predictions.explanations.sentences import (
    drop_repeated_unit,
    format_probability,
    format_quantity,
)
from tellwhy.text.formatting import format_number

Row = Mapping[str, Any]

WIDTH, LINE_HEIGHT, BAR_HEIGHT, BAR_GAP, MAX_LINE_LENGTH = 380, 16, 11, 12, 60
MAX_BARS = 12


def build_contribution_chart(
    rows: Sequence[Row], *, towards: tuple[str, str] = ("pass", "fail")
) -> ChartSpec:
    """Chart one student's SHAP values. A positive value points to `towards[1]`."""
    sizes, sides = list_largest_contributions(rows), [f"Towards {side}" for side in towards]
    bars = [{"label": label, "size": size, "side": sides[size > 0]} for label, size in sizes]
    bound = max((abs(size) for _, size in sizes), default=0) or 1
    colour = {
        "field": "side",
        "type": "nominal",
        "scale": {"domain": sides, "range": [BLUE, ORANGE][:: -1 if "score" in towards[0] else 1]},
        "legend": {"title": None, "orient": "top", "labelFontSize": 13},
    }
    description = " ".join(
        f"{label}; {abs(size):.2f} towards {towards[size > 0]}." if size else f"{label}; no effect."
        for label, size in sizes
    )
    heading = build_chart("What moved this estimate", f"Largest effect first. {description}")
    return build_labelled_bars(bars, "Effect on the estimate", (-bound, bound), colour, heading)


def list_largest_contributions(rows: Sequence[Row]) -> list[tuple[str, float]]:
    """Return the largest contributions and the sum of the others, which preserves the total."""
    ordered = sorted(rows, key=lambda row: -abs(row["contribution"]))
    top_rows = ordered if len(ordered) <= MAX_BARS else ordered[: MAX_BARS - 1]
    bars = [(format_label(row), float(row["contribution"])) for row in top_rows]
    if other_rows := ordered[len(top_rows) :]:
        total = float(sum(row["contribution"] for row in other_rows))
        bars.append((f"The other {len(other_rows)} features together", total))
    return bars


def format_label(row: Row) -> str:
    unit = drop_repeated_unit(row["description"], row["unit"])
    return f"{row['description']}: {format_quantity(row['value'], unit)}"


def build_importance_chart(rows: Sequence[Row], limit: int = MAX_BARS) -> ChartSpec:
    total = sum(row["importance"] for row in rows) or 1
    ordered = sorted(rows, key=lambda row: -row["importance"])
    shares = [(row["description"], row["importance"] / total) for row in ordered[:limit]]
    bars = [{"label": label, "size": 100 * share} for label, share in shares]
    bound = max((bar["size"] for bar in bars), default=0) or 1
    description = " ".join(f"{label}: {share:.0%}." for label, share in shares)
    heading = build_chart("What the model relies on", f"Most important first. {description}")
    title = "Share of the model's importance (%)"
    return build_labelled_bars(bars, title, (0, bound), {"value": BLUE}, heading)


def build_labelled_bars(
    bars: Sequence[Row], title: str, domain: tuple[float, float], colour: Row, heading: ChartSpec
) -> ChartSpec:
    """Put each label above its bar, since an axis label is truncated on a narrow screen."""
    positioned_bars, height = [], 0
    for bar in bars:
        lines = textwrap.wrap(bar["label"], MAX_LINE_LENGTH)
        top = height + LINE_HEIGHT * len(lines) + 2
        positioned_bars.append(
            {**bar, "label": lines, "line": height, "top": top, "bottom": top + BAR_HEIGHT}
        )
        height = top + BAR_HEIGHT + BAR_GAP

    def encode_pixels(field: str) -> ChartSpec:
        return {"field": field, "type": "quantitative", "scale": None}

    axis = {"title": title, "tickCount": 5, "grid": False}
    return heading | {
        "width": WIDTH,
        "height": height,
        "data": {"values": positioned_bars},
        "layer": [
            {
                "mark": {"type": "rect", "color": "#eef1f4", "aria": False},
                "encoding": {"y": encode_pixels("top"), "y2": {"field": "bottom"}},
            },
            {
                "mark": {"type": "rect", "aria": False},
                "encoding": {
                    "x": {
                        "field": "size",
                        "type": "quantitative",
                        "scale": {"domain": list(domain), "nice": True},
                        "axis": axis,
                    },
                    "x2": {"datum": 0},
                    "y": encode_pixels("top"),
                    "y2": {"field": "bottom"},
                    "color": colour,
                },
            },
            {
                "mark": {
                    "type": "text",
                    "align": "left",
                    "baseline": "top",
                    "fontSize": 13,
                    "lineHeight": LINE_HEIGHT,
                    "color": INK,
                },
                "encoding": {
                    "x": {"value": 0},
                    "y": encode_pixels("line"),
                    "text": {"field": "label"},
                },
            },
        ],
    }


def build_history_chart(rows: Sequence[Row], *, of_passing: bool = False) -> ChartSpec:
    """Chart the estimate by week. With `of_passing`, a risk is shown as its complement."""
    y_encoding: ChartSpec = {
        "scale": {} if has_scores(rows) else {"domain": [0, 1]},
        "axis": {"title": None, "format": "" if has_scores(rows) else "%", "tickCount": 4},
    }
    if has_priorities(rows):
        y_encoding = _encode_priority(max(row["class_size"] for row in rows))
    points = [
        {"week": week, "estimate": value} for week, value in list_weekly_estimates(rows, of_passing)
    ]
    weeks = sorted({round(point["week"]) for point in points})
    ticks = weeks[:: len(weeks) // 12 + 1]
    return build_chart(
        get_history_title(rows, of_passing), describe_history(rows, of_passing=of_passing)
    ) | {
        "width": WIDTH - 40,
        "height": 170,
        "data": {"values": points},
        "mark": {"type": "line", "color": BLUE, "point": {"color": BLUE, "size": 50}},
        "encoding": {
            "x": {
                "field": "week",
                "type": "quantitative",
                "scale": {"zero": False},
                "axis": {"title": "Week", "values": ticks, "format": "d", "grid": False},
            },
            "y": {"field": "estimate", "type": "quantitative", **y_encoding},
        },
    }


def _encode_priority(class_size: int) -> ChartSpec:
    """Reverse the scale, so that the highest priority is at the top or on the right."""
    return {
        "scale": {"domain": [class_size, 1], "nice": False},
        "axis": {"title": None, "format": "d", "values": [1, (class_size + 1) // 2, class_size]},
    }


def describe_history(rows: Sequence[Row], *, of_passing: bool = False) -> str:
    is_number = has_scores(rows) or has_priorities(rows)
    format_estimate = format_number if is_number else format_probability
    points = (
        f"week {week:.0f}, {format_estimate(value)}"
        for week, value in list_weekly_estimates(rows, of_passing)
    )
    return f"{get_history_title(rows, of_passing)}: {'; '.join(points)}."


def has_scores(rows: Sequence[Row]) -> bool:
    return any(row["risk"] is None for row in rows)


def has_priorities(rows: Sequence[Row]) -> bool:
    return any(row.get("priority") for row in rows)


def get_history_title(rows: Sequence[Row], of_passing: bool) -> str:
    if has_priorities(rows):
        return "Priority in the class (1 is the highest)"
    if has_scores(rows):
        return "Estimated score"
    return f"Estimated chance of {'passing' if of_passing else 'not passing'}"


def list_weekly_estimates(rows: Sequence[Row], of_passing: bool) -> list[tuple[float, float]]:
    def get_estimate(row: Row) -> float:
        if row.get("priority"):
            return float(row["priority"])
        if row["risk"] is None:
            return float(row["score"])
        return float(1 - row["risk"] if of_passing else row["risk"])

    return sorted(((row["as_of_day"] + 1) / 7, get_estimate(row)) for row in rows)


def build_priority_chart(prediction: Row, description: str) -> ChartSpec:
    x_encoding = {"field": "priority", "type": "quantitative"}
    return build_chart("Priority in the class (1 is the highest)", description) | {
        "width": WIDTH,
        "height": 40,
        "data": {"values": [{"priority": prediction["priority"]}]},
        "mark": {"type": "point", "filled": True, "size": 200, "color": BLUE, "opacity": 1},
        "encoding": {"x": x_encoding | _encode_priority(prediction["class_size"])},
    }


def build_estimate_chart(
    value: float, threshold: float, subject: str, description: str
) -> ChartSpec:
    """Chart `value` as a bar and `threshold` as a line."""
    risk_axis = {"scale": {"domain": [0, 1]}, "axis": {"format": "%"}} if subject == "risk" else {}
    x_encoding = {"type": "quantitative", "title": None, **risk_axis}
    return build_chart(f"Estimated {subject}, and the line for a flag", description) | {
        "width": WIDTH,
        "height": 40,
        "data": {"values": [{"estimate": value, "threshold": threshold}]},
        "layer": [
            {
                "mark": {"type": "bar", "size": 20},
                "encoding": {"x": x_encoding | {"field": "estimate"}},
            },
            {
                "mark": {"type": "rule", "color": INK, "strokeWidth": 2},
                "encoding": {"x": x_encoding | {"field": "threshold"}},
            },
        ],
    }

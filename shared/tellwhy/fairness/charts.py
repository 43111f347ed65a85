"""Charts of audits, comparisons, sweeps and simulations."""

import textwrap
from typing import Any

import polars as pl

from tellwhy.core.charts import BLUE, GREEN, GREY, INK, ORANGE, ChartSpec, build_chart
from tellwhy.fairness.schemas import AttributeAudit

WIDTH, HEIGHT = 340, 170
MAX_FEATURES = 12
TITLES = {
    "tpr": "Flagged, of those who failed",
    "fpr": "Flagged, of those who passed",
    "auc": "AUC",
    "calibration": "Mean risk minus share who failed",
    "accuracy": "Accuracy",
    "gap": "Larger error-rate gap",
    "adversary_auc": "A fresh adversary's AUC",
    "quantile": "Quantile under which a score fails",
}
DIRECTION_LABELS = {"raises": "more raises risk", "lowers": "more lowers risk"}
FACET_HEADER = {"title": None, "labelOrient": "top", "labelAnchor": "start"}
MODEL_COLOURS = {"unconstrained": GREY, "constrained": BLUE}


def _encode_axis(field: str, title: str | None = None, **overrides: Any) -> ChartSpec:
    title, scale = title or TITLES[field], {"zero": field == "gap"}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale} | overrides


def _encode_colour(field: str, colours: dict[str, str]) -> ChartSpec:
    scale = {"domain": list(colours), "range": list(colours.values())}
    return {"field": field, "type": "nominal", "title": None, "scale": scale}


def _build_panel(mark: ChartSpec, **encoding: ChartSpec) -> ChartSpec:
    return {"width": WIDTH, "height": HEIGHT, "mark": mark, "encoding": encoding}


def build_gap_chart(audit: AttributeAudit) -> ChartSpec:
    """Plot each group's gap to all other students, with its interval."""
    rows = [
        {"group": group.group, "measure": TITLES[measure], **dict(gap)}
        | {"verdict": "real" if gap.real else "could be chance"}
        for group in audit.groups
        for measure, gap in group.gaps.items()
    ]
    shared = {
        "y": {"field": "group", "type": "nominal", "title": None, "axis": {"labelLimit": 150}},
        "color": _encode_colour("verdict", {"real": ORANGE, "could be chance": GREY}),
    }
    x = _encode_axis("value", "Gap to everyone else, with its 95% interval", axis={"tickCount": 5})
    layers = [
        {"mark": {"type": "rule", "color": INK}, "encoding": {"x": {"datum": 0}}},
        {
            "mark": {"type": "rule", "strokeWidth": 2},
            "encoding": shared | {"x": x | {"field": "low"}, "x2": {"field": "high"}},
        },
        {"mark": {"type": "circle", "size": 60, "opacity": 1}, "encoding": shared | {"x": x}},
    ]
    header = FACET_HEADER | {"labelFontSize": 12}
    return build_chart(
        f"Gaps by {audit.attribute}",
        " ".join(audit.findings),
        data={"values": rows},
        facet={"row": {"field": "measure", "sort": list(TITLES.values()), "header": header}},
        spec={"width": WIDTH - 60, "height": {"step": 18}, "layer": layers},
        spacing=10,
    )


def build_trade_off_chart(curve: pl.DataFrame) -> ChartSpec:
    colour = _encode_colour("method", {"seldonian": BLUE, "adversarial": GREEN})
    shapes = {"domain": ["unconstrained", "on the curve", "constrained"]}
    shapes["range"] = ["square", "circle", "diamond"]
    shape = {"field": "model", "type": "nominal", "title": None, "scale": shapes}
    size = {"condition": {"test": "datum.model == 'on the curve'", "value": 35}, "value": 150}

    def build_curve_panel(x: str, y: str) -> ChartSpec:
        axes = {"x": _encode_axis(x), "y": _encode_axis(y), "color": colour}
        line = _build_panel({"type": "line", "opacity": 0.6}, **axes, order={"field": "step"})
        points = _build_panel({"type": "point", "filled": True}, **axes, shape=shape, size=size)
        line["transform"] = [{"filter": "datum.model != 'constrained'"}]
        return {"layer": [line, points]}

    points = (
        f"{row['method']}, {row['model']}: gap {row['gap']:.2f}, accuracy {row['accuracy']:.2f}"
        for row in curve.drop_nulls("gap").to_dicts()
    )
    spec = build_chart(
        "What fairness costs",
        f"{'; '.join(points)}.",
        data={"values": curve.with_row_index("step").to_dicts()},
        vconcat=[build_curve_panel("gap", "accuracy"), build_curve_panel("adversary_auc", "auc")],
    )
    layout = {"layout": {"bottom": {"direction": "vertical", "margin": 4}}}
    return spec | {"config": spec["config"] | {"legend": spec["config"]["legend"] | layout}}


def build_distribution_chart(bins: pl.DataFrame) -> ChartSpec:
    rows = bins.with_columns(risk=(pl.col("risk_from") + pl.col("risk_to")) / 2)
    means = rows.group_by("model", "group", maintain_order=True).agg(pl.col("risk").dot("share"))
    sentences = (f"Mean risk, {model}, {group}: {risk:.0%}." for model, group, risk in means.rows())
    percent = {"format": "%", "tickCount": 5}
    area = _build_panel(
        {"type": "area", "interpolate": "step", "opacity": 0.45},
        x=_encode_axis("risk", "Risk", axis=percent, scale={"domain": [0, 1]}),
        y=_encode_axis(
            "share", "Share of students", axis=percent, scale={"zero": True}, stack=None
        ),
        color=_encode_colour("group", {"group": ORANGE, "others": BLUE}),
    )
    header = FACET_HEADER | {"labelFontSize": 13}
    return build_chart(
        "Risk in the group and among the others",
        " ".join(sentences),
        data={"values": rows.to_dicts()},
        facet={"row": {"field": "model", "sort": list(MODEL_COLOURS), "header": header}},
        spec=area,
    )


def _wrap_to_two_lines(text: str) -> list[str]:
    return ["", *textwrap.wrap(text, 62, max_lines=2, placeholder="…")][-2:]


def build_shift_chart(features: pl.DataFrame) -> ChartSpec:
    top_features = features.head(MAX_FEATURES).to_dicts()
    bars = [
        {
            "place": index,
            "label": _wrap_to_two_lines(row["description"]),
            "model": model,
            "importance": row[f"importance_{stage}"],
            "direction": DIRECTION_LABELS.get(row[f"direction_{stage}"], ""),
        }
        for index, row in enumerate(top_features)
        for model, stage in zip(MODEL_COLOURS, ("before", "after"), strict=True)
    ]
    x_max = 1.4 * max(bar["importance"] for bar in bars) or 1
    padding = {"paddingInner": 0.6, "paddingOuter": 0.6}
    y = {"field": "place", "type": "ordinal", "axis": None, "scale": padding}
    position = {
        "x": _encode_axis(
            "importance",
            "Mean absolute SHAP value (log-odds)",
            scale={"domain": [0, x_max]},
            axis={"grid": False, "tickCount": 5},
        ),
        "y": y,
        "yOffset": {"field": "model", "sort": list(MODEL_COLOURS)},
    }
    colour = _encode_colour("model", MODEL_COLOURS)
    text = {"type": "text", "align": "left", "aria": False}
    return build_chart(
        "How importance shifts",
        " ".join(
            f"{row['description']}: from {row['importance_before']:.2f} to "
            f"{row['importance_after']:.2f}."
            for row in top_features
        ),
        width=WIDTH + 30,
        height=66 * len(top_features),
        data={"values": bars},
        layer=[
            {"mark": "bar", "encoding": position | {"color": colour}},
            {
                "mark": text | {"dx": 4, "fontSize": 10, "color": "#55616f"},
                "encoding": position | {"text": {"field": "direction"}},
            },
            {
                "transform": [{"filter": "datum.model == 'constrained'"}],
                "mark": text | {"dy": -35, "fontSize": 12, "color": INK},
                "encoding": {"x": {"value": 0}, "y": y, "text": {"field": "label"}},
            },
        ],
    )


def build_sweep_chart(rows: pl.DataFrame) -> ChartSpec:
    line, colour = {"type": "line", "point": True}, _encode_colour("model", MODEL_COLOURS)
    points = (
        f"at {row['quantile']:g}, {row['model']}: gap {row['gap']:.2f}, "
        f"accuracy {row['accuracy']:.2f}"
        for row in rows.drop_nulls("gap").to_dicts()
    )
    return build_chart(
        "Fairness and accuracy by pass mark",
        f"Quantile by quantile: {'; '.join(points) or 'nothing could be estimated'}.",
        data={"values": rows.drop("note").to_dicts()},
        vconcat=[
            _build_panel(line, x=_encode_axis("quantile"), y=_encode_axis(measure), color=colour)
            for measure in ("gap", "accuracy")
        ],
    )


def build_correlation_chart(pairs: pl.DataFrame) -> ChartSpec:
    square = {"scale": {"domain": [-1, 1]}, "axis": {"tickCount": 5}}
    points = _build_panel(
        {"type": "circle", "size": 30},
        x=_encode_axis("target", "In the original table", **square),
        y=_encode_axis("achieved", "In the simulated table", **square),
    )
    return build_chart(
        "Correlations, before and after",
        f"{pairs.height} pairs of columns. The largest difference is {max(pairs['error']):.3f}.",
        data={"values": pairs.select("target", "achieved").to_dicts()},
        **points | {"height": WIDTH},
    )

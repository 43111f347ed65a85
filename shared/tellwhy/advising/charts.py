"""Vega-Lite charts of a timeline and of a clustering, each with its text alternative."""

from tellwhy.advising.schemas import Clustering, Timeline
from tellwhy.core.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    SKY,
    YELLOW,
    ChartSpec,
    build_chart,
)

CHART_SIZE = {"width": 340, "height": 150}
CLUSTER_COLOURS = [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, GREY, INK]
STUDENT_LINE, SHORT_LINE, MEDIAN_LINE = "This student", "Short period", "Median at that stage"
LINE_COLOURS = {STUDENT_LINE: BLUE, SHORT_LINE: SKY, MEDIAN_LINE: GREY}


def build_timeline_chart(timeline: Timeline, feature: str) -> ChartSpec:
    """Plot `feature` by period. A gap or a missing value breaks the line."""
    label = next(option.label for option in timeline.features if option.name == feature)
    nodes = [node for node in timeline.nodes if node.kind in ("period", "gap")]
    points = []
    for index, node in enumerate(nodes):
        point = {"at": index, "value": node.values.get(feature)}
        points.append(point | {"line": SHORT_LINE if node.main is False else STUDENT_LINE})
        if feature in node.typical:
            points.append({"at": index, "value": node.typical[feature], "line": MEDIAN_LINE})
    # Most weeks have no score, so by week the line connects across missing values.
    if timeline.course:
        points = [point for point in points if point["value"] is not None]
    names = [n.period if timeline.course else n.title.removeprefix("term ") for n in nodes]
    names = ["away" if n.kind == "gap" else name for n, name in zip(nodes, names, strict=True)]
    description = "; ".join(
        f"{node.title}, {value:.4g}"
        for node in nodes
        if (value := node.values.get(feature)) is not None
    )
    lines = [line for line in LINE_COLOURS if any(point["line"] == line for point in points)]
    colour = _build_colour_encoding("line", lines, [LINE_COLOURS[line] for line in lines])
    axis = {
        "title": "Week" if timeline.course else None,
        "values": list(range(0, len(nodes), -(-len(nodes) // 12) or 1)),
        "labelExpr": "names[datum.value]",
        "labelAngle": 0 if timeline.course or len(nodes) < 5 else -40,
        "labelOverlap": False,
        "grid": False,
    }
    scale = {"domain": [-0.5, len(nodes) - 0.5], "nice": False}
    return build_chart(
        label,
        f"{label}: {description or 'no values'}.",
        **CHART_SIZE,
        data={"values": points},
        params=[{"name": "names", "value": names}],
        encoding={
            "x": {"field": "at", "type": "quantitative", "axis": axis, "scale": scale},
            "y": _build_y_encoding("value", tickCount=4),
            "color": colour,
        },
        layer=[
            _build_line_layer(MEDIAN_LINE, type="line", strokeDash=[4, 3], strokeWidth=1.5),
            _build_line_layer(
                STUDENT_LINE, type="line", point={"size": 36}, invalid="break-paths-show-domains"
            ),
            _build_line_layer(SHORT_LINE, type="point", filled=True, size=36, opacity=1),
        ],
    )


def _build_line_layer(line: str, **mark: object) -> ChartSpec:
    return {"transform": [{"filter": {"field": "line", "equal": line}}], "mark": mark}


def build_trend_chart(clustering: Clustering, feature: str) -> ChartSpec:
    """Plot each cluster's mean of `feature` by period."""
    lines = {
        f"Cluster {cluster.cluster}": trend
        for cluster in clustering.clusters
        for trend in cluster.trends
        if trend.feature == feature
    }
    label, unit = next(iter(lines.values())).label, clustering.unit
    series = {name: trend.list_representative_points() for name, trend in lines.items()}
    points = [{"cluster": name, **point.model_dump()} for name in series for point in series[name]]
    description = " ".join(
        f"{name}: {', '.join(f'{point.mean:.3g}' for point in series[name])}." for name in series
    )
    title = "Week" if clustering.course else "Term, from each student's first"
    return build_chart(
        f"{label}: each cluster's mean",
        f"{label} by {unit}. {description}",
        **CHART_SIZE,
        data={"values": points},
        mark={"type": "line", "point": clustering.periods <= 16},
        encoding={
            "x": _build_x_encoding("period", title, clustering.periods),
            "y": _build_y_encoding("mean", tickCount=5) | {"scale": {"zero": False}},
            "color": _build_colour_encoding("cluster", list(lines), CLUSTER_COLOURS, columns=4),
        },
    )


def build_elbow_chart(clustering: Clustering) -> ChartSpec:
    total_inertia = clustering.elbow[0].inertia or 1
    points = [{"k": point.k, "left": point.inertia / total_inertia} for point in clustering.elbow]
    description = "; ".join(f"k = {point['k']}, {point['left']:.0%}" for point in points)
    x_title = f"Number of clusters (elbow at {clustering.elbow_k})"
    return build_chart(
        "Variation left within clusters",
        f"Variation left within clusters: {description}. The elbow is at {clustering.elbow_k}.",
        **CHART_SIZE,
        data={"values": points},
        encoding={
            "x": _build_x_encoding("k", x_title, len(points)),
            "y": _build_y_encoding("left", format="%", tickCount=4),
        },
        layer=[
            {"mark": {"type": "line", "color": GREY, "point": {"color": GREY}}},
            {
                "transform": [{"filter": {"field": "k", "equal": clustering.k}}],
                "mark": {"type": "point", "filled": True, "size": 130, "color": INK, "opacity": 1},
            },
        ],
    )


def _build_x_encoding(field: str, title: str, last: int) -> ChartSpec:
    ticks = list(range(1, last + 1, -(-last // 10)))
    axis = {"title": title, "values": ticks, "format": "d", "grid": False}
    scale = {"zero": False, "nice": False}
    return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}


def _build_y_encoding(field: str, **axis: object) -> ChartSpec:
    return {"field": field, "type": "quantitative", "axis": {"title": None, **axis}}


def _build_colour_encoding(
    field: str, names: list[str], colours: list[str], **legend: object
) -> ChartSpec:
    scale = {"domain": names, "range": colours}
    return {"field": field, "type": "nominal", "scale": scale, "legend": {"title": None, **legend}}

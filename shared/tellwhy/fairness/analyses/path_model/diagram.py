"""A path diagram with causes above their outcomes, and arrows routed around the boxes."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tellwhy.core.charts import BLUE, GREY, INK, ORANGE, ChartSpec, build_chart

BOX_HALF_SIZE = np.array([66.0, 21.0])
GRID_SPACING = np.array([200.0, 130.0])
CURVE_OFFSETS = sorted(range(-420, 421, 35), key=abs)
CURVE_STEPS = np.linspace(0, 1, 81)[:, None]
LABEL_POSITIONS = np.array([0.5, 0.3, 0.7, 0.2, 0.8, 0.4, 0.6])
MAX_ARROWS = 80
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Arrow:
    points: np.ndarray
    path: dict[str, Any]


def build_path_diagram(paths: pl.DataFrame) -> ChartSpec:
    links = paths.filter(pl.col("op") != ":=", pl.col("lhs") != pl.col("rhs"), pl.col("est") != 0)
    links = links.sort(pl.col("op") == "~~", maintain_order=True).head(MAX_ARROWS)
    names = paths.filter(pl.col("op") == "~~", pl.col("lhs") == pl.col("rhs"))["lhs"].to_list()
    positions = _compute_positions(names, links.filter(op="~").select("rhs", "lhs").rows())
    arrows: list[Arrow] = []
    for path in links.to_dicts():
        arrows.append(_route_arrow(path, positions, arrows))

    corners = [(centre - BOX_HALF_SIZE, centre + BOX_HALF_SIZE) for centre in positions.values()]
    all_points = np.vstack([*corners, *(arrow.points for arrow in arrows)])
    origin, size = all_points.min(axis=0) - 20, np.ptp(all_points, axis=0) + 40

    def to_pixels(point: np.ndarray, x: str = "x", y: str = "y") -> dict[str, float]:
        return dict(zip((x, y), (point - origin).round(1).tolist(), strict=True))

    lines, heads, labels, label_points = [], [], [], _choose_label_points(arrows, positions)
    for index, arrow in enumerate(arrows):
        path, points = arrow.path, arrow.points
        is_significant = path["pvalue"] is not None and path["pvalue"] < SIGNIFICANCE_LEVEL
        sign = "positive" if path["est"] > 0 else "negative"
        kind = {"kind": sign if is_significant else "other"}
        lines += [
            {"arrow": index, "step": step, "op": path["op"], **to_pixels(point), **kind}
            for step, point in enumerate([*points[:-1:4], points[-1]])
        ]
        for end in (points, points[::-1])[: len(path["op"])]:
            dx, dy = end[-1] - end[-2]
            angle = float(np.degrees(np.arctan2(dx, -dy)))
            heads.append({"angle": angle, **to_pixels(end[-1]), **kind})
        labels.append({"text": f"{path['std_all'] or 0:z.2f}", **to_pixels(label_points[index])})
    boxes = [to_pixels(first) | to_pixels(second, "x2", "y2") for first, second in corners]
    box_labels = [
        {"text": line, **to_pixels(centre + np.array([0, 13 * (row - (len(wrapped) - 1) / 2)]))}
        for name, centre in positions.items()
        for wrapped in [textwrap.wrap(name.replace("_", " "), 20, max_lines=3, placeholder="…")]
        for row, line in enumerate(wrapped)
    ]
    title = {
        "text": "Standardised paths",
        "subtitle": "Coloured where p < 0.05. Dashed: a covariance.",
    }
    if links.height == MAX_ARROWS:
        title["subtitle"] += f" Only the first {MAX_ARROWS} are drawn."
    description = " ".join(
        f"{p['rhs']} {'to' if p['op'] == '~' else 'with'} {p['lhs']}: {p['std_all'] or 0:z.2f}."
        for p in links.to_dicts()
    )
    layers = _build_layers(lines, heads, labels, boxes, box_labels)
    width, height = size.tolist()
    return build_chart("", description, width=width, height=height, layer=layers) | {"title": title}


def _compute_positions(names: list[str], paths: list[tuple[str, str]]) -> dict[str, np.ndarray]:
    """Assign each variable a row by its longest chain of causes, breaking cycles at back edges."""
    depth: dict[str, int] = {}

    def compute_depth(name: str) -> int:
        if name not in depth:
            depth[name] = -1
            causes = (cause for cause, outcome in paths if outcome == name)
            depth[name] = 1 + max(map(compute_depth, causes), default=-1)
        return depth[name]

    rows: dict[int, list[str]] = {}
    for name in names:
        rows.setdefault(compute_depth(name), []).append(name)
    return {
        name: GRID_SPACING * (column - (len(row) - 1) / 2, level)
        for level, row in rows.items()
        for column, name in enumerate(row)
    }


def _route_arrow(
    path: dict[str, Any], positions: dict[str, np.ndarray], routed_arrows: list[Arrow]
) -> Arrow:
    """Return the straightest curve that crosses no box."""
    endpoints = {path["lhs"], path["rhs"]}
    start, end = positions[path["rhs"]], positions[path["lhs"]]
    normal = (end - start)[::-1] * (1, -1) / np.linalg.norm(end - start)
    other_centres = np.array([p for name, p in positions.items() if name not in endpoints])
    is_parallel = any({a.path["lhs"], a.path["rhs"]} == endpoints for a in routed_arrows)
    midpoints = np.array([arrow.points[len(arrow.points) // 2] for arrow in routed_arrows])

    def build_curve(offset: int) -> np.ndarray:
        t = CURVE_STEPS
        points = start + t * (end - start) + 2 * t * (1 - t) * offset * normal
        return points[~_is_within(points, np.array([start, end]), BOX_HALF_SIZE + 5)]

    def count_collisions(points: np.ndarray) -> int:
        middle = points[[len(points) // 2]]
        box_collisions = _is_within(points, other_centres, BOX_HALF_SIZE + 12).sum()
        return box_collisions + _is_within(middle, midpoints, 9).sum() * is_parallel

    offsets = sorted(
        CURVE_OFFSETS, key=lambda offset: (abs(offset), -abs((start + end + offset * normal)[0]))
    )
    return Arrow(min(map(build_curve, offsets), key=count_collisions), path)


def _choose_label_points(arrows: list[Arrow], positions: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Return the point on each arrow that least overlaps labels, boxes and other arrows."""
    label_points: list[np.ndarray] = []
    for arrow in arrows:
        candidates = arrow.points[(len(arrow.points) * LABEL_POSITIONS).astype(int)]
        lines = np.vstack([np.empty((0, 2)), *(a.points for a in arrows if a is not arrow)])
        overlap = (
            4 * _is_within(candidates, np.array(label_points), np.array([36, 16]))
            + 2 * _is_within(candidates, np.array(list(positions.values())), BOX_HALF_SIZE + 10)
            + _is_within(candidates, lines, 12)
        )
        label_points.append(candidates[overlap.argmin()])
    return label_points


def _is_within(points: np.ndarray, centres: np.ndarray, half_size: Any) -> np.ndarray:
    return (np.abs(points[:, None] - centres.reshape(-1, 2)) < half_size).all(axis=2).any(axis=1)


def _build_layers(*parts: list[dict[str, Any]]) -> list[ChartSpec]:
    lines, heads, labels, boxes, box_labels = parts
    pixels = {axis: {"field": axis, "type": "quantitative", "scale": None} for axis in "xy"}
    colours = {"domain": ["positive", "negative", "other"], "range": [BLUE, ORANGE, GREY]}
    colour = {"color": {"field": "kind", "scale": colours, "legend": None}}
    dashes = {"domain": ["~", "~~"], "range": [[1, 0], [5, 4]]}
    line = {
        "detail": {"field": "arrow"},
        "order": {"field": "step", "type": "quantitative"},
        "strokeDash": {"field": "op", "scale": dashes, "legend": None},
    }
    head = {"type": "point", "shape": "triangle", "filled": True, "size": 90, "opacity": 1}
    angle = {"angle": {"field": "angle", "type": "quantitative", "scale": None}}
    box = {"type": "rect", "fill": "#f5f7f9", "stroke": INK, "cornerRadius": 6}
    text, text_field = {"type": "text", "fontSize": 12, "color": INK}, {"text": {"field": "text"}}
    outline = {"stroke": "white", "strokeWidth": 7, "strokeJoin": "round"}
    return [
        {"data": {"values": values}, "mark": mark | {"aria": False}, "encoding": pixels | encoding}
        for values, mark, encoding in (
            (lines, {"type": "line", "strokeWidth": 1.5, "interpolate": "basis"}, colour | line),
            (heads, head, colour | angle),
            (boxes, box, {"x2": {"field": "x2"}, "y2": {"field": "y2"}}),
            (labels, text | outline, text_field),
            (labels + box_labels, text, text_field),
        )
    ]

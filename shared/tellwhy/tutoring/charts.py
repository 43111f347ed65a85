"""Charts of a tutor's accuracy, and of the usage of its hints and explanations."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Literal

from tellwhy.core.charts import BLUE, GREEN, GREY, ORANGE, PINK, SKY, YELLOW, ChartSpec, build_chart
from tellwhy.tutoring.analytics import UsageLog
from tellwhy.tutoring.schemas import DiscoveryFindings, RequestShare

ChartName = Literal["accuracy", "followed", "levels", "quarters", "questionnaire"]
WIDTH = 340
KIND_LABELS = {
    "why": "Why",
    "how": "How",
    "why_now": "Why now",
    "instead": "What instead",
    "other": "Typed question",
    "none": "Declined",
}
_PERCENT_AXIS = {
    "type": "quantitative",
    "scale": {"domain": [0, 1]},
    "axis": {"format": "%", "values": [0, 0.25, 0.5, 0.75, 1]},
}


def _encode_colour(
    field: str, labels: Sequence[str], colours: Sequence[str], columns: int
) -> ChartSpec:
    scale = {"domain": list(labels), "range": list(colours)}
    return {"field": field, "title": None, "scale": scale, "legend": {"columns": columns}}


def _encode_rows(field: str) -> ChartSpec:
    """Encode one category per row, breaking labels at the newlines of `_wrap_label`."""
    axis = {"labelExpr": "split(datum.label, '\\n')", "labelLimit": 180, "ticks": False}
    return {"field": field, "title": None, "sort": None, "axis": axis | {"labelPadding": 6}}


def _wrap_label(text: str) -> str:
    return textwrap.fill(text, 27, max_lines=3, placeholder="…")


def build_accuracy_chart(findings: DiscoveryFindings) -> ChartSpec:
    lines = {
        "accuracy": "Their cluster",
        "baseline": "Always the larger cluster",
        "gain_accuracy": "Their half by actual gain",
        "gain_baseline": "Always the larger half",
    }
    points = [
        {"seen": stage.share_seen, "line": label, "accuracy": getattr(stage, name)}
        | {"guess": name.endswith("baseline")}
        for name, label in lines.items()
        for stage in findings.accuracy
    ]
    figures = "; ".join(f"{s.accuracy:.0%} after {s.share_seen:.0%}" for s in findings.accuracy)
    return build_chart(
        "Accuracy on held-out learners",
        f"Accuracy at naming a learner's cluster, by the share of their actions seen: {figures}. "
        f"Always naming the larger cluster gives {findings.accuracy[0].baseline:.0%}.",
        width=WIDTH,
        height=220,
        data={"values": points},
        mark={"type": "line"},
        encoding={
            "x": {"field": "seen", "title": "Share of actions seen"} | _PERCENT_AXIS,
            "y": {"field": "accuracy", "title": "Accuracy"} | _PERCENT_AXIS,
            "color": _encode_colour("line", list(lines.values()), [BLUE, SKY, ORANGE, YELLOW], 2),
            "strokeDash": {"field": "guess", "type": "nominal", "legend": None},
        },
    )


def build_followed_chart(usage: UsageLog) -> ChartSpec:
    rows = [row for row in usage.summarise_by_hint() if row.judged]
    levels = ["Level 1", "Level 2"]
    figures = [f"{r.behaviour}, level {r.level}: {r.followed} of {r.judged}" for r in rows]
    bars = [
        {"hint": _wrap_label(f"{r.hint}: {r.behaviour}"), "level": f"Level {r.level}"}
        | {"share": r.share_followed, "label": f"{r.followed} of {r.judged}"}
        for r in rows
    ]
    return build_chart(
        "How often each hint was followed",
        "; ".join(figures) or "No hint's window has passed yet.",
        width=WIDTH - 130,
        height={"step": 20},
        data={"values": bars},
        encoding={
            "x": {"field": "share", "title": "Followed"} | _PERCENT_AXIS,
            "y": _encode_rows("hint"),
            "yOffset": {"field": "level", "scale": {"domain": levels}},
        },
        layer=[
            {
                "mark": "bar",
                "encoding": {"color": _encode_colour("level", levels, [BLUE, ORANGE], 2)},
            },
            {
                "mark": {"type": "text", "align": "left", "dx": 4, "color": "#55616f"},
                "encoding": {"text": {"field": "label"}},
            },
        ],
    )


def _build_request_chart(title: str, rows: Sequence[RequestShare]) -> ChartSpec:
    figures = [f"{r.group}, {KIND_LABELS[r.kind]}: {r.share:.0%}" for r in rows if r.requests]
    bars = [
        {"group": r.group.capitalize(), "kind": KIND_LABELS[r.kind], "share": r.share or 0}
        | {"order": position}
        for position, r in enumerate(rows)
    ]
    colours = [BLUE, SKY, GREEN, YELLOW, PINK, GREY]
    return build_chart(
        title,
        "; ".join(figures) or "There has been no request yet.",
        width=WIDTH - 20,
        height=150,
        data={"values": bars},
        mark="bar",
        encoding={
            "x": {"field": "share", "title": "Share of requests"} | _PERCENT_AXIS,
            "y": _encode_rows("group"),
            "color": _encode_colour("kind", list(KIND_LABELS.values()), colours, 3),
            "order": {"field": "order"},
        },
    )


def build_rating_chart(usage: UsageLog) -> ChartSpec:
    rows = [row for row in usage.summarise_ratings() if row.learners]
    labels = ["1 Strongly disagree", "2", "3", "4", "5 Strongly agree"]
    bars = [
        {"item": _wrap_label(row.statement), "rating": label, "share": count / row.learners}
        for row in rows
        for label, count in zip(labels, row.counts, strict=True)
    ]
    return build_chart(
        "Closing questionnaire",
        " ".join(f"{row.statement} Mean {row.mean:.1f} of 5." for row in rows) or "No answer yet.",
        width=WIDTH - 110,
        height={"step": 42},
        data={"values": bars},
        mark="bar",
        encoding={
            "x": {"field": "share", "title": "Share of learners"} | _PERCENT_AXIS,
            "y": _encode_rows("item"),
            "color": _encode_colour("rating", labels, [ORANGE, YELLOW, GREY, SKY, BLUE], 3),
            "order": {"field": "rating"},
        },
    )


USAGE_CHART_BUILDERS: dict[str, Callable[[UsageLog], ChartSpec]] = {
    "followed": build_followed_chart,
    "levels": lambda usage: _build_request_chart(
        "Requests by hint level", usage.count_requests_by_level()
    ),
    "quarters": lambda usage: _build_request_chart(
        "Requests by time on the task", usage.count_requests_by_quarter()
    ),
    "questionnaire": build_rating_chart,
}

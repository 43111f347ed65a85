"""The Vega-Lite theme of all charts, and rendering that needs no browser or network."""

from typing import Any, Literal

ChartSpec = dict[str, Any]
ChartFormat = Literal["svg", "png", "vega-lite"]

# The Okabe-Ito palette, which is safe for all types of colour blindness.
BLUE, ORANGE, GREEN, PINK, YELLOW, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
GREY, INK = "#8a94a0", "#1d2733"

_FONTS = {"labelFontSize": 12, "titleFontSize": 12, "labelColor": INK, "titleColor": "#55616f"}
THEME = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "mark": {"color": BLUE},
    "range": {"category": [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, GREY, INK]},
    "title": {"anchor": "start", "fontSize": 14, "color": INK, "subtitleColor": "#55616f"},
    "axis": _FONTS | {"gridColor": "#e8ebef", "domainColor": GREY, "titleFontWeight": "normal"},
    "legend": _FONTS | {"orient": "bottom", "titleFontWeight": "normal", "labelLimit": 320},
}


def build_chart(title: str, description: str, **body: Any) -> ChartSpec:
    """Return a themed specification. `description` is the alternative text, with the values.

    User-supplied text belongs in `data.values` only, never in a field name or an expression.
    """
    schema = "https://vega.github.io/schema/vega-lite/v5.json"
    return {"$schema": schema, "title": title, "description": description, "config": THEME, **body}


def render_svg(spec: ChartSpec) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()


def render_png(spec: ChartSpec) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])

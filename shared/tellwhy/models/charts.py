"""The charts of a model card."""

from tellwhy.core.charts import GREY, ChartSpec, build_chart
from tellwhy.core.errors import NotFoundError
from tellwhy.models.card import ModelCard

SIZE_PIXELS = 260
CALIBRATION_TITLES = {
    "classification": ("Mean risk", "Share who failed"),
    "regression": ("Predicted score", "Actual score"),
}


def _plot_against_diagonal(
    points: list[ChartSpec], x: ChartSpec, y: ChartSpec, domain: list[float], mark: ChartSpec
) -> ChartSpec:
    scale = {"scale": {"domain": domain, "nice": False}, "type": "quantitative"}
    diagonal = [{x["field"]: end, y["field"]: end} for end in domain]
    return {
        "width": SIZE_PIXELS,
        "height": SIZE_PIXELS,
        "encoding": {"x": x | scale, "y": y | scale},
        "layer": [
            {
                "data": {"values": diagonal},
                "mark": {"type": "line", "color": GREY, "strokeDash": [4, 4], "strokeWidth": 1},
            },
            {"data": {"values": points}, "mark": mark},
        ],
    }


def build_roc_chart(card: ModelCard) -> ChartSpec:
    if card.task == "regression":
        raise NotFoundError("A regression model has no ROC curve. Request the `calibration` chart.")
    if not card.roc:
        raise NotFoundError("The model is untested. Retrain it once a course has finished.")
    metrics, axis = card.metrics, {"axis": {"format": "%", "tickCount": 5}}
    return build_chart(
        "ROC curve",
        f"The area under the curve is {metrics['auc']:.3f}, where guessing gives 0.5. At its "
        f"threshold the model flags {metrics['recall']:.0%} of the students who failed, and "
        f"{metrics['false_positive_rate']:.0%} of those who passed.",
        **_plot_against_diagonal(
            [point.model_dump() for point in card.roc],
            {"field": "false_positive_rate", "title": "Flagged, of those who passed"} | axis,
            {"field": "recall", "title": "Flagged, of those who failed"} | axis,
            [0, 1],
            {"type": "line"},
        ),
    )


def build_calibration_chart(card: ModelCard) -> ChartSpec:
    if not card.calibrated:
        raise NotFoundError("A starter model gives no probabilities, so it has no calibration.")
    bins, is_classification = card.calibration, card.task == "classification"
    values = [value for band in bins for value in (band.predicted, band.observed)]
    margin = (max(values) - min(values)) / 10 or 1
    number_format = ".0%" if is_classification else ".3g"
    x, y = CALIBRATION_TITLES[card.task]
    axis = {"axis": {"format": "%" if is_classification else "~g", "tickCount": 5}}
    pairs = "; ".join(
        f"{band.predicted:{number_format}} and {band.observed:{number_format}}" for band in bins
    )
    return build_chart(
        "Calibration",
        f"{x} and {y.lower()}, in groups of about {bins[0].students:,} students: {pairs}.",
        **_plot_against_diagonal(
            [band.model_dump() for band in bins],
            {"field": "predicted", "title": x} | axis,
            {"field": "observed", "title": y} | axis,
            [0, 1] if is_classification else [min(values) - margin, max(values) + margin],
            {"type": "line", "point": True},
        ),
    )

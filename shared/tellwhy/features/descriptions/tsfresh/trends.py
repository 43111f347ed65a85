"""Templates for the trend and autocorrelation calculators of tsfresh. See `calculators`."""

from collections.abc import Callable

from tellwhy.features.descriptions.readability import FUNCTION_NAMES
from tellwhy.features.descriptions.units import (
    CORRELATION,
    FRACTION,
    INDEX,
    SERIES_UNIT,
    SQUARED,
    STEPS,
    DescriptionTemplate,
    format_steps,
)
from tellwhy.text.formatting import format_percent

SUMMARIES = {"max": "highest", "min": "lowest", "mean": "average", "median": "median"}
TRENDS = {
    "slope": ("how fast {subject} rose over time (negative for a fall)", "{unit} per {period}"),
    "rvalue": ("how steadily {subject} rose over time (negative for a fall)", CORRELATION),
    "intercept": ("starting level of the trend line through {subject}", "{unit}"),
    "stderr": (
        "how uncertain the slope of the trend line through {subject} is",
        "{unit} per {period}",
    ),
    "pvalue": (
        "how easily chance alone could give as clear a trend as that in {subject}",
        FRACTION,
    ),
}


def describe_linear_trend(attr: str) -> DescriptionTemplate:
    sentence, unit = TRENDS[attr]
    unit = unit.format(unit=SERIES_UNIT, period="{step}")
    return sentence.format(subject="{series}"), unit, "trend" if attr == "slope" else "trend, fit"


def describe_chunked_trend(attr: str, chunk_len: int, f_agg: str) -> DescriptionTemplate:
    sentence, unit = TRENDS[attr]
    subject = "the variance of {series}"
    if f_agg in SUMMARIES:
        subject = f"your {SUMMARIES[f_agg]} {{values}}"
    period = format_steps(chunk_len)
    return (
        f"{sentence.format(subject=subject)}, taking {period} at a time",
        unit.format(unit=SQUARED if f_agg == "var" else SERIES_UNIT, period=period),
        f"{FUNCTION_NAMES[f_agg]}, trend" + ("" if attr == "slope" else ", fit"),
    )


def describe_change_quantiles(ql: float, qh: float, isabs: bool, f_agg: str) -> DescriptionTemplate:
    change = "size of the change" if isabs else "rise or fall"
    summary = "average" if f_agg == "mean" else "variance of the"
    sentence = f"{summary} {change} in your {{quantity}} from one {{step}} to the next"
    unit = SERIES_UNIT if f_agg == "mean" else SQUARED
    functions = f"quantile, change, {FUNCTION_NAMES[f_agg]}"
    if (ql, qh) == (0, 1):
        return f"{sentence}, counting every {{step}}", unit, functions
    if ql == 0:
        band = f"in your lowest {format_percent(qh)}"
    elif qh == 1:
        band = f"in your highest {format_percent(1 - ql)}"
    else:
        low, high = format_percent(ql), format_percent(qh)
        band = f"from {low} to {high} of the way up your ranking of {{steps}}"
    sentence += f", where both {{steps}} were {band} (0 if that never happened)"
    return sentence, unit, functions


def describe_complexity(normalize: bool) -> DescriptionTemplate:
    if normalize:
        return "how jagged the graph of {series} is, for its spread", INDEX, "change, complexity"
    return "how jagged the graph of {series} is", SERIES_UNIT, "change, squares"


def describe_agg_autocorrelation(f_agg: str, maxlag: int) -> DescriptionTemplate:
    summary = SUMMARIES.get(f_agg, "variance of the")
    return (
        f"{summary} likeness of {{series}} to your own 1 to {maxlag} {{steps}} earlier",
        INDEX,
        f"autocorrelation, {FUNCTION_NAMES[f_agg]}",
    )


def describe_ar_coefficient(coeff: int, k: int) -> DescriptionTemplate:
    formula = f"a formula that predicts your {{quantity}} from the previous {k} {{steps}}"
    if coeff == 0:
        return f"base level in {formula}", SERIES_UNIT, "autoregression"
    return f"weight of the value {format_steps(coeff)} back in {formula}", INDEX, "autoregression"


def describe_dickey_fuller(attr: str) -> DescriptionTemplate:
    test = "a test of whether {series} drift rather than return to a usual level"
    sentence, unit = {
        "teststat": (f"result of {test} (higher means more drift)", INDEX),
        "pvalue": (f"how well drifting fits the data, in {test}", FRACTION),
        "usedlag": (f"number of earlier {{steps}} used by {test}", STEPS),
    }[attr]
    return sentence, unit, "autoregression, test"


def describe_friedrich_coefficient(coeff: int, m: int, r: int) -> DescriptionTemplate:
    term = {0: "constant", 1: "straight-line", 2: "squared", 3: "cubed"}.get(m - coeff)
    return (
        f"size of the {term or f'power-{m - coeff}'} term in {_format_drift_curve(r)}",
        INDEX,
        "change, quantile, curve",
    )


def _format_drift_curve(group_count: int) -> str:
    return (
        "a curve that predicts the next change in your {quantity} from one {step}'s level, "
        f"fitted to {group_count} groups of {{steps}}"
    )


TEMPLATES: dict[str, DescriptionTemplate | Callable[..., DescriptionTemplate]] = {
    # Change
    "mean_change": (
        "change in your {quantity} from the first {step} to the latest, averaged per {step}",
        "{unit} per {step}",
        "change, mean",
    ),
    "mean_abs_change": (
        "average size of the change in your {quantity} from one {step} to the next",
        SERIES_UNIT,
        "change, mean",
    ),
    "absolute_sum_of_changes": (
        "total size of the ups and downs in your {quantity} from one {step} to the next",
        SERIES_UNIT,
        "change, sum",
    ),
    "mean_second_derivative_central": (
        "how much the rise in your {quantity} sped up per {step}, from the first {steps} to the "
        "latest",
        INDEX,
        "change, change, mean",
    ),
    "cid_ce": describe_complexity,
    "change_quantiles": describe_change_quantiles,
    "linear_trend": describe_linear_trend,
    "agg_linear_trend": describe_chunked_trend,
    "time_reversal_asymmetry_statistic": lambda lag: (
        f"how differently {{series}} rise and fall, comparing {{steps}} that are {lag} apart",
        INDEX,
        "asymmetry, mean",
    ),
    "friedrich_coefficients": describe_friedrich_coefficient,
    "max_langevin_fixed_point": lambda m, r: (
        f"highest level at which change stops or comes near to it, by {_format_drift_curve(r)}",
        SERIES_UNIT,
        "change, quantile, curve",
    ),
    "augmented_dickey_fuller": describe_dickey_fuller,
    # Regularity
    "autocorrelation": lambda lag: (
        f"how closely {{series}} resemble your own {format_steps(lag)} earlier",
        INDEX,
        "autocorrelation",
    ),
    "partial_autocorrelation": lambda lag: (
        f"how closely {{series}} resemble your own {format_steps(lag)} earlier, allowing for any "
        "{steps} in between",
        INDEX,
        "autocorrelation, fit",
    ),
    "agg_autocorrelation": describe_agg_autocorrelation,
    "ar_coefficient": describe_ar_coefficient,
    "c3": lambda lag: (
        f"how much your {{quantity}} bunch up, by multiplying sets of three {{steps}}, {lag} apart",
        INDEX,
        "product, mean",
    ),
    "sample_entropy": (
        "how rarely two stretches of your {quantity} that match for 2 {steps} also match for a "
        "third",
        INDEX,
        "entropy",
    ),
    "approximate_entropy": lambda m, r: (
        f"how hard it is to guess your {{quantity}} from the {m} {{steps}} before, to within "
        f"{format_percent(r)} of your usual spread",
        INDEX,
        "entropy",
    ),
    "permutation_entropy": lambda dimension, tau: (
        f"how varied the up-and-down patterns of your {{quantity}} are over runs of {dimension} "
        "{steps}" + ("" if tau == 1 else f" that start {tau} apart"),
        INDEX,
        "entropy",
    ),
    "lempel_ziv_complexity": lambda bins: (
        f"how often a new pattern appears in {{series}}, when sorted into {bins} levels",
        "patterns per {step}",
        "complexity",
    ),
    "query_similarity_count": lambda query, threshold: (
        "number of stretches of {series} that match a set pattern, if there is one",
        "stretches",
        "similarity, count",
    ),
}

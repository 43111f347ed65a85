"""A description template for each tsfresh calculator, based on the calculator's source code.

An entry is a `DescriptionTemplate`, or a function of the calculator's parameters that returns one.
For daily forum clicks, `{quantity}` is "clicks on the forum", `{series}` is "your daily clicks on
the forum", and `{span}` is "the course so far".
"""

from collections.abc import Callable

from tellwhy.features.descriptions.tsfresh import spectral, trends
from tellwhy.features.descriptions.units import (
    CORRELATION,
    FRACTION,
    INDEX,
    SERIES_UNIT,
    SQUARED,
    STEPS,
    YES_OR_NO,
    DescriptionTemplate,
    format_constant,
    format_ordinal,
    format_steps,
)
from tellwhy.text.formatting import format_percent

UNBOUNDED = 1e12  # tsfresh's sentinel for an unbounded range


def describe_range_count(min: float, max: float) -> DescriptionTemplate:
    band = f"at least {format_constant(min)} but fewer than {format_constant(max)}"
    if min <= -UNBOUNDED:
        band = f"fewer than {format_constant(max)}"
    elif max >= UNBOUNDED:
        band = f"{format_constant(min)} or more"
    return f"number of {{steps}} with {band} {{quantity}}", STEPS, "test, count"


def describe_value_count(value: float) -> DescriptionTemplate:
    if value == 0:
        return "number of {steps} with no {quantity}", STEPS, "count"
    sentence = "number of {steps} {on} which your {quantity} came to exactly "
    return sentence + format_constant(value), STEPS, "test, count"


def describe_crossings(m: float) -> DescriptionTemplate:
    levels = "none and some" if m == 0 else f"at most {format_constant(m)} and more than that"
    return f"number of times that {{series}} switched between {levels}", "times", "crossings"


def _describe_location(occurrence: str, extreme: str) -> DescriptionTemplate:
    return (
        f"when you {occurrence} had your {extreme} {{quantity}} in one {{step}} {{scale}}",
        FRACTION,
        f"{'maximum' if extreme == 'most' else 'minimum'}, position",
    )


TEMPLATES: dict[str, DescriptionTemplate | Callable[..., DescriptionTemplate]] = {
    # Magnitude
    "sum_values": ("your total {quantity} over {span}", SERIES_UNIT, "sum"),
    "mean": ("your average {quantity} per {step}", SERIES_UNIT, "mean"),
    "median": ("your {quantity} {on} a typical {step} (the median)", SERIES_UNIT, "median"),
    "maximum": ("your most {quantity} in one {step}", SERIES_UNIT, "maximum"),
    "minimum": ("your fewest {quantity} in one {step}", SERIES_UNIT, "minimum"),
    "absolute_maximum": (
        "your most {quantity} in one {step}, ignoring any minus sign",
        SERIES_UNIT,
        "size, maximum",
    ),
    "mean_n_absolute_max": lambda number_of_maxima: (
        f"your average {{quantity}} {{on}} the {number_of_maxima} {{steps}} with the most",
        SERIES_UNIT,
        "maximum, mean",
    ),
    "quantile": lambda q: (
        f"number of {{quantity}} that {format_percent(q)} of your {{steps}} stayed at or under",
        SERIES_UNIT,
        "quantile",
    ),
    "abs_energy": (
        "total of {series}, each squared so that big {steps} count far more",
        SQUARED,
        "squares, sum",
    ),
    "root_mean_square": (
        "your average {quantity} per {step}, with big {steps} given extra weight",
        SERIES_UNIT,
        "squares, mean",
    ),
    "length": ("number of {steps} in your record", STEPS, "count"),
    # Frequency
    "value_count": describe_value_count,
    "range_count": describe_range_count,
    "count_above": lambda t: (
        f"share of {{steps}} with {t:g} or more {{quantity}}",
        FRACTION,
        "test, share",
    ),
    "count_below": lambda t: (
        f"share of {{steps}} with {'no' if t == 0 else f'at most {t:g}'} {{quantity}}",
        FRACTION,
        "share",
    ),
    "count_above_mean": ("number of {steps} {on} which {more}", STEPS, "mean, count"),
    "count_below_mean": ("number of {steps} {on} which {less}", STEPS, "mean, count"),
    "longest_strike_above_mean": (
        "longest run of {steps} {on} which {more}",
        STEPS,
        "mean, longest run",
    ),
    "longest_strike_below_mean": (
        "longest run of {steps} {on} which {less}",
        STEPS,
        "mean, longest run",
    ),
    "number_crossing_m": describe_crossings,
    "number_peaks": lambda n: (
        "number of {steps} with more {quantity} than "
        + ("both the {step}" if n == 1 else f"each of the {n} {{steps}}")
        + " before and after",
        STEPS,
        "peaks",
    ),
    "number_cwt_peaks": lambda n: (
        "number of bursts of your {quantity} that stand out after smoothing over up to "
        f"{format_steps(n)}",
        "bursts",
        "wavelet, peaks",
    ),
    "ratio_beyond_r_sigma": lambda r: (
        "share of {steps} {on} which your {quantity} differed from your average by more than "
        + ("your usual spread" if r == 1 else f"{r:g} times your usual spread"),
        FRACTION,
        "spread, share",
    ),
    # Location
    "first_location_of_maximum": _describe_location("first", "most"),
    "last_location_of_maximum": _describe_location("last", "most"),
    "first_location_of_minimum": _describe_location("first", "fewest"),
    "last_location_of_minimum": _describe_location("last", "fewest"),
    "index_mass_quantile": lambda q: (
        f"when you reached {format_percent(q)} of your {{quantity}} {{scale}}",
        FRACTION,
        "running total, position",
    ),
    "energy_ratio_by_chunks": lambda num_segments, segment_focus: (
        f"share of your {{quantity}} in the {format_ordinal(segment_focus + 1)} of {num_segments} "
        "parts of "
        "{span}, with big {steps} counting far more",
        FRACTION,
        "squares, share",
    ),
    # Dispersion
    "standard_deviation": ("usual spread of {series} around your average", SERIES_UNIT, "spread"),
    "variance": ("variance (the spread, squared) of {series}", SQUARED, "variance"),
    "variation_coefficient": (
        "spread of {series}, compared with your average",
        "times your average",
        "spread, share",
    ),
    "variance_larger_than_standard_deviation": (
        "whether the usual spread of {series} is more than 1 around your average",
        YES_OR_NO,
        "spread, test",
    ),
    "large_standard_deviation": lambda r: (
        f"whether the usual spread of {{series}} is over {format_percent(r)} of the gap between "
        "your "
        "lowest and highest",
        YES_OR_NO,
        "spread, test",
    ),
    "symmetry_looking": lambda r: (
        f"whether the average and the median of {{series}} differ by less than {format_percent(r)} "
        "of "
        "the gap between your lowest and highest",
        YES_OR_NO,
        "median, test",
    ),
    "skewness": (
        "how far a few high {steps}, rather than low ones, stand out in your {quantity}",
        INDEX,
        "skew",
    ),
    "kurtosis": ("how much rare, extreme {steps} dominate your {quantity}", INDEX, "kurtosis"),
    "binned_entropy": lambda max_bins: (
        f"how evenly {{series}} are spread over {max_bins} levels from your lowest to your highest",
        INDEX,
        "entropy",
    ),
    "benford_correlation": (
        "how closely the first digits of {series} follow the natural pattern of many 1s and few 9s",
        CORRELATION,
        "digits, correlation",
    ),
    # Repeated values
    "has_duplicate": (
        "whether any two {steps} had the same number of {quantity}",
        YES_OR_NO,
        "repeats",
    ),
    "has_duplicate_max": (
        "whether you had your most {quantity} {on} more than one {step}",
        YES_OR_NO,
        "maximum, repeats",
    ),
    "has_duplicate_min": (
        "whether you had your fewest {quantity} {on} more than one {step}",
        YES_OR_NO,
        "minimum, repeats",
    ),
    "percentage_of_reoccurring_datapoints_to_all_datapoints": (
        "share of {steps} with the same number of {quantity} as some other {step}",
        FRACTION,
        "repeats, share",
    ),
    "percentage_of_reoccurring_values_to_all_values": (
        "share of the different values in {series} that came up more than once",
        FRACTION,
        "distinct, repeats, share",
    ),
    "ratio_value_number_to_time_series_length": (
        "number of different values in {series}, divided by the number of {steps}",
        FRACTION,
        "distinct, repeats",
    ),
    "sum_of_reoccurring_data_points": (
        "total of your {quantity} {on} {steps} with the same number as some other {step}",
        SERIES_UNIT,
        "repeats, sum",
    ),
    "sum_of_reoccurring_values": (
        "total of the values in {series} that came up more than once, each added once",
        SERIES_UNIT,
        "distinct, repeats, sum",
    ),
    **trends.TEMPLATES,
    **spectral.TEMPLATES,
}

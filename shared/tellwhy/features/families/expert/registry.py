"""The registry of expert calculators, each declared with its description."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tellwhy.features.definition import Direction, RootType

Values = npt.NDArray[np.float64]
CalculatorFunction = Callable[..., Values]

DECREASES_RISK: Direction = -1
INCREASES_RISK: Direction = 1
OF_CLASS_MAX = ", as a share of the best in your class"
# The stored keys of a recipe's `arguments`, in the order that calculators take their values.
ARGUMENT_KEYS = ("measure", "activity", "attribute", "value", "least", "mix", "days")


@dataclass(frozen=True)
class FeatureCalculator:
    """`sentence` and `unit` are format strings of the arguments, such as `{days}`."""

    function: CalculatorFunction
    sentence: str
    unit: str
    root: RootType
    functions: tuple[str, ...]
    topic: str
    direction: Direction
    is_relative: bool

    def compute_values(self, course: object, arguments: dict[str, Any]) -> Values:
        return self.function(course, *(arguments[key] for key in ARGUMENT_KEYS if key in arguments))

    @property
    def ranked_sentence(self) -> str:
        """The sentence without its notes on scale and sign, which do not apply to a rank."""
        sentence = re.sub(rf"{OF_CLASS_MAX}| \(negative .*\)", "", self.sentence)
        return f"{sentence}, as a rank in your class"


CALCULATORS: dict[str, FeatureCalculator] = {}


def register_feature(
    name: str,
    sentence: str,
    unit: str,
    functions: str,
    *,
    root: RootType,
    topic: str,
    direction: Direction = DECREASES_RISK,
    is_relative: bool = False,
) -> Callable[[CalculatorFunction], CalculatorFunction]:
    """Register a calculator. `name` is stored in models and predictions, so it may not change.

    `is_relative` marks a feature that depends on classmates' records.
    """

    def register_function(function: CalculatorFunction) -> CalculatorFunction:
        steps = tuple(functions.split(", "))
        CALCULATORS[name] = FeatureCalculator(
            function, sentence, unit, root, steps, topic, direction, is_relative
        )
        return function

    return register_function


def divide_or_nan(numerator: npt.ArrayLike, denominator: npt.ArrayLike) -> Values:
    return np.divide(numerator, np.where(np.not_equal(denominator, 0), denominator, np.nan))


def compute_percentiles(values: Values) -> Values:
    """Return the percentage of non-NaN `values` below each one. Ties count half."""
    sorted_values = np.sort(values[~np.isnan(values)])
    below = sorted_values.searchsorted(values, "left") + sorted_values.searchsorted(values, "right")
    return np.where(np.isnan(values), np.nan, divide_or_nan(50 * below, len(sorted_values)))

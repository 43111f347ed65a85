"""Units other than counts, and formatting of the parameters in a description."""

# Each is printed after a number.
FRACTION = "out of 1"
YES_OR_NO = "yes or no"
CORRELATION = "on a scale of −1 to 1"
INDEX = "index points"
# Templates that a series fills with its unit and step.
SERIES_UNIT, SQUARED, STEPS = "{unit}", "{unit} squared", "{steps}"

ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"

DescriptionTemplate = tuple[str, str, str]
"""A sentence, its unit, and the comma-separated stacked functions."""


def format_constant(value: float) -> str:
    return f"{value:g}".replace("-", "−")


def format_ordinal(position: int) -> str:
    return ORDINALS.split()[position - 1]


def format_steps(count: int) -> str:
    """Return a template for `count` days, weeks or actions, depending on the series."""
    return "1 {step}" if count == 1 else f"{count} {{steps}}"


def format_times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")

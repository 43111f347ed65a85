import subprocess
import sys

import pytest

from tellwhy.text.formatting import (
    format_count,
    format_list,
    format_number,
    format_p_value,
    format_percent,
    singularize_unit,
)


def test_a_noun_agrees_with_its_count():
    assert [format_count(count, "day") for count in (0, 1, 1200)] == [
        "0 days",
        "1 day",
        "1,200 days",
    ]
    assert format_count(2, "quiz", "quizzes") == "2 quizzes"


def test_a_list_has_no_serial_comma():
    lists = [["a"], ["a", "b"], ["a", "{1}", "c"]]
    assert [format_list(items) for items in lists] == ["a", "a and b", "a, {1} and c"]


def test_a_number_has_significant_digits_and_no_exponent():
    values = [12345.6, 12.345, 0.000012345, 2.0, -1e-12]
    assert [format_number(value) for value in values] == ["12,346", "12.3", "0.0000123", "2", "0"]


def test_a_percentage_avoids_extremes_on_request():
    assert format_percent(0.999) == "100%"
    texts = [format_percent(fraction, avoid_extremes=True) for fraction in (0, 0.001, 0.999, 1)]
    assert texts == ["0%", "under 1%", "over 99%", "100%"]


def test_a_small_p_value_is_a_bound():
    assert format_p_value(0.0009, equals="= ") == "< 0.001"
    assert format_p_value(0.0009, less_than="<") == "<0.001"
    assert format_p_value(0.001, equals="= ") == "= 0.001"


def test_formatting_a_number_does_not_import_babel():
    code = (
        "import sys; from tellwhy.text import formatting; formatting.format_number(1);"
        "assert 'babel' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("days", "day"),
        ("activities", "activity"),
        ("earlier attempts", "earlier attempt"),
        ("earlier attempts at past courses", "earlier attempt at past courses"),
        ("percentage points", "percentage point"),
        ("credits being studied", "credit being studied"),
        ("clicks per 5 days", "click per 5 days"),
        ("clicks squared", "click squared"),
        ("maths classes", "maths class"),
        ("library searches", "library search"),
        ("quizzes", "quiz"),
        ("“lab notes” assessments", "“lab notes” assessment"),
        ("uses", "use"),
        *((unit, unit) for unit in ("", "progress", "visa status", "out of 10 points", "series")),
    ],
)
def test_the_head_noun_of_a_unit_becomes_singular(unit, expected):
    assert singularize_unit(unit) == expected

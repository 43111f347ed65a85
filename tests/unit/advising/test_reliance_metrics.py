import polars as pl

from tellwhy.advising.reliance import summarise_reliance


def test_a_warned_student_who_was_helped_and_passed_is_never_over_reliance():
    decisions = pl.DataFrame(
        {
            "student": ["helped", "helped", "alone"],
            "participant": ["a1", "a2", "a1"],
            "course": ["A", "A", "B"],
        }
    ).with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in ("initial", "truth")),
        *(pl.lit(None, pl.Float64).alias(name) for name in ("trust", "seconds")),
        condition=pl.lit("field"),
        advice=pl.lit("fail"),
        final=pl.lit("fail"),
    )
    outcomes = pl.DataFrame(
        {"course": ["A", "B"], "student": ["helped", "alone"], "outcome": "pass"}
    )
    helped = pl.DataFrame({"course": ["A"], "student": ["helped"]})
    columns = [
        "course",
        "overcompliance",
        "overcompliance_rate",
        "helped_decisions",
        "helped_passed",
    ]
    assert summarise_reliance(decisions, outcomes, helped, ["course"]).select(columns).rows() == [
        ("A", 0, None, 2, 1),
        ("B", 1, 1.0, 0, 0),
    ]

"""The per-period measures, with their sentence templates."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    """A per-period feature. `verb` follows "they", with `{}` for the value and `{s}` a plural.

    `comparative` follows "they have", with `{higher}` or `{more}` for the word that compares.
    """

    name: str
    label: str
    noun: str
    verb: str
    comparative: str
    decimals: int = 2
    fixed_point: bool = False  # whether to write trailing zeros, as in a GPA of 3.00
    sudden_share: float = 0.35  # minimum sudden change, as a share of the scale's maximum
    is_count: bool = False  # a noisy count with a long tail, such as clicks
    copula: str = "was"  # agrees in number with `noun`

    def round_value(self, value: float) -> float:
        """Round to the displayed precision, so that comparisons agree with the displayed digits."""
        return round(float(value), self.decimals) + 0.0

    def format_value(self, value: float) -> str:
        digits = f"{value:,.{self.decimals}f}"
        return digits if self.fixed_point else digits.rstrip("0").rstrip(".")

    def compare_values(self, value: float, other: float) -> str:
        """Return the relation of `value` to `other`. A GPA of 3.00 is "close to" 2.99."""
        if value == other:
            return "equal to"
        if abs(value - other) <= (0.1 if self.is_count else 0.03) * max(abs(value), abs(other)):
            return "close to"
        return "above" if value > other else "below"

    def format_comparative(self, relation: str) -> str:
        """Return a phrase such as "fewer credits"."""
        adjectives = {"above": ("higher", "more"), "below": ("lower", "fewer")}
        higher, more = adjectives.get(relation, ("similar", "about as many"))
        return self.comparative.format(higher=higher, more=more)

    def format_predicate(self, value: float, zero: str = "no") -> str:
        """Return a phrase such as "had 15 credits"."""
        amount = self.format_value(value)
        if amount == "0" and "{s}" in self.verb and "time{s}" not in self.verb:
            amount = zero
        return self.verb.replace("{s}", "" if amount == "1" else "s").replace("{}", amount, 1)


def _index_by_name(*measures: Measure) -> dict[str, Measure]:
    return {measure.name: measure for measure in measures}


TERM_MEASURES = _index_by_name(
    Measure("gpa", "GPA", "GPA", "had a GPA of {}", "a {higher} GPA",
            fixed_point=True, sudden_share=0.2),
    Measure("credits", "Credits", "credits", "had {} credit{s}", "{more} credits",
            decimals=1, copula="were"),
    Measure("progression", "Course progression", "course level",
            "had an average course level of {}", "a {higher} course level",
            decimals=1, fixed_point=True),
    Measure("courses", "Courses taken", "number of courses", "took {} course{s}", "{more} courses",
            decimals=1, sudden_share=0.5),
    Measure("grade_points", "Grade points", "grade points",
            "averaged {} grade points", "{higher} grade points",
            fixed_point=True, sudden_share=0.2, copula="were"),
    Measure("low_grades", "D and F grades", "number of D and F grades",
            "had {} D or F grade{s}", "{more} D and F grades",
            decimals=1, sudden_share=0.6),
)  # fmt: skip
WEEK_MEASURES = _index_by_name(
    Measure("actions", "Actions", "activity", "logged {} action{s}", "{more} actions",
            decimals=1, is_count=True),
    Measure("active_days", "Active days", "active days",
            "had {} active day{s}", "{more} active days",
            decimals=1, is_count=True, copula="were"),
    Measure("submissions", "Work handed in", "number of submissions",
            "handed in {} piece{s} of work", "{more} submissions",
            is_count=True),
    Measure("score", "Score", "score", "scored {}", "a {higher} score",
            decimals=1, sudden_share=0.25),
)  # fmt: skip
DEFAULT_MEASURES = {"term": ("gpa", "credits"), "week": ("active_days", "score")}


def get_display_name(name: str, display_names: dict[str, str]) -> str:
    return display_names.get(name, re.sub(r"[_\s]+", " ", name).strip())


def build_column_measure(name: str, display_names: dict[str, str]) -> Measure:
    """Return the measure for the extra numeric column `name` of the `terms` table."""
    noun = get_display_name(name, display_names).replace("{", "(").replace("}", ")")
    label = noun[:1].upper() + noun[1:]
    return Measure(name, label, noun, f"had {{}} for {noun}", f"a {{higher}} figure for {noun}")


def build_activity_measure(activity: str, display_names: dict[str, str]) -> Measure:
    """Return the measure for one activity type, such as the forum."""
    noun = get_display_name(activity, display_names).replace("{", "(").replace("}", ")")
    names = f"actions:{activity}", f"Use of {noun}", f"use of {noun}"
    phrases = f"used {noun} {{}} time{{s}}", f"{{more}} uses of {noun}"
    return Measure(*names, *phrases, 1, is_count=True)

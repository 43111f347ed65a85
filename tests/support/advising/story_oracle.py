"""Verification of each story fact against the source rows, and of each sentence against its facts.

It shares no code with the stories. A period is a dict of `period`, `step` and the features.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

DECIMALS = {"gpa": 2, "grade_points": 2, "submissions": 2}
NUMBER_PATTERN = re.compile(r"\d[\d,]*(?:\.\d+)?")
RELATION_PATTERN = re.compile(
    r"\b(rose|fell|(?<!or )above|below|equal to|close to|lowest|highest)\b"
)
COMPARATIVES = {"higher|more": "above", "lower|fewer": "below", "similar|about as many": "close to"}
COUNT_MEASURES = ("actions", "active_days", "submissions")


@dataclass
class SourceRecords:
    students: dict
    periods: dict  # student -> all periods in order, including short ones
    grades: dict

    @property
    def main(self):
        return {s: [p for p in ps if p["step"] is not None] for s, ps in self.periods.items()}


class StoryOracle:
    """Has one `check_` method per fact type, which returns the allowed numbers and words."""

    def __init__(self, records, student):
        self.records, self.student, self.row = records, student, records.students[student]
        self.main, self.periods = records.main, records.periods[student]

    def check_sentence(self, sentence):
        numbers, words = [], []
        for fact in sentence.facts:
            self.feature = fact.get("feature")
            for item in getattr(self, f"check_{fact['fact']}")(fact):
                (words if isinstance(item, str) else numbers).append(item)
        text = re.sub(r"(fall|spring|summer) 20\d\d|Student s\d+|MATH \d+", "", sentence.text)
        written = [float(n.replace(",", "")) for n in NUMBER_PATTERN.findall(text)]
        remaining = iter(numbers)
        assert all(any(abs(n - m) < 1e-9 for m in remaining) for n in written), (sentence, numbers)
        if sentence.part == "comparison":
            text = text.partition("went on to have")[2]
            for comparative, word in COMPARATIVES.items():
                text = re.sub(comparative, word, text)
        assert RELATION_PATTERN.findall(text) == words, sentence
        named = {f"{y}-{s}" for s, y in re.findall(r"(fall|spring|summer) (20\d\d)", sentence.text)}
        assert named <= {p for f in sentence.facts for p in [*f.get("periods", []), f.get("term")]}

    def assert_close(self, stated, expected):
        """Assert that `stated` equals `expected` to the displayed precision, and return it."""
        assert abs(stated - expected) <= 0.5 * 10 ** -DECIMALS.get(self.feature, 1) + 1e-9
        return stated

    def get_periods(self):
        return [p for p in self.main[self.student] if p.get(self.feature) is not None]

    def get_fact_periods(self, fact):
        return [p for p in self.periods if p["period"] in fact["periods"]]

    def get_values(self, periods):
        return [period[self.feature] for period in periods]

    def get_series(self, fact):
        assert self.get_fact_periods(fact) == self.get_periods()
        return self.get_values(self.get_periods())

    def get_stage_values(self, step, students=None):
        periods = [p for s in students or self.main for p in self.main[s] if p["step"] == step]
        return [p[self.feature] for p in periods if p.get(self.feature) is not None]

    def get_direction(self, before, after):
        assert before != after
        return "rose" if after > before else "fell"

    def get_relation(self, value, other):
        share = 0.1 if self.feature.startswith(COUNT_MEASURES) else 0.03
        if abs(value - other) <= share * max(value, other):
            return "equal to" if value == other else "close to"
        return "above" if value > other else "below"

    def assert_in_tail(self, fact, periods):
        for period in periods:
            stage, value = self.get_stage_values(period["step"]), period[self.feature]
            beyond = [v for v in stage if (v <= value if fact["end"] == "lowest" else v >= value)]
            assert len(beyond) <= 0.05 * len(stage)
        return [fact["end"], 5]

    def get_week_numbers(self, periods):
        return [int(p["period"]) for p in periods if p["period"].isdigit()]

    def check_start(self, fact):
        assert self.get_fact_periods(fact) == self.periods
        if self.periods:
            assert fact["programme"] == self.periods[0].get("programme")
        main = len(self.main[self.student])
        return [main, len(self.periods) - main]

    def check_enrolment(self, fact):
        joined = self.row.get("joined_day") or 0
        return [joined // 7 + 1, *self.get_week_numbers(self.periods[-1:])]

    def check_attribute(self, fact):
        assert fact["value"] == self.row.get(self.feature)
        return []

    def check_absent(self, fact):
        assert all(p.get(name) is None for p in self.periods for name in fact["features"])
        return []

    def check_steady(self, fact):
        return [self.assert_close(fact["value"], value) for value in self.get_series(fact)]

    def check_run(self, fact):
        values = self.get_series(fact)
        (moved,) = {self.get_direction(a, b) for a, b in pairwise(values)}
        return [
            moved,
            self.assert_close(fact["first"], values[0]),
            self.assert_close(fact["last"], values[-1]),
        ]

    def check_drift(self, fact):
        values, half = self.get_series(fact), fact["half"]
        early, late = fmean(values[:half]), fmean(values[-half:])
        tokens = [
            self.assert_close(fact["early"], early),
            half,
            self.assert_close(fact["late"], late),
            half,
        ]
        return [self.get_direction(early, late), *tokens]

    def check_range(self, fact):
        values = self.get_series(fact)
        return [
            self.assert_close(fact["low"], min(values)),
            self.assert_close(fact["high"], max(values)),
        ]

    def check_average(self, fact):
        tokens = [self.assert_close(fact["mean"], fmean(self.get_series(fact)))]
        if "cohort" in fact:
            stages = [self.get_stage_values(period["step"]) for period in self.get_periods()]
            assert min(map(len, stages)) >= 10
            tokens += [self.assert_close(fact["cohort"], fmean(map(fmean, stages)))]
            tokens += [self.get_relation(*tokens)]
        return tokens

    def check_total(self, fact):
        return [sum(self.get_values(self.periods))]

    def check_unusual(self, fact):
        periods = self.get_fact_periods(fact)
        weeks = self.get_week_numbers(periods)
        if "value" in fact:
            value = self.assert_close(fact["value"], periods[0][self.feature])
            return [*weeks, value, *self.assert_in_tail(fact, periods)]
        return [*self.assert_in_tail(fact, periods), *weeks, len(periods), len(self.get_periods())]

    def check_change(self, fact):
        pair = self.get_fact_periods(fact)
        assert tuple(pair) in pairwise(self.get_periods())
        before, after = self.get_values(pair)
        tokens = [
            self.assert_close(fact["before"], before),
            self.assert_close(fact["after"], after),
        ]
        tail = self.assert_in_tail(fact, pair[1:]) if "end" in fact else []
        return [*self.get_week_numbers(pair[1:]), self.get_direction(before, after), *tokens, *tail]

    def check_latest(self, fact):
        (period,) = self.get_fact_periods(fact)
        recorded = self.get_periods() or [
            p for p in self.periods if p.get(self.feature) is not None
        ]
        assert period == recorded[-1]
        tokens = [
            *self.get_week_numbers([period]),
            self.assert_close(fact["value"], period[self.feature]),
        ]
        if "end" in fact:
            return [*tokens, *self.assert_in_tail(fact, [period])]
        if "median" in fact:
            stage = self.get_stage_values(period["step"])
            assert len(stage) >= 10
            tokens += [self.assert_close(fact["median"], median(stage))]
            tokens += [self.get_relation(fact["value"], fact["median"])]
        return tokens

    def check_gap(self, fact):
        gaps = [
            (a["period"], b["period"], missed)
            for a, b in pairwise(self.periods)
            if (missed := sum(a["time"] < t < b["time"] for t in range(40)))
        ]
        assert list(gaps[0][:2]) == fact["periods"]
        return [sum(gap[2] for gap in gaps), len(gaps)]

    def check_move(self, fact):
        named = [p for p in self.periods if p.get("programme")]
        moves = [b for a, b in pairwise(named) if a["programme"] != b["programme"]]
        assert ([moves[-1]["period"]], moves[-1]["programme"]) == (
            fact["periods"],
            fact["programme"],
        )
        return [len(moves)]

    def check_silence(self, fact):
        for run in fact["runs"]:
            weeks = [p for p in self.periods if int(run[0]) <= int(p["period"]) <= int(run[-1])]
            assert self.get_values(weeks) == [0] * len(run)
        return [int(week) for run in fact["runs"] for week in (run[0], run[-1])]

    def check_shift(self, fact):
        values, start = self.get_series(fact), int(fact["start"])
        cut = self.get_week_numbers(self.get_periods()).index(start)
        before, after = fmean(values[:cut]), fmean(values[cut:])
        tokens = [
            self.assert_close(fact["before"], before),
            self.assert_close(fact["after"], after),
        ]
        return [start, self.get_direction(before, after), *tokens]

    def check_peers(self, fact):
        (self.first_period,) = self.get_fact_periods(fact)
        self.peers = [
            other
            for other, student_row in self.records.students.items()
            if other != self.student and student_row.get("outcome") == "pass"
            for value in self.get_stage_values(self.first_period["step"], [other])
            if abs(value - self.first_period[self.feature]) <= fact["within"]
        ]
        assert len(self.peers) >= 10
        return [len(self.peers), *self.get_week_numbers([self.first_period])]

    def check_difference(self, fact):
        periods = self.get_fact_periods(fact)
        stages = [self.get_stage_values(period["step"], self.peers) for period in periods]
        assert min(map(len, stages)) >= 10
        assert min(period["step"] for period in periods) > self.first_period["step"]
        student_mean, peer_mean = fmean(self.get_values(periods)), fmean(map(fmean, stages))
        tokens = [
            self.assert_close(fact["mean"], student_mean),
            self.assert_close(fact["peers"], peer_mean),
            len(periods),
        ]
        return [self.get_relation(fact["mean"], fact["peers"]).replace("equal", "close"), *tokens]

    def list_letter_grades(self):
        return [grade for grade in self.records.grades[self.student] if grade in "ABCDF"]

    def check_only_grade(self, fact):
        assert self.list_letter_grades() == [fact["grade"]]
        return []

    def check_low_grades(self, fact):
        return [
            sum(grade in "DF" for grade in self.list_letter_grades()),
            len(self.list_letter_grades()),
        ]

    def check_grade_floor(self, fact):
        assert max(self.list_letter_grades()) == fact["lowest"]
        return [len(self.list_letter_grades())]

    def check_no_points(self, fact):
        others = [grade for grade in self.records.grades[self.student] if grade not in "ABCDF"]
        assert sorted(set(others)) == fact["grades"]
        return [len(others)]

    def check_withdrawal(self, fact):
        return [self.row["left_day"] // 7 + 1]

    def check_outcome(self, fact):
        assert fact["outcome"] == self.row.get("outcome")
        assert fact.get("term") == self.row.get("outcome_term")
        return []

"""One student's values of one measure, with the cohort's statistics at the same steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tellwhy.advising.timelines.measures import Measure
from tellwhy.advising.timelines.timelines import Row, Timelines

TAIL_SHARE = 0.05


@dataclass(frozen=True)
class MeasureSeries:
    """The main periods that have a value. Missing values are skipped, not treated as zero."""

    timelines: Timelines
    measure: Measure
    periods: list[Row]

    @classmethod
    def from_periods(
        cls, timelines: Timelines, measure: Measure, periods: Sequence[Row]
    ) -> MeasureSeries:
        populated = [p for p in periods if p["main"] and p[measure.name] is not None]
        return cls(timelines, measure, populated)

    def __len__(self) -> int:
        return len(self.periods)

    def __getitem__(self, part: slice) -> MeasureSeries:
        return MeasureSeries(self.timelines, self.measure, self.periods[part])

    @property
    def values(self) -> list[float]:
        return [self.measure.round_value(period[self.measure.name]) for period in self.periods]

    @property
    def mean(self) -> float:
        return self.measure.round_value(fmean(period[self.measure.name] for period in self.periods))

    @property
    def source(self) -> dict[str, object]:
        """The `feature` and `periods` fields of every fact about this series."""
        return {"feature": self.measure.name, "periods": [p["period"] for p in self.periods]}

    @property
    def sudden_threshold(self) -> float:
        return self.measure.sudden_share * self.timelines.scales[self.measure.name]

    def compute_cohort_mean(self) -> float | None:
        """Return the mean of the cohort's period means, or None if any may not be aggregated."""
        stages = [self.timelines.get_stage_values(p["step"], self.measure) for p in self.periods]
        if not all(map(len, stages)):
            return None
        return self.measure.round_value(fmean(stage.mean() for stage in stages))

    def find_outliers(self) -> tuple[str, MeasureSeries] | None:
        """Return the cohort's tail that the student was in most often, and those periods."""
        ends: dict[str, list[Row]] = {"lowest": [], "highest": []}
        for period in self.periods:
            stage = self.timelines.get_stage_values(period["step"], self.measure)
            value = period[self.measure.name]
            # Ties count towards the tail's size.
            for end, beyond in (("lowest", stage <= value), ("highest", stage >= value)):
                if len(stage) and np.mean(beyond) <= TAIL_SHARE:
                    ends[end].append(period)
        end = max(ends, key=lambda end: len(ends[end]))
        # A few outliers are expected by chance among many weekly counts.
        min_count = max(2, len(self) / 4) if self.measure.is_count else 1
        outliers = MeasureSeries(self.timelines, self.measure, ends[end])
        return (end, outliers) if len(outliers) >= min_count else None

    def count_active_weeks(self) -> int:
        """Count the weeks in which the class as a whole was active, unlike in a holiday."""
        inactive_steps = self.timelines.low_activity_steps[self.measure.name]
        return sum(period["step"] not in inactive_steps for period in self.periods)

    def format_tail(self, end: str) -> str:
        group = "of the class" if self.timelines.course else "for their stage"
        return f"the {end} {TAIL_SHARE:.0%} {group}"

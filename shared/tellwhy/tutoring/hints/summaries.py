"""A learner's action summary, updated incrementally.

Per activity, it has the share of all actions, and the mean and standard deviation of the following
pause. Sums are integer milliseconds, so a late action can exactly subtract the pause that it
splits.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

HabitMeasure = Literal["share", "pause", "spread"]
MEASURES: tuple[HabitMeasure, ...] = ("share", "pause", "spread")
HabitFeature = tuple[str, HabitMeasure]
TimedAction = tuple[int, str]  # milliseconds since 1970, and the activity

MAX_PAUSE_MS = 600_000  # a longer interval is a break, and is ignored
UNKNOWN_ACTIVITY = ""  # replaces activities unseen in discovery, to bound a summary's size


@dataclass(slots=True)
class ActionSummary:
    actions: int = 0
    active_ms: int = 0
    last: TimedAction | None = None
    # Per activity: its use count, and the count, sum and sum of squares of the following pauses.
    tallies: dict[str, list[int]] = field(default_factory=dict)

    def is_late(self, action: TimedAction) -> bool:
        return self.last is not None and action[0] < self.last[0]

    def append(self, action: TimedAction) -> None:
        self.insert(action, self.last, None)
        self.last = action

    def insert(
        self, action: TimedAction, before: TimedAction | None, after: TimedAction | None
    ) -> None:
        """Count an `action` that occurred between `before` and `after`."""
        self.actions += 1
        self._get_tally(action[1])[0] += 1
        self._add_pause(before, after, -1)
        self._add_pause(before, action, 1)
        self._add_pause(action, after, 1)

    def _get_tally(self, activity: str) -> list[int]:
        return self.tallies.setdefault(activity, [0, 0, 0, 0])

    def _add_pause(self, first: TimedAction | None, second: TimedAction | None, sign: int) -> None:
        if first and second and (pause := second[0] - first[0]) <= MAX_PAUSE_MS:
            tally = self._get_tally(first[1])
            tally[1] += sign
            tally[2] += sign * pause
            tally[3] += sign * pause * pause
            self.active_ms += sign * pause

    def count_uses(self, activity: str) -> int:
        return self.tallies.get(activity, [0])[0]

    def compute_value(self, activity: str, measure: HabitMeasure) -> float:
        """Return a share, or seconds. NaN, for too few pauses, satisfies no condition."""
        uses, pauses, total, squares = self.tallies.get(activity, (0, 0, 0, 0))
        if measure == "share":
            return uses / self.actions
        if measure == "pause":
            return total / pauses / 1000 if pauses > 0 else math.nan
        if pauses < 2:
            return math.nan
        return math.sqrt(max(pauses * squares - total**2, 0) / (pauses * (pauses - 1))) / 1000

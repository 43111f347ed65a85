"""Progress reporting for code that does not depend on jobs."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """Maps a step's own fraction, 0 to 1, onto the range `start` to `end` of the whole job."""

    callback: Callable[[str, float], None]
    start: float = 0.0
    end: float = 1.0

    def report_stage(self, stage: str, fraction: float = 0.0) -> None:
        self.callback(stage, self._scale_fraction(fraction))

    def get_subrange(self, start: float, end: float) -> Progress:
        return Progress(self.callback, self._scale_fraction(start), self._scale_fraction(end))

    def _scale_fraction(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)

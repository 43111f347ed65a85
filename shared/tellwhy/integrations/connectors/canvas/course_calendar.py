"""A Canvas course's dates, and its days relative to them."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tellwhy.integrations.connectors.canvas.resources import Course, Term


@dataclass(frozen=True)
class CourseCalendar:
    start_at: datetime | None
    end_at: datetime | None
    zone: ZoneInfo
    is_concluded: bool  # by a teacher or an admin, whatever its dates

    @classmethod
    def from_course(cls, course: Course, default_timezone: str | None) -> CourseCalendar:
        term = course.term or Term()
        periods: tuple[Course | Term, ...] = (course, term)
        first, second = periods if course.restrict_enrollments_to_course_dates else periods[::-1]
        try:
            zone = ZoneInfo(course.time_zone or "")
        except ZoneInfoNotFoundError, ValueError, OSError:
            zone = ZoneInfo(default_timezone or "UTC")
        start_at, end_at = first.start_at or second.start_at, first.end_at or second.end_at
        if start_at and end_at and end_at <= start_at:
            end_at = None
        return cls(start_at, end_at, zone, course.workflow_state == "completed")

    @property
    def starts_on(self) -> date | None:
        return self.start_at and self.start_at.astimezone(self.zone).date()

    @property
    def length_days(self) -> int | None:
        """An end at midnight excludes the day that it begins."""
        last_day = self.compute_day(self.end_at and self.end_at - timedelta(seconds=1))
        return None if last_day is None else last_day + 1

    def has_ended(self, now: datetime) -> bool:
        return self.end_at <= now if self.end_at else self.is_concluded

    def compute_day(self, time: datetime | None) -> int | None:
        if time is None or self.starts_on is None:
            return None
        return (time.astimezone(self.zone).date() - self.starts_on).days

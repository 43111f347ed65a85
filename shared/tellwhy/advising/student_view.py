"""Audited access to one student's timeline, story and predictions."""

from dataclasses import dataclass
from typing import Any

from tellwhy.advising.caseload import load_estimates
from tellwhy.advising.schemas import Story, Timeline, TimelineSelection
from tellwhy.advising.scope import AdvisingScope
from tellwhy.advising.stories.prediction import describe_prediction
from tellwhy.advising.stories.student import build_student_story
from tellwhy.advising.timelines import nodes
from tellwhy.advising.timelines.measures import WEEK_MEASURES
from tellwhy.advising.timelines.timelines import Timelines
from tellwhy.predictions.explanations.reader import list_prediction_summaries
from tellwhy.predictions.orm import Prediction


@dataclass(frozen=True)
class StudentView:
    """A student's timelines by term or in one course, with their predictions unless blind."""

    scope: AdvisingScope
    student: str
    selection: TimelineSelection
    timelines: Timelines
    predictions: list[dict[str, Any]]  # in priority order, each with its reasons

    @property
    def prediction(self) -> dict[str, Any] | None:
        """The prediction for the selected course, or by term the one of highest priority."""
        course = self.timelines.course
        return next((p for p in self.predictions if course in (None, p["course"])), None)

    def build_timeline(self) -> Timeline:
        return nodes.build_timeline(self.timelines, self.student, self.selection.list_features())

    def build_story(self, include_reasons: bool = True) -> Story:
        """Build the story. Pages that list the reasons separately set `include_reasons=False`."""
        names, sentences = self.selection.list_features(), []
        if prediction := self.prediction:
            usable = self.scope.dataset.profile.get("usable_attributes", [])
            topics = {r["topic"].partition("attribute:")[2] for r in prediction["reasons"]}
            sentences = list(describe_prediction(prediction, topics - {*usable, *names}))
            sentences = sentences if include_reasons else sentences[:1]
        return build_student_story(self.timelines, self.student, names, sentences)


def open_student_view(
    scope: AdvisingScope, student: str, selection: TimelineSelection, action: str, blind: bool
) -> StudentView:
    """Check that `student` is in `scope`, load their records, and audit the access as `action`."""
    statuses, predictions = scope.get_statuses(student), []
    if not blind:
        rows = {row["prediction"]: row for row in load_estimates(scope, student).to_dicts()}
        summaries = list_prediction_summaries(scope.db, Prediction.id.in_([*rows]), staff=True)
        by_id = {summary["id"]: summary for summary in summaries}
        predictions = [row | by_id[id] for id, row in rows.items() if id in by_id]
    course = selection.course
    if course is not None:
        scope.check_enrolment(student, course)
    elif statuses and (_has_weekly_measure(selection) or not scope.has_degree(student)):
        # In a blind view the default course must not reveal which one has the highest risk.
        running = [course for course, status in statuses.items() if status == "running"]
        course = predictions[0]["course"] if predictions else (running or list(statuses))[-1]
    view = StudentView(scope, student, selection, scope.load_timelines(course), predictions)
    view.timelines.resolve_features(selection.list_features())
    scope.record_access(f"{'risk' if predictions else 'student'}.{action}", [student], course)
    return view


def _has_weekly_measure(selection: TimelineSelection) -> bool:
    return any(name.partition(":")[0] in WEEK_MEASURES for name in selection.list_features())

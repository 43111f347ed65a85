"""The fields that tellwhy reads from Canvas's REST resources. All others are discarded."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

# Ids become path segments.
CanvasId = Annotated[str, Field(pattern=r"^[0-9]+(~[0-9]+)?$")]
Timestamp = AwareDatetime | None


class Resource(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Term(Resource):
    start_at: Timestamp = None
    end_at: Timestamp = None


class Course(Resource):
    id: CanvasId
    sis_course_id: str | None = None
    workflow_state: str
    time_zone: str | None = None
    start_at: Timestamp = None
    end_at: Timestamp = None
    restrict_enrollments_to_course_dates: bool | None = None
    apply_assignment_group_weights: bool | None = None
    term: Term | None = None


class Section(Resource):
    id: CanvasId
    name: str | None = None


class User(Resource):
    id: CanvasId
    name: str | None = None
    email: str | None = None
    sis_user_id: str | None = None


class Grades(Resource):
    final_score: float | None = None
    override_score: float | None = None


class Enrollment(Resource):
    user_id: CanvasId
    type: str
    enrollment_state: str
    course_section_id: CanvasId
    limit_privileges_to_course_section: bool | None = None
    sis_user_id: str | None = None
    created_at: Timestamp = None
    updated_at: Timestamp = None
    last_activity_at: Timestamp = None
    grades: Grades | None = None
    user: User | None = None


class AssignmentGroup(Resource):
    id: CanvasId
    group_weight: float | None = None


class Assignment(Resource):
    id: CanvasId
    name: str | None = None
    published: bool = True
    due_at: Timestamp = None
    points_possible: float | None = None
    grading_type: str | None = None
    submission_types: list[str]
    is_quiz_lti_assignment: bool | None = None
    omit_from_final_grade: bool | None = None
    assignment_group_id: CanvasId | None = None


class DueDate(Resource):
    due_at: Timestamp = None


EffectiveDueDates = dict[str, dict[str, DueDate]]
"""By assignment id, then by user id. A student who is absent was not assigned the work."""


class Attempt(Resource):
    submitted_at: Timestamp = None


class Submission(Attempt):
    assignment_id: CanvasId
    user_id: CanvasId
    score: float | None = None
    graded_at: Timestamp = None
    posted_at: Timestamp = None
    excused: bool | None = None
    missing: bool | None = None
    submission_history: list[Attempt] = []


class Participation(Resource):
    created_at: AwareDatetime
    url: str | None = None


class StudentActivity(Resource):
    page_views: dict[AwareDatetime, int]  # by the start of the hour
    participations: list[Participation]

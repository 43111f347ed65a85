from typing import Annotated, Any

from fastapi import Query, Response

from tellwhy.advising import charts
from tellwhy.advising.schemas import Advisee, Story, Timeline
from tellwhy.core.charts import ChartFormat
from tellwhy.core.errors import InvalidInputError
from tellwhy_api.web.advising_dependencies import (
    STUDENT_PATH,
    CaseloadScope,
    ConcernQuery,
    SearchQuery,
    Selection,
    paginate_students,
    require_scope,
)
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Advising")
BlindQuery = Annotated[bool, Query(description="Show no risk or rank, so that one can judge first")]
StaffScope = Annotated[Any, require_scope("researcher", "integration", "advisor")]


@router.get("/datasets/{dataset}/caseload", operation_id="list_caseload")
def list_caseload(
    scope: CaseloadScope,
    listing: Listing,
    q: SearchQuery = "",
    only: ConcernQuery = None,
    blind: BlindQuery = False,
    everyone: Annotated[
        bool, Query(description="Also export the estimates that the caseload page withholds")
    ] = False,
) -> Page[Advisee]:
    """List each advisee with their highest-risk course, in priority order."""
    from tellwhy.advising import caseload

    rows = caseload.load_caseload(scope)
    if blind:
        ranked, blinded = rows.clear(), caseload.mask_estimates(rows)
    elif listing.format != "json" and not everyone:
        ranked, blinded = caseload.split_withheld_rows(scope, rows)
    else:
        ranked, blinded = rows, rows.clear()
    # A blinded row matches no `only` filter, since a match would reveal its risk.
    matches = caseload.filter_rows(ranked.vstack(blinded), q, only)
    response, students = paginate_students(listing, matches)
    blinded_ids = set(blinded["student"])
    scope.record_access("risk.caseload", [id for id in students if id not in blinded_ids])
    scope.record_access("student.caseload", [id for id in students if id in blinded_ids])
    return response


@router.get(f"{STUDENT_PATH}/story", operation_id="get_student_story")
def get_student_story(
    student: str, scope: StaffScope, selection: Selection, blind: BlindQuery = False
) -> Story:
    """Return a short story of the selected features, and of a published prediction's reasons."""
    from tellwhy.advising.student_view import open_student_view

    return open_student_view(scope, student, selection, "story", blind).build_story()


@router.get(f"{STUDENT_PATH}/timeline", operation_id="get_student_timeline")
def get_student_timeline(student: str, scope: StaffScope, selection: Selection) -> Timeline:
    """Return a student's background, periods and outcome, without any risk."""
    from tellwhy.advising.student_view import open_student_view

    return open_student_view(scope, student, selection, "timeline", blind=True).build_timeline()


@router.get(
    f"{STUDENT_PATH}/timeline/chart",
    operation_id="draw_student_timeline",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def draw_student_timeline(
    student: str, scope: StaffScope, selection: Selection, format: ChartFormat = "svg"
) -> Response:
    """Plot the first selected measure by period, with the median at the same stage."""
    from tellwhy.advising.student_view import open_student_view

    view = open_student_view(scope, student, selection, "timeline", blind=True)
    measures, _ = view.timelines.resolve_features(selection.list_features())
    if not measures:
        raise InvalidInputError("There is no measure to plot. Import `terms`, or set `course`.")
    chart = charts.build_timeline_chart(view.build_timeline(), measures[0].name)
    return build_chart_response(chart, format)

from typing import Literal

from fastapi import Response

from tellwhy.core.charts import ChartFormat
from tellwhy.tutoring import charts, queries, service
from tellwhy.tutoring.schemas import HintUseRow, RatingRow, RequestShare, StageAccuracy, TutorUse
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response
from tellwhy_api.web.routing import create_api_router
from tellwhy_api.web.tutoring_dependencies import ReadableTutor, TutorUsage

router = create_api_router("Tutor analytics")


@router.get("/analytics/tutors/{tutor}/metrics", operation_id="get_tutor_metrics")
def get_tutor_metrics(usage: TutorUsage, listing: Listing) -> Page[TutorUse]:
    """Get one row: hints per learner, the share followed, and the share with a request."""
    return listing.paginate_items([usage.summarise_overall()])


@router.get("/analytics/tutors/{tutor}/hints", operation_id="get_hint_metrics")
def get_hint_metrics(usage: TutorUsage, listing: Listing) -> Page[HintUseRow]:
    """List how often each hint was given, followed and queried, at each level."""
    return listing.paginate_items(usage.summarise_by_hint())


@router.get("/analytics/tutors/{tutor}/requests", operation_id="get_request_shares")
def get_request_shares(
    usage: TutorUsage, listing: Listing, by: Literal["level", "quarter"] = "level"
) -> Page[RequestShare]:
    """List the share of each kind of request, by hint level or quarter of the time on the task."""
    rows = usage.count_requests_by_level() if by == "level" else usage.count_requests_by_quarter()
    return listing.paginate_items(rows)


@router.get("/analytics/tutors/{tutor}/questionnaire", operation_id="get_closing_ratings")
def get_closing_ratings(usage: TutorUsage, listing: Listing) -> Page[RatingRow]:
    """List the mean and standard deviation of each statement's ratings."""
    return listing.paginate_items(usage.summarise_ratings())


@router.get("/analytics/tutors/{tutor}/accuracy", operation_id="get_tutor_accuracy")
def get_tutor_accuracy(tutor: ReadableTutor, listing: Listing) -> Page[StageAccuracy]:
    """List the cross-validated accuracy and its baseline, by the share of actions seen."""
    return listing.paginate_items(service.build_report(tutor).accuracy)


@router.get(
    "/analytics/tutors/{tutor}/charts/{chart}",
    operation_id="get_tutor_chart",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def get_tutor_chart(
    tutor: ReadableTutor, chart: charts.ChartName, db: DatabaseSession, format: ChartFormat = "svg"
) -> Response:
    """Plot one of the analytics tables."""
    if chart == "accuracy":
        spec = charts.build_accuracy_chart(service.build_report(tutor))
    else:
        spec = charts.USAGE_CHART_BUILDERS[chart](queries.load_usage(db, tutor))
    return build_chart_response(spec, format)

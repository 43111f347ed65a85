from typing import Annotated, Any

from fastapi import Depends, Query, Response

from tellwhy.access.principal import build_not_found_error
from tellwhy.advising import charts
from tellwhy.advising.schemas import Clustering, ClusterMember, Story, TimelineFeature
from tellwhy.core.charts import ChartFormat
from tellwhy.core.errors import InvalidInputError
from tellwhy.core.schemas import Id
from tellwhy_api.web.advising_dependencies import (
    CallerScope,
    ClusterQuery,
    CourseQuery,
    paginate_students,
)
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response
from tellwhy_api.web.routing import create_api_router

router = create_api_router("Clusters")
CLUSTERS_PATH = "/datasets/{dataset}/clusters"


def _get_clustering(scope: CallerScope, request: ClusterQuery) -> Any:
    return scope.get_clustering(request)


RequestedClustering = Annotated[Any, Depends(_get_clustering)]


@router.get("/datasets/{dataset}/timeline-features", operation_id="list_timeline_features")
def list_timeline_features(
    scope: CallerScope, listing: Listing, course: CourseQuery = None
) -> Page[TimelineFeature]:
    """List the names that `features` accepts for timelines, stories and clusters."""
    from tellwhy.advising.timelines.nodes import list_features

    timelines = scope.load_timelines(course or scope.get_default_course())
    return listing.paginate_items(list_features(timelines))


@router.get(CLUSTERS_PATH, operation_id="get_clusters")
def get_clusters(clustering: RequestedClustering) -> Clustering:
    """Cluster the students in scope by their trajectories. The result is deterministic."""
    return clustering.summary


@router.get(f"{CLUSTERS_PATH}/members", operation_id="list_cluster_members")
def list_cluster_members(
    scope: CallerScope, clustering: RequestedClustering, listing: Listing
) -> Page[ClusterMember]:
    """List each student's cluster for the same parameters. `cluster=2` selects one cluster."""
    response, students = paginate_students(listing, clustering.members)
    scope.record_access("student.cluster", students)
    return response


@router.get(
    f"{CLUSTERS_PATH}/elbow",
    operation_id="draw_elbow",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def draw_elbow(clustering: RequestedClustering, format: ChartFormat = "svg") -> Response:
    """Plot the share of the variation that remains within clusters, for each k."""
    return build_chart_response(charts.build_elbow_chart(clustering.summary), format)


@router.get(
    f"{CLUSTERS_PATH}/trends",
    operation_id="draw_trends",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def draw_trends(
    clustering: RequestedClustering,
    feature: Annotated[Id | None, Query(description="By default, the first")] = None,
    format: ChartFormat = "svg",
) -> Response:
    """Plot each cluster's mean of one feature by period."""
    features = clustering.summary.features
    if feature is not None and feature not in features:
        raise InvalidInputError(f"`feature={feature}` must be one of: {', '.join(features)}.")
    chart = charts.build_trend_chart(clustering.summary, feature or features[0])
    return build_chart_response(chart, format)


@router.get(f"{CLUSTERS_PATH}/{{cluster}}/story", operation_id="get_cluster_story")
def get_cluster_story(cluster: int, clustering: RequestedClustering) -> Story:
    """Return the story of one cluster, for the same parameters."""
    if not 1 <= cluster <= clustering.summary.k:
        raise build_not_found_error(f"cluster {cluster}")
    return clustering.summary.clusters[cluster - 1].story

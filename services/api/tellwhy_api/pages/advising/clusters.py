"""The cluster explorer."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from tellwhy.advising import charts
from tellwhy.core.errors import InvalidInputError
from tellwhy_api.web.advising_dependencies import (
    PAGE_SIZE,
    CallerScope,
    ClusterQuery,
    Offset,
    render_advising_page,
)
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/datasets/{dataset}/clusters")
def show_clusters(
    request: Request,
    scope: CallerScope,
    query: ClusterQuery,
    cluster: Annotated[int, Query(ge=1, le=20)] = 1,
    offset: Offset = 0,
) -> Response:
    from tellwhy.advising.clustering import cohorts
    from tellwhy.advising.timelines import nodes

    query = query.model_copy(update={"course": query.course or scope.get_default_course()})
    timelines = scope.load_timelines(query.course)
    default_features = timelines.list_default_measures()
    context: dict[str, Any]
    try:
        clustering = scope.get_clustering(query)
    except InvalidInputError as error:
        context = {"summary": None, "error": str(error)}
    else:
        summary, cluster = clustering.summary, min(cluster, clustering.summary.k)
        members = clustering.members.filter(cluster=cluster).slice(offset, PAGE_SIZE).to_dicts()
        scope.record_access("student.cluster", [member["student"] for member in members])
        default_features = summary.features
        trends = {f: charts.build_trend_chart(summary, f)["description"] for f in summary.features}
        elbow = charts.build_elbow_chart(summary)["description"]
        context = {"summary": summary, "members": members, "elbow": elbow, "trends": trends}
    return render_advising_page(
        request,
        scope,
        "clusters",
        parameters=query.model_dump(exclude_defaults=True),
        selected=query.list_features() or default_features,
        courses=scope.list_courses(),
        has_degrees=scope.has_degrees,
        unit=timelines.unit,
        features=nodes.list_features(timelines),
        choices=cohorts.list_filter_choices(timelines, scope.student_ids),
        success_measures=cohorts.list_success_measures(timelines),
        colours=charts.CLUSTER_COLOURS,
        cluster=cluster,
        offset=offset,
        **context,
    )

"""Parameters, scopes and rendering that the advising routers and pages share."""

from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Query, Request, Response

from tellwhy.access.principal import Principal, Role
from tellwhy.advising.schemas import ClusterRequest, Concern, TimelineSelection
from tellwhy.core.schemas import Id
from tellwhy.predictions.explanations.sentences import format_probability
from tellwhy_api.web.dependencies import DatabaseSession, RoleGuard, find_dataset
from tellwhy_api.web.pagination import Listing
from tellwhy_api.web.rendering import render_page

STUDENT_PATH = "/datasets/{dataset}/students/{student}"
PAGE_SIZE = 50
WHERE_HELP = "Cohort filters, as `programme=Biology`, `sat_math>=600` or `first_term<20051`"
SUCCESS_HELP = "`outcome`, `final_score`, a measure (its mean), or `last_` and a measure"
Offset = Annotated[int, Query(ge=0, lt=2**31)]
CourseQuery = Annotated[
    Id | None, Query(description="By week in this course; else by term, if there are terms")
]
FeaturesQuery = Annotated[
    list[str], Query(max_length=20, description="Measures, and any attributes to mention")
]
SearchQuery = Annotated[str, Query(max_length=200, description="Words of a name or id")]
ConcernQuery = Annotated[
    Concern | None,
    Query(description="Flagged; flagged with no contact in 14 days; or up 10 points in a week"),
]


def open_scope(db: DatabaseSession, caller: Principal, dataset: str) -> Any:
    from tellwhy.advising.scope import AdvisingScope

    return AdvisingScope(db, caller, find_dataset(db, caller, dataset))


def require_scope(*roles: Role) -> Any:
    """Return a dependency that opens the dataset's `AdvisingScope` for a caller in `roles`."""
    guard = Depends(RoleGuard(*roles))

    def get_scope(dataset: str, caller: Annotated[Principal, guard], db: DatabaseSession) -> Any:
        return open_scope(db, caller, dataset)

    return Depends(get_scope)


CallerScope = Annotated[Any, require_scope("researcher", "advisor")]


def _restrict_scope(
    scope: CallerScope,
    advisor: Annotated[Id | None, Query(description="Only this advisor's advisees")] = None,
) -> Any:
    return scope.restrict_to_advisor(advisor) if advisor else scope


async def _parse_selection(
    course: CourseQuery = None,
    features: FeaturesQuery = [],  # noqa: B006
) -> TimelineSelection:
    return TimelineSelection(course=course, features=features)


CaseloadScope = Annotated[Any, Depends(_restrict_scope)]
Selection = Annotated[TimelineSelection, Depends(_parse_selection)]


async def _parse_cluster_request(
    selection: Selection,
    where: Annotated[list[Id], Query(max_length=100, description=WHERE_HELP)] = [],  # noqa: B006
    periods: Annotated[
        int | None, Query(ge=1, le=60, description="Number of periods to compare, from the first")
    ] = None,
    k: Annotated[int | None, Query(ge=1, le=20, description="By default, the elbow's")] = None,
    max_k: Annotated[int, Query(ge=2, le=20, description="Largest k of the elbow curve")] = 8,
    success: Annotated[Id, Query(description=SUCCESS_HELP)] = "outcome",
    threshold: Annotated[
        float | None, Query(allow_inf_nan=False, description="Success is above it; 2 for a GPA")
    ] = None,
) -> ClusterRequest:
    fields = dict(selection) | {"periods": periods, "k": k, "max_k": max_k}
    return ClusterRequest(**fields, where=where, success=success, threshold=threshold)


ClusterQuery = Annotated[ClusterRequest, Depends(_parse_cluster_request)]


def paginate_students(listing: Listing, rows: Any) -> tuple[Any, list[str]]:
    """Return the response, and the ids of the students in it for the audit log."""
    response = page = listing.paginate_frame(rows)
    if listing.format != "json":
        page = replace(listing, format="json", offset=0, limit=rows.height).paginate_frame(rows)
    return response, [row["student"] for row in page["items"]]


def build_query_string(**values: Any) -> str:
    """Encode the `values` that are not None, false or empty. A float 0.0 is included."""
    pairs = [(name, value) for name, value in values.items() if value or isinstance(value, float)]
    return f"?{urlencode(pairs, doseq=True)}"


def render_advising_page(request: Request, scope: Any, tab: str, **values: Any) -> Response:
    return render_page(
        request,
        f"advising/{tab}.html",
        tab=tab,
        dataset=scope.dataset.name,
        root=f"/datasets/{quote(scope.dataset.name)}",
        synthetic=scope.dataset.profile.get("synthetic", False),
        page_size=PAGE_SIZE,
        build_query=build_query_string,
        format_probability=format_probability,
        **values,
    )

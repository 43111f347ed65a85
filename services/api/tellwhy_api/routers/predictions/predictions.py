"""Routes that read predictions and their explanations."""

from typing import Annotated, Any, Literal

import orjson
from fastapi import Depends, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from tellwhy.access.principal import Principal, build_not_found_error
from tellwhy.core.charts import ChartFormat
from tellwhy.core.errors import InvalidInputError, NotFoundError
from tellwhy.core.schemas import Id
from tellwhy.predictions import charts, permissions, priority, queries
from tellwhy.predictions.explanations import reader
from tellwhy.predictions.orm import Prediction, Scoring
from tellwhy.predictions.schemas import (
    ExplainedPrediction,
    Explanation,
    PredictionRow,
    PublishedRow,
)
from tellwhy_api.web.dependencies import (
    AnyRole,
    DatabaseSession,
    RoleGuard,
    find_dataset,
    get_app_context,
    get_async_database,
    prioritize_route,
)
from tellwhy_api.web.etags import NOT_MODIFIED, build_etag_response
from tellwhy_api.web.models_dependencies import ReadableModel
from tellwhy_api.web.pagination import Listing, Page
from tellwhy_api.web.predictions_dependencies import ReadablePrediction
from tellwhy_api.web.responses import CHART_RESPONSES, build_chart_response
from tellwhy_api.web.routing import create_api_router


class LookupRoute(APIRoute):
    def get_route_handler(self) -> Any:
        """Bypass FastAPI's parsing for the lookup, which maps a request to a response."""
        return self.endpoint if hasattr(self.endpoint, "hot") else super().get_route_handler()


router = create_api_router("Predictions")
router.route_class = LookupRoute
STUDENT_PATH = "/datasets/{dataset}/courses/{course}/students/{student}"
READERS = RoleGuard("researcher", "integration", "advisor", "student")
VOICES = ["you", "they"]
VOICE_HELP = "`you` addresses the student; `they`, the default for advisors, is the third person"


def _is_staff_voice(
    caller: AnyRole,
    voice: Annotated[Literal["you", "they"] | None, Query(description=VOICE_HELP)] = None,
) -> bool:
    return voice == "they" if voice else caller.role == "advisor"


InStaffVoice = Annotated[bool, Depends(_is_staff_voice)]


class PredictionLister:
    """Filters, paginates and audits a list of predictions for the caller."""

    def __init__(
        self,
        request: Request,
        caller: AnyRole,
        db: DatabaseSession,
        listing: Listing,
        staff: InStaffVoice,
        course: Annotated[list[Id] | None, Query(description="Only these courses")] = None,
        student: Annotated[list[Id] | None, Query(description="Only these students")] = None,
        at_risk: bool | None = None,
        min_risk: Annotated[float | None, Query(ge=0, le=1)] = None,
        with_reasons: Annotated[bool, Query(description="Add reasons and suggestions")] = False,
    ) -> None:
        self.request, self.caller, self.db, self.listing = request, caller, db, listing
        self.staff, self.with_reasons = staff, with_reasons
        self.filters = queries.build_prediction_filters(course, student, at_risk, min_risk)
        if caller.role == "student" and (at_risk, min_risk) != (None, None):
            self.filters.append(Scoring.calibrated.is_(True))  # a match would disclose the value

    def build_response(self, rows: queries.RowSelect) -> Response:
        db, student_ids, is_student = self.db, [], self.caller.role == "student"
        # A student must not learn their rank in the class.
        hidden_fields = {"rank"} if is_student else set()
        fields = [field for field in PredictionRow.model_fields if field not in hidden_fields]
        rows = rows.with_only_columns(*(rows.selected_columns[field] for field in fields))
        if is_student:
            rows = queries.mask_uncalibrated(rows, priority.POSITION_FIELDS)
        rows = rows.where(permissions.build_access_filter(db, self.caller), *self.filters)
        if self.with_reasons:
            rows = rows.add_columns(Prediction.scoring, *reader.PACKED_COLUMNS)

        def build_item(row: Any) -> dict[str, Any]:
            student_ids.append(row.student)
            item = dict(zip(fields, row, strict=False))
            if self.listing.format != "json" and not row.calibrated:
                item["risk"] = None  # people would read it as a probability
            if self.with_reasons:
                metadata = reader.load_reader(db, row.scoring).metadata
                values, staff = row.feature_values, self.staff
                reasons = b"" if is_student and not row.calibrated else row.reasons
                item["reasons"] = metadata.decode_reasons(reasons, values, staff)
                item["suggestions"] = metadata.decode_suggestions(row.suggestions, values, staff)
                if self.listing.format != "json":
                    for field in ("reasons", "suggestions"):
                        item[field] = " ".join(entry["text"] for entry in item[field])
            return item

        page = self.listing.paginate_query(db, rows.order_by(*queries.BY_RISK), build_item)
        permissions.record_access(db, self.caller, "list", student_ids)
        return build_etag_response(self.request, page)


Lister = Annotated[PredictionLister, Depends()]
LIST_OPTIONS: dict[str, Any] = {"response_model": Page[PublishedRow], "responses": NOT_MODIFIED}


@router.get("/models/{model}/predictions", operation_id="list_model_predictions", **LIST_OPTIONS)
def list_model_predictions(model: ReadableModel, lister: Lister) -> Response:
    """List a model's latest predictions, published or not, by course and rank."""
    return lister.build_response(queries.select_model_predictions(model.name))


@router.get(
    "/datasets/{dataset}/predictions", operation_id="list_published_predictions", **LIST_OPTIONS
)
def list_published_predictions(
    dataset: str,
    lister: Lister,
    history: Annotated[bool, Query(description="Earlier published days too")] = False,
) -> Response:
    """List the published predictions that this key may read."""
    find_dataset(lister.db, lister.caller, dataset)
    if history:
        return lister.build_response(queries.select_published_predictions(dataset))
    return lister.build_response(queries.select_current_predictions(dataset))


# Declared by hand, since FastAPI's parsing of parameters takes longer than the lookup itself.
_LOOKUP_OPENAPI = {
    "security": [{READERS.scheme_name: []}],
    "x-roles": list(READERS.roles),
    "parameters": [
        *(
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in ("dataset", "course", "student")
        ),
        {"name": "voice", "in": "query", "description": VOICE_HELP, "schema": {"enum": VOICES}},
    ],
}


@router.get(
    f"{STUDENT_PATH}/prediction",
    operation_id="get_published_prediction",
    response_model=ExplainedPrediction,
    responses=NOT_MODIFIED,
    openapi_extra=_LOOKUP_OPENAPI,
)
@prioritize_route
async def get_published_prediction(request: Request) -> Response:
    """Return a student's current prediction, with its reasons and suggestions.

    A key may name the student by an alias, such as `moodle:17` or an email address.
    """
    caller, params = READERS.authorize(request), request.path_params
    voice: Any = request.query_params.get("voice") if request.scope["query_string"] else None
    if voice not in (None, "you", "they"):
        raise InvalidInputError(f"`voice` must be `you` or `they`, not {voice!r}.")
    async_db, in_scope = get_async_database(request), caller.can_access(**params)
    row = in_scope and await async_db.fetch_first(reader.CURRENT_PREDICTION, **params)
    if (
        in_scope
        and not row
        and caller.role != "student"
        and permissions.is_alias(params["student"])
    ):
        student = await run_in_threadpool(_resolve_alias, request, params)
        row = await async_db.fetch_first(reader.CURRENT_PREDICTION, **params | {"student": student})
    if not row:
        raise build_not_found_error("published prediction for this student and course")
    scoring_reader = reader.get_cached_reader(row[0])
    is_authorized = caller.role != "advisor"
    if caller.role == "student":
        is_authorized = await permissions.is_shared(async_db, caller, params["course"])
    if scoring_reader is None or not is_authorized:
        scoring_reader = await run_in_threadpool(_authorize_and_load, request, caller, row[1])
    summary = scoring_reader.summarise_prediction(row, _is_staff_voice(caller, voice))
    if caller.role == "student":
        summary = priority.restrict_to_suggestions(summary)
    return build_etag_response(request, orjson.dumps(summary))


def _resolve_alias(request: Request, params: dict[str, str]) -> str:
    with get_app_context(request).begin_transaction() as db:
        return permissions.resolve_student_id(db, params["dataset"], params["student"])


def _authorize_and_load(request: Request, caller: Principal, id: int) -> reader.ScoringReader:
    """Take the slow path: check the full scope, and audit an advisor's access."""
    with get_app_context(request).begin_transaction() as db:
        row = permissions.find_prediction(db, caller, Prediction.id == id)
        permissions.record_access(db, caller, "prediction", [row.student])
        return reader.load_reader(db, row.scoring)


@router.get(
    f"{STUDENT_PATH}/history",
    operation_id="draw_risk_history",
    responses=CHART_RESPONSES,
    response_class=Response,
)
def draw_risk_history(
    dataset: str,
    course: str,
    student: str,
    caller: AnyRole,
    db: DatabaseSession,
    format: ChartFormat = "svg",
) -> Response:
    """Chart a student's risk or priority by week. A student gets only their chance of passing."""
    conditions = Scoring.dataset == dataset, Scoring.course == course, Prediction.student == student
    permissions.find_prediction(db, caller, *conditions, queries.IS_PUBLISHED)
    permissions.record_access(db, caller, "history", [student])
    weeks = reader.list_weekly_predictions(db, dataset, course, student)
    if caller.role == "student" and charts.has_priorities(weeks):
        raise NotFoundError(priority.NO_ESTIMATE_TEXT)
    chart = charts.build_history_chart(weeks, of_passing=caller.role == "student")
    return build_chart_response(chart, format)


@router.get(
    "/predictions/{id}",
    operation_id="get_prediction",
    response_model=ExplainedPrediction,
    responses=NOT_MODIFIED,
)
def get_prediction(
    prediction: ReadablePrediction,
    request: Request,
    caller: AnyRole,
    staff: InStaffVoice,
    db: DatabaseSession,
) -> Response:
    """Return a prediction, with its reasons and suggestions."""
    permissions.record_access(db, caller, "prediction", [prediction.student])
    summary = reader.get_prediction_summary(db, prediction.id, staff)
    if caller.role == "student":
        summary = priority.restrict_to_suggestions(summary)
    return build_etag_response(request, summary)


@router.get(
    "/predictions/{id}/explanation",
    operation_id="explain_prediction",
    response_model=Explanation,
    responses=CHART_RESPONSES | NOT_MODIFIED,
)
def explain_prediction(
    prediction: ReadablePrediction,
    request: Request,
    caller: AnyRole,
    staff: InStaffVoice,
    db: DatabaseSession,
    level: Annotated[int, Query(ge=1, le=3)] = 3,
    format: Literal["json"] | ChartFormat = "json",
) -> Response:
    """Explain a prediction.

    Level 1 is the prediction and the model's metadata. Level 2 adds feature importances.
    Level 3 adds this student's reasons, suggestions and SHAP values.
    """
    permissions.record_access(db, caller, "explanation", [prediction.student])
    explanation, chart = reader.build_explanation(db, prediction.id, level, staff)
    if caller.role == "student" and not prediction.calibrated:
        if format != "json":
            raise NotFoundError(priority.NO_ESTIMATE_TEXT)
        explanation = priority.restrict_explanation(explanation)
    content = explanation if format == "json" else build_chart_response(chart, format)
    return build_etag_response(request, content)

"""The advisor's pages: the caseload, one student, and their reliance on the predictions."""

from fastapi import Request, Response

from tellwhy.advising.advisor_actions import load_actions
from tellwhy.advising.charts import build_timeline_chart
from tellwhy.advising.schemas import ACTIONS, TimelineSelection
from tellwhy.predictions.charts import describe_history
from tellwhy_api.web.advising_dependencies import (
    PAGE_SIZE,
    CallerScope,
    CaseloadScope,
    ConcernQuery,
    Offset,
    SearchQuery,
    Selection,
    render_advising_page,
)
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


@router.get("/datasets/{dataset}/caseload")
def show_caseload(
    request: Request,
    scope: CaseloadScope,
    q: SearchQuery = "",
    only: ConcernQuery = None,
    blind: bool = False,
    everyone: bool = False,
    offset: Offset = 0,
) -> Response:
    import polars as pl

    from tellwhy.advising import caseload

    rows = caseload.load_caseload(scope)
    ranked, withheld = caseload.mask_estimates(rows) if blind else rows, rows.clear()
    if not (blind or everyone):
        ranked, withheld = caseload.split_withheld_rows(scope, rows)
    matches = caseload.filter_rows(ranked, q, only)
    page_rows = matches.slice(offset, PAGE_SIZE).to_dicts()
    action = "student.caseload" if blind else "risk.caseload"
    scope.record_access(action, [row["student"] for row in page_rows])
    counts = {name: concern.sum() for name, concern in caseload.build_concern_filters().items()}
    totals = ranked.select(**counts, predicted=pl.col("courses").sum())
    parameters = {"q": q, "only": only, "blind": blind, "everyone": everyone}
    return render_advising_page(
        request,
        scope,
        "caseload",
        rows=page_rows,
        withheld=caseload.filter_rows(withheld, q).to_dicts(),
        totals=totals.row(0, named=True) | {"students": rows.height, "matches": matches.height},
        parameters=parameters | {"advisor": scope.selected_advisor},
        offset=offset,
    )


@router.get("/datasets/{dataset}/students/{student}")
def show_student(
    request: Request,
    student: str,
    scope: CallerScope,
    selection: Selection,
    show: bool = False,
    degree: bool = False,
) -> Response:
    from tellwhy.advising.caseload import list_unjudged_courses
    from tellwhy.advising.student_view import open_student_view
    from tellwhy.predictions.explanations.reader import list_weekly_predictions

    unjudged_courses = [] if show else list_unjudged_courses(scope, student)
    if unjudged_courses and not (degree or selection.course or selection.features):
        selection = TimelineSelection(course=unjudged_courses[0])  # show the course to be judged
    view = open_student_view(scope, student, selection, "page", blind=bool(unjudged_courses))
    story, timeline = view.build_story(include_reasons=False), view.build_timeline()
    prediction = view.prediction
    history = prediction and list_weekly_predictions(
        scope.db, scope.dataset.name, prediction["course"], student
    )
    measures = [view.timelines.measures[n] for n in story.features if n in view.timelines.measures]
    return render_advising_page(
        request,
        scope,
        "student",
        student=student,
        name=timeline.name,
        story=story,
        timeline=timeline,
        measures=measures,
        alt_texts={m.name: build_timeline_chart(timeline, m.name)["description"] for m in measures},
        has_degree=scope.has_degree(student),
        statuses=scope.get_statuses(student),
        unjudged_courses=unjudged_courses,
        predictions=view.predictions,
        prediction=prediction,
        history=history and len(history) > 1 and describe_history(history),
        recorded=load_actions(scope, student),
        action_labels={name: label for name, (label, _) in ACTIONS.items()},
        help_actions=[name for name, (_, is_help) in ACTIONS.items() if is_help],
        can_decide=scope.caller.role != "researcher",
    )


@router.get("/datasets/{dataset}/reliance")
def show_reliance(request: Request, scope: CallerScope) -> Response:
    from tellwhy.advising.reliance import compute_reliance

    groupings = ["course", "model"] + ["advisor"] * (scope.caller.role != "advisor")
    tables = {by: compute_reliance(scope, [by]).to_dicts() for by in groupings}
    totals = compute_reliance(scope, []).to_dicts()
    return render_advising_page(request, scope, "reliance", totals=totals, tables=tables)

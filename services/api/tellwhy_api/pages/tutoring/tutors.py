"""The author's page of a tutor: discovery results, editable hints and their usage."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from tellwhy.tutoring import charts, queries, service
from tellwhy.tutoring.hints import text
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router
from tellwhy_api.web.tutoring_dependencies import ReadableTutor, TutorUsage

router = create_page_router()
MAX_DISPLAYED_QUESTIONS = 20


@router.get("/tutors/{tutor}")
def render_tutor_page(
    request: Request, tutor: ReadableTutor, usage: TutorUsage, db: DatabaseSession
) -> HTMLResponse:
    report = service.build_report(tutor)
    specs = {name: build(usage) for name, build in charts.USAGE_CHART_BUILDERS.items()}

    return render_page(
        request,
        "tutor.html",
        tutor=report,
        usage=usage,
        charts=specs | {"accuracy": charts.build_accuracy_chart(report)},
        questions=queries.list_typed_questions(db, tutor, MAX_DISPLAYED_QUESTIONS),
        kind_labels=charts.KIND_LABELS,
        format_measure=text.format_measure,
    )

from fastapi import Request, Response

from tellwhy.studies import queries, service
from tellwhy.studies.sessions import steps
from tellwhy_api.web.dependencies import DatabaseSession
from tellwhy_api.web.rendering import get_public_url, render_page
from tellwhy_api.web.routing import create_page_router
from tellwhy_api.web.studies_dependencies import ReadableStimulus, ReadableStudy

router = create_page_router()


@router.get("/take/{study}/{code}")
async def render_participant_page(request: Request, study: str, code: str) -> Response:
    return render_page(request, "studies/take.html", study=study, code=code)


@router.get("/studies/{study}")
def render_study_page(request: Request, study: ReadableStudy, db: DatabaseSession) -> Response:
    base_url = get_public_url(request)
    return render_page(
        request,
        "studies/study.html",
        study=service.describe_study(db, study, base_url),
        invitation=service.build_invitation(study, base_url),
        stimuli=queries.list_stimuli(db, study.name),
    )


@router.get("/studies/{study}/preview")
def render_text_preview(request: Request, study: ReadableStudy) -> Response:
    design = study.parsed_design
    script = steps.build_script(design, [0] * design.tasks if design.conditions else [])
    pages = [steps.render_page(design, step) for step in script if step.task_index is None]
    pages[-1]["completion_code"] = design.completion_code or study.completion_code
    groups = {"Before, between and after the tasks": pages}
    return render_page(request, "studies/preview.html", study=study, stimulus=None, groups=groups)


@router.get("/studies/{study}/preview/{id}")
def render_stimulus_preview(
    request: Request, study: ReadableStudy, stimulus: ReadableStimulus, db: DatabaseSession
) -> Response:
    preview = service.preview_stimulus(study, stimulus).model_dump(exclude_unset=True)
    return render_page(
        request,
        "studies/preview.html",
        study=study,
        stimulus=stimulus,
        groups={f"Condition: {name}": items for name, items in preview["conditions"].items()},
        next_stimulus=queries.find_next_stimulus(db, stimulus),
    )

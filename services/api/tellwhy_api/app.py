"""The web application. It imports no numeric library until a route needs one."""

from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles

from tellwhy.core.context import AppContext
from tellwhy.core.database.async_access import AsyncDatabase
from tellwhy.core.settings import Settings
from tellwhy.jobs.broker import build_celery_options, publish_job
from tellwhy_api.web import openapi, problems
from tellwhy_api.web.middleware import RequestMiddleware
from tellwhy_api.web.rendering import PAGES_DIRECTORY

DESCRIPTION = """\
Early warnings that people can understand, and measures of how they rely on them.

Send `Authorization: Bearer KEY`. Slow operations return 202 with a job to poll. \
Lists return `{items, total, next}`, and can be filtered by any scalar field, as in \
`?state=failed`. Errors are RFC 9457 problem documents whose `detail` has the cause and the fix."""
ROUTER_MODULES = {
    "routers.access": ["keys"],
    "routers.advising": ["students", "clusters", "advisor_actions"],
    "routers.datasets": ["datasets", "imports", "tables"],
    "routers.fairness": ["analyses"],
    "routers.features": ["catalogue"],
    "routers.integrations": ["caliper", "connectors", "lti", "watch", "xapi"],
    "routers.jobs": ["jobs"],
    "routers.models": ["models"],
    "routers.monitoring": ["reports"],
    "routers.predictions": ["predictions", "scorings"],
    "routers.privacy": ["students"],
    "routers.studies": ["analytics", "decision_log", "participants", "studies"],
    "routers.system": ["health"],
    "routers.tutoring": ["hints", "analytics", "tutors"],
    "pages.access": ["sign_in"],
    "pages.advising": ["caseload", "clusters"],
    "pages.fairness": ["analyses"],
    "pages.features": ["catalogue"],
    "pages.integrations": ["lti"],
    "pages.models": ["card"],
    "pages.predictions": ["outlook", "staff"],
    "pages.studies": ["report", "studies"],
    "pages.system": ["home", "reference"],
    "pages.tutoring": ["tutors"],
}


def create_context(settings: Settings) -> AppContext:
    @cache
    def get_celery_app() -> Any:
        from celery import Celery

        return Celery("tellwhy", changes=build_celery_options(settings))

    return AppContext(settings, lambda job_id, queue: publish_job(get_celery_app(), job_id, queue))


def create_app(context: AppContext) -> FastAPI:
    settings, async_db = context.settings, AsyncDatabase(context)
    app = FastAPI(
        title="tellwhy",
        version=version("tellwhy"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        # Spans would carry paths and messages that name students.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context, app.state.async_db = context, async_db
    app.openapi = partial(openapi.build_document, app)  # type: ignore[method-assign]
    for package, modules in ROUTER_MODULES.items():
        for module in modules:
            app.routes.extend(import_module(f"tellwhy_api.{package}.{module}").router.routes)
    app.routes.sort(key=lambda route: not hasattr(getattr(route, "endpoint", None), "has_priority"))
    app.mount("/static", StaticFiles(directory=PAGES_DIRECTORY / "static"))
    problems.register_error_handlers(app)
    app.add_middleware(RequestMiddleware, settings=settings, async_db=async_db)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["Authorization", "If-None-Match", "X-Experience-API-Version"],
        expose_headers=["ETag", "Content-Disposition", "Retry-After", "X-Request-Id"],
    )
    return app

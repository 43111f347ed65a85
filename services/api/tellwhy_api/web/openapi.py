"""The OpenAPI document, with each route's roles and error responses."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from tellwhy_api.web.dependencies import RoleGuard
from tellwhy_api.web.problems import MEDIA_TYPE, Problem
from tellwhy_api.web.responses import TABLE_MEDIA_TYPES

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_FILTERS = {
    "name": "filters",
    "in": "query",
    "description": "Any scalar field of an item, with the value to match, as in `?state=failed`",
    "style": "form",
    "explode": True,
    "schema": {"$ref": "#/components/schemas/Filters"},
}


def _iter_role_guards(dependant: Any) -> Iterator[RoleGuard]:
    if isinstance(dependant.call, RoleGuard):
        yield dependant.call
    for dependency in dependant.dependencies:
        yield from _iter_role_guards(dependency)


def build_document(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema:
        return app.openapi_schema
    routes = [r for r in app.routes if isinstance(r, APIRoute) and r.include_in_schema]
    routes.sort(key=lambda route: (route.tags, route.path))
    schema = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=routes
    )
    for route in routes:
        for method in route.methods or ():
            operation = schema["paths"][route.path_format][method.lower()]
            if allowed := [set(guard.roles) for guard in _iter_role_guards(route.dependant)]:
                operation["x-roles"] = sorted(set.intersection(*allowed))
                operation["security"] = [{"key": []}]
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "Client error", "content": _PROBLEM}
            responses["5XX"] = {"description": "Server error", "content": _PROBLEM}
            if any(parameter["name"] == "sort" for parameter in operation.get("parameters", ())):
                responses["200"]["content"] |= {media: {} for media in TABLE_MEDIA_TYPES.values()}
                operation["parameters"].append(_FILTERS)
    models = schema["components"]["schemas"]
    models["Problem"] = Problem.model_json_schema()
    models["Filters"] = {"type": "object", "additionalProperties": {"type": "string"}}
    del models["HTTPValidationError"], models["ValidationError"]
    # Client generators name a class after its title, which variants of one model would share.
    for name, model in models.items():
        model["title"] = name
    app.openapi_schema = schema
    return schema

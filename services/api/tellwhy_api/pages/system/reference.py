"""The API reference, rendered from the OpenAPI document without external assets."""

import json
import re
from collections import defaultdict
from typing import Any, get_args

from fastapi import Request, Response
from markupsafe import Markup, escape

from tellwhy.access.principal import Role
from tellwhy_api.web.rendering import render_page
from tellwhy_api.web.routing import create_page_router

router = create_page_router()


def format_schema(schema: dict[str, Any]) -> Markup:
    """Return the type of `schema` as HTML, with a link for a named schema."""
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(format_schema, options))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return Markup(", ").join(Markup("<code>{}</code>").format(value) for value in values)
    if "items" in schema:
        return "list of " + format_schema(schema["items"])
    return escape("file" if "contentMediaType" in schema else schema.get("type", "anything"))


def format_description(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@router.get("/docs")
def show_reference_page(request: Request, role: Role | None = None) -> Response:
    document, groups = request.app.openapi(), defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if role is None or role in operation.get("x-roles", ()):
                groups[operation["tags"][0]].append((method.upper(), path, operation))
    return render_page(
        request,
        "reference.html",
        description=document["info"]["description"],
        groups=groups,
        role=role,
        roles=get_args(Role),
        schemas=document["components"]["schemas"],
        format_schema=format_schema,
        format_description=format_description,
        dumps=json.dumps,
    )

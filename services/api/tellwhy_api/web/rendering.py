"""HTML rendering from Jinja templates, with autoescaping."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tellwhy.text.formatting import format_percent
from tellwhy_api.web.dependencies import get_app_context

PAGES_DIRECTORY = Path(__file__).parent.parent / "pages"

templates = Environment(
    loader=FileSystemLoader(PAGES_DIRECTORY / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters["segment"] = lambda text: quote(str(text), safe="")
templates.filters["percent"] = lambda value: "–" if value is None else format_percent(value)
templates.filters["number"] = lambda value, decimals=0: (
    "–" if value is None else f"{value:,.{decimals}f}"
)


def render_page(
    request: Request, template: str, status_code: int = 200, **values: Any
) -> HTMLResponse:
    page = templates.get_template(template).render(caller=request.scope.get("caller"), **values)
    return HTMLResponse(page, status_code)


def get_public_url(request: Request) -> str:
    """Return the server's public base URL, without a trailing slash."""
    configured = get_app_context(request).settings.public_url
    return str(configured or request.base_url).rstrip("/")

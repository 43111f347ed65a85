"""Rendering that the prediction pages and the LTI pages share."""

from base64 import b64encode
from datetime import date
from typing import Any

from fastapi import Request, Response

from tellwhy.access.principal import Principal
from tellwhy.core.clock import get_utc_now
from tellwhy.core.database.session import DatabaseSession
from tellwhy.predictions import charts, priority, service
from tellwhy.predictions.explanations import reader, sentences
from tellwhy_api.web.middleware import CONTENT_SECURITY_POLICY
from tellwhy_api.web.rendering import render_page, templates
from tellwhy_api.web.responses import render_chart

# Reasons on these topics are not actionable, so the page lists them separately.
BACKGROUND_TOPICS = ("background", "attribute:")

templates.filters["probability"] = sentences.format_probability
templates.filters["priority"] = priority.format_priority
templates.filters["quantity"] = sentences.format_quantity
templates.filters["long_date"] = lambda day: "{0.day} {0:%B %Y}".format(_parse_date(day))
templates.filters["age_in_weeks"] = lambda day: (get_utc_now().date() - _parse_date(day)).days // 7


def _parse_date(day: date | str) -> date:
    return date.fromisoformat(str(day))


def render_embeddable(
    request: Request, template: str, status_code: int = 200, **values: Any
) -> Response:
    """Render a page that any origin may frame. It must have no control that changes state."""
    page = render_page(request, template, status_code, **values)
    page.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
    return page


def build_course_outlook(db: DatabaseSession, row: Any) -> dict[str, Any]:
    weeks = reader.list_weekly_predictions(db, row.dataset, row.course, row.student)
    trend = None
    if row.published and row.calibrated and len(weeks) > 1:
        chart = charts.build_history_chart(weeks, of_passing=True)
        trend = {"svg": b64encode(render_chart(chart)).decode(), "alt": chart["description"]}
    summary = priority.restrict_to_suggestions(reader.get_prediction_summary(db, row.id, False))
    reasons = summary["reasons"]
    background = [reason for reason in reasons if reason["topic"].startswith(BACKGROUND_TOPICS)]
    return summary | {"trend": trend, "background": background}


def render_student_outlook(request: Request, db: DatabaseSession, student: Principal) -> Response:
    rows = service.list_student_predictions(db, student)
    courses = [build_course_outlook(db, row) for row in rows]
    return render_embeddable(request, "predictions/outlook.html", courses=courses, preview=None)
